"""A class that the contract dropped stays while code names it, so that the project still imports."""

import ast
from collections.abc import Iterable, Iterator
from contextlib import suppress

from mcploom_codegen.pipeline.render import format_files

_HEADING = "# No longer in the contract. `mcploom sync` keeps these while the project's code names them."


def with_retired(old: str, new: str, sources: Iterable[bytes]) -> tuple[str, list[str]]:
    """`new` models with those of the `old` that `sources` still need, and the ones that they name."""
    if old == new:
        return new, []
    before, after = ast.parse(old), ast.parse(new)
    current = dict(_definitions(after))
    retired = {name: statement for name, statement in _definitions(before) if name not in current}
    named = sorted({name for source in sources for name in _models_named(source)} & retired.keys())
    if not named:
        return new, []
    needed, pending = set(named), list(named)
    while pending:
        more = _names_in(retired[pending.pop()]) & retired.keys() - needed
        needed |= more
        pending += more
    imports = [ast.unparse(each) for each in before.body if isinstance(each, ast.ImportFrom)]
    old_lines, new_lines, head = old.split("\n"), new.split("\n"), after.body[0].end_lineno
    kept = [
        "\n".join(old_lines[each.lineno - 1 : each.end_lineno])
        for name, each in retired.items()
        if name in needed
    ]
    text = "\n".join([*new_lines[:head], *imports, *new_lines[head:], _HEADING, "", *kept, ""])
    return format_files({"models.py": text})["models.py"], named


def _definitions(module: ast.Module) -> Iterator[tuple[str, ast.stmt]]:
    for statement in module.body:
        match statement.body[0] if isinstance(statement, ast.If) else statement:
            case ast.ClassDef(name) | ast.AnnAssign(ast.Name(name)) | ast.Assign([ast.Name(name)]):
                yield name, statement


def _names_in(statement: ast.stmt) -> set[str]:
    match statement:
        case ast.If(body=[ast.AnnAssign(value=ast.Constant(str(hint))), *_]):  # A recursive alias is quoted.
            statement = ast.parse(hint).body[0]
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}


def _models_named(source: bytes) -> Iterator[str]:
    # A file that is not Python cannot be imported, with or without its models.
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)) if b"models" in source else ():
            match node:
                case ast.Attribute(ast.Name("models") | ast.Attribute(attr="models"), name):
                    yield name
                case ast.ImportFrom(str(module), aliases) if module.rpartition(".")[2] == "models":
                    yield from (alias.name for alias in aliases)
