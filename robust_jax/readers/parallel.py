"""Reads a text and its translation from two files: `a.en` and `a.de`, or `a-src.eng.txt` and `a-ref.deu.txt`."""

import glob
import pathlib
import re
from typing import NamedTuple

import pandas as pd

from robust_jax.core.errors import UserError
from robust_jax.readers import archives, files, label_files
from robust_jax.readers.settings import ReadSettings

_CODES = (
    "af:afr am:amh ar:arb bg:bul bn:ben ca:cat cs:ces cy:cym da:dan de:deu el:ell en:eng es:spa et:est eu:eus fa:fas "
    "fi:fin fr:fra ga:gle gl:glg gu:guj ha:hau he:heb hi:hin hr:hrv hu:hun id:ind is:isl it:ita ja:jpn ka:kat kk:kaz "
    "km:khm ko:kor lt:lit lv:lav mk:mkd mr:mar ms:msa my:mya ne:nep nl:nld no:nob pl:pol ps:pus pt:por ro:ron ru:rus "
    "az:aze be:bel bs:bos eo:epo hy:hye ig:ibo kn:kan ky:kir lo:lao mg:mlg ml:mal mn:mon mt:mlt pa:pan so:som tg:tgk "
    "tl:tgl uz:uzb xh:xho yo:yor ar:ara fa:pes sw:swa no:nor zh:cmn de:ger fr:fre zh:chi "
    "si:sin sk:slk sl:slv sq:sqi sr:srp sv:swe sw:swh ta:tam te:tel th:tha tr:tur uk:ukr ur:urd vi:vie zh:zho zu:zul"
)
_LANGUAGES = {code: pair[:2] for pair in _CODES.split() for code in pair.split(":")}
_SIDES = {"src": "source", "source": "source", "ref": "target", "tgt": "target", "trg": "target", "target": "target"}
_CODE = r"[a-z]{2,3}(?:[-_](?:(?-i:[A-Z]{2}|[A-Z][a-z]{3})|cn|tw|br|us|gb|xx))?"  # with any region or script
_NAME = re.compile(rf"(?i)(.+?)(?:[-_.]({'|'.join(_SIDES)}))?(?:\.({_CODE}))??(?:\.txt)?")


class Side(NamedTuple):
    stem: str
    role: str  # `source`, `target`, or "" where only its language tells
    code: str  # of its language, as the name has it


def language_of(code: str) -> str:
    """Returns `zh` for each of zh, zho, zh_CN and zho_Hans. A code that is not known stays."""
    return _LANGUAGES.get(_parts(code)[0], code.strip().lower())


def is_language(code: str, wanted: str) -> bool:
    """Returns whether a file's or a column's code is the wanted one. A region counts only if both have one."""
    regions = {_parts(one)[1] for one in (code, wanted)} - {""}
    return language_of(code) == language_of(wanted) and len(regions) < 2


def _parts(code: str) -> tuple[str, str]:
    is_code = re.fullmatch(_CODE, code.strip(), re.IGNORECASE)
    language, _, region = code.strip().lower().replace("-", "_").partition("_")
    return (language, region) if is_code else ("", "")


def side_of(path: pathlib.Path) -> Side | None:
    parts = _NAME.fullmatch(files.bare_name(path.name))
    if not parts or not (parts[2] or parts[3]) or (parts[3] and _parts(parts[3])[0] not in _LANGUAGES):
        return None
    return Side(parts[1], _SIDES.get((parts[2] or "").lower(), ""), parts[3] or "")


def partners(path: pathlib.Path) -> dict[pathlib.Path, Side]:
    """Returns the files beside this one that hold the same text in other languages."""
    if not (own := side_of(path)):
        return {}
    if archive := archives.holding(path):
        near = [archive / name for name in archives.names(archive)]
    else:
        near = list(path.parent.glob(f"{glob.escape(own.stem)}*"))
    sides = ((other, side_of(other)) for other in sorted(near) if other.parent == path.parent)
    return {other: side for other, side in sides if side and side.stem == own.stem and side != own}


def is_source(path: pathlib.Path, languages: tuple[str, ...]) -> bool:
    """Returns whether a file of a folder, which has `partners`, is the source side."""
    side = side_of(path)
    if side and side.code and languages:
        return is_language(side.code, languages[0])
    if not (side and side.role):
        raise UserError(
            f"{path} and the files beside it are translations. Give their direction, as in data.languages=en,de."
        )
    return side.role == "source"


def read(path: pathlib.Path, settings: ReadSettings, labelled: bool) -> pd.DataFrame:
    """Reads the named file as the source and, if `labelled`, its partner as the target, line by line."""
    own, others, wanted = side_of(path), partners(path), settings.languages
    assert own
    if (own.role == "target" and not wanted) or (wanted and not _may_be(own, wanted[0])):
        raise UserError(
            f"{path} is not the source. Name the source's file, or set data.languages to the other direction."
        )
    others = {other: side for other, side in others.items() if not wanted or _may_be(side, wanted[-1])}
    if labelled and len(others) != 1:
        found = ", ".join(other.name for other in others) or "none"
        raise UserError(f"{path} needs one translation beside it, and has {found}. Set data.languages, as in en,de.")
    if labelled:
        table = label_files.read(path, next(iter(others)), settings.encoding, "translation")
    else:
        table = label_files.lines_of(path, settings.encoding).to_frame("text").loc[lambda rows: rows["text"] != ""]
    table = table.rename(columns={"text": "source", "label": "target"})
    codes = own.code, next(iter(others.values())).code if len(others) == 1 else ""
    return table.assign(languages="-".join(map(language_of, codes))) if all(codes) else table


def _may_be(side: Side, wanted: str) -> bool:
    return not side.code or is_language(side.code, wanted)
