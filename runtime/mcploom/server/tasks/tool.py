"""A tool that goes on as a task."""

from typing import TYPE_CHECKING, Any

from mcploom.errors import DefinitionError
from mcploom.jsonrpc import Wire
from mcploom.server.features.tools import Tool, ToolOptions
from mcploom.server.request import Request, missing_capability
from mcploom.server.tasks.tasks import CAPABILITY

if TYPE_CHECKING:
    from mcploom.server.core import Core


class TaskTool(Tool):
    def __init__(self, core: "Core", function: Any, name: str | None, options: ToolOptions) -> None:
        super().__init__(core, function, name, options)
        self.task = options["task"]
        if self.task not in (True, "optional", "required"):
            raise DefinitionError(f'task= takes True, "optional" or "required", not {self.task!r}')

    async def serve(self, request: Request, arguments: Wire) -> Wire:
        if self.task == "required" and not _takes_tasks(request):
            raise missing_capability(CAPABILITY)
        return await super().serve(request, arguments)

    async def run(self, request: Request, values: Wire) -> Wire:
        run = super().run
        if not _takes_tasks(request):
            return await run(request, values)
        return await request.service.tasks.start(request, lambda detached: run(detached, dict(values)))


def _takes_tasks(request: Request) -> bool:
    # In the handshake revisions, the same method names mean an older design.
    return request.session is None and request.supports(CAPABILITY)
