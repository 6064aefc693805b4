"""Running spans through a stack, all objects of a frame together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ..arrays import MAX_LABEL
from ..features.masks import CroppedMask, iou, masks_of
from ..features.plane import Plane, Stack
from ..nets.clicks import ClickNet
from ..nets.guided import GuidedNet
from .division import by_clicks, halves, with_sister
from .drift import Drift
from .follower import PATIENCE, Follower, blended
from .outline import SAME_OBJECT, Attempt, attempt_all, draw
from .plan import Slot, TrackSpan
from .tracks import Row

HALVED = 0.75  # of its last area
RIPE = 1.25  # times its first area: an object this large may well divide
MOST_GROWTH = 1.45  # in two frames; past this, two parts are the object and a neighbour


@dataclass(eq=False)
class Sweep:
    """Writes masks into `out` and their rows into `rows`, for the `frames` only."""

    stack: Stack
    out: Any
    rows: dict[Slot, Row]
    net: GuidedNet
    clicks: ClickNet
    frames: range
    along_z: bool
    highest: int  # id in use
    spans: list[TrackSpan]
    daughters: set[int] = field(default_factory=set)  # found in this run

    def run(self) -> Iterator[int]:
        """Yield each frame once it is written: forward first, since only that way shows divisions."""
        for step in (1, -1):
            yield from self._one_way([span for span in self.spans if span.frames.step == step], step)

    @property
    def steps(self) -> int:
        return len({(frame, frames.step) for frames in {span.frames for span in self.spans} for frame in frames})

    def _one_way(self, spans: Sequence[TrackSpan], step: int) -> Iterator[int]:
        drift, active = Drift(self.stack), list[Follower]()
        starts: dict[int, list[TrackSpan]] = {}
        for span in spans:
            starts.setdefault(span.start, []).append(span)
        for frame in range(len(self.stack))[::step]:
            active = [one for one in active if frame in one.span.frames]
            if active:
                active = self._advance(active, drift, frame)
                yield frame
            if frame in starts:
                pieces = masks_of(np.asarray(self.out[frame]))
                active += [Follower.start(span, pieces[span.label], self.stack) for span in starts[frame]]

    def _advance(self, active: list[Follower], drift: Drift, frame: int) -> list[Follower]:
        plane, labels = self.stack[frame], np.array(self.out[frame])
        pieces = masks_of(labels) if any((frame, one.span.label) in self.rows for one in active) else {}
        earlier = {one.span.label: pieces[one.span.label] for one in active if one.span.label in pieces}
        for box, mask in earlier.values():
            labels[box][mask] = 0
        requests = [one.request(drift, frame) for one in active]
        in_one_part = [one.single and not self.along_z for one in active]
        attempts = zip(active, attempt_all(self.net, self.stack, frame, requests, labels, in_one_part), strict=True)
        tries = [(one, tried) for one, tried in attempts if not self._named(one, tried, frame, labels)]
        seen = [(one, tried) for one, tried in tries if one.recognises(tried.guide)]
        own = dict(zip((one for one, _ in seen), draw([a for _, a in seen], plane, labels), strict=True))

        going_on, written = [], {}
        for one, tried in tries:
            piece = own.get(one)
            if piece is None or piece.area < one.least_area or (self.along_z and one.faded(plane, piece)):
                going_on += self._miss(one, frame)
                continue
            self._close_gap(one)
            daughters = []
            if one.span.may_divide and not self.along_z:
                piece = self._whole(one, piece, tried, frame)
                daughters = self._divide(one, piece, tried, frame)
            for each, part in daughters or [(one, piece)]:
                each.found(frame, part)
                going_on.append(each)
                written[each] = part, tried
        if frame in self.frames:
            self._write(frame, labels, written, earlier)
        return going_on

    def _write(
        self,
        frame: int,
        labels: np.ndarray,
        found: dict[Follower, tuple[CroppedMask, Attempt]],
        earlier: dict[int, CroppedMask],
    ) -> None:
        """Put the masks on the frame. Where the span from the other keyframe has been, the nearer one counts more."""
        masks, met = dict(earlier), {}
        for one, (piece, tried) in found.items():
            span, confidence = one.span, tried.confidence
            if span.label in earlier and span.other_key is not None:
                other, theirs = earlier[span.label], self.rows[frame, span.label].confidence
                weight = theirs * abs(frame - span.start)
                share = weight / (weight + confidence * abs(frame - span.other_key) + 1e-9)
                box = tried.window.box
                agreement = iou(piece.on(box), other.on(box))
                confidence = (share * theirs + (1 - share) * confidence) * min(1, agreement + 0.3)
                if agreement > SAME_OBJECT:
                    met[span.label] = blended(tried, other, share)
                piece = other if share > 0.5 else piece
            masks[span.label] = piece
            self.rows[frame, span.label] = Row(
                frame, span.label, False, span.parent, confidence, inputs_hash=span.inputs_hash
            )
        for label in masks.keys() - met.keys():
            box, mask = masks[label]
            labels[box][mask & (labels[box] == 0)] = label
        for label, piece in zip(met, draw(list(met.values()), self.stack[frame], labels), strict=True):
            masks[label] = piece
            labels[piece.box][piece.mask] = label
        for label, (box, _) in masks.items():
            checksum = CroppedMask.tight(box, labels[box] == label).checksum
            self.rows[frame, label] = self.rows[frame, label]._replace(checksum=checksum, lost=not checksum)
        self.out[frame] = labels

    def _named(self, one: Follower, tried: Attempt, frame: int, labels: np.ndarray) -> bool:
        """If a daughter that we found runs into the first keyframe of one of the user's objects, she is that object."""
        ours, window, guide = one.span, tried.window, tried.guide
        if ours.label not in self.daughters:
            return False
        for span in self.spans:
            if span.start == frame > span.stop and span.other_key is None and not span.parent:
                theirs = window.cover(Plane(labels), len(guide.mask), partial(np.equal, span.label))
                if iou(theirs > 0.5, guide.mask > 0.5) > SAME_OBJECT:
                    break
        else:
            return False
        self.spans.remove(span)
        for earlier in range(ours.start, frame):
            if row := self.rows.pop((earlier, ours.label), None):
                self.rows[earlier, span.label] = row._replace(label=span.label, inputs_hash=span.inputs_hash)
                self.out[earlier] = np.where((plane := self.out[earlier]) == ours.label, span.label, plane)
        return True

    def _lost(self, span: TrackSpan, frame: int) -> None:
        if frame in self.frames:
            self.rows.setdefault(
                (frame, span.label), Row(frame, span.label, False, span.parent, 0.0, True, 0, span.inputs_hash)
            )

    def _miss(self, one: Follower, frame: int) -> list[Follower]:
        if not one.missed:
            self._lost(one.span, frame)
        one.missed.append(frame)
        one.split = None
        return [one] if len(one.missed) <= (0 if self.along_z else PATIENCE) else []

    def _close_gap(self, one: Follower) -> None:
        for frame in one.missed:
            self._lost(one.span, frame)

    def _whole(self, one: Follower, piece: CroppedMask, tried: Attempt, frame: int) -> CroppedMask:
        """Both daughters, if a mask has halved because the network kept only one."""
        if piece.area > HALVED * one.piece.area:
            return piece
        both = with_sister(piece, tried, self.stack[frame], self.clicks)
        if both is None or halves(both, tried, self.stack[frame], self.clicks, True) is None:
            return piece
        was_a_leak = not one.split and by_clicks(one.piece, self.stack[one.frame], self.clicks) is not None
        return piece if was_a_leak else both

    def _divide(
        self, one: Follower, piece: CroppedMask, tried: Attempt, frame: int
    ) -> list[tuple[Follower, CroppedMask]]:
        """The daughters and their masks, once an object has been in two parts on two frames running."""
        grown = piece.area > RIPE * one.key_piece.area
        before, now = one.split, halves(piece, tried, self.stack[frame], self.clicks, grown or bool(one.split))
        if now is None:
            one.split = None
            return []
        if before is None:
            # What was two things already when the user outlined it as one stays one, unless it has grown since.
            was_whole = one.single and (
                grown or by_clicks(one.key_piece, self.stack[one.span.start], self.clicks) is None
            )
            one.split = now if was_whole and piece.area < MOST_GROWTH * min(one.piece.area, one.older_area) else None
            return []
        if self.highest + 2 > min(MAX_LABEL, np.iinfo(self.out.dtype).max):
            raise ValueError(
                f"A cell has divided, but labels of type {self.out.dtype} have no ids left for its daughters."
            )
        centres = [part.centre for part in (*before, *now)]
        if (centres[0] - centres[1]) @ (centres[2] - centres[3]) < 0:
            now = now[1], now[0]
        mother, daughters = self.rows.pop((one.frame, one.span.label), None), []
        labels = np.array(self.out[one.frame])
        for first, part in zip(before, now, strict=True):
            self.highest += 1
            self.daughters.add(self.highest)
            span = one.span._replace(label=self.highest, start=one.frame, parent=one.span.label)
            daughters.append((Follower.start(span, first, self.stack), part))
            if mother:
                drawn = first.mask & (labels[first.box] == mother.label)
                labels[first.box][drawn], checksum = span.label, CroppedMask.tight(first.box, drawn).checksum
                row = mother._replace(label=span.label, parent=span.parent, checksum=checksum, lost=not checksum)
                self.rows[one.frame, span.label] = row
        self.out[one.frame] = labels
        return daughters
