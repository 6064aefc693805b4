"""Thread limits for the length of a call."""

from __future__ import annotations

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    """Our matrices are so small that waking more threads costs more than it saves, and they would fight torch's."""
    return _pools().limit(limits=1, user_api="blas")
