"""What to do about a change, at each kind of use."""

from typing import Literal

from mcploom_codegen.diff.report import Change

Role = Literal["passes", "omits", "reads", "uses"]
NEEDED = ("required-field-added", "field-required")

_BY_RULE = {
    "deprecated": "plan to do without it",
    "method-removed": "stop using it, or use it only with peers on an older revision",
    "method-embedded": "a server can ask only while it handles a call",
    "method-direction-changed": "check that your side may still send it",
    "method-input-added": "a client has to answer input requests, as with on_elicit",
    "method-capability-needed": "make sure that the capability is advertised",
    "definition-removed": "use another type, or use it only with peers on an older revision",
    "error-removed": "stop raising it, and expect it only from peers on an older revision",
    "error-code-changed": "check code that compares the number",
    "annotation-changed": "check that it may still be called without approval, or repeated",
    "execution-changed": "check whether this call asks for a task",
    "template-changed": "build the URI from the new template",
    "mime-type-changed": "check the code that reads its contents",
    "output-removed": "read its content instead",
}
_WHEN_REMOVED = {"passes": "stop passing it", "reads": "stop reading it", "uses": "do without it"}
_OTHERWISE = {
    "passes": "check the value that you pass",
    "omits": "pass it",
    "reads": "make sure that this code handles that",
    "uses": "check this use",
}


def advise(change: Change, role: Role, action: str = "") -> str:
    if change.rule in ("field-removed", "capability-removed"):
        action = action or _WHEN_REMOVED[role]
    elif change.rule == "default-changed" and role == "omits":
        action = "pass the old value to keep the old behaviour"
    elif change.rule in ("tool-removed", "prompt-removed", "resource-removed", "template-removed"):
        action = action or "remove this call or replace it"
    return f"{change.message}; {action or _BY_RULE.get(change.rule) or _OTHERWISE[role]}"


def matters(change: Change) -> bool:
    return bool(change.breaks) or change.rule in ("deprecated", "definition-removed")
