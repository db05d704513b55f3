"""Names the keys that the user set, and that cannot change the run at hand."""

from collections.abc import Callable, Iterator

from robust_jax.config import schema
from robust_jax.config.given import Config, Source
from robust_jax.config.values import split_space_key
from robust_jax.core.capabilities import Capability
from robust_jax.datasets import loading
from robust_jax.datasets.catalogue import CATALOGUE
from robust_jax.experiment.experiment import Experiment
from robust_jax.methods.shared.registry import METHODS
from robust_jax.methods.shared.target_rows import UNLABELLED
from robust_jax.tasks.registry import is_published

_Condition = Callable[[Experiment], object]
_FLAT = ("bag", "ngrams", "convnet")


def _equal(key: str, *values: str) -> _Condition:
    return lambda run: run.config[key] in values


def _reads_the_catalogue(run: Experiment) -> bool:
    others = [run.config["data.unlabelled"], run.config["data.labelled"]]
    others += [loading.named(test)[1] for test in run.config["data.tests"]]
    return not run.config["data.train"] or any(what.partition(":")[0] in CATALOGUE for what in others)


def _can(capabilities: Capability) -> _Condition:
    return lambda run: run.dataset.schema.capabilities & capabilities


def _adds(*names: str) -> _Condition:
    return lambda run: run.augmentation and (not names or run.augmentation.name in names)


def _is_from_scratch(run: Experiment) -> bool:
    return not is_published(run.config["model.name"])


def _picks_checkpoints(run: Experiment) -> bool:
    return bool(not run.method.retrains or run.config["patience"] or run.config["select"] == "last")


def _has_attention(run: Experiment) -> bool:
    return run.config["model.name"] == "transformer" or not _is_from_scratch(run)


def _probes_first(run: Experiment) -> bool:
    return bool(run.config["model.tuning"] == "lp_ft" or run.config["weight_averaging.kind"] == "wise_ft")


def _decodes_from_scratch(run: Experiment) -> bool:
    return _is_from_scratch(run) and run.dataset.schema.can(Capability.GENERATION)


# By a section, and the keys in it or "*" for all: what they are for, and whether a run has that.
_NEEDS: dict[tuple[str, str], tuple[str, _Condition]] = {
    ("augment", "fragment_tokens"): ("geca", _adds("geca")),
    ("augment", "edit_rate"): ("eda", _adds("eda")),
    ("augment", "word_list"): ("eda and word_swap", _adds("eda", "word_swap")),
    ("augment", "model steps targets"): ("the method generated", _adds("generated")),
    ("augment", "rows"): ("generated and syntactic", _adds("generated", "syntactic")),
    ("augment", "syntax"): ("syntactic", _adds("syntactic")),
    ("augment", "ratio"): ("methods that add rows", _adds()),
    ("bias", "*"): ("methods with a bias model", lambda run: "the kind of bias" in run.method.uses),
    ("prompt", "*"): ("the method prompting", lambda run: run.is_prompted),
    ("decode", "beam max_length length_penalty short_form"): ("tasks that generate text", _can(Capability.GENERATION)),
    ("decode", "threshold"): ("multilabel", _can(Capability.LABEL_LISTS)),
    ("decode", "answer_tokens may_refuse"): ("spans", _can(Capability.SPANS)),
    ("decode", "constrained"): (
        "taggers other than crf, and tasks that generate text",
        lambda run: _can(Capability.TAGS | Capability.GENERATION)(run) and run.config["model.name"] != "crf",
    ),
    ("decode", "window_overlap"): ("spans and tags", _can(Capability.SPANS | Capability.TAGS)),
    ("model", "heads positions shared_layers norm embedding_scale"): (
        "transformer",
        _equal("model.name", "transformer"),
    ),
    ("model", "fused_attention attention_dropout remat"): ("models with attention", _has_attention),
    ("model", "layers"): ("deeper models", lambda run: _is_from_scratch(run) and run.config["model.name"] not in _FLAT),
    ("model", "width min_count vocabulary_size"): ("models that are not pretrained", _is_from_scratch),
    ("model", "tie_output output pointers word_dropout"): ("decoders that are not pretrained", _decodes_from_scratch),
    ("model", "tuning_size"): ("lora, adapters and prompt", _equal("model.tuning", "lora", "adapters", "prompt")),
    ("model", "sentence_modules"): ("head and linear_probe", _equal("model.tuning", "head", "linear_probe")),
    ("model", "probe_steps probe_rate"): ("model.tuning=lp_ft and wise_ft", _probes_first),
    ("model", "standardize_features"): ("mlp", _equal("model.name", "mlp")),
    ("model", "standardize_targets"): ("regression", lambda run: not _can(Capability.CATEGORICAL)(run)),
    ("optimizer", "b1 b2"): ("Adam", _equal("optimizer.name", "adamw", "lazy_adamw")),
    ("optimizer", "decay_fraction"): ("decaying schedules", _equal("optimizer.schedule", "linear", "cosine")),
    ("", "steps"): ("runs with epochs=0", lambda run: not run.config["epochs"]),
    ("", "select"): ("methods that do not retrain the last checkpoint", _picks_checkpoints),
    ("", "groups_per_batch"): ("balanced sampling", _equal("sampling", "balanced")),
    ("data", "validation_fraction"): ("data without a validation split", lambda run: run.dataset.drew_validation),
    ("data", "unlabelled unlabelled_rows transductive"): (
        "methods that adapt",
        lambda run: UNLABELLED in run.method.uses,
    ),
    ("data", "labelled_shots"): ("runs with --labelled", lambda run: run.dataset.labelled_rows),
    ("data", "dir"): ("data sets of the catalogue", _reads_the_catalogue),
}


def notes(config: Config, run: Experiment, is_sweep: bool) -> Iterator[str]:
    """Yields a note for each key that the user set and that has no effect on this run."""
    for key in sorted(config.keys_from(Source.USER)):
        owner, varied = split_space_key(key) if key.startswith(schema.SPACE) else ("", key)
        section, _, name = varied.rpartition(".")
        if key.startswith("sweep.") and not is_sweep:
            yield f"{key} has no effect here: it is for the command `sweep`."
        elif section == "optimizer" and run.cache.optimizer:
            yield f"{key} acts only on the models of a method's stages, since `train` was given an optimizer."
        elif (method := owner or section) in METHODS and method not in run.method.parts:
            yield f"{key} has no effect here: it is for the method {method}, which is not run."
        for (own_section, names), (purpose, holds) in _NEEDS.items():
            if own_section == section and (names == "*" or name in names.split()) and not holds(run):
                yield f"{key} has no effect here: it is for {purpose}."
