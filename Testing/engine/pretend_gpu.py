"""A device that computes on the CPU but keeps a GPU's rules, and counts what a GPU would make the host wait for."""

from collections import Counter

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

DEVICE = torch.device("meta")
LARGE = 100_000
READS = {"item", "_local_scalar_dense", "is_nonzero", "equal"}
SIZED_BY_VALUES = {"nonzero", "bincount", "masked_select", "_unique2", "repeat_interleave"}
CHECKED_BY_HOST = {"linalg_solve", "linalg_inv", "linalg_cholesky", "linalg_eigh", "linalg_eigvalsh", "linalg_svd"}
COPIES = {"to", "_to_copy", "copy_"}
INDEXING = {"index", "index_put", "index_put_"}


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        with torch.inference_mode(values.is_inference()):
            wrapper = torch.Tensor._make_wrapper_subclass(
                cls, values.shape, values.stride(), values.storage_offset(), dtype=values.dtype, device=DEVICE
            )
        wrapper.held = values
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, *_):
        raise AssertionError("a tensor of the pretend GPU was used outside it")

    def tolist(self):
        return self.cpu().tolist()


class PretendGPU(TorchDispatchMode):
    """`counts` has the `waits` of the host, and the `uploads` of large arrays."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name, leaves = operation.overloadpacket.__name__, tree_leaves((args, kwargs))
        if name == "_has_compatible_shallow_copy_type":  # asked by `Module.to`
            return False
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        there = [tensor for tensor in tensors if isinstance(tensor, OnDevice)]
        named = [leaf for leaf in leaves if isinstance(leaf, torch.device)]
        ends_there = named[0] == DEVICE if named else bool(there)
        if not (there or ends_there):
            return operation(*args, **(kwargs or {}))
        strays = [tensor for tensor in tensors if tensor.ndim and not isinstance(tensor, OnDevice)]
        assert name in COPIES or not strays, f"{operation} mixes the CPU and the GPU"

        masked = name in INDEXING and any(index is not None and index.dtype == torch.bool for index in args[1])
        by_name = name in READS | SIZED_BY_VALUES | CHECKED_BY_HOST
        self.counts["waits"] += masked or by_name or not ends_there
        self.counts["uploads"] += sum(tensor.numel() > LARGE for tensor in strays)

        plain_args, plain_kwargs = tree_map(_on_host, (args, kwargs or {}))
        result = operation(*plain_args, **plain_kwargs)
        wrappers = {id(tensor.held): tensor for tensor in there}

        def wrap(value):
            if not isinstance(value, torch.Tensor) or not ends_there:
                return value
            return wrappers[id(value)] if id(value) in wrappers else OnDevice(value)

        return tree_map(wrap, result)


def _on_host(value):
    if isinstance(value, torch.device):
        return torch.device("cpu")
    return value.held if isinstance(value, OnDevice) else value
