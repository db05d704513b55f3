"""The audit of a model, on a sample of the test rows or, without any, of the rows that it was not trained on."""

import dataclasses
import importlib.resources
import math
import pathlib
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from robust_jax.auditing import (
    behaviour,
    gradients,
    multi_hop,
    options,
    perturbations,
    reliance,
    restyling,
    slices,
    triggers,
)
from robust_jax.auditing.data import DataAudit
from robust_jax.auditing.examples import shown_rows, shown_with_predictions
from robust_jax.auditing.prompt_biases import PromptAudit
from robust_jax.core.capabilities import Capability
from robust_jax.core.errors import UserError, unknown
from robust_jax.datasets import own_files, units
from robust_jax.datasets.dataset import input_hashes
from robust_jax.evaluation.predictor import Gradients, Predictor, credit, right_answers
from robust_jax.methods.shared.word_edits import read_word_list
from robust_jax.readers import facts, files, labels
from robust_jax.readers.schema import TaskSchema, require
from robust_jax.shortcuts import ngrams
from robust_jax.shortcuts.subject import Subject

CHECKS = (
    "edits",
    "behaviour",
    "prompt",
    "attributions",
    "influences",
    "triggers",
    "multi_hop",
    "options",
    "style",
    "slices",
)

_OF_SOME_TASKS: dict[str, Callable[[TaskSchema], bool]] = {
    "options": lambda schema: schema.can(Capability.OPTIONS) and not schema.can(Capability.PREFERENCES),
    "style": lambda schema: schema.can(Capability.PREFERENCES),
}
_NEEDING_GRADIENTS = ("attributions", "influences", "triggers")
_ATTRIBUTED_SHARE, _TRAINING_MULTIPLE, _SLICED_MULTIPLE = 0.25, 4, 10  # of the sample's size
_FEWEST_ROWS, _FEWEST_UNSEEN = 3, 10
_ROWS_PER_ATTACK = 8  # where the budget is short
_HIGHLIGHTED, _WORDS, _MISTAKES = 4, 15, 3


@dataclasses.dataclass
class ModelAudit:
    """Runs the checks of a model. Its constructor refuses a request that cannot work, before `run` does any of them."""

    model: Predictor
    subject: Subject
    size: int
    suite: str
    synonyms: str
    checks: str = ""  # separated by commas; unset, all that apply
    banned: str = ""

    def __post_init__(self) -> None:
        model, table = self.model, self.subject.table
        self.notes: list[str] = []  # on what was skipped
        self._checks = {*filter(None, map(str.strip, self.checks.split(",")))} or {*CHECKS}
        if odd := self._checks - {*CHECKS}:
            raise unknown("check", min(odd), CHECKS)
        for name, suits in _OF_SOME_TASKS.items():
            if self.checks and name in self._checks:
                require(suits, f"The check `{name}`", self.subject.name, self.subject.schema)
            self._checks -= set() if suits(self.subject.schema) else {name}
        lines = files.read_lines(pathlib.Path(self.banned).expanduser()) if self.banned else ()
        self._banned = {word for line in lines for word in ngrams.words(line)}
        model.adopt(self.subject.schema, table)
        if model.schema is not self.subject.schema:
            advice = " Give a --prompt." * model.schema.can(Capability.LIKELIHOOD)
            raise UserError(
                f"{self.subject.name} is for {self.subject.schema.name}, and the model is for "
                f"{model.schema.name}.{advice}"
            )
        if model.ensemble_size > 1:
            raise UserError("An ensemble is not audited. Give one of the sweep's run folders as --model.")
        if (train := model.history.sample("train")) is not None:
            own_files.check_columns(table, train, self.subject.name)
        known = list(model.labels) if self.subject.has_labels else None
        self._table = labels.match_labels(table, known, self.subject.name) if known else table
        tests = [*(behaviour.read_suite(self.suite) if self.suite else ()), *behaviour.read_suite()]
        self._tests = behaviour.tables_for(model, tests, "text_pair" in table)
        self._attacked = perturbations.ATTACKED_ROWS
        self._synonyms = read_word_list(self.synonyms or str(importlib.resources.files(__package__) / "synonyms.txt"))

    def run(self, data: DataAudit) -> dict[str, Any]:
        model, subject, generator = self.model, self.subject, np.random.default_rng(0)
        fitted = model.history.was_fitted_on(self._table)
        unseen = subject.counted & ~fitted
        without_test = unseen if unseen.sum() >= _FEWEST_UNSEEN else subject.counted
        pool = subject.is_test if subject.is_test.any() else without_test
        chosen, sliced = self._within_budget(generator.permutation(np.flatnonzero(pool)), data)
        table = self._table.iloc[chosen].reset_index(drop=True)
        scored = model.score_with_features(table)
        shuffled = generator.permutation(np.flatnonzero(subject.counted))
        train = self._table.iloc[shuffled[: _TRAINING_MULTIPLE * self.size]]
        results: dict[str, Any] = {
            "name": model.name,
            "rows": len(table),
            "on_test_rows": bool(subject.is_test.any()),
            "trained_on_rows": int(fitted[chosen].sum()) if model.history.is_known else None,
            "truncated": scored.truncated,
            "right": float(credit(scored.predictions).mean()),
            "reliance": [
                reliance.by_agreement(scored, table, finding.values[chosen], finding.agrees[chosen]) | tested
                for finding, tested in zip(
                    data.findings, reliance.of_words(model, data.findings, subject, table), strict=True
                )
            ],
        }
        if "style" in self._checks:
            results["styles"] = restyling.test(model, data.findings, subject, table)
            tests = restyling.of_findings(data.findings, results["styles"])
            results["reliance"] = [own | tested for own, tested in zip(results["reliance"], tests, strict=True)]
        before, others = scored.predictions, train[~np.isin(input_hashes(train), input_hashes(table))]
        if len(sliced):
            rows = self._table.iloc[sliced].reset_index(drop=True)
            results |= {"sliced_rows": len(rows), "slices": slices.find(rows, model.score(rows).predictions)}
        if "edits" in self._checks:
            results["perturbations"] = perturbations.perturb(model, table, before, self._synonyms)
            results["attack"] = perturbations.attack(model, table, before, self._synonyms, self._attacked)
        if data.findings and scored.features is None:
            self._skip("the probes for shortcuts", "features")
        if "behaviour" in self._checks:
            results["behaviour"] = behaviour.run_tests(model, self._tests)
            if len(results["behaviour"]) < len(self._tests):
                self._skip("the behavioural tests of direction", "probabilities")
        if "multi_hop" in self._checks and (self.checks or "paragraphs" in table):
            results |= self._multi_hop(table, before)
        if "options" in self._checks:
            results["options"] = options.probe(model, table, before)
        if "prompt" in self._checks and model.prompting:
            biases = PromptAudit(model.prompting, table, others if len(others) >= _FEWEST_UNSEEN else train).run()
            results |= {"prompt": model.prompting.task.described(table), "prompt_findings": biases}
        elif "prompt" in self._checks and self.checks:
            self._skip("`prompt`", "prompt")
        if not (network := model.gradients):
            if skipped := [f"`{name}`" for name in _NEEDING_GRADIENTS if name in self._checks]:
                self._skip(", ".join(skipped), "gradients")
            return results
        if "triggers" in self._checks and triggers.can_search(network):
            results["triggers"] = self._triggers(network, table, before, others, data.tokens)
        if "attributions" in self._checks:
            attributed = table.head(max(1, round(_ATTRIBUTED_SHARE * self.size)))
            results["attributions"] = self._attributions(network, attributed, data.tokens)
        if "influences" in self._checks and "players" not in network.task.spec.learned:  # IRM games' head is too large
            results["influences"] = self._influences(network, table, before, train)
        return results

    def _within_budget(self, pool: np.ndarray, data: DataAudit) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rows for the checks and those for slices, as the budget allows, and says what they will take."""
        model, chosen, wanted = self.model, pool[: self.size], min(len(pool), self.size)
        budget = math.inf if model.budget is None else model.budget
        if "behaviour" in self._checks and model.unasked(*(table for _, table in self._tests)) > budget / 2:
            self._checks -= {"behaviour"}
            self.notes.append("The audit skipped `behaviour`, whose tests would take over half of --budget.")
        while (count := self._most_answers(chosen, data)) > budget and len(chosen) > _FEWEST_UNSEEN:
            chosen = chosen[: max(int(0.9 * len(chosen)), _FEWEST_UNSEEN)]
            self._attacked = min(self._attacked, len(chosen) // _ROWS_PER_ATTACK)
        answers_per_row = 2 if self.subject.has_preferences else 1
        more = int(min(_SLICED_MULTIPLE * self.size - len(chosen), max(budget - count, 0) / answers_per_row))
        sliced = self._one_of_each_unit(pool[: len(chosen) + more]) if "slices" in self._checks else pool[:0]
        model.announce(count + model.unasked(self._table.iloc[np.setdiff1d(sliced, chosen)]), is_exact=False)
        self.notes += [f"To keep to --budget, the audit took {len(chosen):,} rows in place of {wanted:,}."] * (
            len(chosen) < wanted
        )
        return chosen, sliced

    def _one_of_each_unit(self, rows: np.ndarray) -> np.ndarray:
        """Returns rows whose errors are independent, as a test of significance needs."""
        return rows[np.unique(units.of(self._table.iloc[rows], self.subject.schema), return_index=True)[1]]

    def _most_answers(self, chosen: np.ndarray, data: DataAudit) -> int:
        if not self.model.is_costly:
            return 0
        table, adaptive = self._table.iloc[chosen].reset_index(drop=True), 0
        planned = [table, *(reliance.with_and_without(one, self.subject, table) for one in data.findings if one.field)]
        planned += [rows for _, rows in self._tests] if "behaviour" in self._checks else []
        if "edits" in self._checks:
            planned.append(perturbations.edited_rows(self.model.schema, table, self._synonyms))
            adaptive += min(self._attacked, len(table)) * perturbations.MOST_TRIES
        if "options" in self._checks:
            planned.append(options.variants(self.model, table))
        if "style" in self._checks:
            planned.append(restyling.variants(data.findings, self.subject, table))
        if "multi_hop" in self._checks and facts.has_facts(table):
            adaptive += multi_hop.most_probes(table)
        return self.model.unasked(*planned) + adaptive

    def _skip(self, checks: str, ability: str) -> None:
        self.notes.append(f"The audit skipped {checks}, since the model offers no {ability}.")

    def _multi_hop(self, table: pd.DataFrame, before: pd.DataFrame) -> dict[str, Any]:
        if not facts.has_facts(table):
            self.notes.append(
                "The audit skipped `multi_hop`, which needs the columns `paragraphs`, `facts` and `supporting`."
            )
        elif "confidence" not in before:
            self._skip("`multi_hop`", "confidence")
        else:
            if not (found := multi_hop.probes(self.model, table, before)):
                self.notes.append("The audit skipped `multi_hop`, since no row has supporting facts in two paragraphs.")
            return {"multi_hop": found}
        return {}

    def _triggers(
        self,
        network: Gradients,
        table: pd.DataFrame,
        before: pd.DataFrame,
        others: pd.DataFrame,
        correlated: pd.DataFrame,
    ) -> list[dict[str, Any]]:
        """Searches for triggers, but not among words that lean to a single text's label, which may really change it."""
        leaning = {*correlated["token"][correlated["significant"]]} if "text_pair" not in table else set()
        if others.empty:  # the sample is all the rows
            others, table, before = table[::2], table[1::2], before[1::2]
        return triggers.Triggers(network, self._banned | leaning).found(table, before, others)

    def _attributions(self, network: Gradients, table: pd.DataFrame, correlated: pd.DataFrame) -> dict[str, Any]:
        reading = network.read(table)
        attributions, tokenizer = gradients.integrated_gradients(network, reading), network.task.text.tokenizer
        stream, count, rows = reading.inputs.inputs, reading.inputs.sequences_per_example, []
        for row, example in enumerate(reading.deciding):
            option = int(reading.results["logits"][example, 0].argmax()) if count > 1 else 0
            pieces = tokenizer.decode_batch([[token] for token in stream.sequence(example * count + option).tolist()])
            pairs = zip(map(str.strip, pieces), attributions.values[row, option].tolist(), strict=False)
            rows.append([(piece, value) for piece, value in pairs if piece])
        predictions = reading.predictions["prediction"]
        towards = predictions if self.subject.has_labels else ["the answer"] * len(rows)
        each = [(w.casefold(), label, v) for row, label in zip(rows, towards, strict=True) for w, v in row]
        words = pd.DataFrame(each, columns=["token", "towards", "value"])
        totals = words.groupby(["token", "towards"])["value"].agg(total="sum", count="size").reset_index()
        leanings = correlated[["token", "label", "z", "significant"]].sort_values("z")
        totals = totals.merge(leanings.drop_duplicates("token", keep="last"), how="left")
        totals = totals.fillna({"label": "", "z": 0.0, "significant": False})
        frequent = totals[totals["count"] >= min(_FEWEST_ROWS, totals["count"].max())]
        shortest = sorted(range(len(rows)), key=lambda row: max(len(rows[row]), 12))[:_HIGHLIGHTED]
        examples = [{"tokens": rows[i], "label": table["label"][i], "prediction": predictions[i]} for i in shortest]
        return {
            "rows": len(rows),
            "largest_error": float(attributions.errors.max()),
            "words": frequent.nlargest(_WORDS, "total").to_dict("records"),
            "examples": examples,
        }

    def _influences(
        self, network: Gradients, table: pd.DataFrame, predictions: pd.DataFrame, train: pd.DataFrame
    ) -> list[dict[str, Any]]:
        """Returns the surest mistakes, each with the training rows that pull hardest against its right answer."""
        known = table["label"].isin(train["label"]) | (not self.subject.has_labels)
        mistakes = predictions["confidence"][~right_answers(predictions) & known].nlargest(_MISTAKES).index
        if mistakes.empty:
            return []
        scores = gradients.influences(network, train, table.loc[mistakes])
        return [
            {"mistake": mistake, "opponents": shown_rows(train.iloc[np.argsort(influence)[:2]])}
            for mistake, influence in zip(shown_with_predictions(table, predictions, mistakes), scores, strict=True)
        ]
