"""The config keys of the loop and of the hardware."""

import dataclasses

from robust_jax.core import limits
from robust_jax.core.settings import Trait, setting


@dataclasses.dataclass(frozen=True)
class LoopSettings:
    seed: int = setting(
        0, "The seed of initial weights, batches and dropout.", high=2**32 - 1, traits=Trait.SET_FOR_USE
    )
    steps: int = setting(
        1000,
        "The number of updates of the weights.",
        low=1,
        high=limits.STEPS,
        traits=Trait.LENGTH | Trait.FITTED | Trait.FITTED_TO | Trait.MAIN_TRAINING,
    )
    epochs: float = setting(
        0.0,
        "The number of passes over the training rows. Above 0, it decides `steps`. A flag for `steps` overrules a "
        "config's value.",
        high=1e6,
        traits=Trait.LENGTH | Trait.FITTED_TO | Trait.MAIN_TRAINING,
    )
    patience: int = setting(
        0,
        "Training stops after this many evaluations without a better validation score. 0 never stops early.",
        traits=Trait.LENGTH | Trait.MAIN_TRAINING,
    )
    batch_size: int = setting(
        64,
        "The number of examples in each step, over all devices together.",
        low=1,
        high=limits.BATCH_SIZE,
        traits=Trait.FITTED | Trait.FITTED_TO,
    )
    sampling: str = setting(
        "auto",
        "How a batch is drawn: `uniform` from all examples, or `balanced`, equally from each group. `auto` is "
        "`balanced` if the method's update rule needs groups or environments.",
        choices=("auto", "uniform", "balanced"),
        traits=Trait.MAIN_TRAINING,
    )
    groups_per_batch: int = setting(
        0,
        "The number of groups in a balanced batch. 0 is as many as fit, but at most 16 environments.",
        traits=Trait.MAIN_TRAINING,
    )
    log_every: int = setting(10, "The steps between two lines of `metrics.jsonl`.", low=1, traits=Trait.MAIN_TRAINING)
    eval_every: int = setting(
        0,
        "The steps between two evaluations on the validation rows. 0 is only at the end, unless the run picks a "
        "checkpoint by a score or stops early.",
        traits=Trait.MAIN_TRAINING,
    )
    checkpoint_every: int = setting(
        1000,
        "The steps between two checkpoints, from which a run can resume. 0 is only at the end.",
        traits=Trait.NO_EFFECT,
    )
    select: str = setting(
        "last",
        "The checkpoint whose scores and model are reported: `last`, or the best by a score such as "
        "`validation/accuracy`. Unless you set it, a run takes the best on the worst validation group, if there are a "
        "few large groups.",
        traits=Trait.MAIN_TRAINING,
    )
    track_test: bool = setting(
        False,
        "Also score the test splits at each evaluation. Sweeps do so, for their curves.",
        traits=Trait.MAIN_TRAINING,
    )


@dataclasses.dataclass(frozen=True)
class WandbSettings:
    project: str = setting(
        "", "The project in Weights & Biases to log to. It needs the extra `wandb`. Unset, nothing is sent."
    )
    entity: str = setting("", "The team that owns the project. Unset, it is your default one.")


@dataclasses.dataclass(frozen=True)
class ParallelSettings:
    """Sets how a run uses the hardware. None of these keys changes a result beyond rounding."""

    backend: str = setting(
        "jit", "The JAX transformation that spreads a step over the devices.", choices=("jit", "pmap")
    )
    devices: int = setting(0, "The number of devices to use. 0 is all of them.")
    microbatches: int = setting(
        1,
        "The number of pieces that each device runs its part of a batch in. More pieces need less memory.",
        low=1,
        high=4096,
    )
    packing: bool = setting(
        True, "Put several short examples in each row of a batch, so that little time goes to padding."
    )
    shapes: int = setting(
        0,
        "The most batch shapes to compile a step for. More shapes need less padding. 0 takes those that save more time "
        "than they take to compile.",
        high=8,
    )
    trials: int = setting(
        1, "The number of a sweep's runs to train at once, as one program under `vmap`.", low=1, high=256
    )
    shard_weights: bool = setting(
        False,
        "Split the weights and the optimizer's state over the devices, to save memory. It needs the backend `jit`.",
    )
    profile: bool = setting(False, "Save a jax.profiler trace of some early steps, for TensorBoard.")
    peak_tflops: float = setting(
        0.0,
        "One device's peak TFLOP/s, against which utilisation is logged. 0 looks it up for well-known accelerators.",
    )
