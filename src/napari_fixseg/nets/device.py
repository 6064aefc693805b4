"""Choosing where the networks run."""

from __future__ import annotations

import ctypes
import os
import shutil
import sys
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import torch

CPU = torch.device("cpu")


def as_device(device: str | torch.device | None) -> torch.device:
    """For None: CUDA, then Apple's MPS, then the CPU. A named device must be there."""
    if device is None:
        return torch.device("cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu")
    try:
        chosen = torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise ValueError(f"device must be None, 'cpu', 'cuda', 'cuda:N' or 'mps', not {device!r}.") from error
    count = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.mps.is_available())}.get(chosen.type, 0)
    if (chosen.index or 0) >= count:
        raise ValueError(f"The device {device} is not available to torch {torch.__version__}. {idle_gpu()}".strip())
    return chosen


def fast_half(device: torch.device) -> bool:
    """Whether the device does bfloat16 in hardware; elsewhere it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def half_precision(device: torch.device) -> AbstractContextManager[object]:
    """Within this, networks work in bfloat16 if that is faster."""
    return torch.autocast(device.type, torch.bfloat16) if fast_half(device) else nullcontext()


def gpu_uuids() -> list[str]:
    return [str(torch.cuda.get_device_properties(i).uuid) for i in range(torch.cuda.device_count())]


@cache
def isolate_triton() -> None:
    """Call before anything that imports torch's compiler, as optimisers and transformers do.

    That loads Triton, which comes with torch for CUDA on Linux. Its LLVM would bind to the one that Mesa has loaded to
    draw napari's window, and end the process. Loaded like this, it keeps to its own.
    """
    if sys.platform == "linux" and (spec := find_spec("triton")) and spec.origin:
        for library in Path(spec.origin).parent.glob("_C/libtriton*.so"):
            ctypes.CDLL(str(library), os.RTLD_LOCAL | os.RTLD_DEEPBIND)


def warm_optimiser() -> None:
    """The first optimiser imports much of torch, which would take seconds out of the time for teaching."""
    isolate_triton()
    torch.optim.AdamW([torch.zeros(1, requires_grad=True)]).step()


def idle_gpu() -> str:
    """Advice, if the machine has NVIDIA's driver and this torch cannot use it."""
    if shutil.which("nvidia-smi") and not torch.cuda.is_available():
        return "This machine has an NVIDIA driver that this torch cannot use: install a CUDA build from pytorch.org."
    return ""


def describe(device: torch.device) -> str:
    names = {"cpu": "the CPU", "mps": "the Apple GPU"}
    return f"Runs on {names.get(device.type) or torch.cuda.get_device_name(device)}. {idle_gpu()}".strip()
