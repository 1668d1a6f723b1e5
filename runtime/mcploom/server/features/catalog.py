"""The entries of one list, in a stable order, and their pages."""

import threading
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pydantic_core import ValidationError

from mcploom.errors import DefinitionError, InvalidParamsError, InvalidValueError
from mcploom.jsonrpc import Wire, describe, dump
from mcploom.server.functions.function import suggestion
from mcploom.server.request import Request

if TYPE_CHECKING:
    from mcploom.server.core import Core
    from mcploom.server.features.entry import Entry

E = TypeVar("E", bound="Entry")


class Page(Wire):
    """A result that stays the same until its list changes, so each revision's JSON of it is kept."""

    def __init__(self, result: Wire) -> None:
        super().__init__(result)
        self.encoded: dict[str, bytes] = {}


class Catalog(Generic[E]):
    """Any thread may change it."""

    def __init__(
        self, core: "Core", noun: str, method: str, page_size: int, open: Callable[[], None]
    ) -> None:
        self.observers: list[Callable[[str, E | None], None]] = []
        """Called with a key and its new entry, or None."""
        self.guards: list[Callable[[str], None]] = []
        """Called with a key before it is added. They may raise."""
        self.entries: dict[str, E] = {}
        self.noun = noun
        self.method = method
        self._core = core
        self._page_size = page_size
        self._open = open
        self._lock = threading.Lock()
        # A cursor is the serial number of the last entry seen, so it survives additions and removals.
        self._serials: dict[str, int] = {}
        self._last_serial = 0
        self._pages: dict[str | None, Page | None] = {None: None}

    def add(self, key: str, entry: E, replace: bool = False) -> None:
        for guard in self.guards:
            guard(key)
        self._open()
        with self._lock:
            if key in self.entries and not replace:
                raise DefinitionError(
                    f"There is already a {self.noun} {key!r}. Rename it, or set replace=True"
                )
            if key not in self.entries:
                self._serials[key] = self._last_serial = self._last_serial + 1
            self.entries[key] = entry
            self._pages = {None: None}
        self._announce(key, entry)

    def remove(self, key: str) -> None:
        with self._lock:
            if key not in self.entries:
                raise DefinitionError(f"There is no {self.noun} {key!r}.{suggestion(key, self.entries)}")
            del self.entries[key], self._serials[key]
            self._pages = {None: None}
        self._announce(key, None)

    def _announce(self, key: str, entry: E | None) -> None:
        for observe in self.observers:
            observe(key, entry)
        self._core.publish(f"notifications/{self.method.partition('/')[0]}/list_changed", {})

    def get(self, key: str) -> E:
        if (entry := self.entries.get(key)) is None:
            raise InvalidParamsError(f"Unknown {self.noun}: {key[:200]!r}.{suggestion(key, self.entries)}")
        return entry

    async def list(self, request: Request) -> Wire:
        cursor = request.params.get("cursor") or None
        with self._lock:
            page = self._pages.get(cursor) or self._make_page(cursor)
            # Only the cursors that we gave out are kept.
            if cursor in self._pages:
                self._pages[cursor] = page
                self._pages.setdefault(page.get("nextCursor"), None)
        return page

    def _make_page(self, cursor: str | None) -> Page:
        is_serial = cursor is None or (cursor.isascii() and cursor.isdigit() and len(cursor) < 19)
        if not is_serial or int(cursor or 0) > self._last_serial:
            raise InvalidParamsError("The cursor is not one that this server gave out")
        keys = [*self.entries]
        start = bisect_right(keys, int(cursor or 0), key=self._serials.__getitem__)
        shown = keys[start : start + self._page_size]
        items = self._core.protocol.methods[self.method].items
        assert items is not None
        page = Page({items: [self.entries[key].definition for key in shown], **self._core.hints})
        if start + len(shown) < len(keys):
            page["nextCursor"] = str(self._serials[shown[-1]])
        return page


class NamedCatalog(Catalog["Entry"]):
    """Tools or prompts: entries that the method `use` finds by name, and gives arguments."""

    def __init__(self, core: "Core", noun: str, use: str, page_size: int) -> None:
        super().__init__(core, noun, f"{noun}s/list", page_size, self.open)
        self._use = use

    def open(self) -> None:
        self._core.route(self.method, self.list, is_feature=True)
        self._core.route(self._use, self._serve, may_ask=self._may_ask, is_feature=True)

    def _may_ask(self, request: Request) -> bool:
        entry = self.entries.get(request.params["name"])
        return entry is not None and entry.may_ask

    def _serve(self, request: Request) -> Any:
        params = request.params
        return self.get(params["name"]).serve(request, params.get("arguments") or {})


def define(core: "Core", kind: str, derived: Wire, options: Any, fields: Sequence[str] = ()) -> Wire:
    """A list entry: what was derived from a function, overlaid with the author's options."""
    stated = {"_meta": options.get("meta"), "mimeType": options.get("mime_type")}
    stated |= {key: options.get(key) for key in ("title", "description", "icons", *fields)}
    stated = options.get("definition") or {key: value for key, value in stated.items() if value is not None}
    definition: Wire = core.to_wire(stated)
    if not options.get("definition"):
        definition = {key: value for key, value in derived.items() if value is not None} | definition
    try:
        # Building the validator takes a moment of a server's start, and plain text does not need it.
        texts = [definition.get("name"), *stated.values()]
        if options.get("definition") or not all(isinstance(value, str) for value in texts):
            getattr(core.protocol.types, kind).from_wire(definition)
        # One entry that cannot be written would take the whole list with it.
        dump(definition)
    except (ValidationError, InvalidValueError) as error:
        reason = describe(error) if isinstance(error, ValidationError) else error
        raise DefinitionError(f"{kind} {definition.get('name')!r} is not valid: {reason}") from None
    return definition
