"""The first promise: a program that follows a release's docs keeps working, after the changelog's steps."""

import json
import pathlib
import runpy

import pytest

STORED = pathlib.Path(__file__).parent / "stored"
EARLIER_LOSSES = {"irm": {"penalty_weight": 100}, "cvar_dro": {"alpha": 0.1}}
UPGRADE_STEPS = {
    "step.number": "step.global_step",
    'small = {"steps"': 'small = {"defaults": "fixed", "model.name": "bag", "steps"',
    "Loss(name, [8, 4])": f"Loss(name, [8, 4], **{EARLIER_LOSSES}.get(name, dict()))",
}


def assert_holds(answer, released, numbers, path):
    """A later release may add keys. Without `numbers`, only the kinds of the values must agree."""
    if isinstance(released, dict):
        assert released.keys() <= answer.keys(), path
        for key, value in released.items():
            assert_holds(answer[key], value, numbers and key not in ("bootstrap", "interval"), f"{path}.{key}")
    elif isinstance(released, list):
        for place, pair in enumerate(zip(answer, released, strict=False)):
            assert_holds(*pair, numbers, f"{path}[{place}]")
        assert len(answer) >= len(released) or not numbers, path
    elif numbers:
        assert answer == (pytest.approx(released, 1e-4, 1e-4) if isinstance(released, float) else released), path
    else:
        assert isinstance(answer, str) == isinstance(released, str), path


def test_a_program_of_the_first_release_gives_the_same_answers(tmp_path, monkeypatch, registries):
    """Its sweep searches other ranges now, so what comes from that has other numbers."""
    monkeypatch.chdir(tmp_path)
    program = (STORED / "public_program.py").read_text()
    for before, after in UPGRADE_STEPS.items():
        assert program.count(before) == 1
        program = program.replace(before, after)
    (tmp_path / "program.py").write_text(program)
    answers = json.loads(json.dumps(runpy.run_path("program.py")["answers"]()))
    for name, released in json.loads((STORED / "public_program.json").read_text()).items():
        assert_holds(answers[name], released, name in ("train", "log", "Loss", "errors"), name)
