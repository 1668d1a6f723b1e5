"""A caller that writes its own requests, so that each may carry any token."""

import json
from contextlib import contextmanager

import httpx

from mcploom_protocol import LATEST

HANDSHAKE = "2025-11-25"
ERAS = [LATEST, HANDSHAKE]
CAPABILITIES = {"elicitation": {"form": {}}, "extensions": {"io.modelcontextprotocol/tasks": {}}}
INFO = {"name": "test", "version": "1"}


class Wire:
    def __init__(self, url, revision=LATEST):
        self.url, self.revision = url, revision
        self.shakes_hands = revision != LATEST
        self.session, self.sent = None, 0
        self.http = httpx.Client(verify=False, trust_env=False, timeout=30)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.http.close()

    def open(self, token):
        """Shakes hands, in the era that does."""
        if self.shakes_hands:
            params = {"protocolVersion": self.revision, "capabilities": CAPABILITIES, "clientInfo": INFO}
            self.session = self.call(token, "initialize", params).headers["mcp-session-id"]
            self.post(token, {"method": "notifications/initialized"}).raise_for_status()
        return self

    def headers(self, token):
        return {
            "accept": "application/json, text/event-stream",
            "mcp-protocol-version": self.revision,
            **({"authorization": f"Bearer {token}"} if token else {}),
            **({"mcp-session-id": self.session} if self.session else {}),
        }

    def post(self, token, message):
        return self.http.post(self.url, json={"jsonrpc": "2.0", **message}, headers=self.headers(token))

    @contextmanager
    def stream(self, token, method, params=None):
        self.sent += 1
        params, headers = dict(params or {}), self.headers(token)
        if not self.shakes_hands:
            params["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": self.revision,
                "io.modelcontextprotocol/clientCapabilities": CAPABILITIES,
                "io.modelcontextprotocol/clientInfo": INFO,
            }
            headers["mcp-method"] = method
            if name := params.get("name") or params.get("uri") or params.get("taskId"):
                headers["mcp-name"] = name
        message = {"jsonrpc": "2.0", "id": self.sent, "method": method, "params": params}
        with self.http.stream("POST", self.url, json=message, headers=headers) as response:
            yield response

    def call(self, token, method, params=None):
        with self.stream(token, method, params) as response:
            response.read()
        return response

    def answer(self, token, method, params=None):
        return list(messages(self.call(token, method, params)))[-1]

    def tool(self, token, name, **params):
        return self.answer(token, "tools/call", {"name": name, "arguments": {}, **params})


def messages(response):
    if "text/event-stream" not in response.headers["content-type"]:
        yield json.loads(response.read())
        return
    for line in response.iter_lines():
        if line.startswith("data:") and line[5:].strip():
            yield json.loads(line[5:])


def text(answer):
    return answer["result"]["content"][0]["text"]
