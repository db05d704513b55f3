"""`load_model`, and calling things twice, as in a notebook."""

import helpers
import nbclient
import nbformat
import numpy as np
import pytest
import scipy.special

import robust_jax
from robust_jax.core.types import nested
from robust_jax.tasks.saving import load_weights

QUICK = {**helpers.TINY, "steps": 40, "optimizer.learning_rate": 0.03}
SCALE = 1.0


def trained(folder, data, **changes):
    robust_jax.train(robust_jax.default_config({**QUICK, **changes}), folder, data=data)
    return robust_jax.load_model(folder)


@pytest.mark.parametrize(
    ("bad", "good", "suffix"),
    [
        (10, 2, ""),
        ("10", "2", ""),
        (False, True, ""),
        (0.0, 1.0, ""),
        (10, 2, ".csv"),
        ("007", "1", ".csv"),
        ("0", "1", ".parquet"),
    ],
)
def test_labels_come_back_in_their_own_type(bad, good, suffix, tmp_path):
    table = helpers.reviews()
    table["label"] = table["label"].map({"bad": bad, "good": good})
    path = tmp_path / f"rows{suffix}"
    if suffix:
        (table.to_csv if suffix == ".csv" else table.to_parquet)(path, index=False)
    model = trained(tmp_path / "run", path if suffix else table)
    assert repr(model.classes.tolist()) == repr(sorted([bad, good]))
    assert repr(model.predict(table["text"].tolist()).tolist()) == repr(table["label"].tolist())
    assert (model.classes[model.predict_proba(table).argmax(axis=1)] == table["label"]).all()


def test_arrays_are_in_the_input_s_order_whatever_its_form(tmp_path):
    table = helpers.reviews().rename(columns={"text": "Said"})
    model = trained(tmp_path / "run", table, **{"data.columns.text": "Said"})
    logits, head = model.logits(table), nested(load_weights(tmp_path / "run/model"))["head"]
    np.testing.assert_allclose(model.features(table) @ head["kernel"] + head["bias"], logits, atol=1e-5)
    np.testing.assert_allclose(model.predict_proba(table), scipy.special.softmax(logits, axis=1), atol=1e-6)
    for same in (table["Said"], table["Said"].to_numpy(), helpers.saved(table, tmp_path / "rows.csv")):
        np.testing.assert_allclose(model.logits(same), logits, atol=1e-5)
    np.testing.assert_allclose(model.logits(["", *table["Said"][::-1]])[:0:-1], logits, atol=1e-5)
    with pytest.raises(robust_jax.UserError, match="Row 1 is None"):
        model.predict(["a", None])


def test_pairs_as_tuples(tmp_path):
    table = helpers.task_rows("classification")
    model = trained(tmp_path / "run", table)
    np.testing.assert_array_equal(
        model.logits(list(zip(table["text"], table["text_pair"], strict=True))), model.logits(table)
    )


def test_a_changed_frame_never_gets_the_first_call_s_result(tmp_path):
    table, config = helpers.reviews(), robust_jax.default_config(helpers.TINY)
    calls = [
        lambda: robust_jax.train(config, tmp_path / "run", data=table),
        lambda: robust_jax.sweep(config, tmp_path / "sweep", data=table),
        lambda: robust_jax.evaluate(tmp_path / "run", table, tmp_path / "eval"),
        lambda: robust_jax.audit(table, tmp_path / "audit"),
    ]
    for call in calls:
        call()
    table.loc[0, "text"] = "changed in place"
    for call in calls:
        with pytest.raises(robust_jax.UserError, match="another --workdir"):
            call()


def test_a_value_that_a_method_reads_is_not_stuck_in_a_compiled_step(tmp_path, registries, monkeypatch):
    class Own(robust_jax.Algorithm):
        def loss(self, params, state, step):
            return robust_jax.Objective(SCALE * step.risk(params))

    robust_jax.register_method("own", Own)
    losses = []
    for scale in (1.0, 2.0):
        monkeypatch.setitem(globals(), "SCALE", scale)
        trained(tmp_path / str(scale), helpers.reviews(), method="own", steps=1)
        losses.append(helpers.lines(tmp_path / f"{scale}/metrics.jsonl")[0]["loss"])
    assert losses[1] == pytest.approx(2 * losses[0])


def test_the_example_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "1")
    notebook = nbformat.read(helpers.ROOT / "examples/own_data.ipynb", 4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert "sponsored" in str([cell.get("outputs") for cell in notebook.cells])
    assert (tmp_path / "runs/domains/report.html").exists()
