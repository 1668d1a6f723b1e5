"""Reading and editing the handlers file, which is the user's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeGuard

import libcst as cst
import libcst.matchers as m

from mcploom_codegen.errors import InputError
from mcploom_codegen.scaffold.imports import with_imports
from mcploom_codegen.scaffold.signatures import merge_signature, signature
from mcploom_codegen.syntax import last_name, names_in, statements_of, text_of, walk
from mcploom_codegen.typed.interface import Names

BASE = "HandlersBase"


def parse(source: bytes | str, path: Path | str) -> cst.Module:
    try:
        return cst.parse_module(source)
    except cst.ParserSyntaxError as error:
        raise InputError(f"{path}, line {error.raw_line}: not valid Python, so nothing was changed") from None
    except (SyntaxError, UnicodeDecodeError) as error:
        raise InputError(f"cannot read {path}, so nothing was changed: {error}") from None


def methods_of(cls: cst.ClassDef) -> dict[str, cst.FunctionDef]:
    return {each.name.value: each for each in cls.body.body if isinstance(each, cst.FunctionDef)}


def classes_of(module: cst.Module) -> list[cst.ClassDef]:
    return [each for each in module.body if isinstance(each, cst.ClassDef)]


@dataclass
class Base:
    """The generated base class as it was before this sync."""

    methods: dict[str, cst.FunctionDef]
    names: dict[tuple[str, str], Names]

    @classmethod
    def read(cls, module: cst.Module) -> "Base":
        methods = {name: method for each in classes_of(module) for name, method in methods_of(each).items()}
        names = {}
        for name, method in methods.items():
            for decorator in method.decorators:
                match decorator.decorator:
                    case cst.Call(func=cst.Name(value="serves"), args=[kind, key, *more]):
                        wire_names = _wire_names(more)
                        keywords = [each.name.value for each in method.params.kwonly_params]
                        place = str(text_of(kind.value)), str(text_of(key.value))
                        names[place] = Names(name, {wire_names.get(each, each): each for each in keywords})
        return cls(methods, names)


def _wire_names(arguments: Sequence[cst.Arg]) -> dict[str | None, str | None]:
    """The table that `@serves` has for keywords which are spelt otherwise on the wire."""
    entries = (
        entry for each in arguments if isinstance(each.value, cst.Dict) for entry in each.value.elements
    )
    return {text_of(each.key): text_of(each.value) for each in entries if isinstance(each, cst.DictElement)}


class HandlersFile:
    def __init__(self, path: Path, source: bytes) -> None:
        self.module = parse(source, path)
        found = [
            cls
            for cls in classes_of(self.module)
            if not _names_of_base(self.module).isdisjoint(last_name(each.value) for each in cls.bases)
        ]
        if len(found) != 1:
            raise InputError(f"{path} must have one class that derives from {BASE}, and it has {len(found)}")
        self._class = found[0]
        self.methods = methods_of(self._class)
        self.own_names = _attributes(self._class) | {
            name for name, method in self.methods.items() if not _looks_like_handler(method)
        }
        """The user's attributes and helpers. A new tool must not take one of these for its handler."""
        self.added: list[str] = []
        self.updated: list[str] = []
        self.notes: list[str] = []

    def update(self, old: Base, stubs: cst.Module) -> cst.Module:
        """The module with each signature brought up to that in `stubs`, and with the stubs that it lacks."""
        new = methods_of(classes_of(stubs)[0])
        block = self._class.body
        if isinstance(block, cst.SimpleStatementSuite):
            block = cst.IndentedBlock([cst.SimpleStatementLine(block.body)], header=block.trailing_whitespace)
        assert isinstance(block, cst.IndentedBlock)
        body = [self._updated(statement, old, new) for statement in block.body]
        absent = [name for name in new if name not in self.methods]
        # With more bases, or one that is assigned or nested in the class, a handler may be written elsewhere.
        elsewhere = self.own_names.union(old.methods if len(self._class.bases) > 1 else ())
        self.added = [name for name in absent if name not in elsewhere]
        self.notes += [
            f"{name} is not written directly in the class: copy its new signature from generated/base.py"
            for name in absent
            if name in elsewhere
            and name in old.methods
            and signature(old.methods[name]) != signature(new[name])
        ]
        if not self.added and not self.updated:
            return self.module
        additions = [
            new[name].with_changes(leading_lines=[cst.EmptyLine(indent=False)]) for name in self.added
        ]
        if additions:
            # Comments at the end of the class stay under the method that they followed.
            additions[0] = additions[0].with_changes(
                leading_lines=[*block.footer, *additions[0].leading_lines]
            )
            block = block.with_changes(footer=[])
        changed = self._class.with_changes(body=block.with_changes(body=[*body, *additions]))
        edited = self.module.with_changes(
            body=[changed if each is self._class else each for each in self.module.body]
        )
        methods = methods_of(changed)
        used = {each for name in (*self.added, *self.updated) for each in names_in(methods[name])}
        return with_imports(edited, stubs, used)

    def _updated(
        self, statement: cst.BaseStatement, old: Base, new: Mapping[str, cst.FunctionDef]
    ) -> cst.BaseStatement:
        if not isinstance(statement, cst.FunctionDef) or (name := statement.name.value) not in new:
            return statement
        merge = merge_signature(statement, old.methods.get(name), new[name])
        self.notes += [f"{name} {note}" for note in merge.notes]
        if merge.function is not statement:
            self.updated.append(name)
        return merge.function


def _names_of_base(module: cst.Module) -> set[str]:
    imports = (each for each in statements_of(module) if isinstance(each, cst.ImportFrom))
    aliases = (node for each in imports for node in walk(each) if isinstance(node, cst.ImportAlias))
    return {BASE, *(each.evaluated_alias or BASE for each in aliases if each.evaluated_name == BASE)}


def _looks_like_handler(method: cst.FunctionDef) -> bool:
    parameters = [*method.params.posonly_params, *method.params.params]
    return len(parameters) > 1 and parameters[1].name.value == "ctx"


def _attributes(cls: cst.ClassDef) -> set[str]:
    """What a class assigns to, in its body or on `self`, and what it defines under a condition."""
    names: set[str] = set()
    for statement in statements_of(cls.body):
        for node in () if isinstance(statement, cst.FunctionDef) else walk(statement):
            bound = [node.name] if isinstance(node, cst.FunctionDef) else _targets(node)
            names |= {each.value for each in bound if isinstance(each, cst.Name)}
    for method in methods_of(cls).values():
        for node in walk(method.body):
            names |= {target.attr.value for target in _targets(node) if _is_on_self(target)}
    return names


def _targets(statement: cst.CSTNode) -> list[cst.CSTNode]:
    """With all that is in them, which takes in the members of `a, b = ...`."""
    if type(statement) is cst.Assign:
        return [node for each in statement.targets for node in walk(each.target)]
    return [statement.target] if type(statement) is cst.AnnAssign else []


def _is_on_self(node: cst.CSTNode) -> TypeGuard[cst.Attribute]:
    return m.matches(node, m.Attribute(m.Name("self")))
