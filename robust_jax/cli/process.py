"""Settings of the whole process, which a library must not make. They come before JAX is imported."""

import argparse
import ctypes
import gc
import logging
import mmap
import os
import platform
import sys
import warnings

import absl.logging
from absl import flags

from robust_jax.core import storage

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_NEVER = -1


def set_up(arguments: argparse.Namespace | None = None) -> None:
    keep_freed_memory()
    gc.set_threshold(100_000)  # imports and tracing make millions of objects that stay
    sys.unraisablehook = _report_unraisable
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", compilation_cache(arguments))
    warnings.filterwarnings("ignore", "Error (writing|reading) persistent compilation cache")  # that costs only time
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")  # it warns that it finds no PyTorch
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", str(int(not sys.stderr.isatty())))
    if not flags.FLAGS["verbosity"].present:
        absl.logging.set_verbosity(absl.logging.FATAL)  # Orbax logs every step of a save, and a fault many times
    ours = logging.getLogger("robust_jax")
    ours.addHandler(logging.StreamHandler(sys.stderr))
    ours.setLevel(logging.INFO)
    ours.propagate = False


def compilation_cache(arguments: argparse.Namespace | None) -> str:
    """Only the first of several hosts writes it, so there it lies in the folder that they share."""
    given = vars(arguments) if arguments else {}
    if given.get("coordinator") and given["processes"] != 1 and given.get("workdir"):
        return os.path.join(os.path.expanduser(str(given["workdir"])), ".compiled")
    return str(storage.cache_folder() / "compiled")


def _report_unraisable(event: "sys.UnraisableHookArgs") -> None:
    """After a failed save, TensorStore's other writes report to an event loop that Orbax has closed."""
    if str(event.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(event)


def keep_freed_memory() -> None:
    """XLA frees and reallocates its buffers at every step, and glibc would return them to the kernel each time."""
    if platform.libc_ver()[0] == "glibc":
        for parameter, value in ((_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, _NEVER), (_M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(parameter, value)
        _use_huge_pages()
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # its threads queue for the one arena, at half speed


def _use_huge_pages() -> None:
    """Advises the kernel so for the heap's next gigabytes. They take addresses, and no memory until they are used."""
    import resource

    if any(
        resource.getrlimit(kind)[0] != resource.RLIM_INFINITY for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)
    ):
        return
    libc, size = ctypes.CDLL(None), ctypes.c_size_t(os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE // 4)
    libc.malloc.restype = ctypes.c_void_p
    if start := libc.malloc(size):
        libc.madvise(ctypes.c_void_p(start - start % mmap.PAGESIZE), size, mmap.MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(start))
