import base64
import json
from pathlib import Path
from urllib.parse import quote

from tests.server import subject
from tests.server.ways import both_eras, modern


def test_resources_and_templates_are_listed(peer):
    resources = peer.listed("resources/list", "resources", "uri")
    assert resources["notes://fixed"]["mimeType"] == "text/plain"
    assert resources["notes://model"]["mimeType"] == "application/json"
    templates = peer.listed("resources/templates/list", "resourceTemplates", "uriTemplate")
    assert templates["greeting://{name}"] == {
        "uriTemplate": "greeting://{name}",
        "name": "greeting",
        "description": "Greets.",
        "mimeType": "text/plain",
    }


def test_text_bytes_models_and_files(peer):
    assert peer.read("notes://fixed") == {
        "uri": "notes://fixed",
        "mimeType": "text/plain",
        "text": "Fixed text",
    }
    assert base64.b64decode(peer.read("notes://bytes")["blob"]) == b"\x00\xff"
    assert json.loads(peer.read("notes://model")["text"]) == {"name": "Ada", "age": 30}
    source = Path(subject.__file__).read_text()
    assert peer.read("notes://file")["text"] == peer.read("files:///subject.py")["text"] == source


@modern
def test_cache_hints(peer):
    for uri, hints in (("notes://fixed", (60_000, "public")), ("greeting://a", (0, "private"))):
        result = peer.request("resources/read", {"uri": uri})
        assert (result["ttlMs"], result["cacheScope"]) == hints


def test_matching_undoes_expansion(peer):
    for name in ("a/b", "Ada Lovelace", "Zoë", "100%", "a?b#c", "a..b", "null", "%41"):
        uri = f"greeting://{quote(name, safe='')}"
        assert peer.read(uri) == {"uri": uri, "mimeType": "text/plain", "text": f"Hello, {name}"}
    assert peer.read("greeting://Zoë")["text"] == "Hello, Zoë"


@both_eras
def test_a_host_may_encode_what_the_author_did_not(peer):
    for uri in ("notes://menu/café au lait", "notes://menu/caf%C3%A9%20au%20lait"):
        assert peer.read(uri) == {"uri": uri, "mimeType": "text/plain", "text": "Coffee"}


def test_parameters_are_typed(peer):
    posts = json.loads(peer.read("users://7/posts?color=green&tags=a,b%2Cc&limit=3")["text"])
    assert posts == {"id": 7, "limit": 3, "tags": ["a", "b,c"], "color": "green"}
    assert json.loads(peer.read("users://7/posts")["text"])["limit"] == 10
    error = peer.refusal("resources/read", {"uri": "users://7/posts?limit=many"})
    assert (error.code, "limit" in error.message) == (-32602, True)


def test_a_missing_resource_has_its_revisions_code(peer):
    for uri in (
        "notes://gone",
        "users://404/posts",
        "files:///gone",
        "files:///" + "a" * 300,
        "greeting://%ff",
    ):
        error = peer.refusal("resources/read", {"uri": uri})
        assert (error.code, error.data) == (-32602 if peer.is_modern else -32002, {"uri": uri})


@both_eras
def test_a_path_cannot_escape_by_default(peer):
    for path in (
        "../conftest.py",
        "%2e%2e/conftest.py",
        "a/..%2F..",
        "..%5Ca",
        subject.__file__,
        "C:a",
        "a%00",
    ):
        error = peer.refusal("resources/read", {"uri": f"files:///{path}"})
        assert (error.code, "unchecked" in error.message) == (-32602, True)
    assert peer.read("ranges://..")["text"] == ".."
