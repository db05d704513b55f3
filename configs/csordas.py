"""The Transformers of Csordas et al. (2021) at full size, as csordas:DATA or csordas:DATA+universal.

DATA is scan:SPLIT, cogs or cfq:SPLIT. They are meant for an accelerator.
"""

from ml_collections import ConfigDict
from robust_jax.configs import _recipes

from robust_jax import UserError

# Layers, width, feed-forward size, heads, batch size, learning rate, and the warm-up of a Noam schedule.
_PUBLISHED = {
    "scan": (3, 128, 256, 8, 256, 1e-3, 0),
    "cogs": (2, 512, 512, 4, 128, 1e-4, 0),
    "cfq": (2, 128, 256, 16, 4096, 0.9, 4000),
    "cfq+universal": (6, 256, 512, 4, 2048, 2.24, 8000),
}


def get_config(argument: str = "cogs") -> ConfigDict:
    data = argument.removesuffix("+universal")
    benchmark, variant = data.partition(":")[0], argument.removeprefix(data)
    if benchmark not in _PUBLISHED:
        raise UserError(f"csordas takes scan:SPLIT, cogs or cfq:SPLIT, with or without +universal, not {argument!r}.")
    layers, width, hidden, heads, batch_size, rate, warmup = _PUBLISHED.get(benchmark + variant, _PUBLISHED[benchmark])
    config = _recipes.fixed({"data.name": data, "steps": 50_000, "log_every": 100, "checkpoint_every": 2500})
    config.batch_size = batch_size
    config.model.update(name="transformer", layers=layers, width=width, hidden=hidden, heads=heads)
    config.model.update(norm="post", tie_output=True, embedding_scale="positions_down")
    config.optimizer.update(clip_norm=1.0, learning_rate=rate)
    if warmup:  # Noam's factor, as the rate at the peak
        config.optimizer.update(
            schedule="inverse_sqrt", warmup_steps=warmup, learning_rate=rate / (width * warmup) ** 0.5
        )
    return _recipes.relative_universal(config) if variant else config
