"""Real and odd catalogues, each as a client and as a project."""

import json
import typing

import pytest

from mcploom import Client
from mcploom.typed import values
from mcploom_codegen.contracts import Contract
from mcploom_codegen.diff import compare
from mcploom_codegen.targets import fetch_contract
from mcploom_codegen.typed.interface import Interface
from tests.scaffold.odd import Odd
from tests.scaffold.support import load, mcploom, mypy, project_module, pyright, python, save
from tests.support.needs import shared

SEEDS = range(6)


def generate(folder, name, contract):
    mcploom("client", contract, "--out", folder / f"{name}_api.py", "--name", "Api")
    mcploom("new", folder / name, "--from", contract)
    return load(folder / f"{name}_api.py"), project_module(folder / name, "server").server


def assert_well_typed(folder):
    paths = [*folder.glob("*_api.py"), *folder.glob("*/src/*")]
    assert mypy(*paths, cwd=folder) == []
    assert pyright(*paths, cwd=folder) == []
    for check in (["check"], ["format", "--check"]):
        run = python("ruff", *check, "--no-cache", *folder.glob("*/src"), *folder.glob("*/tests"), cwd=folder)
        assert run.returncode == 0, run.stdout


def anys(hint, seen):
    """How often `Any` occurs in a type, with the fields of its classes."""
    if hint in seen:
        return 0
    if hasattr(hint, "model_fields"):
        hints = typing.get_type_hints(hint)
        return sum(anys(hints[name], [*seen, hint]) for name in hint.model_fields)
    return (hint is typing.Any) + sum(anys(each, seen) for each in typing.get_args(hint))


def silences(schema, root):
    """How often a schema says nothing about a value. These catalogues have no recursion."""
    if "$ref" in schema:
        return silences(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    inner = [*schema.get("properties", {}).values(), *schema.get("anyOf", ()), *schema.get("oneOf", ())]
    kinds = schema.get("type", [])
    if "array" in kinds:
        inner.append(schema.get("items", {}))
    if "object" in kinds and not inner:
        inner.append(rest if isinstance(rest := schema.get("additionalProperties"), dict) else {})
    if not inner:
        return schema.keys().isdisjoint(("type", "enum", "const"))
    return sum(silences(each, root) for each in inner)


def test_every_real_catalogue(tmp_path):
    paths = sorted(shared("catalogues").glob("*.json"))
    assert paths
    for index, path in enumerate(paths):
        api, server = generate(tmp_path, f"real{index}", path)
        contract = Contract.read(path)
        assert fetch_contract(server).to_wire() == contract.to_wire(), path.name
        tools = {tool["name"]: tool for tool in contract.tools}
        for operation in Interface(contract).operations:
            hints = typing.get_type_hints(getattr(api.Api, operation.name))
            given, returned = (tools[operation.key].get(key) for key in ("inputSchema", "outputSchema"))
            assert {each.key for each in operation.parameters} - {None} == set(given.get("properties", ()))
            for each in filter(lambda each: each.key, operation.parameters):
                allowed = silences(given["properties"][each.key], given)
                assert anys(hints[each.name], []) <= allowed, (path.name, operation.key, each.key)
            if returned:
                assert anys(hints["return"], []) <= silences(returned, returned), (path.name, operation.key)
    assert_well_typed(tmp_path)


def echoing(base, operations):
    """Handlers that return what they were given, once it has been through their types."""

    def echo(operation):
        async def handler(self, ctx, **keywords):
            wire = {
                each.key: values.to_wire(keywords[each.name])
                for each in operation.parameters
                if each.name in keywords
            }
            return wire["result"] if operation.is_wrapped else wire

        return handler

    return type("Echo", (base,), {each.name: echo(each) for each in operations})()


async def check_odd_catalogue(folder, seed):
    wire, arguments = Odd(seed).contract()
    path = save(folder / f"odd{seed}.json", **wire)
    api, server = generate(folder, f"odd{seed}", path)
    contract = Contract.read(path)
    assert not compare(contract, server).changes

    tools = [each for each in Interface(contract).operations if each.kind == "tools"]
    server = type(server)("echo")
    echoing(project_module(folder / f"odd{seed}", "handlers").Handlers, tools).add_to(server)
    async with api.Api(Client(server)) as client:
        for operation in tools:
            method, given = getattr(client, operation.name), arguments[operation.key]
            hints = typing.get_type_hints(method)
            keywords = {
                each.name: values.from_wire(hints[each.name], given[each.key])
                for each in operation.parameters
                if each.key in given
            }
            result = values.to_wire(await method(**keywords))
            expected = given["result"] if operation.is_wrapped else given
            # As text, since Python holds that True, 1 and 1.0 are equal.
            assert json.dumps(result, sort_keys=True) == json.dumps(expected, sort_keys=True), seed


@pytest.mark.anyio
async def test_odd_catalogues_carry_every_value_there_and_back(tmp_path):
    for seed in SEEDS:
        await check_odd_catalogue(tmp_path, seed)
    assert_well_typed(tmp_path)
