"""Times three trials of the `frozen_sweep` workload in PyTorch: baseline_heads.py RUN/config.json."""

import json
import pathlib
import sys
import time
from typing import Any

import baselines
import pandas as pd
import torch
import transformers
from torch import nn
from torch.nn import functional


@torch.no_grad()
def features_of(texts: list[str], tokenizer: Any, encoder: nn.Module) -> torch.Tensor:
    rows = [torch.tensor(ids) for ids in tokenizer(texts)["input_ids"]]
    order, means = torch.tensor(list(map(len, rows))).argsort(), []
    for chosen in order.split(64):
        ids, mask = (x.to(baselines.DEVICE) for x in baselines.padded([rows[index] for index in chosen]))
        means.append((encoder(ids, mask).last_hidden_state * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))
    return functional.layer_norm(torch.cat(means)[order.argsort()], means[0].shape[1:])


def trial(config: dict[str, Any], splits: dict[str, tuple[torch.Tensor, torch.Tensor]]) -> float:
    (x, y), width, steps, size = splits["train"], 2 * config["model.width"], config["steps"], config["batch_size"]
    hidden, head = (nn.Linear(*sizes).to(x.device) for sizes in ((x.shape[1], width), (x.shape[1] + width, 2)))
    rate, decay = config["optimizer.learning_rate"], config["optimizer.weight_decay"]
    optimizer = torch.optim.AdamW([*hidden.parameters(), *head.parameters()], rate, weight_decay=decay, fused=True)

    def logits(x: torch.Tensor, dropout: float) -> torch.Tensor:
        return head(functional.dropout(torch.cat([x, hidden(functional.dropout(x, dropout)).relu()], 1), dropout))

    for step, chosen in enumerate(torch.randint(len(x), (steps, size))):
        optimizer.param_groups[0]["lr"] = (
            rate * min(1, (step + 1) / config["optimizer.warmup_steps"]) * (1 - step / steps)
        )
        optimizer.zero_grad()
        functional.cross_entropy(logits(x[chosen], config["model.dropout"]), y[chosen]).backward()
        optimizer.step()
    return {name: float((logits(x, 0).argmax(1) == y).float().mean()) for name, (x, y) in splits.items()}["test"]


def main(path: str) -> None:
    config = json.loads(pathlib.Path(path).read_text())["config"]
    rows, name = pd.read_csv(config["data.train"]), config["model.name"]
    encoder = transformers.AutoModel.from_pretrained(name).to(baselines.DEVICE)
    tokenizer, times, accuracies = transformers.AutoTokenizer.from_pretrained(name), [time.perf_counter()], []
    with baselines.Way(onednn=baselines.DEVICE == "cpu").applied():
        x, y = features_of(rows["text"].tolist(), tokenizer, encoder), torch.tensor(rows["label"]).to(baselines.DEVICE)
    splits = {str(split): (x[part.index], y[part.index]) for split, part in rows.groupby("split")}
    for seed in range(3):
        times.append(time.perf_counter())
        torch.manual_seed(seed)
        accuracies.append(trial(config, splits))
    encoding, *heads = torch.tensor([*times, time.perf_counter()], dtype=torch.float64).diff().tolist()
    print(json.dumps({"encoder": encoding, "heads": heads, "accuracies": accuracies}))


if __name__ == "__main__":
    main(sys.argv[1])
