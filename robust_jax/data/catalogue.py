"""The data sets that have a name. A data set is an entry here, and needs code only if it is generated."""

import dataclasses
import pathlib
from collections.abc import Callable, Mapping

import pandas as pd

from robust_jax.data import cfq, layouts, phrases, scan, shortcut
from robust_jax.data.dataset import Dataset
from robust_jax.data.settings import DataSettings
from robust_jax.data.sources import Download, Source
from robust_jax.registry import Registry


def _read_any(path: pathlib.Path, settings: DataSettings) -> pd.DataFrame:
    return layouts.read_file(path, settings)[1]


@dataclasses.dataclass(frozen=True)
class File:
    name: str  # inside data.dir, with or without .gz
    download: Download | None = None
    read: Callable[[pathlib.Path, DataSettings], pd.DataFrame] = _read_any


@dataclasses.dataclass(frozen=True)
class Entry:
    """The splits come from `files`, or from `build(source, argument)`. The other fields are `Dataset`'s."""

    description: str
    task: str
    files: Mapping[str, File] = dataclasses.field(default_factory=dict)
    build: Callable[[Source, str], dict[str, pd.DataFrame]] | None = None
    argument: str = ""  # the default of `name:argument`; an entry without one takes none
    folder: str = ""  # its subfolder of data.dir and of the cache, if that is not its name
    label_names: Mapping[str, str] = dataclasses.field(default_factory=dict)
    prepare: Callable[[Dataset, int], Dataset] | None = None
    markers: tuple[float, ...] = ()
    groups: str = ""
    environments: str = ""
    breakdowns: tuple[str, ...] = ()
    reported: str = "test"
    in_distribution: str = "validation"
    notes: tuple[str, ...] = ()


_SST2_ARCHIVE = Download(
    "https://dl.fbaipublicfiles.com/glue/data/SST-2.zip",
    "d67e16fb55739c1b32cdce9877596db1c127dc322d93c082281f64057c16deaa",
    "SST-2/",
)
_SST2 = Entry(
    "SST-2 sentiment (Socher et al. 2013), in GLUE's layout.",
    "classification",
    {"train": File("train.tsv", _SST2_ARCHIVE), "test": File("dev.tsv", _SST2_ARCHIVE)},
    folder="sst2",
    label_names={"0": "negative", "1": "positive"},
    prepare=phrases.hold_out_sentences,
    notes=("`test` is GLUE's dev set, since its test labels are not public.",),
)


def _cogs_file(name: str, sha256: str) -> File:
    url = f"https://raw.githubusercontent.com/najoungkim/COGS/165a7b669eade971fa47bf568a2e51925360fed8/data/{name}"
    return File(name, Download(url, sha256), layouts.read_cogs)


CATALOGUE: Registry[Entry] = Registry(
    "data set",
    {
        "shortcut": Entry(
            "Synthetic reviews in the design of Colored MNIST. Generated.",
            "classification",
            build=lambda source, _: shortcut.generate(source.settings.seed),
            groups="label*marker",
            environments="environment",
            in_distribution="test_id",
            notes=(
                "Synthetic text. A quarter of the labels are flipped, so 0.75 is the ceiling without the marker.",
                "The marker agrees with the label in 90% and 80% of two training environments, and in 10% of `test`.",
            ),
        ),
        "sst2": _SST2,
        "sst2_shortcut": dataclasses.replace(_SST2, description="SST-2 with a planted marker.", markers=(0.99, 0.9)),
        "scan": Entry(
            "SCAN (Lake and Baroni 2018), as scan:SPLIT. All but the random and MCD splits are generated.",
            "seq2seq",
            build=scan.load,
            argument="addprim_jump",
            environments="length(3, target)",
            breakdowns=("length(each, target)", "depth(each, source)"),
        ),
        "cogs": Entry(
            "COGS (Kim and Linzen 2020), or files in its layout in data.dir.",
            "seq2seq",
            {
                "train": _cogs_file("train.tsv", "220b3804b562c0156ee986eff1bdd15c27e52142549362a64f57baf86e304c78"),
                "validation": _cogs_file("dev.tsv", "ab66388a309c7ac1ad210c781a6a0ce12281a9ef24619a12422a752cef61bc21"),
                "test": _cogs_file("test.tsv", "68f8e51e9f6d9cd22d64efe68dd21d7ea5ba327e9a2359481030161aea757035"),
                "gen": _cogs_file("gen.tsv", "d013d9eee0bafc153f8decc85f42814ac97260f84964d980e1e2b84577b82361"),
            },
            groups="case",
            environments="length(3, source)",
            breakdowns=("length(each, source)", "depth(each, target)"),
            reported="gen",
            in_distribution="test",
        ),
        "cfq": Entry(
            "CFQ (Keysers et al. 2020), as cfq:SPLIT.",
            "seq2seq",
            build=cfq.load,
            argument="mcd1",
            environments="length(3, source)",
            breakdowns=("length(each, source)", "depth(each, target)"),
            in_distribution="",
            notes=("CFQ's validation split follows the test distribution, so selecting on it is OOD selection.",),
        ),
    },
)
