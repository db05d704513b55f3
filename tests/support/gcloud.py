"""A stand-in for `gcloud compute tpus`. It takes only documented flags, and a TPU is a folder.

$FAKE_TPUS/script.json lists, for each TPU in turn, the states that it goes through while it waits, and its fate.
"""

import argparse
import json
import os
import pathlib
import shutil
import subprocess
import sys

root = pathlib.Path(os.environ["FAKE_TPUS"])
parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("words", nargs="+")
parser.add_argument("--zone", required=True)
parser.add_argument("--project")
parser.add_argument("--quiet", action="store_true")
FLAGS = {
    "queued-resources create": ["--node-id", "--accelerator-type", "--runtime-version", "--spot"],
    "queued-resources describe": ["--format"],
    "queued-resources delete": ["--force"],
    "tpu-vm scp": ["--worker"],
    "tpu-vm ssh": ["--worker", "--command", "--ssh-flag"],
}
assert sys.argv[1:3] == ["compute", "tpus"]
for flag in FLAGS[" ".join(sys.argv[3:5])]:
    parser.add_argument(flag, **({"action": "store_true"} if flag in ("--spot", "--force") else {"required": True}))
given = parser.parse_args(sys.argv[4:])
action, name = given.words[0], given.words[-1].partition(":")[0]
home = root / name
with (root / "calls").open("a") as calls:
    print(action, name, *sys.argv[5:], file=calls)

if action == "create":
    turn = [line.split()[1] for line in (root / "calls").read_text().splitlines() if line.startswith("create")].index(
        name
    )
    states, fate = json.loads((root / "script.json").read_text())[turn]
    if fate == "refused":
        sys.exit("ERROR: quota exceeded")
    home.mkdir()
    (home / "states").write_text(" ".join(states))
    (home / "fate").write_text(fate)
    sys.exit()
if not home.exists():
    sys.exit("ERROR: NOT_FOUND")
states, fate = (home / "states").read_text().split(), (home / "fate").read_text()
if action == "describe":
    print(states[0] if given.format == "value(state.state)" else "no capacity in this zone")
    (home / "states").write_text(" ".join(states[1:] or states))
elif action == "delete":
    shutil.rmtree(home)
elif states[0] != "ACTIVE":
    sys.exit(255)
elif action == "scp":
    agent = subprocess.run(["ssh-add", "-L"], capture_output=True, text=True, check=False)
    if agent.returncode == 0 and "gcloud-s-key" not in agent.stdout:
        sys.exit("ERROR: SSH Key is not present in the SSH agent")
    shutil.copy(given.words[1], home)
elif "tpu_install.sh" in given.command:  # it would download Python and JAX
    (home / "job").mkdir(exist_ok=True)
    subprocess.run(["tar", "-xf", home / "job.tar", "-C", home / "job"], check=True)
    shutil.copy(home / "job/.robust_jax/constraints.txt", root)
    (root / "modes").write_text(
        " ".join(f"{(home / n).stat().st_mode:o}" for n in ("job.tar", "job/.robust_jax/logins"))
    )
    if fate == "restarted":  # the disk is kept, and the job is gone
        (home / "job/.robust_jax/pid").write_text("1")
        (home / "job/.robust_jax/log").touch()
    program = home / "job/.robust_jax/venv/bin/robust-jax"
    program.parent.mkdir(parents=True, exist_ok=True)
    notes = f'printf "%s\\n" "$@" >{root}/{name}.ran\nprintf "%s\\n" "$HF_TOKEN" "$WANDB_API_KEY" >{root}/logins'
    program.write_text(f"#!/bin/bash\n{notes}\nls\nexit {2 if fate == 'fails' else 0}\n")
    program.chmod(0o755)
elif "ServerAliveInterval" not in given.ssh_flag:  # the network forgets an idle connection
    sys.exit(255)
elif fate == "preempted":
    (home / "states").write_text("SUSPENDING SUSPENDED")
    sys.exit(255)
else:
    remote = {"PATH": os.environ["PATH"]}  # ssh takes no variables along
    status = subprocess.run(["bash", "-c", given.command], cwd=home, env=remote, check=False).returncode
    sys.exit(status)
