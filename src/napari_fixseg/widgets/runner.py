"""Running a job off the main thread, with progress, cancel and a line that says how it went."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

from qtpy.QtCore import Qt, QTimer, Signal  # type: ignore[attr-defined]
from qtpy.QtWidgets import QApplication, QHBoxLayout, QProgressBar, QVBoxLayout, QWidget
from superqt.utils import create_worker

from ..progress import Progress, Stop
from .parts import Note, button, later
from .window import Window

LONG_MS = 300  # a job shows its progress once it has taken this long
REPORT_EVERY = 0.1  # seconds
STRETCH = 0.02  # seconds of a long finish, between two turns of the event loop

Steps = Generator[None, None, str]
Finish = Callable[[Any], str | Steps | None]


class Job(Protocol):
    @property
    def stale(self) -> bool: ...

    def run(self, progress: Any) -> None: ...


class _Call:
    stale = False

    def __init__(self, function: Callable[[Progress], Any]) -> None:
        self.function = function

    def run(self, progress: Progress) -> None:
        self.result = self.function(progress)


class Runner(QWidget):
    """One job of a `kind` runs at a time in a viewer, which may have two copies of a widget."""

    progressed = Signal(tuple)
    complained = Signal()

    def __init__(self, shared: Window, kind: str, loading: Future[Any] | None) -> None:
        super().__init__()
        self._shared, self._kinds, self._kind, self.loading = shared, shared.busy, kind, loading
        self._cancelled = threading.Event()
        self.status, self.bar, self._row = Note(), QProgressBar(), QWidget()
        self.cancel_button = button("Cancel", "Stop this run.", self.cancel)
        row, layout = QHBoxLayout(self._row), QVBoxLayout(self)
        for box, widgets in ((row, (self.bar, self.cancel_button)), (layout, (self._row, self.status))):
            box.setContentsMargins(0, 0, 0, 0)
            for widget in widgets:
                box.addWidget(widget)
        self._row.hide()
        self._long = later(self, self._show_bar, LONG_MS)
        self.progressed.connect(self._show_progress)
        self.destroyed.connect(lambda _=None, event=self._cancelled: event.set())
        self.status.hide()

    def _announce(self) -> None:
        with suppress(RuntimeError):  # the viewer has closed, and Qt has deleted its widgets
            self._shared.update()

    def cancel(self) -> None:
        self._cancelled.set()

    @property
    def busy(self) -> bool:
        return self._kind in self._kinds

    @property
    def cancelled(self) -> bool:
        return self._cancelled.is_set()

    def say(self, text: str, *, error: bool = False) -> None:
        self.status.setStyleSheet("color: #e5484d" if error else "")
        self.status.setText(text)
        self.status.setVisible(bool(text))
        if error:
            self.complained.emit()

    def attempt(self, action: Callable[[], Any]) -> Any:
        """The action's result, or None after showing what was wrong with its input."""
        try:
            return action()
        except (ValueError, OSError) as error:
            self.say(str(error), error=True)
            return None

    def start(self, plan: Callable[[], Any], finish: Finish, always: Callable[[Any], object] | None = None) -> Any:
        """Plan a job, run it on a worker, then show what `finish` says of it. Returns the job, if it has begun.

        A `finish` that takes long yields now and then.
        """
        if self.busy:
            self.say("The last run is still under way.")
            return None
        job: Job | None = self.attempt(plan)
        if job is None:
            return None
        self._cancelled.clear()
        self._kinds.add(self._kind)
        self.bar.setRange(0, 0)
        self._long.start()
        if self.status.styleSheet():  # an earlier complaint
            self.say("")
        self._announce()
        self._worker = create_worker(
            self._work, job, _connect={"returned": lambda errors: self._end(job, errors[0], finish, always)}
        )
        return job

    def call(self, function: Callable[[Progress], Any], finish: Finish) -> None:
        """Run a function of the progress on a worker, and give `finish` its result."""
        self.start(lambda: _Call(function), lambda job: finish(job.result))

    def _work(self, job: Job) -> list[Exception | None]:
        """The error is in a list because the worker would raise a bare one."""
        last = 0.0

        def progress(*values: float) -> None:
            nonlocal last
            if self.cancelled or job.stale:
                raise Stop
            if time.perf_counter() - last > REPORT_EVERY:
                last = time.perf_counter()
                self.progressed.emit(values)

        wait([self.loading] if self.loading else [])
        try:
            job.run(progress)
        except Exception as error:  # raised again on the main thread, unless it is the input's fault
            return [error]
        return [None]

    def _show_bar(self) -> None:
        self._row.show()

    def _show_progress(self, values: tuple[float, ...]) -> None:
        self.bar.setRange(0, 1000)
        self.bar.setValue(round(1000 * values[0] / values[1]))

    def _end(self, job: Job, error: Exception | None, finish: Finish, always: Callable[[Any], object] | None) -> None:
        self._kinds.discard(self._kind)
        if always:
            always(job)
        try:
            self._long.stop()
        except RuntimeError:  # the viewer has closed, and Qt has deleted us
            return
        self._row.hide()
        try:
            if job.stale:
                self.say("A layer was deleted or replaced, or a step undone, during the run, so nothing was written.")
            elif isinstance(error, Stop):
                self.say("Cancelled. Nothing was written.")
            elif isinstance(error, ValueError | OSError):
                self.say(str(error), error=True)
            elif error:
                self.say(f"The run failed, and nothing was written: {error!r}", error=True)
                raise error
            elif isinstance(said := self.attempt(lambda: finish(job)), Generator):
                self._kinds.add(self._kind)
                self._advance(said)
            elif said is not None:
                self.say(said)
        finally:
            self._announce()

    def _advance(self, steps: Steps) -> None:
        """The timer is not our own, so that a write is finished even if the dock is closed."""
        until, more = time.perf_counter() + STRETCH, False
        try:
            while QApplication.mouseButtons() == Qt.MouseButton.NoButton:  # napari tells of a stroke only at its end
                next(steps)
                if time.perf_counter() > until:
                    break
            more = True
        except (StopIteration, ValueError, OSError) as end:
            with suppress(RuntimeError):  # the viewer has closed
                self.say(str(end), error=not isinstance(end, StopIteration))
        finally:
            if more:
                QTimer.singleShot(1, partial(self._advance, steps))
            else:
                self._kinds.discard(self._kind)
                self._announce()
