"""Changes that can be taken back, and the one history of them."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import imagecodecs
import numpy as np

from ..arrays.grid import Box, extent
from .layout import Index

if TYPE_CHECKING:
    from .segmentation import Record, Segmentation

MOST_ACTIONS = 500


@dataclass(frozen=True, eq=False)
class Assignment:
    """A new value for an attribute."""

    owner: Any
    name: str
    old: Any
    new: Any

    def apply(self) -> None:
        setattr(self.owner, self.name, self.new)

    def inverse(self) -> Assignment:
        return replace(self, old=self.new, new=self.old)


@dataclass(frozen=True, eq=False)
class RecordChange:
    """New records for some objects of a plane. None is no record."""

    owner: Segmentation
    index: Index
    old: Mapping[int, Record | None]
    new: Mapping[int, Record | None]

    def apply(self) -> None:
        records = dict(self.owner.records.pop(self.index, {}))
        for label, record in self.new.items():
            if record is None:
                records.pop(label, None)
            else:
                records[label] = record
        if records:
            self.owner.records[self.index] = records

    def inverse(self) -> RecordChange:
        return replace(self, old=self.new, new=self.old)


@dataclass(frozen=True, eq=False)
class Patch:
    """A box of labels before and after, compressed."""

    owner: Segmentation
    index: Index
    box: Box  # along every axis
    dtype: np.dtype[Any]
    old: bytes
    new: bytes

    @classmethod
    def of(cls, owner: Segmentation, index: Index, box: Any, old: np.ndarray, new: np.ndarray) -> Patch:
        where = (one if isinstance(one, slice) else slice(one, one + 1) for one in owner.plane(index).index(*box))
        dtype = np.promote_types(old.dtype, new.dtype) if old.itemsize < 8 else old.dtype
        packed = (bytes(imagecodecs.zstd_encode(values.astype(dtype).tobytes(), level=1)) for values in (old, new))
        return cls(owner, index, tuple(where), dtype, *packed)

    def unpacked(self) -> list[np.ndarray]:
        decoded = map(imagecodecs.zstd_decode, (self.old, self.new))
        return [np.frombuffer(values, self.dtype).reshape(extent(self.box)) for values in decoded]

    def apply(self) -> None:
        self.owner.write(self)

    def inverse(self) -> Patch:
        return replace(self, old=self.new, new=self.old)


Change = Assignment | RecordChange | Patch


@dataclass(eq=False)
class Action:
    """One thing that the user did, and so one step of undo."""

    name: str
    changes: list[Change] = field(default_factory=list)


class History:
    """`listeners` are called with the changes, once those of an action, an undo or a redo are all made."""

    def __init__(self) -> None:
        self.done: deque[Action] = deque(maxlen=MOST_ACTIONS)
        self.undone: list[Action] = []
        self.listeners: list[Callable[[list[Change]], object]] = []
        self.revision = 0  # goes up with every change
        self.reversals = 0  # of undo and redo, which put a job that is under way out of date
        self._open: Action | None = None
        self._unfinished: tuple[Action, Iterator[object]] | None = None

    @property
    def last(self) -> Action | None:
        return self.done[-1] if self.done else None

    @property
    def is_writing(self) -> bool:
        return self._unfinished is not None

    def make(self, change: Change) -> None:
        assert self._open is not None, "a change must be part of an action"
        change.apply()
        self._open.changes.append(change)

    @contextmanager
    def action(self, name: str, join: Action | None = None) -> Iterator[Action]:
        """The changes in the block are one action, or part of the enclosing one. An exception takes them back.

        They become part of `join` instead, if no labels have changed since that: a click and its outline are one.
        """
        if self._open:
            yield self._open
            return
        self.settle()
        with self._recording(self._joined(name, join)) as action:
            yield action

    def gradually(self, name: str, steps: Iterator[object], join: Action | None = None) -> Iterator[None]:
        """Make one action a step at a time. Whatever else is done meanwhile first completes it."""
        self.settle()
        self._unfinished = self._joined(name, join), steps
        while self._unfinished and self._unfinished[1] is steps:
            self._advance()
            yield

    def settle(self) -> None:
        while self._unfinished:
            self._advance()

    def undo(self) -> Action | None:
        """Take back the last action, and give it."""
        self.settle()
        if not self.done:
            return None
        self.undone.append(action := self.done.pop())
        self._replay([change.inverse() for change in reversed(action.changes)])
        return action

    def redo(self) -> Action | None:
        self.settle()
        if not self.undone:
            return None
        self.done.append(action := self.undone.pop())
        self._replay(action.changes)
        return action

    def _replay(self, changes: list[Change]) -> None:
        for change in changes:
            change.apply()
        self.reversals += 1
        self.announce(changes)

    def announce(self, changes: list[Change]) -> None:
        self.revision += 1
        for listener in self.listeners[:]:
            listener(changes)

    def _joined(self, name: str, join: Action | None) -> Action:
        for action in reversed(self.done) if join else ():
            if action is join:
                return action
            if any(
                not isinstance(one, Assignment) or one.name not in ("points", "allocated") for one in action.changes
            ):
                break
        return Action(name)

    def _advance(self) -> None:
        assert self._unfinished is not None
        (action, steps), self._unfinished = self._unfinished, None
        with self._recording(action):
            if next(steps, StopIteration) is not StopIteration:
                self._unfinished = action, steps

    @contextmanager
    def _recording(self, action: Action) -> Iterator[Action]:
        self._open, start = action, len(action.changes)
        try:
            yield action
        except BaseException:
            while len(action.changes) > start:
                action.changes.pop().inverse().apply()
            raise
        finally:
            self._open = None
        if changes := action.changes[start:]:
            if not start:
                self.done.append(action)
            self.undone.clear()
            self.announce(changes)
