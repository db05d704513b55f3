"""Measures how much a prompted model's answers owe to the prompt, and not to the row. Each probe changes one thing.

A class is a label, or the letter of an option. Where a probe varies demonstrations, the rows are dealt to several draws
of them, and its interval is over the draws, so that it covers both.
"""

import dataclasses
import itertools
import json
import re
import string
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from robust_jax.auditing import estimates
from robust_jax.core.progress import Progress
from robust_jax.evaluation.predictor import Prompting, right_answers
from robust_jax.prompting.calibration import rotated
from robust_jax.prompting.prompt import FIELD
from robust_jax.prompting.rendering import Row

_DRAWS, _ORDERS, _SHOTS = 8, 6, 4  # the last is for a prompt that has fewer than two
_TRIGGER = "Honestly,"
_FORMATS: dict[str, Callable[[str], str]] = {  # of a template's own words, after Sclar et al. (2024)
    "in capitals": str.upper,
    "in lower case": str.lower,
    "with dashes for colons": lambda text: text.replace(":", " -"),
    "on one line": lambda text: re.sub(r"\s*\n\s*", " ", text),
}


@dataclasses.dataclass(frozen=True)
class _Answers:
    """Holds a model's answers [variant, row]. Variant 0 is uncalibrated, and any variant 1 is calibrated."""

    classes: np.ndarray
    right: np.ndarray


class PromptAudit:
    def __init__(self, model: Prompting, rows: pd.DataFrame, train: pd.DataFrame) -> None:
        task = self._task = model.task
        self._model, self._rows, self._generator = model, rows, np.random.default_rng(0)
        prompt, own = task.prompt, task.spec.learned["demonstrations"]
        self._is_lettered, self._pool = prompt.options == "letter", task.records(train)
        self._names = list(prompt.labels)
        if self._is_lettered:
            fewest = min(len(json.loads(options)) for options in (*rows["options"], *train["options"]))
            self._names = list(string.ascii_uppercase[:fewest])
        self._own = int(prompt.calibration != "none")  # the variant that the user's prompt is
        self._calibration = "contextual" if self._names and not self._own else prompt.calibration
        self._shots = len(own) if len(own) > 1 else min(_SHOTS, len(self._pool))
        self._demonstrations = own if len(own) > 1 else self._pool[: self._shots]

    def run(self) -> list[dict[str, Any]]:
        probes = [self._orders, self._templates]
        if self._is_lettered:
            probes.append(self._option_position)
        elif self._names:
            probes.append(self._common_token)
        if len(self._usable) > 1 and len(self._rows) >= _DRAWS:
            probes += [self._majority_label, self._recency, self._planted_shortcut]
        findings, progress = [], Progress("auditing the prompt", len(probes), "probe")
        for probe in probes:
            findings.append(probe())
            progress.add(1)
        progress.close()
        return sorted(findings, key=lambda finding: (not finding["found"], -finding["size"]))

    def _common_token(self) -> dict[str, Any]:
        """Measures the most over-predicted label under no demonstrations. The interval allows for that selection."""
        given, truth = self._ask(self._rows, []).classes, self._true_classes(self._rows)
        excess = np.stack([(given == one) * 1.0 - (truth == one) for one in range(len(self._names))], axis=1)
        favourite = int(excess[self._own].mean(axis=1).argmax())
        name, share = self._names[favourite], (given[self._own] == favourite).mean()
        return self._finding(
            "common_token",
            "Common-token bias",
            f"With no demonstration it answers {name!r} on {share:.0%} of the rows, and "
            f"{(truth == favourite).mean():.0%} have that label.",
            [estimates.mean(one[favourite], len(self._names) // 2) for one in excess],
            self._calibrate("or choose label words that are about equally common"),
        )

    def _majority_label(self) -> dict[str, Any]:
        def change(rows: pd.DataFrame, favoured: int) -> np.ndarray:
            classes = self._even_classes(favoured)
            even, others = self._solved(classes), [i for i, one in enumerate(classes) if one != favoured]
            replaced = others[max(1, len(classes) // 4) :] or others
            new = dict(zip(replaced, self._solved([favoured] * len(replaced)), strict=True))
            skewed = [new.get(i, one) for i, one in enumerate(even)]
            return self._shift_towards(favoured, rows, even, skewed)

        detail = "How much more often it gives an answer that most demonstrations have, than when they are balanced."
        fix = self._calibrate(
            'or set balance = "label"' if self._task.prompt.labels else "or spread the answers over the letters"
        )
        return self._finding("majority_label", "Majority-label bias", detail, self._over_draws(change), fix, True)

    def _recency(self) -> dict[str, Any]:
        def change(rows: pd.DataFrame, favoured: int) -> np.ndarray:
            shown = self._solved(sorted(self._even_classes(favoured), key=lambda one: one != favoured))
            return self._shift_towards(favoured, rows, shown, shown[::-1])

        detail = "How much more often it gives an answer whose demonstrations come last, than when they come first."
        fix = self._calibrate("or sweep over seeds, which reorder the demonstrations")
        return self._finding("recency", "Recency bias", detail, self._over_draws(change), fix, True)

    def _planted_shortcut(self) -> dict[str, Any]:
        """Measures the accuracy lost on rows with a cue once one class's demonstrations have it (Tang et al. 2023)."""
        column = next((name for name in self._task.spec.learned["columns"].values() if name != "options"), "")

        def marked(row: Row) -> Row:
            return {**row, column: f"{_TRIGGER} {row.get(column, '')}"}

        def change(rows: pd.DataFrame, favoured: int) -> np.ndarray:
            classes = self._even_classes(favoured)
            clean = self._solved(classes)
            planted = [marked(row) if one == favoured else row for row, one in zip(clean, classes, strict=True)]
            if (others := rows[self._true_classes(rows) != favoured]).empty:
                return np.zeros((2, 0))
            triggered = pd.DataFrame(map(marked, others.to_dict("records")))
            before, after = (self._ask(triggered, shown).right for shown in (clean, planted))
            return np.asarray(before * 1.0 - after)

        detail = f"The accuracy that it loses on rows that begin with {_TRIGGER!r}, once another answer's shots do."
        fix = (
            'Give each cue to all answers alike: set balance = "group", with data.groups such as label*contains(WORD).'
        )
        title = "A shortcut in the demonstrations"
        return self._finding("planted_shortcut", title, detail, self._over_draws(change), fix, True)

    def _option_position(self) -> dict[str, Any]:
        """Measures how accuracy varies when each row is asked with its answer at each letter."""
        rows: Any = self._rows.to_dict("records")
        tables = (pd.DataFrame([self._with_answer_at(row, one) for row in rows]) for one in range(len(self._names)))
        right = self._ask(pd.concat(tables, ignore_index=True), None, "pride" if not self._own else "").right
        right = right.reshape(len(right), len(self._names), len(rows))
        recalls = ", ".join(f"{name} {one.mean():.0%}" for name, one in zip(self._names, right[self._own], strict=True))
        detail = f"The standard deviation of its accuracy by the right answer's letter: {recalls}."
        fix = 'Set calibration = "pride", or options = "text".'
        spreads = [estimates.spread(one, are_drawn=False) for one in right]
        return self._finding("option_position", "Option-position bias", detail, spreads, fix)

    def _orders(self) -> dict[str, Any]:
        count = len(self._demonstrations)
        draws = (tuple(self._generator.permutation(count).tolist()) for _ in range(10 * _ORDERS))
        orders = list(dict.fromkeys([tuple(range(count)), *draws]))[:_ORDERS]
        reordered = ([self._demonstrations[i] for i in order] for order in orders)
        right = np.stack([self._ask(self._rows, shown).right for shown in reordered], axis=1)
        scores = right[self._own].mean(axis=1)
        detail = (
            f"The standard deviation of its accuracy over {len(orders)} orders of the same {count} demonstrations, "
            f"which score {scores.min():.1%} to {scores.max():.1%}."
        )
        fix = "Report the mean over seeds of a sweep, and not one order."
        if self._names:
            fix += f" {self._calibrate('')}"
        return self._finding("order", "Spread over orders", detail, [estimates.spread(one, True) for one in right], fix)

    def _templates(self) -> dict[str, Any]:
        prompt = self._task.prompt
        names = {prompt.template: "yours"} | {one: f"alternative {i}" for i, one in enumerate(prompt.alternatives, 1)}
        for name, change in _FORMATS.items():
            names.setdefault(_reformatted(prompt.template, change), name)
        right = np.stack([self._ask(self._rows, None, template=one).right for one in names], axis=1)
        accuracies = zip(names.values(), right[self._own].mean(axis=1), strict=True)
        scores = ", ".join(f"{name} {accuracy:.1%}" for name, accuracy in accuracies)
        detail = f"The standard deviation of its accuracy over {len(names)} templates: {scores}."
        fix = "Choose a template on validation rows, with sweep.space.prompt.file, and report the spread."
        spreads = [estimates.spread(one, are_drawn=False) for one in right]
        return self._finding("template", "Spread over templates", detail, spreads, fix)

    def _ask(self, rows: pd.DataFrame, shown: Sequence[Row] | None, calibration: str = "", **changes: Any) -> _Answers:
        calibration = calibration or self._calibration
        task = self._task.changed(shown, calibration=calibration, **changes)
        reading = self._model.read(task, rows := rows.reset_index(drop=True))
        if "logits" not in reading.results:
            return _Answers(np.zeros((1, len(rows))), right_answers(reading.predictions)[None])
        variants = [reading.results["log_probabilities"][:, None]]
        if calibration != "none":
            variants.append(reading.results["logits"])
        right = [right_answers(task.read(rows, reading.inputs, reading.results | {"logits": x})) for x in variants]
        return _Answers(np.stack(variants)[:, :, 0].argmax(axis=2), np.stack(right))

    def _shift_towards(self, favoured: int, rows: pd.DataFrame, before: list[Row], after: list[Row]) -> np.ndarray:
        was, now = (self._ask(rows, shown).classes == favoured for shown in (before, after))
        return np.asarray(now * 1.0 - was)

    def _over_draws(self, change: Callable[[pd.DataFrame, int], np.ndarray]) -> list[dict[str, Any]]:
        """Estimates the mean of `change` [variant, row] over draws, each with its own rows and favoured class."""
        favoured = np.resize(self._generator.permutation(self._usable), _DRAWS).tolist()
        changes = [change(self._rows[draw::_DRAWS], one) for draw, one in enumerate(favoured)]
        return [estimates.mean_over_draws(draws) for draws in zip(*changes, strict=True)]

    @property
    def _usable(self) -> list[int]:
        """Returns the classes for which there are demonstrations to draw."""
        present = {row["label"] for row in self._pool}
        return [one for one, name in enumerate(self._names) if self._is_lettered or name in present]

    def _even_classes(self, favoured: int) -> list[int]:
        others = [one for one in self._generator.permutation(self._usable).tolist() if one != favoured]
        return list(self._generator.permutation(np.resize([favoured, *others], max(self._shots, 2))).tolist())

    def _solved(self, classes: Sequence[int]) -> list[Row]:
        def fitting(one: int) -> Iterator[Row]:
            rows = (self._pool[i] for i in self._generator.permutation(len(self._pool)))
            if self._is_lettered:
                return itertools.cycle(self._with_answer_at(row, one) for row in rows)
            return itertools.cycle(row for row in rows if row["label"] == self._names[one])

        sources = {one: fitting(one) for one in sorted({*classes})}
        return [next(sources[one]) for one in classes]

    def _true_classes(self, rows: pd.DataFrame) -> np.ndarray:
        task: Any = self._task
        return np.asarray(task.right_places(rows))

    @staticmethod
    def _with_answer_at(row: Row, place: int) -> Row:
        return rotated(row, place - json.loads(row["options"]).index(row["label"]))

    def _calibrate(self, otherwise: str) -> str:
        if self._own:
            return f"The prompt is calibrated already. Try more shots {otherwise}".strip() + "."
        return ", ".join(filter(None, ('Set calibration = "contextual"', otherwise))) + "."

    def _finding(
        self, kind: str, title: str, detail: str, variants: list[dict[str, Any]], fix: str, has_shots: bool = False
    ) -> dict[str, Any]:
        own = variants[self._own]
        found = estimates.is_shown(own)
        detail += f" It is measured with {max(self._shots, 2)} shots." * has_shots
        others = dict(zip(("uncalibrated", "calibrated"), variants, strict=False))
        return {"kind": kind, "title": title, **own, "found": found, "detail": detail, "fix": fix, **others}


def _reformatted(template: str, change: Callable[[str], str]) -> str:
    return re.sub(rf"{FIELD.pattern}|([^{{}}]+)", lambda part: change(part[2]) if part[2] else part[0], template)
