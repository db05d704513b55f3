"""Distillation against PyTorch's losses, pruning against a sort, and the report by size."""

import dataclasses

import helpers
import hypothesis
import jax
import numpy as np
import pytest
import reference_model
from hypothesis import strategies
from hypothesis.extra import numpy as arrays
from safetensors.numpy import load_file

import robust_jax
from robust_jax import UserError
from robust_jax.config.values import as_pairs
from robust_jax.core.types import flat
from robust_jax.experiment import run
from robust_jax.experiment.stage_runner import StageRunner
from robust_jax.methods.distillation import Distillation
from robust_jax.methods.magnitude_pruning import without_smallest
from robust_jax.reports import by_size
from robust_jax.reports.collect import collect

BAG = {"model.name": "bag", "optimizer.learning_rate": 0.05}
PRUNING = BAG | {"method": "magnitude_pruning+group_dro", "magnitude_pruning.sparsity": 0.6}


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return {"data.train": helpers.saved(helpers.reviews(), tmp_path_factory.mktemp("rows") / "reviews.csv")}


@pytest.fixture(scope="module")
def swept(rows, tmp_path_factory):
    """A sweep with a dense model, which also serves as a teacher, and two pruned ones."""
    folder = tmp_path_factory.mktemp("sweep")
    space = {"sweep.methods": "erm,magnitude_pruning", "sweep.space.magnitude_pruning.sparsity": "0.5,0.8"}
    helpers.sweep(rows | BAG | space | {"sweep.seeds": "0", "steps": 10}, folder)
    return folder


def test_distillation_is_hinton_s_loss():
    torch, file = helpers.needed("torch"), reference_model.load("confidence_regularization")
    columns, own = reference_model.columns_of(file["steps"][0]), torch.nn.functional
    start = {name: torch.tensor(x, requires_grad=True) for name, x in file["init_params"].items()}
    logits = torch.tanh(torch.tensor(columns["x"]).float() @ start["W1"] + start["b1"]) @ start["W2"] + start["b2"]
    teacher = (torch.tensor(columns["teacher"][:, 0]).float() / 3).softmax(1)
    soft = own.kl_div((logits / 3).log_softmax(1), teacher, reduction="batchmean")
    (loss := 0.3 * own.cross_entropy(logits, torch.tensor(columns["label"])) + 0.7 * 9 * soft).backward()
    ((state, logs),) = reference_model.updates(Distillation("", 3.0, 0.7), file["init_params"], [columns], shards=4)
    assert logs["loss"] == pytest.approx(loss.item(), abs=1e-5)
    for name, x in start.items():
        np.testing.assert_allclose(state.params["model"][name], (x - 0.1 * x.grad).detach(), atol=1e-5)


def teacher_s_scores(changes, folder):
    made = helpers.experiment(changes | {"method": "distillation"})
    plan = StageRunner(made, folder).before(made.plan())
    return made.prepared, np.exp(plan.examples.columns["teacher"][:, 0])


def test_a_run_teaches_another_kind_of_model_what_it_predicts(swept, rows, tmp_path):
    teacher = next(swept.glob("erm-*"))
    prepared, scores = teacher_s_scores(rows | {"model.name": "lstm", "distillation.teacher": str(teacher)}, tmp_path)
    np.testing.assert_allclose(scores, robust_jax.load_model(teacher).predict_proba(prepared.train), atol=1e-5)
    assert scores.std() > 0.05


def test_a_published_teacher_s_labels_are_matched_by_name(rows, tmp_path):
    tiny_models, transformers = helpers.needed_tiny_models(), helpers.needed("transformers")
    folder = tiny_models.save("bert", "classification", tmp_path / "teacher")  # of GOOD and BAD, in that order
    prepared, scores = teacher_s_scores(rows | {"distillation.teacher": folder}, tmp_path)
    answers = transformers.pipeline("text-classification", folder, top_k=None)([*prepared.train["text"][:5]])
    expected = [[one["score"] for one in sorted(each, key=lambda one: one["label"])] for each in answers]
    assert prepared.task.labels == ["bad", "good"]
    np.testing.assert_allclose(scores[:5], expected, atol=1e-5)


def test_a_teacher_that_has_seen_held_out_rows_is_refused(swept, rows):
    changes = rows | {"method": "distillation", "distillation.teacher": str(next(swept.glob("erm-*")))}
    StageRunner(helpers.experiment(changes), swept).check()
    with pytest.raises(UserError, match=r"held out here: \d+ in `"):
        StageRunner(helpers.experiment(changes | {"data.seed": 1}), swept).check()


def test_a_changed_teacher_parts_a_run_from_its_folder(swept, rows, tmp_path):
    first, second = sorted(swept.glob("magnitude_pruning-*"))
    (link := tmp_path / "teacher").symlink_to(first)
    changes = rows | BAG | {"method": "distillation", "distillation.teacher": str(link)}
    helpers.train(changes, tmp_path / "run")
    link.unlink()
    link.symlink_to(second)
    with pytest.raises(UserError, match=r"teacher/weights\.safetensors"):
        helpers.train(changes, tmp_path / "run")


@hypothesis.given(
    arrays.arrays(np.float32, (3, 7), elements=strategies.floats(-1e6, 1e6, width=32, allow_subnormal=False)),
    strategies.integers(0, 21),
)
def test_the_smallest_magnitudes_become_zero(x, count):
    threshold = np.sort(np.abs(x), axis=None)[count - 1] if count else 0
    np.testing.assert_array_equal(jax.jit(without_smallest)(x, count), np.where(np.abs(x) > threshold, x, 0))


def test_sparsity_follows_the_cubic_schedule_and_zeros_stay_on_any_devices(rows):
    changes = rows | PRUNING | helpers.SGD | {"steps": 10, "magnitude_pruning.start": 0.2, "magnitude_pruning.end": 0.7}
    last = []
    for devices in ({}, {"parallel.devices": 4, "parallel.shard_weights": True}):
        trainer = helpers.trainer(changes | devices)
        state, zeros = trainer.initial_state(), False
        for step, share in enumerate([0, 0, 0.2, 0.4, 0.6, 0.8, 1, 1, 1, 1]):
            state = next(trainer.advance(state, step, step + 1)).train_state
            weights = {path: np.array(x) for path, x in flat(state.params["model"]).items()}
            table = weights["encoder/words/embedding"]
            assert (table == 0).sum() == round(0.6 * (1 - (1 - share) ** 3) * table.size)
            assert not (table * zeros).any()
            zeros = table == 0
        assert weights["head/kernel"].all()
        last.append(table)
    np.testing.assert_allclose(*last, atol=1e-5)


def test_a_pruned_run_resumes(rows, tmp_path, monkeypatch):
    helpers.assert_it_resumes(rows | PRUNING | helpers.SGD, tmp_path, monkeypatch)


def test_a_run_that_selects_stops_early_or_is_extended_still_ends_pruned(rows, tmp_path):
    def sparsity(name):
        return (load_file(tmp_path / name / "model/weights.safetensors")["encoder/hidden/kernel"] == 0).mean()

    changes = rows | PRUNING | helpers.SGD | {"select": "validation/accuracy", "eval_every": 1}
    stopped = helpers.train(changes | {"steps": 500, "patience": 1}, tmp_path / "stopped")
    assert stopped["step"] == stopped["stopped_at"] < 100  # before the first round
    helpers.train(changes | {"steps": 2}, tmp_path / "longer")
    longer = helpers.flags(helpers.TINY | changes | {"steps": 20})
    helpers.cli("train", *longer, "--extend", f"--workdir={tmp_path / 'longer'}")
    assert helpers.record(tmp_path / "longer/results.json")["step"] == 20
    assert sparsity("stopped") == sparsity("longer") == pytest.approx(0.6, abs=0.01)


def test_the_report_has_the_best_setting_of_each_size(swept):
    (comparison,) = collect(swept).comparisons
    dense, small, half = points = by_size.points(comparison)
    for point, share in ((dense, 0), (small, 0.8), (half, 0.5)):
        (one,) = (
            one
            for each in comparison.winners
            for one in each.candidates
            if as_pairs(one.trial.setting) == point.setting
        )
        stored = load_file(one.folder / "model/weights.safetensors")
        assert point.size == sum(map(np.count_nonzero, stored.values()))
        assert (stored["encoder/hidden/kernel"] == 0).mean() == pytest.approx(share, abs=0.01)
    assert dense.scores["test/accuracy"] == comparison.winners[0].values("test/accuracy")
    assert [point.method for point in points] == ["erm", "magnitude_pruning", "magnitude_pruning"]
    assert "magnitude_pruning.sparsity=0.8" in (swept / "report.html").read_text().partition("By size")[2]
    assert "By size" not in report_of(next(swept.glob("erm-*")))


def test_a_method_that_only_adds_weights_is_no_study_of_sizes(swept):
    (comparison,) = collect(swept).comparisons
    dense, pruned = comparison.winners
    two = dataclasses.replace(comparison, winners=[dense, dataclasses.replace(pruned, candidates=pruned.runs)])
    assert len(by_size.points(two)) == 2
    assert not by_size.points(dataclasses.replace(two, baseline="magnitude_pruning"))


def report_of(folder):
    helpers.cli("report", f"--workdir={folder}")
    return (folder / "report.html").read_text()


def test_mistakes_are_refused_before_anything_is_written(swept, rows, tmp_path):
    teacher = {"method": "distillation", "distillation.teacher": str(next(swept.glob("erm-*")))}
    others = helpers.saved(helpers.reviews().replace({"good": "funny"}), tmp_path / "others.csv")
    numbers = {"data.train": helpers.task_file("features", tmp_path), "data.features": "size,odd"}
    for changes, message in [
        (teacher | {"data.train": others}, "has the labels bad, good, and the training rows have bad, funny"),
        (teacher | {"data.train": helpers.task_file("choice", tmp_path)}, "no head for choice"),
        (teacher | {"data.train": helpers.task_file("span", tmp_path)}, "own tokens"),
        (teacher | {"distillation.teacher": str(swept)}, "is a sweep"),
        (teacher | {"distillation.teacher": str(tmp_path / "runs/absent")}, "absent is not a folder"),
        ({"method": "magnitude_pruning", "magnitude_pruning.start": 0.8}, "must be below"),
        ({"method": "magnitude_pruning+weight_averaging"}, "do not combine"),
        ({"method": "magnitude_pruning", "model.layers": 0} | numbers, "no other matrix"),
    ]:
        with pytest.raises(UserError, match=message):
            run.check(helpers.experiment(rows | changes))
