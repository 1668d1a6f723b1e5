"""A schema ties a request to its result by name. Where a rename has cut the tie, another model shows it."""

from dataclasses import replace

from mcploom_codegen.pipeline import shapes

from .derive import INPUT_REQUIRED, fields_of, with_result
from .model import Method, Model

_COMMON_FIELDS = {"_meta", "resultType"}
LEAST_LIKENESS = 0.5


def with_results_traced(model: Model, other: Model) -> Model:
    methods = dict(model.methods)
    for name, method in model.methods.items():
        known = other.methods.get(name)
        if known and known.result and method.result:
            traced = with_result(method, _result(method.result, known.result, model, other), model.types)
            asks = traced.needs_input or (known.needs_input and _may_ask(traced, model, other))
            assumed = [each for each in method.assumed if each != "result" or traced.result == method.result]
            methods[name] = replace(traced, needs_input=asks, assumed=assumed)
    return replace(model, methods=methods)


def _result(found: str, known: str, model: Model, other: Model) -> str:
    """In place of a result that is nothing like the `known` one: the spare type that is most like it."""
    wanted = own_fields(known, other)
    if found == known or not wanted or likeness(own_fields(found, model), wanted) >= LEAST_LIKENESS:
        return found
    in_use = {name for method in model.methods.values() for name in (method.params, method.result)}
    spare = (model.types.keys() - other.types.keys() - in_use) | (model.types.keys() & {known})
    scores = {name: likeness(own_fields(name, model), wanted) for name in sorted(spare)}
    best = max(scores, key=lambda name: (name == known, scores[name]), default=None)
    return best if best and scores[best] >= LEAST_LIKENESS else found


def _may_ask(method: Method, model: Model, other: Model) -> bool:
    """Whether some response holds either the method's result or one that asks for input."""
    asking = own_fields(INPUT_REQUIRED, other)
    for schema in filter(shapes.is_object, model.types.values()):
        members = shapes.objects_in(schema["properties"].get("result", {}), model.types)
        if method.result in members and any(
            likeness(own_fields(name, model), asking) >= LEAST_LIKENESS for name in members
        ):
            return True
    return False


def own_fields(name: str, model: Model) -> set[str]:
    return fields_of(name, model.types).keys() - _COMMON_FIELDS if name in model.types else set()


def likeness(one: set[str], other: set[str]) -> float:
    return len(one & other) / max(len(one | other), 1)
