"""Folders and globs."""

import helpers
import pandas as pd
import pytest

from robust_jax import UserError


def write(folder, *names, **columns):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        table = helpers.reviews(40, seed).drop(columns="domain").assign(**columns)
        helpers.saved(table.assign(text=table["text"] + f" {seed}"), folder / name)
    return str(folder)


def sizes(dataset, split):
    return dataset.splits[split].groupby("group").size().to_dict()


@pytest.mark.parametrize(
    "pattern",
    ["{domain}_{split}.csv", "{domain}/{split}.jsonl", "{split}/{domain}.CSV", "{domain}.{split}-00000-of-00001.csv"],
)
def test_a_name_tells_the_domain_and_the_split(pattern, tmp_path):
    names = [pattern.format(domain=d, split=s) for d in ("latest_books", "toys") for s in ("train", "Dev", "test")]
    dataset = helpers.dataset(train=write(tmp_path, *names))
    for split in ("train", "validation", "test"):
        assert sizes(dataset, split) == {"latest_books": 40, "toys": 40}
    assert pd.concat(dataset.splits.values())["id"].is_unique


def test_files_that_only_name_splits_have_no_domains(tmp_path):
    write(tmp_path, "train.csv", "dev.csv")
    pd.DataFrame({"text": ["no label"]}).to_csv(tmp_path / "test.csv", index=False)
    for name in ("README.md", ".DS_Store", "plot.png"):
        (tmp_path / name).write_bytes(b"\0")
    dataset = helpers.dataset(train=str(tmp_path))
    assert (dataset.groups, len(dataset.splits["validation"])) == ("", 40)
    assert "test.csv has no labels" in " ".join(dataset.notes)
    assert "were not read: plot.png." in " ".join(dataset.notes)


def test_a_glob_and_a_folder_of_test_files(tmp_path):
    write(tmp_path, "a.csv", "b.csv", "c.jsonl", "later/d.csv", "later/e.csv")
    dataset = helpers.dataset(train=f"{tmp_path}/*.csv", test=f"{tmp_path}/later")
    assert (set(sizes(dataset, "train")), sizes(dataset, "test")) == ({"a", "b"}, {"d": 40, "e": 40})


def test_the_files_own_domains_stay(tmp_path):
    dataset = helpers.dataset(train=write(tmp_path, "a.csv", "b.csv", domain=list("xy") * 20))
    assert (set(sizes(dataset, "train")), set(dataset.splits["train"]["file"])) == ({"x", "y"}, {"a", "b"})


def test_a_renamed_or_added_file_is_other_data(tmp_path):
    hashes = [helpers.dataset(train=write(tmp_path, "a.csv", "b.csv")).hashes["train"]]
    (tmp_path / "b.csv").rename(tmp_path / "c.csv")
    hashes += [helpers.dataset(train=folder).hashes["train"] for folder in (str(tmp_path),)]
    assert len({*hashes, helpers.dataset(train=write(tmp_path, "d.csv")).hashes["train"]}) == 3


def test_a_mistake_names_its_file(tmp_path):
    with pytest.raises(UserError, match="has no file"):
        helpers.dataset(train=f"{tmp_path}/*.csv")
    write(tmp_path, "train.csv")
    with pytest.raises(UserError, match=r"test.csv, line 2: the label 'odd'"):
        helpers.dataset(train=write(tmp_path, "test.csv", label="odd"))
