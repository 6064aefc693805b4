"""What all jobs share. Each is planned on the document's thread, run on any, and then applied as one action."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..progress import Progress
from .history import Action
from .segmentation import Segmentation
from .state import Document


class Job:
    """`run` reads only `frozen` and `before`, the document and the labels as they were when the job was planned."""

    name = ""
    join: Action | None = None  # the action that this one completes

    def __init__(self, document: Document, labels: Segmentation) -> None:
        document.require_image()
        self.document, self.labels, self.layout = document, labels, document.layout
        self.frozen = document.snapshot([labels])
        (self.before,), self._reversals = self.frozen.segmentations, document.history.reversals

    @property
    def stale(self) -> bool:
        """Whether the result could no longer be trusted: after an undo, or with the labels or the image replaced."""
        document, now, then = self.document, self.document.layout, self.layout
        same_image = now.data is then.data and (now.frame_axis, now.along_z) == (then.frame_axis, then.along_z)
        return not (same_image and self.labels.present and document.history.reversals == self._reversals)

    def run(self, progress: Progress | None = None) -> None:
        raise NotImplementedError

    def changes(self) -> Iterator[object]:
        """Write the result, and yield now and then."""
        raise NotImplementedError

    def steps(self) -> Iterator[None]:
        """Apply the result a little at a time."""
        if self.stale:
            raise ValueError("The work was undone or its image replaced during the run, so nothing was written.")
        return self.document.history.gradually(self.name, self.changes(), self.join)

    def apply(self) -> Any:
        for _ in self.steps():
            pass
        return self

    def __call__(self, progress: Progress | None = None) -> Any:
        """Run and apply at once."""
        self.run(progress)
        return self.apply()
