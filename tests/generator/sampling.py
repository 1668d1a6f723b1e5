"""Random values that fit a JSON Schema of the kind that MCP and pydantic write."""

WORDS = ["", "a", "Zoë", "file:///a b", "null", "aGk="]


def sample(schema, definitions, rng, depth=0):
    def child(part):
        return sample(part, definitions, rng, depth + 1)

    schema = {} if schema is True else schema
    if "$ref" in schema:
        return sample(definitions[schema["$ref"].rpartition("/")[2]], definitions, rng, depth)
    if "const" in schema:
        return schema["const"]
    if "enum" in schema:
        return rng.choice(schema["enum"])
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        return child(rng.choice(branches))
    if "allOf" in schema:
        parts = [child(part) for part in schema["allOf"]]
        is_object = all(isinstance(part, dict) for part in parts)
        return {key: value for part in parts for key, value in part.items()} if is_object else parts[0]
    kind = schema.get("type", ["string", "integer", "boolean", "array", "object"])
    count = rng.randrange(3) if depth < 12 and "type" in schema else 0
    match rng.choice(kind) if isinstance(kind, list) else kind:
        case "object" if schema.get("properties"):
            fields, required = schema["properties"], schema.get("required", ())
            return {
                key: child(field) for key, field in fields.items() if key in required or rng.random() < 0.5
            }
        case "object":
            rest = schema.get("additionalProperties", {})
            return {f"x-{index}": child(rest) for index in range(count if rest is not False else 0)}
        case "array":
            return [child(schema.get("items", {})) for _ in range(count)]
        case "string":
            return rng.choice(WORDS)
        case "integer" | "number":
            return rng.choice([0, 1])
        case "boolean":
            return rng.random() < 0.5
    return None


def contains(whole, part):
    """Whether `whole` is `part`, but for fields that were added to its objects."""
    if isinstance(part, dict):
        return isinstance(whole, dict) and all(
            key in whole and contains(whole[key], part[key]) for key in part
        )
    if isinstance(part, list):
        return isinstance(whole, list) and len(whole) == len(part) and all(map(contains, whole, part))
    return type(whole) is type(part) and whole == part
