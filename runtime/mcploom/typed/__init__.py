"""What the code from `mcploom client` and `mcploom new --from` runs on."""

from mcploom.typed.client import SyncTypedClient, ToolResult, TypedClient
from mcploom.typed.handlers import ContractHandlers, PromptReply, ResourceReply, ToolReply, serves
from mcploom.typed.values import UNSET, Unset

__all__ = [
    "UNSET",
    "ContractHandlers",
    "PromptReply",
    "ResourceReply",
    "SyncTypedClient",
    "ToolReply",
    "ToolResult",
    "TypedClient",
    "Unset",
    "serves",
]
