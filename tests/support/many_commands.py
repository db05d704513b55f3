"""Runs commands in one process, which spares them the imports: many_commands.py COMMANDS.json [PORT PROCESS]"""

import json
import pathlib
import sys

from robust_jax.cli import main
from robust_jax.cli.arguments import parse
from robust_jax.core import hosts

path, *place = sys.argv[1:]
if place:
    hosts.join(f"127.0.0.1:{place[0]}", 2, int(place[1]))
for words in json.loads(pathlib.Path(path).read_text()):
    assert main.execute(parse(["robust-jax", *words])) == 0, words
