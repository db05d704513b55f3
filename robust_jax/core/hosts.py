"""The processes that share one run. All do the same work in the same order, and only the first touches its files."""

import json
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from robust_jax.core.errors import UserError

_PATIENCE_SECONDS = 60  # with a process that has died, or has not finished
_SHARED_ERRORS = (UserError, OSError)


def join(coordinator: str, processes: int | None, process: int | None) -> None:
    """`tpu` asks Cloud TPU for the others. With an address, nothing is detected, and each process has all its GPUs."""
    patience: Any = {"heartbeat_timeout_seconds": _PATIENCE_SECONDS, "shutdown_timeout_seconds": _PATIENCE_SECONDS}
    if coordinator == "tpu":
        jax.distributed.initialize(**patience)
        return
    host, _, port = coordinator.rpartition(":")
    if not (host and port.isdecimal()) or processes is None or process is None or process >= processes:
        raise UserError("Give --coordinator=HOST:PORT with --processes=N and --process=I, from 0 to N - 1.")
    bind = coordinator if host == "localhost" or host.startswith("127.") else None
    jax.distributed.initialize(
        coordinator,
        processes,
        process,
        cluster_detection_method="deactivate",
        coordinator_bind_address=bind,
        **patience,
    )


def several() -> bool:
    return jax.distributed.is_initialized() and jax.process_count() > 1


def is_lead() -> bool:
    return not several() or jax.process_index() == 0


def on_lead(work: Callable[[], Any]) -> Any:
    """The first process does `work`. All get its result, which JSON must hold, or its error."""
    if not several():
        return work()
    outcome: dict[str, Any] = {}
    if is_lead():
        try:
            outcome["result"] = work()
        except _SHARED_ERRORS as error:
            outcome = {"kind": int(isinstance(error, OSError)), "message": str(error)}
    outcome = json.loads(_broadcast(json.dumps(outcome).encode()))
    if "message" in outcome:
        raise _SHARED_ERRORS[outcome["kind"]](outcome["message"])
    return outcome["result"]


def _broadcast(message: bytes) -> bytes:
    size = int(multihost_utils.broadcast_one_to_all(np.int32(len(message))))
    room = 1 << max(size.bit_length(), 12)  # few sizes, so few programs
    padded = np.frombuffer(message.ljust(room), np.uint8)
    return bytes(np.asarray(multihost_utils.broadcast_one_to_all(padded), np.uint8)[:size])
