"""Keeps a model's answers in a file until its command has finished, so that an interrupted one asks for none again."""

import contextlib
import hashlib
import json
import pathlib
from collections.abc import Mapping
from typing import Any

from robust_jax.evaluation.outside.answers import Answer


def key_of(given: Any) -> str:
    """Returns a digest of a model's input. The file holds these, and none of the texts."""
    text = "text " + given if isinstance(given, str) else json.dumps(given)
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()


class KeptAnswers:
    """A file whose first line identifies the model, and whose other lines each hold one call's answers."""

    def __init__(self, path: pathlib.Path, parts: Mapping[str, str]) -> None:
        self._path, self._parts, self._is_begun = path, parts, False

    def read(self) -> tuple[dict[str, Answer], str]:
        """Returns the answers of an earlier attempt. If the model has changed since, it names a part that did."""
        records = []
        with contextlib.suppress(FileNotFoundError), self._path.open("rb") as stream:
            for line in stream:
                with contextlib.suppress(ValueError):  # a killed command leaves half a line
                    records.append(json.loads(line))
        if not records or "parts" not in records[0]:
            return {}, ""
        own_doing = {name for record in records for name in record.get("changed_by_calls", ())}
        if changed := sorted(_differing(records[0]["parts"], self._parts) - own_doing):
            return {}, changed[0]
        self._is_begun, answers = True, {}
        for record in (one for one in records if "keys" in one):
            lists = [*map(tuple, record["classes"])]
            for key, (value, kind, shares, confidence) in zip(record["keys"], record["answers"], strict=True):
                answers[key] = Answer(value, lists[kind], bytes.fromhex(shares), confidence)
        return answers, ""

    def add(self, answers: Mapping[str, Answer]) -> None:
        lists = {classes: place for place, classes in enumerate(dict.fromkeys(one.classes for one in answers.values()))}
        rows = [(one.value, lists[one.classes], one.probabilities.hex(), one.confidence) for one in answers.values()]
        self._append({"keys": [*answers], "classes": [*lists], "answers": rows})

    def note_interruption(self, parts_now: Mapping[str, str]) -> None:
        """Records which parts the model changes by itself, such as a count of its calls."""
        if self._is_begun:
            self._append({"changed_by_calls": sorted(_differing(self._parts, parts_now))})

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
        self._is_begun = False

    def _append(self, record: Mapping[str, Any]) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if not self._is_begun:
            self._path.write_text(json.dumps({"parts": self._parts}), "utf-8")
            self._is_begun = True
        with self._path.open("a", encoding="utf-8") as stream:
            stream.write("\n" + json.dumps(record))


def _differing(first: Mapping[str, str], second: Mapping[str, str]) -> set[str]:
    return {name for name in {*first, *second} if first.get(name) != second.get(name)}
