"""Turns the flags of the commands that train into a config and a folder."""

import argparse
import hashlib
import json
import logging
import pathlib
import re
from typing import Any

from robust_jax.config import files, schema
from robust_jax.config.given import Config
from robust_jax.core import storage
from robust_jax.core.settings import Trait
from robust_jax.datasets import loading


def changes(arguments: argparse.Namespace) -> dict[str, Any]:
    """Returns the config keys that the flags set. --config.KEY overrides the short flags."""
    short = {"data.validation": arguments.validation, "data.test": arguments.test, "model.name": arguments.model}
    short |= {"data.unlabelled": arguments.unlabelled, "data.labelled": arguments.labelled}
    short = {key: value for key, value in (short | {"prompt.file": arguments.prompt}).items() if value}
    return {**loading.keys_for(arguments.data, short.pop("data.test", "")), **short, **arguments.overrides}


def config(arguments: argparse.Namespace) -> Config:
    return files.load(arguments.config, changes(arguments))


def workdir(arguments: argparse.Namespace, job: str) -> storage.Path:
    """Returns the folder of --workdir, or else one that is named by the flags, so that the same command resumes."""
    if arguments.workdir:
        return storage.locate(arguments.workdir)
    flags = changes(arguments)
    ignored = schema.keys_with(Trait.NO_EFFECT | Trait.MAY_GROW) - {"imports"}
    deciding = {key: value for key, value in flags.items() if key not in ignored}
    digest = hashlib.sha256(json.dumps([job, arguments.config, deciding], sort_keys=True).encode()).hexdigest()
    words = (
        re.sub(r"\W+", "_", part.partition(".")[0]).strip("_")
        for part in pathlib.Path(arguments.data or arguments.config).parts
    )
    folder = pathlib.Path("runs") / f"{[job, *filter(None, words)][-1]:.60}-{digest[:8]}"
    logging.getLogger(__name__).info("The folder is %s. --workdir names another.", folder)
    return folder
