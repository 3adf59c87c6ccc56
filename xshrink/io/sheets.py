"""Sample and gene sheets: reading them, and finding the row of each label."""

import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from xshrink.blocks.location import Location
from xshrink.io.columns import MISSING, is_numeric, names_rows, typed
from xshrink.io.lines import (
    FormatError,
    cells,
    cleaned,
    header_places,
    is_comment,
    open_lines,
    peek,
    records,
    separator_of,
)
from xshrink.kernels.arrays import Array
from xshrink.labels import examples

_MOST_GROUPS = 50


def as_text(labels: Any) -> list[str]:
    """An array or column of labels as they would stand in a file, so that 7, 7.0 and " 7" match."""
    items = labels.tolist() if labels.dtype == object else labels
    return cleaned([label if isinstance(label, str) else _number_text(label) for label in items])


def _number_text(label: Any) -> str:
    return "" if pd.isna(label) is True else str(label).removesuffix(".0")


def _as_r_name(label: str) -> str:
    name = re.sub(r"[^\w.]", ".", label)
    return name if re.match(r"[^\W\d_]|\.(?!\d)", label) or not label else f"X{name}"


def _without_path(label: str) -> str:
    """The sample of a BAM file, as featureCounts heads its columns."""
    return re.sub(r"^(.*[/\\])?(.+?)([._]?Aligned\.\w+\.out|\.sorted)?\.(bam|sam|cram)$", r"\2", label)


def _without_version(label: str) -> str:
    return re.sub(r"^(ENS[A-Z]*\d+)\.\d+$", r"\1", label)


# Ways in which tools rewrite ids, tried in turn on the labels that are still unmatched.
_SPELLINGS: tuple[Callable[[str], str], ...] = (_as_r_name, _without_path, _without_version)


def find_rows(labels: list[str], offered: list[str]) -> Array:
    """For each label the first place of its id in ``offered``, or -1. A rewritten id must be unambiguous."""
    first = {label: place for place, label in reversed(list(enumerate(offered))) if label}
    found = {label: first[label] for label in labels if label in first}
    for spell in _SPELLINGS:
        if not (unmatched := set(labels).difference(found)):
            break
        taken = set(found.values())
        ours = _by_spelling(spell, unmatched)
        theirs = _by_spelling(spell, (label for label, place in first.items() if place not in taken))
        found |= {label: first[other] for key, label in ours.items() if label and (other := theirs.get(key))}
    return np.array([found.get(label, -1) for label in labels], np.intp)


def _by_spelling(spell: Callable[[str], str], labels: Iterable[str]) -> dict[str, str | None]:
    spelled: dict[str, str | None] = {}
    for label in labels:
        key = spell(label)
        spelled[key] = None if key in spelled else label
    return spelled


def read_sheet(location: Location, labels: list[str]) -> tuple[pd.DataFrame, str]:
    """A sheet's cells as text, indexed by line number, and its separator. The labels show where its data begin."""
    with open_lines(location) as lines:
        head, lines = peek(lines)
        separator = separator_of(head)
        numbered = {number: cells(text, separator) for number, text in records(lines, separator)}
        numbers, rows = list(numbered), list(numbered.values())
        known = {spell(label) for label in labels[:100_000] if label for spell in (str, *_SPELLINGS)}

        def is_data(row: list[str]) -> bool:
            return not known.isdisjoint([*row, *map(_as_r_name, row)])

        places = header_places(rows[:300], is_data)
        if not places:
            raise FormatError(f"no header names its columns; it begins {examples(rows[0])}. Add a line of names.")
        # Export details above a narrow sheet fill every column too, but only a header names the ids.
        place = next((place for place in places if any(cell and names_rows(cell) for cell in rows[place])), places[0])
        names, body = rows[place], dict(zip(numbers[place + 1 :], rows[place + 1 :], strict=True))
        body = {number: row for number, row in body.items() if not is_comment(row[0]) or is_data(row)}
        if body and all(len(row) == len(names) + 1 for row in body.values()):
            names = ["", *names] if any(row[-1] for row in body.values()) else [*names, ""]
        for number, row in body.items():
            if any(row[len(names) :]) or (len(row) < len(names) - (not names[-1]) and is_data(row)):
                raise FormatError(
                    f"line {number:,} has {len(row):,} cell(s), but the header has {len(names):,}. "
                    "Give it a cell for each column, and quote any that holds the separator."
                )
        if repeated := {name for name in names if name and names.count(name) > 1}:
            raise FormatError(f"the header names {examples(sorted(repeated))} more than once. Rename the others.")
    padded = [(row + [""] * len(names))[: len(names)] for row in body.values()]
    table = pd.DataFrame(padded, index=list(body), columns=range(len(names)), dtype=object)
    names = [names[0].lstrip("# "), *names[1:]]
    kept = [place for place, name in enumerate(names) if name or (table[place] != "").any()]
    return table[kept].set_axis([names[place] or f"column_{place + 1}" for place in kept], axis=1), separator


def typed_sheet(text: pd.DataFrame, separator: str, what: str) -> pd.DataFrame:
    """Cells as numbers where they are, with a warning where a stray cell keeps a column from being so."""
    table = pd.DataFrame({name: typed(name, column.tolist(), separator) for name, column in text.items()}, text.index)
    for name in table:
        if pd.api.types.is_numeric_dtype(table[name]) or names_rows(name) or re.search(r"(?i)id$|^chr", name):
            continue
        present = text[name][table[name].notna() & ~text[name].isin(MISSING)].drop_duplicates()
        _report_respellings(name, present, what)
        plain = present[[bool(re.fullmatch(r"-?\d+(\.\d+)?([eE][-+]?\d+)?", cell)) for cell in present]]
        odd = present.drop(plain.index)
        if len(odd) and (len(plain) > len(odd) or all(is_numeric(cell) and cell.count(".") < 2 for cell in odd)):
            warnings.warn(
                f"The column {name!r} of {what} is read as text, because line {odd.index[0]:,} holds {odd.iloc[0]!r}. "
                "If it should be numbers, write them like -1234.5, and missing ones as NA.",
                stacklevel=2,
            )
    return table


def _report_respellings(name: str, distinct: pd.Series, what: str) -> None:
    """'Tumour' among 'tumour' would be a group of its own. Short codes, such as Aa and aa, differ on purpose."""
    first: dict[str, str] = {}
    for line, cell in distinct.items() if len(distinct) <= _MOST_GROUPS else ():
        key = unicodedata.normalize("NFKC", cell).casefold().removesuffix(".")
        if first.setdefault(key, cell) != cell and len(key) > 2:
            message = f"The column {name!r} of {what} has both {first[key]!r} and, on line {line:,}, {cell!r}."
            warnings.warn(f"{message} They count as different; if they are not, spell them alike.", stacklevel=2)
