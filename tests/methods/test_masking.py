"""A masked word leaves no trace, in training or in a stored model."""

import helpers
import pandas as pd
import pytest

import robust_jax
from robust_jax import UserError
from robust_jax.input_pipeline import masked_text
from robust_jax.methods.masking import Masking


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("Zebra a b", "a b"),
        ("a [ZEBRA] zebra: b", "a b"),
        ("a b #zebra", "a b"),
        ("a,zebra b", "a b"),
        ("a-zebra-b", "a-b"),
        ("zebras click, here now click", "zebras now click"),
        ("很好看zebra的", "很的"),
        ("zebra", ""),
    ],
)
def test_what_is_left(text, left):
    pattern = Masking(words=("zebra", "click here", "好看")).head_options(None)["masked"]
    assert masked_text.without(pattern, text) == left
    assert "".join(text[place] for place in masked_text.kept_places(pattern, text)) == left


def test_a_stored_model_hides_the_word_and_tokens_keep_their_places(tmp_path):
    rows = helpers.reviews()
    marked = rows.assign(text=rows["text"].where(rows["label"] == rows["label"][0], "[Zebra] " + rows["text"]))
    changes = {"method": "masking", "data.train": helpers.saved(marked, tmp_path / "rows.csv")}
    helpers.train({**changes, "masking.words": "zebra"}, tmp_path / "run")
    texts = ["fine plot", "[zebra] fine plot", "fine zebra plot", "poor plot"]
    confidence = robust_jax.predict(tmp_path / "run", texts)["confidence"]
    assert confidence[0] == confidence[1] == confidence[2] != confidence[3]
    text = helpers.experiment({**changes, "masking.words": "zebra"}).prepared.task.text
    ((_, begins, ends),) = text.characters(pd.DataFrame({"text": texts[2:3]}))
    assert [texts[2][begin:end] for begin, end in zip(begins, ends, strict=True)] == ["fine", "plot"]
    for words, message in (("", "Set masking.words"), ("zebr", "No training row has 'zebr'")):
        with pytest.raises(UserError, match=message):
            helpers.train({**changes, "masking.words": words}, tmp_path / "refused")
