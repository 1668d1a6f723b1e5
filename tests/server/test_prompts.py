from tests.server.ways import only

REVIEW = {"type": "ref/prompt", "name": "review"}


def complete(peer, ref, name, value, **others):
    params = {"ref": ref, "argument": {"name": name, "value": value}}
    params |= {"context": {"arguments": others}} if others else {}
    return peer.request("completion/complete", params)["completion"]


def test_a_prompt_lists_its_arguments(peer):
    review = peer.listed("prompts/list", "prompts")["review"]
    assert review["description"] == "Reviews code."
    assert review["arguments"] == [
        {"name": "code", "description": "What to review.", "required": True},
        {"name": "depth", "required": False},
        {"name": "tone", "required": False},
    ]


def test_arguments_are_typed_and_may_be_blank(peer):
    assert peer.prompt("review", code="7", depth="2") == [
        {"role": "user", "content": {"type": "text", "text": "7 3 kind"}}
    ]
    assert peer.prompt("review", code="", depth="", tone="")[0]["content"]["text"] == " 2 kind"


def test_messages_of_every_form(peer):
    messages = peer.prompt("dialogue")
    assert [each["role"] for each in messages] == ["user", "assistant", "assistant", "user"]
    assert [each["content"].get("text") for each in messages] == ["One", "Two", "Three", None]


def test_a_wrong_request_is_explained(peer):
    for name, arguments, cause in [
        ("reveiw", {}, "'review'"),
        ("review", {}, "code: it is required"),
        ("review", {"code": "", "depth": "deep"}, "depth: "),
    ]:
        error = peer.refusal("prompts/get", {"name": name, "arguments": arguments})
        assert (error.code, cause in error.message) == (-32602, True)


def test_literals_and_enums_complete_by_themselves(peer):
    assert complete(peer, REVIEW, "tone", "K")["values"] == ["kind", "keen"]
    posts = {"type": "ref/resource", "uri": "users://{id}/posts{?limit,tags,color}"}
    assert complete(peer, posts, "color", "")["values"] == ["red", "green"]
    assert complete(peer, REVIEW, "depth", "")["values"] == []
    unknown = {"ref": {**REVIEW, "name": "gone"}, "argument": {"name": "a", "value": ""}}
    assert peer.refusal("completion/complete", unknown).code == -32602


def test_a_completer_gives_a_hundred_values_at_most(peer):
    found = complete(peer, {"type": "ref/resource", "uri": "greeting://{name}"}, "name", "a")
    assert (found["values"][0], len(found["values"]), found["total"], found["hasMore"]) == (
        "a0",
        100,
        150,
        True,
    )


@only(since="2025-06-18")
def test_a_completer_sees_the_other_arguments(peer):
    assert complete(peer, REVIEW, "code", "ab", depth="2")["values"] == ["abab"]
    assert complete(peer, REVIEW, "code", "ab")["values"] == []
