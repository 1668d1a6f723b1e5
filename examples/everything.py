"""What the official conformance suite asks of a server, through the public API alone.

mcploom run examples/everything.py --http --port 3000
"""

import base64
import io
import json
import wave
from typing import Annotated, Any, Literal

import anyio
from pydantic import BaseModel, Field

from mcploom import Ask, Audio, Context, Header, Image, Server, ToolError, types
from mcploom.errors import InternalError

server = Server("everything", version="1.0.0")

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR42mP4z8AAAAMBAQD3A0FDAAAAAElFTkSuQmCC"
)
Asking = types.InputRequiredResult


def embedded(uri: str, text: str, mime_type: str = "text/plain") -> types.EmbeddedResource:
    return types.EmbeddedResource(
        resource=types.TextResourceContents(uri=uri, text=text, mime_type=mime_type)
    )


# Content


@server.tool
def test_simple_text() -> str:
    """Returns text."""
    return "This is a simple text response for testing."


@server.tool
def test_image_content() -> Image:
    """Returns one red pixel."""
    return Image(PIXEL, "image/png")


@server.tool
def test_audio_content() -> Audio:
    """Returns a moment of silence."""
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(160))
    return Audio(file.getvalue(), "audio/wav")


@server.tool
def test_embedded_resource() -> types.EmbeddedResource:
    """Returns a resource's contents."""
    return embedded("test://embedded-resource", "This is an embedded resource content.")


@server.tool
def test_multiple_content_types() -> list[str | Image | types.EmbeddedResource]:
    """Returns three kinds of content."""
    data = json.dumps({"test": "data", "value": 123})
    return [
        "Multiple content types test:",
        Image(PIXEL, "image/png"),
        embedded("test://mixed-content-resource", data, "application/json"),
    ]


@server.tool
def test_error_handling() -> None:
    """Always fails."""
    raise ToolError("This tool intentionally returns an error for testing")


# Schemas and headers

CONTACT = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {
        "address": {
            "$anchor": "addressDef",
            "type": "object",
            "properties": {part: {"type": "string"} for part in ("street", "city")},
        }
    },
    "properties": {
        **{field: {"type": "string"} for field in ("name", "phone", "email")},
        "address": {"$ref": "#/$defs/address"},
        "contactMethod": {"type": "string", "enum": ["phone", "email"]},
    },
    "allOf": [{"anyOf": [{"required": [way]} for way in ("phone", "email")]}],
    "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}


@server.tool(input_schema=CONTACT)
def json_schema_2020_12_tool(**contact: Any) -> dict[str, Any]:
    """Tool with JSON Schema 2020-12 features"""
    return contact


@server.tool
def locate(region: Annotated[str, Header("Region")]) -> str:
    """Has its argument repeated in an HTTP header, for a gateway to route on."""
    return f"Served in {region}"


# While a call runs


@server.tool
async def test_tool_with_logging(ctx: Context) -> str:
    """Logs three messages."""
    for message in ("Tool execution started", "Tool processing data", "Tool execution completed"):
        await ctx.info(message)
        await anyio.sleep(0.05)
    return "Logged"


server.add_tool(test_tool_with_logging, "test_logging_tool")


@server.tool
async def test_tool_with_progress(ctx: Context) -> str:
    """Reports progress three times."""
    for percent in (0, 50, 100):
        await ctx.report_progress(percent, 100)
        await anyio.sleep(0.05)
    return "Done"


@server.tool
async def test_reconnection(ctx: Context) -> str:
    """Closes its stream, so that the client has to come back for the result."""
    await ctx.close_stream()
    await anyio.sleep(0.1)
    return "Reconnected"


@server.tool
def test_missing_capability(ctx: Context) -> str:
    """Serves only clients that can sample."""
    ctx.require_capability("sampling")
    return "You can sample"


@server.tool
def test_trigger_tool_change() -> None:
    """Replaces a tool, which changes the list."""
    server.add_tool(test_simple_text, replace=True)


@server.tool
def test_trigger_prompt_change() -> None:
    """Replaces a prompt, which changes the list."""
    server.add_prompt(test_simple_prompt, replace=True)


# Asking in mid-body, which reads the same in every revision


def text_of(reply: types.CreateMessageResult) -> str:
    return reply.content.text if isinstance(reply.content, types.TextContent) else ""


@server.tool
async def test_sampling(prompt: str, ctx: Context) -> str:
    """Asks the client's model."""
    return f"LLM response: {text_of(await ctx.sample(prompt, max_tokens=100))}"


class Account(BaseModel):
    username: str = Field(description="User's response")
    email: str = Field(description="User's email address")


@server.tool
async def test_elicitation(message: str, ctx: Context) -> str:
    """Asks the user."""
    answer = await ctx.elicit(message, Account)
    return f"User response: action: {answer.action}, content: {answer.data}"


@server.tool
async def test_streaming_elicitation(ctx: Context) -> str:
    """Reports progress, and then asks."""
    await ctx.report_progress(0)
    return (await ctx.elicit("Go on?")).action


class Profile(BaseModel):
    name: str = "John Doe"
    age: int = 30
    score: float = 95.5
    status: Literal["active", "inactive", "pending"] = "active"
    verified: bool = True


@server.tool
async def test_elicitation_sep1034_defaults(ctx: Context) -> str:
    """Asks with a default in every field."""
    answer = await ctx.elicit("Check your profile", Profile)
    return f"Elicitation completed: action={answer.action}, content={answer.data}"


@server.tool
async def test_elicitation_sep1330_enums(ctx: Context) -> str:
    """Asks with every form of choice."""
    options = {"type": "string", "enum": ["option1", "option2", "option3"]}
    titled = [{"const": f"value{n}", "title": f"Option {n}"} for n in (1, 2, 3)]
    fields = {
        "untitledSingle": options,
        "titledSingle": {"type": "string", "oneOf": titled},
        "legacyEnum": {"type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": ["A", "B", "C"]},
        "untitledMulti": {"type": "array", "items": options},
        "titledMulti": {"type": "array", "items": {"anyOf": titled}},
    }
    answer = await ctx.elicit("Choose", {"type": "object", "properties": fields})
    return f"Elicitation completed: action={answer.action}, content={answer.data}"


# Asking before the body, which needs no state on the server


class Name(BaseModel):
    name: str


@server.tool
def test_input_required_result_elicitation(user_name: Annotated[Name, Ask("What is your name?")]) -> str:
    """Greets the user by name."""
    return f"Hello, {user_name.name}!"


# Returning the questions oneself


def form(message: str, **fields: str) -> types.ElicitRequest:
    properties = {name: {"type": kind} for name, kind in fields.items()}
    schema = {"type": "object", "properties": properties, "required": list(fields)}
    params = {"message": message, "requestedSchema": schema}
    return types.ElicitRequest.from_wire({"method": "elicitation/create", "params": params})


def completion(text: str) -> types.CreateMessageRequest:
    message = types.SamplingMessage(role="user", content=types.TextContent(text=text))
    return types.CreateMessageRequest(
        params=types.CreateMessageRequestParams(messages=[message], max_tokens=100)
    )


@server.tool
def test_input_required_result_sampling(ctx: Context) -> str | Asking:
    """Asks the client's model."""
    if reply := ctx.input_responses.get("capital_question"):
        return text_of(reply)
    return Asking(input_requests={"capital_question": completion("What is the capital of France?")})


@server.tool
def test_input_required_result_list_roots(ctx: Context) -> str | Asking:
    """Asks for the client's roots."""
    if listed := ctx.input_responses.get("client_roots"):
        return f"Roots: {', '.join(root.uri for root in listed.roots)}"
    return Asking(input_requests={"client_roots": types.ListRootsRequest()})


@server.tool
def test_input_required_result_request_state(ctx: Context) -> str | Asking:
    """Carries state from one round to the next."""
    if ctx.request_state == "asked" and "confirm" in ctx.input_responses:
        return "state-ok"
    return Asking(input_requests={"confirm": form("Please confirm", ok="boolean")}, request_state="asked")


server.add_tool(test_input_required_result_request_state, "test_input_required_result_tampered_state")


@server.tool
def test_input_required_result_multiple_inputs(ctx: Context) -> str | Asking:
    """Asks three things at once."""
    questions: types.InputRequests = {
        "user_name": form("What is your name?", name="string"),
        "greeting": completion("Generate a greeting"),
        "client_roots": types.ListRootsRequest(),
    }
    if ctx.input_responses.keys() >= questions.keys():
        return "All three were answered"
    return Asking(input_requests=questions, request_state="asked")


@server.tool
def test_input_required_result_multi_round(ctx: Context) -> str | Asking:
    """Asks one thing after another."""
    if ctx.request_state == "second" and "step2" in ctx.input_responses:
        return "Both were answered"
    if ctx.request_state == "second" or "step1" in ctx.input_responses:
        question = form("Step 2: What is your favorite color?", color="string")
        return Asking(input_requests={"step2": question}, request_state="second")
    question = form("Step 1: What is your name?", name="string")
    return Asking(input_requests={"step1": question}, request_state="first")


@server.tool
def test_input_required_result_capabilities(ctx: Context) -> str | Asking:
    """Asks only what this client can answer."""
    questions: types.InputRequests = {}
    if ctx.client_capabilities.elicitation:
        questions["user_name"] = form("What is your name?", name="string")
    if ctx.client_capabilities.sampling:
        questions["greeting"] = completion("Generate a greeting")
    return Asking(input_requests=questions) if questions and not ctx.input_responses else "Nothing to ask"


# Tasks


@server.tool
def greet(name: str) -> str:
    """Answers at once."""
    return f"Hello, {name}!"


@server.tool(task=True)
async def slow_compute(seconds: float, label: str = "") -> str:
    """Takes its time."""
    await anyio.sleep(seconds)
    return f"Computed {label}"


@server.tool(task="required")
async def failing_job() -> None:
    """Ends in a tool error."""
    await anyio.sleep(1)
    raise ToolError("The job failed")


@server.tool(task=True)
def protocol_error_job() -> None:
    """Ends in a JSON-RPC error."""
    raise InternalError("The job broke down")


class Confirmation(BaseModel):
    confirm: bool


@server.tool(task=True)
async def confirm_delete(filename: str, ctx: Context) -> str:
    """Asks in mid-task."""
    answer = await ctx.elicit(f"Delete {filename}?", Confirmation)
    return f"Deleted {filename}" if answer and answer.data.confirm else f"Kept {filename}"


@server.tool(task=True)
async def multi_input(ctx: Context) -> str:
    """Asks two things at once."""
    async with anyio.create_task_group() as group:
        group.start_soon(ctx.elicit, "What is your name?", Name)
        group.start_soon(ctx.elicit, "Are you sure?", Confirmation)
    return "Both were answered"


@server.tool(task="required")
def test_tool_with_task(user_name: Annotated[Name, Ask("What is your name?")]) -> str:
    """Asks first, and then becomes a task."""
    return f"Hello, {user_name.name}!"


# Resources

server.add_resource(
    "test://static-text", "This is the content of the static text resource.", description="Text"
)
server.add_resource("test://static-binary", PIXEL, mime_type="image/png", description="One red pixel")
server.add_resource("test://watched-resource", "Watch me", description="Something to subscribe to")


@server.resource("test://template/{id}/data")
def template_data(id: str) -> dict[str, Any]:
    """Data for any id."""
    return {"id": id, "templateTest": True, "data": f"Data for ID: {id}"}


# Prompts


@server.prompt
def test_simple_prompt() -> str:
    """Has no arguments."""
    return "This is a simple prompt for testing."


@server.prompt
def test_prompt_with_arguments(arg1: str, arg2: str) -> str:
    """Has two arguments."""
    return f"Prompt with arguments: arg1='{arg1}', arg2='{arg2}'"


@server.complete("test_prompt_with_arguments", "arg1")
def suggest(typed: str) -> list[str]:
    return [word for word in ("paris", "park", "party") if word.startswith(typed)]


@server.prompt
def test_prompt_with_embedded_resource(
    uri: Annotated[str, Field(alias="resourceUri")],
) -> list[types.EmbeddedResource | str]:
    """Embeds a resource."""
    return [
        embedded(uri, "Embedded resource content for testing."),
        "Please process the embedded resource above.",
    ]


@server.prompt
def test_prompt_with_image() -> list[Image | str]:
    """Shows an image."""
    return [Image(PIXEL, "image/png"), "Please analyze the image above."]


class Background(BaseModel):
    context: str


@server.prompt
def test_input_required_result_prompt(
    user_context: Annotated[Background, Ask("What context should the prompt use?")],
) -> str:
    """Asks the user first."""
    return f"Use this context: {user_context.context}"


if __name__ == "__main__":
    server.run()
