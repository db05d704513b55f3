"""Against data that tensorflow-datasets itself has written."""

import sys

import helpers
import pytest

from robust_jax import UserError


def prepare(folder, name, config, features, splits):
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.utils import gcs_utils

    gcs_utils._is_gcs_disabled = True

    class Rows(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")
        BUILDER_CONFIGS = (tfds.core.BuilderConfig(name=config),) if config else ()

        def _info(self):
            kinds = tfds.features.FeaturesDict(features(tfds.features))
            return tfds.core.DatasetInfo(builder=self, features=kinds, disable_shuffling=True)

        def _split_generators(self, dl_manager):
            return {split: self._generate_examples(rows) for split, rows in splits.items()}

        def _generate_examples(self, rows):
            yield from enumerate(rows)

    Rows.name = name
    builder = Rows(data_dir=folder, file_format="array_record")
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))


def test_labels_come_back_as_names(tmp_path):
    rows = [{"sentence": "é good", "label": 1}, {"sentence": "bad", "label": 0}]

    def features(kinds):
        return {"sentence": kinds.Text(), "label": kinds.ClassLabel(names=["neg", "pos"])}

    prepare(tmp_path, "toy", None, features, {"train": rows, "test": [*rows, {"sentence": "?", "label": -1}]})
    data = helpers.dataset("tfds:toy", dir=str(tmp_path))
    assert data.splits["test"][["text", "label"]].to_numpy().tolist() == [["é good", "pos"], ["bad", "neg"]]
    assert "Left out 1 of the 3 rows" in data.notes[0]
    assert "tensorflow" not in sys.modules


@pytest.mark.parametrize(
    ("name", "row", "expected"),
    [
        ("scan", {"commands": "jump twice", "actions": "I_JUMP I_JUMP"}, ["jump twice", "I_JUMP I_JUMP"]),
        (
            "cfq",
            {"question": "Did M0's son act", "query": "SELECT count(*) WHERE {\nM0 ns:a.b ns:m.05z\n}"},
            ["Did M0 ' s son act", "SELECT count ( * ) WHERE { M0 a.b m_05z }"],
        ),
    ],
)
def test_the_compositional_sets(name, row, expected, tmp_path):
    prepare(tmp_path, name, "mcd1", lambda kinds: {key: kinds.Text() for key in row}, {"train": [row], "test": [row]})
    test = helpers.dataset(f"tfds:{name}/mcd1", dir=str(tmp_path)).splits["test"]
    assert test[["source", "target"]].to_numpy().tolist() == [expected]


def test_an_unprepared_set_says_how_to_prepare_it(tmp_path):
    with pytest.raises(UserError, match="tfds build scan"):
        helpers.dataset("tfds:scan", dir=str(tmp_path))
