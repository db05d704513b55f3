"""Every config key, and the typed settings that a config's values make."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from robust_jax.algorithms.optimizer import Optimizer
from robust_jax.augment.augmentation import AugmentSettings
from robust_jax.config.assembly import Assembly
from robust_jax.config.methods import METHODS, part_names
from robust_jax.core import limits
from robust_jax.core.settings import section, setting
from robust_jax.datasets.settings import DataSettings
from robust_jax.models.settings import DecodeSettings, ModelSettings
from robust_jax.stages.base import BiasSettings
from robust_jax.training.settings import LoopSettings, ParallelSettings

T = TypeVar("T")
Values = dict[str, Any]

SPACE = "sweep.space."  # followed by any key of a run, or by a method's name and such a key
_PATHS = ("data.dir", "data.train", "data.validation", "data.test")  # a file is known by its hash, so it may move
_NO_EFFECT = ("checkpoint_every", "imports", "parallel.", "sweep.")


@dataclasses.dataclass(frozen=True)
class SweepSettings:
    methods: tuple[str, ...] = setting((), "The methods to compare. Unset, only `method` runs.")
    seeds: tuple[int, ...] = setting((0, 1, 2), "The seeds of each setting.", high=2**32 - 1, item=int)
    winner_seeds: tuple[int, ...] = setting(
        (), "More seeds, for each method's winning setting alone.", high=2**32 - 1, item=int
    )
    search: str = setting("grid", "How settings are taken from `sweep.space`.", choices=("grid", "random"))
    trials: int = setting(
        0, "Settings to try for each method. 0 is the size of the largest grid, or 10 at random.", high=limits.TRIALS
    )
    selection: tuple[str, ...] = setting(
        ("last",),
        "The rules that pick a setting and a checkpoint. The first is the headline.",
        choices=("last", "validation", "worst_group", "leave_one_domain_out", "oracle"),
    )
    configs: tuple[str, ...] = setting((), "Sweep over each of these configs, with this one's changes on top.")


@dataclasses.dataclass(frozen=True)
class Settings(LoopSettings):
    method: str = setting("erm", "The training method, or several joined by +, as in eiil+irm.")
    imports: tuple[str, ...] = setting((), "Your Python files to run first, such as one that registers a method.")
    data: DataSettings = section(DataSettings)
    augment: AugmentSettings = section(AugmentSettings)
    bias: BiasSettings = section(BiasSettings)
    model: ModelSettings = section(ModelSettings)
    decode: DecodeSettings = section(DecodeSettings)
    optimizer: Optimizer = section(Optimizer)
    parallel: ParallelSettings = section(ParallelSettings)
    sweep: SweepSettings = section(SweepSettings)


def fields() -> Mapping[str, dataclasses.Field[Any]]:
    parts: Any = tuple((name, method.part) for name, method in METHODS.items())
    return _fields(parts)


@functools.lru_cache(maxsize=1)
def _fields(parts: tuple[tuple[str, Any], ...]) -> Mapping[str, dataclasses.Field[Any]]:
    return dict(itertools.chain(_walk(Settings, ""), *(_walk(part, f"{name}.") for name, part in parts)))


def defaults() -> Values:
    return {key: field.default for key, field in fields().items()}


def changes(values: Mapping[str, Any]) -> Values:
    """What differs from the defaults. Lists count as tuples, since JSON has none."""
    usual = defaults()
    plain = {key: tuple(value) if isinstance(value, list) else value for key, value in values.items()}
    return {key: value for key, value in plain.items() if key not in usual or value != usual[key]}


def of_one_run(values: Mapping[str, Any]) -> Values:
    """Without the keys of sweeps and of other methods."""
    named = values.get("method", Settings.method).split("+")
    known = [name for name in named if name in METHODS]  # a report may not have run the file that registers one
    foreign = ({*METHODS} - {*part_names("+".join(known) or "erm")}) | {"sweep"}
    return {key: value for key, value in values.items() if key.partition(".")[0] not in foreign}


def identity(values: Mapping[str, Any]) -> Values:
    """What decides a run's result. Defaults are left out, so that a new key does not orphan an old run."""
    kept = changes(of_one_run(values))
    return {key: value for key, value in kept.items() if key not in _PATHS and not key.startswith(_NO_EFFECT)}


def settings_of(values: Values) -> Settings:
    return _build(Settings, "", values)


def assembly_of(values: Values) -> Assembly:
    return Assembly({name: _build(METHODS[name].part, f"{name}.", values) for name in part_names(values["method"])})


def _walk(kind: Any, prefix: str) -> Iterator[tuple[str, dataclasses.Field[Any]]]:
    for field in dataclasses.fields(kind):
        if field.default is dataclasses.MISSING:
            yield from _walk(field.default_factory, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field


def _build(kind: type[T], prefix: str, values: Values) -> T:
    def value(field: Any) -> Any:
        key = prefix + field.name
        return _build(field.default_factory, f"{key}.", values) if field.default is dataclasses.MISSING else values[key]

    return kind(**{field.name: value(field) for field in dataclasses.fields(kind)})  # type: ignore[arg-type]
