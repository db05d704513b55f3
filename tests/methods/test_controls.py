"""Every method has a positive control, and the quick ones run here, with one seed."""

import json

import controls
import pytest
from control_list import CONTROLS

from robust_jax.datasets.catalogue import CATALOGUE
from robust_jax.methods.shared.registry import METHODS

QUICK = ["balanced_erm", "subsample", "dfr", "group_dro", "product_of_experts", "irm", "jtt", "lff"]


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    before = dict(CATALOGUE)
    yield controls.Runner(tmp_path_factory.mktemp("controls"), seeds=(0,))
    for name in CATALOGUE.keys() - before:
        del CATALOGUE[name]


def test_every_method_has_a_control_and_a_stored_result():
    assert set(METHODS) - {"erm"} == set(CONTROLS) == set(json.loads(controls.STORED.read_text()))


def test_the_page_is_what_the_stored_results_give():
    assert controls.rebuilt() == controls.PAGE.read_text()


@pytest.mark.parametrize(
    ("erm", "method", "damaged", "expected"),
    [
        (0.6, [0.9, 0.8], [0.65, 0.6], "passed"),
        (0.6, [0.9, 0.59], [0.6, 0.6], "missed"),
        (0.6, [0.61, 0.61], [0.6, 0.6], "missed"),
        (0.1, [0.5, 0.5], [0.1, 0.1], "missed"),
        (0.6, [0.9, 0.9], [0.8, 0.8], "gains even when damaged"),
    ],
)
def test_a_verdict_needs_every_seed_a_margin_and_more_than_chance(erm, method, damaged, expected):
    scores = {"erm": [erm] * 2, "damaged_erm": [erm] * 2, "method": method, "defaults": method, "damaged": damaged}
    assert controls.verdict("irm", scores) == expected


@pytest.mark.parametrize("method", QUICK)
def test_it_beats_erm_until_what_it_relies_on_is_damaged(method, runner):
    scores = runner.scores(method)
    assert controls.verdict(method, scores) == "passed", scores
