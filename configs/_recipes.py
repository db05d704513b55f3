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


def relative_universal(config: ConfigDict) -> ConfigDict:
    config.model.update(positions="relative", shared_layers=True, embedding_scale="none")
    return config
