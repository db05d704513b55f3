"""Hides named words from the model, in training and in use."""

from typing import Any

import regex

from robust_jax.core.capabilities import Capability
from robust_jax.core.errors import UserError
from robust_jax.core.settings import setting
from robust_jax.datasets.dataset import Dataset, input_text
from robust_jax.methods.shared.stage import Stage, StageContext
from robust_jax.readers.features import require_text
from robust_jax.shortcuts import ngrams

_MARKS = r"[^\w\s]{0,3}"


class Masking(Stage):
    """Deletes the words from every text before it is tokenized. The stored model does so too, whenever it predicts.

    A placeholder would tell the model that the word was there, and so would the marks around it, as in `[spam]`. So
    nothing is left in its place. Unlike a method that balances rows, it needs no row that goes against the cue.

    Args:
      words: The words or phrases, in any case.
    """

    uses = "the words to hide"
    only_sets_start = True
    requires = Capability.SEQUENCE_LEVEL

    words: tuple[str, ...] = setting((), "The words or phrases to hide.")

    def head_options(self, dataset: Dataset) -> dict[str, Any]:
        if not (self.words and all(map(ngrams.words, self.words))):
            raise UserError("masking needs words, and ignores punctuation. Set masking.words, as in spam,click here.")
        phrases = "|".join(map(ngrams.pattern_of, sorted(self.words, key=len, reverse=True)))
        return {"masked": rf"(?iV1){_MARKS}(?:{phrases}){_MARKS}"}

    def check(self, context: StageContext) -> None:
        require_text(context.table, "masking")
        texts = input_text(context.table)
        for word in self.words:
            if not any(map(regex.compile(f"(?iV1){ngrams.pattern_of(word)}").search, texts)):
                raise UserError(f"No training row has {word!r}, so there is nothing to hide. Correct masking.words.")
