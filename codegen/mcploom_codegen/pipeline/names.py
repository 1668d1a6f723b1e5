"""Legal, unique Python names for whatever a schema calls things."""

import builtins
import keyword
import re
import unicodedata
from collections.abc import Container, Iterable
from itertools import count

from pydantic import BaseModel

# An attribute with one of these names would hide a type from the annotations after it, or break the model.
RESERVED_FIELDS = frozenset(
    {"bool", "dict", "float", "int", "list", "str", "self", "to_wire", "from_wire"}
    | {name for name in dir(BaseModel) if not name.startswith("_")}
)
# Names that generated modules import or define beside their classes.
RESERVED_CLASSES = frozenset(
    {"Annotated", "Any", "BaseModel", "ClassVar", "Field", "Literal", "Mapping", "TypeAlias", "TypeVar"}
    | {"TypeAliasType", "TypedDict", "Unpack", "Model", "Capability", "Method", "CallOptions"}
    | {"ABC", "Callable", "Discriminator", "Sequence", "METHODS", "TYPE_CHECKING"}
    | {name for name in dir(builtins) if name[0].isupper()}
)

_WORDS = r"[A-Z]{{2,}}s(?![{0}])|[A-Z]+(?![{0}])[0-9]*|[A-Z]?[{0}]+[0-9]*|[0-9]+[{0}]*"
_WORD = re.compile(_WORDS.format("a-z"))
_WORD_OF_ANY_SCRIPT = re.compile(_WORDS.format(r"a-z\x80-\U0010ffff"))


def _unaccented(text: str) -> str:
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()


def snake_case(text: str, fallback: str = "field") -> str:
    """Letters with no ASCII form stay. Without them, two names could differ only by their order in a list."""
    if not text.isascii():
        text = "".join(
            _unaccented(each) or (each if f"a{each}".isidentifier() else " ") for each in _composed(text)
        )
    name = _composed("_".join(_WORD_OF_ANY_SCRIPT.findall(text)).lower())
    return name if name[:1].isalpha() and name.isidentifier() else f"{fallback}_{name}".rstrip("_")


def _composed(text: str) -> str:
    """As Python reads an identifier."""
    return unicodedata.normalize("NFKC", text)


def pascal_case(text: str, fallback: str = "") -> str:
    name = "".join(word[0].upper() + word[1:] for word in _WORD.findall(_unaccented(text)))
    return name if name[:1].isalpha() else fallback + name


def unique(name: str, taken: Container[str]) -> str:
    """`name`, or the nearest name that is neither a keyword nor taken."""
    if name not in taken and not keyword.iskeyword(name):
        return name
    numbered = (f"{name}_{number if number > 1 else ''}" for number in count(1))
    return next(candidate for candidate in numbered if candidate not in taken)


def python_names(
    keys: Iterable[str], reserved: Iterable[str] = RESERVED_FIELDS, fallback: str = "field"
) -> dict[str, str]:
    """A snake_case name for each key. A key that already is one keeps it.

    A vendor's prefix, as in `io.modelcontextprotocol/logLevel`, is left off.
    """
    keys = list(keys)
    wanted = {key: snake_case(_unprefixed(key), fallback) for key in keys}
    taken = set(reserved)
    names: dict[str, str] = {}
    for key in sorted(keys, key=lambda key: (wanted[key] != key, key)):
        names[key] = unique(wanted[key], taken)
        taken.add(names[key])
    return {key: names[key] for key in keys}


def _unprefixed(key: str) -> str:
    prefix, _, rest = key.partition("/")
    return rest if rest and "." in prefix else key
