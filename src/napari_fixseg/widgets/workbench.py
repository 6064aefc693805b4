"""All the widgets in one dock, on one image and its labels."""

from __future__ import annotations

import threading
from typing import Any

import napari
from napari.layers import Image
from qtpy.QtCore import QSize
from qtpy.QtWidgets import QTabWidget, QVBoxLayout, QWidget

from ..layers.axes import full_data
from .files import FilesWidget
from .loading import in_background
from .measure import MeasureWidget
from .panel import SCROLL_BAR, Chooser, Dock, Panel
from .parts import Note, later, scrolling
from .segment import SegmentWidget
from .teach import TeachWidget
from .timelapse import TimelapseWidget


class Workbench(Dock):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self.chooser = chooser = Chooser(napari_viewer, new_labels=True, model=True)
        built = threading.Event()
        in_background(built.wait)  # or importing torch would hold up the building, and the window with it
        try:
            self.files, self.segment = FilesWidget(napari_viewer, chooser), SegmentWidget(napari_viewer, chooser)
            self.timelapse, self.teach = TimelapseWidget(napari_viewer, chooser), TeachWidget(napari_viewer, chooser)
            self.measure = MeasureWidget(napari_viewer, chooser)
        finally:
            built.set()
        self.panels: list[Panel] = [self.files, self.segment, self.timelapse, self.teach, self.measure]
        self.heading, self.tabs = Note(), QTabWidget()
        self.heading.setStyleSheet("font-weight: bold; margin: 0 3px")
        first = _column(QWidget(), self.segment, self.heading, self.timelapse, self.segment.more, QWidget())
        for name, page in (("Segment", first), ("Teach", self.teach), ("Measure", self.measure)):
            self.tabs.addTab(scrolling(page), name)
        chooser.setContentsMargins(6, 0, 6, 4)
        _column(self, self.files, chooser, self.tabs)

        chooser.changed.connect(self._refresh)
        self.tabs.currentChanged.connect(self._on_tab)
        self.segment.finder.completed.connect(lambda: self.tabs.setCurrentIndex(1))
        self._dropped: Any = None
        self._take_soon = later(self, self._take_dropped)
        chooser.session.viewer.layers.events.inserted.connect(self._on_inserted)
        self.setAcceptDrops(True)
        chooser.shared.update()

    def _refresh(self) -> None:
        layout = view.document.layout if (view := self.chooser.session.current) else None
        self.heading.setText("Z-stack" if layout and layout.along_z else "Time-lapse")
        for part in (self.heading, self.timelapse):
            part.setVisible(layout is not None and layout.frame_axis is not None)

    def _on_inserted(self, event: Any) -> None:
        if isinstance(new := event.value, Image) and (new.source.path or new.source.sample):
            self._dropped = new
            self._take_soon.start()

    def _take_dropped(self) -> None:
        """Go on to an image that napari has opened, unless it may be a mask or a channel of the present one."""
        session, new, self._dropped = self.chooser.session, self._dropped, None
        if self.chooser.closed or new not in session.pictures or not session.current or new is session.current.image:
            return
        is_project = any(view.image is new and view.document.file for view in session.views)
        if session.current.document.layout.takes(full_data(new).shape) and not is_project:
            self.segment.runner.say(
                f"To work on '{new.name}', choose it as Image. If it is a mask, choose it as Labels."
            )
        else:
            session.select(new, replace=True)

    def _on_tab(self, index: int) -> None:
        if self.tabs.tabText(index) == "Measure":
            self.measure.measure_button.click()

    def sizeHint(self) -> QSize:
        return self.minimumSizeHint()

    def minimumSizeHint(self) -> QSize:
        size = super().minimumSizeHint()
        size.setWidth(max(panel.minimumSizeHint().width() for panel in self.panels) + SCROLL_BAR)
        return size

    def dragEnterEvent(self, event: Any) -> None:
        self.files.dragEnterEvent(event)

    def dropEvent(self, event: Any) -> None:
        self.files.dropEvent(event)


def _column(parent: QWidget, *parts: QWidget) -> QWidget:
    """The last part takes the height that is left."""
    layout = QVBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(0)
    for part in parts:
        layout.addWidget(part, part is parts[-1])
    return parent
