"""Reads what the labelling tools Label Studio and Prodigy export."""

from typing import Any

from robust_jax.core import spilling
from robust_jax.core.capabilities import Capability
from robust_jax.core.errors import UserError
from robust_jax.readers import lists
from robust_jax.readers.reshaping import Reshaped, Table
from robust_jax.readers.tables import from_records

_VERDICTS = ("accept", "reject", "ignore")


def from_label_studio(table: Table) -> Reshaped | None:
    """Returns each task's data, with the spans or the choices of its accepted or else its first annotation."""
    cells = table.cells
    if not ({"data", "annotations"} <= {*cells.columns} and cells["data"].iloc[0].startswith("{")):
        return None
    records, doubled = {}, 0
    for line, name, data, annotations in cells.reindex(columns=["id", "data", "annotations"]).itertuples():
        try:
            done = [one for one in lists.parsed(annotations or "[]") if not one.get("was_cancelled")]
            record = {"id": name if "id" in cells else line, **lists.parsed(data)}
            if done:
                record["label"] = _labels(next((one for one in done if one.get("ground_truth")), done[0])["result"])
        except (TypeError, KeyError, AttributeError) as error:
            raise UserError(f"{table.origin}, record {line}: not as Label Studio writes it ({error!r}).") from error
        doubled += len(done) > 1
        if done or not table.labelled:
            records[line] = record
    notes = [f"{len(cells) - len(records):,} tasks have no annotation, and were left out"] * (len(records) < len(cells))
    notes += [f"{doubled:,} tasks have several annotations, of which the first counts"] * bool(doubled)
    return Reshaped(from_records(table.origin, records.items()), Capability.NONE, notes)


def from_prodigy(table: Table) -> Reshaped | None:
    """Returns the rows that the annotator accepted. If all were asked about one label, the verdict is the label."""
    cells = table.cells
    is_asked = {"text", "answer"} <= {*cells.columns} and {"label", "spans", "accept"} & {*cells.columns}
    if not (is_asked and cells["answer"].iloc[0] in _VERDICTS and cells["answer"].isin([*_VERDICTS, ""]).all()):
        return None
    if "answer" in (table.settings.columns.label, table.settings.columns.group):
        return None
    kept = cells["answer"] == "accept"
    if "accept" in cells:
        cells = cells.drop(columns=["label", "options"], errors="ignore").rename(columns={"accept": "label"})
    elif "spans" not in cells and cells["label"].nunique() == 1:
        cells = cells.assign(label=cells["label"].where(kept, "not " + cells["label"]))
        kept |= cells["answer"] == "reject"
    kept |= not table.labelled
    notes = [f"{(~kept).sum():,} rows were rejected or ignored, and were left out"] * (not kept.all())
    return Reshaped(spilling.rows_where(cells.drop(columns="answer"), kept), Capability.NONE, notes)


def _labels(results: list[dict[str, Any]]) -> Any:
    values = [result["value"] for result in results if "value" in result]  # relations have none
    if spans := [value for value in values if "start" in value and "labels" in value]:
        return spans
    ratings = [value[key] for value in values for key in ("rating", "number") if key in value]
    return [choice for value in values for choice in value.get("choices", ())] or next(iter(ratings), [])
