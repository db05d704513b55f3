"""Times `predict` on SQuAD questions beside transformers, from the texts to the answers."""

from typing import Any

import baselines
import numpy as np
import pandas as pd
import timing
import torch
import transformers
import workloads

from robust_jax.evaluation.model import open_model

_QUESTIONS, _BATCH = 100, 8  # of one timing, and of PyTorch's batch
_WINDOW, _OVERLAP, _ANSWER = 384, 128, 30  # tokens


@torch.inference_mode()
def answers(rows: pd.DataFrame, tokenizer: Any, reader: Any) -> list[str]:
    """Windows are sorted by length, and each batch is padded to its longest."""
    passages = rows["text_pair"].tolist()
    options = {"max_length": _WINDOW, "stride": _OVERLAP, "truncation": "only_second", "return_offsets_mapping": True}
    windows = tokenizer(rows["text"].tolist(), passages, return_overflowing_tokens=True, **options)
    best = [(-np.inf, "")] * len(rows)
    for chosen in torch.tensor(list(map(len, windows["input_ids"]))).argsort().split(_BATCH):
        inputs = baselines.padded([torch.tensor(windows["input_ids"][index]) for index in chosen])
        outputs = reader(*(x.to(baselines.DEVICE) for x in inputs))
        for index, starts, ends in zip(chosen.tolist(), outputs.start_logits, outputs.end_logits, strict=True):
            inside = np.flatnonzero([field == 1 for field in windows.sequence_ids(index)])
            sums = starts[inside, None] + ends[inside]
            sums = sums.where(torch.ones_like(sums, dtype=torch.bool).triu().tril(_ANSWER - 1), -torch.inf)
            first, last = (windows["offset_mapping"][index][inside[i]] for i in divmod(int(sums.argmax()), len(sums)))
            row = windows["overflow_to_sample_mapping"][index]
            best[row] = max(best[row], (float(sums.max()), passages[row][first[0] : last[1]]))
    return [text for _, text in best]


def compared_with_transformers(data: str, rounds: int) -> timing.Figures:
    rows = workloads.published("xquad", data)["test"].sample(_QUESTIONS, random_state=0).reset_index(drop=True)
    model, tokenizer = open_model(workloads.READER, {}), transformers.AutoTokenizer.from_pretrained(workloads.READER)
    reader = transformers.AutoModelForQuestionAnswering.from_pretrained(workloads.READER).to(baselines.DEVICE)
    ours, theirs, times = list[str](), list[str](), dict[str, list[float]](ours=[], eager=[])
    first = timing.seconds(lambda: ours.extend(model.read(rows).predictions["prediction"]))
    for _ in range(min(rounds, 3)):
        times["ours"].append(timing.seconds(lambda: model.read(rows).results))
        times["eager"].append(timing.seconds(lambda: theirs.extend(answers(rows, tokenizer, reader))))
    same = float(np.mean(np.array(ours) == theirs[: len(ours)]))
    np.testing.assert_array_less(0.97 if baselines.DEVICE == "cpu" else 0.8, same)
    return {**timing.compared(times, len(rows)), "same_outputs": same, "first_steps_seconds": {"ours": round(first, 1)}}
