"""Changes that make types better to use in Python, and leave what they mean on the wire as it is."""

import copy
from collections.abc import Iterable, Mapping

from mcploom_codegen.models import Method
from mcploom_codegen.models.derive import INPUT_REQUIRED
from mcploom_codegen.models.overlays import find
from mcploom_codegen.pipeline import shapes
from mcploom_codegen.pipeline.shapes import OPEN_MAP, Schema, Types, is_object, ref

CAPABILITY = "Capability"
BASE_TYPES: Types = {CAPABILITY: OPEN_MAP}
"""What `_base.py` defines."""


def tailored(types: Types, methods: Iterable[Method], core: Types) -> dict[str, Schema]:
    """A copy of `types` as their classes are declared."""
    own = copy.deepcopy(dict(types))
    known = {**core, **own}
    results = {
        name for method in methods if method.result for name in shapes.objects_in(ref(method.result), known)
    }
    for name in own.keys() & {*results, INPUT_REQUIRED} - {"Result"}:
        # The schema allows any string, with which a malformed result would parse as another kind.
        tag = find(f"{name}.resultType", own)
        if tag and "fallback" in tag:
            own[name]["properties"]["resultType"] = {"type": "string", "const": tag["fallback"]}
    for name in shapes.reachable(("ClientCapabilities", "ServerCapabilities"), own):
        if is_object(own[name]):
            own[name] = shapes.map_children(own[name], lambda field: _as_capability(field, known))
    return own


def _as_capability(field: Schema, types: Types) -> Schema:
    values = shapes.resolve(field, types).get("additionalProperties")
    if values is None or is_object(shapes.resolve(field, types)):
        return field
    if shapes.is_any(shapes.resolve(values, types)):
        return ref(CAPABILITY)
    return {"type": "object", "additionalProperties": _as_capability(values, types)}


def use_plain_dicts(types: dict[str, Schema], subjects: Iterable[str], named: Iterable[str]) -> None:
    """Makes these types and fields free maps, and drops the types that only they used, unless `named`."""
    for subject in subjects:
        name, _, key = subject.partition(".")
        if find(subject, types) is not None and key:
            types[name]["properties"][key] = dict(OPEN_MAP)
        elif name in types and not key:
            types[name] = dict(OPEN_MAP)
    for name in types.keys() - set(shapes.reachable(named, types)):
        del types[name]


def attach(types: dict[str, Schema], attachments: Mapping[str, str], extension: Types) -> list[str]:
    """Gives core types the fields that an extension adds to them, and returns those as subjects."""

    def standalone(schema: Schema, seen: tuple[str, ...] = ()) -> Schema:
        # The core cannot import an extension, so the extension's objects are plain dicts there.
        name = shapes.name_of(schema)
        if name is None or name not in extension:
            return shapes.map_children(schema, lambda child: standalone(child, seen))
        if name in seen:
            return {}
        return dict(OPEN_MAP) if is_object(extension[name]) else standalone(extension[name], (*seen, name))

    added = []
    for target, source in attachments.items():
        fields = types.get(target, {}).get("properties")
        for key, field in extension.get(source, {}).get("properties", {}).items():
            if fields is not None and key not in fields:
                fields[key] = standalone(field)
                added.append(f"{target}.{key}")
    return added
