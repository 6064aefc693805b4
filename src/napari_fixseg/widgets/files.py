"""The Files widget."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import napari
from napari.utils.history import update_open_history
from qtpy.QtWidgets import QFileDialog, QInputDialog

from ..document import storage
from ..document.exchange import read_labels
from ..io.project import SUFFIX
from ..io.reading import SUFFIXES, ZARR_FILES, positions
from ..layers.files import plan_export
from ..layers.images import image_layer
from ..progress import Progress
from .dialogs import ask_to_read, ask_to_save, ask_to_write, project_path
from .panel import Chooser, Panel
from .parts import button, side_by_side

_PATTERNS = " ".join([*(f"*{suffix}" for suffix in SUFFIXES), *ZARR_FILES])
IMAGES, ANYTHING = f"Images ({_PATTERNS})", f"Images and projects (*{SUFFIX} {_PATTERNS})"
CTC = "Cell Tracking Challenge folder (*)"
EXPORTS = {
    "OME-TIFF (*.tif *.tiff)": ".ome.tif",
    "OME-Zarr (*.zarr)": ".ome.zarr",
    "ImageJ ROIs (*.zip)": ".zip",
    CTC: "",
    "PNG, for one plane (*.png)": ".png",
}


class FilesWidget(Panel):
    def __init__(self, napari_viewer: napari.Viewer, chooser: Chooser | None = None) -> None:
        super().__init__(napari_viewer, chooser)
        self.open_button = button("Open…", "An image with its calibration, or a project. Or drop it here.", self.open)
        self.folder_button = button("Folder…", "Open an OME-Zarr, or a folder of frames.", self._open_folder)
        self.masks_button = button("Masks…", "Open masks from another program, as labels on the image.", self.masks)
        self.save_button = button("Save", "Save points, labels, lineage and model as a project (Ctrl+S).", self.save)
        self.save_as_button = button("Save as…", "Save the project under another name.", partial(self.save, anew=True))
        self.export_button = button("Export…", "Write the labels for another program.", self.export)
        self.find_button = button("Find the image…", "Say where the project's image is now.", self.find_image)
        self._told_of: Any = None  # the view that the status is about
        self.setAcceptDrops(True)
        self.fill(
            side_by_side(self.open_button, self.folder_button, self.masks_button),
            side_by_side(self.save_button, self.save_as_button, self.export_button),
            self.runner,
            self.find_button,
        )

    def refresh(self) -> None:
        idle, view = not self.runner.busy, self.session.current
        for control in (self.open_button, self.folder_button, self.find_button):
            control.setEnabled(idle)
        for control in (self.masks_button, self.save_button, self.save_as_button):
            control.setEnabled(idle and view is not None)
        self.export_button.setEnabled(self.ready)
        if self._told_of not in (None, view):
            self._told_of = None
            self.runner.say("")
        self.find_button.setVisible(view is not None and view.document.image_missing)

    def dragEnterEvent(self, event: Any) -> None:
        if [url.isLocalFile() for url in event.mimeData().urls()] == [True]:
            event.acceptProposedAction()

    def dropEvent(self, event: Any) -> None:
        self.open(Path(event.mimeData().urls()[0].toLocalFile()))

    def _open_folder(self) -> None:
        start = project_path(self.session.current).parent
        if folder := QFileDialog.getExistingDirectory(self, "Open a folder", str(start)):
            self.open(Path(folder))

    def open(self, path: Path | None = None, position: str | None = None) -> None:
        if path := path or ask_to_read(self, "Open an image or a project", self.session.current, ANYTHING):
            update_open_history(str(path))
            self.runner.call(partial(_read, path, position), partial(self._opened, path))

    def _opened(self, path: Path, read: Any) -> None:
        if isinstance(read, list):
            position, chosen = QInputDialog.getItem(self, "Open", "Position", read, editable=False)
            if chosen:
                self.open(path, position)
            return
        document, image, notes = read
        self.session.work_on(document, image)
        self._told(f"Opened {path.name}.", notes)

    def find_image(self, path: Path | None = None) -> None:
        def find() -> None:
            self.session.find_image(self.view, path)
            self.runner.say("The image is under its labels again. Save, to keep where it is.")

        if path := path or ask_to_read(self, "Find the project's image", self.session.current, IMAGES):
            self.runner.attempt(find)

    def masks(self, path: Path | None = None) -> None:
        def opened(labels: Any) -> str:
            layer = view.layer_of(labels)
            self.chooser.refresh()
            if layer in self.labels.values:
                self.labels.value = layer
            return f"Opened '{layer.name}'."

        if path := path or ask_to_read(self, "Open masks", self.view, IMAGES):
            view = self.view
            self.runner.call(partial(read_labels, view.document, path, None), opened)

    def save(self, *, anew: bool = False) -> None:
        self.runner.start(lambda: ask_to_save(self, self.view, anew=anew), self._saved)

    def _saved(self, job: storage.SaveJob) -> None:
        self._told(f"Saved {job.apply().name}{'' if job.project.link else ', with the image'}.", job.notes)
        self.session.changed()

    def export(self) -> None:
        path, kind = ask_to_write(self, "Export the labels", self.view, EXPORTS, " labels")
        ctc = kind == CTC and path is not None and not path.suffix
        if path and (write := self.runner.attempt(lambda: plan_export(self.view, self.labels.value, path, ctc))):
            self.runner.call(write, lambda _: f"Saved {path.name}.")

    def _told(self, done: str, notes: list[str]) -> None:
        self.runner.say(" ".join([done, *notes]), error=bool(notes))
        self._told_of = self.session.current


def _read(path: Path, position: str | None, _progress: Progress) -> Any:
    """A document, its Image layer and what to tell the user; or the positions, if one has to be chosen."""
    if path.suffix.lower() == SUFFIX:
        document, notes = storage.open_project(path, drawn=True)
    elif position is None and len(choices := positions(path)) > 1:
        return choices
    else:
        document, notes = storage.open_image(path, position=position, drawn=True), []
    return document, image_layer(document), notes
