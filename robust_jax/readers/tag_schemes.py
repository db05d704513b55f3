"""Recognises the ways in which entity tags are spelt, and turns them into one."""

import re
from collections.abc import Mapping

TAG = re.compile(r"(?i)O|[BIESLUM]-\S+")
UNTYPED = "_"  # seqeval's name for the type of a bare B or I

_OUTSIDE = ("O", "o", "0")
_SPELLINGS = (r"(?P<place>[BIESLUM])[-_.:](?P<kind>\S+)", r"(?P<kind>\S+)[-_.:](?P<place>[BIESLUM])")


def standard(counts: Mapping[str, int]) -> dict[str, str]:
    """Maps a file's tags, which come with their counts, to the form B-TYPE. It is empty for tags of another kind.

    Only all of them tell whether S ends an entity or is a part of speech, and whether PER beside PER is one name. It is
    one where O is the commonest tag, or a fifth of them.
    """
    inside = [tag for tag in counts if tag not in _OUTSIDE]
    outside = {tag: "O" for tag in counts if tag in _OUTSIDE}
    for spelling in _SPELLINGS:
        found = [parts for tag in inside if (parts := re.fullmatch(spelling, tag, re.IGNORECASE))]
        if len(found) == len(inside) and (inside or "0" not in counts):
            return outside | {parts[0]: f"{parts['place'].upper()}-{parts['kind']}" for parts in found}
    if {*map(str.upper, inside)} <= {*"BIESLUM"} and {"B", "I", "O"} & {*map(str.upper, counts)}:
        return outside | {tag: f"{tag.upper()}-{UNTYPED}" for tag in inside}
    is_common = counts.get("O", 0) >= min(max(counts.values(), default=1), sum(counts.values()) / 5)
    if "O" in counts and is_common and not any(map(TAG.fullmatch, inside)):
        return outside | {tag: f"I-{tag}" for tag in inside}
    return {}


def are_entity_tags(counts: Mapping[str, int]) -> bool:
    """Returns whether these are the cells of a column of entity tags, with words outside any entity."""
    return "O" in standard(counts).values()


def odd_one(counts: Mapping[str, int]) -> str:
    """Returns a tag without a place among tags that nearly all have one, or ""."""
    odd = [tag for tag in counts if not TAG.fullmatch(tag)]
    has_places = any(TAG.fullmatch(tag) and len(tag) > 1 for tag in counts)
    return odd[0] if odd and has_places and 4 * sum(counts[tag] for tag in odd) < sum(counts.values()) else ""
