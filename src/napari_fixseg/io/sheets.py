"""Tables as spreadsheets save them: any separator, a title above, empty rows and decimal commas."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from math import isfinite, nan
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from .units import PIXELS, known

MOST_BYTES, MOST_LINES, MOST_TITLE_ROWS = 2**26, 1_000_000, 100
SUMMARIES = {"total", "sum", "mean", "average"}
STATISTICS = SUMMARIES | {"sd", "min", "max", "median", "count"}
GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")  # a decimal, or thousands
MARKED = re.compile(rf"(?!{GROUPED.pattern}$)[-+]?\d*([.,])\d+")  # a decimal


class Column(NamedTuple):
    """The title "Centroid_X (µm)" has the name "centroid x" and the note "µm"."""

    title: str
    name: str
    note: str
    cells: list[str]


@dataclass(frozen=True)
class Sheet:
    columns: list[Column]
    lines: list[int]  # of each row in the file
    decimal: str  # the mark that usually goes with its separator

    def find(self, *names: str) -> Column | None:
        """The column with the first of these names that there is."""
        for name in names:
            if found := [column for column in self.columns if column.name == name]:
                if len({(one.note, *one.cells) for one in found}) > len({one.note for one in found}):
                    raise ValueError(f"there are {len(found)} columns '{found[0].title}'.")
                return found[0]
        return None

    def numbers(self, column: Column, most: float, *, blanks: bool = False) -> np.ndarray:
        """A column's numbers. 1,234 is refused if it could be a thousand and more, up to `most`, or a decimal."""
        values, decimals = np.array([*map(_number, column.cells)]), {self.decimal}
        for line, cell, value in zip(self.lines, column.cells, values.tolist(), strict=True):
            if not isfinite(value) and not (blanks and cell.lower() in ("", "nan")):
                raise ValueError(f"'{column.title}' on line {line} must be a number, not {cell!r}.")
            if (match := GROUPED.fullmatch(cell)) and match[1] not in decimals and round(1000 * value) <= most:
                decimals |= {one[2] for other in self.columns for one in map(MARKED.fullmatch, other.cells) if one}
                if match[1] not in decimals:
                    raise ValueError(
                        f"'{column.title}' on line {line} is {cell}, which could be a decimal or thousands. "
                        "Save the table without separators of thousands."
                    )
        return values


def read_sheet(path: Path, is_header: Callable[[set[str]], bool], wanted: str) -> Sheet:
    """The table under the first row whose names `is_header` accepts, with whichever separator makes it so.

    A table of nothing but numbers has columns without names.
    """
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"it is larger than {MOST_BYTES // 2**20} MB.")
    lines = path.read_text(encoding="utf-8-sig", errors="replace").rstrip().split("\n", MOST_LINES)
    if len(lines) > MOST_LINES:
        raise ValueError(f"it has more than {MOST_LINES} lines.")
    if "\0" in lines[0]:
        raise ValueError("it is not UTF-8 text. Save it as CSV UTF-8.")
    for start, line in enumerate(lines[:MOST_TITLE_ROWS], 1):
        for separator in ",;\t| ":
            titles = next(csv.reader([line.removeprefix("# ")], delimiter=separator, skipinitialspace=True), [])
            named = is_header({_heading(title)[0] for title in titles})
            if named and (separator != " " or _count_numbers(lines[start:], " ")):  # or it is a sentence
                return _sheet([title.strip() for title in titles], lines, start, separator)
    for separator in ";\t, ":
        if count := _count_numbers(lines, separator):
            return _sheet([""] * count, lines, 0, separator)
    raise ValueError(f"no row names the columns {wanted}.")


def _number(cell: str) -> float:
    with suppress(ValueError):
        return float(cell)
    text = re.sub(r"(?<=\d)[\s'\u2019](?=\d{3}\b)", "", normalize("NFKC", cell).lstrip("'")).replace("\u2212", "-")
    if "," in text and "." in text:
        text = text.replace(min(",.", key=text.rfind), "")
    with suppress(ValueError):
        return float(text.replace(",", "."))
    return nan


def _heading(title: str) -> tuple[str, str]:
    name, *note = re.split(r"[(\[]|[ _](?=(?:px|pixels?|[nmuµμ]m|microns?)$)", title.strip().lower(), maxsplit=1)
    return " ".join(re.findall(r"[^\W_]+", name)), "".join(note).strip(" )]")


def _count_numbers(lines: list[str], separator: str) -> int:
    """How many cells the first row has, if it is several numbers and nothing else. Otherwise 0."""
    cells = next(filter(str.strip, lines), "").split(separator.strip(" ") or None)
    numbers = [_number(cell) for cell in cells if cell.strip()]
    return len(cells) if len(numbers) > 1 and np.isfinite(numbers).all() else 0


def _sheet(titles: list[str], lines: list[str], offset: int, separator: str) -> Sheet:
    reader = csv.reader((line + "\n" for line in lines[offset:]), delimiter=separator, skipinitialspace=True)
    rows, numbers = [], []
    for cells in ([cell.strip() for cell in row] for row in reader):
        if any(cells) and not cells[0].startswith(("# ", "```")) and cells != titles:
            numbers.append(offset + reader.line_num)
            rows.append(cells + [""] * (len(titles) - len(cells)))
            if any(cells[len(titles) :]):
                raise ValueError(f"line {numbers[-1]} has {len(cells)} cells, under {len(titles)} headings.")
    start, stop = _body(rows)
    columns = []
    for i, title in enumerate(titles):
        name, note = _heading(title)
        below = rows[start - 1][i].lower().strip("()[]") if start else ""
        note = note or (below if below in PIXELS or known("X", below) or known("T", below) else "")
        columns.append(Column(title, name, note, [row[i] for row in rows[start:stop]]))
    columns = [column for column in columns if column.title or any(column.cells)]
    return Sheet(columns, numbers[start:stop], "," if separator == ";" else ".")


def _body(rows: list[list[str]]) -> tuple[int, int]:
    """The rows between further headings, such as units, and a summary, such as Fiji's Mean, SD, Min and Max."""
    start = next((i for i, row in enumerate(rows[:4]) if np.isfinite(list(map(_number, row))).any()), 0)
    stop = len(rows)
    for i in range(len(rows) - 1, start, -1):
        words = {cell.lower().rstrip(":") for cell in rows[i][:2]}
        if not words & STATISTICS:
            break
        stop = i if words & SUMMARIES else stop
    return start, stop
