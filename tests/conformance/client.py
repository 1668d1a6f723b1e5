"""The client that the official conformance suite drives. The scenario comes in the environment."""

import json
import os
import sys

import anyio

from mcploom.client import Client

SAMPLES = {"string": "text", "integer": 2, "number": 3, "boolean": True}


def fill(schema):
    """A value for each required field. The client itself adds the defaults."""
    fields = schema.get("properties", {})
    return {name: SAMPLES[fields[name]["type"]] for name in schema.get("required", ())}


def accept(params):
    schema = params.to_wire()["requestedSchema"]
    return {"action": "accept", "content": fill(schema)}


def sample(_):
    return {"role": "assistant", "model": "none", "content": {"type": "text", "text": "text"}}


async def use_everything(client):
    offers = client.server_capabilities
    if offers.tools:
        for tool in (await client.list_tools()).tools:
            await client.call_tool(tool.name, fill(tool.input_schema))
    if offers.resources:
        for resource in (await client.list_resources()).resources:
            await client.read_resource(resource.uri)
    if offers.prompts:
        for prompt in (await client.list_prompts()).prompts:
            await client.get_prompt(prompt.name)


async def main(url):
    scenario = os.environ["MCP_CONFORMANCE_SCENARIO"]
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    revision = os.environ.get("MCP_CONFORMANCE_PROTOCOL_VERSION")
    if scenario.startswith("auth/"):
        from auth_client import run

        await run(scenario, url, context, revision)
        return
    async with Client(url, revision=revision, on_elicit=accept, on_sample=sample, roots=[]) as client:
        if "toolCalls" in context:
            for call in context["toolCalls"]:
                await client.call_tool(call["name"], call["arguments"])
        elif scenario == "json-schema-2020-12-preservation":
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            await client.call_tool(
                "json_schema_echo", {"schema": tools["json_schema_2020_12_tool"].input_schema}
            )
        elif scenario == "json-schema-ref-no-deref":
            await client.list_tools()
        else:
            await use_everything(client)


if __name__ == "__main__":
    anyio.run(main, sys.argv[1])
