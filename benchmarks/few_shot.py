"""Times 16-shot scoring of SST-2 dev beside transformers, from the texts to the labels' log-probabilities."""

import copy
import pathlib
from typing import Any

import baselines
import numpy as np
import timing
import torch
import transformers
import workloads

from robust_jax.evaluation.prompting import open_for_use

_MODEL, _LABELS = "distilbert/distilgpt2", (" Negative", " Positive")
_PROMPT = """
template = "Review: {text}\\nSentiment:"
shots = 16
labels = { negative = " Negative", positive = " Positive" }
"""
_BATCH = 8
_EVERY = 24  # without a shared prefix a pass takes minutes, so transformers is timed on one row of so many


@torch.inference_mode()
def log_probabilities(start: str, texts: list[str], tokenizer: Any, model: Any, shares: bool) -> np.ndarray:
    """Scores the labels in length-sorted batches, at the last token alone. If `shares`, `start` is read once."""
    rows = [torch.tensor(ids) for ids in tokenizer([f"{start}Review: {text}\nSentiment:" for text in texts]).input_ids]
    first = len(tokenizer.encode(f"{start}Review:")) * shares
    prefix = model.base_model(rows[0][None, :first].to(baselines.DEVICE)).past_key_values if shares else None
    scores, labels = np.zeros((len(rows), 2)), [tokenizer.encode(label)[0] for label in _LABELS]
    for chosen in torch.tensor(list(map(len, rows))).argsort().split(_BATCH):
        ids, mask = baselines.padded([rows[index][first:] for index in chosen])
        if cache := copy.deepcopy(prefix):
            cache.batch_repeat_interleave(len(ids))
        states = model.base_model(ids.to(baselines.DEVICE), past_key_values=cache, use_cache=shares).last_hidden_state
        last = states[torch.arange(len(ids)), mask.sum(1) - 1]
        scores[chosen] = model.lm_head(last).log_softmax(-1)[:, labels].cpu().numpy()
    return scores


def _with_linear_layers(model: Any) -> Any:
    """Replaces GPT-2's own dense layers by `nn.Linear`, which oneDNN can take over."""
    for name, layer in list(model.named_modules()):
        if isinstance(layer, transformers.pytorch_utils.Conv1D):
            linear = torch.nn.Linear(*layer.weight.shape)
            linear.load_state_dict({"weight": layer.weight.T, "bias": layer.bias})
            model.set_submodule(name, linear)
    return model


def compared_with_transformers(folder: pathlib.Path, data: str) -> timing.Figures:
    splits = workloads.published("sst2", data)
    (folder / "prompt.toml").write_text(_PROMPT)
    splits["validation"].to_csv(folder / "sentences.csv", index=False)  # the training rows are mostly short phrases
    ours = open_for_use(_MODEL, {}, prompt=str(folder / "prompt.toml"), demonstrations=str(folder / "sentences.csv"))
    shown, rows = ours.task.spec.learned["demonstrations"], splits["test"]
    start = "".join(f"Review: {row['text']}\nSentiment: {row['label'].title()}\n\n" for row in shown)
    model = _with_linear_layers(transformers.AutoModelForCausalLM.from_pretrained(_MODEL)).to(baselines.DEVICE)
    theirs, texts = (transformers.AutoTokenizer.from_pretrained(_MODEL), model), rows["text"].tolist()
    scores: dict[str, np.ndarray] = {}
    passes = {
        "ours": lambda: ours.read(rows).results["log_probabilities"],
        "eager": lambda: log_probabilities(start, texts[::_EVERY], *theirs, shares=False),
        "shared_prefix": lambda: log_probabilities(start, texts[::4], *theirs, shares=True),
    }
    if baselines.DEVICE == "cpu":
        passes["shared_prefix_onednn"] = baselines.Way(onednn=True).applied()(passes["shared_prefix"])
    first, times = timing.seconds(passes["ours"]), {name: list[float]() for name in passes}
    for name in [*passes] * 2:
        seconds = timing.seconds(lambda name=name: scores.update({name: passes[name]()}))
        times[name].append(seconds * len(rows) / len(scores[name]))
    tolerance = 1e-3 if baselines.DEVICE == "cpu" else 0.5
    np.testing.assert_allclose(scores["ours"][::_EVERY], scores["eager"], atol=tolerance)
    for name in scores.keys() - {"ours", "eager"}:
        np.testing.assert_allclose(scores["ours"][::4], scores[name], atol=tolerance)
    figures = {"prefix_tokens": len(theirs[0].encode(start)), "first_steps_seconds": {"ours": round(first, 1)}}
    return {**timing.compared(times, len(rows)), **figures}
