"""Run by test_faults: killed_often.py CONFIG.json FOLDER KILLS. It forks each attempt, which spares it the imports."""

import itertools
import json
import os
import pathlib
import random
import signal
import sys
import threading

from robust_jax import default_config, train

config, folder, kills = json.loads(pathlib.Path(sys.argv[1]).read_text()), sys.argv[2], int(sys.argv[3])


def attempt(workdir, touches, delay):
    """Dies a moment after it has touched its folder so many times."""
    counter = itertools.count()

    def watch(event, arguments):
        if (
            event in ("open", "os.rename", "os.mkdir", "os.remove")
            and workdir in str(arguments[0])
            and next(counter) == touches
        ):
            threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL)).start()

    sys.addaudithook(watch)
    train(default_config(config), workdir)


chance, finished = random.Random(0), 0
while True:
    moment = chance.randrange(chance.choice([15, 80])) if kills > 0 else -1, chance.random() / 500
    if not (child := os.fork()):
        attempt(f"{folder}/{finished}", *moment)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    kills, finished = kills - bool(status), finished + (not status)
    if kills <= 0 and not status:
        break
