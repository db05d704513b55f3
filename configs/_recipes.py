"""What several configs share."""

from ml_collections import ConfigDict

from robust_jax import default_config


def laptop(data: str, steps: int) -> ConfigDict:
    """A small GRU with attention, and an optimizer that suits a few thousand small batches."""
    config = default_config()
    config.data.name = data
    config.steps = steps
    config.batch_size = 32
    config.log_every = 50
    config.model.name = "gru"
    config.model.layers = 1
    config.optimizer.learning_rate = 6e-3
    config.optimizer.b2 = 0.98
    config.optimizer.clip_norm = 1.0
    config.optimizer.warmup_steps = 100
    config.optimizer.schedule = "linear"
    config.optimizer.decay_fraction = 0.5
    return config


def csordas(data: str, layers: int, width: int, hidden: int, heads: int, batch_size: int) -> ConfigDict:
    """The Transformer of Csordas et al. (2021), "The Devil is in the Detail". It is meant for an accelerator."""
    config = default_config()
    config.data.name = data
    config.steps = 50_000
    config.batch_size = batch_size
    config.log_every = 100
    config.checkpoint_every = 2500
    config.model.update(name="transformer", layers=layers, width=width, hidden=hidden, heads=heads)
    config.model.update(norm="post", tie_output=True, embedding_scale="positions_down")
    config.optimizer.clip_norm = 1.0
    return config


def relative_universal(config: ConfigDict) -> ConfigDict:
    config.model.update(positions="relative", shared_layers=True, embedding_scale="none")
    return config
