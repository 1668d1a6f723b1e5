"""A client with no mcploom in it. It checks each message from the server against the official schema."""

import base64
import http.client
import itertools
import json
import queue
import socket
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit

from tests.support.official import REVISIONS, check_message

OLD, NEW = REVISIONS[-2:]
PATIENCE = 30
KEY = "io.modelcontextprotocol/"
ABLE = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}
INFO = {"name": "peer", "version": "1"}
_ids = itertools.count(1)


class RefusedError(Exception):
    def __init__(self, error):
        super().__init__(error)
        self.code, self.message, self.data = error["code"], error["message"], error.get("data")


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened"
        time.sleep(0.01)
    return found


def unique():
    return f"tag{next(_ids)}"


def accept(**content):
    return {"action": "accept", "content": content}


def text_of(result):
    return "\n".join(block["text"] for block in result["content"])


def _no_constants(word):
    raise AssertionError(f"{word} is not JSON")


class Peer:
    """Subclasses move the bytes: `write` sends them, and whatever arrives goes into `arrivals`."""

    def __init__(self, revision, capabilities=ABLE):
        self.revision, self.capabilities = revision, capabilities
        self.is_modern = revision == NEW
        self.arrivals = queue.SimpleQueue()
        self.inbox = []
        self.questions = []
        self._methods = {}

    def __enter__(self):
        try:
            return self.open()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *error):
        self.close()

    def open(self):
        if self.is_modern:
            self.greeting = self.request("server/discover")
        else:
            hello = {"protocolVersion": self.revision, "capabilities": self.capabilities, "clientInfo": INFO}
            self.greeting = self.request("initialize", hello)
            self.notify("notifications/initialized")
        return self

    def message(self, method, params=None, meta=None):
        meta = dict(meta or {})
        if self.is_modern:
            stated = {"protocolVersion": NEW, "clientCapabilities": self.capabilities, "clientInfo": INFO}
            meta = {KEY + name: value for name, value in stated.items()} | meta
        id = next(_ids)
        self._methods[id] = method
        params = {**(params or {}), **({"_meta": meta} if meta else {})}
        return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}

    def send(self, message):
        self.write(json.dumps(message).encode(), message)

    def notify(self, method, params=None):
        meta = {"_meta": {KEY + "protocolVersion": NEW}} if self.is_modern else {}
        self.send({"jsonrpc": "2.0", "method": method, "params": {**(params or {}), **meta}})

    def start(self, method, params=None, meta=None):
        self.send(message := self.message(method, params, meta))
        return message["id"]

    def start_call(self, name, /, **arguments):
        return self.start("tools/call", {"name": name, "arguments": arguments})

    def cancel(self, id):
        self.notify("notifications/cancelled", {"requestId": id})

    def wait(self, wanted):
        """Takes the first message that is `wanted` out of the inbox."""
        while True:
            for index, message in enumerate(self.inbox):
                if wanted(message):
                    return self.inbox.pop(index)
            self._read(self.arrivals.get(timeout=PATIENCE))

    def _read(self, data):
        assert data is not None, "The server closed the connection"
        assert len(data.decode().splitlines()) == 1
        parsed = json.loads(data, parse_constant=_no_constants)
        assert self.revision == "2025-03-26" or not isinstance(parsed, list)
        for message in parsed if isinstance(parsed, list) else [parsed]:
            # The older schemas have no form for the answer to a message whose id cannot be read.
            revision = NEW if "error" in message and "id" not in message else self.revision
            check_message(revision, message, self._methods.get(message.get("id")))
            self.inbox.append(message)

    def response(self, id):
        return self.wait(lambda message: message.get("id") == id and "method" not in message)

    def notification(self, method):
        return self.wait(lambda message: message.get("method") == f"notifications/{method}").get("params", {})

    def received(self, method):
        """The params of those notifications that have come so far."""
        found = [each for each in self.inbox if each.get("method") == f"notifications/{method}"]
        self.inbox = [each for each in self.inbox if each not in found]
        return [each.get("params", {}) for each in found]

    def strays(self):
        """What nobody has taken, but for changes to lists, of which every older client hears."""
        return [each for each in self.inbox if not each.get("method", "").endswith("list_changed")]

    def forget(self):
        while not self.arrivals.empty():
            self.arrivals.get()
        self.inbox.clear()
        self.questions.clear()

    def request(self, method, params=None, meta=None, answers=()):
        """The result, after giving `answers` to the server's questions in this era's way."""
        answers, retry = iter(answers), {}
        while True:
            id = self.start(method, {**(params or {}), **retry}, meta)
            while "method" in (message := self.wait(lambda each, id=id: _concerns(each, id))):
                assert not self.is_modern
                self.questions.append(message)
                self.send({"jsonrpc": "2.0", "id": message["id"], "result": next(answers)})
            if "error" in message:
                raise RefusedError(message["error"])
            if (result := message["result"]).get("resultType") != "input_required":
                return result
            asked = result.get("inputRequests", {})
            self.questions += asked.values()
            retry = {"inputResponses": {key: next(answers) for key in asked}}
            retry |= {key: result[key] for key in ("requestState",) if key in result}

    def refusal(self, method, params=None, **options):
        try:
            result = self.request(method, params, **options)
        except RefusedError as error:
            return error
        raise AssertionError(f"It was served: {result}")

    def call(self, name, /, answers=(), meta=None, **arguments):
        return self.request("tools/call", {"name": name, "arguments": arguments}, meta, answers)

    def text(self, name, /, **arguments):
        result = self.call(name, **arguments)
        assert not result.get("isError"), result
        return text_of(result)

    def value(self, name, /, **arguments):
        return json.loads(self.text(name, **arguments))

    def failure(self, name, /, **arguments):
        result = self.call(name, **arguments)
        assert result.get("isError"), result
        return text_of(result)

    def read(self, uri, **options):
        (contents,) = self.request("resources/read", {"uri": uri}, **options)["contents"]
        return contents

    def prompt(self, name, /, answers=(), **arguments):
        return self.request("prompts/get", {"name": name, "arguments": arguments}, None, answers)["messages"]

    def listed(self, method, items, key="name"):
        page = self.request(method)
        entries = page[items]
        while "nextCursor" in page:
            page = self.request(method, {"cursor": page["nextCursor"]})
            entries += page[items]
        assert len({each[key] for each in entries}) == len(entries)
        return {each[key]: each for each in entries}

    def tools(self):
        return self.listed("tools/list", "tools")

    def listen(self, **wanted):
        """Subscribes in this era's way. Returns the function that ends the subscription."""
        uris = wanted.get("resourceSubscriptions", [])
        if not self.is_modern:
            for uri in uris:
                self.request("resources/subscribe", {"uri": uri})
            return lambda: [self.request("resources/unsubscribe", {"uri": uri}) for uri in uris]
        id = self.start("subscriptions/listen", {"notifications": wanted})
        granted = self.notification("subscriptions/acknowledged")
        assert granted == {"notifications": wanted, "_meta": {KEY + "subscriptionId": id}}
        return lambda: self.cancel(id)


def _concerns(message, id):
    return "id" in message and ("method" in message or message["id"] == id)


class MemoryPeer(Peer):
    def __init__(self, portal, server, *args):
        super().__init__(*args)

        async def deliver(data):
            self.arrivals.put(data)

        self._portal = portal
        self._entered = portal.wrap_async_context_manager(server.connect(deliver))
        self._connection = self._entered.__enter__()

    def write(self, data, message=None):
        self._portal.call(self._connection.receive, data)

    def close(self):
        self._entered.__exit__(None, None, None)


class StdioPeer(Peer):
    def __init__(self, process, *args):
        super().__init__(*args)
        self.process = process
        threading.Thread(target=self._pump, daemon=True).start()

    def _pump(self):
        with self.process.stdout as lines:
            for line in lines:
                self.arrivals.put(line.removesuffix(b"\n"))
        self.arrivals.put(None)

    def write(self, data, message=None):
        self.process.stdin.write(data + b"\n")
        self.process.stdin.flush()

    def close(self):
        self.process.kill()
        self.process.wait()
        with suppress(OSError):
            self.process.stdin.close()


class Exchange:
    """One HTTP request, on a connection of its own."""

    def __init__(self, url, verb, body=None, headers=None):
        address = urlsplit(url)
        self._connection = http.client.HTTPConnection(address.netloc, timeout=PATIENCE)
        self._connection.connect()
        self.socket = self._connection.sock
        sent = {name: value for name, value in (headers or {}).items() if value is not None}
        # A server may refuse a body, and hang up, before it has all been sent.
        with suppress(ConnectionError):
            self._connection.request(verb, address.path, body, sent)

    def begin(self):
        self.response = self._connection.getresponse()
        self.status, self.headers = self.response.status, self.response.headers
        return self

    def body(self):
        with self:
            return self.response.read()

    def json(self):
        return json.loads(self.body())

    def events(self):
        """Each event's fields. A comment is the field with no name."""
        event = {}
        while line := self.response.readline():
            if line == b"\n":
                yield event
                event = {}
            else:
                name, _, value = line.decode().removesuffix("\n").partition(":")
                event[name] = value.removeprefix(" ")

    def hang_up(self):
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.hang_up()
        self._connection.close()


class HTTPPeer(Peer):
    def __init__(self, url, *args, listens=True):
        super().__init__(*args)
        self.url = url
        self.session = None
        self.statuses = []
        self._listens = listens
        self._exchanges = {}

    def open(self):
        super().open()
        if self._listens and not self.is_modern:
            self._follow("changes", self.exchange("GET"))
        return self

    def headers(self, message=None):
        headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        headers["Mcp-Session-Id"] = self.session
        if self.is_modern or (self.session and self.revision >= "2025-06-18"):
            headers["MCP-Protocol-Version"] = self.revision
        if self.is_modern and isinstance(message, dict) and isinstance(message.get("method"), str):
            headers["Mcp-Method"] = message["method"]
            params = message["params"] if isinstance(message.get("params"), dict) else {}
            if isinstance(name := params.get("name", params.get("uri")), str):
                is_plain = name.isascii() and name.isprintable() and name == name.strip()
                wrapped = f"=?base64?{base64.b64encode(name.encode()).decode()}?="
                headers["Mcp-Name"] = name if is_plain else wrapped
        return headers

    def exchange(self, verb, message=None, headers=None, url=None):
        """For a test that looks at the HTTP itself."""
        body = None if message is None else json.dumps(message).encode()
        return Exchange(url or self.url, verb, body, self.headers(message) | (headers or {})).begin()

    def write(self, data, message=None):
        exchange = Exchange(self.url, "POST", data, self.headers(message))
        if isinstance(message, dict) and not ("id" in message and "method" in message):
            self._drain(exchange)
        else:
            self._follow(repr(message["id"]) if isinstance(message, dict) else unique(), exchange)

    def _follow(self, key, exchange):
        # A shared peer's stream may stay quiet for many tests.
        exchange.socket.settimeout(None)
        self._exchanges[key] = exchange
        threading.Thread(target=self._drain, args=[exchange, key], daemon=True).start()

    def _drain(self, exchange, key=None):
        with exchange, suppress(OSError, http.client.HTTPException):
            if key != "changes":
                self.statuses.append(exchange.begin().status)
            self.session = exchange.headers.get("Mcp-Session-Id", self.session)
            if exchange.headers.get("Content-Type") == "text/event-stream":
                for event in exchange.events():
                    if event.get("data"):
                        self.arrivals.put(event["data"].encode())
            elif body := exchange.response.read():
                self.arrivals.put(body)
        self._exchanges.pop(key, None)

    def cancel(self, id):
        if self.is_modern:
            self._exchanges[repr(id)].hang_up()
        else:
            super().cancel(id)

    def close(self):
        for exchange in list(self._exchanges.values()):
            exchange.hang_up()
