"""Video, frame by frame. imageio seeks by the frame rate, which misses where that varies, so this asks PyAV itself."""

from __future__ import annotations

import threading
import weakref
from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np

from ...arrays.grid import Shape
from ...arrays.lazy import MOST_CACHE, cached
from ...files import watch
from ..units import calibration
from .stored import ONLY, Positions, StoredImage, checked

KEPT_FORWARD = 2


def open_video(path: Path) -> Positions:
    return {ONLY: partial(_stored, path)}


def _stored(path: Path) -> StoredImage:
    video = _Video(path)
    first = video.frame(0)
    deep = max(part.bits for part in first.format.components) > 8
    grey = first.format.name.startswith(("gray", "mono", "ya"))
    if first.format.has_palette:  # as ImageJ saves grey movies
        grey = not np.ptp(np.frombuffer(first.planes[1], np.uint8).reshape(-1, 4)[:, :3], axis=1).any()
    layout = (
        ("gray16le" if deep else "gray") if grey and not first.format.has_palette else "rgb48le" if deep else "rgb24"
    )
    size, turns = {"width": first.width, "height": first.height}, round(first.rotation / 90)

    def load(place: Shape) -> np.ndarray:
        with video.lock:
            frame = video.frame(place[0])
            pixels = video.converter.reformat(frame, format=layout, **size).to_ndarray()
        return np.rot90(np.atleast_3d(pixels)[..., : 1 if grey else 3], turns)[None]

    sample = load((0,))
    array = cached((video.count, *sample.shape[1:]), sample.dtype, sample.shape, checked(load, watch(path)), "TYXS")
    rate = video.stream.average_rate or video.stream.guessed_rate
    return StoredImage([array], "TYXS", calibration(T=(1 / rate if rate else None, "s")))


class _Video:
    """Frames by their number. Opening lists the packets, and decodes none."""

    def __init__(self, path: Path) -> None:
        self.path, self.lock, self.converter = path, threading.Lock(), av.video.reformatter.VideoReformatter()
        self._open()
        packets: list[Any] = [
            (one.pts, one.dts, one.is_keyframe, one.is_discard) for one in self.file.demux(self.stream) if one.size
        ]
        times = [pts for pts, _, _, discarded in packets if not discarded]
        self.count = len(times)
        # AVI stores no times of display, so where frames are reordered they can only be counted from the start.
        made_up = self.file.format.name == "avi" and self.stream.codec_context.has_b_frames
        timed = not made_up and None not in times and len(set(times)) == len(times)
        self.numbers = {pts: number for number, pts in enumerate(sorted(times))} if timed else {}
        self.keys = sorted(
            (self.numbers[pts], pts) for pts, _, key, _ in packets if key and self.numbers.get(pts, 0) > 0
        )
        self.run: Iterator[tuple[int, Any]] = iter(())
        self.at, self.passed = self.count, dict[int, Any]()

    def _open(self) -> None:
        self.file = av.open(str(self.path.absolute()))
        self.close = weakref.finalize(self, self.file.close)
        if not self.file.streams.video:
            raise ValueError("it holds no video.")
        self.stream = self.file.streams.video[0]

    def _start(self, key: int) -> None:
        """Decode from a keyframe on, or for -1 from the start."""
        if key < 0:
            self.close()
            self._open()
        else:
            self.file.seek(self.keys[key][1], stream=self.stream)
        numbers = self.numbers
        frames = self.file.decode(self.stream)
        self.run = ((numbers[one.pts], one) for one in frames if one.pts in numbers) if numbers else enumerate(frames)

    def frame(self, number: int) -> Any:
        if number in self.passed:
            return self.passed[number]
        key = bisect_right(self.keys, number, key=lambda one: one[0]) - 1
        backward = number <= self.at
        if not backward and (key < 0 or self.keys[key][0] <= self.at + 1) and self._reach(number, False):
            return self.passed[number]
        for start in dict.fromkeys((key, max(key - 1, -1), -1)):  # some containers seek past the keyframe asked for
            self._start(start)
            if self._reach(number, backward):
                return self.passed[number]
        raise ValueError(f"frame {number} cannot be decoded.")

    def _reach(self, number: int, backward: bool) -> bool:
        """Decode up to a frame. On the way backward, the frames before it are the next ones wanted."""
        self.at = self.count  # so that a failed run is not continued
        for at, frame in self.run:
            if at > number:
                break
            self.passed.pop(at, None)
            self.passed[at] = frame
            room = MOST_CACHE // sum(plane.buffer_size for plane in frame.planes) if backward else 0
            while len(self.passed) > max(room, KEPT_FORWARD):
                del self.passed[next(iter(self.passed))]
            if at == number:
                self.at = at
                return True
        return False
