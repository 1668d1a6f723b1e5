"""The verdicts on random schemas, against an independent validator."""

import random

import pytest
from jsonschema import Draft202012Validator

from tests.diff.schemas import mutate, opened, random_document, random_value, respell
from tests.diff.support import breaks_input, breaks_output


def witness(rng, accepting, refusing):
    accepts, also = Draft202012Validator(accepting).is_valid, Draft202012Validator(refusing).is_valid
    values = (random_value(rng, accepting, accepting) for _ in range(20))
    return next((value for value in values if accepts(value) and not also(value)), None)


@pytest.mark.parametrize("batch", range(4))
def test_a_value_that_one_side_refuses_means_a_break(batch):
    witnessed = spared = 0
    for seed in range(batch * 200, (batch + 1) * 200):
        rng = random.Random(seed)
        old = random_document(rng)
        new = mutate(rng, mutate(rng, old) if seed % 3 == 0 else old)
        new = respell(rng, new) if seed % 4 == 0 else new
        if batch % 2:
            old, new = opened(old), opened(new)
        for breaks, sender, receiver in ((breaks_input, old, new), (breaks_output, new, old)):
            value, verdict = witness(rng, sender, receiver), breaks(old, new)
            assert verdict or value is None, f"seed {seed}: {breaks.__name__} misses {value}"
            witnessed += value is not None
            spared += not verdict
    assert witnessed > 50, "the mutations are too tame to show anything"
    assert spared > 100, "calling everything breaking is sound, and useless"


@pytest.mark.parametrize("batch", range(2))
def test_a_respelling_breaks_nobody(batch):
    for seed in range(batch * 150, (batch + 1) * 150):
        rng = random.Random(seed)
        old = opened(random_document(rng)) if batch else random_document(rng)
        for new in (old, respell(rng, old), respell(rng, respell(rng, old))):
            assert not breaks_input(old, new), f"seed {seed}"
            assert not breaks_output(old, new), f"seed {seed}"
