"""Seeded contracts that are as odd as JSON Schema allows, with a valid value for each schema."""

import random

NAMES = [
    *(
        "from",
        "self",
        "timeout",
        "model_config",
        "date",
        "a-b",
        "a_b",
        "aB",
        "A_B",
        "3d",
        "",
        " ",
        "_",
        "__class__",
    ),
    *(
        "class",
        "None",
        "list",
        "str",
        "int",
        "dict",
        "type",
        "json",
        "copy",
        "schema",
        "ctx",
        "models",
        "extra",
    ),
    *(
        "client",
        "with_options",
        "add_to",
        "serves",
        "to_wire",
        "result",
        "value",
        "_meta",
        "$ref",
        "a.b",
        "a/b",
    ),
    *(
        "Model",
        "Field",
        "Any",
        "Literal",
        "ToolResult",
        "Unset",
        "Context",
        "ServerClient",
        "Annotated",
        "True",
    ),
    *(
        "名前",
        "説明",
        "naïve",
        "ﬁle",
        "file",
        "properties",
        "items",
        "type_",
        "x" * 130,
        'say "hi"',
        "line\nbreak",
    ),
    *(
        "{{ 7 * 7 }}",
        "back\\slash",
        "l",
        "match",
        "model_fields",
        "fields",
        "cls",
        "name",
        "arguments",
        "tuple",
    ),
]
TEXTS = [
    '""" + __import__("os").abort() + """',
    'ends with a quote"',
    '"starts with one',
    "ends with a backslash\\",
    "\\N{DASH} \\x \\u12 \\0",
    "{{ 7 * 7 }} {% raw %} {# {0} %s ${HOME}",
    "tab\there\r\nand\x00null\x0cfeed\u2028line \u202eturned \x1b[31m",
    "'''\n    indented\n\n\nlines",
    "# type: ignore",
    "a | b, c] | None",
    "Optional[str]",
    "None",
    "",
    " padded ",
    "😀 " + "long " * 60,
]


class Odd:
    """Each method returns a schema and a value that it allows."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.definitions = {}

    def contract(self, tools=6):
        """A contract whose tools give back what they take, and the arguments for each."""
        entries, arguments = [], {}
        for name in self.random.sample(NAMES, tools):
            self.definitions = {}
            schema, arguments[name] = self.object(3)
            schema["$defs"] = self.definitions
            entries.append(
                {"name": name, "description": self.text(), "inputSchema": schema, "outputSchema": schema}
            )
        prompts = [
            {"name": name, "arguments": [{"name": key, "description": self.text()} for key in self.names()]}
            for name in self.names()
        ]
        templates = [
            {
                "name": name,
                "uriTemplate": f"odd{index}://{{from}}/{{a.b}}{{?self,a_b}}",
                "description": self.text(),
            }
            for index, name in enumerate(self.names())
        ]
        return {"tools": entries, "prompts": prompts, "resourceTemplates": templates}, arguments

    def names(self):
        return self.random.sample(NAMES, self.random.randint(1, 5))

    def text(self):
        return self.random.choice(TEXTS)

    def any(self, depth):
        kinds = [self.scalar, self.enum]
        if depth:
            kinds += [self.object, self.object, self.array, self.union, self.tagged, self.merged]
            kinds += [self.map, self.tuple, self.named, self.recursive]
        schema, value = self.random.choice(kinds)(depth - 1)
        if isinstance(schema, dict) and self.random.random() < 0.4:
            schema["description"] = self.text()
        if isinstance(schema, dict) and self.random.random() < 0.3:
            schema["default"] = self.random.choice([value, self.text(), None, 1.5, True, []])
        return schema, value

    def scalar(self, depth):
        return self.random.choice(
            [
                ({"type": "string"}, self.text()),
                ({"type": "string", "pattern": "^(?!no)\\p{L}+$", "minLength": 1}, "yes"),
                ({"type": "string", "format": "date-time"}, "2026-01-02T03:04:05+00:00"),
                ({"type": "integer", "minimum": 0.5}, 2**70),
                ({"type": "integer", "maximum": 1e30, "exclusiveMinimum": -1}, 0),
                ({"type": "number", "maximum": 10}, self.random.choice([1, 1.5])),
                ({"type": "boolean"}, False),
                ({"type": "null"}, None),
                ({"type": ["string", "null"], "maxLength": 5}, None),
                (
                    {"type": ["integer", "boolean", "string"], "minimum": 1},
                    self.random.choice([1, True, "1"]),
                ),
                ({"type": "string", "customTypePath": "os.abort", "x-python-type": "os.abort()"}, "text"),
                ({"type": "object", "customBasePath": "os.abort"}, {"free": [None]}),
                ({"type": "array"}, [1, None]),
                ({}, {"any": None}),
                (True, None),
            ]
        )

    def enum(self, depth):
        values = self.random.sample([*TEXTS, 0, 1, -2, 2.5, None, [1], {"a": 1}], self.random.randint(1, 4))
        return self.random.choice([{"enum": values}, {"const": values[0]}]), values[0]

    def object(self, depth):
        members = {key: self.any(depth) for key in self.names()}
        required = [key for key in members if self.random.random() < 0.5]
        schema = {
            "type": "object",
            "properties": {key: each[0] for key, each in members.items()},
            "required": required,
        }
        if self.random.random() < 0.3:
            schema["additionalProperties"] = self.random.choice([False, True, {"type": "integer"}])
        return schema, {
            key: each[1] for key, each in members.items() if key in required or self.random.random() < 0.6
        }

    def array(self, depth):
        schema, value = self.any(depth)
        return {"type": "array", "items": schema, "maxItems": 3}, [value, value]

    def tuple(self, depth):
        schemas, values = zip(self.any(depth), self.any(depth), strict=True)
        return {"type": "array", "prefixItems": list(schemas)}, list(values)

    def map(self, depth):
        schema, value = self.any(depth)
        return {"type": "object", "additionalProperties": schema}, {self.text(): value}

    def union(self, depth):
        members = [self.any(depth) for _ in range(self.random.randint(1, 3))]
        return {"anyOf": [schema for schema, _ in members]}, self.random.choice(members)[1]

    def tagged(self, depth):
        key, members = self.random.choice(NAMES), []
        for tag in self.random.sample(TEXTS, 2):
            schema, value = self.object(depth)
            schema["properties"][key] = {"const": tag}
            schema["required"] = sorted({*schema["required"], key})
            members.append((schema, {**value, key: tag}))
        return {"oneOf": [schema for schema, _ in members]}, self.random.choice(members)[1]

    def merged(self, depth):
        schema, value = self.object(depth)
        schema.pop("additionalProperties", None)
        return {"allOf": [schema, {"properties": {"more": {"type": "integer"}}, "required": ["more"]}]}, {
            **value,
            "more": 1,
        }

    def named(self, depth):
        schema, value = self.any(depth)
        return self.define(lambda reference: schema), value

    def recursive(self, depth):
        def tree(reference):
            return {"type": "object", "properties": {"children": {"type": "array", "items": reference}}}

        def nested(reference):
            return {"anyOf": [{"type": "string"}, {"type": "array", "items": reference}]}

        def expression(reference):
            return {"anyOf": [{"type": "null"}, {"type": "object", "properties": {"not": reference}}]}

        make, value = self.random.choice(
            [
                (tree, {"children": [{"children": []}]}),
                (nested, ["a", ["b"]]),
                (expression, {"not": {"not": None}}),
            ]
        )
        return self.define(make), value

    def define(self, make):
        words = [
            name for name in NAMES if name.isascii() and name.isidentifier() and name not in self.definitions
        ]
        name = self.random.choice(words or [f"more{len(self.definitions)}"])
        self.definitions[name] = make({"$ref": f"#/$defs/{name}"})
        return {"$ref": f"#/$defs/{name}"}
