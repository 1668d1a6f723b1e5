"""OpenTelemetry spans by the MCP semantic conventions. Arguments and results are never recorded."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal

from mcploom.jsonrpc import RequestId, Wire

_TARGETS = {"tools/call": "gen_ai.tool.name", "prompts/get": "gen_ai.prompt.name"}
_CONTEXT_KEYS = ("traceparent", "tracestate", "baggage")
# On a server, the conventions count these as the caller's faults.
_CALLERS_FAULTS = (-32700, -32600, -32601, -32602, -32002)


def is_on() -> bool:
    """Whether the program has set up tracing. If not, OpenTelemetry is never even imported."""
    trace = sys.modules.get("opentelemetry.trace")
    return trace is not None and not isinstance(
        trace.get_tracer_provider(), (trace.ProxyTracerProvider, trace.NoOpTracerProvider)
    )


class Span:
    def __init__(self, span: Any, side: str) -> None:
        self._span = span
        self._side = side

    def context(self) -> Wire:
        """For the `_meta` of the request that this span describes."""
        from opentelemetry import propagate

        carrier: Wire = {}
        propagate.inject(carrier)
        return {key: carrier[key] for key in _CONTEXT_KEYS if key in carrier}

    def record(self, outcome: Wire | BaseException) -> None:
        from opentelemetry.trace import StatusCode

        code = getattr(outcome, "code", None)
        if isinstance(outcome, dict):
            kind = "tool_error" if outcome.get("isError") else None
        elif isinstance(code, int):
            self._span.set_attribute("rpc.status_code", str(code))
            kind = None if self._side == "server" and code in _CALLERS_FAULTS else str(code)
        else:
            kind = str(getattr(outcome, "status", None) or type(outcome).__qualname__)
        if kind is not None:
            self._span.set_attribute("error.type", kind)
            self._span.set_status(StatusCode.ERROR, getattr(outcome, "message", None))


@contextmanager
def span(
    side: Literal["client", "server"],
    method: str,
    params: Wire,
    id: RequestId | None,
    revision: str,
    network: Mapping[str, str | int],
) -> Iterator[Span]:
    """A server's span continues the trace in the request's `_meta`."""
    from opentelemetry import context, propagate, trace

    attributes = {"mcp.method.name": method, "mcp.protocol.version": revision, **network}
    name = method
    if method in _TARGETS and isinstance(params.get("name"), str):
        name = f"{method} {params['name']}"
        attributes[_TARGETS[method]] = params["name"]
    if method == "tools/call":
        attributes["gen_ai.operation.name"] = "execute_tool"
    if method.startswith("resources/") and isinstance(params.get("uri"), str):
        attributes["mcp.resource.uri"] = params["uri"]
    if id is not None:
        attributes["jsonrpc.request.id"] = str(id)
    meta = (params.get("_meta") or {}) if side == "server" else {}
    carrier = {key: meta[key] for key in _CONTEXT_KEYS if isinstance(meta.get(key), str)}
    token = context.attach(propagate.extract(carrier, context.get_current()))
    try:
        with trace.get_tracer("mcploom").start_as_current_span(
            name,
            kind=trace.SpanKind[side.upper()],
            attributes=attributes,
            record_exception=False,
            set_status_on_exception=False,
        ) as started:
            current = Span(started, side)
            try:
                yield current
            except BaseException as error:
                current.record(error)
                raise
    finally:
        context.detach(token)
