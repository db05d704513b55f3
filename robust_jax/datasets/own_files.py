"""Makes a data set from a user's files, folders, globs or archives."""

import collections
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable

import pandas as pd

from robust_jax.core.capabilities import Capability
from robust_jax.core.errors import HiddenAnswersError, NoAnswersError, UserError
from robust_jax.datasets import plausibility, split_column
from robust_jax.datasets.dataset import Dataset, Splits
from robust_jax.datasets.settings import DataSettings
from robust_jax.readers import features, file_sets, labels, layouts
from robust_jax.readers.file_sets import FileSet, Member
from robust_jax.readers.layouts import Rows
from robust_jax.readers.schema import SCHEMAS, TaskSchema

Tables = dict[Member, pd.DataFrame]


def load(settings: DataSettings) -> Dataset:
    given = {"validation": settings.validation, "test": settings.test}
    given = {split: what for split, what in given.items() if what}
    if isinstance(source := file_sets.find(settings.train, _languages(settings)), FileSet):
        dataset = _from_file_set(source, settings, taken=given)
    else:
        digest, rows = file_sets.content_hash(source), layouts.read_file(source, settings)
        dataset = _dataset(source.name, rows, {"train": _numbered(rows.table)}, {"train": digest}, rows.notes)
    schema, train = dataset.schema, dataset.splits["train"]
    if "split" in train:
        taken = {*given, *dataset.splits, *dataset.unlabelled_tests} - {"train"}
        divided, dividing = split_column.divided(train, dataset.name, taken)
        dataset = dataclasses.replace(dataset, splits=dataset.splits | divided, notes=(*dataset.notes, *dividing))
    if schema.can(Capability.LABEL_SET):
        dataset = _with_unified_labels(dataset, settings)
    for split, what in given.items():
        read = functools.partial(load_split, what, with_features_of(train, settings), schema, split)
        other = like_training(dataset, read, what, is_test=split == "test")
        dataset = dataclasses.replace(
            with_split(dataset, split, other),
            hashes=dataset.hashes | {split: next(iter(other.hashes.values()))},
            notes=(*dataset.notes, *other.notes),
        )
    for name in sorted(dataset.splits.keys() - {"train"}):
        origin = given.get(name, settings.train)
        plausibility.check_varied(name, dataset.splits[name], dataset.splits["train"], schema, origin)
    notes = labels.merged_spellings(train["group"].value_counts(), settings.train, "groups") if "group" in train else ()
    groups = schema.group_column if schema.group_column in train else ""
    return dataclasses.replace(dataset, groups=groups, notes=(*dataset.notes, *notes))


def like_training(dataset: Dataset, read: Callable[[bool], Dataset], origin: str, is_test: bool = True) -> Dataset:
    """Reads rows as the split `test`, spelt as the data set's training rows are. A test may have no answers.

    `read` takes whether the rows are to be read with their answers.
    """
    train = dataset.splits["train"]
    try:
        table = (other := read(True)).splits["test"]
        check_columns(table, train, origin)
        if dataset.schema.can(Capability.LABEL_SET):
            known = sorted(labels.commonest_spellings(train["label"]).values())
            table = labels.match_labels(table, known, origin, other.label_names or dataset.label_names)
        return dataclasses.replace(other, splits={"test": table})
    except NoAnswersError as error:
        if not is_test:
            raise
        other = read(False)
        has_others = other.columns.keys() - dataset.columns.keys() - {"id", "idx", "index"} - _with_roles(other)
        if has_others and not isinstance(error, HiddenAnswersError):  # the labels may be there under another name
            raise
    check_columns(other.splits["test"], train, origin)
    note = f"{other.name} has no labels, or placeholders for them, so it gets predictions and no score."
    return dataclasses.replace(other, splits={}, unlabelled_tests=other.splits, notes=(*other.notes, note))


def with_split(dataset: Dataset, name: str, other: Dataset) -> Dataset:
    """Returns the data set with the rows that `like_training` gave, as the split `name`."""
    return dataclasses.replace(
        dataset,
        splits=dataset.splits | dict(zip([name], other.splits.values(), strict=False)),
        unlabelled_tests=dataset.unlabelled_tests | dict(zip([name], other.unlabelled_tests.values(), strict=False)),
    )


def load_split(
    what: str, settings: DataSettings, schema: TaskSchema | None, split: str = "test", labelled: bool = True
) -> Dataset:
    """Loads files as a data set with the one split `test`. Where names or a column tell splits, it reads only `split`.

    The column is ignored if the rows are not `labelled`, or if `split` is "".
    """
    settings = dataclasses.replace(settings, task=schema.name) if schema else settings
    if not isinstance(file_set := file_sets.find(what, _languages(settings)), FileSet):
        path, digest = file_set, file_sets.content_hash(file_set)
        rows = layouts.read_file(path, settings, training=False, labelled=labelled)
        table, selecting = _numbered(rows.table), list[str]()
        if split and labelled and "split" in table:
            table, selecting = split_column.selected(table, path.name, split)
        return _dataset(path.name, rows, {"test": table}, {path.name: digest}, (*rows.notes, *selecting))
    named, notes = [member for member in file_set.members if member.split == (split or "test")], file_set.notes
    if named and len(named) < len(file_set.members):
        notes = (*notes, f"Of {what}, only the files with `{split or 'test'}` in their names were read as that split.")
        file_set = file_set._replace(members=named)
    digest = file_set.content_hash()
    first, *others = file_set.members
    read = {first: layouts.read_file(first.path, settings, training=False, labelled=labelled)}
    settings = dataclasses.replace(settings, task=read[first].schema.name)
    read |= {one: layouts.read_file(one.path, settings, training=False, labelled=labelled) for one in others}
    notes = (*notes, *(note for rows in read.values() for note in rows.notes))
    table = _joined({one: rows.table for one, rows in read.items()}, with_domains=any(member.domain for member in read))
    return _dataset(file_set.name, read[first], {"test": table}, {file_set.name: digest}, notes)


def with_features_of(train: pd.DataFrame | None, settings: DataSettings) -> DataSettings:
    """Returns settings that read other files with the training rows' features, whatever further columns they have."""
    if train is None or not features.has_features(train) or features.names_of(train) == ["vector"]:
        return settings
    return dataclasses.replace(settings, features=tuple(features.names_of(train)))


def _languages(settings: DataSettings) -> tuple[str, ...] | None:
    schema = SCHEMAS.get(settings.task)
    return settings.languages if not schema or schema.can(Capability.GENERATION) else None


def check_columns(table: pd.DataFrame, train: pd.DataFrame, origin: str) -> None:
    if features.has_features(table) != features.has_features(train):
        raise UserError(f"Of {origin} and the training rows, one has features and the other texts.")
    if ("text_pair" in table) != ("text_pair" in train):
        raise UserError(f"Of {origin} and the training rows, one has pairs of texts and the other single texts.")


def _dataset(name: str, rows: Rows, splits: Splits, hashes: dict[str, str], notes: Iterable[str]) -> Dataset:
    return Dataset(
        name,
        rows.schema,
        splits,
        breakdowns=rows.schema.breakdowns,
        hashes=hashes,
        notes=(*notes,),
        label_type=rows.label_type,
        label_names=rows.label_names,
        columns=rows.columns,
    )


def _with_roles(dataset: Dataset) -> set[str]:
    return {name for name, role in dataset.columns.items() if role}


def _with_unified_labels(dataset: Dataset, settings: DataSettings) -> Dataset:
    cells = dataset.splits["train"]["label"]
    notes = labels.merged_spellings(cells.value_counts(), settings.train)
    splits = labels.unify_labels(dataset.splits, dict.fromkeys(dataset.splits, settings.train), dataset.label_names)
    if settings.task == "auto":
        plausibility.check_classes(splits["train"]["label"], settings.train)
    return dataclasses.replace(dataset, splits=splits, notes=(*dataset.notes, *notes))


def _from_file_set(file_set: FileSet, settings: DataSettings, taken: Iterable[str]) -> Dataset:
    """Makes a data set of several files. A file that names no split trains, and one of a `taken` split is skipped."""
    members = sorted(file_set.members, key=lambda member: member.split not in ("", "train"))
    if members[0].split not in ("", "train"):
        raise UserError(f"Every file of {settings.train} is named as validation or test rows. Name the training rows.")
    notes = [*file_set.notes]
    notes += [f"{one.name} was not read, since data.{one.split} is set." for one in members if one.split in taken]
    members = [member for member in members if member.split not in taken]
    digest, strays = file_set._replace(members=members).content_hash(), _strays(members, settings)
    notes += [f"{one.name} names no split and has no labelled rows, so it was not read." for one in strays]
    training = [member for member in members if member.split in ("", "train") and member not in strays]
    first = layouts.read_file(training[0].path, settings)
    like_first = dataclasses.replace(with_features_of(first.table, settings), task=first.schema.name)
    read = {training[0]: first} | {member: layouts.read_file(member.path, like_first) for member in training[1:]}
    for member, rows in read.items():
        check_columns(rows.table, first.table, str(member.path))
    domains = sorted({member.domain for member in training})
    if len(domains) > 1 and "group" in first.table:
        notes.append("The files have their own column of groups. Their names are in the column `file`.")
    elif len(domains) > 1:
        notes.append(f"Each file's name is a domain: {', '.join(domains):.300}.")
    notes += [note for rows in read.values() for note in rows.notes]
    train = _joined({member: rows.table for member, rows in read.items()}, len(domains) > 1)
    dataset = _dataset(file_set.name, first, {"train": train}, {"train": digest}, notes)
    return _with_held_out_files(
        dataset, [one for one in members if one.split not in ("", "train")], like_first, len(domains) > 1
    )


def _strays(members: list[Member], settings: DataSettings) -> list[Member]:
    """Returns the files that name no split beside one that is called just `train`, and refuses any with labels."""
    is_by_split = any(member.split == "train" and not member.domain for member in members)
    strays = [member for member in members if is_by_split and not member.split]
    for member in strays:
        with contextlib.suppress(UserError):
            layouts.read_file(member.path, settings)
            break
    else:
        return strays
    raise UserError(
        f"{member.path} names no split, and could be training or test rows. Put `train`, `dev` or `test` in its name, "
        "or move it out of the folder."
    )


def _with_held_out_files(
    dataset: Dataset, members: list[Member], settings: DataSettings, with_domains: bool
) -> Dataset:
    """Adds the validation and test files, which are read one by one so that a message can name the line."""

    def read(member: Member, labelled: bool) -> Dataset:
        rows = layouts.read_file(member.path, settings, training=False, labelled=labelled)
        return _dataset(member.name, rows, {"test": rows.table}, {}, rows.notes)

    splits, unlabelled, notes = collections.defaultdict[str, Tables](dict), Tables(), dataset.notes
    for member in members:
        other = like_training(dataset, functools.partial(read, member), str(member.path), member.split == "test")
        (splits[member.split] if other.splits else unlabelled)[member] = (other.splits | other.unlabelled_tests)["test"]
        notes = (*notes, *other.notes)
    return dataclasses.replace(
        dataset,
        splits=dataset.splits | {split: _joined(tables, with_domains) for split, tables in splits.items()},
        unlabelled_tests={"test": _joined(unlabelled, with_domains)} if unlabelled else {},
        notes=notes,
    )


def _joined(read: Tables, with_domains: bool) -> pd.DataFrame:
    """Joins the files' rows into one table. Ids lead back to the file, and a `pair_id` counts within its domain."""
    tables = []
    for member, rows in read.items():
        table = rows if "id" in rows else rows.assign(id=[f"{member.name}:{row}" for row in range(len(rows))])
        if with_domains and member.domain:
            table = table.assign(file=member.domain, group=table.get("group", member.domain))
            table = table.assign(domain=table.get("domain", table["group"]))
            if "pair_id" in table:
                table["pair_id"] = table["pair_id"].mask(table["pair_id"] != "", f"{member.domain}:" + table["pair_id"])
        tables.append(table)
    return pd.concat(tables).fillna("")


def _numbered(table: pd.DataFrame) -> pd.DataFrame:
    """Adds an `id`, if there is none, that leads back to the file's row wherever a split takes it."""
    return table if "id" in table else table.assign(id=range(len(table)))
