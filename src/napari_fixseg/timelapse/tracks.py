"""`Tracks`: labels through a stack, and the record of where each came from."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

DOUBTFUL = 0.6  # confidence under which a frame is worth a look


class Row(NamedTuple):
    """One object on one frame."""

    frame: int
    label: int
    keyframe: bool
    parent: int = 0
    confidence: float = 1.0
    lost: bool = False
    checksum: int = 0  # of the mask: one that no longer fits was edited
    inputs_hash: int = 0  # of what the mask was computed from: one that no longer fits is out of date


DTYPES = dict(zip(Row._fields, (np.int64, np.int64, bool, np.int64, float, bool, np.int64, np.int64), strict=True))


def as_table(rows: Iterable[Row]) -> pd.DataFrame:
    import pandas as pd  # here, so that a command that makes no table does not wait for it

    return pd.DataFrame(sorted(rows), columns=Row._fields).astype(DTYPES)


def as_rows(table: pd.DataFrame) -> list[Row]:
    """A table's rows. Those that a user added may leave out all but frame, label and keyframe."""
    if missing := {"frame", "label", "keyframe"} - set(table.columns):
        raise ValueError(f"The table of the Tracks lacks the columns {sorted(missing)}.")
    whole = table.rename(columns={"basis": "inputs_hash"})  # its name in files of version 1
    whole = whole.reindex(columns=Row._fields).fillna(Row._field_defaults).astype(DTYPES)
    return [Row(*values) for values in whole.itertuples(index=False, name=None)]


@dataclass(frozen=True, eq=False)
class Tracks:
    """What `propagate` returns. Edit `labels` and pass the whole back: the edited masks become keyframes.

    Attributes
    ----------
    labels : (frames, rows, columns) integers
    table : DataFrame
        A row for each object and frame: `frame`, `label`, `keyframe` (the user's, or computed), `parent` (0 for
        none), `confidence` (0 to 1) and `lost`. A lost row has no pixels; a lost keyframe says "absent here".
        `checksum` and `inputs_hash` let a rerun tell what has changed. The two attributes are all there is to save.
    """

    labels: Any
    table: pd.DataFrame

    @property
    def parents(self) -> dict[int, int]:
        daughters = self.table[self.table.parent != 0]
        return {int(label): int(parent) for label, parent in zip(daughters.label, daughters.parent, strict=True)}

    def doubtful(self, below: float = DOUBTFUL) -> pd.DataFrame:
        """The first row of each stretch in which an object is lost or its confidence is low, in order of frames."""
        table = self.table.sort_values(["label", "frame"])
        low = ~table.keyframe & (table.lost | (table.confidence < below))
        continued = low.shift(fill_value=False) & (table.label.diff() == 0) & (table.frame.diff() == 1)
        return table[low & ~continued].sort_values(["frame", "label"])
