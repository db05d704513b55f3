"""`shift` says what has changed, and how good the model is there."""

import helpers
import numpy as np
import pandas as pd
import pytest
import scipy

import robust_jax
from robust_jax.datasets.settings import DataSettings
from robust_jax.evaluation import two_samples
from robust_jax.evaluation.outside.python_model import PythonModel
from robust_jax.evaluation.shift import estimates
from robust_jax.evaluation.shift.diagnosis import Diagnosis

NOUNS = {"films": ["plot", "actor", "scene", "cast"], "toys": ["doll", "wheel", "<b>brick", "kite"]}


def drawn(count, seed, domain="films", good=0.5, clarity=0.8):
    """Each of five words praises with the chance `clarity` if the text is good, and blames so if it is bad."""
    generator = np.random.default_rng(seed)
    is_good = generator.random(count) < good
    praises = (generator.random((count, 5)) < clarity) == is_good[:, None]
    nouns, fillers = generator.choice(NOUNS[domain], (count, 2)), generator.integers(40, size=(count, 3))
    each = zip(np.where(praises, "fine", "poor"), nouns, fillers, strict=True)
    texts = [" ".join([*a, *b, *(f"w{n}" for n in c)]) + " ." for a, b, c in each]
    return pd.DataFrame({"text": texts, "label": np.where(is_good, "good", "bad")})


def model(texts):
    chances = scipy.special.expit([text.lower().count("fine") - text.lower().count("poor") for text in texts])
    return [{"good": p, "bad": 1 - p} for p in chances]


def diagnosed(new):
    opened, known = PythonModel("model", model, DataSettings()), drawn(600, 0, clarity=0.7)
    opened.adopt(opened.schema, known)
    return Diagnosis(opened, new.assign(label=""), known, known).results()


def test_more_of_the_same_is_no_shift():
    results = diagnosed(drawn(600, 1, clarity=0.7))
    assert (results["shifted"], results["words"], results["formats"]) == (False, [], [])


def test_the_test_of_texts_keeps_its_level():
    texts, generator = drawn(80, 0)["text"].to_numpy(), np.random.default_rng(0)
    p_values = [two_samples.of_texts(*np.split(generator.permutation(texts), 2), str.split).p_value for _ in range(60)]
    assert 0 < np.mean(np.array(p_values) < 0.2) <= 0.25


def test_formatting_alone_is_called_so():
    new = drawn(600, 1, clarity=0.7)
    results = diagnosed(new.assign(text=new["text"].str.capitalize().str.replace(" .", ".") + "<br />"))
    assert (results["shifted"], results["only_formatting"]) == (True, True)
    assert {"has a capital letter", "has HTML"} <= {one["format"] for one in results["formats"]}


def test_new_shares_of_the_classes_are_found():
    new = drawn(1500, 1, good=0.9, clarity=0.7)
    results = diagnosed(new)
    assert (results["shifted"], results["proportions_from"]) == (True, "label shift")
    assert results["proportions"]["good"] == pytest.approx((new["label"] == "good").mean(), abs=0.04)


def test_linear_models_stand_in_only_for_a_model_that_is_as_good():
    """Where texts have no word that tells, the two models agree far less than on their own domain."""
    train, held_out, blank = (
        drawn(400, 0),
        drawn(300, 1),
        drawn(300, 2)["text"].str.replace("fine|poor", "", regex=True),
    )
    assert (
        estimates.agreement(train, held_out, 0.93, blank)
        < 0.75
        < 0.85
        < estimates.agreement(train, held_out, 0.93, held_out["text"])
    )
    assert estimates.agreement(train, held_out, 0.6, blank) is None


def test_from_a_new_domain_to_a_true_interval(tmp_path):
    new = drawn(1000, 1, "toys", clarity=0.65).assign(text=lambda rows: "=" + rows["text"])
    is_right = pd.DataFrame(model(new["text"])).idxmax(axis=1) == new["label"]
    given = {"reference": drawn(400, 0), "workdir": tmp_path}
    results = robust_jax.shift(model, new.assign(label="never read"), **given)
    accuracy = results["accuracy"]
    assert (results["shifted"], results["only_formatting"], accuracy["low"]) == (True, False, None)
    assert abs(accuracy["estimate"] - is_right.mean()) < accuracy["reference"] - is_right.mean() - 0.03
    assert {"doll", "plot"} <= {one["word"] for one in results["words"]} <= {"brick", *NOUNS["films"], *NOUNS["toys"]}
    assert results["topics"]
    page = (tmp_path / "report.html").read_text()
    assert "no guarantee" in page
    assert "<b>brick" not in page
    sample = pd.read_csv(path := tmp_path / "to_label.csv")
    assert sample["label"].isna().all()
    filled = sample.assign(label=new["label"][sample["id"][:150]].reset_index(drop=True))
    filled.to_csv(path, index=False, sep=";")
    before = path.read_bytes()
    accuracy = robust_jax.shift(model, new.assign(label="never read"), labelled=path, **given)["accuracy"]
    wilson = scipy.stats.binomtest(int(is_right[sample["id"][:150]].sum()), 150).proportion_ci(method="wilson")
    assert [accuracy["low"], accuracy["high"]] == pytest.approx([*wilson], abs=2e-3)
    assert path.read_bytes() == before


def test_a_function_needs_reference_rows(tmp_path):
    with pytest.raises(robust_jax.UserError, match="Give --reference"):
        robust_jax.shift(model, helpers.reviews(), tmp_path)
