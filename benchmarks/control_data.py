"""Generates the rows of the positive controls. Each public function returns splits, and its docstring is the page's."""

import itertools
import json

import numpy as np
import pandas as pd
from numpy.random import Generator

Splits = dict[str, pd.DataFrame]

MARKERS = np.array(["red", "blue"])
BLAME = ["bad", "awful", "boring", "terrible", "dull", "poor", "horrible", "stupid", "weak", "ugly", "sad", "lame"]
PRAISE = [
    "good",
    "great",
    "lovely",
    "excellent",
    "superb",
    "amazing",
    "fine",
    "charming",
    "nice",
    "fun",
    "rich",
    "warm",
]
TOPICS = ["film", "plot", "cast", "music", "ending", "script", "story", "acting", "book", "show"]


def _words(prefix: str, numbers: np.ndarray) -> pd.Series:
    return prefix + pd.Series(numbers).astype("str")


def _joined(first: pd.Series, *others: pd.Series) -> pd.Series:
    return first.str.cat(list(others), sep=" ")


def _fillers(generator: Generator, size: int, prefix: str = "f", kinds: int = 20, count: int = 3) -> pd.Series:
    return _joined(*(_words(prefix, generator.integers(kinds, size=size)) for _ in range(count)))


def _flipped(generator: Generator, bits: np.ndarray, chance: float | np.ndarray) -> np.ndarray:
    return np.asarray(bits ^ (generator.random(len(bits)) < chance))


def _causes(generator: Generator, size: int, agreements: tuple[float, ...], noise: float) -> pd.DataFrame:
    """Returns a meaning, the label that it causes, and a marker that agrees with the label as its domain has it."""
    meaning, domain = generator.integers(2, size=size), np.arange(size) % len(agreements)
    label = _flipped(generator, meaning, noise)
    marker = _flipped(generator, label, 1 - np.array(agreements)[domain])
    columns = {"meaning": meaning, "label": label, "marker": marker, "domain": domain}
    return pd.DataFrame(columns).assign(shuffled=generator.permutation(marker))


def _as_text(generator: Generator, causes: pd.DataFrame, words: int) -> pd.DataFrame:
    word = _words("w", 2 * generator.integers(words // 2, size=len(causes)) + causes["meaning"].to_numpy())
    text = _joined(pd.Series(MARKERS[causes["marker"]], dtype="str"), word, _fillers(generator, len(causes)))
    return causes.assign(text=text, rationale=word)


def easy_marker(generator: Generator, agreement: float = 0.97, marks_marker: bool = False) -> Splits:
    """One of 80 words gives the label. An easier marker agrees in 97% of training, and in half of the test."""
    sizes = {"train": (4000, agreement), "test": (2000, 0.5)}
    splits = {name: _as_text(generator, _causes(generator, n, (own,), 0), 80) for name, (n, own) in sizes.items()}
    if marks_marker:
        splits["train"]["rationale"] = MARKERS[splits["train"]["marker"]]
    return splits


def better_marker(generator: Generator, revised: str = "meaning", weaker: float = 0.7) -> Splits:
    """A word gives 80% of the labels. A marker gives all in one environment, 70% in the other, and 10% in the test."""
    sizes = {"train": (6000, (1.0, weaker)), "validation": (2000, (1.0, weaker)), "test": (2000, (0.1,))}
    splits = {name: _as_text(generator, _causes(generator, n, own, 0.2), 8) for name, (n, own) in sizes.items()}
    train = splits["train"].assign(pair_id=splits["train"].index)
    edited = train.assign(**{name: 1 - train[name] for name in ("label", revised)})
    return splits | {"train": train, "revisions": _as_text(generator, edited, 8)}


def small_domain(generator: Generator) -> Splits:
    """A word gives 80% of the labels. A marker gives 90%, but is wrong in a small domain and in most of the test."""
    train = _causes(generator, 6000, (*[1.0] * 9, 0.0), 0.2)
    causes = {"train": train.assign(domain=train["domain"] // 9), "test": _causes(generator, 2000, (0.1,), 0.2)}
    return {name: _as_text(generator, rows, 8) for name, rows in causes.items()}


def better_number(generator: Generator) -> Splits:
    """This is `better_marker`, with two noisy numbers in place of the word and the marker."""

    def rows(size: int, agreements: tuple[float, ...]) -> pd.DataFrame:
        causes = _causes(generator, size, agreements, 0.2)
        a, b = (2 * causes[name] - 1 + generator.normal(0, 0.3, size) for name in ("meaning", "marker"))
        return causes.assign(a=a, b=b)

    return {"train": rows(6000, (1.0, 0.7)), "test": rows(2000, (0.1,))}


def narrow_margin(generator: Generator, agreement: float = 0.97) -> Splits:
    """A small number gives the label. A large one agrees in 97% of training, and in half of the test."""

    def rows(size: int, agreement: float) -> pd.DataFrame:
        causes = _causes(generator, size, (agreement,), 0)
        a, b = (2 * causes[name] - 1 + generator.normal(0, 0.2, size) for name in ("label", "marker"))
        return causes.assign(a=a / 5, b=b)

    return {"train": rows(4000, agreement), "test": rows(2000, 0.5)}


def own_cues(generator: Generator) -> Splits:
    """A rare word gives the label in four domains. So does each one's own common word, which the test reverses."""

    def rows(size: int, is_reversed: bool) -> pd.DataFrame:
        label, domain = generator.integers(2, size=size), np.arange(size) % 4
        cues, words = 2 * domain + (label ^ is_reversed), 2 * generator.integers(48, size=size) + label
        text = _joined(_words("c", cues), _words("w", words), _fillers(generator, size))
        return pd.DataFrame({"text": text, "label": label, "domain": domain})

    return {"train": rows(4000, False), "test": rows(2000, True)}


def linear_example(generator: Generator) -> Splits:
    """This is Shi et al.'s example for a linear model: one feature holds in all domains, and each has a better one."""

    def rows(size: int, domains: tuple[int, ...]) -> pd.DataFrame:
        domain, kind = np.resize(domains, size), generator.choice(3, size, p=[0.5, 0.4, 0.1])
        own = {name: 1.0 * ((kind == 1) & (domain == number)) for number, name in enumerate("bcd")}
        label = np.where(kind == 2, generator.random(size) < 0.3, kind == 1)
        return pd.DataFrame({"a": 1.0 * (kind > 0), **own, "label": label, "domain": domain})

    return {"train": rows(4000, (0, 1)), "test": rows(2000, (2,))}


def drifting_number(generator: Generator) -> Splits:
    """Two numbers hint at the label. One has another offset in each domain, and four times as much in the test."""

    def rows(size: int, offset: float) -> pd.DataFrame:
        sign, side = 2 * generator.integers(2, size=size) - 1, np.resize([-1, 1], size)
        a, b = sign + generator.normal(0, 0.8, size), 0.2 * sign + offset * side + generator.normal(0, 0.3, size)
        return pd.DataFrame({"a": a, "b": b, "label": sign > 0, "domain": side})

    return {"train": rows(4000, 1), "test": rows(2000, 4)}


def fragile_number(generator: Generator, scale: float = 0.1) -> Splits:
    """A large number gives most labels, and a tiny one all. In the test, a small change has reversed the tiny one."""

    def rows(size: int, turn: int) -> pd.DataFrame:
        sign = 2 * generator.integers(2, size=size) - 1
        return pd.DataFrame({"a": sign + generator.normal(0, 0.8, size), "b": turn * scale * sign, "label": sign > 0})

    return {"train": rows(4000, 1), "test": rows(2000, -1)}


def noisy_labels(generator: Generator, noise: float = 0.2) -> Splits:
    """A fifth of the labels are wrong, and 300 rows can be memorised. The score is 1 less the Brier score."""

    def rows(size: int) -> pd.DataFrame:
        meaning = generator.integers(2, size=size)
        words = (_words("w", 2 * generator.integers(20, size=size) + meaning) for _ in range(2))
        text = _joined(_fillers(generator, size, "r", 400, 8), *words)
        return pd.DataFrame({"text": text, "label": _flipped(generator, meaning, noise)})

    return {"train": rows(300), "test": rows(2000)}


def few_reviews(generator: Generator) -> Splits:
    """In 48 reviews such as "The plot was dull", each label has three adjectives. The test has nine others for each."""

    def rows(size: int, adjectives: slice) -> pd.DataFrame:
        label = np.arange(size) % 2
        words = generator.choice(np.array([BLAME, PRAISE])[:, adjectives], size, axis=1)[label, np.arange(size)]
        texts = [f"The {topic} was {word}" for topic, word in zip(generator.choice(TOPICS, size), words, strict=True)]
        return pd.DataFrame({"text": texts, "label": np.array(["negative", "positive"])[label]})

    return {"train": rows(48, slice(3)), "test": rows(200, slice(3, None))}


def kind_answers(generator: Generator, meaningful: bool = True) -> Splits:
    """In 48 pairs of answers, the one with one of three kind adjectives is chosen. The test has nine others."""
    words = np.array([PRAISE, BLAME])
    if not meaningful:
        words[:, ::2] = words[::-1, ::2].copy()

    def rows(size: int, adjectives: slice) -> pd.DataFrame:
        chosen, rejected = (generator.choice(side[adjectives], size) for side in words)
        prompts = [f"The {topic} was" for topic in generator.choice(TOPICS, size)]
        return pd.DataFrame({"prompt": prompts, "chosen": chosen, "rejected": rejected})

    return {"train": rows(48, slice(3)), "test": rows(200, slice(3, None))}


def new_words(generator: Generator, shared: float = 0.5) -> Splits:
    """Adjectives give the label. The target has nouns that give it too, and an adjective in only half of its rows."""
    nouns = np.array([["river", "stone", "paper", "window"], ["garden", "bottle", "bridge", "carpet"]])

    def rows(size: int, is_target: bool) -> pd.DataFrame:
        label = generator.integers(2, size=size)
        adjectives = pd.Series(np.array([BLAME, PRAISE])[label, generator.integers(3, size=size)], dtype="str")
        words = [_joined(*(pd.Series(generator.choice(TOPICS, size), dtype="str") for _ in range(2))), adjectives]
        if is_target:
            words[1] = adjectives.where(generator.random(size) < shared, "plain")
            words += [pd.Series(nouns[label, generator.integers(4, size=size)], dtype="str") for _ in range(2)]
        return pd.DataFrame({"text": _joined(*words), "label": label})

    return {"train": rows(600, False), "validation": rows(200, False), "test": rows(1000, True)}


def new_shares(generator: Generator, share: float = 0.8) -> Splits:
    """Two noisy numbers hint at the label. Half of training is positive, and 80% of the target, which is chance."""

    def rows(size: int, share: float) -> pd.DataFrame:
        label = generator.random(size) < share
        return pd.DataFrame({name: label + generator.normal(0, 0.8, size) for name in "ab"}).assign(label=label)

    return {"train": rows(2000, 0.5), "validation": rows(1000, 0.5), "test": rows(2000, share)}


def weak_numbers(generator: Generator) -> Splits:
    """Two noisy numbers hint at the label. Small batches at a high, constant rate keep the weights from settling."""
    return new_shares(generator, 0.5)


def who_did_it(generator: Generator, has_true_parses: bool = True) -> Splits:
    """In training, a hypothesis follows if the premise has its words. Half of the test's swap subject and object."""
    people = ["doctor", "lawyer", "actor", "judge", "artist", "banker", "author", "student", "senator", "tourist"]
    verbs = ["saw", "helped", "called", "thanked", "followed", "admired"]

    def row(label: str, is_test: bool) -> dict[str, str]:
        (subject, other, third), verb = generator.choice(people, 3, replace=False), generator.choice(verbs)
        premise = f"The {subject} {verb} the {other}" + generator.choice(["", " today", " again"])
        if label == "neutral":
            subject, other = (other, subject) if is_test else (subject, third)
        first, second = (subject, other) if has_true_parses else (other, subject)
        parse = f"(ROOT (S (NP (DT The) (NN {first})) (VP (VBD {verb}) (NP (DT the) (NN {second})))))"
        hypothesis = f"The {subject} {verb} the {other}"
        return {"text": premise, "text_pair": hypothesis, "label": label, "sentence2_parse": parse}

    labels = ("entailment", "neutral") * 500
    return {name: pd.DataFrame([row(label, name == "test") for label in labels]) for name in ("train", "test")}


def cued_names(generator: Generator, lone_share: float = 0.3) -> Splits:
    """Most names follow a word that gives their type, and a few stand alone. In the test the others stand alone."""
    words = np.array(["".join(word) for word in generator.choice(list("abcdefghijklmnopqrstuvwxyz"), (240, 6))])
    of_type, fillers = words[:200].reshape(2, -1), words[200:]

    def row(is_cued: bool, known: slice) -> dict[str, str]:
        kind, place = generator.integers(2), generator.integers(1, 4)
        tokens, tags = [*generator.choice(fillers, 4)], ["O"] * 4
        tokens[place], tags[place] = generator.choice(of_type[kind, known]), ("B-PER", "B-LOC")[kind]
        tokens[place - 1] = ("mr", "in")[kind] if is_cued else tokens[place - 1]
        return {"tokens": json.dumps(tokens), "ner_tags": json.dumps(tags)}

    train = [row(False, slice(4)) if generator.random() < lone_share else row(True, slice(4, None)) for _ in range(600)]
    return {"train": pd.DataFrame(train), "test": pd.DataFrame([row(False, slice(4, None)) for _ in range(500)])}


def renamed_types(generator: Generator, types: tuple[str, str] = ("writer", "city")) -> Splits:
    """One of 20 words before a name gives its type. The target calls the types otherwise, and has five of each."""

    def rows(size: int, kinds: tuple[str, str]) -> pd.DataFrame:
        kind, cue = generator.integers(2, size=size), generator.integers(10, size=size)
        words = ["".join(letters) for letters in generator.choice(list("abcdefgh"), (size, 6))]
        tokens = [
            json.dumps([f"{10 * own + one}th", word, "."]) for own, one, word in zip(kind, cue, words, strict=True)
        ]
        return pd.DataFrame({"tokens": tokens, "ner_tags": [json.dumps(["O", f"B-{kinds[own]}", "O"]) for own in kind]})

    return {"train": rows(600, ("PER", "LOC")), "test": rows(500, types)}


def commands(generator: Generator, alone: str = "JUMP") -> Splits:
    """As in SCAN's `addprim_jump`, training has "jump" only alone, and the test has it in longer commands."""
    verbs, turns = ("walk", "look", "run", "sit", "jump"), ("", " left", " right")
    phrases = [(verb + turn, f"{turn} {verb}".upper().strip()) for verb in verbs for turn in turns]
    pairs = list(itertools.product(phrases, repeat=2))
    both = [(f"{a} and {b}", f"{x} {y}") for (a, x), (b, y) in pairs]
    both += [(f"{a} after {b}", f"{y} {x}") for (a, x), (b, y) in pairs]
    table = pd.DataFrame(phrases + both, columns=["source", "target"])
    table.loc[table["source"] == "jump", "target"] = alone
    is_test = table["source"].str.contains("jump") & (table["source"] != "jump")
    return {"train": table[~is_test], "test": table[is_test]}


def skewed_calls(generator: Generator, common: float = 0.98) -> Splits:
    """Of 4,000 nested calls, 98% use only 2 of 12 functions; the test uses all. The baseline keeps a random 5%."""

    def rows(size: int, share: float) -> pd.DataFrame:
        functions = generator.integers(np.where(generator.random(size) < share, 2, 12), size=(2, size))
        calls = list(zip(*functions, generator.integers(10, size=size), strict=True))
        sources = [f"word{outer} of word{inner} of item{item}" for outer, inner, item in calls]
        targets = [f"f{outer} ( f{inner} ( item{item} ) )" for outer, inner, item in calls]
        return pd.DataFrame({"source": sources, "target": targets})

    return {"train": rows(4000, common), "test": rows(500, 0)}


def rare_language(generator: Generator) -> Splits:
    """Of the rows to translate, 1% are in a rare language and half have random targets. The test has no such noise."""

    def rows(language: str, size: int) -> pd.DataFrame:
        meanings = generator.integers(30, size=(3, size))
        written = generator.integers(30, size=(3, size)) if language == "noise" else meanings
        source = _joined(*(_words(language, words) for words in meanings))
        target = _joined(*(_words("w", words) for words in written))
        return pd.DataFrame({"source": source, "target": target, "group": language})

    train = pd.concat([rows("common", 4900), rows("rare", 100), rows("noise", 5000)], ignore_index=True)
    test = pd.concat([rows("common", 300), rows("rare", 300)], ignore_index=True)
    splits = {"train": train, "test": test[~test["source"].isin(train["source"])]}
    return {name: own.assign(shuffled=generator.permutation(own["group"])) for name, own in splits.items()}


def mislabelled_reviews(generator: Generator) -> Splits:
    """In 200 reviews such as "The plot was dull", 35% of the labels are wrong. A published model knows the words."""

    def rows(size: int, noise: float) -> pd.DataFrame:
        meaning = generator.integers(2, size=size)
        adjectives = np.array([BLAME, PRAISE])[meaning, generator.integers(len(BLAME), size=size)]
        text = "The " + pd.Series(generator.choice(TOPICS, size), dtype="str") + " was " + adjectives
        label = np.array(["negative", "positive"])[_flipped(generator, meaning, noise)]
        return pd.DataFrame({"text": text + " " + generator.choice(["today", "again", "here"], size), "label": label})

    return {"train": rows(200, 0.35), "test": rows(1000, 0).assign(text=lambda own: own["text"] + ".")}


def many_numbers(generator: Generator, causes: int = 3) -> Splits:
    """Three of 100 numbers give the label, and 200 rows are too few to rule the others out."""

    def rows(size: int) -> pd.DataFrame:
        numbers = generator.normal(size=(size, 100))
        return pd.DataFrame(numbers).add_prefix("x").assign(label=1 * (numbers[:, :causes].sum(axis=1) > 0))

    return {"train": rows(200), "test": rows(2000)}
