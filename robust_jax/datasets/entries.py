"""Defines what a catalogue entry says, and how it becomes a data set."""

import dataclasses
import pathlib
from collections.abc import Callable, Mapping

import pandas as pd

from robust_jax.core.errors import UserError
from robust_jax.datasets import periods
from robust_jax.datasets.dataset import Dataset, Splits
from robust_jax.datasets.settings import DataSettings
from robust_jax.datasets.sources import Download, Source
from robust_jax.readers import files, layouts, parallel
from robust_jax.readers.schema import SCHEMAS


@dataclasses.dataclass(frozen=True)
class File:
    name: str  # inside data.dir, with or without .gz; `{}` stands for the entry's argument
    download: Download | None = None
    others: tuple[str, ...] = ()  # the same rows in other layouts
    samples: str = ""  # a pattern for files that stand in for it with fewer or other rows

    def paths(self, source: Source, argument: str) -> list[pathlib.Path]:
        names = [name.format(argument) for name in (self.name, *self.others)]
        if present := next(filter(source.find, names), None):
            return [source.get(present)]
        if samples := source.matching(self.samples.format(argument)):
            source.notes.append(f"{', '.join(samples)} stood in for the published {names[0]}.")
        return [source.get(name, self.download) for name in samples or names[:1]]


@dataclasses.dataclass(frozen=True)
class Entry:
    """Describes a data set, whose splits come from `files` or `build(source, argument)`. See `Dataset` for the rest."""

    description: str
    task: str = "classification"
    files: Mapping[str, File] = dataclasses.field(default_factory=dict)
    build: Callable[[Source, str], Splits] | None = None
    argument: str = ""  # the default of `name:argument`; an entry without one takes none
    folder: str = ""  # its subfolder of data.dir and of the cache, if that is not its name
    label_names: tuple[str, ...] = ()  # of the labels 0, 1, ...
    prepare: Callable[[Dataset, int], Dataset] | None = None
    markers: tuple[float, ...] = ()
    groups: str = ""
    environments: str = ""
    breakdowns: tuple[str, ...] = ()
    reported: str = "test"
    in_distribution: str = "validation"
    notes: tuple[str, ...] = ()
    languages: tuple[str, ...] = ()  # of parallel files
    time: str = ""  # the defaults of `data.time` and `data.test_after`
    test_after: str = ""

    def load(self, settings: DataSettings, only_reported: bool = False, prepared: bool = True) -> Dataset:
        name, _, argument = settings.name.partition(":")
        if argument and not self.argument:
            raise UserError(f"The data set {name} takes no argument, and got {argument!r}.")
        argument = argument or self.argument
        languages = self.languages or settings.languages
        reading = dataclasses.replace(settings, task=self.task, label_names=self.label_names, languages=languages)
        has_test = settings.test_environment or settings.train_environments
        test_after = settings.test_after or ("" if has_test else self.test_after)
        reading = dataclasses.replace(reading, time=self.time or settings.time, test_after=test_after)
        source = Source(self.folder or name, reading)
        splits = self.build(source, argument) if self.build else {}
        for split, file in self.files.items():
            if split == self.reported or not only_reported:
                paths = file.paths(source, argument)
                parts = [layouts.read_file(path, reading) for path in paths]
                for partner in (other for path in paths if self.languages for other in parallel.partners(path)):
                    source.hashes[files.bare_name(partner.name)] = files.content_hash(partner)
                source.notes += [note for part in parts for note in part.notes]
                joined = pd.concat(part.table for part in parts)
                splits[split] = joined.drop_duplicates() if len(parts) > 1 else joined
        revisions = splits.pop("revisions", None)
        reported = self.reported if self.reported in splits else "test"
        dataset = Dataset(
            f"{name}:{argument}" if argument else name,
            SCHEMAS[self.task],
            splits,
            self.groups,
            self.environments,
            self.breakdowns,
            reported,
            self.in_distribution if self.in_distribution in {"", *splits} - {reported} else "validation",
            source.hashes,
            (*self.notes, *source.notes),
            revisions=revisions,
        )
        dataset = periods.by_time(dataset, reading)
        return self.prepare(dataset, settings.seed) if self.prepare and prepared and not only_reported else dataset
