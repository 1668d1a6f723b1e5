"""A class that the contract dropped stays while code names it, so that the project still imports."""

from collections.abc import Iterable, Iterator

import libcst as cst
import libcst.matchers as m

from mcploom_codegen.pipeline.render import format_files
from mcploom_codegen.syntax import last_name, names_in, statements_of, text_of, walk

_HEADING = "# No longer in the contract. `mcploom sync` keeps these while the project's code names them."
_IMPORT = m.SimpleStatementLine([m.Import() | m.ImportFrom()])


def with_retired(old: cst.Module, new: str, sources: Iterable[cst.Module]) -> tuple[str, list[str]]:
    """`new` models with those of the `old` that `sources` still need, and the ones that they name."""
    fresh = cst.parse_module(new)
    current = dict(_definitions(fresh))
    retired = {name: statement for name, statement in _definitions(old) if name not in current}
    if not retired:
        return new, []
    named = sorted({name for source in sources for name in _models_named(source)} & retired.keys())
    if not named:
        return new, []
    needed, pending = set(named), list(named)
    while pending:
        more = _names_needed(retired[pending.pop()]) & retired.keys() - needed
        needed |= more
        pending += more
    first, *rest = (each.with_changes(leading_lines=[]) for name, each in retired.items() if name in needed)
    heading = [cst.EmptyLine(comment=cst.Comment(_HEADING)), cst.EmptyLine()]
    imports = [each for each in old.body if m.matches(each, _IMPORT)]
    body = [fresh.body[0], *imports, *fresh.body[1:], first.with_changes(leading_lines=heading), *rest]
    return format_files({"models.py": fresh.with_changes(body=body).code})["models.py"], named


def _definitions(module: cst.Module) -> Iterator[tuple[str, cst.BaseStatement]]:
    for statement in module.body:
        match _declaration(statement):
            case (
                cst.ClassDef(name=cst.Name(value=name))
                | cst.AnnAssign(target=cst.Name(value=name))
                | cst.Assign(targets=[cst.AssignTarget(target=cst.Name(value=name))])
            ):
                yield name, statement


def _declaration(statement: cst.BaseStatement) -> cst.CSTNode:
    """A recursive alias is declared under `if TYPE_CHECKING`."""
    if isinstance(statement, cst.If):
        return next(statements_of(statement.body))
    return statement.body[0] if isinstance(statement, cst.SimpleStatementLine) else statement


def _names_needed(statement: cst.BaseStatement) -> set[str]:
    declaration = _declaration(statement)
    quoted = text_of(declaration.value) if isinstance(declaration, cst.AnnAssign) else None
    return names_in(statement) | (names_in(cst.parse_expression(quoted)) if quoted else set())


def _models_named(source: cst.Module) -> Iterator[str]:
    """What a file takes from a module called `models`, under whatever name it imports that."""
    nodes = list(walk(source))
    aliases = {"models"}
    for node in nodes:
        if type(node) is cst.ImportAlias and node.evaluated_name.rpartition(".")[2] == "models":
            aliases.add(node.evaluated_alias or "models")
    for node in nodes:
        if type(node) is cst.Attribute and last_name(node.value) in aliases:
            yield node.attr.value
        elif type(node) is cst.ImportFrom and last_name(node.module) == "models":
            yield from names_in(source if isinstance(node.names, cst.ImportStar) else node)
