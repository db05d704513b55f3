"""Compares T5's translations of NTREX with transformers', and our scores of them with sacrebleu's.

python benchmarks/translation_parity.py --data=DIR
"""

from absl import app, flags

from robust_jax.cli import process

_DATA = flags.DEFINE_string("data", None, "A folder with the catalogue's data sets.", required=True)
_ROWS = flags.DEFINE_integer("rows", 200, "The first so many sentences.")
_MODEL, _PREFIX = "google-t5/t5-small", "translate English to German: "
_BATCH, _ROOM = 10, 128


def theirs(sources: list[str], beam: int) -> list[str]:
    import transformers

    network = transformers.AutoModelForSeq2SeqLM.from_pretrained(_MODEL)
    tokenizer, texts, order = (
        transformers.AutoTokenizer.from_pretrained(_MODEL),
        dict[str, str](),
        sorted(sources, key=len),
    )
    for batch in (order[first : first + _BATCH] for first in range(0, len(order), _BATCH)):
        inputs = tokenizer([_PREFIX + source for source in batch], padding=True, return_tensors="pt")
        outputs = network.generate(**inputs, num_beams=beam, max_new_tokens=_ROOM + 1)
        texts |= dict(zip(batch, tokenizer.batch_decode(outputs, skip_special_tokens=True), strict=True))
    return [" ".join(texts[source].split()) for source in sources]


def main(_: list[str]) -> None:
    process.set_up()
    import sacrebleu

    from robust_jax.evaluation.model import open_model

    for beam in (1, 4):
        model = open_model(
            _MODEL, {"data.dir": _DATA.value, "decode.beam": beam, "decode.max_length": _ROOM}, data="ntrex"
        )
        table = model.rows("ntrex").splits["test"][: _ROWS.value]
        ours, others = model.read(table).predictions, theirs(table["source"].tolist(), beam)
        print(f"beam {beam}: {(ours['prediction'] == others).sum()} of {len(table)} translations are the same")
        for pair in {pair for pair in zip(ours["prediction"], others, strict=True) if pair[0] != pair[1]}:
            print("  ours {!r}\n  theirs {!r}".format(*pair))
        references, languages = [table["target"].tolist()], {"languages": table["languages"].to_numpy()}
        peers = sacrebleu.corpus_bleu(others, references), sacrebleu.corpus_chrf(others, references)
        for metric, peer in zip(model.task.metrics, peers, strict=True):
            own = metric({name: values.to_numpy() for name, values in ours.items()} | languages)
            print(f"  {metric.name} {own:.4f}; sacrebleu on theirs {peer.score:.4f}")


if __name__ == "__main__":
    app.run(main)
