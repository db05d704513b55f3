"""Properties of sampling and packing."""

import collections

import helpers
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robust_jax.input_pipeline import blocks, shapes
from robust_jax.input_pipeline.encoded import Encoded, Ragged
from robust_jax.input_pipeline.packing import Packer
from robust_jax.input_pipeline.sampling import Sampler, deal_slots

layouts = st.sampled_from(["packed", "padded", "flat"])
seeds = st.integers(0, 2**32 - 1)
sequences = st.lists(st.integers(1, 99), min_size=1, max_size=20)


@given(st.integers(1, 60), st.integers(1, 20), seeds)
def test_an_epoch_holds_each_example_once(size, batch, seed):
    drawn = Sampler(np.zeros(size, int), batch, 1).draw(seed, np.arange(2 * size)).ravel()
    assert sorted(drawn[:size]) == sorted(drawn[size : 2 * size]) == list(range(size))


@given(st.lists(st.integers(1, 30), min_size=2, max_size=9), st.integers(9, 40), seeds, st.data())
def test_balanced_batches_share_equally_and_depend_only_on_the_step(sizes, batch, seed, data):
    groups, count = np.repeat(np.arange(len(sizes)), sizes), data.draw(st.integers(2, len(sizes)))
    sampler = Sampler(groups, batch, count)
    drawn = sampler.draw(seed, np.arange(6))
    np.testing.assert_array_equal(sampler.draw(seed, np.array([4]))[0], drawn[4])
    for examples in drawn:
        shares = collections.Counter(groups[examples]).values()
        assert len(shares) == count
        assert max(shares) - min(shares) <= 1


@given(st.integers(1, 50), st.integers(1, 8), st.integers(1, 4))
def test_each_slot_is_dealt_once(batch, shards, microbatches):
    slots = deal_slots(np.zeros(batch, int), shards, microbatches)
    assert sorted(slots[slots >= 0]) == list(range(batch))


@given(st.lists(st.tuples(sequences, sequences), min_size=1, max_size=30), layouts)
def test_packing_loses_nothing(pairs, layout):
    inputs, targets = (Ragged.of(ids=side) for side in zip(*pairs, strict=True))
    packer = Packer(Encoded(inputs, np.arange(len(pairs)), targets), layout)
    examples = np.array([[*range(len(pairs)), -1]])
    steps = examples[:, None, None, None]
    (shape,) = shapes.assign_shapes(packer, shapes.plan_shapes(packer, steps[..., :1], 3), steps[..., :-1])
    batch = packer.pack(examples[0, :-1], np.arange(len(pairs)), shape)
    for example, pair in enumerate(pairs):
        rows = set()
        for tokens, expected in zip((batch.inputs, batch.targets), pair, strict=True):
            own = tokens.segments == example
            assert tokens.ids[own].tolist() == expected
            assert tokens.positions[own].tolist() == list(range(len(expected)))
            rows |= set(own.nonzero()[0])
        assert len(rows) == 1


def packer_of(lengths, layout):
    lengths = np.asarray(lengths, np.int32)
    return Packer(Encoded(Ragged.from_flat({"ids": np.ones(lengths.sum())}, lengths), np.arange(len(lengths))), layout)


@given(st.lists(st.integers(1, 600), min_size=1, max_size=80), layouts, st.integers(1, 3))
def test_prediction_holds_each_example_once_in_a_shape_that_fits(lengths, layout, shards):
    packer = packer_of(lengths, layout)
    planned = blocks.plan_blocks(packer, shards, tokens=64)
    examples = np.concatenate([one.examples.ravel() for one in planned])
    assert sorted(examples[examples >= 0]) == list(range(len(lengths)))
    packed = (packer.pack(one.examples, one.examples, one.shape) for one in planned)
    assert sum(batch.inputs.ids.sum() for batch in packed) == sum(lengths)


def test_prediction_pads_little_whatever_the_longest_row():
    lengths = [4000, *np.random.default_rng(0).lognormal(4, 0.5, 5000).astype(int) + 1]
    planned = blocks.plan_blocks(packer_of(lengths, "packed"), 1, 2048)
    assert sum(len(one.examples) * one.shape.rows * one.shape.widths[0] for one in planned) < 1.05 * sum(lengths)
    assert planned[-1].shape.widths[0] < 300


@pytest.mark.parametrize("layout", ["packed", "flat"])
def test_shapes_just_fit_and_a_short_environment_gets_fewer_slots(layout):
    generator = np.random.default_rng(0)
    packer = packer_of(np.sort(generator.lognormal(3, 0.6, 3000).astype(int).clip(1, 100)), layout)
    steps = generator.integers(1000, size=(200, 1, 3, 1, 32)) + 1000 * np.arange(3).reshape(3, 1, 1)
    assert shapes.plan_shapes(packer, steps, 4, least_gain=0.9) == [shapes.largest_shape(packer, steps)]
    assigned = shapes.assign_shapes(packer, shapes.plan_shapes(packer, steps, 4), steps)
    slots = sum(sum(one.parts or [one.rows] * 3) * (one.widths[0] if layout == "packed" else 1) for one in assigned)
    assert 1 < slots / packer.lengths(steps).sum() < 1.25


def test_domain_balanced_erm_has_irm_s_batches_and_not_those_of_the_groups(tmp_path):
    def drawn(method):
        changes = {"batch_size": 30, "data.groups": "label*domain", "data.environments": "domain"}
        experiment = helpers.experiment({**helpers.for_method(method, tmp_path), **changes})
        return experiment.trial_trainer().batches.sampler.draw(0, np.arange(5)).tolist()

    assert drawn("irm") == drawn("domain_balanced_erm") != drawn("balanced_erm") == drawn("group_dro")


@pytest.mark.parametrize(("method", "is_balanced"), [("erm", False), ("balanced_erm", True)])
def test_balanced_erm_draws_each_group_equally(method, is_balanced, tmp_path):
    experiment = helpers.experiment({**helpers.for_method(method, tmp_path), "batch_size": 30})
    drawn = experiment.trial_trainer().batches.sampler.draw(0, np.arange(5))
    assert (set(experiment.prepared.train["domain"].iloc[drawn.ravel()].value_counts()) == {50}) == is_balanced
