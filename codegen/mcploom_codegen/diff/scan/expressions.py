"""Works out what the expressions of one file stand for. Nothing is run."""

from collections.abc import Callable, Iterable, Sequence

import libcst as cst

from mcploom_codegen.diff.scan.definitions import Instance, Scope
from mcploom_codegen.diff.scan.values import Arguments, Keys, Site, Text, Values, gather, many, texts
from mcploom_codegen.syntax import last_name, parts_of

# Annotations whose first argument is the type of the value.
_WRAPPERS = {"Annotated", "Optional", "Awaitable", "ClassVar", "Final", "AbstractAsyncContextManager"}
# Functions that give back their first argument, or its members in another order.
_PASSING = {"list", "tuple", "sorted", "reversed", "iter", "enter_context", "enter_async_context", "wait_for"}


class Expressions:
    def __init__(self, site: Callable[[cst.CSTNode], Site]) -> None:
        self.site = site
        self.scope = Scope()
        self.is_conditional = False
        """Whether the code at hand may be skipped, so that a name may keep what it had."""

    def read(self, node: cst.CSTNode | None) -> Values:
        match node:
            case None:
                return ()
            case cst.Name(value=name):
                return self.mentioned(self.scope.find(name), node)
            case cst.Attribute(value=owner, attr=name):
                at = self.site(name)
                return self.mentioned(gather(self.read(owner), lambda v: v.attribute(name.value, at)), name)
            case cst.SimpleString() | cst.ConcatenatedString() if isinstance(node.evaluated_value, str):
                return (Text(node.evaluated_value),)
            case cst.Call():
                return self._call(node)
            case cst.Subscript():
                keys = texts(self.either(each.slice for each in node.slice))
                owners, at = self.read(node.value), self.site(node.rbracket)
                if isinstance(node.slice[0].slice, cst.Slice):
                    return owners
                # Indexing a class gives that class with type arguments.
                return gather(owners, lambda v: (v,) if v.instance() else v.item(next(iter(keys), None), at))
            case cst.Await(expression=inner):
                return self.read(inner)
            case cst.IfExp():
                self.read(node.test)
                return self.either((node.body, node.orelse))
            case cst.BooleanOperation() | cst.BinaryOperation():
                return self.either((node.left, node.right))
            case cst.NamedExpr():
                self.bind(node.target, values := self.read(node.value))
                return values
            case cst.List() | cst.Tuple() | cst.Set():
                return many(self.either(node.elements))
            case cst.Dict():
                pairs = ((e.key if isinstance(e, cst.DictElement) else None, e.value) for e in node.elements)
                return (Keys(self._keywords((texts(self.read(key)), key, value) for key, value in pairs)),)
            case cst.ListComp() | cst.SetComp() | cst.GeneratorExp():
                return self._comprehension(node.for_in, node.elt)
            case cst.DictComp():
                return self._comprehension(node.for_in, node.key, node.value)
            case cst.Lambda():
                names = [each.name.value for each in parameters_of(node.params)]
                self.inside(Scope(self.scope, dict.fromkeys(names, ())), lambda: self.read(node.body))
            case _:
                self.either(parts_of(node))
        return ()

    def either(self, nodes: Iterable[cst.CSTNode | None]) -> Values:
        return tuple(dict.fromkeys(value for node in nodes for value in self.read(node)))

    def mentioned(self, values: Values, node: cst.CSTNode) -> Values:
        for value in values:
            value.mention(self.site(node))
        return values

    def inside(self, scope: Scope, work: Callable[[], Values]) -> Values:
        outer, self.scope, self.is_conditional = (self.scope, self.is_conditional), scope, False
        found = work()
        self.scope, self.is_conditional = outer
        return found

    def members(self, node: cst.BaseExpression) -> Values:
        return gather(self.read(node), lambda value: value.item(None, self.site(node)))

    def bind(self, target: cst.CSTNode, values: Values) -> None:
        match target:
            case cst.Name(value=name):
                kept = self.scope.names.get(name, ()) if self.is_conditional else ()
                self.scope.names[name] = tuple(dict.fromkeys((*kept, *values)))
            case cst.Tuple() | cst.List():
                for element in target.elements:
                    self.bind(
                        element.value, gather(values, lambda value: value.item(None, self.site(target)))
                    )
            case cst.Attribute():
                self.read(target)
                for owner in self.read(target.value):
                    if isinstance(owner, Instance):
                        owner.of.facts.learn(target.attr.value, values)
            case cst.Subscript():
                self.read(target)
                for owner in self.read(target.value):
                    if isinstance(owner, Keys):
                        owner.arguments.is_open = True

    def annotation(self, node: cst.CSTNode | None) -> Values:
        """The values that a type describes."""
        match node:
            case (
                cst.Annotation(annotation=inner) | cst.Index(value=inner) | cst.SubscriptElement(slice=inner)
            ):
                return self.annotation(inner)
            case cst.SimpleString(evaluated_value=str(text)):
                return self._quoted(text, self.site(node))
            case cst.BinaryOperation():
                return (*self.annotation(node.left), *self.annotation(node.right))
            case cst.Subscript() if last_name(node.value) in _WRAPPERS:
                self.either(node.slice[1:])
                return self.annotation(node.slice[0])
            case cst.Subscript() if last_name(node.value) != "Literal":
                generic = self.annotation(node.value)
                given = tuple(value for each in node.slice for value in self.annotation(each))
                return generic or (given if last_name(node.value) == "Union" else many(given))
        return gather(self.read(node), lambda value: value.instance())

    def _quoted(self, text: str, at: Site) -> Values:
        try:
            node = cst.parse_expression(text.strip())
        except cst.ParserSyntaxError:
            return ()
        site, self.site = self.site, lambda _: at
        values = self.annotation(node)
        self.site = site
        return values

    def _call(self, node: cst.Call) -> Values:
        name, callees = last_name(node.func), self.read(node.func)
        plain = [each.value for each in node.args if not each.keyword and not each.star]
        positional = [self.read(each) for each in plain]
        named = [each for each in node.args if each.keyword or each.star]
        arguments = self._keywords(
            ([e.keyword.value] if e.keyword else [], e.keyword, e.value) for e in named
        )
        arguments.positional = positional
        if callees:
            at = self.site(node.func.attr if isinstance(node.func, cst.Attribute) else node.func)
            return gather(callees, lambda callee: callee.call(arguments, at))
        if name == "cast" and plain:
            return self.annotation(plain[0])
        if name == "isinstance" and len(plain) == 2 and isinstance(plain[0], cst.Name):
            classes = (*positional[1], *self.members(plain[1]))
            self.bind(plain[0], (*positional[0], *gather(classes, lambda value: value.instance())))
        if name == "dict" and not plain:
            return (Keys(arguments),)
        if name == "enumerate" and plain:
            return many(positional[0])
        if name == "next" and plain:
            return self.members(plain[0])
        return positional[0] if name in _PASSING and plain else ()

    def _keywords(
        self, entries: Iterable[tuple[Sequence[str], cst.CSTNode | None, cst.CSTNode]]
    ) -> Arguments:
        """Each entry has its possible names, the node that names it unless it is `**`, and a value."""
        keywords: dict[str, Values] = {}
        sites: dict[str, Site] = {}
        is_open = False
        for names, label, node in entries:
            values = self.read(node)
            spread = [] if label else [value.arguments for value in values if isinstance(value, Keys)]
            for arguments in spread:
                keywords |= arguments.keywords
                sites |= arguments.sites
            for name in names:
                keywords[name], sites[name] = values, self.site(label or node)
            is_open |= not (names or spread) or any(each.is_open for each in spread)
        return Arguments((), keywords, sites, is_open)

    def _comprehension(self, first: cst.CompFor, *results: cst.BaseExpression) -> Values:
        def work() -> Values:
            clause: cst.CompFor | None = first
            while clause:
                self.bind(clause.target, self.members(clause.iter))
                self.either(clause.ifs)
                clause = clause.inner_for_in
            return many([self.read(each) for each in results][-1])

        return self.inside(Scope(self.scope), work)


def parameters_of(parameters: cst.Parameters) -> list[cst.Param]:
    starred = (parameters.star_arg, parameters.star_kwarg)
    found = (*parameters.posonly_params, *parameters.params, *parameters.kwonly_params, *starred)
    return [each for each in found if isinstance(each, cst.Param)]
