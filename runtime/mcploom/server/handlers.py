"""Routes for handlers that take a whole request: skeleton subclasses and custom methods."""

import inspect
from collections.abc import Callable
from typing import Any

from mcploom.errors import DefinitionError, InvalidParamsError, InvalidValueError
from mcploom.jsonrpc import Wire
from mcploom.server.context import Context
from mcploom.server.core import Core
from mcploom.server.failures import unusable_result
from mcploom.server.features.content import as_data
from mcploom.server.functions.function import Function, suggestion
from mcploom.server.request import Request, Route


def implement(core: Core, handlers: Any) -> None:
    """Serves each method of a generated skeleton that `handlers` overrides."""
    if inspect.isclass(handlers):
        raise DefinitionError(f"implement takes an instance: write implement({handlers.__name__}())")
    skeletons: list[Any] = [
        cls for cls in type(handlers).__mro__ if "methods" in vars(cls) and "extension" in vars(cls)
    ]
    if not skeletons:
        raise DefinitionError(f"{type(handlers).__name__} does not extend a generated ServerSkeleton")
    routes = {}
    for skeleton in skeletons:
        for name, method in skeleton.methods.items():
            default = vars(skeleton).get(method.python_name)
            handler = getattr(handlers, method.python_name, None)
            if default is None or getattr(handler, "__func__", None) is default:
                continue
            if not inspect.iscoroutinefunction(handler):
                raise DefinitionError(f"{type(handlers).__name__}.{method.python_name} must be `async def`")
            routes[name] = Route(_typed_handler(core, handler), method, extension=skeleton.extension)
    if not routes:
        known = [method.python_name for skeleton in skeletons for method in skeleton.methods.values()]
        hints = "".join(suggestion(name, known) for name in vars(type(handlers)) if not name.startswith("_"))
        raise DefinitionError(f"{type(handlers).__name__} overrides no method of its skeleton.{hints}")
    for name, route in routes.items():
        core.add_route(name, route)


def _typed_handler(core: Core, handler: Callable[..., Any]) -> Any:
    async def handle(request: Request) -> Wire:
        result = await handler(request.typed_params, Context(request, core))
        try:
            return core.checked(request, result)
        except InvalidValueError as error:
            raise unusable_result(error) from None

    return handle


def custom_route(core: Core, name: str, function: Callable[..., Any]) -> Route:
    """The members of `params` are the function's arguments, as with a tool."""
    known = core.protocol.methods.get(name)
    if known is not None and known.is_request:
        raise DefinitionError(f"{name} is a method of the protocol: override it in a ServerSkeleton")
    served = Function(core, function)
    if served.signature.questions:
        raise DefinitionError(f"{name} cannot use Ask: only tools, prompts and resources can ask the user")

    async def handle(request: Request) -> Wire:
        try:
            values = served.bind({key: value for key, value in request.params.items() if key != "_meta"})
        except InvalidValueError as error:
            raise InvalidParamsError(f"Invalid params: {error}") from None
        result = await served.call(request, values)
        try:
            data = result.to_wire() if core.protocol.kind_of(type(result)) else as_data(result)
            if isinstance(data, dict) and not isinstance(data.get("_meta", data), dict):
                raise InvalidValueError("_meta must be an object")
        except InvalidValueError as error:
            raise unusable_result(error) from None
        return data if isinstance(data, dict) else {} if data is None else {"result": data}

    return Route(handle, None)
