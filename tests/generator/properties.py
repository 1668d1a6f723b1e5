"""What must hold for any generated package, checked on random messages against an official schema."""

import copy
import random
from collections import Counter
from functools import cache
from importlib import import_module

from pydantic import TypeAdapter

from tests.generator.sampling import contains, sample


def check_inbound(package, name, schema, rounds):
    """Whatever the revision's schema allows is read into the merged types, and nothing of it is lost."""
    rng = random.Random(name)
    for method in package.revision(name).methods.values():
        message = schema.definitions[schema.messages[method.name]]
        parts = [(message["properties"].get("params", {"type": "object"}), method.parse_params)]
        if method.is_request:
            parts.append((schema.definitions[schema.result_type(method.name, {})], method.parse_result))
        for part, parse in parts * rounds:
            wire = sample(part, schema.definitions, rng)
            if "resultType" in wire:
                wire["resultType"] = "complete"
            assert contains(parse(wire).to_wire(), wire), (method.name, wire)


def check_outbound(package, name, schema, rounds):
    """Whatever the merged types can say becomes valid for the revision, or is refused. Counts both."""
    rng = random.Random(name)
    revision, errors = package.revision(name), import_module(f"{package.__name__}.errors")
    outcomes = Counter()
    for method in revision.methods.values():
        results = [method.result, method.other_results.get("input_required")]
        for path in [method.params, *filter(None, results)] * rounds:
            is_params = path == method.params
            wire = _merged_value(
                package, path, rng, method.parse_params if is_params else method.parse_result
            )
            before = copy.deepcopy(wire)
            try:
                sent = (revision.project_params if is_params else revision.project_result)(method.name, wire)
            except errors.ProjectionError as error:
                assert name in str(error) and method.name in str(error)
                outcomes[method.name] += 1
                continue
            assert wire == before
            outcomes["sent"] += 1
            if is_params:
                message = {"jsonrpc": "2.0", "id": 1, "method": method.name, "params": sent}
                schema.check(schema.messages[method.name], message)
            else:
                schema.check(schema.result_type(method.name, sent), sent)
    return outcomes


def _merged_value(package, path, rng, parse):
    schema = _json_schema(package, path)
    wire = sample(schema, schema.get("$defs", {}), rng)
    if path.endswith("Result") and not path.endswith("InputRequiredResult"):
        wire["resultType"] = "complete"
    elif path.endswith("InputRequiredResult"):
        wire["resultType"] = "input_required"
    return parse(wire).to_wire()


@cache
def _json_schema(package, path):
    module, _, name = path.rpartition(".")
    schema = TypeAdapter(getattr(import_module(f"{package.__name__}.{module}"), name)).json_schema()
    for definition in (schema, *schema.get("$defs", {}).values()):
        # A tag has a default, and a tagged union needs it all the same.
        tags = [key for key, field in definition.get("properties", {}).items() if "const" in field]
        definition["required"] = [*definition.get("required", ()), *tags]
    return schema
