"""Trains SmolLM2-135M by DPO with LoRA, here and in TRL, and prints each whole command's time and memory.

python benchmarks/dpo_speed.py DATA_DIR [STEPS]

Both sides start cold, make one pass over the same rows of hh_harmless, score two more rows, and save the model. Both
use float32 and recompute layers. TRL's side multiplies in oneDNN, and needs the packages trl and peft.
"""

import json
import os
import pathlib
import subprocess
import sys
import tempfile
import time

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_BATCH, _RANK, _RATE, _HELD_OUT = 4, 16, 1e-4, 2
_MOST_CHARACTERS = 800  # so that no row is cut, which the two sides do differently


def write_rows(data: str, folder: pathlib.Path, steps: int) -> None:
    from robust_jax.datasets import loading
    from robust_jax.datasets.settings import DataSettings
    from robust_jax.readers import dialogues, preferences
    from robust_jax.tasks import registry  # noqa: F401  (it tells the readers of the tasks)

    table = loading.load_given_splits(DataSettings("hh_harmless", data)).splits["train"]
    lines = [
        json.dumps(
            {"prompt": [{"role": role, "content": text} for role, text in dialogues.turns_in(prompt)]}
            | {side: [{"role": "assistant", "content": text}] for side, text in (("chosen", one), ("rejected", other))}
        )
        for prompt, one, other in zip(table["text"], *preferences.answers_of(table), strict=True)
        if len(prompt) + max(len(one), len(other)) <= _MOST_CHARACTERS
    ]
    (folder / "train.jsonl").write_text("\n".join(lines[: steps * _BATCH]))
    (folder / "test.jsonl").write_text("\n".join(lines[-_HELD_OUT:]))


def train_in_trl(steps: int) -> None:
    import baselines
    import datasets
    import peft
    import trl

    train, test = (
        datasets.Dataset.from_list([*map(json.loads, pathlib.Path(f"{split}.jsonl").read_text().splitlines())])
        for split in ("train", "test")
    )
    settings = trl.DPOConfig(
        "trl", max_steps=steps, per_device_train_batch_size=_BATCH, learning_rate=_RATE, bf16=False, use_cpu=True
    )
    lora = peft.LoraConfig(r=_RANK, lora_alpha=2 * _RANK, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM")
    trainer = trl.DPOTrainer(MODEL, args=settings, train_dataset=train, eval_dataset=test, peft_config=lora)
    with baselines.Way(onednn=True).applied():
        trainer.train()
        trainer.evaluate()
    trainer.save_model()


def our_command(steps: int) -> list[str]:
    keys = {"method": "dpo", "model.tuning": "lora", "model.tuning_size": _RANK, "model.dtype": "float32"}
    keys |= {"steps": steps, "batch_size": _BATCH, "optimizer.learning_rate": _RATE, "data.validation": "test.jsonl"}
    flags = ["--data=train.jsonl", "--test=test.jsonl", f"--model={MODEL}", "--workdir=ours"]
    return ["-m", "robust_jax", "train", *flags, *(f"--config.{key}={value}" for key, value in keys.items())]


def measured(arguments: list[str], folder: pathlib.Path) -> dict[str, float]:
    cold = {"ROBUST_JAX_CACHE": str(folder / "cache"), "JAX_PLATFORMS": "cpu"}
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, env=os.environ | cold, stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed.")
    seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return {"seconds": round(seconds), "cpu_seconds": round(cpu), "gigabytes": round(usage.ru_maxrss * 1024 / 1e9, 1)}


def main(data: str, steps: str = "10") -> None:
    if data == "--trl":
        train_in_trl(int(steps))
        return
    with tempfile.TemporaryDirectory() as name:
        write_rows(data, folder := pathlib.Path(name), int(steps))
        sides = {"ours": our_command(int(steps)), "trl": [str(pathlib.Path(__file__).resolve()), "--trl", steps]}
        for side, arguments in sides.items():
            print(side, json.dumps(measured(arguments, folder)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
