"""Bringing one handler's signature up to a changed contract, as a merge of three versions.

What the contract did not change stays as the user has it. Where the user and the contract changed the same
thing, the contract wins and the user's version becomes a comment.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field

import libcst as cst
import libcst.matchers as m

from mcploom_codegen.syntax import meaning, names_in

_PLAIN = cst.Module(body=[])


@dataclass
class Merge:
    function: cst.FunctionDef
    notes: list[str] = field(default_factory=list)
    """What the user has to look at."""


def merge_signature(mine: cst.FunctionDef, old: cst.FunctionDef | None, new: cst.FunctionDef) -> Merge:
    """`old` and `new` are the generated versions. `mine` itself comes back if nothing has to change."""
    merge = Merge(mine)
    if old and signature(mine) == signature(old) == signature(new):
        return merge
    comments: list[str] = []
    before, after = _keywords(old), _keywords(new)
    takes_any = mine.params.star_kwarg is not None

    def updated(parameter: cst.Param) -> cst.Param | None:
        name = parameter.name.value
        if name not in before and name not in after:
            return parameter
        if meaning(after.get(name)) in (meaning(parameter), meaning(before.get(name))):
            return parameter
        if meaning(parameter) != meaning(before.get(name)) or _comments_in(_bare(parameter)):
            comments.extend(_as_comment(_bare(parameter)))
        if name in after:
            return _bare(after[name]).with_changes(
                comma=parameter.comma, whitespace_after_param=parameter.whitespace_after_param
            )
        comments.extend(_trailing_comments(parameter))
        if name in names_in(mine.body):
            merge.notes.append(f"still uses {name}, which is no longer an argument")
        return None

    own = mine.params
    positional = [each for each in map(updated, own.params) if each]
    keywords = [each for each in map(updated, own.kwonly_params) if each]
    present = {each.name.value for each in (*positional, *keywords)}
    added = [name for name in after if name not in present and not (takes_any and name in before)]
    keywords += [after[name] for name in added]
    for name in sorted(names_in(mine.body).intersection(added)) if added else ():
        merge.notes.append(f"now has the argument {name}, and its body already uses that name")
    # Arguments come by keyword, so any that a new default would leave out of order can move behind the star.
    if not _defaults_come_last(positional):
        first = next(index for index, each in enumerate(positional) if each.name.value in after)
        positional, keywords = positional[:first], positional[first:] + keywords
    for each in [*[*own.posonly_params, *positional][2:], *keywords]:
        if each.name.value not in after and each.default is None:
            merge.notes.append(f"needs {each.name.value}, which is not an argument in the contract")

    function, old_returns = mine, meaning(old.returns if old else None)
    if meaning(new.returns) not in (meaning(mine.returns), old_returns):
        if mine.returns and (meaning(mine.returns) != old_returns or _comments_in(mine.returns.annotation)):
            comments.extend(_as_comment(mine.returns.annotation, "-> "))
        function = function.with_changes(returns=new.returns)
    if (positional, keywords) != (list(own.params), list(own.kwonly_params)):
        function = _with_parameters(function, positional, keywords, new, comments)
    if comments:
        lines = [cst.EmptyLine(comment=cst.Comment(text)) for text in comments]
        function = function.with_changes(leading_lines=[*function.leading_lines, *lines])
    merge.function = function
    return merge


def _with_parameters(
    function: cst.FunctionDef,
    positional: list[cst.Param],
    keywords: list[cst.Param],
    new: cst.FunctionDef,
    comments: list[str],
) -> cst.FunctionDef:
    own = function.params
    star = own.star_arg
    if not isinstance(star, cst.Param) and bool(keywords) != isinstance(star, cst.ParamStar):
        comments.extend(_comments_in(star) if isinstance(star, cst.ParamStar) else ())
        star = cst.ParamStar() if keywords else cst.MaybeSentinel.DEFAULT
    slash = [own.posonly_ind] if isinstance(own.posonly_ind, cst.ParamSlash) else []
    stars = [star] if isinstance(star, cst.CSTNode) else []
    last = [own.star_kwarg] if own.star_kwarg else []
    parts: list[cst.CSTNode] = [*own.posonly_params, *slash, *positional, *stars, *keywords, *last]
    opening = _comments_in(function.whitespace_before_params)
    generated = [*new.params.params, *new.params.kwonly_params]
    is_as_generated = {meaning(each) for each in parts if isinstance(each, cst.Param)} == set(
        map(meaning, generated)
    )
    if is_as_generated and not (opening or slash or any(map(_comments_in, parts))):
        layout = new
    else:
        lines = [f"def f({_after_code(opening)}"]
        lines += [f"    {_bare_code(each)},{_after_code(_trailing_comments(each))}" for each in parts]
        layout = cst.ensure_type(cst.parse_statement("\n".join([*lines, "): ..."])), cst.FunctionDef)
    return function.with_changes(
        params=layout.params, whitespace_before_params=layout.whitespace_before_params
    )


def signature(function: cst.FunctionDef) -> tuple[Hashable, Hashable]:
    return meaning(function.params), meaning(function.returns)


def _keywords(function: cst.FunctionDef | None) -> dict[str, cst.Param]:
    return {each.name.value: each for each in function.params.kwonly_params} if function else {}


def _defaults_come_last(parameters: list[cst.Param]) -> bool:
    has_default = [each.default is not None for each in parameters]
    return has_default == sorted(has_default)


def _bare(parameter: cst.Param) -> cst.Param:
    return parameter.with_changes(
        comma=cst.MaybeSentinel.DEFAULT, whitespace_after_param=cst.SimpleWhitespace("")
    )


def _bare_code(node: cst.CSTNode) -> str:
    if isinstance(node, cst.Param):
        return _PLAIN.code_for_node(_bare(node))
    return "*" if isinstance(node, cst.ParamStar) else "/"


def _comments_in(node: cst.CSTNode) -> list[str]:
    if "#" not in _PLAIN.code_for_node(node):
        return []
    return [cst.ensure_type(each, cst.Comment).value for each in m.findall(node, m.Comment())]


def _trailing_comments(node: cst.CSTNode) -> list[str]:
    return _comments_in(node)[len(_comments_in(_bare(node))) if isinstance(node, cst.Param) else 0 :]


def _after_code(comments: list[str]) -> str:
    """The first comment ends the line, and the others follow on their own."""
    return "  " + "\n    ".join(comments) if comments else ""


def _as_comment(node: cst.CSTNode, prefix: str = "") -> list[str]:
    first, *rest = _PLAIN.code_for_node(node).split("\n")
    return [f"# Before sync: {prefix}{first}", *(f"# {line}".rstrip() for line in rest)]
