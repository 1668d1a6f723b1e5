"""From what a function returns to content blocks."""

import base64
import mimetypes
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, get_args

from pydantic_core import PydanticSerializationError, ValidationError

from mcploom.errors import InvalidValueError
from mcploom.jsonrpc import Wire, describe, dump, plain_data
from mcploom.protocol import Protocol
from mcploom.server.functions.shape import unwritable


class Media:
    kind: ClassVar[str]

    def __init__(self, source: bytes | bytearray | str | PathLike[str], mime_type: str | None = None) -> None:
        """`source` is the bytes, which need a `mime_type`, or a file, whose name may tell it."""
        if isinstance(source, str | PathLike):
            mime_type = mime_type or mimetypes.guess_type(source)[0]
        if mime_type is None or "/" not in mime_type:
            raise InvalidValueError(f"This {self.kind} needs a mime_type, of the form {self.kind}/subtype")
        self.data = Path(source).read_bytes() if isinstance(source, str | PathLike) else bytes(source)
        self.mime_type = mime_type


class Image(Media):
    kind = "image"


class Audio(Media):
    kind = "audio"


def text_block(text: str) -> Wire:
    return {"type": "text", "text": text}


def is_content(protocol: Protocol, cls: Any) -> bool:
    if (kind := protocol.kind_of(cls)) is not None:
        return kind in protocol.content_kinds
    return isinstance(cls, type) and issubclass(cls, Media)


def mentions_content(protocol: Protocol, annotation: Any) -> bool:
    inner = get_args(annotation)
    return (
        any(mentions_content(protocol, each) for each in inner) if inner else is_content(protocol, annotation)
    )


def blocks_of(protocol: Protocol, value: Any) -> list[Wire] | None:
    """The blocks, if `value` is content or a list that holds some. Anything else in that list is text."""
    values = value if isinstance(value, list | tuple) else [value]
    if not any(is_content(protocol, cls) for cls in set(map(type, values))):
        return None
    return [block_of(protocol, each) for each in values]


def block_of(protocol: Protocol, value: Any) -> Wire:
    if isinstance(value, Media):
        return {
            "type": value.kind,
            "data": base64.b64encode(value.data).decode(),
            "mimeType": value.mime_type,
        }
    if is_content(protocol, type(value)):
        block: Wire = value.to_wire()
        try:
            # Its fields may have been assigned since it was made.
            value.from_wire(block)
        except ValidationError as error:
            raise InvalidValueError(describe(error)) from None
        return block
    return text_block(as_text(as_data(value)))


def as_data(value: Any) -> Any:
    """The wire form of a value that no annotation describes."""
    if type(value) is str:
        return value
    try:
        return plain_data(value)
    except InvalidValueError:
        raise
    except (PydanticSerializationError, ValueError) as error:
        raise unwritable(error) from error


def as_text(data: Any) -> str:
    return data if isinstance(data, str) else dump(data).decode()
