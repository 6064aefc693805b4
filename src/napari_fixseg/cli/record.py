"""The tables of `Tracks`, and the file beside the labels that keeps them.

pandas loads only where there is a table, so that `segment` does not wait for it.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ..features.plane import Frames
from ..files import lineage_path

if TYPE_CHECKING:
    import pandas as pd

FORMAT, VERSION = "napari-fixseg tracks", 1

Index = tuple[int, ...]  # of a plane, along T and Z


@dataclass(frozen=True)
class Record:
    """The table of each stack that was propagated `along` T or Z, by the index of its first plane."""

    along: str = ""
    tables: Mapping[Index, pd.DataFrame] = field(default_factory=dict)

    @property
    def parents(self) -> dict[int, int]:
        from ..timelapse.tracks import Tracks

        return {
            label: parent for table in self.tables.values() for label, parent in Tracks(None, table).parents.items()
        }

    def describes(self, stacks: Mapping[Index, Frames]) -> bool:
        """Whether any computed mask is still there. If not, each would be taken as the user's "absent here"."""
        from ..timelapse.plan import checksums

        computed = False
        for first, table in self.tables.items():
            if first not in stacks or not table.frame.between(0, stacks[first].shape[0] - 1).all():
                return False
            for frame, rows in table[~table.keyframe & ~table.lost].groupby("frame"):
                computed = True
                if set(checksums([stacks[first][int(frame)]]).values()) & set(rows.checksum):
                    return True
        return not computed

    def updated(self, stacks: Mapping[Index, Frames]) -> dict[Index, pd.DataFrame]:
        """The tables, in which a mask that was edited since is a keyframe."""
        from ..timelapse.plan import checksums, reconcile_edits
        from ..timelapse.tracks import as_rows, as_table

        return {
            first: as_table(reconcile_edits(checksums(stacks[first]), as_rows(table)).values())
            for first, table in self.tables.items()
        }

    def write(self, path: Path) -> None:
        stacks = [{"first_plane": first, "table": table.to_dict("list")} for first, table in self.tables.items()]
        about = {"format": FORMAT, "version": VERSION, "along": self.along, "stacks": stacks}
        path.write_text(json.dumps(about), encoding="utf-8")

    @classmethod
    def of(cls, labels: Path) -> Record:
        """What was saved with a file of labels, if anything."""
        if not (path := lineage_path(labels)).exists():
            return cls()
        import pandas as pd

        from ..timelapse.tracks import as_rows, as_table

        try:
            about = json.loads(path.read_bytes())
            if about["format"] == FORMAT and about["version"] <= VERSION and about["along"] in ("T", "Z"):
                tables = {tuple(one["first_plane"]): pd.DataFrame(one["table"]) for one in about["stacks"]}
                return cls(about["along"], {first: as_table(as_rows(table)) for first, table in tables.items()})
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(f"'{path}' is damaged. Without it, every mask counts as a keyframe.") from error
        raise ValueError(f"'{path}' is from another program, or from a newer napari-fixseg.")
