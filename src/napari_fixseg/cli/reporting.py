"""What a command says as it runs."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from typing import Any, Self

BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"
INTERRUPTED = threading.Event()  # by Ctrl+C, in a worker, whose job is not on the thread that gets signals


def one_line(error: BaseException) -> str:
    text = " ".join(str(error).split())
    if isinstance(error, FileExistsError) and not error.errno:
        return f"{text} Choose another name, or give --overwrite."
    if isinstance(error, ValueError | OSError):
        return text
    if isinstance(error, MemoryError):
        return f"Out of memory. {text}".strip()
    return f"Unexpected {type(error).__name__}: {text} (--debug shows where, for a single file)"


class Reporter:
    """Notes, and a bar for each stage if there is a terminal to show it. A `silent` one only keeps the notes."""

    def __init__(self, silent: bool = False) -> None:
        self.silent, self.notes = silent, list[str]()
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def say(self, text: str, file: Any = None) -> None:
        from tqdm import tqdm

        self.notes.append(text)
        if not self.silent:
            tqdm.write(text, file or sys.stdout)
            sys.stdout.flush()  # a cluster's log would lag by hours

    def stage(self, name: str, part: int = 0, parts: int = 1) -> Callable[..., None]:
        """The `progress` of a stage, or of one of its equal parts."""
        from tqdm import tqdm

        if self._bar is None or not part:
            self.__exit__()
            self._bar = tqdm(desc=name, total=1.0, bar_format=BAR, leave=False, miniters=0, disable=self.silent or None)
        bar = self._bar

        def progress(done: float, total: float, *_: float) -> None:
            if INTERRUPTED.is_set():
                raise InterruptedError("Interrupted.")
            bar.update((part + min(1, done / (total or 1))) / parts - bar.n)

        return progress
