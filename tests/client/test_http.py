import datetime
import gzip
import ipaddress
import json
import socket
import ssl
import threading

import anyio
import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from mcploom.client import Client
from mcploom.errors import (
    CallTimeoutError,
    DefinitionError,
    HTTPStatusError,
    InvalidResponseError,
    LimitError,
    TransportError,
)
from mcploom.limits import Limits
from tests.client.fakes import NEW, OLD, Refusal, Site, event, openers, serving, text, tool, until

pytestmark = pytest.mark.anyio


@pytest.fixture
def site():
    with serving(Site()) as site:
        yield site


@pytest.fixture
def old_site():
    with serving(Site(handshake=True)) as site:
        yield site


@pytest.fixture(params=["site", "old_site"])
def any_site(request):
    return request.getfixturevalue(request.param)


async def said(client, name="t", arguments=None):
    return (await client.call_tool(name, arguments)).content[0].text


def mirroring(name, header, kind="string"):
    return tool(
        name, inputSchema={"type": "object", "properties": {"a": {"type": kind, "x-mcp-header": header}}}
    )


@pytest.mark.parametrize("status", [401, 403, 404, 429, 500, 502])
async def test_bad_status_fails_one_call_which_is_not_repeated(any_site, status):
    any_site.raw["tools/call"] = lambda request: request.reply(status, b"<h1>Nope</h1>")
    async with Client(any_site.url + "?key=secret") as client:
        with pytest.raises(HTTPStatusError, match=f"HTTP {status}.*Nope") as caught:
            await client.call_tool("t")
        assert caught.value.status == status
        assert "secret" not in str(caught.value)
        assert any_site.count("tools/call") == 1
        any_site.raw.clear()
        assert await said(client) == "t"


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (lambda request: request.drop(), TransportError),
        (lambda request: request.stream([b": hello\n\ndata: {"]), TransportError),
        (lambda request: request.reply(200, b"<html>Sign in</html>"), InvalidResponseError),
        (lambda request: request.reply(202), InvalidResponseError),
        (lambda request: request.reply(200, b" " * 200_000), LimitError),
        (lambda request: request.stream(iter(lambda: b"data: xxxxxxx\n" * 999, None)), LimitError),
    ],
)
async def test_broken_response_fails_one_call_which_is_not_repeated(any_site, fault, error):
    any_site.raw["tools/call"] = fault
    async with Client(any_site.url, limits=Limits(max_message_size=100_000)) as client:
        with pytest.raises(error):
            await client.call_tool("t")
        assert any_site.count("tools/call") == 1
        any_site.raw.clear()
        assert await said(client) == "t"


async def test_requests_past_the_bound_wait_their_turn(site, monkeypatch):
    monkeypatch.setattr("mcploom.client.transports.http._MAX_OPEN_REQUESTS", 2)
    gate = threading.Event()
    site.on["tools/call"] = lambda _: gate.wait(30) and text("t")
    async with Client(site.url) as client, anyio.create_task_group() as calls:
        for _ in range(6):
            calls.start_soon(client.call_tool, "t")
        await until(lambda: site.count("tools/call") >= 2)
        await anyio.sleep(0.1)
        at_once = site.count("tools/call")
        gate.set()
    assert (at_once, site.count("tools/call")) == (2, 6)


async def test_unreachable_server_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(TransportError, match=r"127\.0\.0\.1"):
            await Client(f"http://127.0.0.1:{unused.getsockname()[1]}/mcp").connect()


async def test_401_is_not_taken_for_an_older_server(site):
    site.raw["server/discover"] = lambda request: request.reply(401)
    with pytest.raises(HTTPStatusError, match="401"):
        await Client(site.url).connect()
    assert len(site.requests) == 1


async def test_awkward_event_stream_is_read_whole(any_site):
    def answer(request):
        body = json.dumps(request.response(text(value)), ensure_ascii=False, indent=1).encode()
        lines = b"".join(b"data: " + line + b"\r\n" for line in body.split(b"\n"))
        request.stream([b"\xef\xbb\xbf: hi\r\n\r\nevent: other\ndata: 1\n\ndata:\n\n", lines, b"\r", b"\n"])

    value = "a\u2028b\x85é" * 600_000
    any_site.raw["tools/call"] = answer
    async with Client(any_site.url) as client:
        assert await said(client) == value


async def test_compressed_response_is_read_within_the_limit(site):
    def answer(request):
        body = json.dumps(request.response(text("x" * request.message["params"]["arguments"]["size"])))
        request.reply(200, gzip.compress(body.encode()), content_encoding="gzip")

    site.raw["tools/call"] = answer
    async with Client(site.url, limits=Limits(max_message_size=100_000)) as client:
        assert await said(client, "t", {"size": 3}) == "xxx"
        with pytest.raises(LimitError):
            await said(client, "t", {"size": 1_000_000})


async def test_deadline_closes_the_stream(site):
    def answer(request):
        request.stream([b": wait\n\n"])
        request.rfile.read()
        closed.set()

    site.raw["tools/call"], closed = answer, threading.Event()
    async with Client(site.url) as client:
        with pytest.raises(CallTimeoutError):
            await client.call_tool("t", timeout=1)
        await until(closed.is_set)
    assert not site.count("notifications/cancelled")


async def test_headers_mirror_the_request(site, caplog):
    site.on["tools/list"] = lambda _: {"tools": [mirroring("é", "Region"), mirroring("bad", "N", "number")]}
    async with Client(site.url, headers={"X-Team": "a"}, auth="token") as client:
        await client.call_tool("é", {"a": " west"})
        assert [each.name for each in (await client.list_tools()).tools] == ["é"]
    [sent] = site.headers("tools/call")
    assert (sent["mcp-protocol-version"], sent["mcp-method"]) == (NEW, "tools/call")
    assert (sent["mcp-name"], sent["mcp-param-region"]) == ("=?base64?w6k=?=", "=?base64?IHdlc3Q=?=")
    assert (sent["x-team"], sent["authorization"]) == ("a", "Bearer token")
    assert "bad" in caplog.text


def test_header_with_a_line_break_is_refused():
    with pytest.raises(DefinitionError, match="authorization"):
        Client("http://127.0.0.1/mcp", auth="token\nx-other: 1")


async def test_header_mismatch_lists_again_and_retries(site):
    def call(_):
        if "mcp-param-region" not in site.headers("tools/call")[-1]:
            site.on["tools/list"] = lambda _: {"tools": [mirroring("t", "Region")]}
            raise Refusal(-32020)
        return text("ok")

    site.on["tools/list"] = lambda _: {"tools": [tool("t")], "ttlMs": 600_000}
    site.on["tools/call"] = call
    async with Client(site.url) as client:
        assert await said(client, "t", {"a": "west"}) == "ok"


async def test_redirects_stay_within_the_origin(site):
    def moved(request):
        return site.answer(request) if request.path == "/new" else request.reply(307, location=target)

    site.raw["tools/call"] = moved
    with serving(Site()) as other:
        async with Client(site.url, auth="token") as client:
            target = "/new"
            assert await said(client) == "t"
            target = other.url
            with pytest.raises(HTTPStatusError, match="not followed"):
                await client.call_tool("t")
    assert not other.requests


async def test_remote_reference_in_an_output_schema_is_not_fetched(site):
    with serving(Site()) as other:
        site.on["tools/list"] = lambda _: {"tools": [tool("t", outputSchema={"$ref": other.url})]}
        site.on["tools/call"] = lambda _: {"content": [], "structuredContent": {}}
        async with Client(site.url) as client:
            with pytest.raises(InvalidResponseError, match="cannot be checked"):
                await client.call_tool("t")
    assert not other.requests


async def test_cache_is_not_shared_between_tokens(site):
    class Changing(httpx.Auth):
        def auth_flow(self, request):
            request.headers["authorization"] = user
            yield request

    site.on["tools/list"] = lambda _: {
        "tools": [tool(site.headers("tools/list")[-1]["authorization"])],
        "ttlMs": 600_000,
    }
    user = "ann"
    async with Client(site.url, auth=Changing()) as client:
        for user in ("ann", "bob", "ann"):
            assert (await client.list_tools()).tools[0].name == user
    assert site.count("tools/list") == 2


async def test_signing_in_stops_the_clock(site):
    class Slow(httpx.Auth):
        async def async_auth_flow(self, request):
            with request.extensions["mcploom.pause_deadline"]():
                await anyio.sleep(1.2)
            yield request

    async with Client(site.url, auth=Slow(), timeout=1) as client:
        assert client.revision == NEW


async def test_expired_session_is_opened_again_and_closing_deletes_it(old_site):
    async with Client(old_site.url) as client:
        assert (client.revision, await said(client)) == (OLD, "t")
        old_site.session = "s2"
        assert await said(client) == "t"
    assert [each["mcp-session-id"] for each in old_site.headers("tools/call")] == ["s1", "s1", "s2"]
    assert {each["mcp-protocol-version"] for each in old_site.headers("tools/call")} == {OLD}
    assert "s2" in [each["mcp-session-id"] for each in old_site.headers("DELETE")]


async def test_server_that_is_replaced_by_an_older_one_is_probed_again(site):
    async with Client(site.url) as client:
        site.on = openers(handshake=True)
        site.raw["tools/list"] = lambda request: request.reply(400, b"No session")
        with pytest.raises(HTTPStatusError):
            await client.list_tools()
        site.raw.clear()
        assert (await said(client), client.revision) == ("t", OLD)


async def test_broken_stream_is_resumed_by_its_last_event(old_site):
    def start(request):
        old_site.raw["GET"] = lambda get: (
            get.stream([event(request.response(text("resumed")))])
            if get.headers["last-event-id"] == "e1"
            else get.reply(405)
        )
        request.stream([b"id: e1\nretry: 10\ndata:\n\n"])

    old_site.raw["tools/call"] = start
    async with Client(old_site.url) as client:
        assert await said(client) == "resumed"
    assert old_site.count("tools/call") == 1


async def test_cookie_of_a_load_balancer_is_sent_back(site):
    site.raw["tools/list"] = lambda request: request.reply(
        200, request.response({"tools": []}), set_cookie="node=b"
    )
    async with Client(site.url) as client:
        await client.call_tool("t")
    assert site.headers("tools/call")[0]["cookie"] == "node=b"


async def test_proxy_is_used_from_the_option_or_the_environment(site, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with serving(Site()) as proxy:
        async with Client(site.url, proxy=proxy.origin):
            monkeypatch.setenv("http_proxy", proxy.origin)
        async with Client(site.url):
            monkeypatch.setenv("no_proxy", "127.0.0.1")
        async with Client(site.url):
            assert (len(proxy.requests), len(site.requests)) == (2, 1)


async def test_custom_transport_is_used():
    def answer(request):
        message = json.loads(request.content)
        return httpx.Response(
            200, json={"jsonrpc": "2.0", "id": message["id"], "result": Site().run(message)}
        )

    async with Client("http://127.0.0.1/mcp", transport=httpx.MockTransport(answer)) as client:
        assert await said(client) == "t"


@pytest.fixture
def certificate(tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem, path = serialization.Encoding.PEM, tmp_path / "server.pem"
    path.write_bytes(
        builder.add_extension(address, critical=False).sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return path


async def test_certificates_are_checked(certificate, monkeypatch):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    with serving(Site(), tls) as site:
        with pytest.raises(TransportError, match="CERTIFICATE_VERIFY_FAILED"):
            await Client(site.url).connect()
        async with Client(site.url, verify=certificate) as client:
            assert await said(client) == "t"
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        async with Client(site.url) as client:
            assert await said(client) == "t"
