"""The Teach widget."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import napari
import numpy as np
from qtpy.QtCore import QPointF, Qt
from qtpy.QtGui import QColor, QPainter, QPen, QPolygonF
from qtpy.QtWidgets import QCheckBox, QFileDialog, QWidget

from ..document.teaching import TeachJob
from ..settings import TEACH_SECONDS
from .folder import FolderControls
from .loading import DeviceNote, load_optimiser
from .panel import Chooser, Panel
from .parts import Choice, button, counter, folded, side_by_side

FILES = "napari-fixseg models (*.safetensors)"
NAMES = {"segment": "Segment, after one click", "timelapse": "Time-lapse"}


class PaperJob(TeachJob):
    """Starts from a new paper network. Its weights are fetched on the worker's thread."""

    def run(self, progress: Any = None) -> None:
        from ..nets.model import Model

        self.options["model"] = Model.paper(self.options.pop("depth"), model=self.options["model"])
        super().run(progress)


class LossPlot(QWidget):
    """The training loss over the time budget."""

    def __init__(self) -> None:
        super().__init__()
        self.setToolTip(
            "The error on your objects over time, for each network in turn. It jumps where the next begins."
        )
        self.values: list[tuple[float, float]] = []
        self.setFixedHeight(60)
        self.hide()

    def add(self, report: tuple[float, float, float]) -> None:
        done, total, loss = report
        if np.isfinite(loss):
            self.values.append((done / total, 0.7 * self.values[-1][1] + 0.3 * loss if self.values else loss))
            self.show()
            self.update()

    def paintEvent(self, _event: Any) -> None:
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QColor("gray"))
        painter.drawRect(self.rect())
        painter.drawText(self.rect().adjusted(4, 0, 0, -2), Qt.AlignmentFlag.AlignBottom, "error over time")
        top = 1.1 * max((loss for _, loss in self.values), default=1) or 1
        painter.setPen(QPen(QColor("#3b9eff"), 2))
        painter.drawPolyline(
            QPolygonF([QPointF(x * self.width(), (1 - y / top) * self.height()) for x, y in self.values])
        )
        painter.end()


class TeachWidget(Panel):
    load = load_optimiser

    def __init__(self, napari_viewer: napari.Viewer, chooser: Chooser | None = None) -> None:
        super().__init__(napari_viewer, chooser)
        self.every = QCheckBox("Also the other segmented images")
        self.every.setToolTip("Learn from every image that you have worked on since napari started.")
        self.seconds = counter("How long to teach for.")
        self.seconds.setRange(1, 86400)
        self.seconds.setValue(TEACH_SECONDS)
        self.seconds.setSuffix(" s")
        self.teach_button = button("Teach", "Adapt the model to your objects. All the tools then use it.", self._teach)
        self.back_button = button("Earlier model", "Go back to the model before this one.", self._go_back)
        self.save_button = button("Save…", "Write the model in use to a file.", self._ask_to_save)
        self.load_button = button("Load…", "Use a model from a file.", self._ask_to_load)
        self.network = Choice(
            "A new network of the paper's size serves Time-lapse only. It downloads ImageNet weights,\n"
            "and needs a GPU, many labelled objects and an hour or more."
        )
        self.network.offer([("the one in use", None), *((f"new: paper, ResNet-{n}", n) for n in (18, 50, 101))], None)
        self.plot, self.folder = LossPlot(), FolderControls(self)
        self.runner.progressed.connect(self.plot.add)
        self.fill(
            self.every,
            ("Time", side_by_side(self.seconds, self.teach_button)),
            self.plot,
            self.runner,
            side_by_side(self.back_button, self.save_button, self.load_button),
            self.folder,
            folded(("Network", self.network)),
            DeviceNote(),
        )

    def refresh(self) -> None:
        model, idle = self.session.model, not self.runner.busy
        self.teach_button.setEnabled(self.ready)
        self.back_button.setEnabled(idle and model is not None)
        self.save_button.setEnabled(model is not None)
        self.load_button.setEnabled(idle)

    def _teach(self) -> None:
        self.plot.values.clear()
        self.runner.say("")
        self.runner.start(self._plan, self._finish)

    def _plan(self) -> TeachJob:
        pairs = {self.view.document: self.view.readable(self.labels.value)}
        for document in (view.document for view in self.session.views if self.every.isChecked()):
            if document.labels and not document.image_missing:
                pairs.setdefault(document, document.labels)
        if self.network.value:
            return PaperJob(list(pairs.items()), seconds=self.seconds.value(), depth=self.network.value)
        return TeachJob(list(pairs.items()), seconds=self.seconds.value())

    def _finish(self, job: TeachJob) -> str:
        model = job.apply()
        if getattr(model.guided, "untrained", False):
            why = "Cancelled" if self.runner.cancelled else "The time ran out"
            return f"{why} before the paper's network had learnt anything, so the earlier model is kept."
        self.network.value = None  # the next run goes on from this one
        report = model.report
        held = report["held_back"]
        lines = ["Cancelled early."] * self.runner.cancelled + [
            f"Overlap (IoU) on {held} objects held back:"
            if held
            else "Overlap (IoU) on the taught objects, too few to hold any back:"
        ]
        for part, name in NAMES.items():
            if (score := report.get(part)) and score["steps"]:
                verdict = "" if score["improved"] else ", so the earlier one is kept"
                lines.append(f"{name}: {score['before']:.2f} → {score['after']:.2f}{verdict}")
                if "shipped" in score:
                    lines.append(f"The shipped network scores {score['shipped']:.2f}.")
            elif score and not self.runner.cancelled:
                lines.append(f"{name}: {score['before']:.2f}; too short to teach it, so allow more time")
        if score := report.get("find"):
            lines.append(
                f"Share of the complete images' objects found well: {score['before']:.2f} → {score['after']:.2f}"
            )
            lines.append("Apply to folder now finds them with no clicks.")
        return "\n".join(lines)

    def _go_back(self) -> None:
        self.session.go_back()
        self.runner.say("")

    def _ask_to_save(self) -> None:
        path, _ = QFileDialog.getSaveFileName(self, "Save the model", "model.safetensors", FILES)
        if path and (model := self.session.model):
            try:
                model.save(path)
            except (OSError, ValueError) as error:
                self.runner.say(f"Cannot save {Path(path).name}. {error}", error=True)
            else:
                self.runner.say(f"Saved as {Path(path).name}.")

    def _ask_to_load(self) -> None:
        from ..nets.model import Model

        path, _ = QFileDialog.getOpenFileName(self, "Load a model", "", FILES)
        if path and (model := self.runner.attempt(lambda: Model.load(path))):
            self.session.use_model(model)
            self.runner.say(f"Loaded {Path(path).name}.")
