"""Word-level tokenizers for classifiers, and tokenizing a table without holding its tokens as Python objects."""

from collections.abc import Iterator

import pandas as pd
import tokenizers
from tokenizers import normalizers, pre_tokenizers, processors, trainers

from robust_jax.data.encoded import Ragged

_ROWS_PER_PIECE = 20_000
_SPECIAL = ["[UNK]", "[CLS]", "[SEP]"]


def train_word_tokenizer(table: pd.DataFrame, size: int, min_count: int, special_tokens: bool) -> tokenizers.Tokenizer:
    """Lower-cased words and punctuation marks."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(strip_accents=False)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    trainer = trainers.WordLevelTrainer(
        vocab_size=size, min_frequency=min_count, special_tokens=_SPECIAL, show_progress=False
    )
    fields = [name for name in ("text", "text_pair") if name in table]
    tokenizer.train_from_iterator((piece[name].tolist() for piece in pieces(table) for name in fields), trainer)
    if special_tokens:
        tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    return tokenizer


def tokenize(tokenizer: tokenizers.Tokenizer, table: pd.DataFrame, max_length: int) -> tuple[Ragged, int]:
    """The rows' tokens, and how many rows were cut."""
    tokenizer.enable_truncation(max_length)
    parts, truncated = [], 0
    for piece in pieces(table):
        texts = piece["text"].tolist()
        if "text_pair" in table:
            encodings = tokenizer.encode_batch_fast(list(zip(texts, piece["text_pair"].tolist(), strict=True)))
            parts.append(Ragged.of(ids=[e.ids for e in encodings], types=[e.type_ids for e in encodings]))
        else:
            encodings = tokenizer.encode_batch_fast(texts)
            parts.append(Ragged.of(ids=[e.ids for e in encodings]))
        truncated += sum(len(e) == max_length and bool(e.overflowing) for e in encodings)
    return Ragged.concatenate(parts), truncated


def pieces(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    return (table.iloc[start : start + _ROWS_PER_PIECE] for start in range(0, len(table), _ROWS_PER_PIECE))
