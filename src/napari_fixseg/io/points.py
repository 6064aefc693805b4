"""Points from tables, as napari, Fiji and spreadsheets save them."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import as_ids
from ..files import naming_errors
from .picture import Picture
from .sheets import Column, Sheet, read_sheet
from .units import PIXELS, factor, known

ROWS, COLUMNS = ("row", "rows", "r"), ("col", "column", "cols", "columns", "c")
NAMES = {
    "X": ("x", "xm", "centroid x", "x centroid", "position x", "x position", "centroid 1", *COLUMNS),
    "Y": ("y", "ym", "centroid y", "y centroid", "position y", "y position", "centroid 0", *ROWS),
    "Z": ("z", "slice", "plane"),
    "T": ("t", "frame", "timepoint", "time point", "time"),
}
ID_NAMES = ("object", "id", "ids", "object id", "label", "labels", "label id")
UNITS = (None, "pixels", "calibrated")


@dataclass(frozen=True, eq=False)
class FilePoints:
    """Points on a picture.

    Attributes
    ----------
    coordinates : (N, axes) floats
        Pixels along each of the picture's axes but C and S. NaN along an axis that the file does not give.
    objects : (N,) integers or None
        Each point's label, 0 for background. Equal negative numbers are an object that has no id yet.
    settings : dict
        What the Segment widget stored with the points.
    """

    coordinates: np.ndarray
    objects: np.ndarray | None
    settings: dict[str, Any]

    @property
    def ids(self) -> np.ndarray | None:
        """As `segment` takes them, on empty labels: each object without an id has the next free one."""
        if (ids := self.objects) is None:
            return None
        return np.where(ids < 0, ids.max(initial=0) + 1 + np.searchsorted(np.unique(-ids[ids < 0]), -ids), ids)


def read_points(path: str | Path, picture: Picture, *, units: str | None = None) -> FilePoints:
    """The points of a CSV file. `units`, "pixels" or "calibrated", is needed where the file could hold either."""
    if units not in UNITS:
        raise ValueError(f"units must be 'pixels' or 'calibrated', not {units!r}.")
    with naming_errors(path, "the points in "):
        sheet = _sheet(path)
        sheet = sheet if any(column.name for column in sheet.columns) else _headed(sheet, picture, units)
        axes = [axis for axis in picture.axes if axis not in "CS"]
        found = (_numbered if sheet.find("axis 1", "centroid 2") else _named)(sheet, picture, units)
        for axis, values in found.items():
            if (outside := ~_inside(values, picture.size(axis))).any():
                raise ValueError(
                    f"the point on line {sheet.lines[outside.argmax()]} is outside the image: it is at "
                    f"{values[outside][0]:g} along {axis}, which runs from 0 to {picture.size(axis) - 1}."
                )
        absent = np.full(len(sheet.lines), np.nan)
        return FilePoints(np.column_stack([found.get(axis, absent) for axis in axes]), _ids(sheet), _settings(sheet))


def gives_planes(path: Path) -> bool:
    """Whether a table puts its points on the planes of a stack."""
    with naming_errors(path, "the points in "):
        return bool(_sheet(path).find("axis 2", "centroid 2", *NAMES["T"], *NAMES["Z"]))


def _sheet(path: str | Path) -> Sheet:
    def is_header(names: set[str]) -> bool:
        return {"axis 0", "axis 1"} <= names or all(names & set(NAMES[axis]) for axis in "YX")

    return read_sheet(Path(path), is_header, "X and Y, or napari's axis-0 and axis-1")


def _headed(sheet: Sheet, picture: Picture, units: str | None) -> Sheet:
    """Bare pairs of numbers, if they fit the image one way only. Python writes y first, and most others x."""
    fitting, first = [], [column.cells[0] for column in sheet.columns]
    in_pixels = units == "pixels" or not (units or picture.units[picture.axes.index("X")])
    if in_pixels and len(first) == 2 and first != ["0", "1"]:  # which is how pandas heads columns without names
        values = [sheet.numbers(column, max(picture.data.shape)) for column in sheet.columns]
        sides = {order: [picture.size(axis) for axis in order.upper()] for order in ("yx", "xy")}
        fitting = [order for order in sides if np.all([*map(_inside, values, sides[order])])]
    if len(fitting) != 1:
        raise ValueError("it does not say which column is x. Add a first line such as 'y,x', 'x,y' or 't,y,x'.")
    named = zip(sheet.columns, fitting[0], strict=True)
    return replace(sheet, columns=[Column(name, name, "px", column.cells) for column, name in named])


def _inside(values: np.ndarray, size: int) -> np.ndarray:
    return ~((values < -0.5) | (values > size - 0.5))


def _numbered(sheet: Sheet, picture: Picture, units: str | None) -> dict[str, np.ndarray]:
    """napari and scikit-image number an array's axes, and give pixels. It may have had the axis of channels."""
    if sheet.find("shape type"):
        raise ValueError("it holds napari's shapes, not points.")
    columns: list[np.ndarray] = []
    while column := sheet.find(f"axis {len(columns)}", f"centroid {len(columns)}"):
        columns.append(sheet.numbers(column, max(picture.data.shape)))
    axes = picture.axes.replace("S", "")
    while len(columns) > len(axes) and (empty := [i for i, one in enumerate(columns[:-2]) if not one.any()]):
        del columns[empty[0]]  # an axis of length one
    if len(columns) > len(axes):
        raise ValueError(f"the points have {len(columns)} axes, but the image has {len(axes)} ({axes}).")
    axes = axes if len(columns) == len(axes) else axes.replace("C", "")
    found = {axis: values for axis, values in zip(axes[::-1], columns[::-1], strict=False) if axis != "C"}
    if units == "calibrated":
        _check_calibrated(picture.units[picture.axes.index("X")])
        found = {axis: values / picture.scale[picture.axes.index(axis)] for axis, values in found.items()}
    return {axis: values if axis in "YX" else np.rint(values) for axis, values in found.items()}


def _check_calibrated(calibration: object) -> None:
    if not calibration:
        raise ValueError("the points are in calibrated units, but the image has no calibration.")


def _named(sheet: Sheet, picture: Picture, units: str | None) -> dict[str, np.ndarray]:
    columns = {axis: column for axis, names in NAMES.items() if (column := sheet.find(*names))}
    x_first = sheet.columns.index(columns["X"]) < sheet.columns.index(columns["Y"])
    fiji = _is_fiji(sheet, x_first)
    plane = np.column_stack([sheet.numbers(columns[axis], max(picture.data.shape)) for axis in "YX"])
    step = _step(plane, [columns["Y"], columns["X"]], picture, units, fiji)
    plane = plane if step is None else plane / step
    if fiji:  # its pixels run from n to n + 1, but a point that it snapped to a pixel is at n
        rounding = 1e-9 if step is None else 6e-4 / step  # of the three decimals that it writes
        snapped = (np.abs(plane - np.rint(plane)) <= rounding).all(axis=1, keepdims=True)
        plane = np.where(snapped, np.rint(plane), plane - 0.5)
    found = {"Y": plane[:, 0], "X": plane[:, 1]}
    stack = [axis for axis in picture.axes if axis in "TZ"]
    for axis in "TZ":
        if axis in columns and any(columns[axis].cells):
            # Programs differ on whether a plain stack is time or depth.
            target = stack[0] if len(stack) == 1 and stack[0] not in columns and stack[0] not in found else axis
            # Y before X is the order of arrays, but "slice" is Fiji's word.
            first = 1 if fiji else None if x_first or columns[axis].name == "slice" else 0
            values = _planes(sheet, columns[axis], target, picture, first, step is not None)
            if target in stack:
                found[target] = values
            elif (values > 0).any():
                raise ValueError(f"'{columns[axis].title}' has planes that the image, of axes {picture.axes}, has not.")
    return found


def _is_fiji(sheet: Sheet, x_first: bool) -> bool:
    """Fiji numbers its rows from 1 under a blank heading. So does pandas, but from 0."""
    numbered = any(all(cell.isdecimal() and int(cell) for cell in one.cells) for one in sheet.columns if not one.name)
    measured = sheet.find("xm", "ch", "counter") or all(map(sheet.find, ("mean", "min", "max")))
    sliced = x_first and (column := sheet.find("slice")) and "0" not in column.cells
    return bool(sheet.find("x", "xm") and (numbered or measured or sliced))


def _step(plane: np.ndarray, columns: list[Column], picture: Picture, units: str | None, fiji: bool) -> Any:
    """The size of a pixel in the units of the table, or None if those are pixels."""
    at = [picture.axes.index(axis) for axis in "YX"]
    unit, scale, shape = picture.units[at[1]], np.take(picture.scale, at), np.take(picture.data.shape, at)
    stated = [known("X", column.note) for column in columns]
    said = "calibrated" if any(stated) else None
    if any(column.note in PIXELS or column.name in ROWS + COLUMNS for column in columns) and not said:
        said = "pixels"
    if said and units and said != units and columns[1].note:
        raise ValueError(f"units is '{units}', but the column '{columns[1].title}' says otherwise.")
    units = units or said
    if not units and columns[1].note:
        raise ValueError(f"the unit of '{columns[1].title}' is not known. Set units (--units), or use px or µm.")
    if units == "pixels":
        return None
    if any(stated):
        _check_calibrated(unit)
        return scale * [factor("X", str(unit), str(one or stated[0] or stated[1])) for one in stated]
    steps = [np.array(step) for step in (picture.imagej_step, scale if unit else None) if step is not None]
    fitting = [step for step in steps if ((plane / step >= -0.5) & (plane / step <= shape)).all()]
    if units == "calibrated":
        _check_calibrated(steps)
        return (fitting or steps)[0]
    if not fitting or not plane.size or np.allclose(plane / fitting[0], plane, rtol=0, atol=0.01):
        return None
    if not ((plane >= -0.5) & (plane <= shape)).all():
        return fitting[0]
    raise ValueError(
        f"X and Y could be pixels or calibrated units ({fitting[0][1]:g} {unit or 'units'} a pixel), "
        "since both fit the image. Set units (--units) to 'pixels' or 'calibrated'."
        + (" Fiji writes calibrated units unless the scale was removed." if fiji else "")
    )


def _planes(
    sheet: Sheet, column: Column, axis: str, picture: Picture, usual: int | None, calibrated: bool
) -> np.ndarray:
    """The planes along T or Z, counted from 0. `usual` is where the table's program starts, if that is known."""
    values, size = sheet.numbers(column, 0), picture.size(axis)
    at = picture.axes.find(axis)
    step, unit = (picture.scale[at], picture.units[at]) if at >= 0 else (1.0, None)
    if stated := known(axis, column.note):
        if unit is None and values.any():
            raise ValueError(f"'{column.title}' is in {stated}, but the image has no calibration along {axis}.")
        return np.rint(values * factor(axis, stated, unit or stated) / step)
    first = re.fullmatch(r"from ([01])", column.note)
    in_units = column.name == "time" or (column.name == "z" and calibrated)
    if in_units and unit and step != 1 and values.any() and not first:
        raise ValueError(
            f"name the column '{column.title} ({unit})', or '{column.title} (from 0)' if it counts planes."
        )
    if (broken := values != np.rint(values)).any():
        raise ValueError(f"'{column.title}' on line {sheet.lines[broken.argmax()]} is not a whole number of planes.")
    if first:
        return values - int(first[1])
    if usual == 1 and column.name == "slice":
        return np.where(values == 0, np.nan, values - 1)  # Fiji's 0 is a point that is on no one plane
    if column.name in ("t", "z") or values.min() == 0:
        return values
    if values.max() == size:
        return values - 1
    if usual is not None:
        return values - usual
    raise ValueError(
        f"'{column.title}' could count from 0, as napari does, or from 1, as Fiji does. "
        f"Name the column '{column.title} (from 0)' or '{column.title} (from 1)'."
    )


def _ids(sheet: Sheet) -> np.ndarray | None:
    column = sheet.find(*ID_NAMES)
    if column is None:
        return None
    if not any(re.fullmatch(r"[-+\d.,]+", cell) for cell in column.cells):
        if not column.name.startswith("label") and any(column.cells):
            raise ValueError(f"'{column.title}' must hold whole numbers, not {max(column.cells)!r}.")
        objects = np.array([cell.lower() != "background" for cell in column.cells])  # a class, or Fiji's image title
        return None if objects.all() else -objects.cumsum() * objects
    ids = sheet.numbers(column, 2**31, blanks=True)
    if column.name == "id" and len(ids) > 1 and np.array_equal(ids, range(len(ids))):
        raise ValueError(
            f"'{column.title}' counts the rows from 0, but the id 0 marks background. "
            "Name the column 'index' if every point is an object, or else 'object'."
        )
    missing = np.isnan(ids)
    ids[missing] = ids[~missing].min(initial=0) - 1 - np.arange(missing.sum())
    return as_ids(abs(ids), f"'{column.title}'") * np.sign(ids).astype(np.int32)


def _settings(sheet: Sheet) -> dict[str, Any]:
    column = sheet.find("settings")
    text = next((cell for cell in column.cells if cell and cell.lower() != "nan"), "{}") if column else "{}"
    try:
        return dict(json.loads(text))
    except (TypeError, ValueError):
        raise ValueError(
            f"the column 'settings' does not hold settings that were saved with points: {text!r}"
        ) from None
