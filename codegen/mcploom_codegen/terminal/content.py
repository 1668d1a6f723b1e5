"""Content blocks and resource contents, as text for a terminal or as the bytes that they stand for."""

import base64
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from mcploom.jsonrpc import Wire
from mcploom_codegen.errors import InputError
from mcploom_codegen.files import write_file
from mcploom_codegen.terminal.text import echo


def as_text(block: Wire) -> str:
    block = block.get("resource", block)
    if "text" in block:
        return str(block["text"])
    if "data" in block or "blob" in block:
        return f"[{block.get('mimeType') or 'binary'}, {len(_as_bytes(block))} bytes: save it with --out]"
    return f"[{block.get('type')}: {block.get('uri')}]"


def _as_bytes(block: Wire) -> bytes:
    if "text" in block:
        return str(block["text"]).encode()
    try:
        return base64.b64decode(block["data" if "data" in block else "blob"])
    except ValueError as error:
        raise click.ClickException(f"The server sent data that is not Base64: {error}") from None


def save(blocks: Sequence[Wire], out: Path) -> None:
    """Writes the exact bytes of the binary parts or, if there are none, of the text. Shows the rest."""
    parts = [block.get("resource", block) for block in blocks]
    chosen = [part for part in parts if "data" in part or "blob" in part]
    chosen = chosen or [part for part in parts if "text" in part]
    for part in parts:
        if not any(part is each for each in chosen):
            echo(as_text(part), err=True)
    if not chosen:
        raise click.ClickException("The result holds nothing to save")
    for number, part in enumerate(chosen, 1):
        if str(out) == "-":
            click.echo(_as_bytes(part), nl=False)
            continue
        path = out if len(chosen) == 1 else out.with_stem(f"{out.stem}-{number}")
        write_file(path, _as_bytes(part))
        echo(f"Saved {path}", err=True)


def check_out(out: Path | None, *, json: bool) -> None:
    """Comes before the call, which may be one that cannot be made twice."""
    if out and json:
        raise InputError("--out does not go with --json: redirect the output instead")
    if str(out) == "-" and sys.stdout.isatty():
        raise InputError("--out - writes raw bytes, which a terminal would obey: use a pipe or a file")
    if out and out.exists() and not out.is_file():
        raise InputError(f"{out} is not a regular file: use --out - and redirect the output")
    if out and not out.parent.is_dir():
        raise InputError(f"there is no folder {out.parent}")
