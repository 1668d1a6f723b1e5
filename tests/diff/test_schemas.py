"""The verdict on each kind of change to a schema, in an input and in an output."""

import pytest

from mcploom_codegen.diff import compare
from mcploom_codegen.errors import InputError
from tests.diff.support import breaks_input, breaks_output, contract, facts, record

STRING, INTEGER, NUMBER, NULL = ({"type": kind} for kind in ("string", "integer", "number", "null"))


def array(items, **more):
    return {"type": "array", "items": items, **more}


def mapping(values, **more):
    return {"type": "object", "additionalProperties": values, **more}


def tagged(tag, **properties):
    return record(["kind"], kind={"const": tag}, **properties)


def when_a(then):
    return {"if": record(["kind"], kind={"const": "a"}), "then": record(x=then)}


WIDE_AND_NARROW = {
    "integer": (NUMBER, INTEGER),
    "any": ({}, STRING),
    "null": ({"anyOf": [STRING, NULL]}, STRING),
    "enum": (STRING, {"enum": ["a", "b"]}),
    "value": ({"enum": ["a", "b"]}, {"const": "a"}),
    "value in a range": ({**INTEGER, "minimum": 1}, {"enum": [1, 5]}),
    "value with a pattern": ({**STRING, "pattern": "^(?=a)"}, {"enum": ["ab"]}),
    "minimum": ({**NUMBER, "minimum": 0}, {**NUMBER, "exclusiveMinimum": 0}),
    "large maximum": ({**INTEGER, "maximum": 2**64 + 1}, {**INTEGER, "maximum": 2**64}),
    "multiple": ({**NUMBER, "multipleOf": 0.1}, {**NUMBER, "multipleOf": 0.3}),
    "length": ({**STRING, "maxLength": 9}, {**STRING, "maxLength": 8}),
    "pattern": (STRING, {**STRING, "pattern": "^a"}),
    "format": (STRING, {**STRING, "format": "date"}),
    "wider format": ({**STRING, "format": "uri-reference"}, {**STRING, "format": "uri"}),
    "items": (array(NUMBER), array(INTEGER)),
    "count": (array(STRING), array(STRING, minItems=1)),
    "unique": (array(STRING), array(STRING, uniqueItems=True)),
    "contains": (array({}, contains=NUMBER), array({}, contains=INTEGER)),
    "tuple": (array(NUMBER), array(NUMBER, prefixItems=[INTEGER])),
    "map": (mapping(NUMBER), mapping(INTEGER)),
    "keys": (mapping(STRING), mapping(STRING, propertyNames={"maxLength": 3})),
    "required": (record(a=STRING), record(["a"], a=STRING)),
    "new required": (record(a=STRING), record(["b"], a=STRING, b=STRING)),
    "closed": (record(a=STRING), {**record(a=STRING), "additionalProperties": False}),
    "dependency": (record(a={}, b={}), {**record(a={}, b={}), "dependentRequired": {"a": ["b"]}}),
    "either": (record(a={}, b={}), {**record(a={}, b={}), "anyOf": [{"required": [key]} for key in "ab"]}),
    "variant": ({"oneOf": [tagged("a"), tagged("b")]}, tagged("a")),
    "in a variant": tuple({"oneOf": [tagged("a"), tagged("b", x=x)]} for x in (NUMBER, INTEGER)),
    "allOf": ({"allOf": [record(a=STRING)]}, {"allOf": [record(a=STRING), record(a={"minLength": 1})]}),
    "not": (STRING, {**STRING, "not": {"const": "a"}}),
    "then": (when_a(NUMBER), when_a(INTEGER)),
}

UNRELATED = {
    "type": (STRING, INTEGER),
    "true is not 1": ({"const": 1}, {"const": True}),
    "format": ({**STRING, "format": "date"}, {**STRING, "format": "date-time"}),
    "encoding": ({**STRING, "contentEncoding": "base64"}, {**STRING, "contentEncoding": "base32"}),
    "renamed field": (record(user_id=STRING), record(userId=STRING)),
    "array of one": (STRING, array(STRING)),
}

RESPELT = {
    "nullable": ({"type": ["string", "null"]}, {"anyOf": [NULL, STRING]}, {**STRING, "nullable": True}),
    "optional in zod": (STRING, {"anyOf": [{"not": {}}, STRING]}),
    "enum": ({"enum": ["a", "b"]}, {"oneOf": [{"const": "b", "title": "B"}, {**STRING, "const": "a"}]}),
    "range": ({"enum": [1, 2]}, {**INTEGER, "exclusiveMinimum": 0, "maximum": 2.5}),
    "float": ({"const": 1}, {"const": 1.0}),
    "draft 4": ({**NUMBER, "exclusiveMinimum": 1}, {**NUMBER, "minimum": 1, "exclusiveMinimum": True}),
    "tuple": (array(False, prefixItems=[STRING]), array([STRING], additionalItems=False)),
    "anything": ({}, True, {"title": "Value"}),
    "subsumed": (NUMBER, {"anyOf": [INTEGER, NUMBER]}),
    "allOf": (record(["a"], a=STRING, b=NULL), {"allOf": [record(b=NULL), record(["a"], a=STRING)]}),
    "tagged": ({"oneOf": [tagged("a"), tagged("b")]}, record(["kind"], kind={"enum": ["b", "a"]})),
    "no limit": (STRING, {**STRING, "minLength": 0}),
}


def verdicts(old, new):
    return breaks_input(record(v=old), record(v=new)), breaks_output(record(v=old), record(v=new))


@pytest.mark.parametrize("name", WIDE_AND_NARROW)
def test_narrowing_breaks_an_input_and_widening_an_output(name):
    wide, narrow = WIDE_AND_NARROW[name]
    assert verdicts(wide, narrow) == (True, False)
    # Dropping a field that callers had to send is not a mere widening: what they send is now ignored.
    assert verdicts(narrow, wide) == (name == "new required", True)


@pytest.mark.parametrize("name", UNRELATED)
def test_an_unrelated_type_breaks_both(name):
    assert verdicts(*UNRELATED[name]) == (True, True)


@pytest.mark.parametrize("name", RESPELT)
def test_a_respelling_breaks_neither(name):
    first, *others = RESPELT[name]
    for other in others:
        assert verdicts(first, other) == verdicts(other, first) == (False, False)


def test_a_new_optional_field_breaks_only_a_closed_output():
    old, new = record(a=STRING), record(a=STRING, b=STRING)
    assert verdicts(old, new) == (False, False)
    closed = {"additionalProperties": False}
    assert verdicts(old | closed, new | closed) == (False, True)
    assert not breaks_input({"type": "object"}, new)


def test_a_changed_default_breaks_callers_who_relied_on_it():
    assert verdicts({**INTEGER, "default": 1}, {**INTEGER, "default": 2}) == (True, False)
    assert verdicts(INTEGER, {**INTEGER, "default": 2}) == (False, False)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({**STRING, "pattern": "^a"}, {**STRING, "pattern": "^[ab]"}),
        ({"$ref": "https://example.com/a.json"}, {"$ref": "https://example.com/b.json"}),
        ({"type": "text"}, {"type": "txt"}),
    ],
)
def test_what_cannot_be_decided_says_so_and_breaks(old, new):
    (change,) = compare(contract(record(v=old)), contract(record(v=new))).changes
    assert (change.rule, change.path, change.breaks) == ("undecidable", "input.v", ("clients",))
    assert "cannot be decided" in change.message


def tree(name, leaf, section="$defs"):
    reference = {"$ref": f"#/{section}/{name}"}
    return {**record(root=reference), section: {name: record(value=leaf, children=array(reference))}}


def test_recursive_definitions_are_followed_whatever_their_names():
    assert (
        compare(contract(tree("Node", NUMBER)), contract(tree("Tree", NUMBER, "definitions"))).changes == []
    )
    report = compare(contract(tree("Node", NUMBER)), contract(tree("Tree", INTEGER)))
    assert facts(report) == {("type-narrowed", "t", "input.root.value", ("clients",))}


def test_a_reference_is_read_under_its_nearest_id():
    def bundle(leaf):
        inner = {"$id": "item", **record(a={"$ref": "#/$defs/A"}), "$defs": {"A": leaf}}
        return {"$id": "https://example.com/root", **record(v={"$ref": "item"}), "$defs": {"I": inner}}

    report = compare(contract(bundle(NUMBER)), contract(bundle(INTEGER)))
    assert facts(report) == {("type-narrowed", "t", "input.v.a", ("clients",))}


def chain(length, link, leaf):
    definitions = {f"D{i}": link({"$ref": f"#/$defs/D{i + 1}"}) for i in range(length)}
    return {**record(v={"$ref": "#/$defs/D0"}), "$defs": {**definitions, f"D{length}": leaf}}


@pytest.mark.parametrize(
    ("length", "link"),
    [
        (400, lambda next: {"anyOf": [record(a=next), record(b=STRING)]}),
        (50, lambda next: record(a=dict(next), b=dict(next))),
        (50, lambda next: {"anyOf": [dict(next), dict(next)]}),
        (50, lambda next: {"allOf": [dict(next), dict(next)]}),
    ],
)
def test_long_and_doubling_chains_of_references(length, link):
    assert breaks_input(chain(length, link, NUMBER), chain(length, link, INTEGER))
    assert not breaks_input(chain(length, link, INTEGER), chain(length, link, NUMBER))


def test_too_many_combinations_are_undecidable_only_if_they_changed():
    def knot(leaf):
        return {"allOf": [{"anyOf": [record(**{f"a{i}": leaf}), record(b=STRING)]} for i in range(20)]}

    def tool(leaf, other):
        return contract({**record(v={"$ref": "#/$defs/K"}, w=other), "$defs": {"K": knot(leaf)}})

    assert not compare(tool(NUMBER, INTEGER), tool(NUMBER, NUMBER)).breaking
    assert [c.rule for c in compare(tool(NUMBER, NULL), tool(INTEGER, NULL)).breaking] == ["undecidable"]


def test_nesting_works_to_the_limit_and_is_refused_far_past_it():
    def nested(leaf, depth):
        for _ in range(depth):
            leaf = {"anyOf": [leaf, NULL]}
        return record(v=leaf)

    assert breaks_input(nested(NUMBER, 100), nested(INTEGER, 100))
    with pytest.raises(InputError, match="nested more than 200 levels"):
        breaks_input(nested(NUMBER, 5000), nested(INTEGER, 5000))
