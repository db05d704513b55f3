"""The methods on nine shifts, with the same search budget. leaderboard:NAME is one of the nine."""

from ml_collections import ConfigDict
from robust_jax.configs import _recipes

from robust_jax import UserError, default_config

# The second and third have the batches of the methods that need groups, and of those that need environments.
_PLAIN = ("erm", "balanced_erm", "domain_balanced_erm")
# Left out: methods that perturb or write text, for which the encoder would run again in every trial.
_METHODS = (
    *_PLAIN,
    *("group_dro", "subsample", "irm", "vrex", "fish", "idgm", "iga", "fishr", "and_mask"),
    *("coral", "mmd", "dann", "irm_games", "backdoor", "leace", "dfr"),
    *("product_of_experts", "learned_mixin", "reweight", "confidence_regularization"),
    *("cvar_dro", "spectral_decoupling", "jtt", "lff", "focal", "eiil", "clusters", "xrm", "forgettables", "mixup"),
    *("contrastive", "aflite", "data_map", "afr", "weight_averaging"),
)
_TEXT_METHODS = (*_METHODS, "audited", "z_balance")
_ONLY_FOR_LABELS = ("fishr", "irm_games", "backdoor", "leace", "dfr", "xrm", "mixup", "contrastive", "aflite", "afr")
# These are the five others with the best worst group on that column's validation rows.
_BEST_ON_TOXICITY = ("learned_mixin", "subsample", "product_of_experts", "reweight", "forgettables")
_IDENTITY_TERMS = (
    "black|blacks|white|whites|african|asian|asians|hispanic|mexican|mexicans|arab|arabs|muslim|muslims|islam|islamic|"
    "jew|jews|jewish|gay|gays|lesbian|homosexual|woman|women|refugee|refugees|immigrant|immigrants"
)
_ENCODER = {"model.name": "intfloat/e5-small-v2", "model.tuning": "head", "model.max_length": 256}
# Where the shift is between domains, validation rows have no group that stands for it, and seeds differ little.
_BY_ACCURACY = {"sweep.selection": ("last",), "sweep.winner_seeds": (1, 2, 3, 4)}
_REVIEWS = {
    **_ENCODER,
    **_BY_ACCURACY,
    "data.name": "product_reviews",
    "data.validation_fraction": 0.1,
    "batch_size": 60,
    "sweep.test_environments": ("all",),
}
_TOXICITY = {
    "data.name": "hatexplain",
    "data.groups": f"label*contains({_IDENTITY_TERMS})",
    "data.environments": f"contains({_IDENTITY_TERMS})",
    "data.tests": ("hatecheck",),
    "bias.models": (f"tokens({_IDENTITY_TERMS})",),
}
_COLUMNS: dict[str, dict[str, object]] = {
    "sentiment_domains": _REVIEWS,
    "adaptation": {
        **_REVIEWS,
        "data.unlabelled": "left_out",
        "sweep.methods": ("erm", "adapt", "label_shift", "coral", "mmd", "dann"),
    },
    "time": {**_ENCODER, **_BY_ACCURACY, "data.name": "huffpost"},
    "fever": {
        **_ENCODER,
        # A sentence encoder's features do not say whether one text follows from another. This one learned NLI.
        "model.name": "cross-encoder/nli-deberta-v3-xsmall",
        "data.name": "fever",
        "data.validation_fraction": 0.2,
        "data.environments": "contains(not|only|never|no, text_pair)",
        "bias.models": ("text_pair",),
        "sweep.space.fishr.penalty_weight": (1e-3, 1e-2, 0.1, 1.0),  # from 20, every run on these features does badly
    },
    "toxicity": {
        **_ENCODER,
        **_TOXICITY,
        "steps": 1200,
        "masking.words": tuple(_IDENTITY_TERMS.split("|")),
        "sweep.methods": (*_TEXT_METHODS, "masking"),
    },
    "fine_tuned": {
        **_TOXICITY,
        "model.name": _recipes.SMALL_BERT,
        "model.max_length": 64,
        "steps": 300,  # validation accuracy rises no further
        "sweep.methods": (*_PLAIN, "group_dro", "irm", "fish", *_BEST_ON_TOXICITY),
        "sweep.trials": 4,
        "sweep.selection": ("last_worst_group",),
    },
    "preferences": {
        "data.name": "hh_harmless",
        "data.groups": "longer",
        "data.environments": "longer",
        "bias.models": ("more(length)",),
        "sweep.methods": tuple(method for method in _METHODS if method not in _ONLY_FOR_LABELS),
    },
    "sst2_shortcut": {
        **_ENCODER,
        "data.name": "sst2_shortcut",
        "data.shots": 5000,
        "bias.models": ("tokens(marker0|marker1)",),
        "masking.words": ("marker0", "marker1"),
        "sweep.methods": (*_TEXT_METHODS, "masking"),
    },
    "colored_mnist": {
        "data.name": "colored_mnist",
        "data.validation_fraction": 0.1,
        "model.name": "mlp",
        "model.width": 64,
        "model.standardize_features": False,
        # These penalties need large batches here, and far more weight than a text model bears.
        "batch_size": 1024,
        "sweep.space.irm.penalty_weight": (10.0, 1e2, 1e3, 1e4),
        "sweep.space.vrex.penalty_weight": (10.0, 1e2, 1e3, 1e4),
        "sweep.space.fishr.penalty_weight": (1e2, 1e3, 1e4, 1e5),
        "bias.models": ("column(colour)",),
        "sweep.methods": _METHODS,
        "sweep.winner_seeds": (1, 2, 3, 4),  # methods differ by tens of points here
    },
}


def get_config(column: str = "") -> ConfigDict:
    if not column:
        return default_config({"sweep.configs": [f"leaderboard:{c}" for c in _COLUMNS]})
    if column not in _COLUMNS:
        raise UserError(f"leaderboard takes one of {', '.join(_COLUMNS)}, not {column!r}.")
    protocol = {
        "steps": 400,
        "batch_size": 64,
        **_recipes.DOMAINBED_FISH,
        "sweep.methods": _TEXT_METHODS,
        # Each method tries its defaults and seven random settings on one seed, and each rule's winner gets more seeds.
        "sweep.trials": 8,
        "sweep.seeds": (0,),
        "sweep.winner_seeds": tuple(range(1, 10)),
        "sweep.selection": ("last_worst_group", "last"),
    }
    return default_config(protocol | _COLUMNS[column])
