"""A server's questions, asked at the terminal. Prompts go to stderr, and answers come from stdin."""

import os
import sys
from typing import Any
from urllib.parse import urlsplit

import anyio.to_thread
import click

from mcploom.errors import InvalidValueError
from mcploom.jsonrpc import Wire
from mcploom.schemas import Validator
from mcploom_codegen.terminal.arguments import Shape
from mcploom_codegen.terminal.text import echo, printable


async def ask(server: str, question: Wire) -> Wire:
    """The result of an elicitation. The end of the input cancels it."""
    echo(f"{server} asks: {question['message']}", err=True)
    try:
        if question.get("mode") == "url":
            return await _visit(question["url"])
        return await _fill(question["requestedSchema"])
    except EOFError:
        echo("\nCancelled.", err=True)
        return {"action": "cancel"}


async def _visit(url: str) -> Wire:
    """The user opens the page: nothing is fetched or launched on a server's word."""
    try:
        site = urlsplit(url).hostname or "none"
    except ValueError:
        site = "none"
    warning = " (take care: it may imitate another name)" if "xn--" in site or not site.isascii() else ""
    echo(f"  Page: {url}\n  Site: {site}{warning}", err=True)
    agreed = await _choose("Will you open it in your browser?", "yes", "no") == "yes"
    return {"action": "accept" if agreed else "decline"}


async def _fill(schema: Wire) -> Wire:
    fields: dict[str, Wire] = schema.get("properties", {})
    answers = {name: field["default"] for name, field in fields.items() if field.get("default") is not None}
    verdict = "edit" if fields else await _choose("Go on?", "yes", "no")
    while verdict == "edit":
        for name, field in fields.items():
            answer = await _answer(name, field, answers.get(name), name in schema.get("required", ()))
            answers |= {} if answer is None else {name: answer}
        verdict = await _choose("Send these answers?", "yes", "no", "edit") if os.isatty(0) else "yes"
    return {"action": "accept", "content": answers} if verdict == "yes" else {"action": "decline"}


async def _answer(name: str, field: Wire, default: Any, required: bool) -> Any:
    shape, validator = Shape.of(field), Validator(field)
    many = "array" in shape.kinds
    item = shape.inner("items") if many else shape
    if field.get("description"):
        echo(f"  {field['description']}", err=True)
    hints = [_options(item, field), "comma-separated" * many, "optional" * (not required)]
    shown = "" if default is None else f" [{', '.join(map(str, default)) if many else default}]"
    while True:
        text = await _read_line(f"  {field.get('title') or name} ({'; '.join(filter(None, hints))}){shown}: ")
        if not text and (default is not None or not required):
            return default
        try:
            if not text:
                raise ValueError("an answer is required")
            value = [item.read(each.strip()) for each in text.split(",")] if many else item.read(text)
            validator.check(value)
            return value
        except (ValueError, InvalidValueError) as error:
            _refuse(str(error).removeprefix("the value: "))


def _options(shape: Shape, field: Wire) -> str:
    titles = field.get("enumNames") or (
        shape.values("title")[-len(shape.choices) :] if shape.values("const") else []
    )
    if len(titles) == len(shape.choices) > 0:
        return " | ".join(f"{choice} = {title}" for choice, title in zip(shape.choices, titles, strict=True))
    kind = "yes | no" if shape.kinds == ["boolean"] else field.get("format") or " or ".join(shape.kinds)
    return " | ".join(map(str, shape.choices)) or kind


async def _choose(question: str, *options: str) -> str:
    while True:
        text = (await _read_line(f"  {question} ({' | '.join(options)}): ")).strip().lower()
        if text and (chosen := [option for option in options if option.startswith(text)]):
            return chosen[0]
        _refuse(f"answer {' or '.join(options)}")


def _refuse(reason: str) -> None:
    echo(f"  Not accepted: {reason}", err=True)
    if not os.isatty(0):
        raise EOFError  # The next piped line was meant for the next field.


async def _read_line(prompt: str) -> str:
    click.echo(printable(prompt), err=True, nl=False)
    # Unbuffered, so that a thread left waiting by Ctrl-C holds no lock at exit.
    with open(0, "rb", buffering=0, closefd=False) as stdin:
        line = await anyio.to_thread.run_sync(stdin.readline, abandon_on_cancel=True)
    if not line:
        raise EOFError
    if not os.isatty(0):
        click.echo(err=True)
    return line.decode(sys.stdin.encoding, errors="replace").rstrip("\r\n")
