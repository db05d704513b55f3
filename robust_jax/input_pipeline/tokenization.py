"""Turns texts into token ids, a piece of the table at a time, so that few tokens are Python objects at once."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import tokenizers
from tokenizers import normalizers, pre_tokenizers, processors, trainers

from robust_jax.core.errors import UserError
from robust_jax.input_pipeline import token_cache
from robust_jax.input_pipeline.encoded import Encoded, Ragged
from robust_jax.input_pipeline.terms import Terms

_ROWS_PER_PIECE, _CHARACTERS_PER_PIECE = 5_000, 2**21
SPECIAL = ["[UNK]", "[CLS]", "[SEP]"]
_FEWEST_TOKENS = 8
_LONG_TEXT, _LONGEST_WORD = 2**15, 1000  # characters
_UNSPACED = r"[\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]\p{M}*"

from_json = tokenizers.Tokenizer.from_str


class WordRules(NamedTuple):
    size: int
    min_count: int
    special_tokens: bool
    types: bool  # whether a pair's second text has the type 1 even without special tokens
    by_character: bool  # whether all scripts without spaces are split so, as Han always is


def train_word_tokenizer(table: pd.DataFrame, rules: WordRules) -> str:
    """Lower-cased words and punctuation marks. Returns it as JSON."""

    def compute() -> token_cache.Arrays:
        return {"json": np.frombuffer(_train(table, rules).to_str().encode(), np.uint8)}

    return token_cache.cached(table, str(rules), compute)["json"].tobytes().decode()


def _train(table: pd.DataFrame, rules: WordRules) -> tokenizers.Tokenizer:
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.BertNormalizer(strip_accents=False)])
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    if rules.by_character:
        unspaced = pre_tokenizers.Split(tokenizers.Regex(_UNSPACED), "isolated")
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([tokenizer.pre_tokenizer, unspaced])
    trainer = trainers.WordLevelTrainer(
        vocab_size=rules.size, min_frequency=rules.min_count, special_tokens=SPECIAL, show_progress=False
    )
    fields = [name for name in ("text", "text_pair") if name in table]
    texts = (piece[name].tolist() for piece in _pieces(table) for name in fields)
    tokenizer.train_from_iterator(([part for text in some for part in _parts(text)] for some in texts), trainer)
    if rules.special_tokens:
        tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    elif rules.types:
        tokenizer.post_processor = processors.TemplateProcessing("$A:0", "$A:0 $B:1")
    return tokenizer


def _parts(text: str) -> Iterator[str]:
    """Cut between words. A tokenizer needs some hundred bytes for each character that it holds."""
    start = 0
    while len(text) - start > _LONG_TEXT:
        space = text.rfind(" ", start + 1, start + _LONG_TEXT)
        end = space if space > 0 else start + _LONG_TEXT
        yield text[start:end]
        start = end
    yield text[start:]


@dataclasses.dataclass(frozen=True)
class Text:
    """Encodes a table's `text` and `text_pair`. The ids of a soft `prompt` follow each sequence."""

    tokenizer: tokenizers.Tokenizer
    max_length: int
    prompt: range = range(0)
    terms: Terms | None = None

    @property
    def room(self) -> int:
        room = self.max_length - len(self.prompt)
        if room < _FEWEST_TOKENS:
            raise UserError(f"model.max_length leaves {room} tokens for the text, and {_FEWEST_TOKENS} is the least.")
        return room

    def encode(self, table: pd.DataFrame) -> tuple[Ragged, np.ndarray]:
        """The rows' tokens, and which rows were cut."""
        self.tokenizer.enable_truncation(self.room)
        arrays = token_cache.cached(table, f"{self.prompt} {self.tokenizer.to_str()}", lambda: self._encode(table))
        lengths, cut = arrays.pop("lengths"), arrays.pop("cut")
        tokens = Ragged.from_flat(arrays, lengths)
        return self.terms.annotate(tokens) if self.terms else tokens, cut

    def _encode(self, table: pd.DataFrame) -> token_cache.Arrays:
        parts, cut, prompt = [], [], list(self.prompt)
        for piece in _pieces(table):
            encodings = self.tokenizer.encode_batch_fast(_inputs(self._shortened(piece)))
            values = {"ids": [encoding.ids + prompt for encoding in encodings]}
            if "text_pair" in table:
                values["types"] = [encoding.type_ids + [1] * len(prompt) for encoding in encodings]
            parts.append(Ragged.of(**values))
            cut += [len(encoding) == self.room and bool(encoding.overflowing) for encoding in encodings]
        joined = Ragged.concatenate(parts)
        return {**joined.values, "lengths": joined.lengths, "cut": np.array(cut)}

    def _shortened(self, table: pd.DataFrame) -> pd.DataFrame:
        """Without most of what would be cut, which gives the same tokens."""

        def start_of(text: str) -> str:
            size = max(_LONG_TEXT, 4 * self.room)
            while size < len(text) and not self.tokenizer.encode_batch_fast([text[:size]])[0].overflowing:
                size *= 2
            return text[: size + _LONGEST_WORD]

        texts = table.filter(["text", "text_pair"])
        return texts.map(start_of) if any(texts[name].str.len().max() > _LONG_TEXT for name in texts) else texts

    def characters(self, table: pd.DataFrame) -> Iterator[np.ndarray]:
        """For each token of each row of `encode`: its field (0, 1, or -1 if special), and where it begins and ends."""
        self.tokenizer.enable_truncation(self.room)
        for piece in _pieces(table):
            for encoding in self.tokenizer.encode_batch(_inputs(self._shortened(piece))):
                yield np.pad(_columns(encoding)[2:], ((0, 0), (0, len(self.prompt))), constant_values=-1)

    def windows(self, table: pd.DataFrame, overlap: int) -> Encoded:
        """Each question with each window of its passage. Only a question of over half a window is cut."""
        self.tokenizer.no_truncation()
        encodings = (one for piece in _pieces(table) for one in self.tokenizer.encode_batch(_inputs(piece)))
        prompt = np.array([(token, 1, -1, 0, 0) for token in self.prompt], np.int32).reshape(-1, 5).T
        windows, rows, bounds, cut = [], [], [], 0
        for row, tokens in enumerate(map(_columns, encodings)):
            excess = np.flatnonzero(tokens[2] == 0)[self.room // 2 - 2 :]
            kept = np.delete(tokens, excess, axis=1)
            inside = np.flatnonzero(kept[2] == 1)
            first, stop = (inside[0], inside[-1] + 1) if len(inside) else (kept.shape[1],) * 2
            size = self.room - kept.shape[1] + len(inside)
            shared = min(overlap, size // 2)
            for start in range(first, max(stop - shared, first + 1), size - shared):
                end = min(start + size, stop)
                windows.append(np.concatenate([kept[:, :first], kept[:, start:end], kept[:, stop:], prompt], axis=1))
                rows.append(row)
                bounds.append((first, first + end - start))
            cut += bool(len(excess))
        ids, types, _, begin, end = np.concatenate(windows, axis=1)
        lengths = np.array([window.shape[1] for window in windows], np.int32)
        return Encoded(
            Ragged.from_flat({"ids": ids, "types": types}, lengths),
            np.array(rows),
            columns={"passage": np.array(bounds, np.int32)},
            truncated=cut,
            characters=Ragged.from_flat({"begin": begin, "end": end}, lengths),
        )


def _columns(encoding: tokenizers.Encoding) -> np.ndarray:
    """Rows of ids, types, fields, and first and last characters."""
    fields = [-1 if field is None else field for field in encoding.sequence_ids]
    offsets = np.array(encoding.offsets, np.int32).reshape(-1, 2).T
    return np.concatenate([np.array([encoding.ids, encoding.type_ids, fields], np.int32), offsets])


def _inputs(table: pd.DataFrame) -> list[str] | list[tuple[str, str]]:
    texts = table["text"].tolist()
    return list(zip(texts, table["text_pair"].tolist(), strict=True)) if "text_pair" in table else texts


def _pieces(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    for start in range(0, len(table), _ROWS_PER_PIECE):
        rows = table.iloc[start : start + _ROWS_PER_PIECE]
        sizes = sum(rows[name].str.len().to_numpy(np.int64) for name in ("text", "text_pair") if name in rows)
        yield from (piece for _, piece in rows.groupby(np.cumsum(sizes) // _CHARACTERS_PER_PIECE))
