"""A change as the generated Python shows it: classes, aliases and signatures, without prose or bodies."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import libcst as cst
from libcst import matchers as m

from mcploom_codegen.contracts import Contract
from mcploom_codegen.diff.report import CodeChange

if TYPE_CHECKING:
    from mcploom_codegen.diff.protocols import Protocol

_FILES = ("types.py", "client.py", "server.py")
_ELLIPSIS = cst.SimpleStatementSuite([cst.Expr(cst.Ellipsis())])
_ALIAS = m.SimpleStatementLine([m.AnnAssign(m.Name()) | m.Assign([m.AssignTarget(m.Name())])])
_NO_SPACE = cst.SimpleWhitespace("")
_CODE = cst.Module([]).code_for_node


def compare_code(old: "Contract | Protocol", new: "Contract | Protocol") -> list[CodeChange]:
    before, after = (
        dict(each for text in _sources(side) for each in _definitions(text)) for side in (old, new)
    )
    changes = (CodeChange(name, before.get(name, ""), after.get(name, "")) for name in sorted(before | after))
    changed = (each for each in changes if each.old != each.new)
    # What changed, then what went, then what came; methods before classes.
    return sorted(changed, key=lambda each: (not each.old, not each.new, "." not in each.name))


def _sources(side: "Contract | Protocol") -> list[str]:
    if isinstance(side, Contract):
        from mcploom_codegen.typed import client_source

        return [client_source(side)]
    if side.package:
        return [(side.package / name).read_text("utf-8") for name in _FILES]
    from mcploom_codegen.bindings import revision_sources

    return list(revision_sources(side.model).values())


def _definitions(source: str) -> Iterator[tuple[str, str]]:
    statements = cst.parse_module(source).body
    classes = {each.name.value for each in statements if isinstance(each, cst.ClassDef)}
    for statement in statements:
        if isinstance(statement, cst.SimpleStatementLine) and m.matches(statement, _ALIAS):
            text = _text(statement)
            yield text.split()[0].rstrip(":"), text
        elif isinstance(statement, cst.ClassDef):
            name = statement.name.value
            if not (
                name.startswith("Sync") and name.removeprefix("Sync") in classes
            ):  # It repeats the other.
                yield from _members(statement)


def _members(definition: cst.ClassDef) -> Iterator[tuple[str, str]]:
    name, body = definition.name.value, definition.body.body
    methods = [each for each in body if isinstance(each, cst.FunctionDef)]
    for method in methods:
        yield f"{name}.{method.name.value}", _signature(method)
    fields = [f"    {line}" for each in body if m.matches(each, _ALIAS) for line in _text(each).splitlines()]
    if not methods:
        heading = _text(definition.with_changes(body=_ELLIPSIS))
        yield name, "\n".join([heading.removesuffix(" ..."), *fields]) if fields else heading


def _signature(method: cst.FunctionDef) -> str:
    """A line for each parameter, however the formatter packed them, so that only a changed one differs."""
    given, bare = method.params, {"comma": cst.MaybeSentinel.DEFAULT, "whitespace_after_param": _NO_SPACE}
    parts = (*given.params, given.star_arg, *given.kwonly_params, given.star_kwarg)
    parameters = [
        _CODE(each.with_changes(**bare)) if isinstance(each, cst.Param) else "*"
        for each in parts
        if isinstance(each, cst.Param | cst.ParamStar)
    ]
    start = f"{'async ' * bool(method.asynchronous)}def {method.name.value}("
    end = f") -> {_CODE(method.returns.annotation)}: ..." if method.returns else "): ..."
    return "\n".join([start, *(f"    {each}," for each in parameters), end])


def _text(statement: cst.CSTNode) -> str:
    return _CODE(statement.with_changes(leading_lines=())).rstrip()
