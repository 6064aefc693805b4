"""The controls that several widgets have."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from qtpy.QtCore import QObject, QSize, Qt, QTimer, Signal  # type: ignore[attr-defined]
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFormLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QScrollArea,
    QSpinBox,
    QWidget,
)
from superqt import QCollapsible


def check_box(text: str, tip: str, action: Callable[[], object] = lambda: None) -> QCheckBox:
    widget = QCheckBox(text)
    widget.setToolTip(tip)
    widget.clicked.connect(lambda: action())
    return widget


def button(text: str, tip: str, action: Callable[[], object]) -> QPushButton:
    widget = QPushButton(text)
    widget.setToolTip(tip)
    widget.clicked.connect(lambda: action())
    return widget


def counter(tip: str) -> QSpinBox:
    widget = QSpinBox()
    widget.setToolTip(tip)
    return widget


def later(parent: QObject, action: Callable[[], object], ms: int = 0) -> QTimer:
    """A timer that acts once after it is started, however often that is, and never after its parent has gone."""
    timer = QTimer(parent)
    timer.setSingleShot(True)
    timer.setInterval(ms)
    timer.timeout.connect(action)
    return timer


class Note(QLabel):
    """A label that wraps, is never squeezed, and shows layer names as they are even if they look like HTML."""

    def __init__(self, text: str = "", parent: QWidget | None = None) -> None:
        super().__init__(text, parent)
        self.setWordWrap(True)
        self.setTextFormat(Qt.TextFormat.PlainText)

    def setText(self, text: str | None) -> None:
        if text != self.text():
            super().setText(text)
            self._fit()

    def resizeEvent(self, event: Any) -> None:
        super().resizeEvent(event)
        self._fit()

    def hasHeightForWidth(self) -> bool:
        """`_fit` sees to that. A form within another layout mixes up the widths that it is asked about."""
        return False

    def sizeHint(self) -> QSize:
        return QSize(0, self.minimumHeight())

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def _fit(self) -> None:
        self.setMinimumHeight(0)  # which the answer is never below
        self.setMinimumHeight(max(self.fontMetrics().height(), self.heightForWidth(self.width())))


def form(parent: QWidget, *rows: Any, margin: int = 0) -> None:
    """Lay out rows, each a control or a name and a control."""
    layout = QFormLayout(parent)
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setVerticalSpacing(4)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    for row in rows:
        layout.addRow(*(row if isinstance(row, tuple) else [row]))


def scrolling(content: QWidget) -> QScrollArea:
    area = QScrollArea()
    area.setWidget(content)
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return area


def side_by_side(*widgets: QWidget) -> QHBoxLayout:
    layout = QHBoxLayout()
    layout.setSpacing(6)
    for widget in widgets:
        layout.addWidget(widget)
    return layout


def folded(*rows: Any) -> QCollapsible:
    more, content = QCollapsible("More"), QWidget()
    if layout := more.layout():
        layout.setContentsMargins(0, 0, 0, 0)
    form(content, *rows)
    more.addWidget(content)
    return more


class Choice(QComboBox):
    """A menu of Python values, as narrow as the dock needs."""

    changed = Signal()

    def __init__(self, tip: str) -> None:
        super().__init__()
        self.values: list[Any] = []
        self.setToolTip(tip)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(10)
        self.currentIndexChanged.connect(self.changed)

    @property
    def value(self) -> Any:
        return self.values[self.currentIndex()] if self.currentIndex() >= 0 else None

    @value.setter
    def value(self, value: Any) -> None:
        self.setCurrentIndex(self.values.index(value))

    def offer(self, entries: Sequence[tuple[str, Any]], chosen: Any, *, first: bool = True) -> None:
        """Replace the entries without a signal, and choose `chosen`, or else the `first` or none."""
        self.blockSignals(True)
        texts, self.values = [text for text, _ in entries], [value for _, value in entries]
        if texts != [self.itemText(i) for i in range(self.count())]:
            self.clear()
            self.addItems(texts)
        self.setCurrentIndex(self.values.index(chosen) if chosen in self.values else 0 if first else -1)
        self.blockSignals(False)
