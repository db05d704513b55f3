"""Random rows are written in each form that is read, and must come back as they were."""

import csv
import json

import pandas as pd
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from robust_jax.datasets.settings import DataSettings
from robust_jax.readers import layouts

QUICK = settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
WORDS = st.text("abcé北ß0'-", min_size=2, max_size=5).map("w{}w".format)
ODD_WORDS = WORDS | st.sampled_from([",", ";", "|", '"', "NA", "007", "#", "=1", "[x]", "\u2028x\x85x"[1:]])
TEXTS = st.builds(
    lambda first, more, last: " ".join([first, *more, last]), WORDS, st.lists(ODD_WORDS, max_size=4), WORDS
)
CLASSES = ("a", "b", "c")


def read(path, **keys):
    return layouts.read_file(path, DataSettings(**keys)).table


def saved(path, lines, ending="\n"):
    path.write_bytes("".join(line + ending for line in lines).encode())
    return path


def as_csv(separator, ending):
    def save(table, folder):
        table.to_csv(folder / "a.csv", sep=separator, index=False, lineterminator=ending, quoting=csv.QUOTE_MINIMAL)
        return folder / "a.csv"

    return save


def by_pandas(name, method, **keys):
    return lambda table, folder: getattr(table, method)(folder / name, **keys) or folder / name


TABLES = [
    *(as_csv(separator, ending) for separator in ",;\t|" for ending in ("\n", "\r\n", "\r")),
    *(by_pandas("a.json", "to_json", orient=orient) for orient in ("records", "columns", "split")),
    by_pandas("a.jsonl.gz", "to_json", orient="records", lines=True),
    by_pandas("a.parquet", "to_parquet"),
    by_pandas("a.xlsx", "to_excel"),
]


@QUICK
@given(st.lists(st.tuples(TEXTS, st.sampled_from(CLASSES)), min_size=2, max_size=8), st.sampled_from(TABLES))
def test_tables(tmp_path, rows, save):
    table = pd.DataFrame(rows, columns=["text", "label"])
    assert read(save(table, tmp_path))[["text", "label"]].to_numpy().tolist() == table.to_numpy().tolist()


@QUICK
@given(
    st.lists(st.tuples(TEXTS, st.sets(st.sampled_from(CLASSES))), max_size=6),
    st.sampled_from([sorted, lambda own: [int(x in own) for x in CLASSES], lambda own: {x: x in own for x in CLASSES}]),
    st.sampled_from(TABLES[:-1]),
)
def test_several_labels(tmp_path, rows, form, save):
    rows = [("both of them", {"a", "b"}), *rows]
    table = pd.DataFrame({"text": [text for text, _ in rows], "labels": [form(own) for _, own in rows]})
    cells = read(save(table, tmp_path), label_names=CLASSES)["label"]
    assert [{*json.loads(cell)} for cell in cells] == [own for _, own in rows]


CHUNKS = st.lists(st.tuples(st.sampled_from(["", "PER", "LOC"]), st.lists(WORDS, min_size=1, max_size=3)), max_size=4)


def with_tags(chunks, spelling="{place}-{kind}", places="BIIB"):
    """Returns (word, tag) pairs. `places` are those of an entity's first, inner, last and only word."""

    def tag(kind, index, count):
        place = places[3 if count == 1 else 0 if index == 0 else 2 if index == count - 1 else 1]
        return spelling.format(place=place, kind=kind) if kind else "O"

    return [(word, tag(kind, index, len(words))) for kind, words in chunks for index, word in enumerate(words)]


def by_line(name, line, head=()):
    def save(sentences, folder):
        each = (
            [line.format(s=s, n=n, word=w, tag=t) for n, (w, t) in enumerate(own, 1)] for s, own in enumerate(sentences)
        )
        return saved(folder / name, [*head, *(line for own in each for line in (*own, ""))])

    return save


TAG_FILES = [
    *(
        by_line("a.conll", line)
        for line in ("{word}\t{tag}", "{tag} {word}", "{n}\t{word}\tNN\t{tag}", " {word} {tag}")
    ),
    by_line("a.txt", "{word} NN {tag}"),
    by_line("a.csv", "{s},{word},{tag}", ["sentence_id,word,tag"]),
    lambda sentences, folder: saved(
        folder / "a.tsv",
        ["Sentence #\tWord\tTag", *(f"{s}\t{w}\t{t}" for s, own in enumerate(sentences) for w, t in own)],
    ),
    by_line("a.csv", "{word}, {tag}", ["word, tag"]),
    by_line("a.csv", "{tag};{word}", ["Label;Token"]),
    lambda sentences, folder: saved(
        folder / "a.jsonl",
        [json.dumps(dict(zip(("words", "tags"), zip(*own, strict=True), strict=True))) for own in sentences],
    ),
]


@QUICK
@given(
    st.lists(CHUNKS, min_size=2, max_size=4),
    st.sampled_from(["{place}-{kind}", "{kind}-{place}", "{place}_{kind}"]),
    st.sampled_from(["BIIB", "BIES", "BILU", "BMES"]),
    st.sampled_from(TAG_FILES),
)
def test_tag_files(tmp_path, sentences, spelling, places, save):
    sentences = [[("", ["so", "then"]), ("PER", ["Al"]), *chunks] for chunks in sentences]
    table = read(save([with_tags(chunks, spelling, places) for chunks in sentences], tmp_path))
    back = [[*zip(text.split(), tags.split(), strict=True)] for text, tags in table[["text", "label"]].to_numpy()]
    assert back == [*map(with_tags, sentences)]


@QUICK
@given(st.lists(CHUNKS, min_size=1, max_size=4))
def test_spans_of_characters(tmp_path, sentences):
    sentences, lines = (
        [
            [
                ("PER", ["Al"]),
                *((kind, ["".join(filter(str.isalpha, w)).replace("北", "") for w in words]) for kind, words in chunks),
            ]
            for chunks in sentences
        ],
        [],
    )
    for chunks in sentences:
        text, spans = " ", []
        for kind, words in chunks:
            spans += [[len(text), len(text + " ".join(words)), kind]] * bool(kind)
            text += " ".join(words) + "  "
        lines.append(json.dumps({"text": text, "label": spans}))
    table = read(saved(tmp_path / "a.jsonl", lines))
    assert table["label"].tolist() == [" ".join(tag for _, tag in with_tags(chunks)) for chunks in sentences]


@QUICK
@given(
    st.lists(st.tuples(TEXTS, TEXTS), min_size=2, max_size=6),
    st.sampled_from([("a.en", "a.zh"), ("b.en_XX", "b.zh_CN"), ("c.eng_Latn", "c.zho_Hans"), ("d.src", "d.tgt")]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_parallel_files(tmp_path, pairs, names, ending):
    paths = [saved(tmp_path / name, side, ending) for name, side in zip(names, zip(*pairs, strict=True), strict=True)]
    table = read(paths[0], languages=("en", "zh"))
    assert table[["source", "target", "languages"]].to_numpy().tolist() == [[*pair, "en-zh"] for pair in pairs]
