"""Stages, on problems whose answer is known."""

import helpers
import numpy as np
import pandas as pd
import pytest

import robust_jax
from robust_jax.config.given import Config
from robust_jax.experiment import run
from robust_jax.methods import aflite, forgettables, xrm

QUICK = {**helpers.TINY, "steps": 60, "batch_size": 64, "optimizer.learning_rate": 0.03, "model.dropout": 0}


def marked(count=400):
    """A marker names the label, except in every tenth row. Nothing else says anything."""
    rows = np.arange(count)
    labels, misled = rows % 2, rows // 2 % 10 == 0
    markers = np.array(["red", "blue"])[labels ^ misled]
    return pd.DataFrame(
        {"text": [f"{marker} thing" for marker in markers], "label": labels, "marker": markers, "misled": misled}
    )


def distinct(table):
    """Copies are one unit, which only one of XRM's twins would see. A word of its own sets each row apart."""
    return table.assign(text=table["text"] + " n" + table.index.astype(str))


def config_for(table, folder, **changes):
    rows = helpers.saved(table, folder / "rows.csv")
    files = dict.fromkeys(("data.train", "data.validation", "data.test"), rows)
    return {**QUICK, **files, "data.groups": "label*marker" * ("marker" in table), **changes}


def refined(table, folder, **changes):
    return run.refined_rows(Config.of(config_for(table, folder, **changes)), folder / "run")


def test_jtt_appends_copies_of_the_errors(tmp_path):
    rows, _ = refined(marked(), tmp_path, method="jtt", **{"jtt.first_share": 1, "jtt.copies": 4})
    assert rows["misled"].value_counts().to_dict() == {"False": 360, "True": 40 * 5}


@pytest.mark.parametrize(
    ("method", "by"), [("eiil", ["misled"]), *((name, ["label", "marker"]) for name in ("clusters", "xrm"))]
)
def test_inferred_groups_are_the_hidden_ones(method, by, tmp_path):
    longer = {f"{method}.first_share": 1} if method != "xrm" else {}
    rows, _ = refined(distinct(marked()), tmp_path, method=f"{method}+irm", **longer, **{"model.min_count": 2})
    assert rows.groupby([*by, "inferred_group"]).ngroups == rows.groupby(by).ngroups == rows["inferred_group"].nunique()


def test_xrm_finds_the_groups_among_copies_of_two_texts(tmp_path):
    rows, _ = refined(marked(), tmp_path, method="xrm", **{"xrm.share": 2})
    assert rows.groupby(["label", "marker", "inferred_group"]).ngroups == rows["inferred_group"].nunique() == 4


def test_a_twin_gets_small_units_whole():
    units = np.r_[np.arange(300) // 3, np.full(100, 100)]
    by_unit = pd.Series(xrm.halves_of(units, np.random.default_rng(0))).groupby(units).mean()
    assert set(by_unit[:100]) == {0, 1}
    assert 0.35 < by_unit[100] < 0.65


def test_twins_take_over_each_others_mistakes(tmp_path):
    """They end sure of the marker, and so flip the tenth of the labels that it misleads on."""
    _, findings = refined(distinct(marked()), tmp_path, method="xrm", **{"xrm.share": 2, "model.min_count": 2})
    assert findings["xrm"]["flipped"] == pytest.approx(0.1, abs=0.01)


def test_the_audits_cue_makes_the_groups(tmp_path):
    table = marked()
    rows, findings = refined(
        table.assign(text=table["text"] + [f" n{row}" for row in range(400)]), tmp_path, method="audited"
    )
    assert rows.groupby(["label", "marker", "inferred_group"]).ngroups == rows["inferred_group"].nunique() == 4
    assert sorted(findings["audited"]["inferred_group_sizes"]) == [20, 20, 180, 180]


def test_data_without_a_cue_is_grouped_by_label(tmp_path):
    table = marked().assign(text=[f"{'abc'[row // 2 % 3]} row{row}" for row in range(400)])
    _, findings = refined(table, tmp_path, method="audited")
    assert findings["audited"] == {"cues": [], "inferred_group_sizes": [200, 200]}


def test_subsampling_leaves_equal_groups(tmp_path):
    rows, findings = refined(marked(), tmp_path, method="subsample")
    assert rows.groupby(["label", "marker"]).size().tolist() == [20] * 4
    assert findings == {"subsample": {"kept": 80, "removed": 320}}


@pytest.mark.parametrize(
    "changes",
    [
        {"method": "aflite", "aflite.keep": 0.2},
        {"method": "z_balance", "z_balance.keep": 0.1},
        {"method": "data_map", "data_map.region": "hard", "data_map.keep": 0.2},
    ],
)
def test_filters_remove_what_the_marker_gives_away(changes, tmp_path):
    rows, _ = refined(marked(), tmp_path, **changes)
    assert (rows["misled"] == "True").sum() >= 36
    assert len(rows) < 160


def test_aflite_ends_with_a_round_that_it_cannot_fill(tmp_path, monkeypatch):
    found = iter([30, 5, 2, 0])  # a full round is 21 of the 400 rows
    monkeypatch.setattr(aflite.Aflite, "_predictability", lambda _, x, *__: 1.0 * (np.arange(len(x)) < next(found)))
    _, findings = refined(marked(), tmp_path, method="aflite")
    assert findings["aflite"]["removed"] == 21 + 5


def test_balancing_reports_the_pairs_of_words_that_it_leaves(tmp_path):
    texts = ["very good", "not bad", "very bad", "not good"] * 50
    rows, findings = refined(
        pd.DataFrame({"text": texts, "label": ["+", "+", "-", "-"] * 50}).replace({"+": "up", "-": "down"}),
        tmp_path,
        method="z_balance",
    )
    assert len(rows) == 200
    assert findings["z_balance"]["longer_leaning_after"]["strongest"] == {
        f"text: {text}": round(50**0.5, 1) for text in texts
    }


def test_forgetting_is_going_from_right_to_wrong():
    correct = np.array([[0, 1, 1, 1], [0, 0, 1, 0], [0, 1, 1, 0], [0, 0, 1, 1]], bool)
    assert forgettables.forgetting_counts(correct).tolist() == [0, 2, 0, 1]


def test_forgettables_end_on_what_was_never_learned(tmp_path):
    changes = {"method": "forgettables", "forgettables.share": 1, "forgettables.rate_share": 1}
    results = robust_jax.train(robust_jax.default_config(config_for(marked(), tmp_path, **changes)), tmp_path / "run")
    assert results["stages"]["forgettables"] == {"forgettable": 40}
    assert results["splits"]["test"]["accuracy"] == pytest.approx(0.1)


def test_a_sweep_trains_a_shared_first_model_once(tmp_path):
    changes = {"method": "jtt", "sweep.space.jtt.copies": (1, 2, 3), "sweep.seeds": (0,)}
    robust_jax.sweep(robust_jax.default_config(config_for(marked(), tmp_path, **changes)), tmp_path / "sweep")
    assert len(list(tmp_path.glob("sweep/jtt-*"))) == 3
    assert len(list(tmp_path.glob("sweep/stages/*"))) == 1


@pytest.mark.parametrize(("view", "question"), [("position", "what"), ("overlap", "who sang")])
def test_a_span_bias_model_finds_the_sentence(view, question, tmp_path):
    passages = [
        f"Ann {row} sang. Bob sat. Cy ran." if view == "position" or row % 2 else f"Bob sat. Ann {row} sang. Cy ran."
        for row in range(60)
    ]
    table = pd.DataFrame({"question": question, "context": passages, "answer": "Ann"})
    _, findings = refined(table, tmp_path, method="product_of_experts", **{"bias.models": view})
    assert findings["product_of_experts"]["bias_accuracy"] == 1  # the sentence's first token, among equals


def test_word_swaps_keep_case_and_pair_rows(tmp_path):
    table = pd.DataFrame({"text": ["He met HIS sister.", "the theme"] * 2, "label": ["a", "b"] * 2})
    with helpers.logged() as messages:
        rows, findings = refined(table, tmp_path, method="word_swap+counterfactual")
    assert "word_swap added 2 rows to the 4 training rows." in messages.getvalue()
    assert rows["text"].tolist()[4:] == ["She met HER brother."] * 2
    assert findings["counterfactual"] == {"paired_rows": 4}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"method": "irm+fish"}, "each set the update rule"),
        ({"method": "rationales"}, "column `rationale`"),
        ({"method": "counterfactual"}, "pair_id"),
        ({"method": "adversary"}, "bias.models"),
        ({"method": "reweight", "bias.models": "overlapp"}, "mean 'overlap'"),
        ({"method": "reweight", "bias.models": "text_pair"}, "needs the column"),
        ({"method": "dfr", "data.groups": ""}, "validation rows with groups"),
    ],
)
def test_what_a_method_lacks_is_named_before_anything_is_written(changes, message, tmp_path):
    with pytest.raises(robust_jax.UserError, match=message):
        robust_jax.train(robust_jax.default_config(config_for(marked(), tmp_path, **changes)), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def plan_after_stages(table, folder, **changes):
    experiment = helpers.experiment(config_for(table, folder, **changes))
    return helpers.StageRunner(experiment, folder / "stages").before(experiment.plan())


def test_subsampling_balances_groups_and_irm_still_gets_its_environments(tmp_path):
    table = marked().assign(site=np.arange(400) // 200)
    plan = plan_after_stages(table, tmp_path, method="subsample+irm", **{"data.environments": "site"})
    assert table[plan.counts > 0].groupby(["label", "marker"]).size().tolist() == [20] * 4
    assert plan.sampled_partition("environments").tolist() == table["site"].tolist()


@pytest.mark.parametrize("method", ["xrm", "audited", "clusters"])
def test_inferred_environments_each_hold_every_label(method, tmp_path):
    table, longer = distinct(marked()), {"clusters.first_share": 1, "model.min_count": 2}
    plan = plan_after_stages(table, tmp_path, method=f"{method}+irm", **longer)
    assert plan.sampled_partition("environments").tolist() == table["misled"].tolist()
    assert plan.sampled_partition("groups").max() == 3


@pytest.mark.parametrize("key", ["data.groups", "data.environments"])
def test_environments_are_the_rule_without_its_label(key, tmp_path):
    with helpers.logged() as log:
        plan = plan_after_stages(marked(), tmp_path, method="subsample+vrex", **{key: "marker * Label"})
    assert plan.environments.tolist() == (marked()["marker"] == "red").tolist()
    assert plan.groups.max() == 3
    assert "The environments are 'marker" in log.getvalue()


@pytest.mark.parametrize(("rule", "message"), [("label", "only the label"), ("cell", "holds one label")])
@pytest.mark.parametrize("method", ["irm", "fish", "coral", "irm_games"])
def test_environments_that_give_the_label_away_are_refused(method, rule, message, tmp_path):
    table = marked().assign(cell=lambda rows: rows["marker"] + rows["label"].astype(str))
    with pytest.raises(robust_jax.UserError, match=message):
        plan_after_stages(table, tmp_path, method=method, **{"data.groups": rule})


def test_subsampling_balances_groups_before_eiil_infers_environments(tmp_path):
    table = marked()
    table["text"] += np.where(table["label"] ^ (table.index // 2 % 7 == 0), " fine", " poor")
    plan = plan_after_stages(table, tmp_path, method="subsample+eiil", **{"eiil.first_share": 0.5})
    kept = table[plan.counts > 0].assign(environment=plan.sampled_partition("groups")[plan.counts > 0])
    assert kept.groupby(["label", "marker"]).size().tolist() == [20] * 4
    assert kept.groupby(kept.index // 2 % 7 == 0)["environment"].unique().map(list).tolist() == [[0], [1]]
