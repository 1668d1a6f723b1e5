"""Lists and other cacheable reads."""

from typing import TYPE_CHECKING, Any

from pydantic.alias_generators import to_snake
from pydantic_core import from_json

from mcploom import jsonrpc
from mcploom.client.cache import Cache, Flight, Key
from mcploom.client.call import Call
from mcploom.client.tools import LIST_TOOLS
from mcploom.client.wire import RETRY_KEYS, parse_result
from mcploom.errors import InvalidParamsError, InvalidResponseError, LimitError
from mcploom.jsonrpc import Wire
from mcploom_protocol.table import Method

if TYPE_CHECKING:
    from mcploom.client.caller import Caller


class Reader:
    def __init__(self, caller: "Caller") -> None:
        self.cache = Cache(caller.settings.limits.max_cache_size)
        self._caller = caller

    def kept(self, method: Method, params: Wire) -> Any:
        """A cached result that takes no waiting to find, and so no deadline."""
        if (
            method.cacheable
            and not method.items
            and (data := self.cache.get(Key.of(method.name, params, None)))
        ):
            return parse_result(method, from_json(data))
        return None

    async def read_list(self, call: Call, method: Method, params: Wire, may_restart: bool = True) -> Any:
        field, most = to_snake(method.items or ""), self._caller.settings.limits.max_pages
        page = await self.read(call, method, params)
        items, cursors = getattr(page, field), set[str]()
        while (cursor := page.next_cursor) is not None:
            if cursor in cursors:
                raise InvalidResponseError(
                    f"{method.name} would never end: the cursor {cursor!r:.100} repeats"
                )
            if len(cursors) + 1 >= most:
                raise LimitError(f"{method.name} has more than {most} pages (Limits.max_pages)")
            cursors.add(cursor)
            try:
                earlier, page = page, await self.read(call, method, {**params, "cursor": cursor})
            except InvalidParamsError:
                # The cursor has expired, and the pages before it are as good as stale.
                self.cache.forget(method.name)
                if not may_restart:
                    raise
                return await self.read_list(call, method, params, may_restart=False)
            items += getattr(page, field)
            setattr(page, field, items)
            if getattr(page, "ttl_ms", None):
                page.ttl_ms = min(page.ttl_ms, earlier.ttl_ms or 0)
        return page

    async def read(self, call: Call, method: Method, params: Wire) -> Any:
        """A result or a page: from the cache, an identical read that is under way, or the server."""
        if not (call.use_cache and method.cacheable) or any(key in params for key in RETRY_KEYS):
            self.cache.forget(method.name, params.get("uri"))
            return (await self._fetch(call, method, params))[0]
        cache, identify = self.cache, self._caller.route.identity
        key = Key.of(method.name, params, await identify(call.pause))
        data = cache.get(key)
        if data is None and not call.on_progress and (flight := cache.flights.get(key)):
            flight.wanted = True
            await flight.landed.wait()
            data = flight.data
        if data is not None:
            return parse_result(method, from_json(data))
        flight = cache.flights[key] = Flight()
        try:
            rounds = call.rounds
            parsed, result = await self._fetch(call, method, params)
            ttl = result.get("ttlMs") or 0
            # A sign-in on the way makes it another caller's result.
            if (
                (ttl or flight.wanted)
                and call.rounds == rounds
                and await identify(call.pause) == key.identity
            ):
                flight.data = jsonrpc.dump(result)
                if ttl and cache.flights.get(key) is flight:
                    cache.put(key, flight.data, ttl)
            return parsed
        finally:
            if cache.flights.get(key) is flight:
                del cache.flights[key]
            flight.landed.set()

    async def _fetch(self, call: Call, method: Method, params: Wire) -> tuple[Any, Wire]:
        result = await self._caller.complete(call, method, params)
        if isinstance(ttl := result.get("ttlMs"), int | float) and ttl < 0:
            result["ttlMs"] = 0
        parsed = parse_result(method, result)
        if method.name == LIST_TOOLS:
            result["tools"] = self._caller.tools.learn(result["tools"])
            if len(result["tools"]) < len(parsed.tools):
                parsed = parse_result(method, result)
        return parsed, result
