"""Between the values of generated signatures and those of the wire."""

from enum import Enum
from functools import lru_cache
from typing import Any, Final, Literal

from pydantic import TypeAdapter, ValidationError

from mcploom_protocol.types import Model


class Unset(Enum):
    """The type of `UNSET`, which stands for an absent argument where None would be sent as null."""

    UNSET = "UNSET"

    def __bool__(self) -> Literal[False]:
        return False

    def __repr__(self) -> str:
        return self.name


UNSET: Final = Unset.UNSET

_SCALARS = frozenset({str, int, float, bool, type(None)})


def to_wire(value: Any) -> Any:
    if isinstance(value, Model):
        return value.to_wire()
    if isinstance(value, list | tuple):
        return [each if type(each) in _SCALARS else to_wire(each) for each in value]
    if isinstance(value, dict):
        return {key: each if type(each) in _SCALARS else to_wire(each) for key, each in value.items()}
    return value


def from_wire(hint: Any, value: Any) -> Any:
    """Raises pydantic's `ValidationError`."""
    adapter = _adapter(hint)
    try:
        return adapter.validate_python(value, strict=True, by_name=False)
    except ValidationError:
        # JSON Schema counts 1.0 as an integer. Only now, so that no union picks a member that converts.
        return adapter.validate_python(value, by_name=False)


@lru_cache(maxsize=4096)
def _adapter(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(hint)
