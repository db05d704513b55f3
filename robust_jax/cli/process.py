"""Sets up the command line's process: what is logged, and where hosts share compiled programs."""

import argparse
import logging
import os
import sys
import warnings

import absl.logging
from absl import flags

from robust_jax.core import tuning


def set_up(arguments: argparse.Namespace | None = None) -> None:
    if getattr(arguments, "command", "") == "launch":
        import jax  # noqa: F401 (so that its cache is not set in the environment, where the jobs would inherit it)
    tuning.tune_process(shared_compilation_cache(arguments))
    tuning.end_quickly()
    sys.unraisablehook = _report_unraisable
    # After a failed save, Orbax abandons its other writes. The failure has its own message.
    warnings.filterwarnings("ignore", "coroutine .* was never awaited", RuntimeWarning)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")  # it warns that it finds no PyTorch
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", str(int(not sys.stderr.isatty())))
    if not flags.FLAGS["verbosity"].present:
        absl.logging.set_verbosity(absl.logging.FATAL)  # Orbax logs every step of a save, and a fault many times
    ours = logging.getLogger("robust_jax")
    ours.addHandler(logging.StreamHandler(sys.stderr))
    ours.setLevel(logging.INFO)
    ours.propagate = False


def shared_compilation_cache(arguments: argparse.Namespace | None) -> str:
    """Returns a cache folder that several hosts share, since only the first writes it. One host gets ""."""
    given = vars(arguments) if arguments else {}
    if given.get("coordinator") and given["processes"] != 1 and given.get("workdir"):
        return os.path.join(os.path.expanduser(str(given["workdir"])), ".compiled")
    return ""


def _report_unraisable(event: "sys.UnraisableHookArgs") -> None:
    """Hides the errors of TensorStore's writes that, after a failed save, report to Orbax's closed event loop."""
    if str(event.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(event)
