"""What every widget is: a section with a runner, under a choice of image and labels that a whole dock shares."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from napari.layers import Labels
from qtpy.QtCore import QEvent, QSize, Qt, Signal  # type: ignore[attr-defined]
from qtpy.QtWidgets import QCheckBox, QDockWidget, QMainWindow, QScrollArea, QVBoxLayout, QWidget
from superqt import QFlowLayout

from ..document.segmentation import Segmentation
from ..layers.calibration import restore
from ..layers.functions import editable_copy
from ..layers.view import View
from .axes import summary
from .loading import in_background
from .parts import Choice, Note, check_box, form, later, scrolling
from .runner import Runner
from .window import window_of

SCROLL_BAR = 16  # pixels
LEAST_HEIGHT = 150  # three docks in a column still fit a small laptop
MOST_CHANNELS = 32  # that get a box to tick


class Chooser(QWidget):
    """The image is the viewer's choice, and the labels are the dock's. `changed` tells the sections to look again."""

    changed = Signal()
    closed = False

    def __init__(self, viewer: Any, *, new_labels: bool, model: bool) -> None:
        super().__init__()
        self.shared = window_of(viewer)
        self.session, self._new_labels = self.shared.session, new_labels
        self.image = Choice("The image to work on. Those that you have worked on before are here too.")
        self.labels = Choice("The labels to work on. A mask that was opened as an image will do.")
        self.summary, self.model, self.channels = Note(), Note(), QWidget()
        self.ticks: list[QCheckBox] = []
        self.in_colour = check_box("In colour", "Show the ticked channels together.", self._show_in_colour)
        self._flow = QFlowLayout(self.channels)
        self._flow.setContentsMargins(0, 0, 0, 0)
        form(self, ("Image", self.image), self.summary, self.channels, ("Labels", self.labels), *[self.model] * model)
        self._followed: tuple[Any, ...] = ()
        self.image.changed.connect(self._on_image)
        self.labels.changed.connect(self.refresh)
        self.shared.changed.connect(self.refresh)
        self.session.viewer.dims.events.point.connect(self._describe)

    def _on_image(self) -> None:
        self.session.select(self.image.value)
        self.shared.update()

    def refresh(self) -> None:
        if self.closed or (viewer := (session := self.session).viewer) is None:
            return
        view, pictures = session.current, session.pictures
        image = view and view.image
        others = [one.image for one in reversed(session.views) if one.image not in pictures and one.document.has_work]
        self.image.offer([(one.name, one) for one in (*pictures, *others)], image, first=False)
        own = view and view.main_layer
        before, self._followed, chosen = self._followed, (view, own), self.labels.value
        if own and before != self._followed:  # the labels that the clicks go to, whenever those are new
            chosen = own
        elif before[:1] != (view,):
            chosen = None
        layers = [one for one in reversed(viewer.layers) if isinstance(one, Labels) and not session.is_extra(one)]
        entries = [("New layer", None)] * self._new_labels + [(one.name, one) for one in layers]
        masks = [(f"{one.name} (image)", one) for one in pictures if one is not image and not one.rgb]
        self.labels.offer([*entries, *masks], chosen, first=bool(entries))  # an image is never chosen unasked
        if image in viewer.layers:
            with suppress(ValueError):  # the job that meets it reports it
                restore(image, self.labels.value)
        self._describe()
        self._show_channels(view)
        self.model.setText(f"Model in use: {_called(view.document.model if view else session.model)}.")
        self.changed.emit()

    def _describe(self) -> None:
        view = self.session.current
        self.summary.setText(text := summary(view) if view and not self.closed else "")
        self.summary.setVisible(bool(text))

    def _show_channels(self, view: View | None) -> None:
        picture = view.document.layout.picture if view else None
        count = picture.data.shape[picture.axes.index("C")] if picture and "C" in picture.axes else 0
        names = list(picture.channel_names or map(str, range(count))) if picture and 1 < count <= MOST_CHANNELS else []
        if names != [tick.text() for tick in self.ticks]:
            for old in (*self.ticks, self.in_colour):
                self._flow.removeWidget(old)
                old.setParent(None)
            self.ticks = [check_box(name, "Use this channel for outlines.", self._on_tick) for name in names]
            for new in (*self.ticks, self.in_colour):
                self._flow.addWidget(new)
        for channel, tick in enumerate(self.ticks):
            tick.setChecked(view is not None and channel in (view.document.channels or range(count)))
        self.in_colour.setChecked(self.session.in_colour)
        self.channels.setVisible(bool(names))

    def _on_tick(self) -> None:
        if (view := self.session.current) and (chosen := [i for i, tick in enumerate(self.ticks) if tick.isChecked()]):
            view.document.configure(channels=chosen)
        self.refresh()

    def _show_in_colour(self) -> None:
        self.session.in_colour = self.in_colour.isChecked()
        if self.session.current:
            self.session.current.extras.show_channels()


def _called(model: Any) -> str:
    if model is None:
        return "the shipped one"
    name = f"taught on {objects} objects" if (objects := model.report.get("objects")) else "from a file"
    return "the paper's network, " * bool(model.guided.paper) + name


class Dock(QWidget):
    """A widget that napari puts in a dock."""

    chooser: Chooser

    def changeEvent(self, event: Any) -> None:
        # Closing a dock sends no closeEvent, but it does take the widget out of the dock.
        if event.type() == QEvent.Type.ParentChange and self.isAncestorOf(self.chooser):
            self.chooser.closed = self.parent() is None
            for runner in self.findChildren(Runner) if self.chooser.closed else ():
                runner.cancel()
            later(self, lambda: self.chooser.shared.guard(self)).start()
            self.chooser.shared.update()
        super().changeEvent(event)


class Panel(Dock):
    """Without a `chooser` it stands alone, and has its own."""

    load: Callable[[], None] | None = None  # the networks that its jobs wait for
    new_labels = False  # whether it can make them

    def __init__(self, viewer: Any, chooser: Chooser | None) -> None:
        super().__init__()
        self.alone, self.opened, load = chooser is None, time.perf_counter(), type(self).load
        self.chooser = chooser or Chooser(viewer, new_labels=self.new_labels, model=load is not None)
        self.session, self.image, self.labels = self.chooser.session, self.chooser.image, self.chooser.labels
        self.runner = Runner(self.chooser.shared, type(self).__name__, load and in_background(load))
        self.runner.complained.connect(later(self, self._show_status, 50).start)  # once it is laid out
        self.chooser.shared.panels.add(self)

    @property
    def closed(self) -> bool:
        return self.chooser.closed

    @property
    def view(self) -> View:
        if self.session.current is None:
            raise ValueError("Open an image first.")
        return self.session.current

    @property
    def ready(self) -> bool:
        """Whether a job on the chosen labels could start."""
        return self.session.current is not None and self.labels.value is not None and not self.runner.busy

    def refresh(self) -> None:
        """Show things as they now are."""

    def fill(self, *rows: Any) -> None:
        self.content = QWidget() if self.alone else self
        form(self.content, *[self.chooser] * self.alone, *rows, margin=6)
        self.chooser.changed.connect(self.refresh)
        if self.alone:
            self.area, layout = scrolling(self.content), QVBoxLayout(self)
            layout.setContentsMargins(0, 0, 0, 0)
            layout.addWidget(self.area)
            self.chooser.shared.update()

    def with_labels(self, start: Callable[[Segmentation | None], object]) -> None:
        """Start a job that writes to the chosen labels, once they are copied or read if they have to be."""
        self.chooser.refresh()
        view, layer = self.view, self.labels.value
        own = view.writable(layer) if layer else None
        if layer is None or (own and own.is_scanned):
            start(own)
            return

        def then(result: Any) -> None:
            if view is self.session.current and layer in view.viewer.layers:
                ready = view.layer_of(own or result)
                self.chooser.refresh()
                self.labels.value = ready
                start(own or result)

        self.runner.call(own.highest if own else lambda progress: editable_copy(view, layer, progress), then)

    def _show_status(self) -> None:
        area = self.content.parent()
        while area is not None and not isinstance(area, QScrollArea):
            area = area.parent()
        if area is not None:
            area.ensureWidgetVisible(self.runner.status, 0, 4)

    def sizeHint(self) -> QSize:
        return (
            QSize(self.minimumSizeHint().width(), self.content.sizeHint().height())
            if self.alone
            else super().sizeHint()
        )

    def minimumSizeHint(self) -> QSize:
        if not self.alone:
            return super().minimumSizeHint()
        return QSize(self.content.minimumSizeHint().width() + SCROLL_BAR, LEAST_HEIGHT)

    def showEvent(self, event: Any) -> None:
        if self.alone and not event.spontaneous():
            later(self, self._share_height).start()
        super().showEvent(event)

    def _share_height(self) -> None:
        """napari gives the newest dock nearly all the height. Share it by need."""
        if isinstance(window := self.window(), QMainWindow):
            heights = {
                dock: panel.sizeHint().height() + dock.height() - panel.height()
                for dock in window.findChildren(QDockWidget)
                if isinstance(panel := dock.widget(), Panel) and panel.isVisible()
            }
            window.resizeDocks(list(heights), list(heights.values()), Qt.Orientation.Vertical)
