"""Run as one of two processes by test_hosts: two_hosts.py PORT PROCESS JOBS.json"""

import json
import pathlib
import sys

import robust_jax
from robust_jax.core import hosts

port, process, jobs = sys.argv[1:]
hosts.join(f"127.0.0.1:{port}", 2, int(process))
for folder, changes in json.loads(pathlib.Path(jobs).read_text()).items():
    robust_jax.train(robust_jax.default_config(changes), folder)
