"""Writing and reading `WWW-Authenticate` (RFC 9110, section 11.6.1)."""

import re
from dataclasses import dataclass, field

_TOKEN = r"[\w!#$%&'*+.^`|~-]++"
# A scheme, or a parameter. Unquoted values may hold more than the grammar allows, as servers send bare URLs.
_ITEM = re.compile(rf'({_TOKEN})(?:\s*+=\s*+(?:"((?:[^"\\]|\\.)*+)"?|([^\s,]*+)))?')
_NOT_QUOTABLE = re.compile(r"[^ !#-\[\]-~]")


def bearer_challenge(**parameters: str | None) -> str:
    """Leaves out empty parameters, and replaces what RFC 6750 forbids in a value."""
    pairs = (f'{name}="{_NOT_QUOTABLE.sub("?", value)}"' for name, value in parameters.items() if value)
    return "Bearer " + (", ".join(pairs) or 'realm="mcp"')


@dataclass(frozen=True)
class Challenge:
    """What a server's Bearer and DPoP challenges say. Those of other schemes are ignored."""

    schemes: set[str] = field(default_factory=set)
    parameters: dict[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, header: str) -> "Challenge":
        challenge, scheme = cls(), ""
        for item in _ITEM.finditer(header):
            name, quoted, plain = item[1].lower(), item[2], item[3]
            if quoted is None and plain is None:
                scheme = name
                challenge.schemes.add(scheme)
            elif scheme in ("bearer", "dpop"):
                challenge.parameters.setdefault(name, plain or re.sub(r"\\(.)", r"\1", quoted or ""))
        return challenge

    @property
    def error(self) -> str | None:
        return self.parameters.get("error")

    @property
    def scopes(self) -> list[str]:
        return self.parameters.get("scope", "").split()
