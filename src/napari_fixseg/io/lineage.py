"""Labels with the file beside them that keeps their keyframes, lineage and confidence."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..arrays import as_ids
from ..features.masks import masks_of
from ..files import lineage_path, replacing
from ..progress import Progress
from .picture import Picture
from .reading import open_labels
from .writing import save_labels

if TYPE_CHECKING:
    import pandas as pd

FORMAT, VERSION = "napari-fixseg tracks", 1
COLUMNS = {"frame": int, "label": int, "keyframe": bool, "parent": int, "lost": bool, "checksum": int}  # at least


@dataclass(frozen=True)
class Lineage:
    """The table of `Tracks` for each stack that was followed `along` "T" or "Z", by the index of its first plane."""

    along: str = ""
    tables: Mapping[tuple[int, ...], pd.DataFrame] = field(default_factory=dict)

    @property
    def parents(self) -> dict[int, int]:
        pairs = (zip(table.label.tolist(), table.parent.tolist(), strict=True) for table in self.tables.values())
        return {label: parent for some in pairs for label, parent in some if parent}

    def describes(self, labels: Picture) -> bool:
        """Whether any computed mask is still there. If not, each would be taken as the user's "absent here"."""
        lead, computed = labels.axes[:-2], False
        axis = max(0, lead.find(self.along))  # files are often wrong about whether a plain stack is time or depth
        for first, table in self.tables.items():
            last = (*first[:axis], table.frame.to_numpy().max(initial=0), *first[axis + 1 :])
            if len(first) != len(lead) or not all(0 <= i < n for i, n in zip(last, labels.data.shape, strict=False)):
                return False
            for frame, rows in table[~table.keyframe & ~table.lost].groupby("frame"):
                computed, plane = True, labels.data[(*first[:axis], int(frame), *first[axis + 1 :])]
                if {mask.checksum for mask in masks_of(as_ids(plane, "labels")).values()} & set(rows.checksum):
                    return True
        return not computed


def read_lineage(labels: Path) -> Lineage:
    """What was saved beside a file of labels, if anything."""
    if not (path := lineage_path(labels)).exists():
        return Lineage()
    import pandas as pd  # here, so that `segment` does not wait for it

    try:
        about = json.loads(path.read_bytes())
        if about["format"] == FORMAT and about["version"] <= VERSION and about["along"] in ("T", "Z"):
            tables = {tuple(one["first_plane"]): pd.DataFrame(one["table"]).astype(COLUMNS) for one in about["stacks"]}
            return Lineage(about["along"], tables)
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"'{path}' is damaged. Without it, every mask counts as a keyframe.") from error
    raise ValueError(f"'{path}' is from another program, or from a newer napari-fixseg.")


def open_tracked(path: str | Path, **options: Any) -> tuple[Picture, Lineage]:
    """What `open_labels` gives, and the lineage that was saved with them. That is empty if there was none."""
    path = Path(path)
    labels, lineage = open_labels(path, **options), read_lineage(path)
    if not lineage.describes(labels):
        raise ValueError(
            f"'{lineage_path(path)}' describes other labels than those in '{path.name}'. "
            "Delete it, and every mask will count as a keyframe."
        )
    return labels, lineage


def save_tracked(path: str | Path, labels: Picture, lineage: Lineage, *, progress: Progress | None = None) -> None:
    """`save_labels`, with the lineage beside them."""
    path = Path(path)
    if not lineage.tables:
        save_labels(path, labels, progress=progress)
        lineage_path(path).unlink(missing_ok=True)  # it described the labels that were here before
        return
    stacks = [{"first_plane": first, "table": table.to_dict("list")} for first, table in lineage.tables.items()]
    about = {"format": FORMAT, "version": VERSION, "along": lineage.along, "stacks": stacks}
    with replacing(lineage_path(path)) as draft:  # so that both are written before either takes its place
        draft.write_text(json.dumps(about), encoding="utf-8")
        save_labels(path, labels, progress=progress)
