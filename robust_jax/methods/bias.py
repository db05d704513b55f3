"""Stages that train bias models and teachers, for the debiasing criteria."""

import functools
import math

import numpy as np
import scipy.special

from robust_jax.errors import UserError
from robust_jax.methods.stage import Lab, Stage
from robust_jax.shallow import linear, sentences, views
from robust_jax.tasks.base import FIXED_CLASSES
from robust_jax.training.plan import Plan

_FLOOR = -30.0  # no bias model rules a class out


class FitBias(Stage):
    tasks = FIXED_CLASSES

    def check(self, lab: Lab) -> None:
        kind, rows = lab.task.spec.kind, lab.table.head(50)
        for view in set(lab.bias.models) - {"undertrained"}:
            if kind != "span":
                views.features(view, linear.by_option(rows).reset_index(drop=True) if kind == "choice" else rows)
            elif view not in sentences.VIEWS:
                raise UserError(f"For spans, bias.models takes position, overlap or undertrained, not {view!r}.")

    def before(self, plan: Plan, lab: Lab) -> Plan:
        models = lab.bias.models or ("undertrained",)
        each = [
            _undertrained(plan, lab)
            if view == "undertrained"
            else lab.remember(view, functools.partial(_shallow, view, plan, lab))
            for view in models
        ]
        bias = np.maximum(scipy.special.log_softmax(sum(each), axis=-1), _FLOOR).astype(np.float32)
        right = bias.argmax(axis=-1) == plan.examples.columns["label"].reshape(len(bias), -1)
        lab.report(bias_models=models, bias_accuracy=float(right.all(axis=1).mean()))
        return plan.with_columns(bias=bias)


class FitTeacher(Stage):
    """The teacher is the model itself, trained by ERM for as long."""

    def before(self, plan: Plan, lab: Lab) -> Plan:
        found = lab.inspect(lab.fit(plan, lab.steps), plan.examples, "log_probabilities")
        return plan.with_columns(teacher=np.maximum(found["log_probabilities"], _FLOOR))


def _shallow(view: str, plan: Plan, lab: Lab) -> np.ndarray:
    kind, table = lab.task.spec.kind, lab.table
    folds = linear.folds_of(table, kind)
    if kind == "span":
        return sentences.spans_out_of_fold(view, table, plan.examples, lab.task.network.size, folds)
    if kind == "choice":
        return linear.choices_out_of_fold((view,), table, folds)[:, None]
    return linear.out_of_fold(views.features(view, table), plan.examples.columns["label"], folds)[:, None]


def _undertrained(plan: Plan, lab: Lab) -> np.ndarray:
    """Two copies of the model each see a few examples of one half, and predict the other (Utama et al. 2020)."""
    halves, found = linear.folds_of(lab.table, lab.task.spec.kind, 2)[plan.examples.rows], []
    for half in (0, 1):
        chosen = lab.generator().permutation(np.flatnonzero(halves != half))[: lab.bias.examples]
        steps = math.ceil(lab.bias.epochs * len(chosen) / lab.batch_size)
        params = lab.fit(plan.replace(counts=np.bincount(chosen, minlength=len(halves))), steps)
        found.append(lab.inspect(params, plan.examples, "log_probabilities")["log_probabilities"])
    return np.where(halves[:, None, None] == 0, *found)
