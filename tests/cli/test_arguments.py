import pytest

from mcploom_codegen.errors import InputError
from mcploom_codegen.terminal.arguments import parse_arguments
from tests.cli.shop import FILTER, MIRRORED

SCHEMA = {"type": "object", "properties": MIRRORED, "$defs": {"Filter": FILTER}}


@pytest.mark.parametrize(
    ("line", "arguments"),
    [
        ("text=007 count=7 ratio=0.5 on=True", {"text": "007", "count": 7, "ratio": 0.5, "on": True}),
        ("text=null ratio=null", {"text": "null", "ratio": None}),
        ("text=a=b", {"text": "a=b"}),
        ("text=", {"text": ""}),
        (f"count={2**70}", {"count": 2**70}),
        ("either=3", {"either": "3"}),
        ("either:=3 undeclared:=[1]", {"either": 3, "undeclared": [1]}),
        ("level=1", {"level": 1}),
        ("level=high", {"level": "high"}),
        ("tags=1 tags=a,b sizes=1", {"tags": ["1", "a,b"], "sizes": [1]}),
        ("sizes=[1,2] tags=[]", {"sizes": [1, 2], "tags": []}),
        ("filter.max=1 filter.not.max=2 a.b=3", {"filter": {"max": 1, "not": {"max": 2}}, "a.b": 3}),
        ('filter={"max":1}', {"filter": {"max": 1}}),
        ("anything=[1]", {"anything": [1]}),
        ("anything=NaN", {"anything": "NaN"}),
    ],
)
def test_values_take_their_type_from_the_schema(line, arguments):
    assert repr(parse_arguments(line.split(), SCHEMA, {})) == repr(arguments)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("count=three", "'count': 'three' is not an integer"),
        ("count=1.5", "not an integer"),
        ("count=true", "not an integer"),
        ("on=maybe", "not true or false"),
        ("sizes=[1,", "not a JSON array"),
        ("cuont=1", "Did you mean 'count'"),
        ("filter.maxx=1", "Did you mean 'max'"),
        ("count=1 count=2", "twice"),
        ("count.x=1", "no members"),
        ("filter:=1 filter.max=1", "not an object"),
        ("text:=bare", "JSON"),
        ("count", "key=value"),
    ],
)
def test_a_slip_is_named(line, cause):
    with pytest.raises(InputError, match=cause):
        parse_arguments(line.split(), SCHEMA, {})


def test_a_schema_that_refers_to_itself():
    schema = {"allOf": [{"$ref": "#"}], "properties": {"n": {"type": "number"}}}
    assert parse_arguments(["n=1"], schema, {"m": 2}) == {"m": 2, "n": 1}
