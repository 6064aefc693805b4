"""Apply to folder, and paging through its results: the part of the Teach widget that comes after teaching."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtpy.QtWidgets import QFileDialog, QWidget

from ..document import storage
from ..document.state import Document
from ..layers.view import View
from .dialogs import ask_to_save, project_path
from .parts import Choice, button, form, side_by_side
from .runner import Runner

if TYPE_CHECKING:
    from .panel import Panel

RESULTS = "fixseg results"  # the folder that they go into, inside that of the images


class FolderControls(QWidget):
    def __init__(self, panel: Panel) -> None:
        super().__init__()
        self.session, self.runner = panel.session, Runner(panel.chooser.shared, "folder", panel.runner.loading)
        self._run: Callable[..., Any] | None = None  # the last one, which brings the table up to date when repeated
        self._model: Any = None
        tip = "Find the objects of every image in a folder with the model in use, and make one table of them all."
        self.apply_button = button("Apply to folder…", tip, self.apply)
        self.pages = Choice(
            "Each result, with its rows in the table. Your corrections are saved as you go on to another."
        )
        self.previous_button = button("◀", "The image before.", partial(self._turn, -1))
        self.next_button = button("▶", "The next image.", partial(self._turn, 1))
        self.table_button = button("Update the table", "Save your corrections, and measure again.", self._update)
        self.paging, row = QWidget(), side_by_side(self.previous_button, self.pages, self.next_button)
        row.setStretch(1, 1)
        form(self.paging, row, self.table_button)
        form(self, self.apply_button, self.paging, self.runner)
        self.pages.changed.connect(lambda: self._save_then(self._open))
        panel.chooser.changed.connect(self._refresh)

    def _refresh(self) -> None:
        idle, page = not self.runner.busy, self.pages.currentIndex()
        self.apply_button.setEnabled(idle)
        self.paging.setVisible(page >= 0)
        self.paging.setEnabled(idle)
        self.previous_button.setEnabled(page > 0)
        self.next_button.setEnabled(page < self.pages.count() - 1)

    def apply(self, folder: Path | None = None) -> None:
        from ..batch.folder import apply_to_folder

        view, start = self.session.current, str(project_path(self.session.current).parent)
        if chosen := folder or QFileDialog.getExistingDirectory(self, "The folder of images", start):
            options: dict[str, Any] = {"finished": self._finished()}
            if view:
                options |= {"threshold": view.document.threshold, "channels": view.document.channels}
            self._model, folder = self.session.model, Path(chosen).absolute()
            self._run = partial(apply_to_folder, folder, folder / RESULTS, self._model, **options)
            self._update(afresh=True)

    def _finished(self) -> list[Document]:
        """The images that the user has marked complete keep their outlines."""
        documents = (view.document for view in self.session.views if not view.document.image_missing)
        return [one.snapshot([one.labels]) for one in documents if one.labels and one.labels.is_complete]

    def _update(self, *, afresh: bool = False) -> None:
        if run := self._run:
            finish = partial(self._finish, afresh)
            self._save_then(lambda: self.runner.call(lambda progress: run(progress=progress), finish))

    def _finish(self, afresh: bool, results: Any) -> None:
        pages = [(f"{rows:,}: {path.stem}", path) for path, rows in zip(results.projects, results.rows, strict=True)]
        self.pages.offer(pages, None if afresh else self.pages.value)
        stopped = "Cancelled early. " * self.runner.cancelled
        said = f"{stopped}Images: {len(results.projects)}. Rows in '{RESULTS}/objects.csv': {len(results.table):,}."
        if empty := results.rows.count(0):
            said += f" Images with no object: {empty}."
        if failures := results.failures:
            said += f" Failed: {len(failures)}. {failures[0]}"
        self.runner.say(said, error=bool(failures))
        if afresh:
            for view in self._results():  # they show an earlier run's
                self.session.forget(view)
            self._open()

    def _turn(self, by: int) -> None:
        self.pages.setCurrentIndex(self.pages.currentIndex() + by)

    def _results(self) -> list[View]:
        return [
            view for view in self.session.views if view.document.file and view.document.file.path in self.pages.values
        ]

    def _save_then(self, then: Callable[[], object]) -> None:
        """Corrections go into the projects that they were made in."""

        def saved(job: storage.SaveJob) -> None:
            job.apply()
            self.runner.say("Your corrections are saved. Press Update the table when you have made them all.")
            self._save_then(then)

        if view := next((view for view in self._results() if view.document.unsaved), None):
            self.runner.start(partial(ask_to_save, self, view), saved)
        else:
            then()

    def _open(self) -> None:
        def opened(read: Any) -> None:
            document, notes = read
            document.model = self._model  # a result does not hold it
            self.session.work_on(document)
            for view in self._results():
                if not (view.active or view.document.history.done):
                    self.session.forget(view)
            if document.image_missing:
                self.runner.say(notes[0], error=True)

        path = self.pages.value
        if known := [view for view in self._results() if view.document.file and view.document.file.path == path]:
            self.session.select(known[0].image, replace=True)
        else:
            self.runner.call(lambda _: storage.open_project(path, drawn=True), opened)
