import base64
import gzip
import json
import re

import helpers
import numpy as np
import pandas as pd
import pytest
import scipy.special
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

import robust_jax
from robust_jax.evaluation import calibration, ood
from robust_jax.evaluation.model import open_model

SCORES = st.lists(st.integers(0, 9), min_size=2, max_size=40)


@given(SCORES, SCORES)
def test_separation_by_counting(inside, anomalies):
    measures = ood.separation(np.array(inside + anomalies), np.arange(len(inside + anomalies)) >= len(inside))
    threshold = max(t for t in anomalies if np.mean(np.array(anomalies) >= t) >= 0.95)
    assert measures["auroc"] == pytest.approx(np.mean([(a > b) + (a == b) / 2 for a in anomalies for b in inside]))
    assert measures["far95"] == pytest.approx(np.mean(np.array(inside) >= threshold))
    assert measures["ks"] == pytest.approx(scipy.stats.ks_2samp(inside, anomalies, method="asymp").statistic)


def test_distances_between_features():
    generator = np.random.default_rng(0)
    classes = np.arange(20_000) % 2
    reference = generator.normal(size=(20_000, 2)) * [1, 3] + 50 * classes[:, None]
    assert ood.mahalanobis(reference, classes, np.array([[2.0, 0], [50, 56]])) == pytest.approx([4, 4], rel=0.05)
    assert ood.nearest_neighbours(np.eye(2), classes[:2], np.array([[5.0, 0], [-1, 0]])) == pytest.approx([0, 2])


def test_temperature_scaling_undoes_overconfidence():
    generator = np.random.default_rng(0)
    logits = 2 * generator.normal(size=(20_000, 1, 3))
    targets = (logits + generator.gumbel(size=logits.shape)).argmax(axis=-1)
    assert calibration.fit_temperature(3 * logits, targets) == pytest.approx(3, rel=0.03)
    assert calibration.calibration_error(np.array([0.9, 0.9, 0.6, 0.6]), np.array([1, 0, 1, 1])) == pytest.approx(0.4)


def test_risk_and_coverage_keep_ties_together():
    curve = calibration.risk_coverage(np.array([0.9, 0.7, 0.7, 0.5]), np.array([1, 1, 0, 0]))
    assert (curve.coverage.tolist(), curve.risk.tolist()) == ([0.25, 0.75, 1], [0, 1 / 3, 0.5])
    assert (curve.at_risk(0.4), curve.at_coverage(0.5)) == (1, 1)


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """Two seeds of an NLI model. Its labels are noise where the text says `unsure`."""
    folder, generator = tmp_path_factory.mktemp("nli"), np.random.default_rng(0)
    names = np.array(["entailment", "neutral", "contradiction"])
    truth, unsure = generator.integers(3, size=1500), generator.random(1500) < 0.3
    texts = np.where(unsure, "unsure", np.array(["yes", "maybe", "no"])[truth])
    table = pd.DataFrame({"premise": helpers.reviews(1500)["text"], "hypothesis": texts, "label": names[truth]})
    two_way = table[~unsure].replace(dict.fromkeys(names[1:], "Non-Entailment"))
    tests = f"binary={helpers.saved(two_way, folder / 'two.csv')}"
    changes = {"data.train": helpers.saved(table, folder / "rows.csv"), "data.tests": tests, "sweep.seeds": (0, 1)}
    robust_jax.sweep(
        robust_jax.default_config({**helpers.TINY, **changes, "steps": 150, "optimizer.learning_rate": 0.02}),
        folder / "sweep",
    )
    return folder


def test_a_three_way_model_scores_on_a_two_way_set(sweep):
    splits = json.loads(next(sweep.glob("sweep/erm-*/results.json")).read_text())["splits"]
    assert splits["binary"]["accuracy"] == 1
    assert splits["binary"]["gap"]["size"] == pytest.approx(splits["validation"]["accuracy"] - 1)


def test_eval_with_every_detector(sweep, tmp_path):
    anomalies = helpers.saved(pd.DataFrame({"premise": ["<b>zzz</b>"] * 30, "hypothesis": "qq"}), tmp_path / "odd.csv")
    flags = [
        f"--data=two={sweep}/two.csv",
        f"--data={sweep}/rows.csv",
        f"--anomalies={anomalies}",
        "--dropout_samples=3",
    ]
    helpers.cli("eval", f"--model={sweep}/sweep", *flags, f"--workdir={tmp_path}/out")
    splits = json.loads((tmp_path / "out/results.json").read_text())["splits"]
    detectors = splits["two"]["detectors"]
    assert set(detectors) == {
        "max_softmax",
        "entropy",
        "energy",
        "mc_dropout",
        "ensemble",
        "mahalanobis",
        "nearest_neighbours",
    }
    assert min(detectors[name]["auroc"] for name in ("max_softmax", "ensemble", "mc_dropout")) > 0.9
    assert splits["rows"]["gap"]["interval"][0] > 0.05
    assert len(helpers.lines(tmp_path / "out/predictions/anomalies.jsonl")) == 30
    pages = "".join(path.read_text() for path in (tmp_path / "out/report.html", sweep / "sweep/report.html"))
    assert "`" not in pages
    assert not any(b"mathdefault" in base64.b64decode(picture) for picture in re.findall(r'base64,([^"]+)', pages))
    with pytest.raises(robust_jax.UserError, match="another command"):
        robust_jax.evaluate(sweep / "sweep", sweep / "two.csv", tmp_path / "out")


def test_predict_abstains_where_labels_are_noise(sweep, tmp_path):
    model, table = open_model(str(next(sweep.glob("sweep/erm-*"))), {}), pd.read_csv(sweep / "rows.csv")
    rows = helpers.saved(table.drop(columns="label").assign(premise="=" + table["premise"]), tmp_path / "new.csv")
    helpers.cli(
        "predict",
        f"--model={model.folder}",
        f"--data={rows}",
        "--risk=0.02",
        "--no_guarantee",
        f"--out={tmp_path}/out.csv",
    )
    written = pd.read_csv(tmp_path / "out.csv")
    assert written["text"].str.startswith("'=").all()
    unseen = [row["id"] for row in helpers.lines(model.folder / "predictions/test.jsonl")]  # others may be memorised
    assert (written["abstain"] == (table["hypothesis"] == "unsure"))[unseen].mean() > 0.9
    assert not written["abstain"][table["hypothesis"] != "unsure"].any()
    assert robust_jax.predict(model.folder, sweep / "rows.csv", coverage=0.5)["abstain"].mean() == pytest.approx(
        0.5, abs=0.1
    )


def test_hans_predictions_score_as_published(real_data, tmp_path):
    given = {"predictions": real_data / "hans/bert_preds.txt.gz", "changes": {"data.dir": real_data}}
    scores = robust_jax.evaluate(None, "hans", tmp_path, **given)["splits"]["test"]
    assert scores["accuracy"] == pytest.approx(0.54797, abs=5e-6)
    assert [group["accuracy"] for group in scores["groups"].values()] == [
        0.9844,
        0.9464,
        0.9932,
        0.1612,
        0.1640,
        0.0386,
    ]
    assert len(scores["breakdowns"]["subcase"]) == 30


def test_a_published_classifier_scores_as_in_pytorch(hub, real_data, tmp_path):
    model = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    captions = gzip.decompress((real_data / "ood_text/multi30k/val.en.gz").read_bytes()).splitlines(keepends=True)
    (tmp_path / "other.txt").write_bytes(b"".join(captions[::5]))
    flags = [f"--data={real_data}/sst2/dev.tsv", f"--anomalies={tmp_path}/other.txt"]
    helpers.in_a_new_process("eval", f"--model={model}", *flags, f"--workdir={tmp_path}/out", optimised=True)
    scores = json.loads((tmp_path / "out/results.json").read_text())["splits"]["test"]
    assert scores["accuracy"] == 794 / 872
    assert scores["auroc"] == pytest.approx(0.8606, abs=0.02)  # that of all the captions, of which these are a fifth
    assert scores["detectors"]["mahalanobis_tokens"]["far95"] < 0.15
