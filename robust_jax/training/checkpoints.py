"""Orbax checkpoints of everything that affects the next step, and of the log so far."""

import contextlib
import logging
from collections.abc import Iterator
from typing import Any

import jax
import orbax.checkpoint as ocp

from robust_jax.core import storage
from robust_jax.core.errors import UserError
from robust_jax.core.storage import Path
from robust_jax.core.types import PyTree

_KEPT = 2  # so that a damaged newest one costs only the steps since the one before


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._folder = folder if storage.in_bucket(folder) else folder.resolve()
        options = ocp.CheckpointManagerOptions(max_to_keep=_KEPT, cleanup_tmp_directories=True)
        self._manager = ocp.CheckpointManager(self._folder, options=options)

    def save(self, step: int, arrays: PyTree, progress: dict[str, Any]) -> None:
        """Returns once the arrays are copied; writing goes on beside training."""
        items = ocp.args.Composite(arrays=ocp.args.StandardSave(arrays), progress=ocp.args.JsonSave(progress))
        with self._writing():
            self._manager.save(step, args=items, force=True)

    def restore(self, like: PyTree) -> tuple[int, PyTree, dict[str, Any]] | None:
        """The newest readable checkpoint, on the devices of `like`."""
        target = jax.tree.map(ocp.utils.to_shape_dtype_struct, like)
        items = ocp.args.Composite(arrays=ocp.args.StandardRestore(target), progress=ocp.args.JsonRestore())
        failures: dict[int, Exception] = {}
        for step in sorted(self._manager.all_steps(), reverse=True):
            try:
                restored = self._manager.restore(step, args=items)
            except Exception as error:  # Orbax and TensorStore raise many kinds for damaged files
                failures[step] = error
                continue
            for damaged in failures:
                logging.getLogger(__name__).warning("Checkpoint %d is damaged; going on from step %d.", damaged, step)
                self._manager.delete(damaged)
            return step, restored["arrays"], restored["progress"]
        if failures:
            cause = str(next(iter(failures.values()))).partition("\n")[0]
            raise UserError(
                f"No checkpoint in {self._folder} can be read ({cause:.200}). Delete it to train from the start."
            )
        return None

    def close(self) -> None:
        with self._writing():
            self._manager.close()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:  # as TensorStore reports a full disk
            cause = str(error).partition("\n")[0].partition(" [")[0]
            raise OSError(f"Could not save a checkpoint in {self._folder} ({cause:.300})") from error
