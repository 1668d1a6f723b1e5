"""Where the references of a JSON Schema lead within its own document. Nothing is ever fetched."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, TypeAlias
from urllib.parse import unquote, urljoin

Place: TypeAlias = tuple[str, ...]
"""The keys and indexes that lead from the root to a schema."""


class References:
    def __init__(self, root: Any) -> None:
        self._root = root

    def place(self, schema: Any, keyword: str = "$ref") -> Place | None:
        """Where a schema's reference points, if that is within the document. Nothing may be there."""
        reference = schema.get(keyword) if isinstance(schema, dict) else None
        if not isinstance(reference, str):
            return None
        resources, bases = self._resources
        address, _, pointer = reference.partition("#")
        address = _joined(bases.get(id(schema), ""), address)
        if address not in resources:
            return None
        if pointer and not pointer.startswith("/"):
            return resources.get(f"{address}#{pointer}", (f"#{pointer}",))
        steps = (unquote(step).replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:])
        return (*resources[address], *steps)

    def at(self, place: Place) -> Any:
        node = self._root
        for step in place:
            if isinstance(node, list) and step.isdecimal() and int(step) < len(node):
                node = node[int(step)]
            elif isinstance(node, dict):
                node = node.get(step)
            else:
                return None
        return node

    def target(self, schema: Any, keyword: str = "$ref") -> Any:
        """What a schema refers to, or None."""
        place = self.place(schema, keyword)
        return None if place is None else self.at(place)

    def places_in(self, node: Any) -> Iterator[Place]:
        """Where each local reference under `node` points."""
        if (place := self.place(node)) is not None:
            yield place
        if isinstance(node, dict | list):
            for child in node.values() if isinstance(node, dict) else node:
                yield from self.places_in(child)

    @cached_property
    def _resources(self) -> tuple[dict[str, Place], dict[int, str]]:
        """The schemas that have an address or an anchor, and the address that each schema lies under."""
        resources: dict[str, Place] = {"": ()}
        bases = {}
        queue: list[tuple[Any, Place, str]] = [(self._root, (), "")]
        for node, place, base in queue:  # Grows while it is read.
            if isinstance(node, dict):
                if isinstance(node.get("$id"), str):
                    resources[_joined(base, node["$id"])] = place
                    base = _joined(base, node["$id"]).partition("#")[0]
                for key in ("$anchor", "$dynamicAnchor"):
                    if isinstance(node.get(key), str):
                        resources[f"{base}#{node[key]}"] = place
                bases[id(node)] = base
            members = (
                node.items() if isinstance(node, dict) else enumerate(node if isinstance(node, list) else ())
            )
            queue += [
                (each, (*place, str(key)), base) for key, each in members if isinstance(each, dict | list)
            ]
        return resources, bases


def _joined(base: str, address: str) -> str:
    address = address.removesuffix("#")
    try:
        return urljoin(base, address) if address[:1] not in "#" else base + address
    except ValueError:
        return address
