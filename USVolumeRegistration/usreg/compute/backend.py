"""Choosing a device, and moving arrays between numpy and torch.

torch's own numpy bridge is not used: it fails where torch 2.2 meets numpy 2, as in Slicer on macOS.
"""

import re
from collections.abc import Callable
from contextlib import nullcontext
from contextvars import ContextVar
from functools import cache, lru_cache, wraps

import numpy as np
import torch
from torch import Tensor

from usreg.compute.arrays import writable_view
from usreg.compute.settings import plain_torch
from usreg.compute.threads import half_the_cores
from usreg.errors import InputError
from usreg.options import DEVICES

CPU = torch.device("cpu")

DEVICE_FAULTS = re.compile(
    "out of memory|no kernel image|unable to find an engine|busy or unavailable|driver|launch timed out|ECC error"
    "|_STATUS_(ALLOC_FAILED|ARCH_MISMATCH|NOT_INITIALIZED|NOT_SUPPORTED)"
)
"""What CUDA, cuBLAS and cuDNN say when the card or its driver is at fault. Any other error is a bug, and is raised."""
CONSTANTS_USED: ContextVar[list[object] | None] = ContextVar("CONSTANTS_USED", default=None)
"""A CUDA graph holds only the addresses of constants, so it collects them here and keeps them past the cache."""


def constant[**P, T](make: Callable[P, T]) -> Callable[P, T]:
    """Cache a function of shapes that makes tensors. They are ordinary ones, so that training can use them too."""
    cached: Callable[..., T] = lru_cache(maxsize=512)(plain_torch()(torch.inference_mode(False)(make)))

    @wraps(make)
    def get(*args: P.args, **kwargs: P.kwargs) -> T:
        value = cached(*args, **kwargs)
        if (used := CONSTANTS_USED.get()) is not None:
            used.append(value)
        return value

    return get


def to_tensor(array: np.ndarray, device: torch.device = CPU) -> Tensor:
    """The array on `device`. On the CPU the two share memory, so the tensor must not be written to."""
    array = np.ascontiguousarray(array)
    if not array.flags.writeable:  # torch warns of a read-only buffer, though nothing here writes to it
        array = writable_view(array, owner=array)
    return torch.frombuffer(array.data, dtype=_torch_dtype(array.dtype)).view(array.shape).to(device, non_blocking=True)


@cache
def _torch_dtype(dtype: np.dtype) -> torch.dtype:
    return getattr(torch, dtype.name)


def to_floats(array: np.ndarray, device: torch.device = CPU) -> Tensor:
    return to_tensor(np.asarray(array, dtype=np.float32), device)


def to_array(tensor: Tensor) -> np.ndarray:
    return np.from_dlpack(tensor.detach().cpu().contiguous())


@cache
def cuda_fault() -> str | None:
    """Why CUDA cannot be used, or None. A card can be "available" and yet have no kernels in this torch."""
    if not torch.cuda.is_available():
        return "no CUDA GPU is available"
    try:
        torch.ones(2, device="cuda").sum().item()
    except RuntimeError:
        return "this PyTorch cannot run on this GPU"
    return None


@cache
def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively; elsewhere it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        native = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    return torch.bfloat16 if native else torch.float32


def _gpu() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device())


@cache
def _reuse_freed_memory() -> None:
    """Once glibc has freed a block this large, it keeps smaller ones for reuse (M_MMAP_THRESHOLD in mallopt(3)).

    Otherwise each temporary tensor is paged in afresh, which costs a third of a registration. No page is touched here.
    """
    np.empty(31 << 20, np.uint8)


def run_on[T](device: str, job: Callable[[torch.device], T], long_operations: bool = False) -> tuple[T, str]:
    """Run `job` on the GPU if that is wanted and works, else on the CPU. Also returns where, and why.

    A job of `long_operations`, as on whole volumes, keeps all of the caller's threads.
    """
    if device not in DEVICES:
        raise InputError(f"device must be one of {', '.join(DEVICES)}, got {device!r}")
    _reuse_freed_memory()
    with plain_torch(), torch.inference_mode(), nullcontext() if long_operations else half_the_cores():
        if device == "cpu" or (device == "auto" and not torch.cuda.is_available()):
            return job(CPU), "cpu"
        fault = cuda_fault()
        if fault is None:
            try:
                return job(_gpu()), "cuda"
            except torch.cuda.OutOfMemoryError:
                fault = "the GPU ran out of memory"
            except RuntimeError as error:
                if not DEVICE_FAULTS.search(str(error)):
                    raise
                fault = f"the GPU failed: {str(error).splitlines()[0][:120]}"
        return job(CPU), f"cpu ({fault})"
