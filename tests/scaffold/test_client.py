import subprocess
from typing import Literal

import pytest
from pydantic import BaseModel

from mcploom import Client, Context, Server, Stdio, SyncClient, ToolError
from mcploom.errors import InvalidResponseError
from mcploom_codegen.targets import fetch_contract
from tests.scaffold.odd import TEXTS
from tests.scaffold.support import load, mcploom, mypy, pyright, python, record, save, tool
from tests.support.needs import node_command, peer, program

pytestmark = pytest.mark.anyio

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


class Line(BaseModel):
    productId: int
    size: Literal["small", "large"] = "small"


class Order(BaseModel):
    lines: list[Line]
    total: float


shop = Server("shop")


@shop.tool
def place_order(lines: list[Line]) -> Order:
    """Order some products."""
    return Order(lines=lines, total=2.5 * len(lines))


@shop.tool
async def count(ctx: Context, up_to: int) -> list[int]:
    await ctx.report_progress(1, 2)
    return list(range(up_to))


@shop.tool
def fail() -> None:
    raise ToolError("Out of stock")


@shop.prompt
def pitch(product: str, tone: str = "calm") -> str:
    return f"Sell {product}, {tone}"


@shop.resource("stock://{product}{?store}")
def stock(product: str, store: str = "any") -> str:
    return f"{product} at {store}"


@pytest.fixture(scope="module")
def shop_api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    fetch_contract(shop).save(folder / "shop.json")
    mcploom("client", folder / "shop.json", "--out", folder / "shop.py")
    return folder / "shop.py"


def generated(folder, *tools):
    output = mcploom("client", save(folder / "tools.json", tools=tools), "--out", folder / "api.py")
    return load(folder / "api.py"), output


def recording(definition, reply="done"):
    server, calls = Server("recording"), []

    async def handle(**arguments):
        calls.append(arguments)
        return reply

    server.add_tool(handle, definition=definition)
    return server, calls


@pytest.mark.parametrize("revision", ["2026-07-28", "2025-11-25"])
async def test_tools_prompts_and_templates(shop_api, revision):
    api = load(shop_api)
    async with api.ShopClient(Client(shop, revision=revision)) as client:
        order = await client.place_order(lines=[api.Line(product_id=7, size="large")])
        assert (order.total, order.lines[0].product_id, order.lines[0].size) == (2.5, 7, "large")
        assert await client.count(up_to=3) == [0, 1, 2]
        assert (await client.pitch_prompt(product="tea")).messages[0].content.text == "Sell tea, calm"
        assert (await client.read_stock(product="a/b é")).contents[0].text == "a/b é at any"
        assert (await client.read_stock(product="tea", store="x&y")).contents[0].text == "tea at x&y"
        with pytest.raises(ToolError, match="Out of stock"):
            await client.fail()
    assert api.ShopClient.place_order.__doc__ == "Order some products."


def test_the_sync_form_and_call_options(shop_api):
    seen = []
    with load(shop_api).SyncShopClient(SyncClient(shop)) as client:
        assert client.with_options(on_progress=seen.append).count(up_to=1) == [0]
        assert client.count(up_to=2) == [0, 1]
        assert client.pitch_prompt(product="tea").messages
        assert client.read_stock(product="tea").contents
    assert [each.progress for each in seen] == [1]


async def test_only_what_the_caller_gave_is_sent(tmp_path):
    nullable = {"type": ["string", "null"]}
    options = {"type": "object", "properties": {"pageSize": NUMBER | {"default": 5}, "note": nullable}}
    definition = tool("find", {"timeout": NUMBER | {"default": 9}, "from": nullable, "options": options})
    definition["inputSchema"]["additionalProperties"] = NUMBER
    api, _ = generated(tmp_path, definition)
    server, calls = recording(definition)
    async with api.ApiClient(Client(server)) as client:
        assert (await client.find()).text == "done"
        await client.find(timeout=None, options=api.FindOptions(page_size=None))
        await client.find(timeout=1, from_=None, options=api.FindOptions(note=None), extra={"more": 2})
        with pytest.raises(TypeError, match="'timeout' was given twice"):
            await client.find(timeout=1, extra={"timeout": 2})
    assert calls == [{}, {"options": {}}, {"timeout": 1, "from": None, "options": {"note": None}, "more": 2}]


async def test_arguments_that_are_a_union_become_keywords(tmp_path):
    members = [record(by={"const": "id"}, id=NUMBER), record(by={"const": "name"}, name=TEXT)]
    definition = {"name": "find", "inputSchema": {"type": "object", "oneOf": members}}
    api, _ = generated(tmp_path, definition)
    server, calls = recording(definition)
    async with api.ApiClient(Client(server)) as client:
        await client.find(by="name", name="tea")
    assert calls == [{"by": "name", "name": "tea"}]


async def test_arguments_that_only_a_condition_names_can_be_given(tmp_path):
    definition = tool("send", {"mode": TEXT})
    definition["inputSchema"] |= {
        "allOf": [
            {"if": {"properties": {"mode": {"const": "file"}}}, "then": {"properties": {"path": TEXT}}}
        ],
        "dependentSchemas": {"mode": {"properties": {"retries": NUMBER}}},
        "anyOf": [{"required": ["to"]}, {"required": ["mode"]}],
    }
    api, _ = generated(tmp_path, definition)
    server, calls = recording(definition)
    async with api.ApiClient(Client(server)) as client:
        await client.send(mode="file", path="a.txt", retries=2, to="me")
    assert calls == [{"mode": "file", "path": "a.txt", "retries": 2, "to": "me"}]


async def test_names_in_other_scripts_are_kept(tmp_path):
    definition = tool("search", {"关键词": TEXT, "页": NUMBER, "Größe": NUMBER, "имя файла": TEXT})
    api, _ = generated(tmp_path, definition)
    server, calls = recording(definition)
    async with api.ApiClient(Client(server)) as client:
        await client.search(关键词="茶", 页=2, große=3, имя_файла="a")
    assert calls == [{"关键词": "茶", "页": 2, "Größe": 3, "имя файла": "a"}]


def test_a_reference_by_anchor_or_by_id_is_followed(tmp_path):
    definition = tool(
        "draw", {"point": {"$ref": "#point"}, "tree": record(next={"$ref": "T0"}) | {"$id": "T0"}}
    )
    definition["inputSchema"]["$defs"] = {"Point": record(x=NUMBER) | {"$anchor": "point"}}
    api, output = generated(tmp_path, definition)
    assert "warning" not in output and "Any" not in (tmp_path / "api.py").read_text()
    assert api.Point(x=1).x == 1


def test_a_schema_under_its_python_name_is_not_taken_for_no_arguments(tmp_path):
    dumped = save(tmp_path / "tools.json", tools=[{"name": "add", "input_schema": record(a=NUMBER)}])
    output = mcploom("client", dumped, "--out", tmp_path / "api.py", status=2)
    assert "has input_schema, which on the wire is inputSchema" in output


async def test_a_server_that_has_changed_gives_a_clear_error(tmp_path):
    api, _ = generated(tmp_path, tool("total", returns=record(sum=NUMBER)))
    server, _ = recording(tool("total", returns=record(amount=NUMBER)), {"amount": 1})
    async with api.ApiClient(Client(server)) as client:
        with pytest.raises(InvalidResponseError, match=r"sum: Field required.*mcploom client"):
            await client.total()


def test_equal_objects_and_repeated_definitions_are_one_class_each(tmp_path):
    tools = [
        tool(name, {"a": {"$ref": "#/$defs/point"}, "entries": {"type": "array", "items": record(y=TEXT)}})
        for name in "abc"
    ]
    for each in tools:
        each["inputSchema"]["$defs"] = {"point": record(x=NUMBER)}
    generated(tmp_path, *tools)
    classes = [line for line in (tmp_path / "api.py").read_text().splitlines() if line.endswith("(Model):")]
    assert classes == ["class Entry(Model):", "class Point(Model):"]


def test_each_fall_back_to_any_is_a_warning_and_no_reference_is_followed(tmp_path):
    other = save(tmp_path / "other.json", **record(leaked=TEXT))
    odd = {
        "free": True,
        "none": {"enum": []},
        "file": {"$ref": other.as_uri()},
        "lost": {"$ref": "#/nowhere"},
    }
    _, output = generated(tmp_path, tool("odd", odd), {"name": "open", "inputSchema": True})
    for subject in (*(f"OddArguments.{key}" for key in odd), "OpenArguments"):
        assert f"warning: {subject}: " in output
    assert "leaked" not in (tmp_path / "api.py").read_text()


def test_text_stays_text(tmp_path):
    api, _ = generated(tmp_path, *(tool(f"t{index}", description=text) for index, text in enumerate(TEXTS)))
    for index, text in enumerate(TEXTS):
        assert (
            getattr(api.ApiClient, f"t{index}").__doc__.split() == (text or f"The tool 't{index}'.").split()
        )


def test_a_schema_that_is_too_deep_is_refused(tmp_path):
    schema = TEXT
    for _ in range(400):
        schema = {"type": "array", "items": schema}
    contract = save(tmp_path / "deep.json", tools=[tool("deep", {"value": schema})])
    assert "nested too deeply" in mcploom("client", contract, "--out", tmp_path / "api.py", status=2)


@pytest.mark.parametrize("last", [TEXT, {"$ref": "#/$defs/d0"}])
def test_a_long_chain_or_ring_of_classes_can_be_used(tmp_path, last):
    links = [*({"$ref": f"#/$defs/d{index}"} for index in range(1, 120)), last]
    definition = tool("deep", {"first": {"$ref": "#/$defs/d0"}})
    definition["inputSchema"]["$defs"] = {
        f"d{index}": {"properties": {"next": {"type": "array", "items": link}}}
        for index, link in enumerate(links)
    }
    mcploom("client", save(tmp_path / "tools.json", tools=[definition]), "--out", tmp_path / "api.py")
    (tmp_path / "use.py").write_text("from api import D0, D1\nprint(D0(next=[D1()]).to_wire())")
    assert python("use", cwd=tmp_path).stdout == "{'next': [{}]}\n"


def test_check_fails_on_drift_and_not_on_order_or_layout(tmp_path):
    first, second = tool("first", {"a": TEXT, "b": NUMBER}), tool("second")
    out, contract = tmp_path / "api.py", tmp_path / "tools.json"

    def check(*tools, status):
        return mcploom("client", save(contract, tools=tools), "--out", out, "--check", status=status)

    assert "there is no" in check(first, status=1)
    generated(tmp_path, first, second)
    assert python("ruff", "format", "--isolated", "--line-length=40", out, cwd=tmp_path).returncode == 0
    saved = out.read_bytes()
    check(second, tool("first", {"b": NUMBER, "a": TEXT}), status=0)
    report = check(tool("first", {"a": NUMBER}), tool("third"), status=1)
    assert report.splitlines()[:3] == [
        "ApiClient.first has changed",
        "ApiClient.third is new",
        "ApiClient.second is gone",
    ]
    assert "contract has changed" in check(
        tool("first", {"a": TEXT | {"maxLength": 3}, "b": NUMBER}), second, status=1
    )
    assert out.read_bytes() == saved


def test_a_file_of_the_users_is_not_overwritten(tmp_path):
    (mine := tmp_path / "mine.py").write_text("x = 1\n")
    assert "did not generate" in mcploom(
        "client", save(tmp_path / "c.json", tools=[]), "--out", mine, status=2
    )
    assert mine.read_text() == "x = 1\n"


CALLER = """\
from shop import Line, ShopClient, SyncShopClient


async def use(client: ShopClient, sync: SyncShopClient) -> float:
    await client.place_ordre(lines=[])  # wrong
    await client.place_order(lines=[Line(product_id=1, sise="large")])  # wrong
    await client.place_order(lines=[Line(product_id=1, size="huge")])  # wrong
    await client.place_order()  # wrong
    await client.count(up_to="3")  # wrong
    print((await client.place_order(lines=[])).price)  # wrong
    sync.count(upto=3)  # wrong
    sync.with_options(timout=3)  # wrong
    numbers: list[int] = sync.with_options(timeout=3).count(up_to=3)
    order = await client.place_order(lines=[Line(product_id=numbers[0], size="large")])
    return order.total + order.lines[0].product_id
"""


@pytest.mark.parametrize("checker", [mypy, pyright])
def test_mistakes_are_type_errors(shop_api, checker):
    shop_api.with_name("caller.py").write_text(CALLER)
    errors = checker("caller.py", "shop.py", cwd=shop_api.parent)
    wrong = {f"caller.py:{number}" for number, line in enumerate(CALLER.splitlines(), 1) if "# wrong" in line}
    assert {error.partition(": error")[0] for error in errors} == wrong


def live(folder, command, **env):
    mcploom("client", "--out", folder / "api.py", "--", *command)
    api = load(folder / "api.py")
    return api, api.SyncApiClient(SyncClient(Stdio(command[0], command[1:], env=env)))


def test_the_filesystem_server(tmp_path):
    api, files = live(tmp_path, [*node_command("mcp-server-filesystem"), str(tmp_path)])
    path = tmp_path / "poem.txt"
    with files:
        files.write_file(path=str(path), content="roses\nviolets\n")
        files.edit_file(path=str(path), edits=[api.EditFileEdit(old_text="roses", new_text="tulips")])
        assert files.read_text_file(path=str(path), head=1).content == "tulips"
        with pytest.raises(ToolError, match="ENOENT"):
            files.read_text_file(path=str(tmp_path / "missing.txt"))
    assert path.read_text() == "tulips\nviolets\n"


def test_the_memory_server(tmp_path):
    api, memory = live(
        tmp_path, node_command("mcp-server-memory"), MEMORY_FILE_PATH=str(tmp_path / "memory.jsonl")
    )
    people = [api.Entity(name=name, entity_type="person", observations=[]) for name in ("Ada", "Bo")]
    with memory:
        memory.create_entities(entities=people)
        memory.create_relations(relations=[api.Relation(from_="Ada", to="Bo", relation_type="knows")])
        graph = memory.read_graph()
        assert (graph.entities, graph.relations[0].from_) == (people, "Ada")
        memory.delete_relations(relations=graph.relations)
        assert memory.read_graph().relations == []


def test_the_git_server(tmp_path):
    repository = str(tmp_path / "repository")
    subprocess.run([program("git"), "init", "-q", repository], check=True)
    (tmp_path / "repository" / "a.txt").write_text("one\n")
    _, git = live(tmp_path, [str(peer("sdk1", "bin", "python")), "-m", "mcp_server_git"])
    with git:
        git.git_add(repo_path=repository, files=["a.txt"])
        git.git_commit(repo_path=repository, message="Add a file")
        assert "Add a file" in git.git_log(repo_path=repository, max_count=1).text


def test_the_prompts_and_templates_of_the_everything_server(tmp_path):
    _, everything = live(tmp_path, node_command("mcp-server-everything"))
    with everything:
        assert "Paris" in everything.args_prompt(city="Paris").messages[0].content.text
        assert "Resource 3" in everything.read_dynamic_text_resource(resource_id="3").contents[0].text
