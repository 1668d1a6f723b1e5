"""A TARGET on the command line: what it names, and how to load it, reach it or get its contract."""

from mcploom_codegen.targets.connecting import connect, contract_of, endpoint_of, fetch_contract
from mcploom_codegen.targets.loading import PythonTarget
from mcploom_codegen.targets.parsing import (
    CommandTarget,
    ConfigTarget,
    ContractTarget,
    LeadingTargetCommand,
    Target,
    TargetCommand,
    UrlTarget,
    parse_target,
    python_target,
)

__all__ = [
    "CommandTarget",
    "ConfigTarget",
    "ContractTarget",
    "LeadingTargetCommand",
    "PythonTarget",
    "Target",
    "TargetCommand",
    "UrlTarget",
    "connect",
    "contract_of",
    "endpoint_of",
    "fetch_contract",
    "parse_target",
    "python_target",
]
