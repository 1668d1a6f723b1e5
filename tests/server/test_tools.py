import base64
import json

from tests.server.peer import KEY, text_of, unique, until
from tests.server.ways import both_eras, only

ORDER = {
    "lines": [{"sku": "a", "quantity": 2, "note": None}],
    "address": {"city": "Zürich", "floor": 3},
    "stamp": {"day": "2030-01-02", "color": "red"},
}


def test_the_server_describes_itself(peer):
    greeting = peer.greeting
    info = greeting["_meta"][KEY + "serverInfo"] if peer.is_modern else greeting["serverInfo"]
    assert (info["name"], info["version"], greeting["instructions"]) == ("subject", "1.2", "Use me")
    assert ("title" in info, "icons" in info) == (peer.revision >= "2025-06", peer.revision >= "2025-11")
    assert greeting["capabilities"]["tools"] == {"listChanged": True}
    assert greeting["capabilities"]["resources"] == {"listChanged": True, "subscribe": True}
    assert ("completions" in greeting["capabilities"]) == (peer.revision >= "2025-03")
    assert greeting.get("protocolVersion") or greeting["supportedVersions"][0] == peer.revision


def test_a_tool_is_listed_with_what_its_revision_has(peer):
    tool = peer.tools()["add"]
    assert tool["description"] == "Adds two numbers."
    assert tool["inputSchema"] == {
        "type": "object",
        "properties": {
            "a": {"type": "integer", "description": "The first."},
            "b": {"type": "integer", "description": "The second.", "default": 10},
        },
        "required": ["a"],
        "additionalProperties": False,
    }
    since = {"annotations": "2025-03", "title": "2025-06", "outputSchema": "2025-06", "icons": "2025-11"}
    assert tool.keys() & since == {key for key, first in since.items() if peer.revision >= first}


def test_lists_keep_their_order_over_pages(peer):
    first = peer.request("tools/list")
    assert len(first["tools"]) == 25
    assert (first.get("ttlMs"), first.get("cacheScope")) == (
        (5000, "private") if peer.is_modern else (None,) * 2
    )
    names = list(peer.tools())
    assert names[:3] == ["add", "echo", "order"]
    assert names.index("billing_balance") > 25
    for cursor in ("nonsense", "-1", "9" * 30, "٣"):
        assert peer.refusal("tools/list", {"cursor": cursor}).code == -32602


def test_a_result_is_text_and_structured(peer):
    result = peer.call("add", a=1, b=2)
    assert result["content"] == [{"type": "text", "text": "3"}]
    assert result.get("structuredContent") == ({"result": 3} if peer.revision >= "2025-06" else None)


def test_records_enums_and_dates_go_in_and_out(peer):
    result = peer.call("order", order=ORDER)
    assert json.loads(text_of(result)) == result.get("structuredContent", ORDER) == ORDER
    root = {"name": "a", "children": [{"name": "b", "children": []}]}
    assert peer.value("tree", root=root) == root
    broken = {**ORDER, "lines": [{"sku": "a", "quantity": 0}]}
    assert "order.lines[0].quantity" in peer.failure("order", order=broken)


def test_functions_of_every_kind(peer):
    assert peer.value("count_from", steps=2) == 102
    assert (peer.value("in_thread"), peer.value("inline")) == (False, True)
    assert peer.request("tools/call", {"name": "nothing"})["content"] == []
    assert peer.failure("ready_made") == "No"


def test_an_explicit_schema_is_applied_both_ways(peer):
    assert peer.value("stated", **{"from": "3"}) == {"to": 4}
    assert "from" in peer.failure("stated", **{"from": "three"})
    assert "to: " in peer.failure("stated", **{"from": 5})


def test_content_that_a_revision_lacks_is_described(peer):
    text, image, audio, link, embedded = peer.call("media")["content"]
    assert (text["text"], base64.b64decode(image["data"])) == ("Look:", b"\x89PNG")
    assert audio["type"] == ("audio" if peer.revision >= "2025-03" else "text")
    assert link["type"] == ("resource_link" if peer.revision >= "2025-06" else "text")
    assert "notes://fixed" in json.dumps(link)
    assert embedded["resource"] == {"uri": "notes://a", "text": "A"}


@both_eras
def test_a_timeout_stops_the_call(peer):
    for name in ("wait_briefly", "poll_briefly"):
        tag = unique()
        assert "time limit" in peer.failure(name, tag=tag)
        until(lambda tag=tag: peer.value("journal", tag=tag) == ["started", "stopped"])


def test_an_unknown_tool_is_refused_with_the_nearest_name(peer):
    error = peer.refusal("tools/call", {"name": "ehco"})
    assert (error.code, "'echo'" in error.message) == (-32602, True)


def test_a_wrong_argument_is_named(peer):
    for wrong in (True, 1e30, 1.5, "three", None, [1]):
        assert " a: " in peer.failure("add", a=wrong)
    assert "txet: there is no such argument. Did you mean 'text'?" in peer.failure("echo", txet="x")
    misspelt = {**ORDER, "address": {"city": "Bern", "flor": 1}}
    assert "order.address.flor" in peer.failure("order", order=misspelt)


def test_what_hosts_send_is_accepted_where_nothing_is_lost(peer):
    assert peer.value("add", a="3", b=None) == 13
    assert peer.value("add", a=3.0) == 13
    got = peer.value("loose", numbers="[1,2]", ratio="0.25", flag="true", maybe=None, bare=None)
    assert [got[key] for key in ("numbers", "ratio", "flag", "maybe", "bare")] == [
        [1, 2],
        0.25,
        True,
        None,
        [],
    ]
    assert peer.value("order", order=json.dumps(ORDER)) == ORDER


def test_text_stays_text_where_it_may_be_text(peer):
    for repaired in ({}, {"ratio": "1"}):
        got = peer.value("loose", maybe="null", either="[1]", anything="[1]", **repaired)
        assert (got["maybe"], got["either"], got["anything"]) == ("null", "[1]", "[1]")


def test_large_integers_are_exact(peer):
    large = 2**80 + 1
    result = peer.call("add", a=large, b=str(large))
    assert (
        int(text_of(result)) == result.get("structuredContent", {"result": 2 * large})["result"] == 2 * large
    )
    order = {**ORDER, "address": {"city": "", "floor": large}}
    assert peer.value("order", order=order) == order


def test_any_text_arrives_whole(peer):
    text = 'a\u2028b\u2029c\x85d\r\ne\0f"\\ 😀 \ufeff\n\ndata: x'
    assert peer.text("echo", text=text) == text


@both_eras
def test_a_large_message_goes_both_ways(peer):
    text = "é" * 500_000
    assert peer.text("echo", text=text) == text


@only(eras=True, over=("memory",))
def test_schemas_suit_strict_hosts(peer):
    tools = peer.tools()
    assert "$ref" not in json.dumps(tools["order"])
    line = tools["order"]["inputSchema"]["properties"]["order"]["properties"]["lines"]["items"]
    assert line["properties"]["note"] == {"type": "string"}
    loose = tools["loose"]["inputSchema"]["properties"]
    assert (loose["maybe"], loose["bare"]["items"]) == ({"type": "string"}, {})
    tree = tools["tree"]["inputSchema"]
    assert tree["properties"]["root"]["type"] == "object"
    assert tree["$defs"]["Tree"]["properties"]["children"]["items"] == {"$ref": "#/$defs/Tree"}
    assert tools["locate"]["inputSchema"]["properties"]["zone"] == {"type": "integer", "x-mcp-header": "Zone"}
