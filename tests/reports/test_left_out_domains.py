"""The field's table, from a folder with a file for each domain."""

import base64
import dataclasses
import os
import re
import shutil
import subprocess

import helpers
import numpy as np
import pandas as pd
import pytest

import robust_jax
from robust_jax.reports import collect, layout, tables

DOMAINS = ["50%_off & <b>", "books", "café 中"]
BOLD = re.compile(r'\\textbf|class="better"')
FLAGS = {
    **helpers.TINY,
    "model.name": "bag",
    "steps": 30,
    "optimizer.learning_rate": 0.03,
    "sweep.seeds": "0,1,2",
    "sweep.test_environments": "all",
}
FLAGS |= {"sweep.methods": "balanced_erm,erm,spectral_decoupling", "sweep.baseline": "erm"}
FLAGS |= {"sweep.space.spectral_decoupling.optimizer.learning_rate": 1e-9}  # a method that is surely worse


def write_domains(folder, scrambled=""):
    folder.mkdir()
    for seed, name in enumerate(DOMAINS):
        table = helpers.reviews(120, seed).drop(columns="domain").assign(text=lambda t, s=seed: t["text"] + f" x{s}")
        table.loc[::7, "label"] = "good"
        if name == scrambled:
            table["label"] = table["label"][::-1].array
        table.to_csv(folder / f"{name}.csv", index=False)
    return f"--data={folder}"


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("domains")
    shown = helpers.cli("sweep", write_domains(folder / "data"), f"--workdir={folder}/out", *helpers.flags(FLAGS))
    return folder / "out", shown.stdout, pd.read_csv(folder / "out/summary.csv")


def test_a_column_for_each_domain_and_their_mean(swept):
    _, shown, summary = swept
    for metric in ("accuracy", "macro_f1"):
        rows = summary.query(f"split == 'test' and metric == '{metric}'")
        for values in ("mean", "delta"):
            table = rows.pivot(index="method", columns="test_environment", values=values)
            assert set(table) == {*DOMAINS, "average"}
            np.testing.assert_allclose(table["average"], table[DOMAINS].mean(axis=1), atol=2e-6)
    assert re.search(r"method .*books .*average", shown)


def test_differences_are_from_the_baseline_and_are_put_into_words(swept):
    folder, shown, summary = swept
    rows = summary.query("split == 'test' and metric == 'accuracy' and test_environment == 'average'").set_index(
        "method"
    )
    assert rows.loc["erm", ["delta", "delta_low", "delta_high", "p_value"]].isna().all()
    others = rows.drop("erm")
    np.testing.assert_allclose(others["delta"], others["mean"] - rows["mean"]["erm"], atol=2e-6)
    assert (others["delta_low"] <= others["delta"]).all()
    assert others["p_holm"]["spectral_decoupling"] < 0.05 < others["p_holm"]["balanced_erm"]
    for text in (shown, (folder / "report.html").read_text()):
        assert "Worse than erm in average accuracy: spectral_decoupling -0." in text
        assert "Not shown to differ from erm in average accuracy: balanced_erm" in text


def test_the_page_shows_no_markup(swept):
    page = (swept[0] / "report.html").read_text()
    pictures = "".join(base64.b64decode(one).decode() for one in re.findall(r"base64,([^\"]+)", page))
    assert "`" not in page
    assert "<code>test</code>" in page
    assert "& <b>" not in page
    assert "mathdefault" not in pictures


@pytest.mark.parametrize("document", ["summary.tex", "paper.tex"])
def test_the_latex_compiles_alone_and_in_a_paper(document, swept, tmp_path):
    if not shutil.which("pdflatex"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no pdflatex")
    source = shutil.copy(swept[0] / "summary.tex", tmp_path)
    paper = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{summary}\typeout{AFTER}\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    log = subprocess.check_output(["pdflatex", "-halt-on-error", document], cwd=tmp_path, stdin=subprocess.DEVNULL)
    assert b"Output written" in log
    assert b"Overfull" not in log
    assert (b"AFTER" in log) == (document == "paper.tex")
    assert "ERM & 0." in (tmp_path / source).read_text()


def reported_again(swept, tmp_path, **changes):
    """Gives the sweep's command with other keys to a copy of its folder, which trains nothing."""
    shutil.copytree(swept[0], tmp_path / "out")
    flags = [f"--data={swept[0].parent}/data", f"--workdir={tmp_path}/out", *helpers.flags(FLAGS | changes)]
    shown = helpers.cli("sweep", *flags)
    assert "is done" not in shown.stderr
    return shown.stdout, pd.read_csv(tmp_path / "out/summary.csv")


def test_the_chosen_metric_s_intervals_verdicts_and_bold_type_agree(swept, tmp_path):
    assert not BOLD.search("".join((swept[0] / name).read_text() for name in ("summary.tex", "report.html")))
    changes = {"sweep.metric": "macro_f1", "sweep.baseline": "spectral_decoupling"}
    shown, summary = reported_again(swept, tmp_path, **changes)
    assert "macro-F1 on each left-out domain. Selection by accuracy" in shown
    assert "Better than spectral_decoupling in average macro-F1" in shown
    judged = summary.dropna(subset="delta")
    assert [*(judged["delta_low"] > 0)] == [*(judged["verdict"] == "better")] == [*(judged["p_holm"] < 0.05)]
    in_table = judged.query("split == 'test' and metric == 'macro_f1'")
    assert all(f"{mean:.3f} ±" in shown for mean in in_table["mean"])
    bold = len(BOLD.findall((tmp_path / "out/summary.tex").read_text()))
    assert 0 < bold == (in_table["verdict"] == "better").sum() == shown.count(" ↑") - 1


def test_a_score_below_the_commonest_label_s_is_flagged(swept):
    folder, shown, summary = swept
    rows = summary.query("split == 'test' and metric == 'accuracy' and test_environment == 'books'").set_index("method")
    share = (pd.read_csv(folder.parent / "data/books.csv")["label"] == "good").mean()
    assert rows["mean"]["spectral_decoupling"] < share < rows["mean"]["erm"]
    assert [*rows["flagged"][["spectral_decoupling", "erm"]]] == [True, False]
    for text in (shown, (folder / "report.html").read_text()):
        assert re.search(rf"books, \S+: spectral_decoupling 0\.\d+, against {share:.3f}", text)


def test_a_run_without_predictions_is_named_and_keeps_its_scores(swept, tmp_path):
    folder = shutil.copytree(swept[0], tmp_path / "out")
    shutil.rmtree((run := min(folder.glob("balanced_erm-seed0-*"))) / "predictions")
    assert f"{run.name} has lost its predictions" in helpers.cli("report", f"--workdir={folder}").stdout
    summary = pd.read_csv(folder / "summary.csv")
    assert [*summary["mean"]] == [*swept[2]["mean"]]
    assert [*summary["delta"].isna()] == [*swept[2]["delta"].isna()]


def test_a_domain_with_the_name_of_a_column_of_ours(swept):
    findings = collect.collect(swept[0])
    names = zip(findings.comparisons, ("average", "average (domain)", "Method"), strict=True)
    renamed = [dataclasses.replace(one, test_environment=name) for one, name in names]
    (table,) = layout.tables_of(dataclasses.replace(findings, comparisons=renamed))
    titles = ["average (domain) (domain)", "average (domain)", "Method (domain)", "average"]
    assert [column.title for column in table.columns] == titles
    assert [*tables.summary([table])["test_environment"].unique()] == titles


def test_selection_never_sees_the_left_out_domain(tmp_path):
    changes = {**FLAGS, "sweep.methods": "erm", "sweep.seeds": "0", "sweep.test_environments": "Books", "steps": 6}
    changes |= {"sweep.selection": "validation", "sweep.space.optimizer.learning_rate": "0.003,0.03"}
    chosen = []
    for name, scrambled in (("plain", ""), ("scrambled", "books")):
        data = write_domains(tmp_path / name, scrambled)
        helpers.cli("sweep", data, f"--workdir={tmp_path}/{name}_out", *helpers.flags(changes))
        chosen.append(robust_jax.load_model(tmp_path / f"{name}_out").logits(["fine a", "poor b"]))
    np.testing.assert_array_equal(*chosen)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sweep.test_environments": "boks"}, "mean 'books'"),
        ({"sweep.baseline": "irm"}, "lacks it"),
        ({"sweep.metric": "bleu"}, "accuracy, macro_f1"),
    ],
)
def test_mistakes(changes, message, tmp_path):
    flags = [write_domains(tmp_path / "data"), f"--workdir={tmp_path}/out", *helpers.flags(FLAGS | changes)]
    assert message in helpers.cli("sweep", *flags, status=2).stderr
