"""Checks messages against the untouched official schemas, with a validator that mcploom does not use."""

import json
import os
from functools import cache

from jsonschema import validators
from jsonschema.exceptions import best_match

from tests.support import needs

REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28")
_CAN_CHECK = os.environ.get("CI") == "true" or (needs.ROOT.parent / "shared" / "spec").exists()


class OfficialSchema:
    def __init__(self, document):
        self.document = document
        self.section = "$defs" if "$defs" in document else "definitions"
        self.definitions = document[self.section]
        self.root = validators.validator_for(document)(document)
        self.messages = {}
        for name in sorted(self.definitions, key=len, reverse=True):
            method = self.definitions[name].get("properties", {}).get("method", {}).get("const")
            if method and name not in ("ClientNotification", "ServerNotification"):
                self.messages[method] = name

    def check(self, name, value):
        validator = self.root.evolve(schema={"$ref": f"#/{self.section}/{name}"})
        if error := best_match(validator.iter_errors(value)):
            raise AssertionError(f"Not a valid {name} at {error.json_path}: {error.message}\n{value}")

    def result_type(self, method, result):
        if result.get("resultType") == "input_required":
            return "InputRequiredResult"
        name = self.messages.get(method, "").removesuffix("Request") + "Result"
        is_complete = result.get("resultType", "complete") == "complete"
        return name if is_complete and name in self.definitions else "Result"

    def check_message(self, message, method=None):
        self.check("JSONRPCMessage", message)
        for each in message if isinstance(message, list) else [message]:
            if "method" in each:
                assert each["method"] in self.messages, f"This revision has no {each['method']}"
                self.check(self.messages[each["method"]], each)
            elif "result" in each:
                self.check(self.result_type(method, each["result"]), each["result"])
            elif name := self.error_type(each["error"]["code"]):
                self.check(name, each)

    def error_type(self, code):
        for name, definition in self.definitions.items():
            for part in definition.get("properties", {}).get("error", {}).get("allOf", ()):
                if part.get("properties", {}).get("code", {}).get("const") == code:
                    return name
        return None


@cache
def official(revision):
    return OfficialSchema(json.loads(needs.shared("spec", f"{revision}.json").read_bytes()))


def check_message(revision, message, method=None):
    """Raises AssertionError unless `message` is valid. For a response, `method` is that of its request.

    Outside CI, a checkout without the schemas leaves this check out, so that the rest of the test still runs.
    """
    if _CAN_CHECK:
        official(revision).check_message(message, method)
