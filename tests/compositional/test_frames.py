"""The graph parser of the COGS family, its notations, and their scores."""

import itertools
import re

import helpers
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import robust_jax
from robust_jax.compositional import cogs_family
from robust_jax.compositional.logical_forms import reformatted_match, semantic_match

_CAT = "cat ( nmod . in = house )"
CONTROLLED = f"hope ( agent = {_CAT} , xcomp = run ( agent = {_CAT} ) )"
# One structure of each kind that SLOG's paper holds out, in words of its training set.
HELD_OUT = {
    "A cat on the table slept .": "sleep ( agent = cat ( nmod . on = * table ) )",
    "A cat in a house hoped to run .": CONTROLLED,
    "Emma gave a girl in a house the cake .": (
        "give ( agent = Emma , recipient = girl ( nmod . in = house ) , theme = * cake )"
    ),
    "The dog that Liam helped ate a cake .": (
        "eat ( agent = * dog ( nmod = help ( agent = Liam , theme = * dog ) ) , theme = cake )"
    ),
    "Emma gave a cake to the boy that slept .": (
        "give ( agent = Emma , theme = cake , recipient = * boy ( nmod = sleep ( agent = * boy ) ) )"
    ),
    "Liam helped the boy that Emma gave a cake to .": (
        "help ( agent = Liam , theme = * boy ( nmod = give ( agent = Emma , theme = cake , recipient = * boy ) ) )"
    ),
    "Who wanted to run ?": "want ( agent = ? , xcomp = run ( agent = ? ) )",
    "What was eaten by Emma ?": "eat ( theme = ? , agent = Emma )",
    "What did Emma give to Liam ?": "give ( agent = Emma , theme = ? , recipient = Liam )",
    "Who did Emma give a cake to ?": "give ( agent = Emma , theme = cake , recipient = ? )",
    "What did a cat on a bed eat ?": "eat ( agent = cat ( nmod . on = bed ) , theme = ? )",
    "What did Emma say that the cat found ?": "say ( agent = Emma , ccomp = find ( agent = * cat , theme = ? ) )",
}


def centre_embedded(depth):
    nouns = ["cat", "dog", "boy", "girl", "baby", "mouse"][: depth + 1]
    form = f"* {nouns[-1]}"
    for noun in reversed(nouns[:-1]):
        form = f"* {noun} ( nmod = help ( agent = {form} , theme = * {noun} ) )"
    return f"Emma liked the {' that the '.join(nouns)} {'helped ' * depth}.", f"like ( agent = Emma , theme = {form} )"


def published(real_data, name):
    return pd.read_csv(
        real_data / f"{name}.tsv.gz", sep="\t", names=["source", "target", "case"], quoting=3, dtype="str"
    )


def test_the_parser_reads_structures_that_slog_holds_out(real_data, tmp_path):
    (folder := tmp_path / "slog/varfree_LF").mkdir(parents=True)
    train = published(real_data, "slog/varfree_LF/train")
    gen = pd.DataFrame([*HELD_OUT.items(), centre_embedded(3), centre_embedded(5)]).assign(case="new")
    files = {"train": train[::6], "dev": train[1:600:6], "test": train[2:600:6], "../gen_varfreeLF": gen}
    for name, rows in files.items():
        rows.to_csv(folder / f"{name}.tsv", sep="\t", header=False, index=False)
    changes = {"data.dir": str(tmp_path), "steps": 300, "optimizer.learning_rate": 0.03, "parallel.devices": 1}
    splits = robust_jax.train(robust_jax.load_config("cogs_graph:slog:varfree", changes), tmp_path / "run")["splits"]
    assert splits["test"]["exact_match"] > 0.95
    assert [row["prediction"] for row in helpers.lines(tmp_path / "run/predictions/gen.jsonl")] == [*gen[1]]
    assert "verb: [agent] _ [theme] to [recipient]" in helpers.record(tmp_path / "run/frames.json")["frames"]
    assert robust_jax.predict(tmp_path / "run", pd.DataFrame({"source": ["cake the ate"]}))["prediction"].tolist() == [
        ""
    ]


@pytest.mark.parametrize(
    ("given_file", "old", "new", "expected_file"),
    [
        ("slog/varfree_LF/dev", "variable_free", "cogs", "slog/cogs_LF/dev"),
        ("slog/cogs_LF/dev", "cogs", "variable_free", "slog/varfree_LF/dev"),
        ("cogs/dev", "cogs", "recogs", "recogs/recogs_positional_index/dev"),
        ("recogs/recogs_v2/dev", "recogs", "cogs", "cogs/dev"),
    ],
)
def test_a_conversion_gives_the_published_file(given_file, old, new, expected_file, real_data):
    converted = cogs_family.converted(published(real_data, given_file), old, new)
    assert converted["target"].tolist() == published(real_data, expected_file)["target"].tolist()


def test_recogs_s_two_numberings_match_only_up_to_renaming(real_data):
    random, positional = (
        published(real_data, f"recogs/recogs_{name}/dev")["target"] for name in ("v2", "positional_index")
    )
    assert all(map(semantic_match, random, positional))
    assert not any(map(semantic_match, random, positional[1:]))
    assert (random == positional).mean() < 0.01


_CONJUNCTS = st.sets(st.tuples(st.sampled_from("pq"), st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=5)


@given(_CONJUNCTS, _CONJUNCTS, st.permutations(range(4)))
def test_semantic_match_agrees_with_trying_every_renaming(ours, other, order):
    def renamed(conjuncts, names):
        return {(name, names[a], names[b]) for name, a, b in conjuncts}

    def form(conjuncts):
        return " AND ".join(f"{name} ( {a} , {b} )" for name, a, b in conjuncts)

    for theirs in (other, renamed(ours, order), renamed(ours, order) - {min(ours)} | {min(other)}):
        expected = any(renamed(ours, names) == theirs for names in itertools.permutations(range(4)))
        assert semantic_match(form(ours), form(theirs)) == expected


def test_two_triangles_are_no_hexagon_and_slog_s_score_sorts_before_it_renumbers():
    def rings(*nexts):
        return " AND ".join(f"on ( {a} , {b} )" for a, b in enumerate(nexts))

    assert not semantic_match(rings(1, 2, 0, 4, 5, 3), rings(1, 2, 3, 4, 5, 0))
    form = "* cat ( x _ 1 ) ; see . agent ( x _ 2 , x _ 1 ) AND dog ( x _ 4 )"
    assert reformatted_match("* cat ( x _ 7 ) ; dog ( x _ 3 ) AND see . agent ( x _ 9 , x _ 7 )", form)
    assert not reformatted_match(form.replace("* cat ( x _ 1 ) ;", "cat ( x _ 1 ) AND"), form)
    twins = "a ( x _ 1 ) AND a ( x _ 2 ) AND b ( x _ {} )"
    assert semantic_match(twins.format(1), twins.format(2))
    assert not reformatted_match(twins.format(1), twins.format(2))


def test_a_controlled_subject_keeps_its_modifiers_in_a_conversion():
    rows = pd.DataFrame({"source": ["A cat in a house hope to run ."], "target": CONTROLLED})
    with_variables = cogs_family.converted(rows, "variable_free", "cogs")
    assert with_variables["target"][0].count("nmod") == 1
    assert "run . agent ( x _ 7 , x _ 1 )" in with_variables["target"][0]
    assert cogs_family.converted(with_variables, "cogs", "variable_free")["target"][0] == CONTROLLED


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        (
            "say ( agent = A , ccomp = eat ( agent = B , theme = * c ) )",
            "say ( ccomp = eat ( theme = * c , agent = B ) , agent = A )",
            True,
        ),
        ("eat(agent=A,theme=b)", "eat ( theme = b , agent = A )", True),
        ("eat ( agent = A , theme = B )", "eat ( theme = A , agent = B )", False),
        ("see ( agent = a ( nmod . in = c ) , theme = b )", "see ( agent = a , theme = b ( nmod . in = c ) )", False),
        ("eat ( agent = A , theme = b", "eat ( agent = A , theme = b )", False),
        ("minus ( f ( x = 1 ) , g ( x = 2 ) )", "minus ( g ( x = 2 ) , f ( x = 1 ) )", False),
        ("LAMBDA a . LAMBDA e . p ( e , a ) AND q ( e )", "LAMBDA a . LAMBDA e . q ( e ) AND p ( e , a )", True),
        ("LAMBDA a . LAMBDA e . p ( e , a )", "LAMBDA e . LAMBDA a . p ( e , a )", False),
        ("SELECT ?x WHERE { ?x a b . ?x c d }", "SELECT ?x WHERE { ?x c d . ?x a b }", True),
    ],
)
def test_semantic_match_is_free_of_order_in_every_notation(first, second, is_same):
    assert semantic_match(first, second) == is_same


def pets():
    """Rows of very different lengths, which are predicted in blocks of different widths."""
    rows = []
    for name, (verb, lemma), noun in itertools.product(
        ("Ann", "Bo"), (("saw", "see"), ("fed", "feed")), ("cat", "dog")
    ):
        start = f"{lemma} . agent ( x _ 1 , {name} ) AND {lemma} . theme ( x _ 1 , x _ 3 ) AND {noun} ( x _ 3 )"
        for depth in (0, 1, 2, 25):
            places = [(f"{noun}" if not i else "box", 3 + 3 * i) for i in range(depth)]
            more = "".join(
                f" AND {own} . nmod . on ( x _ {i} , x _ {i + 3} ) AND box ( x _ {i + 3} )" for own, i in places
            )
            rows.append((f"{name} {verb} a {noun} {'on a box ' * depth}.", start + more))
    return pd.DataFrame(rows, columns=["source", "target"])


def test_renamed_variables_count_as_right_in_semantic_parsing(tmp_path, monkeypatch):
    monkeypatch.setattr("robust_jax.input_pipeline.blocks._BLOCKS_PER_PROGRAM", 0.01)
    rows = cogs_family.converted(pets(), "cogs", "recogs")
    rows["target"] = [re.sub(r"\d+", lambda number: str(99 - int(number[0])), form) for form in rows["target"]]
    file = helpers.saved(rows, tmp_path / "rows.csv")
    changes = {f"data.{split}": file for split in ("train", "validation", "test")} | {"model.name": "cogs_graph"}
    scores = helpers.train(changes | {"data.task": "semantic_parsing"}, tmp_path / "run")["splits"]["test"]
    assert (scores["semantic_match"], scores["exact_match"]) == (1, 0)
