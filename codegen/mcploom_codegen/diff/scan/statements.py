"""Follows the statements of one file, in order, to learn what its names stand for."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product

import libcst as cst
from libcst.helpers import get_full_name_for_node

from mcploom_codegen.diff.scan.definitions import (
    Agenda,
    Class,
    Facts,
    Function,
    Instance,
    Property,
    Scope,
    Task,
)
from mcploom_codegen.diff.scan.expressions import Expressions, parameters_of
from mcploom_codegen.diff.scan.values import Site, Values, gather, many, nowhere
from mcploom_codegen.syntax import last_name, parts_of

_BRANCHING = (cst.If, cst.Else, cst.While, cst.Try, cst.TryStar, cst.ExceptHandler, cst.MatchCase)


@dataclass
class _Body:
    scope: Scope
    function: Function
    owner: Class | None
    task: Task


class Statements(Expressions):
    def __init__(
        self,
        site: Callable[[cst.CSTNode], Site],
        module: Callable[[str, int], Values],
        agenda: Agenda,
        guard: Callable[[Task], None],
        operation: Callable[[cst.FunctionDef], Values] | None,
    ) -> None:
        """`module` finds an import by its name and leading dots. `operation` reads a generated method.

        A function's body runs after the code around it, so it goes on the `agenda`, to be read under `guard`.
        """
        super().__init__(site)
        self.globals = self.scope
        self._module, self._agenda, self._operation = module, agenda, operation
        self._guard = guard
        self._bodies: dict[cst.FunctionDef, _Body] = {}
        self._classes: dict[cst.ClassDef, Class] = {}
        self._class: tuple[Class, Scope] | None = None  # whose body is being read, and the scope around it
        self._function: Function | None = None

    def read(self, node: cst.CSTNode | None) -> Values:
        if isinstance(node, cst.BaseExpression) and type(node) is not cst.Yield:
            return super().read(node)
        match node:
            case cst.Yield(value=value) if self._function:
                # Either a generator, or a context manager that gives this.
                self._function.facts.learn("return", (*(given := self.read(value)), *many(given)))
            case cst.Element(value=inner) | cst.Index(value=inner) | cst.Expr(value=inner):
                return self.read(inner)
            case None:
                pass
            case cst.Module(body=body) | cst.IndentedBlock(body=body) | cst.SimpleStatementLine(body=body):
                self.either(body)
            case cst.Import():
                for alias in node.names:
                    name = alias.evaluated_name if alias.asname else alias.evaluated_name.partition(".")[0]
                    self.bind(cst.Name(alias.evaluated_alias or name), self._module(name, 0))
            case cst.ImportFrom():
                self._import_from(node)
            case cst.Assign():
                values = self.read(node.value)
                for target in node.targets:
                    self.bind(target.target, values)
            case cst.AnnAssign():
                self.bind(node.target, (*self.annotation(node.annotation), *self.read(node.value)))
            case cst.TypeAlias():
                self.bind(node.name, self.read(node.value))
            case cst.Return() if self._function:
                self._function.facts.learn("return", self.read(node.value))
            case cst.WithItem(asname=cst.AsName(name=target)):
                self.bind(target, self.read(node.item))
            case cst.For():
                self.bind(node.target, self.members(node.iter))
                self._maybe(node.body, node.orelse)
            case cst.ExceptHandler(name=cst.AsName(name=target)):
                self.bind(target, self.annotation(node.type))
                self._maybe(node.body)
            case cst.MatchClass():
                instances = self.annotation(node.cls)
                for instance, each in product(instances, node.kwds):
                    instance.attribute(each.key.value, self.site(each.key))
                self.either((*node.patterns, *(each.pattern for each in node.kwds)))
            case cst.MatchAs(name=cst.Name() as name):
                self.bind(name, self.annotation(getattr(node.pattern, "cls", None)))
                self.read(node.pattern)
            case cst.FunctionDef():
                self._define_function(node)
            case cst.ClassDef():
                self._define_class(node)
            case _ if isinstance(node, _BRANCHING):
                self._maybe(*parts_of(node))
            case _:
                self.either(parts_of(node))
        return ()

    def _maybe(self, *nodes: cst.CSTNode | None) -> None:
        was, self.is_conditional = self.is_conditional, True
        self.either(nodes)
        self.is_conditional = was

    def _import_from(self, node: cst.ImportFrom) -> None:
        name = get_full_name_for_node(node.module) if node.module else ""
        modules = self._module(name or "", len(node.relative))
        if isinstance(node.names, cst.ImportStar):
            self.scope.stars += modules
            return
        for alias in node.names:
            values = tuple(v for module in modules for v in module.attribute(alias.evaluated_name, nowhere))
            self.bind(cst.Name(alias.evaluated_alias or alias.evaluated_name), self.mentioned(values, alias))

    def _define_class(self, node: cst.ClassDef) -> None:
        self.either((*node.decorators, *(each.value for each in node.keywords)))
        bases = self.either(each.value for each in node.bases)
        defined = self._classes.setdefault(node, Class(bases, {}, Facts(self._agenda)))
        outer, self._class = self._class, (defined, self.scope)
        self.inside(Scope(self.scope, defined.members), lambda: self.read(node.body))
        self._class = outer
        self.bind(node.name, (defined,))

    def _define_function(self, node: cst.FunctionDef) -> None:
        if self._operation:
            self.bind(node.name, self._operation(node))
            return
        self.either(node.decorators)
        decorators = {last_name(each.decorator) for each in node.decorators}
        owner, scope = self._class or (None, self.scope)
        owner = None if "staticmethod" in decorators else owner
        if node not in self._bodies:
            names = [each.name.value for each in (*node.params.posonly_params, *node.params.params)]
            function = Function(names[bool(owner) :], Facts(self._agenda))
            task = partial(self._guard, partial(self._read_body, node))
            self._bodies[node] = _Body(scope, function, owner, task)
        body = self._bodies[node]
        body.scope = scope
        self._agenda.pending[body.task] = None
        is_property = not decorators.isdisjoint(("property", "cached_property"))
        if "setter" not in decorators:
            self.bind(node.name, (Property(body.function) if is_property else body.function,))

    def _read_body(self, node: cst.FunctionDef) -> None:
        body = self._bodies[node]
        function = body.function
        parameters = parameters_of(node.params)

        def work() -> Values:
            function.facts.learn("return", self.annotation(node.returns))
            if body.owner:
                inherited = body.owner.inherited(node.name.value, nowhere)
                received = gather(inherited, lambda method: method.override(self.site(node.name)))
                function.facts.learn(next(iter(function.parameters), ""), received)
            names = {}
            for each in parameters:
                self.read(each.default)
                names[each.name.value] = self.annotation(each.annotation) or function.facts[each.name.value]
            if body.owner and parameters:
                names[parameters[0].name.value] = (Instance(body.owner),)
            self.scope.names |= names
            return self.read(node.body)

        self._function = function
        self.inside(Scope(body.scope), work)
        self._function = None
