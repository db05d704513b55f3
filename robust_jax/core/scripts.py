"""Lists the scripts that have no spaces between words. In those, each character counts as a word."""

from collections.abc import Collection

import regex

_UNSPACED = ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")


def unspaced_class(without: Collection[str] = ()) -> str:
    """Returns a character class of those scripts, which `regex` and `tokenizers` both read."""
    return "[" + "".join(rf"\p{{{script}}}" for script in _UNSPACED if script not in without) + "]"


UNSPACED = rf"[{unspaced_class()}\u30fc]"  # the long vowel's mark belongs to both kana, and so to no script
CHARACTER = rf"[{UNSPACED}&&\w]\p{{M}}*"  # these two need `regex.V1`
SPACE_BETWEEN_CHARACTERS = regex.compile(rf"(?<={CHARACTER}) (?={CHARACTER})", regex.V1)


def with_spaces(text: str) -> str:
    """Returns the text with spaces around each such character, unless its writer has put some between its words."""
    if text.isascii() or SPACE_BETWEEN_CHARACTERS.search(text):
        return text
    return str(regex.sub(CHARACTER, r" \g<0> ", text, flags=regex.V1))
