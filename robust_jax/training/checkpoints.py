"""Orbax checkpoints of everything that affects the next step, and of the log so far."""

import contextlib
import json
import logging
import os
import time
import traceback
import zlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from robust_jax.core import failures, storage
from robust_jax.core.errors import DamagedError
from robust_jax.core.storage import Path
from robust_jax.core.types import PyTree

_KEPT = 2  # so that a damaged newest one costs only the steps since the one before
_PAUSES = (0.0, 0.2, 1.0)  # in seconds, before each try to read one
# Words in an error that show a fault of the store, which may pass, and not damage.
_PASSING = ("UNAVAILABLE", "DEADLINE_EXCEEDED", "PERMISSION_DENIED", "UNAUTHENTICATED", "ABORTED", "Input/output error")

_log = logging.getLogger(__name__)


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._folder = folder if storage.in_bucket(folder) else folder.resolve()
        options = ocp.CheckpointManagerOptions(max_to_keep=_KEPT, cleanup_tmp_directories=True)
        self._manager = ocp.CheckpointManager(self._folder, options=options)

    def save(self, step: int, arrays: PyTree, progress: dict[str, Any]) -> None:
        """Saves a checkpoint. It returns once the arrays are copied, and writing goes on beside training."""
        progress = {**progress, "checksums": _checksums(arrays, progress)}
        items = ocp.args.Composite(arrays=ocp.args.StandardSave(arrays), progress=ocp.args.JsonSave(progress))
        with self._writing():
            self._manager.save(step, args=items, force=True)

    def has_any(self) -> bool:
        return bool(self._manager.all_steps())

    def restore(self, target: PyTree) -> tuple[int, PyTree, dict[str, Any]]:
        """Restores the newest sound checkpoint in the layout `target`, and deletes any newer damaged ones."""
        damaged = dict[int, DamagedError]()
        for step in sorted(self._manager.all_steps(), reverse=True):
            try:
                arrays, progress = self._read(step, target)
            except DamagedError as error:
                damaged[step] = error
                continue
            for newer in damaged:
                _log.warning("Checkpoint %d is damaged; going on from step %d.", newer, step)
                self._manager.delete(newer)
            return step, arrays, progress
        cause = next(iter(damaged.values()))
        raise DamagedError(f"No checkpoint in {self._folder} can be read ({cause}). Delete it to train from the start.")

    def close(self) -> None:
        with self._writing():
            self._manager.close()

    def _read(self, step: int, target: PyTree) -> tuple[PyTree, dict[str, Any]]:
        """Reads a checkpoint. It counts as damaged only if every try fails, and none for a transient reason."""
        items = ocp.args.Composite(arrays=ocp.args.StandardRestore(target), progress=ocp.args.JsonRestore())
        errors: list[Exception] = []
        for pause in _PAUSES:
            time.sleep(pause)
            try:
                return _verified(self._manager.restore(step, args=items))
            except Exception as error:  # Orbax and TensorStore raise many kinds for damaged files
                if failures.is_out_of_memory(error):
                    raise
                traceback.clear_frames(error.__traceback__)  # they hold the arrays that were read
                errors.append(error)
        if passing := next(filter(_may_pass, errors), None):
            raise OSError(f"Could not read {self._folder / str(step)} ({_cause(passing)})") from passing
        raise DamagedError(_cause(errors[-1])) from errors[-1]

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, OSError) as error:  # TensorStore raises ValueError
            if number := next((number for number in failures.NO_ROOM if os.strerror(number) in str(error)), None):
                raise OSError(number, os.strerror(number), str(self._folder)) from error
            raise OSError(f"Could not save a checkpoint in {self._folder} ({_cause(error)})") from error


def layout_of(arrays: PyTree) -> PyTree:
    """Returns the arrays' shapes, types and devices, which take no memory."""
    return jax.tree.map(ocp.utils.to_shape_dtype_struct, arrays)


def _checksums(arrays: PyTree, progress: dict[str, Any]) -> list[int | None]:
    """Returns CRCs of the progress and of each array, since Orbax keeps none. One split over hosts gets None."""

    def of(array: Any) -> int | None:
        is_here = not isinstance(array, jax.Array) or array.is_fully_addressable or array.is_fully_replicated
        if is_here and jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):  # an optax state may hold one
            array = jax.random.key_data(array)
        return zlib.crc32(np.asarray(array).ravel().view(np.uint8).data) if is_here else None

    return [zlib.crc32(json.dumps(progress, sort_keys=True).encode()), *map(of, jax.tree.leaves(arrays))]


def _verified(restored: Any) -> tuple[PyTree, dict[str, Any]]:
    """Returns the arrays and the progress, after checking their checksums. Format 1 has none."""
    arrays, progress = restored["arrays"], dict(restored["progress"])
    if stored := progress.pop("checksums", None):
        pairs = zip(stored, _checksums(arrays, progress), strict=True)
        if any(then != now for then, now in pairs if None not in (then, now)):
            raise DamagedError("its checksum is wrong")
    return arrays, progress


def _may_pass(error: BaseException) -> bool:
    is_of_the_store = isinstance(error, OSError) and not isinstance(error, FileNotFoundError)
    if is_of_the_store or failures.is_from_a_bucket(error) or any(sign in str(error) for sign in _PASSING):
        return True
    return error.__cause__ is not None and _may_pass(error.__cause__)


def _cause(error: Exception) -> str:
    return (str(error).partition("\n")[0].partition(" [")[0] or type(error).__name__)[:200]
