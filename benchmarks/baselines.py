"""The same models and updates in PyTorch, written as a competent user would. Each can take the product's weights."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

Weights = dict[str, np.ndarray]
Inputs = dict[str, torch.Tensor]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
START, END = 1, 2
_LINEAR: Any = functional.linear


def padded(rows: list[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    """Pads the rows to the longest, and returns them with a mask of the real tokens."""
    ids = nn.utils.rnn.pad_sequence(rows, batch_first=True)
    return ids, torch.arange(ids.shape[1]) < torch.tensor([len(row) for row in rows])[:, None]


def _load(module: Any, weights: Weights, *paths: str) -> None:
    """Copies the product's weights into a module. Several paths are joined, like attention's projections in PyTorch."""
    prefix = "in_proj_" if len(paths) > 1 else ""
    for ours, theirs in (("kernel", "weight"), ("scale", "weight"), ("embedding", "weight"), ("bias", "bias")):
        if f"{paths[0]}/{ours}" in weights:
            arrays = [weights[f"{path}/{ours}"].T if ours == "kernel" else weights[f"{path}/{ours}"] for path in paths]
            getattr(module, prefix + theirs).data.copy_(torch.tensor(np.concatenate(arrays)))


class Bag(nn.Module):
    def __init__(self, words: int, width: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.words, self.hidden = nn.Embedding(words, width), nn.Linear(width, 2 * width)
        self.head, self.dropout = nn.Linear(2 * width, classes), nn.Dropout(dropout)

    @classmethod
    def of(cls, weights: Weights, dropout: float) -> "Bag":
        words, width = weights["encoder/words/embedding"].shape
        model = cls(words, width, len(weights["head/bias"]), dropout)
        for module, path in ((model.words, "encoder/words"), (model.hidden, "encoder/hidden"), (model.head, "head")):
            _load(module, weights, path)
        return model

    def forward(self, batch: Inputs) -> torch.Tensor:
        mask = batch["text_mask"][..., None]
        pooled = (self.words(batch["text_ids"]) * mask).sum(1) / mask.sum(1)
        return self.head(self.dropout(self.hidden(self.dropout(pooled)).relu()))


class Classifier(nn.Module):
    def __init__(self, published: nn.Module) -> None:
        super().__init__()
        self.published = published

    def forward(self, batch: Inputs) -> torch.Tensor:
        return self.published(batch["text_ids"], batch["text_mask"], batch["text_types"]).logits


class Transformer(nn.Module):
    """Mirrors the product's encoder-decoder, with norms after each block and token embeddings scaled up."""

    def __init__(self, weights: Weights, layers: int, heads: int, dropout: float) -> None:
        super().__init__()
        width, hidden = weights["body/encoder/layers_0/up/kernel"].shape
        self.source, self.target = (
            nn.Embedding(*weights[f"{side}_words/embedding"].shape) for side in ("source", "target")
        )
        sizes = width, heads, hidden, dropout
        self.encoder: Any = nn.ModuleList(nn.TransformerEncoderLayer(*sizes, batch_first=True) for _ in range(layers))
        self.decoder: Any = nn.ModuleList(nn.TransformerDecoderLayer(*sizes, batch_first=True) for _ in range(layers))
        self.output, self.dropout = nn.Linear(*weights["output/kernel"].shape), nn.Dropout(dropout)
        angles = torch.arange(1024)[:, None] * 10_000 ** -(torch.arange(0, width, 2) / width)
        self.positions = nn.Buffer(torch.cat([angles.sin(), angles.cos()], 1))
        for module, path in ((self.source, "source_words"), (self.target, "target_words"), (self.output, "output")):
            _load(module, weights, path)
        for side, depth in ((side, depth) for side in ("encoder", "decoder") for depth in range(layers)):
            layer, path = getattr(self, side)[depth], f"body/{side}/layers_{depth}"
            attentions = {"attention": layer.self_attn} | ({"cross": layer.multihead_attn} if side == "decoder" else {})
            for name, attention in attentions.items():
                _load(attention, weights, *(f"{path}/{name}/{part}" for part in ("query", "key", "value")))
                _load(attention.out_proj, weights, f"{path}/{name}/output")
            for number, name in enumerate([*attentions, "feed"], 1):
                _load(getattr(layer, f"norm{number}"), weights, f"{path}/{name}_norm")
            _load(layer.linear1, weights, f"{path}/up")
            _load(layer.linear2, weights, f"{path}/down")

    def _embed(self, table: nn.Embedding, ids: torch.Tensor, first: int = 0) -> torch.Tensor:
        return self.dropout(table(ids) * math.sqrt(table.embedding_dim) + self.positions[first : first + ids.shape[1]])

    def _encode(self, batch: Inputs) -> torch.Tensor:
        x = self._embed(self.source, batch["source_ids"])
        for layer in self.encoder:
            x = layer(x, src_key_padding_mask=~batch["source_mask"])
        return x

    def forward(self, batch: Inputs) -> torch.Tensor:
        memory, y = self._encode(batch), self._embed(self.target, batch["target_ids"])
        causal = nn.Transformer.generate_square_subsequent_mask(y.shape[1], y.device)
        for layer in self.decoder:
            y = layer(y, memory, causal, memory_key_padding_mask=~batch["source_mask"], tgt_is_causal=True)
        return self.output(y)

    @torch.inference_mode()
    def decode(self, batch: Inputs, length: int) -> torch.Tensor:
        """Decodes greedily, with keys and values cached, until every row has ended."""
        memory, visible = self._encode(batch), batch["source_mask"][:, None, None]
        rows, heads, width = len(memory), self.decoder[0].self_attn.num_heads, memory.shape[2]

        def project(attention: Any, x: torch.Tensor, first: int, stop: int) -> tuple[torch.Tensor, ...]:
            part = slice(first * width, stop * width)
            joined = functional.linear(x, attention.in_proj_weight[part], attention.in_proj_bias[part])
            return joined.view(rows, x.shape[1], stop - first, heads, -1).permute(2, 0, 3, 1, 4).unbind()

        def attend(attention: Any, *arguments: Any) -> torch.Tensor:
            return attention.out_proj(functional.scaled_dot_product_attention(*arguments).reshape(rows, 1, width))

        sources = [[x.contiguous() for x in project(layer.multihead_attn, memory, 1, 3)] for layer in self.decoder]
        cache = memory.new_empty(len(self.decoder), 2, rows, heads, length, width // heads)
        tokens = torch.full((rows, length), END, device=memory.device)
        previous, ended = torch.full_like(tokens[:, 0], START), torch.zeros_like(tokens[:, 0], dtype=torch.bool)
        for position in range(length):
            y = self._embed(self.target, previous[:, None], position)
            for layer, source, (keys, values) in zip(self.decoder, sources, cache, strict=True):
                query, keys[:, :, position, None], values[:, :, position, None] = project(layer.self_attn, y, 0, 3)
                y = layer.norm1(
                    y + attend(layer.self_attn, query, keys[:, :, : position + 1], values[:, :, : position + 1])
                )
                y = layer.norm2(
                    y + attend(layer.multihead_attn, *project(layer.multihead_attn, y, 0, 1), *source, visible)
                )
                y = layer.norm3(y + layer.linear2(layer.linear1(y).relu()))
            previous = tokens[:, position] = self.output(y[:, 0]).argmax(1).masked_fill(ended, END)
            ended = previous == END
            if ended.all():
                break
        return tokens


def erm_loss(model: Callable[[Inputs], torch.Tensor], batch: Inputs) -> torch.Tensor:
    logits = model(batch)
    if "label" in batch:
        return functional.cross_entropy(logits, batch["label"])
    losses = functional.cross_entropy(logits.flatten(0, 1), batch["target_next"].flatten(), reduction="none")
    mask = batch["target_mask"]
    return ((losses.view_as(mask) * mask).sum(1) / mask.sum(1)).mean()


def irm_loss(model: Callable[[Inputs], torch.Tensor], batch: Inputs) -> torch.Tensor:
    """Returns IRM's loss on three environments. The slope in the scale, (p - y) . logits, needs no autodiff."""
    logits, labels = model(batch).float(), batch["label"]
    slopes = (logits.softmax(1) * logits).sum(1) - logits.gather(1, labels[:, None])[:, 0]
    return functional.cross_entropy(logits, labels) + slopes.view(3, -1, 2).mean(1).prod(1).mean()


class Way(NamedTuple):
    """Describes one way to run PyTorch. The product is compared with the quickest."""

    dtype: str = "float32"  # or bfloat16, under autocast
    compiled: bool = False
    onednn: bool = False  # for float32 layers, which otherwise go to MKL. That is half as quick on AMD's CPUs

    def __str__(self) -> str:
        return "_".join([self.dtype, *["compiled"] * self.compiled, *["onednn"] * self.onednn])

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        linear: Any = _linear_in_onednn if self.onednn else _LINEAR
        functional.linear = linear
        try:
            with torch.autocast(DEVICE, torch.bfloat16, enabled=self.dtype == "bfloat16"):
                yield
        finally:
            functional.linear = _LINEAR


def ways(compiled: bool, bfloat16: bool) -> list[Way]:
    dtypes = ["float32", *["bfloat16"] * bfloat16]
    usual = [Way(dtype, one) for dtype in dtypes for one in {False, compiled}]
    return [*usual, *[Way(onednn=True)] * (DEVICE == "cpu")]


def _linear_in_onednn(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    if not torch.is_grad_enabled():
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return _OneDnnLinear.apply(x.reshape(-1, x.shape[-1]), weight, bias).reshape(*x.shape[:-1], -1)


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        context.save_for_backward(x, weight)
        return _linear_in_onednn(x, weight, bias)

    @staticmethod
    def backward(context: Any, cotangent: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        x, weight = context.saved_tensors
        of_bias = cotangent.sum(0) if context.needs_input_grad[2] else None
        of_weight = _linear_in_onednn(cotangent.T, x.T) if context.needs_input_grad[1] else None
        return _linear_in_onednn(cotangent, weight.T), of_weight, of_bias


class Trainer:
    """Trains by ERM, IRM or Fish. Fish visits three environments, with a new optimizer state for each inner loop."""

    def __init__(self, model: nn.Module, method: str, rate: float, way: Way, clip_norm: float = 0.0) -> None:
        self.model, self._method, self._way, self._clip_norm = model.to(DEVICE).train(), method, way, clip_norm
        loss_of = irm_loss if method == "irm" else erm_loss
        self._loss_of: Any = torch.compile(loss_of, dynamic=True) if way.compiled else loss_of
        self.optimizer = torch.optim.AdamW(model.parameters(), rate, weight_decay=0, fused=True)

    def step(self, batch: Inputs) -> torch.Tensor:
        if self._method != "fish":
            return self._descend(batch)
        before = [weight.detach().clone() for weight in self.model.parameters()]
        if moments := [x for state in self.optimizer.state.values() for x in state.values()]:
            torch._foreach_zero_(moments)
        losses = [self._descend({name: x.chunk(3)[part] for name, x in batch.items()}) for part in range(3)]
        with torch.no_grad():
            torch._foreach_lerp_(list(self.model.parameters()), before, 0.5)
        return torch.stack(losses).mean()

    def _descend(self, batch: Inputs) -> torch.Tensor:
        with self._way.applied():
            loss = self._loss_of(self.model, batch)
        self.optimizer.zero_grad()
        loss.backward()
        if self._clip_norm:
            nn.utils.clip_grad_norm_(self.model.parameters(), self._clip_norm, foreach=True)
        self.optimizer.step()
        return loss.detach()
