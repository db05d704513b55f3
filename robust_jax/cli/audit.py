"""The `audit` command."""

import argparse
from collections.abc import Iterator
from typing import Any

from robust_jax.auditing import data, report, slices
from robust_jax.auditing.estimates import in_points
from robust_jax.cli import outputs
from robust_jax.evaluation.opening import Choice


def audit(arguments: argparse.Namespace) -> None:
    folder = outputs.workdir(arguments)
    results = report.audit(
        outputs.request(report.Request, arguments), outputs.request(Choice, arguments), folder, arguments.overrides
    )
    for rank, finding in enumerate(results["findings"], 1):
        cost = "" if finding["cost"] is None else f"{100 * finding['cost']:.1f} points at stake under shift; "
        print(f"{rank}. {finding['title']} ({cost}alone, +{100 * finding['effect']:.1f} points over chance)")
        if "model" in results and (tested := results["model"]["reliance"][rank - 1])["relies"] is not None:
            print(f"   {tested['in_words']}")
    if "lookup_f1" in results:
        print(f"{results['seen_share']:.0%} of the held-out entities are in the training rows.")
        print(f"Looking names up gives F1 {results['lookup_f1']:.3f}.")
    elif not results["findings"]:
        print("No shortcut was found.")
    for line in data.in_words(results) or ["No test row is also in the training data."] * bool(results["test_rows"]):
        print(line)
    for one in results["slices"]:
        print(slices.in_words(one))
    if not results["slices"] and (sliced := results.get("model", {}).get("sliced_rows")):
        print(f"No slice of {sliced:,} rows has more errors than chance explains.")
    for line in _of_model(results.get("model", {})):
        print(line)
    is_asked_for = arguments.suite or "behaviour" in arguments.checks
    for test in results.get("model", {}).get("behaviour", ()) if is_asked_for else ():
        print(
            f"The test {test['name']!r} fails in {round(test['failed'] * test['cases']):,} of {test['cases']:,} cases."
        )
    for note in results["notes"]:
        print(note)
    print(f"\nThe report is {folder / 'report.html'}")


def _of_model(model: dict[str, Any]) -> Iterator[str]:
    for finding in model.get("prompt_findings", ()):
        yield f"{finding['title']}: {in_points(finding)}. {finding['fix'] if finding['found'] else 'Not shown.'}"
    for finding in model.get("options", {}).get("findings", ()):
        yield f"{finding['title']}. {finding['detail']}" + f" {finding['fix']}" * finding["found"]
    yield from (one["in_words"] for one in model.get("styles", ()) if one["favours"] and not one["of_finding"])
    for one in model.get("triggers", ()):
        change = f"{one['right_before']:.1%} right to {one['right_after']:.1%}"
        yield f"The trigger {one['trigger']!r} takes {one['rows']:,} held-out {one['kind']!r} rows from {change}."
    for swap in model.get("entity_swaps", ()):
        yield f"With {swap['replaced_by']}, F1 goes from {model['f1']:.3f} to {swap['f1']:.3f}."
    for name, score in model.get("multi_hop", {}).items():
        yield f"{name.replace('_', ' ')}: {in_points(score) if isinstance(score, dict) else score}"
