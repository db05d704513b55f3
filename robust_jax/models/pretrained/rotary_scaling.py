"""Implements the ways in which published configs stretch rotary positions over a longer context."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from robust_jax.models.positions import Rotary

_KINDS = ("default", "dynamic", "linear", "llama3", "yarn")
_READ = {"rope_type", "type", "rope_theta", "factor", "original_max_position_embeddings", "low_freq_factor"}
_READ |= {"high_freq_factor", "beta_fast", "beta_slow", "truncate", "attention_factor"}


def is_supported(parameters: Mapping[str, Any]) -> bool:
    others = {key: value for key, value in parameters.items() if key not in _READ and value is not None}
    kind = parameters.get("rope_type", "default")
    is_whole = others in ({}, {"partial_rotary_factor": 1})
    return kind in _KINDS and is_whole and (kind == "default" or bool(parameters.get("factor")))


def rotary_of(parameters: Mapping[str, Any], channels: int) -> Rotary:
    """Returns the rotary positions of a config's `rope_parameters`. `dynamic` changes nothing within the context."""
    plain, kind = Rotary(float(parameters["rope_theta"])), parameters.get("rope_type", "default")
    if kind in ("default", "dynamic"):
        return plain
    factor, slowed, gain = parameters["factor"], np.ones(channels // 2), 1.0
    if kind != "linear":  # both leave a frequency alone if it turns often within the first context
        context = parameters["original_max_position_embeddings"]
        turns = plain.frequencies(channels) * context / (2 * math.pi)
    if kind == "llama3":
        slowed = np.interp(turns, [parameters["low_freq_factor"], parameters["high_freq_factor"]], [1, 0])
    elif kind == "yarn":  # Peng et al. 2023
        often, seldom = parameters.get("beta_fast") or 32, parameters.get("beta_slow") or 1
        first, last = (channels / 2 * math.log(turns[0] / count, plain.base) for count in (often, seldom))
        first, last = (math.floor(first), math.ceil(last)) if parameters.get("truncate", True) else (first, last)
        first, last = max(first, 0), min(last, channels - 1)
        slowed = np.clip((np.arange(channels // 2) - first) / (last - first or 1e-3), 0, 1)
        gain = parameters.get("attention_factor") or 1 + 0.1 * math.log(max(factor, 1))
    return Rotary(plain.base, tuple((1 / (1 - slowed + slowed / factor)).tolist()), gain)
