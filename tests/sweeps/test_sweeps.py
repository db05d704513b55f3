import concurrent.futures
import html
import operator
import re
import shlex
import statistics
import time

import helpers
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import robust_jax
from robust_jax.config import values
from robust_jax.config.given import Config
from robust_jax.core import locks, storage
from robust_jax.experiment import training
from robust_jax.sweeps import manifest, outcomes, running, search
from robust_jax.sweeps.manifest import Trial
from robust_jax.sweeps.selection import Rule

RULES = ("worst_group", "last", "validation", "last_worst_group", "leave_one_domain_out", "oracle")


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    table = helpers.reviews(400).replace({"toys": "<script>toys"})
    changes = {
        "data.train": helpers.saved(table, folder / "=1+1 & rows_.csv"),
        **{"steps": 6, "eval_every": 2, "sweep.seeds": "0,1", "sweep.selection": RULES},
        "sweep.space.optimizer.learning_rate": "0.001,0.05",
    }
    return folder / "sweep", helpers.sweep(changes, folder / "sweep")


def test_each_rule_picks_what_the_logs_say(swept):
    folder, summary = swept
    runs = [
        (
            storage.read_record(path)["config"],
            [r for r in helpers.lines(path.parent / "metrics.jsonl") if "test/accuracy" in r],
        )
        for path in folder.glob("*/config.json")
    ]
    assert len(runs) == 2 * 2 * 4
    ranked_by = {"last": "validation/accuracy", "validation": "validation/accuracy", "oracle": "test/accuracy"}
    ranked_by |= {"worst_group": "validation/worst_group_accuracy", "leave_one_domain_out": "holdout/accuracy"}
    ranked_by["last_worst_group"] = ranked_by["worst_group"]
    for rule, key in ranked_by.items():

        def rows(rate, held_out, rule=rule, key=key):
            logs = [
                log for c, log in runs if c["optimizer.learning_rate"] == rate and bool(c["data.holdout"]) == held_out
            ]
            return [
                max(log[::-1], key=operator.itemgetter(key)) if rule in ("validation", "worst_group") else log[-1]
                for log in logs
            ]

        worth = {rate: statistics.mean(r[key] for r in rows(rate, key.startswith("holdout"))) for rate in (0.001, 0.05)}
        scores = [row["test/accuracy"] for row in rows(max(worth, key=worth.get), False)]
        (reported,) = summary.query("selection == @rule and split == 'test' and metric == 'accuracy'").itertuples()
        assert (reported.mean, reported.stderr) == pytest.approx(
            (statistics.mean(scores), statistics.stdev(scores) / 2**0.5)
        )


def test_users_text_stays_text_and_the_oracle_is_labelled(swept):
    page, latex = (swept[0] / "report.html").read_text(), (swept[0] / "summary.tex").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;toys" in page
    assert not re.search(r'(src|href)="(?!data:)', page)
    assert r"=1+1 \& rows\_.csv" in latex
    assert set(pd.read_csv(swept[0] / "summary.csv")["dataset"]) == {"'=1+1 & rows_.csv"}
    assert "ORACLE" in page
    assert "ORACLE" in latex


def test_the_printed_command_reruns_the_winner(swept, tmp_path):
    words = shlex.split(html.unescape(re.search("<pre>(.*?)</pre>", (swept[0] / "report.html").read_text())[1]))
    helpers.cli(*words[1:], f"--workdir={tmp_path}/again")
    again = (tmp_path / "again/metrics.jsonl").read_text()
    assert again in [path.read_text() for path in swept[0].glob("*/metrics.jsonl")]
    assert "1 of 1 runs" in helpers.cli("report", f"--workdir={tmp_path}/again").stdout


def test_a_diverging_run_stops_alone(tmp_path):
    changes = {
        **helpers.TINY,
        "data.train": helpers.saved(helpers.reviews(), tmp_path / "rows.csv"),
        **{"sweep.seeds": 0, "optimizer.name": "sgd", "sweep.space.optimizer.learning_rate": "1e30,0.1"},
    }
    done = helpers.cli("sweep", "--config=custom", f"--workdir={tmp_path}/sweep", *helpers.flags(changes), status=1)
    assert "The loss is nan" in done.stdout
    assert "1 of 2 runs have finished" in done.stdout


def test_a_sweep_grows_but_never_changes(tmp_path):
    changes = {"data.train": helpers.saved(helpers.reviews(), tmp_path / "rows.csv"), "sweep.seeds": 0}
    helpers.sweep(changes, tmp_path / "sweep")
    (first,) = (tmp_path / "sweep").glob("*/results.json")
    written = first.stat().st_mtime_ns
    assert set(helpers.sweep({**changes, "sweep.seeds": "0,1"}, tmp_path / "sweep")["seeds"]) == {2}
    assert first.stat().st_mtime_ns == written
    with pytest.raises(robust_jax.UserError, match="steps was '3', is '4'"):
        helpers.sweep({**changes, "steps": 4}, tmp_path / "sweep")


def test_a_sweep_goes_past_another_worker_s_trial_and_comes_back_to_it(tmp_path):
    changes = {"data.train": helpers.saved(helpers.reviews(), tmp_path / "rows.csv"), "sweep.seeds": "0,1"}
    running.plan_sweep(Config.of({**helpers.TINY, **changes}), tmp_path / "sweep")
    first, second = (tmp_path / "sweep" / name for name in manifest.states(tmp_path / "sweep"))
    with concurrent.futures.ThreadPoolExecutor() as pool:
        with locks.hold(first):
            made = pool.submit(helpers.sweep, changes, tmp_path / "sweep")
            deadline = time.monotonic() + 200
            while not (second / "results.json").exists():
                assert time.monotonic() < deadline and not made.done()
                time.sleep(0.05)
            assert not (first / "results.json").exists()
        assert set(made.result()["seeds"]) == {2}


@given(st.sampled_from(["grid", "random"]), st.integers(3, 12))
def test_methods_get_one_budget_and_a_larger_one_extends_it(kind, trials):
    def drawn(count):
        changes = {"sweep.search": kind, "sweep.trials": count, "sweep.space.irm.penalty_weight": "1,10,100"}
        methods = ["erm", "irm", "fish"]
        return search.candidates(values.checked(changes), methods, search.declared_ranges(methods, {}), held=())

    for method, settings in drawn(trials).items():
        assert len({str(setting) for setting in settings}) == trials
        assert drawn(trials + 2)[method][:trials] == settings


def test_a_method_that_trains_on_validation_rows_is_not_ranked_by_them(tmp_path):
    each = (
        {"splits": {"validation": {"accuracy": seen}}, "stages": {"dfr": {"held_out_score": held_out}}}
        for seen, held_out in [(0.99, 0.6), (0.8, 0.7)]
    )
    runs = stored_runs(tmp_path, *each)
    assert outcomes.choose(Rule("last", "validation/accuracy"), runs) == (runs[1:], 2)


def stored_runs(folder, *each):
    for candidate, results in enumerate(each):
        storage.write_record(folder / f"{candidate}/results.json", {"select": "last", **results})
    return [outcomes.Run(Trial("", "dfr", index, {}, 0, ""), folder / str(index)) for index in range(len(each))]


def test_a_rule_without_groups_takes_nothing_that_groups_chose(tmp_path):
    worst = "validation/worst_group_accuracy"
    runs = stored_runs(
        tmp_path,
        {"stages": {"dfr": {"held_out_score": 0.7, "held_out_accuracy": 0.8}}},
        {"stages": {"dfr": {"held_out_score": 0.6, "held_out_accuracy": 0.9}}},
        {"stages": {"dfr": {"held_out_score": 0.8, "held_out_accuracy": 1}}, "select": worst, "retrained": True},
        {"stages": {"dfr": {"held_out_score": 0.5, "held_out_accuracy": 1}}, "select": worst, "stopped_at": 5},
    )
    assert outcomes.choose(Rule("last", "validation/accuracy"), runs) == ([runs[1]], 2)
    assert outcomes.choose(Rule("worst_group", worst, worst), runs) == ([runs[2]], 4)


def test_a_last_stage_gets_the_last_checkpoint_under_any_rule(tmp_path):
    changes = {"data.train": helpers.saved(helpers.reviews(400), tmp_path / "rows.csv"), "steps": 6, "eval_every": 2}
    changes |= {"method": "dfr", "dfr.fits": 1, "optimizer.learning_rate": 0.5}
    rules = {"sweep.seeds": "0", "sweep.selection": "worst_group,last"}
    helpers.sweep(changes | rules, tmp_path / "sweep")
    (swept,) = map(helpers.record, (tmp_path / "sweep").glob("*/results.json"))
    assert (swept["select"], swept["step"]) == ("last", 6)
    assert swept["splits"] == helpers.train(changes, tmp_path / "run")["splits"]
    with pytest.raises(robust_jax.UserError, match="Put last first"):
        helpers.sweep(changes | rules | {"patience": 1}, tmp_path / "patient")


def test_a_failed_or_busy_trial_stops_no_other(tmp_path, monkeypatch):
    config = Config.of({**helpers.TINY, **helpers.for_method("erm", tmp_path)})
    folder, train = tmp_path / "sweep", training.train_and_score
    assert running.plan_sweep(config, folder) == 3
    failing, busy, _ = manifest.states(folder)
    monkeypatch.setattr(
        training, "train_and_score", lambda one, *rest: train(one, *rest) if one.settings.loop.seed else 1 / 0
    )
    with locks.hold(folder / busy):
        assert running.work(folder) == 1
        shown = helpers.cli("status", f"--workdir={folder}", status=1).stdout
    assert shown.startswith("1 done, 1 running, 1 failed, 0 waiting")
    assert f"ZeroDivisionError: division by zero. Its log is {folder / failing}/failure.log" in shown
    assert "Traceback" in (folder / failing / "failure.log").read_text()
    monkeypatch.undo()
    assert running.work(folder, trial=failing) == 0
    assert list(manifest.states(folder).values()) == ["done", "waiting", "done"]


@pytest.mark.parametrize("nested", [False, True])
def test_extra_seeds_go_to_the_winner_alone(nested, tmp_path):
    changes = {**helpers.TINY, **helpers.for_method("erm", tmp_path), "steps": 30, "sweep.seeds": 0}
    changes |= {"sweep.space.optimizer.learning_rate": "1e-9,0.05", "sweep.winner_seeds": "5,6"}
    if nested:
        (tmp_path / "inner.py").write_text(
            f"import robust_jax\nget_config = lambda: robust_jax.default_config({changes})"
        )
        changes = {"sweep.configs": str(tmp_path / "inner.py")}
    for _ in range(2):
        assert set(robust_jax.sweep(robust_jax.default_config(changes), tmp_path / "sweep")["seeds"]) == {3}
    trials = [(trial.seed, *trial.setting.values()) for trial in manifest.read(tmp_path / "sweep")[0].trials]
    assert trials == [(0, 1e-9), (0, 0.05), (5, 0.05), (6, 0.05)]


def test_a_rule_that_shares_the_headline_s_checkpoint_gets_differences_too(tmp_path):
    changes = {"data.train": helpers.saved(helpers.reviews(400), tmp_path / "rows.csv"), "steps": 4, "eval_every": 4}
    changes |= {"sweep.methods": "erm,balanced_erm", "sweep.seeds": "0"}
    summary = helpers.sweep(changes | {"sweep.selection": "last_worst_group,last,validation"}, tmp_path / "sweep")
    rows = summary.query("split == 'test' and metric == 'accuracy'").set_index(["selection", "method"])
    assert rows["delta"].dropna().index.tolist() == [("last_worst_group", "balanced_erm"), ("last", "balanced_erm")]
    means = rows["mean"]["last"]
    assert rows["delta"]["last", "balanced_erm"] == pytest.approx(means["balanced_erm"] - means["erm"], abs=1e-5)


def test_a_sweep_says_once_that_rows_are_cut(tmp_path):
    rows = helpers.reviews().assign(text=lambda table: table["text"] + " and so on" * 3)
    changes = {"data.train": helpers.saved(rows, tmp_path / "rows.csv"), "model.max_length": 8}
    with helpers.logged() as log:
        helpers.sweep(changes | {"sweep.seeds": "0", "sweep.test_environments": "all"}, tmp_path / "sweep")
    assert log.getvalue().count("are cut to it") == 1
