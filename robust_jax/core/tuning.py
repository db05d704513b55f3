"""Changes settings of the whole process to make training quicker. Each yields to one that the user has made.

They work before JAX is imported and after, so the command line and the Python API share them.
"""

import atexit
import functools
import gc
import os
import sys
import warnings

from robust_jax.core import allocator, storage

_PYTHON_S_THRESHOLDS = (700, 2000)  # before 3.13, and from then on
_FEW_COLLECTIONS = 100_000  # imports and tracing make millions of objects that stay
_JAX_S_DEFAULTS = {
    "jax_cpu_enable_async_dispatch": True,
    "jax_compilation_cache_dir": None,
    "jax_persistent_cache_min_compile_time_secs": 1.0,
    "jax_persistent_cache_enable_xla_caches": "xla_gpu_per_fusion_autotune_cache_dir",
}


@functools.cache
def tune_process(compiled: str = "") -> None:
    """Tunes the process, once. `compiled` is a folder for compiled programs, in place of the user's cache."""
    if os.environ.get(allocator.OPT_OUT):
        return
    if gc.get_threshold()[0] in _PYTHON_S_THRESHOLDS:
        gc.set_threshold(_FEW_COLLECTIONS)
    if allocator.keep_freed_memory() and allocator.arenas() > 1:
        # Importing pandas makes an arena, which XLA's threads may get. This thread's is the one that keeps its memory.
        _offer_to_jax("jax_cpu_enable_async_dispatch", False)
    _keep_compiled_programs(compiled or str(storage.cache_folder() / "compiled"))


def end_quickly() -> None:
    """Spares a command the collector's last passes over all that it imported, which take about a second."""
    if not os.environ.get(allocator.OPT_OUT):
        atexit.register(gc.freeze)


def _keep_compiled_programs(folder: str) -> None:
    if "://" in str(_offer_to_jax("jax_compilation_cache_dir", folder)):
        _offer_to_jax("jax_persistent_cache_enable_xla_caches", "none")  # XLA's own caches crash on a bucket's path
    _offer_to_jax("jax_persistent_cache_min_compile_time_secs", 0.1)
    # A failure of the cache costs only time.
    warnings.filterwarnings("ignore", "Error (writing|reading) persistent compilation cache", append=True)


def _offer_to_jax(option: str, value: object) -> object:
    """Sets an option that the user has not, and returns its value. JAX reads the environment only on its import."""
    if "jax" not in sys.modules:
        return os.environ.setdefault(option.upper(), str(value))
    config = sys.modules["jax"].config
    if option.upper() not in os.environ and config.values[option] == _JAX_S_DEFAULTS[option]:
        config.update(option, value)
    return config.values[option]
