"""The Segment widget. It takes the clicks on the image, whichever layer is selected."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import fields
from functools import partial
from typing import Any

import napari
import numpy as np
from magicgui.widgets import FloatSpinBox, SpinBox
from napari.layers import Labels, Points
from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QButtonGroup, QGridLayout, QRadioButton

from ..document import editing
from ..document.editing import Click
from ..document.segmentation import Segmentation
from ..document.segmenting import SegmentJob
from ..document.state import EdgeMap
from ..features.edges import FILTERS
from ..layers.navigation import pixel_in_view
from ..layers.points import FEATURE, FILTER, LEARNED
from ..layers.session import session_of
from ..layers.unpromised import without_tool
from ..settings import CutSettings
from .axes import AxesChoice
from .finding import FindControls
from .loading import load_networks
from .panel import Chooser, Panel
from .parts import Choice, Note, button, check_box, folded, side_by_side
from .runner import Steps

RIGHT_BUTTON = 2
DRAG = 5  # pixels of the screen from which a press is a drag, and no click
KEYS = {
    Click.NEW: ("N", "Each click starts an object of its own."),
    Click.SAME: ("T", "Clicks add to the object of the selected point, or else of the last one."),
    Click.BACKGROUND: ("B", "Clicks mark what is not part of the object."),
    Click.REMOVE: ("R", "Each click removes the object under it."),
}


class SegmentWidget(Panel):
    load, new_labels = load_networks, True

    def __init__(self, napari_viewer: napari.Viewer, chooser: Chooser | None = None) -> None:
        super().__init__(napari_viewer, chooser)
        self.waiting: deque[Any] = deque()  # edits of points, whose objects Live has yet to cut
        self._seen = set[Any]()  # the Points layers that have been looked at
        self._greeted: Any = ...
        self.edges = Choice("The edge map to cut on: the network's, a filter's, an Image layer, or painted walls.")
        self.axes, self.finder = AxesChoice(self), FindControls(self)
        self.kinds = {kind: QRadioButton(f"{kind.value} ({key})") for kind, (key, _) in KEYS.items()}
        self.live = check_box("Live", "Outline at once when a point is added, moved or deleted.", self._on_options)
        self.ids = check_box("Ids", "Show each object's id.", self._on_options)
        self.segment_button = button("Segment", "Outline the object at each point (Enter).", self.segment)
        self.settings = {setting.name: _spin_box(setting) for setting in fields(CutSettings)}
        kinds, group = QGridLayout(), QButtonGroup(self)
        kinds.setSpacing(0)
        for place, (kind, radio) in enumerate(self.kinds.items()):
            radio.setToolTip(KEYS[kind][1])
            radio.clicked.connect(partial(self._choose, kind))
            group.addButton(radio)
            kinds.addWidget(radio, *divmod(place, 2))
        for box in self.settings.values():
            box.changed.connect(self._on_settings)
        self.edges.changed.connect(self._on_settings)
        go = side_by_side(self.segment_button, self.live, self.ids)
        go.setStretch(0, 1)
        self.more = folded(
            self.axes, ("Edges", self.edges), *((one.label, one.native) for one in self.settings.values())
        )

        viewer = self.session.viewer
        if _on_press not in viewer.mouse_drag_callbacks:
            viewer.mouse_drag_callbacks.append(_on_press)
        for key in (*(key for key, _ in KEYS.values()), "Enter"):
            viewer.bind_key(key, partial(_on_key, key), overwrite=True)
        hint = Note("Shift-click adds a part, right-click trims one, Ctrl-click removes an object.")
        self.chooser.shared.changed.connect(self._go_on)
        self.fill(kinds, hint, go, self.finder, self.runner, *[self.more] * self.alone)

    @property
    def points(self) -> Points | None:
        return self.session.current.extras.get("fixations") if self.session.current else None

    def _go_on(self) -> None:
        """The newest that is open takes the clicks."""
        self.session.clicker = next(reversed(self.chooser.shared.open_panels(SegmentWidget)), None)
        if self.waiting and not (self.runner.busy or self.closed):
            self.runner.attempt(self._cut_next)

    def refresh(self) -> None:
        session, view = self.session, self.session.current
        if view is not self._greeted:
            self._greeted = view
            if not self.runner.busy:
                self.runner.say("Click on an object." if view else "Open an image to begin.")
            if view:
                view.extras.edges()
                view.points_layer()
        self.kinds[session.kind].setChecked(True)
        self.live.setChecked(session.live)
        self.ids.setChecked(session.ids_shown)
        self.segment_button.setEnabled(view is not None and not self.runner.busy)
        if view:
            self._take_saved_points()
            self._show_settings()

    def _take_saved_points(self) -> None:
        for layer in [
            one for one in self.session.viewer.layers if isinstance(one, Points) and not self.session.owner(one)
        ]:
            saved = layer.name == "fixations" or FEATURE in layer.features
            if saved and layer.unique_id not in self._seen and layer.ndim == len(self.view.document.layout.shape):
                self._seen.add(layer.unique_id)
                if not self.view.document.has_work:
                    self.runner.attempt(partial(self.view.take_points, layer))

    def _show_settings(self) -> None:
        view, edges = self.view, self.view.document.edges
        layers = [
            one for one in reversed(view.viewer.layers) if isinstance(one, Labels) or one in self.session.pictures
        ]
        entries = [(LEARNED, None), *((FILTER + name, name) for name in FILTERS)]
        chosen: Any = edges
        if isinstance(edges, EdgeMap):
            chosen = view.edge_layer
        elif isinstance(edges, Segmentation):
            chosen = view.layers.get(edges)
        self.edges.offer([*entries, *((one.name, one) for one in layers if not self.session.is_extra(one))], chosen)
        for name, box in self.settings.items():
            if box.value != (value := getattr(view.document.settings, name)):
                with QSignalBlocker(box.native), box.changed.blocked():
                    box.value = value

    def _on_settings(self) -> None:
        def configure() -> None:
            settings = CutSettings(**{name: box.value for name, box in self.settings.items()})
            self.view.document.configure(settings=settings, edges=self.view.edges_from(self.edges.value))

        self.runner.attempt(configure)
        self.chooser.refresh()

    def _on_options(self) -> None:
        self.session.live, self.session.ids_shown = self.live.isChecked(), self.ids.isChecked()
        if self.session.current:
            self.view.extras.show_ids()
        self.chooser.shared.update()

    def _choose(self, kind: Click, _checked: bool = True) -> None:
        self.session.kind = kind
        if self.session.current:
            points = self.view.points_layer()
            chosen = set(points.selected_data)
            self.session.viewer.layers.selection.active, points.mode = points, "add"
            points.selected_data = chosen  # a change of mode clears it, and it says which is "this object"
        self.chooser.shared.update()

    def prepare_labels(self) -> None:
        """Before points are edited, make the chosen labels theirs, unless those have to be copied or read first."""
        view, document = self.view, self.view.document
        self.chooser.refresh()
        if (layer := self.labels.value) is None:
            editing.use_labels(document, view.unused_labels())
        elif (own := self.runner.attempt(lambda: view.writable(layer))) and own.is_scanned:
            editing.use_labels(document, own)

    def click(self, position: Any, once: Click | None = None) -> None:
        """At a point of the viewer's world. `once` is what its button or key makes of it."""
        view, session, kind = self.view, self.session, once or self.session.kind
        view.check_orientation()
        view.document.require_image()
        if not view.image.visible and "channels" not in view.extras:
            raise ValueError(f"'{view.image.name}' is hidden. Show it, or choose the image that you see as Image.")
        at = pixel_in_view(session.viewer, view.image, position)[view.document.layout.spatial].round(6) + 0.0
        label, labels = None if once else view.this_object, view.document.labels
        if kind is Click.SAME and session.lost and session.lost[0] == view.shown:
            (index, lost), session.lost = session.lost, None
            label = label if labels is None or labels.lookup(index, lost, (0, 0))[1].area else lost
        view.points_layer()
        with view.editing_points(at_once=once is not None):
            editing.click(view.document, at, kind, label)
        if kind is Click.REMOVE:
            self.runner.say("Removed. Ctrl+Z brings it back.")

    def _cut_next(self) -> None:
        """One edit at a time, so that each outline is undone with its own point."""
        action, points = edit = self.waiting.popleft()
        if self.session.current and action in self.view.document.history.done:

            def retry(job: SegmentJob) -> None:
                if job.stale and job.labels.present:  # after an undo, which may have been of a later click
                    self.waiting.appendleft(edit)

            self.with_labels(partial(self._start, always=retry, edited=points, join=action))
        else:
            self.chooser.shared.update()

    def segment(self) -> None:
        def start() -> None:
            self.view.check_orientation()
            self.view.extras.edges()
            if not len(self.view.points_layer().data):
                raise ValueError("There is no point yet: click on an object.")
            self.with_labels(self._start)

        self.runner.attempt(start)

    def _start(self, labels: Segmentation | None, always: Any = None, **options: Any) -> None:
        view = self.view
        if labels is not None and labels is view.document.edges:
            raise ValueError(f"'{labels.name}' cannot be the edge map and the labels too.")
        self.runner.start(
            lambda: SegmentJob(view.document, labels or view.unused_labels(), **options), self._finish, always
        )

    def _finish(self, job: SegmentJob) -> Steps:
        yield from job.steps()
        if job.count:
            return f"Outlined {job.count} object{'s' * (job.count > 1)}."
        return "Nothing to do: the objects are as their points say." if job.edited is None else "Done."


def _on_key(key: str, viewer: Any) -> None:
    if widget := session_of(viewer).clicker:
        radios = {own: widget.kinds[kind] for kind, (own, _) in KEYS.items()}
        radios.get(key, widget.segment_button).click()


def _on_press(viewer: Any, event: Any) -> Iterator[None]:
    """A click is ours unless the selected layer has a tool in hand."""
    session, active = session_of(viewer), viewer.layers.selection.active
    if (widget := session.clicker) is None or session.current is None:
        return
    adding = active is not None and active is widget.points and active.mode == "add"
    tool = None if adding or active is None or active.mode == "pan_zoom" else active.mode
    start, held, dragged = np.array(event.pos), set(map(str, (one.name for one in event.modifiers))), False
    once = Click.BACKGROUND if event.button == RIGHT_BUTTON else Click.SAME if "Shift" in held else None
    with without_tool(active) if adding else nullcontext():
        yield
    while event.type == "mouse_move":
        dragged |= bool(np.linalg.norm(start - event.pos) >= DRAG)
        yield
    if dragged or np.linalg.norm(start - event.pos) >= DRAG or widget.closed:
        return
    if tool:
        widget.runner.say(f"'{active.name}' took that click for its tool ({tool}). Press N to click on objects again.")
    else:
        widget.runner.attempt(
            lambda: widget.click(event.position, Click.REMOVE if held & {"Control", "Meta"} else once)
        )


def _spin_box(setting: Any) -> Any:
    (low, high), default = setting.metadata["range"], setting.default
    kind, step = (SpinBox, 1) if isinstance(default, int) else (FloatSpinBox, default / 10)
    return kind(
        value=default, min=low, max=high, step=step, label=setting.metadata["label"], tooltip=setting.metadata["help"]
    )
