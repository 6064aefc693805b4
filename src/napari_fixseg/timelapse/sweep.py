"""Running legs through a stack, all objects of a frame together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import MAX_LABEL
from ..features.masks import Piece, iou, pieces_of
from ..features.plane import Stack
from ..nets.guided import GuidedNet
from .division import halves
from .drift import Drift
from .follower import PATIENCE, Follower, blended
from .outline import MIN_PIXELS, Attempt, attempt, draw, with_others
from .plan import Leg, Slot
from .tracks import Row

MOST_GROWTH = 1.6  # two parts larger than this together are the object and a neighbour, not its daughters


@dataclass(eq=False)
class Sweep:
    """Writes masks into `out` and their rows into `rows`, for the `frames` only."""

    stack: Stack
    out: Any
    rows: dict[Slot, Row]
    net: GuidedNet
    frames: range
    along_z: bool
    highest: int  # id in use

    def run(self, legs: Sequence[Leg], step: int) -> Iterator[int]:
        """Yield each frame once it is written. The legs all go the way of `step`."""
        drift, active = Drift(self.stack), list[Follower]()
        starts: dict[int, list[Leg]] = {}
        for leg in legs:
            starts.setdefault(leg.start, []).append(leg)
        for frame in range(len(self.stack))[::step]:
            active = [one for one in active if frame in one.leg.frames]
            if active:
                active = self._advance(active, drift, frame)
                yield frame
            if frame in starts:
                pieces = pieces_of(np.asarray(self.out[frame]))
                active += [Follower.start(leg, pieces[leg.label], self.stack) for leg in starts[frame]]

    def _advance(self, active: list[Follower], drift: Drift, frame: int) -> list[Follower]:
        plane, labels = self.stack[frame], np.array(self.out[frame])
        pieces = pieces_of(labels) if any((frame, one.leg.label) in self.rows for one in active) else {}
        earlier = {one.leg.label: pieces[one.leg.label] for one in active if one.leg.label in pieces}
        for piece in earlier.values():
            labels[piece.box][piece.mask] = 0
        windows, guides = zip(*(one.guide(self.stack, drift, frame) for one in active), strict=True)
        told = with_others(windows, guides, labels if labels.any() else None)
        attempts = [attempt(*each) for each in zip(windows, told, self.net.estimate(told), strict=True)]
        seen = [(one, a) for one, a in zip(active, attempts, strict=True) if one.recognises(a.guide)]
        own = dict(zip((one for one, _ in seen), draw([a for _, a in seen], plane, labels), strict=True))

        going_on, written = [], {}
        for one, tried in zip(active, attempts, strict=True):
            piece = own.get(one)
            if piece is None or piece.area < MIN_PIXELS or (self.along_z and one.faded(plane, piece)):
                going_on += self._miss(one, frame)
                continue
            self._close_gap(one)
            daughters = self._divide(one, piece, tried, frame) if one.leg.may_divide and not self.along_z else []
            for each, part in daughters or [(one, piece)]:
                each.found(plane, frame, part)
                going_on.append(each)
                written[each] = part, tried
        if frame in self.frames:
            self._write(frame, labels, written, earlier)
        return going_on

    def _write(
        self, frame: int, labels: np.ndarray, found: dict[Follower, tuple[Piece, Attempt]], earlier: dict[int, Piece]
    ) -> None:
        """Put the masks on the frame. Where the leg from the other keyframe has been, the nearer one counts more."""
        masks, met = dict(earlier), {}
        for one, (piece, tried) in found.items():
            leg, confidence = one.leg, tried.confidence
            if leg.label in earlier and leg.other_key is not None:
                other, theirs = earlier[leg.label], self.rows[frame, leg.label].confidence
                weight = theirs * abs(frame - leg.start)
                share = weight / (weight + confidence * abs(frame - leg.other_key) + 1e-9)
                box = tried.window.box
                agreement = iou(piece.on(box), other.on(box))
                confidence = (share * theirs + (1 - share) * confidence) * min(1, agreement + 0.3)
                if agreement > 0.3:
                    met[leg.label] = blended(tried, other, share)
                piece = other if share > 0.5 else piece
            masks[leg.label] = piece
            self.rows[frame, leg.label] = Row(frame, leg.label, False, leg.parent, confidence, basis=leg.basis)
        for label in masks.keys() - met.keys():
            box, mask = masks[label]
            labels[box][mask & (labels[box] == 0)] = label
        for label, piece in zip(met, draw(list(met.values()), self.stack[frame], labels), strict=True):
            masks[label] = piece
            labels[piece.box][piece.mask] = label
        for label, (box, _) in masks.items():
            checksum = Piece.tight(box, labels[box] == label).checksum
            self.rows[frame, label] = self.rows[frame, label]._replace(checksum=checksum, lost=not checksum)
        self.out[frame] = labels

    def _lost(self, leg: Leg, frame: int) -> None:
        if frame in self.frames:
            self.rows.setdefault((frame, leg.label), Row(frame, leg.label, False, leg.parent, 0.0, True, 0, leg.basis))

    def _miss(self, one: Follower, frame: int) -> list[Follower]:
        if not one.missed:
            self._lost(one.leg, frame)
        one.missed.append(frame)
        one.split = None
        return [one] if len(one.missed) <= (0 if self.along_z else PATIENCE) else []

    def _close_gap(self, one: Follower) -> None:
        for frame in one.missed:
            self._lost(one.leg, frame)

    def _divide(self, one: Follower, piece: Piece, tried: Attempt, frame: int) -> list[tuple[Follower, Piece]]:
        """The daughters and their masks, once an object has been in two parts on two frames running."""
        before, now = one.split, halves(piece, tried)
        if now is None:
            one.whole, one.split = True, None
            return []
        if before is None:
            one.whole &= piece.area < MOST_GROWTH * one.piece.area
            one.split = now if one.whole else None
            return []
        if self.highest + 2 > min(MAX_LABEL, np.iinfo(self.out.dtype).max):
            raise ValueError(
                f"A cell has divided, but labels of type {self.out.dtype} have no ids left for its daughters."
            )
        centres = [part.centre for part in (*before, *now)]
        if (centres[0] - centres[1]) @ (centres[2] - centres[3]) < 0:
            now = now[1], now[0]
        mother, daughters = self.rows.pop((one.frame, one.leg.label), None), []
        labels = np.array(self.out[one.frame])
        for first, part in zip(before, now, strict=True):
            self.highest += 1
            leg = one.leg._replace(label=self.highest, start=one.frame, parent=one.leg.label)
            daughters.append((Follower.start(leg, first, self.stack), part))
            if mother:
                labels[first.box][first.mask] = leg.label
                self.rows[one.frame, leg.label] = mother._replace(
                    label=leg.label, parent=leg.parent, checksum=first.checksum
                )
        self.out[one.frame] = labels
        return daughters
