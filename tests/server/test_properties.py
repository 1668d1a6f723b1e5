"""Seeded random input for the parsers: framing, headers, URI templates, request state and repair."""

import copy
import json
import random
import string

import anyio
import pytest
from jsonschema import Draft202012Validator

from mcploom import headers
from mcploom.errors import DefinitionError, HeaderMismatchError
from mcploom.pipes import LineReader, Overflow
from mcploom.server.functions.repair import repairer_of
from mcploom.uritemplate import URITemplate
from tests.server import subject
from tests.server.peer import NEW, OLD, unique
from tests.server.serving import connected

ALPHABET = string.ascii_letters[:6] + string.digits[:3] + string.punctuation + " \t\n\0é\u2028😀"


@pytest.fixture
def rng():
    return random.Random(6570)


def text(rng, least=0, alphabet=ALPHABET):
    return "".join(rng.choices(alphabet, k=rng.randint(least, 6)))


def test_lines_are_the_same_however_the_bytes_are_cut(rng, tmp_path):
    sizes = [0, 1, 65_535, 65_536, 99_999, 100_000, 100_001, 300_000]
    lines = [bytes([65 + n % 26]) * rng.choice([*sizes, rng.randrange(70_000)]) for n in range(120)]
    (tmp_path / "lines").write_bytes(b"\n".join(lines))

    async def read_all(fd):
        reader, found = LineReader(fd, 100_000), []
        await reader.pump(lambda each: found.append(None if isinstance(each, Overflow) else each))
        return found

    with (tmp_path / "lines").open("rb") as file:
        assert anyio.run(read_all, file.fileno()) == [
            each if len(each) <= 100_000 else None for each in lines if each
        ]


def mutated(rng, value):
    if isinstance(value, dict) and value and rng.random() < 0.85:
        key = rng.choice(list(value))
        rest = {name: each for name, each in value.items() if name != key}
        return rest if rng.random() < 0.15 else {**rest, key: mutated(rng, value[key])}
    return rng.choice([None, True, -1, 1.5, 2**70, "", text(rng), [], [None], {}, {"a": {}}])


@pytest.mark.parametrize("revision", [OLD, NEW])
@pytest.mark.parametrize("transport", ["memory", "http"])
def test_a_damaged_request_gets_one_answer_and_is_never_our_fault(revision, transport, rng, caplog):
    reference = {"type": "ref/prompt", "name": "review"}
    requests = [
        ("tools/call", {"name": "loose", "arguments": {"numbers": [1], "either": "a"}}),
        ("tools/call", {"name": "add", "arguments": {"a": 1}, "inputResponses": {"a": {"action": "accept"}}}),
        ("prompts/get", {"name": "review", "arguments": {"code": "a", "depth": "1"}, "requestState": "a"}),
        ("resources/read", {"uri": "users://1/posts?tags=a"}),
        ("resources/subscribe", {"uri": "notes://fixed"}),
        ("resources/list", {"cursor": "1"}),
        ("logging/setLevel", {"level": "info"}),
        (
            "completion/complete",
            {
                "ref": reference,
                "argument": {"name": "code", "value": ""},
                "context": {"arguments": {"depth": "1"}},
            },
        ),
        ("test/double", {"number": 1}),
    ]
    with connected(subject.build(), revision, transport) as peer:
        for _ in range(300):
            message = peer.message(*rng.choice(requests), {"progressToken": 1})
            peer.send({**message, "params": mutated(rng, message["params"])})
            assert peer.response(message["id"]).get("error", {}).get("code") != -32603
        assert peer.inbox == []
    assert "Traceback" not in caplog.text


def test_damaged_bytes_end_nothing(rng, caplog):
    with connected(subject.build()) as peer:
        whole = json.dumps(peer.message("tools/call", {"name": "echo", "arguments": {"text": "a"}})).encode()
        for _ in range(1000):
            at = rng.randrange(len(whole))
            peer.write(whole[:at] + rng.randbytes(rng.randrange(3)) + whole[at + rng.randrange(4) :])
        assert peer.text("echo", text="alive") == "alive"
    assert "Traceback" not in caplog.text


def test_a_header_matches_its_own_value_and_no_other(rng):
    def value():
        wrapped = f"=?base64?{text(rng)}?="
        return rng.choice([text(rng), wrapped, rng.randint(-(2**53) + 1, 2**53 - 1), True, False])

    for _ in range(2000):
        own, other = value(), value()
        header = headers.encode_value(own).encode("ascii")
        assert header == header.strip() and header.decode().isprintable()
        headers.check_header("A", header, own)
        for wrong_header, compared in ((header, other), (rng.randbytes(4) + header, own)):
            if (wrong_header, str(compared)) != (header, str(own)):
                with pytest.raises(HeaderMismatchError):
                    headers.check_header("A", wrong_header, compared)


VALUES = {
    "count": ["one", "two", "three"],
    "dom": ["example", "com"],
    "dub": "me/too",
    "hello": "Hello World!",
    "half": "50%",
    "var": "value",
    "who": "fred",
    "base": "http://example.com/home/",
    "path": "/foo/bar",
    "list": ["red", "green", "blue"],
    "keys": {"semi": ";", "dot": ".", "comma": ","},
    "v": "6",
    "x": "1024",
    "y": "768",
    "empty": "",
    "empty_keys": {},
    "undef": None,
}
# From section 3.2 of RFC 6570.
EXAMPLES = {
    "{count}": "one,two,three",
    "{/count*}": "/one/two/three",
    "{;count*}": ";count=one;count=two;count=three",
    "{hello}": "Hello%20World%21",
    "{half}": "50%25",
    "O{empty}X": "OX",
    "O{undef}X": "OX",
    "{x,hello,y}": "1024,Hello%20World%21,768",
    "?{x,empty}": "?1024,",
    "?{undef,y}": "?768",
    "{var:3}": "val",
    "{keys}": "semi,%3B,dot,.,comma,%2C",
    "{keys*}": "semi=%3B,dot=.,comma=%2C",
    "{+hello}": "Hello%20World!",
    "{+half}": "50%25",
    "{base}index": "http%3A%2F%2Fexample.com%2Fhome%2Findex",
    "{+base}index": "http://example.com/home/index",
    "up{+path}{var}/here": "up/foo/barvalue/here",
    "{+path:6}/here": "/foo/b/here",
    "{+keys*}": "semi=;,dot=.,comma=,",
    "foo{#empty}": "foo#",
    "{#path,x}/here": "#/foo/bar,1024/here",
    "{.who,who}": ".fred.fred",
    "www{.dom*}": "www.example.com",
    "X{.empty}": "X.",
    "X{.empty_keys*}": "X",
    "{/who,dub}": "/fred/me%2Ftoo",
    "{/var,empty}": "/value/",
    "{/list*,path:4}": "/red/green/blue/%2Ffoo",
    "{;v,empty,who}": ";v=6;empty;who=fred",
    "{;hello:5}": ";hello=Hello",
    "{;keys*}": ";semi=%3B;dot=.;comma=%2C",
    "{?x,y,empty}": "?x=1024&y=768&empty=",
    "{?list}": "?list=red,green,blue",
    "{?keys*}": "?semi=%3B&dot=.&comma=%2C",
    "?fixed=yes{&x}": "?fixed=yes&x=1024",
    "{&list*}": "&list=red&list=green&list=blue",
}


def test_the_examples_of_rfc_6570():
    assert {template: URITemplate(template).expand(VALUES) for template in EXAMPLES} == EXAMPLES


@pytest.mark.parametrize(
    "template",
    [
        "a://{x}",
        "a://{user-id}",
        "a://{x}/café/{y}",
        "a://{x,y}/{list}",
        "a://b{/x,y}",
        "a://b{/list*}/c{?x}",
        "a://b{/x}{/list*}",
        "a://b{;x,list*}/{y}",
        "a://{x}{?y,list}",
        "a://{x}{?list*}{&y}{#z}",
        "a://b?fixed=1{&x,y}",
        "a://{x}{?y,map*}",
        "a://{map}/{x}",
        "a://b{/map*}",
        "a://{x}/{x}",
        "a://{+path}/c/{x}",
        "a://{x}/{+path}{?y}",
        "a://{+path}.txt",
        "a://{x}@{y}:{z}",
    ],
)
def test_matching_undoes_expansion(template, rng):
    parsed = URITemplate(template)
    makers = {
        "list": lambda: [text(rng, 1) for _ in range(rng.randint(1, 3))],
        "map": lambda: {f"k{text(rng)}": text(rng) for _ in range(rng.randint(1, 3))},
        # Reserved expansion cannot be undone for what ends a path, or looks encoded already.
        "path": lambda: text(rng, 1, "ab/. é:@"),
        "z": lambda: text(rng, 1, "ab é"),
    }
    for _ in range(200):
        values = {name: makers.get(name, lambda: text(rng, 1))() for name in parsed.names}
        assert parsed.match(parsed.expand(values), ["list"], ["map"]) == values


def test_any_template_and_any_uri_give_an_answer(rng):
    pieces = [*"{}/.,?&#%*:+;=a", "{a}", "{+b}", "{/c*}", "{?d,e*}", "{.f}", "{;g}", "{#h}", "{i:2}", "%C3"]
    matched = 0
    for _ in range(1500):
        try:
            template = URITemplate("".join(rng.choices(pieces, k=rng.randint(1, 5))))
        except DefinitionError:
            continue
        values = {name: text(rng) for name in template.names}
        for uri in (template.expand(values), text(rng)):
            found = template.match(uri, ["a"], ["e"])
            matched += found is not None
            assert found is None or found.keys() <= values.keys()
    assert matched > 300


@pytest.mark.parametrize(
    "template", ["a://{a}-{b}-{c}-{d}!", "a://{+a}/{+b}/{+c}!", "a://{a}{b}{c}{.d*}{/e*}!"]
)
def test_a_near_miss_does_not_take_exponential_time(template):
    for unit in ("-", "/", "a", "a.", "/a"):
        assert URITemplate(template).match("a://" + unit * 1000) is None


def test_no_change_to_a_request_state_is_accepted(rng):
    with connected(subject.build()) as peer, connected(subject.build()) as stranger:
        params = {"name": "by_hand", "arguments": {"rounds": 1}}
        state = peer.response(peer.start("tools/call", params))["result"]["requestState"]
        assert stranger.refusal("tools/call", {**params, "requestState": state}).code == -32602
        for _ in range(300):
            at = rng.randrange(len(state) + 1)
            changed = state[:at] + text(rng)[:1] + state[at + rng.choice([0, 1, 1, 500]) :]
            if changed != state:
                assert peer.refusal("tools/call", {**params, "requestState": changed}).code == -32602


def schema_and_value(rng, depth=0):
    """Also the value as a careless host might send it."""
    kind = rng.choice(
        ["integer", "number", "boolean", "string", *(["array", "object"] * 2 if depth < 3 else ())]
    )
    schema = {"type": kind}
    if kind == "array":
        schema["items"], item, careless = schema_and_value(rng, depth + 1)
        value, sent = [item] * (count := rng.randrange(3)), [careless] * count
    elif kind == "object":
        members = {unique(): schema_and_value(rng, depth + 1) for _ in range(rng.randrange(4))}
        schema["properties"] = {key: each[0] for key, each in members.items()} | {
            "absent": {"type": "string"}
        }
        value = {key: each[1] for key, each in members.items()}
        sent = {key: each[2] for key, each in members.items()} | {"absent": None}
    else:
        scalars = {"integer": [0, -3, 2**70 + 1], "number": [0.1, 1e300], "boolean": [True, False]}
        value = sent = rng.choice(scalars.get(kind, ["null", "[1]", "3", '"a"', text(rng)]))
    schema = {"anyOf": [schema, {"type": "null"}]} if rng.random() < 0.2 else schema
    return schema, value, json.dumps(sent) if kind != "string" and rng.random() < 0.5 else sent


def test_repair_restores_what_was_meant_and_leaves_the_rest(rng):
    for _ in range(1000):
        schema, value, sent = schema_and_value(rng)
        Draft202012Validator(schema).validate(value)
        repair, untouched = repairer_of(schema).repair, copy.deepcopy(sent)
        assert json.dumps(repair(sent)) == json.dumps(repair(value)) == json.dumps(value)
        assert sent == untouched
        repair(mutated(rng, sent))
