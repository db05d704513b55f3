"""Runs the parts that come on its standard input, and leaves each one's result in a folder."""

import importlib
import importlib.metadata
import json
import os
import pathlib
import platform
import sys
import traceback

from robust_jax.core import failures, storage, tuning
from robust_jax.selftest.parts import Part
from robust_jax.selftest.supervisor import MACHINE, Result, failed, result_file


def serve(folder: pathlib.Path) -> None:
    if chosen := os.environ.get("JAX_PLATFORMS"):  # the reference needs the CPU too
        os.environ["JAX_PLATFORMS"] = ",".join(dict.fromkeys([*chosen.split(","), "cpu"]))
    os.environ["ROBUST_JAX_CACHE"] = str(folder / "cache")  # for the generated rows' tokens
    for line in sys.stdin:
        part = Part(*json.loads(line))
        storage.write_text(result_file(folder, part), json.dumps(result_of(part, folder)))


def result_of(part: Part, folder: pathlib.Path) -> Result:
    module, function = part.function.rsplit(".", 1)
    try:
        storage.write_text(folder / MACHINE, json.dumps(_machine()))
        return dict(getattr(importlib.import_module(f"{__package__}.{module}"), function)(folder, *part.arguments))
    except Exception as error:
        first_line = str(error).partition("\n")[0]
        cause = "Out of memory." if failures.is_out_of_memory(error) else f"{type(error).__name__}: {first_line:.300}"
        return failed(part, cause, log=traceback.format_exc().splitlines())


def _machine() -> Result:
    import jax

    versions = {name: importlib.metadata.version(name) for name in ("jax", "jaxlib", "flax", "optax")}
    devices = {"platform": jax.default_backend(), "kind": jax.devices()[0].device_kind, "count": jax.device_count()}
    return {**devices, "python": platform.python_version(), **versions}


if __name__ == "__main__":
    tuning.tune_process()
    tuning.end_quickly()
    serve(pathlib.Path(sys.argv[1]))
