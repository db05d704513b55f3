"""Lists each method's positive control: data on which it should beat ERM, and a change that should end that."""

import itertools
import types
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import control_data as data
import numpy as np

Keys = Mapping[str, Any]
_NONE: Keys = types.MappingProxyType({})


class Text(NamedTuple):
    """Stands for the path of a file with this content."""

    content: str
    suffix: str = ".txt"


class Problem(NamedTuple):
    """Holds data, and the keys that a method and ERM share on it."""

    generate: Callable[..., data.Splits]
    keys: Keys = _NONE
    task: str = "classification"
    metric: str = "accuracy"
    chance: float = 0.5


class Damage(NamedTuple):
    """Destroys what a method relies on, by other keys or by other arguments of the data's function."""

    description: str
    keys: Keys = _NONE
    arguments: Keys = _NONE


class Control(NamedTuple):
    problem: Problem
    damage: Damage
    told: Keys = _NONE  # what the method needs, such as the bias model or a word list
    settings: Keys = _NONE  # of the method, where its defaults do not win


_NUMBERS = {"data.features": "a,b"}
_UNSCALED = {**_NUMBERS, "model.standardize_features": False}
_LINEAR = {"model.layers": 0, "optimizer.learning_rate": 0.04}
_SMALL = {"model.width": 32, "batch_size": 32}
_GAME = {"steps": 3000, "batch_size": 512, "optimizer.schedule": "constant", "model.layers": 0, "model.dropout": 0.0}
_RESTLESS = {"model.layers": 0, "batch_size": 4, "optimizer.learning_rate": 2.0, "optimizer.schedule": "constant"}
_BERT = {"model.name": "google/bert_uncased_L-2_H-128_A-2"}
_TAGGER = {"method": "erm", "model.width": 16, "model.vocabulary_size": 4096, "steps": 100}
_GRU = {"model.name": "gru", "model.layers": 1, "steps": 400, "optimizer.learning_rate": 0.01}
_RANDOM_SUBSET = {"method": "diverse_rows", "diverse_rows.keep": 0.05, "diverse_rows.by": "random"}

_EASY = Problem(data.easy_marker, {"data.groups": "label*marker"})
_BETTER = Problem(data.better_marker, {"data.groups": "label*marker", "batch_size": 512})
_NARROW = Problem(data.narrow_margin, _UNSCALED | _LINEAR)
_REVIEWS = Problem(data.few_reviews)

_SHUFFLED_GROUPS = Damage("shuffled groups", {"data.groups": "label*shuffled"})
_SHUFFLED_ENVIRONMENTS = Damage("shuffled environments", {"data.shuffle_environments": True})
_USELESS_BIAS = Damage("a bias model of filler words", {"bias.models": "tokens(f1|f2)"})
_NO_EXCEPTIONS = Damage("no row against the shortcut", arguments={"agreement": 1.0})
_NO_BRIDGE = Damage("no adjective in the target", arguments={"shared": 0})
_TARGET = {"data.transductive": True}  # the test texts, without their labels
_BIAS = {"bias.models": "tokens(red|blue)"}


def _each(methods: str, *control: Any) -> dict[str, Control]:
    return dict.fromkeys(methods.split(), Control(*control))


def _word_list(*lines: list[str]) -> Keys:
    return {"augment.word_list": Text("".join(f"{','.join(words)}\n" for words in lines))}


def _prompt(negative: str, positive: str) -> Keys:
    labels = f'[labels]\nnegative = " {negative}"\npositive = " {positive}"\n'
    return {"prompt.file": Text(f'template = "Review: {{text}}.\\nIn short, it was"\n{labels}', ".toml")}


def _contrasts(first: list[str], second: list[str]) -> Keys:
    pairs = [*itertools.product(first, second), *itertools.product(second, first)]
    sentences = (f"The {topic} was not {a} but {b}\n" for topic, (a, b) in zip(itertools.cycle(data.TOPICS), pairs))
    return {"richer_contexts.text": Text("".join(sentences)), "richer_contexts.words": tuple(first + second)}


def _five_of_each(person: str, place: str) -> dict[str, Any]:
    rows = data.renamed_types(np.random.default_rng(1), (person, place))["test"].to_json(orient="records", lines=True)
    return {"data.labelled": Text(rows, ".jsonl"), "data.labelled_shots": 5}


CONTROLS: dict[str, Control] = {
    **_each("balanced_erm group_dro subsample dfr backdoor", _BETTER, _SHUFFLED_GROUPS),
    "domain_balanced_erm": Control(Problem(data.small_domain), _SHUFFLED_ENVIRONMENTS),
    **_each("irm vrex fishr iga", _BETTER, _SHUFFLED_ENVIRONMENTS),
    **_each("product_of_experts learned_mixin reweight", _BETTER, _USELESS_BIAS, _BIAS),
    "counterfactual": Control(_BETTER, Damage("revisions of the marker", {}, {"revised": "marker"})),
    "rationales": Control(_EASY, Damage("rationales that name the marker", {}, {"marks_marker": True})),
    "word_swap": Control(
        _BETTER, Damage("a list of filler words", _word_list(["f1", "f2"])), _word_list([*data.MARKERS])
    ),
    "confidence_regularization": Control(_EASY, _USELESS_BIAS, _BIAS),
    "adversary": Control(_EASY, _USELESS_BIAS, _BIAS, settings={"adversary.weight": 1.0}),
    **_each("jtt focal eiil clusters xrm audited forgettables aflite z_balance", _EASY, _NO_EXCEPTIONS),
    **_each("lff spectral_decoupling infobert contrastive", _EASY, Damage("no shortcut", {}, {"agreement": 0.5})),
    "cvar_dro": Control(_NARROW, _NO_EXCEPTIONS, settings={"cvar_dro.alpha": 0.1}),
    "data_map": Control(_NARROW, _NO_EXCEPTIONS, settings={"data_map.keep": 0.33}),
    **_each("fish and_mask", Problem(data.own_cues, {"batch_size": 256}), _SHUFFLED_ENVIRONMENTS),
    "idgm": Control(
        Problem(data.linear_example, _UNSCALED | _LINEAR | {"data.features": "a,b,c,d"}), _SHUFFLED_ENVIRONMENTS
    ),
    "irm_games": Control(
        Problem(data.better_number, _NUMBERS | _SMALL | _GAME),
        _SHUFFLED_ENVIRONMENTS,
        settings={"irm_games.encoder_rate": 0.0, "irm_games.stop_below": 0.78},
    ),
    **_each("coral mmd", Problem(data.drifting_number, _NUMBERS), _SHUFFLED_ENVIRONMENTS),
    **_each("dann", Problem(data.drifting_number, _NUMBERS | {"steps": 1200}), _SHUFFLED_ENVIRONMENTS),
    "freelb": Control(Problem(data.fragile_number, _UNSCALED), Damage("a change beyond its radius", {}, {"scale": 1})),
    "mixup": Control(
        Problem(data.noisy_labels, {"steps": 1000}, metric="brier", chance=0),
        Damage("no wrong label", {}, {"noise": 0}),
    ),
    "afr": Control(_BETTER, Damage(_NO_EXCEPTIONS.description, {}, {"weaker": 1.0})),
    "masking": Control(
        _BETTER, Damage("filler words to hide", {"masking.words": "f1,f2"}), {"masking.words": "red,blue"}
    ),
    "leace": Control(
        _BETTER, Damage("a shuffled marker", {"data.environments": "shuffled"}), {"data.environments": "marker"}
    ),
    "weight_averaging": Control(
        Problem(data.weak_numbers, _NUMBERS | _RESTLESS), Damage("a low rate", {"optimizer.learning_rate": 0.01})
    ),
    **_each("self_training adapt", Problem(data.new_words), _NO_BRIDGE, _TARGET),
    "continued_pretraining": Control(Problem(data.new_words, _BERT), _NO_BRIDGE, _TARGET),
    "label_shift": Control(
        Problem(data.new_shares, _NUMBERS, chance=0.8), Damage("unchanged shares", {}, {"share": 0.5}), _TARGET
    ),
    "eda": Control(
        _REVIEWS, Damage("synonyms of the nouns only", _word_list(data.TOPICS)), _word_list(data.BLAME, data.PRAISE)
    ),
    "syntactic": Control(Problem(data.who_did_it), Damage("wrong parses", {}, {"has_true_parses": False})),
    "entity_swap": Control(
        Problem(
            data.cued_names,
            _SMALL | {"model.dropout": 0.0, "steps": 150, "model.vocabulary_size": 8192},
            "tagging",
            "f1",
            0,
        ),
        Damage("no name that stands alone", {}, {"lone_share": 0}),
    ),
    **_each(
        "geca lexicon_swap grammar_samples meta_seq2seq",
        Problem(data.commands, _SMALL | _GRU, "seq2seq", "exact_match", 0),
        Damage('a wrong target for "jump"', {}, {"alone": "HOP"}),
    ),
    "diverse_rows": Control(
        Problem(data.skewed_calls, _SMALL | _GRU | _RANDOM_SUBSET, "seq2seq", "exact_match", 0),
        Damage("rows that are diverse already", {}, {"common": 0}),
        {"diverse_rows.by": "structures"},
    ),
    "prompting": Control(
        _REVIEWS,
        Damage("label words that mean nothing", _prompt("north", "south")),
        {"model.name": "distilbert/distilgpt2", **_prompt("terrible", "great")},
    ),
    "richer_contexts": Control(
        Problem(data.few_reviews, _BERT),
        Damage(
            "contrasts of any two words",
            _contrasts(data.BLAME[::2] + data.PRAISE[::2], data.BLAME[1::2] + data.PRAISE[1::2]),
        ),
        _contrasts(data.BLAME, data.PRAISE),
    ),
    "generated": Control(_EASY, _SHUFFLED_GROUPS, {"augment.steps": 16, "augment.rows": 150}),
    **_each(
        "temperature_sampling topic_cvar doremi",
        Problem(data.rare_language, _SMALL | _GRU | {"steps": 250}, "seq2seq", "exact_match", 0),
        Damage("shuffled groups", {"data.groups": "shuffled"}),
        {"data.groups": "group"},
    ),
    "distillation": Control(
        Problem(data.mislabelled_reviews),
        Damage("a teacher that has only the same rows", {"distillation.teacher": ""}),
        {"distillation.teacher": "distilbert/distilbert-base-uncased-finetuned-sst-2-english"},
    ),
    "magnitude_pruning": Control(
        Problem(data.many_numbers, {"data.features": ",".join(f"x{index}" for index in range(100))}),
        Damage("a label that needs all numbers", {}, {"causes": 100}),
        settings={"magnitude_pruning.sparsity": 0.95},
    ),
    "dpo": Control(
        Problem(data.kind_answers, task="preference"),
        Damage("half of the adjectives on the wrong side", {}, {"meaningful": False}),
        {"model.name": "distilbert/distilgpt2", "model.tuning": "lora"},
    ),
    **_each(
        "new_labels prototypes",
        Problem(data.renamed_types, _TAGGER | _five_of_each("writer", "city"), "tagging", "f1", 0.5),
        Damage("the source's own types", _five_of_each("PER", "LOC"), {"types": ("PER", "LOC")}),
    ),
}
