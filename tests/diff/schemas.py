"""Random schemas, values for them, mutations and respellings."""

import json

NAMES = ["a", "b", "c", "kind"]
SCALARS = [None, True, False, -1, 0, 1, 2, 3, 4, 6, 10, 0.5, 2.5, "", "a", "b", "ab", "abc", "ba", "1234"]
BOUNDS = {
    "string": ["minLength", "maxLength"],
    "array": ["minItems", "maxItems"],
    "object": ["minProperties", "maxProperties"],
    "number": ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"],
}
BOUNDS["integer"] = BOUNDS["number"]


def random_schema(rng, depth=3, refs=True):
    def inner(refs=refs):
        return random_schema(rng, depth - 1, refs)

    kinds = ["string", "integer", "number", "boolean", "null", "enum", "const", "types", "any"] + [
        "ref"
    ] * refs
    if depth > 0:
        kinds += ["object"] * 5 + [
            "array",
            "array",
            "tuple",
            "map",
            "anyOf",
            "oneOf",
            "allOf",
            "tagged",
            "not",
            "if",
        ]
    match kind := rng.choice(kinds):
        case "any":
            return {}
        case "ref":
            return {"$ref": f"#/$defs/{rng.choice('XY')}"}
        case "enum":
            return {"enum": rng.sample([*SCALARS, [1], {"a": 1}], rng.randint(1, 4))}
        case "const":
            return {"const": rng.choice(SCALARS)}
        case "types":
            return {"type": rng.sample(["string", "integer", "number", "null", "boolean"], 2)}
        case "anyOf" | "oneOf" | "allOf":
            return {kind: [inner() for _ in range(rng.randint(1, 3))]}
        case "tagged":
            return {
                rng.choice(["anyOf", "oneOf"]): [record(rng, depth - 1, tag) for tag in rng.sample("abc", 2)]
            }
        case "not":
            return {**inner(), "not": inner(refs=False)}
        case "if":
            return {"if": inner(), "then": inner(), "else": inner()}
        case "object":
            return record(rng, depth)
        case "map":
            keys = rng.choice(
                [{}, {"propertyNames": {"maxLength": 1}}, {"patternProperties": {"^a": inner(True)}}]
            )
            schema = {"type": "object", "additionalProperties": inner(True), **keys}
        case "array":
            extra = rng.choice([{}, {}, {"uniqueItems": True}, {"contains": inner(True)}])
            schema = {"type": "array", "items": inner(True), **extra}
        case "tuple":
            schema = {"type": "array", "prefixItems": [inner(True), inner(True)], "items": rng.random() < 0.5}
        case _:
            schema = {"type": kind}
    if rng.random() < 0.5:
        constrain(rng, schema)
    return schema


def record(rng, depth, tag=None):
    """Closed, so that a validator and the diff agree on which fields a sender may use."""
    properties = {name: random_schema(rng, depth - 1) for name in rng.sample(NAMES[:3], rng.randint(1, 3))}
    required = [name for name in properties if rng.random() < 0.3]
    if tag:
        properties["kind"] = {"const": tag}
        required.append("kind")
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def constrain(rng, schema):
    kind = schema.get("type") if isinstance(schema.get("type"), str) else rng.choice(list(BOUNDS))
    if kind == "string" and rng.random() < 0.4:
        schema["pattern"] = rng.choice(["^a", "b$", "^[0-9]+$"])
    elif kind in ("number", "integer") and rng.random() < 0.3:
        schema["multipleOf"] = rng.choice([2, 3, 0.5])
    elif kind == "object" and rng.random() < 0.4:
        schema["dependentRequired"] = {rng.choice(NAMES): [rng.choice(NAMES)]}
    elif kind in BOUNDS:
        schema[rng.choice(BOUNDS[kind])] = rng.randint(0, 4)


def random_document(rng):
    root = {"type": "object", "properties": {"v": random_schema(rng)}, "required": ["v"]}
    return {**root, "$defs": {"X": record(rng, 2), "Y": record(rng, 2, "a")}}


def subschemas(schema):
    if isinstance(schema, dict):
        yield schema
        for key, value in schema.items():
            if key in ("properties", "$defs", "patternProperties"):
                value = list(value.values())
            if key not in ("enum", "const", "dependentRequired"):
                for member in value if isinstance(value, list) else [value]:
                    yield from subschemas(member)


def opened(document):
    """With records as most servers write them: undeclared fields are allowed, and not sent."""
    document = json.loads(json.dumps(document))
    for node in subschemas(document):
        if "properties" in node and node.get("additionalProperties") is False:
            del node["additionalProperties"]
    return document


def mutate(rng, document):
    document = json.loads(json.dumps(document))
    inner = list(subschemas(document["properties"]["v"]))
    node = rng.choice(inner if rng.random() < 0.8 else list(subschemas(document))[1:])
    is_definition = any(node is definition for definition in document["$defs"].values())
    lists = [key for key in ("enum", "anyOf", "oneOf", "allOf") if key in node]
    action = rng.choice(
        ["replace", "drop", "constrain", "wrap", *lists * 3, *["field"] * 3 * ("properties" in node)]
    )
    if action == "field" or is_definition:
        name = rng.choice(NAMES)
        if rng.random() < 0.4:
            node["required"] = sorted(set(node.get("required", [])) ^ {name})
        elif node["properties"].pop(name, None) is None:
            node["properties"][name] = random_schema(rng, 1)
    elif action in lists:
        if len(node[action]) > 1 and rng.random() < 0.5:
            node[action].pop(rng.randrange(len(node[action])))
        else:
            node[action].append(rng.choice(SCALARS) if action == "enum" else random_schema(rng, 2))
    elif action == "drop" and node:
        del node[rng.choice(list(node))]
    elif action == "constrain":
        constrain(rng, node)
    else:
        other = random_schema(rng, 2)
        wrapped = {rng.choice(["anyOf", "oneOf", "allOf"]): [dict(node), other]}
        node.clear()
        node.update(wrapped if action == "wrap" else other)
    return document


def random_value(rng, schema, document, depth=5):
    """Often, but not always, a value that matches."""

    def inner(member):
        return random_value(rng, member, document, depth - 1)

    if not isinstance(schema, dict) or not schema or depth < 0:
        return rng.choice([*SCALARS, [], [1], ["a", "a"], {}, {"a": 1}])
    if "$ref" in schema:
        return inner(document["$defs"][schema["$ref"].rpartition("/")[2]])
    if "const" in schema or "enum" in schema:
        return rng.choice(schema.get("enum") or [schema.get("const")])
    members = [*schema.get("anyOf", []), *schema.get("oneOf", []), *schema.get("allOf", [])]
    if members := members + [schema[key] for key in ("then", "else") if key in schema]:
        return random_value(rng, rng.choice(members), document, depth)
    if "properties" in schema:
        wanted = schema.get("required", [])
        return {
            n: inner(member)
            for n, member in schema["properties"].items()
            if n in wanted or rng.random() < 0.5
        }
    if schema.get("type") == "object":
        return {
            name: inner(schema.get("additionalProperties")) for name in rng.sample(NAMES, rng.randint(0, 3))
        }
    if schema.get("type") == "array":
        members = [*schema.get("prefixItems", []), *[schema.get("items")] * 4]
        return [inner(member) for member in members[: rng.randint(0, 4)]]
    return rng.choice(SCALARS)


def respell(rng, document):
    """The same meaning in other words."""
    document = json.loads(json.dumps(document))
    definitions = document["$defs"]
    renamed = set(definitions)
    for node in list(subschemas(document))[1:]:
        if "$ref" in node:
            node["$ref"] += "R"
        for key in ("enum", "anyOf", "oneOf", "allOf", "required", "type"):
            if isinstance(node.get(key), list):
                rng.shuffle(node[key])
        if rng.random() < 0.5:
            reword(rng, node, definitions)
    document["$defs"] = {name + "R" * (name in renamed): schema for name, schema in definitions.items()}
    return document


def reword(rng, node, definitions):
    if "const" in node:
        node["enum"] = [node.pop("const")]
    elif list(node) == ["enum"]:
        node["anyOf"] = [{"const": value} for value in node.pop("enum")]
    elif list(node) == ["type"] and isinstance(node["type"], list):
        node["anyOf"] = [{"type": kind} for kind in node.pop("type")]
    elif node == {"type": "boolean"}:
        node["enum"] = [False, True]
    elif node.get("type") == "integer" and "minimum" in node and "exclusiveMinimum" not in node:
        node["exclusiveMinimum"] = node.pop("minimum") - 1
    elif "required" in node and "allOf" not in node and rng.random() < 0.5:
        node["allOf"] = [{"required": node.pop("required")}]
    else:
        inner, name = dict(node), f"Lifted{len(definitions)}"
        node.clear()
        definitions[name] = inner
        node.update(rng.choice([{"$ref": f"#/$defs/{name}"}, {"allOf": [inner, {}]}, {"anyOf": [inner]}]))
