"""What all the widgets of one viewer share: its keys, recovery, and a question before it closes on unsaved work."""

from __future__ import annotations

import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any
from weakref import WeakSet

from napari.utils.notifications import show_warning
from qtpy.QtCore import QEvent, QObject, Signal  # type: ignore[attr-defined]
from qtpy.QtWidgets import QApplication, QMainWindow, QPushButton, QWidget

from ..document.recovery import Keeper, abandoned
from ..layers import unpromised
from ..layers.session import Session, session_of
from ..layers.view import View
from .dialogs import Button, ask_to_save, question
from .parts import later

KEEP_AFTER_MS = 1000  # from a change to its copy on disk; or five times as long as the last copy took
_KEEPING = ThreadPoolExecutor(1, "fixseg recovery")


def window_of(viewer: Any) -> Window:
    session = session_of(viewer)
    session.window = session.window or Window(session)
    return session.window


class Window(QObject):
    """`changed` comes after the session or the list of layers has changed, once it is safe to add and remove layers."""

    changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.panels, self.busy = session, WeakSet[Any](), set[str]()
        self.keepers: dict[View, Keeper] = {}
        self.keeping: Future[float] | None = None
        self._guarding = False
        self._soon, self._keep_soon = later(self, self.update), later(self, self.keep, KEEP_AFTER_MS)
        self._offer_soon = later(self, self._offer_recovery)
        viewer = session.viewer
        for event in (
            session.changed,
            *(getattr(viewer.layers.events, name) for name in ("inserted", "removed", "renamed")),
        ):
            event.connect(self._on_change)
        viewer.layers.events.removed.connect(self._release_attributes)
        for key, action in {"Control-Z": _undo, "Control-Shift-Z": _redo, "Control-S": _save}.items():
            viewer.bind_key(key, action, overwrite=True)

    def open_panels(self, kind: Any = QWidget) -> list[Any]:
        """Oldest first."""
        return sorted(
            (one for one in self.panels if isinstance(one, kind) and not one.closed), key=lambda one: one.opened
        )

    def _on_change(self) -> None:
        self._soon.start()
        if not self._keep_soon.isActive():
            self._keep_soon.start()

    def _release_attributes(self) -> None:
        unpromised.release_attributes(QApplication.allWidgets())

    def update(self) -> None:
        if self.session.viewer is not None:
            if self.open_panels():
                self.session.tidy()
            self.changed.emit()

    def guard(self, widget: QWidget | None) -> None:
        """Once a widget is in the main window. This outlasts the docks."""
        while widget is not None and not isinstance(widget, QMainWindow):  # the dock may float
            widget = widget.parentWidget()
        if widget is not None and not self._guarding:
            self._guarding = True
            self.setParent(widget)
            widget.installEventFilter(self)
            unpromised.route_new_labels(self.session.viewer, widget.findChildren(QPushButton), self.session.new_labels)
            self._offer_soon.start()

    def eventFilter(self, watched: Any, event: Any) -> bool:
        """`viewer.close()` in a script asks nothing. Its unsaved work is offered again at the next start."""
        if event.type() != QEvent.Type.Close or (viewer := self.session.viewer) is None:
            return False
        if unpromised.is_closed_by_script(viewer) or self.may_close(watched):
            return False
        event.ignore()
        return True

    def may_close(self, parent: QWidget) -> bool:
        """Whether all unsaved work has now been saved, or given up."""
        unsaved = self.session.unsaved
        for left, view in zip(range(len(unsaved), 0, -1), unsaved, strict=True):
            text, buttons = (
                f"Save the work on '{view.image.name}' before closing?",
                Button.Save | Button.Discard | Button.Cancel,
            )
            answer = question(
                parent, "Unsaved work", text, buttons | Button.NoToAll if left > 1 else buttons, Button.Save
            )
            if answer == Button.NoToAll:
                break
            if answer != Button.Discard and not (answer == Button.Save and _saved(parent, view)):
                return False
        for view in [view for view in self.keepers if view in unsaved or not view.document.unsaved]:
            _KEEPING.submit(self.keepers.pop(view).discard)
        self._keep_soon.stop()
        return True

    def keep(self) -> None:
        """Copy the work that is unsaved, on another thread, and remove the copies of work that no longer is."""
        unsaved = self.session.unsaved if self.session.viewer is not None else list(self.keepers)
        if (self.keeping and not self.keeping.done()) or any(view.document.history.is_writing for view in unsaved):
            self._keep_soon.start()
            return
        if (last := self.keeping) and (error := last.exception()):
            show_warning(f"Your work could not be kept for recovery, so save it often. {error}")
        elif last:
            self._keep_soon.setInterval(max(KEEP_AFTER_MS, round(5000 * last.result())))
        for view in self.keepers.keys() - unsaved:
            _KEEPING.submit(self.keepers.pop(view).discard)
        copies = []
        for view in unsaved if self.session.viewer is not None else ():
            view.describe()
            if frozen := (keeper := self.keepers.setdefault(view, Keeper(view.document))).snapshot():
                copies.append((keeper, frozen))
        self.keeping = _KEEPING.submit(_write, copies) if copies else None

    def _offer_recovery(self) -> None:
        if not (found := abandoned()):
            return
        names, parent = ", ".join(f"'{one.name}'" for one in found), self.parent()
        assert isinstance(parent, QWidget)
        text = f"The work on {names} was not saved when napari last ended. Open it again?"
        answer = question(parent, "Recover work", text, Button.Open | Button.Discard | Button.Ignore, Button.Open)
        for one in reversed(found):
            if answer == Button.Discard:
                one.discard()
            elif answer == Button.Open:
                try:
                    document, notes = one.recover(drawn=True)
                except (ValueError, OSError) as error:
                    notes = [f"The work on '{one.name}' could not be recovered. {error}"]
                else:
                    self.keepers[self.session.work_on(document)] = Keeper(document, one.folder)
                for note in notes:
                    show_warning(note)
        self.keep()


def _write(copies: list[tuple[Keeper, Any]]) -> float:
    start = time.perf_counter()
    for keeper, frozen in copies:
        keeper.write(frozen)
    return time.perf_counter() - start


def _saved(parent: QWidget, view: View) -> bool:
    try:
        if (job := ask_to_save(parent, view)) is None:
            return False
        job.run()
    except (ValueError, OSError) as error:
        question(parent, "Not saved", str(error), Button.Ok, Button.Ok)
        return False
    job.apply()
    text = " ".join([*job.notes, "Close all the same?"])
    return not job.notes or question(parent, "Saved", text, Button.Yes | Button.No, Button.No) == Button.Yes


def _undo(viewer: Any) -> None:
    if view := session_of(viewer).current:
        viewer.status = f"Undone: {action.name}" if (action := view.document.history.undo()) else "Nothing to undo"


def _redo(viewer: Any) -> None:
    if view := session_of(viewer).current:
        viewer.status = f"Redone: {action.name}" if (action := view.document.history.redo()) else "Nothing to redo"


def _save(viewer: Any) -> None:
    from .commands import save_project

    save_project(viewer)
