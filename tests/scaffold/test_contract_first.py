import pytest

from mcploom import Client, Server
from mcploom.errors import ProtocolError
from mcploom.typed import UNSET
from tests.scaffold.support import mcploom, mypy, project_module, pyright, record, save, tool

pytestmark = pytest.mark.anyio

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
CODE = TEXT | {"pattern": "^(?!000)[0-9]{3}$"}
CONTRACT = {
    "tools": [
        tool(
            "place-order",
            {
                "lines": {"type": "array", "items": record(productCode=CODE)},
                "priority": NUMBER | {"default": 3},
                "note": {"type": ["string", "null"]},
                "address": {"anyOf": [record(zipCode=TEXT), {"type": "object"}]},
            },
            ["lines"],
            returns=record(total=NUMBER | {"minimum": 0}, code=CODE),
        ),
        tool("count", returns=record(result=NUMBER)),
        tool("remote", {"value": {"$ref": "https://schemas.invalid/value.json"}}),
    ],
    "prompts": [{"name": "pitch", "arguments": [{"name": "productName", "required": True}]}],
    "resources": [{"name": "About", "uri": "shop://about"}],
    "resourceTemplates": [{"name": "stock", "uriTemplate": "stock://{productCode}"}],
}
LINES = [{"productCode": "123"}]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contract")
    mcploom("new", folder / "shop", "--from", save(folder / "shop.json", **CONTRACT))
    return folder / "shop"


@pytest.fixture(params=["2026-07-28", "2025-11-25"])
async def written(project, request):
    handlers = project_module(project, "handlers")
    calls = []

    class Written(handlers.Handlers):
        async def place_order(self, ctx, *, lines, priority=3, note=UNSET, address=None):
            calls.append((lines[0].product_code, priority, note, address))
            return handlers.models.PlaceOrderResult(total=priority, code="000" if note == "bad" else "123")

        async def count(self, ctx):
            return 4

        async def pitch_prompt(self, ctx, *, product_name):
            return f"Sell {product_name}"

        async def read_about(self, ctx):
            return "A shop"

        async def read_stock(self, ctx, *, product_code):
            return f"None of {product_code}"

    server = Server("shop")
    Written().add_to(server)
    async with Client(server, revision=request.param) as client:
        yield client, calls


async def test_handlers_take_and_return_typed_values(written):
    client, calls = written
    result = await client.call_tool("place-order", {"lines": LINES})
    assert result.structured_content == {"total": 3, "code": "123"}
    await client.call_tool(
        "place-order", {"lines": LINES, "priority": 1.0, "note": None, "address": {"zipCode": "1"}}
    )
    await client.call_tool("place-order", {"lines": LINES, "address": {"city": "Oslo"}})
    assert [call[:3] for call in calls[:2]] == [("123", 3, UNSET), ("123", 1, None)]
    assert (calls[1][3].zip_code, calls[2][3]) == ("1", {"city": "Oslo"})
    assert (await client.call_tool("count")).structured_content == {"result": 4}
    assert (await client.get_prompt("pitch", {"productName": "tea"})).messages[0].content.text == "Sell tea"
    assert (await client.read_resource("shop://about")).contents[0].text == "A shop"
    assert (await client.read_resource("stock://123")).contents[0].text == "None of 123"


async def test_arguments_and_results_are_checked_against_the_contract(written):
    client, calls = written
    refused = await client.call_tool("place-order", {"lines": [{"productCode": "000"}]})
    assert refused.is_error and "productCode" in refused.content[0].text and not calls
    refused = await client.call_tool("place-order", {"lines": LINES, "note": "bad"})
    assert refused.is_error and "code" in refused.content[0].text


async def test_a_handler_that_is_not_written_says_so(project):
    async with Client(project_module(project, "server").server) as client:
        result = await client.call_tool("count")
        assert result.is_error and result.content[0].text == "The tool 'count' is not implemented yet"
        with pytest.raises(ProtocolError, match="The prompt 'pitch' is not implemented yet"):
            await client.get_prompt("pitch", {"productName": "tea"})
        with pytest.raises(ProtocolError, match="not implemented yet"):
            await client.read_resource("stock://123")


async def test_a_remote_reference_is_a_warning_and_its_tool_lets_no_call_pass_unchecked(tmp_path):
    contract = save(tmp_path / "shop.json", **CONTRACT)
    output = mcploom("new", tmp_path / "shop", "--from", contract)
    assert "every call of 'remote' will fail until you mend its inputSchema" in output
    assert output.count("will fail") == 1
    async with Client(project_module(tmp_path / "shop", "server").server) as client:
        listed = {each.name: each.input_schema for each in (await client.list_tools()).tools}
        result = await client.call_tool("remote", {"value": 1})
    assert listed["remote"] == CONTRACT["tools"][2]["inputSchema"]
    assert result.is_error and result.content[0].text.startswith("Cannot check the arguments of remote")
    assert "https://schemas.invalid/value.json" in result.content[0].text


async def test_a_reference_may_name_a_generic_type(tmp_path):
    definition = tool("store", {"page": {"$ref": "#/$defs/Page[Café order]"}})
    definition["inputSchema"]["$defs"] = {"Page[Café order]": record(size=NUMBER)}
    output = mcploom("new", tmp_path / "shop", "--from", save(tmp_path / "shop.json", tools=[definition]))
    assert "warning" not in output
    async with Client(project_module(tmp_path / "shop", "server").server) as client:
        good, bad = [await client.call_tool("store", {"page": {"size": size}}) for size in (1, [])]
    assert "not implemented yet" in good.content[0].text and "page.size" in bad.content[0].text


async def test_schemas_that_the_protocol_forbids_are_mended(tmp_path):
    tools = [{"name": "any", "inputSchema": True, "outputSchema": True}, {"name": "bare"}]
    output = mcploom("new", tmp_path / "loose", "--from", save(tmp_path / "loose.json", tools=tools))
    assert output.count('lacks "type": "object"') == 2
    async with Client(project_module(tmp_path / "loose", "server").server) as client:
        assert "not implemented yet" in (await client.call_tool("any", {"x": 1})).content[0].text


@pytest.mark.parametrize("checker", [mypy, pyright])
def test_a_wrong_signature_fails_type_checking(project, checker):
    text = (project / "src/shop/handlers.py").read_text()
    mistakes = {
        "type": ("priority: int = 3", 'priority: str = ""'),
        "name": ("product_name:", "product:"),
        "result": ("-> int:", "-> str:"),
    }
    for name, (right, wrong) in mistakes.items():
        (project / f"src/shop/wrong_{name}.py").write_text(text.replace(right, wrong))
    files = {error.partition(":")[0] for error in checker("src", cwd=project)}
    assert files == {f"src/shop/wrong_{name}.py" for name in mistakes}
