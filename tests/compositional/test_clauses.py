import itertools
import json
import random

import invented_calls
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robust_jax.compositional import scan
from robust_jax.compositional.clauses import inventory, learning, notation, scorer
from robust_jax.compositional.clauses.evidence import Evidence
from robust_jax.compositional.clauses.parser import ClauseParser
from robust_jax.compositional.copying import Question


def parser_of(pairs):
    return ClauseParser(json.loads(json.dumps(learning.learn(pairs))))


def share_right(parser, pairs):
    answers = parser.answers([source for source, _ in pairs])
    return np.mean([bool(answer) and answer[0] == target for answer, (_, target) in zip(answers, pairs, strict=True)])


@pytest.fixture(scope="module")
def slots():
    return parser_of(invented_calls.pairs("slots", [1, 2], 150, seed=0))


@pytest.mark.parametrize(("name", "order"), [*zip(invented_calls.NOTATIONS, itertools.cycle([sorted, list]))])
def test_five_clauses_with_new_values_follow_from_two(name, order):
    parser = parser_of(invented_calls.pairs(name, [1, 2], 150, 0, order))
    assert share_right(parser, invented_calls.pairs(name, [4, 5], 40, 1, order)) >= 0.95


def test_clauses_that_never_met_are_combined_and_ordered():
    def by_length(slots):
        return sorted(slots, key=lambda slot: ["year", "author", "loan", "topic", "city"].index(slot[0]))

    pairs = invented_calls.pairs("slots", [2], 250, 0, by_length)
    held_out = [pair for pair in pairs if "year :" in pair[1] and "topic :" in pair[1]]
    assert share_right(parser_of([pair for pair in pairs if pair not in held_out]), held_out) == 1


def test_templates_are_listed_with_their_uses(slots):
    targets = [target for _, target in set(invented_calls.pairs("slots", [1, 2], 150, seed=0))]
    texts = ["count", "find", "loan : no", "loan : yes", "author : ", "city : ", "topic : ", "year : "]
    uses = {text + "[value]" * text.endswith(" "): sum(text in target for target in targets) for text in texts}
    assert slots.readable() == uses


def test_a_value_keeps_the_spelling_that_training_gave_it():
    pairs = invented_calls.pairs("slots", [1, 2], 150, seed=0)
    parser = parser_of([*pairs, ("list the books by mc donald?", "find ; author : McDonald")])
    answers = parser.answers(["how many books written by mc donald?", "how many books written by mc zuko?"])
    assert [text for text, _ in answers] == ["count ; author : McDonald", "count ; author : Mc Zuko"]


def test_a_head_decides_which_clauses_may_follow():
    pairs = invented_calls.pairs("keywords", [1, 2], 200, seed=0)
    renamed = [(s, " ".join(w + "2" * (w in invented_calls.KEYS) for w in t.split())) for s, t in pairs]
    mixed = [other if pair[1].startswith("find") else pair for pair, other in zip(pairs, renamed, strict=True)]
    source = "list the books please" + " now" * 6 + " published in 1800?"
    answers = parser_of(mixed).answers([source, source.replace("list the", "how many")])
    assert ["year2 1800" in text for text, _ in answers] == [True, False]


def test_an_order_that_is_random_lowers_the_probability(slots):
    draw, source = random.Random(0), ["list the books by zuzuko about mimiba?"]
    unsure = parser_of(invented_calls.pairs("slots", [2], 150, 0, lambda own: draw.sample(own, 2)))
    assert slots.answers(source)[0][1] > 0.8 > unsure.answers(source)[0][1] > 0.3


def test_learning_ignores_repeats_and_the_order_of_rows():
    pairs = invented_calls.pairs("query", [1, 2], 60, seed=0)
    assert learning.learn(pairs) == learning.learn(2 * pairs[::-1]) is not None


def test_other_notations_are_turned_down():
    draw = random.Random(0)
    noise = [" ".join(draw.choices("abcdefgh", k=6)) for _ in range(200)]
    nested = [(f"{a} of {b} in v{i}", f"{a} ( {b} ( v{i} ) , {a} ( all ) )") for i, (a, _, b, *_) in enumerate(noise)]
    commands = list(scan.commands()[["source", "target"]][::50].itertuples(index=False))
    for pairs in ([], [("a", ""), ("", "b")], list(itertools.pairwise(noise)), nested, commands):
        assert learning.learn(pairs) is None


def test_empty_and_overlong_sources_get_no_answer(slots):
    answers = slots.answers(["", "?!", "list the books by " + "zu " * 100, "list the books from the year 1999?"])
    assert [answer and answer[0] for answer in answers] == [None, None, None, "find ; year : 1999"]


@given(st.lists(st.sampled_from(["by", "about", "books", "zu", "1999", "é", "東京", "'", "(", "\n"]), max_size=30))
def test_any_answer_has_one_head_and_a_probability(slots, words):
    for text, probability in filter(None, slots.answers([" ".join(words)])):
        assert 0 <= probability <= 1
        assert [clause in ("count", "find") for clause in text.split(" ; ")].count(True) == 1


@pytest.mark.parametrize(
    ("question", "value"),
    [("東京の天気", "東京"), ("อากาศที่ภูเก็ตวันนี้", "ภูเก็ต"), ("दिल्ली का मौसम", "दिल्ली"), ("rain in New York?", "New York")],
)
def test_a_value_is_copied_whole_in_any_script(question, value):
    asked = Question(question)
    assert [asked.run(*mention) for mention in asked.mentions(value)] == [value]


@pytest.fixture(scope="module")
def small_model():
    known = inventory.learn(notation.read(invented_calls.pairs("slots", [1, 2], 60, seed=0)))
    questions = [Question("books by zu , on loan"), Question("about zu")]
    evidence = Evidence(3 * questions, {"by", "zu"}, lambda row, key: ())
    model, generator = scorer.Scorer(known, evidence), np.random.default_rng(0)
    return known, evidence, model, [generator.normal(0, 0.1, shape) for shape in model.shapes]


def test_the_total_odds_are_the_sum_over_all_sets_of_clauses(small_model):
    known, evidence, model, weights = small_model
    odds, copiers = model.odds(weights), len(known.afters)
    of_runs = dict(zip(evidence.runs[0], odds.of_runs @ odds.shares[0, :copiers], strict=False))
    sets = (runs for size in range(6) for runs in itertools.combinations(of_runs, size))
    disjoint = [runs for runs in sets if all(a[1] < b[0] for a, b in itertools.pairwise(runs))]
    anchored = odds.of_words[:6].sum(axis=0) * odds.shares[0, copiers:]
    count, find, no, yes = anchored
    expected = sum(np.prod([of_runs[run] for run in runs]) for runs in disjoint) * (count + find) * (1 + no + yes)
    assert model.log_totals(odds)[0] == pytest.approx(np.log(expected), rel=1e-5)


def test_the_gradient_is_that_of_the_loss(small_model):
    known, evidence, model, weights = small_model
    present = np.tile([text in ("author : ", "find", "loan : no") for text in known.befores], (6, 1))
    mentions = np.outer(evidence.bounds.sum(axis=1) % 2 == 0, present[0, : len(known.afters)])
    gold, generator = scorer.Gold(present, np.ones_like(present), mentions), np.random.default_rng(1)
    for block, gradient in enumerate(model.loss(weights, gold)[1]):
        step = generator.normal(0, 1e-3, gradient.shape)
        up, down = ([w + way * step if i == block else w for i, w in enumerate(weights)] for way in (1, -1))
        change = (model.loss(up, gold)[0] - model.loss(down, gold)[0]) / 2
        assert change == pytest.approx((gradient * step).sum(), rel=0.01)
