"""Replaying work of a fixed shape as a CUDA graph: one launch in place of a thousand."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from threading import Lock
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only

from usreg.compute.backend import CONSTANTS_USED

_ONE_AT_A_TIME = Lock()
"""A graph has one set of inputs and outputs, and CUDA allows a process one capture at a time."""


def replayed[T](function: Callable[..., T], *arguments: object) -> T:
    """`function(*arguments)`. On CUDA, a second call with like arguments captures a graph, and later ones replay it.

    The function must not write to its arguments or wait for the device. Tensors may be nested in tuples. Everything
    else must be hashable, and is taken as a constant, as are the tensors that the function holds by itself.
    """
    leaves, structure = tree_flatten(arguments)
    if not any(isinstance(leaf, Tensor) and _can_capture(leaf) for leaf in leaves):
        return function(*arguments)
    likeness = tuple((leaf.shape, leaf.dtype, leaf.device) if isinstance(leaf, Tensor) else leaf for leaf in leaves)
    with _ONE_AT_A_TIME:
        result: T = _graph_for((function, str(structure), likeness)).run(function, arguments)
        return result


@dataclass
class _Graph:
    calls: int = 0
    replay: Callable[[], None] | None = None
    inputs: Any = None
    outputs: Any = None
    constants: list[object] = field(default_factory=list)

    def run(self, function: Callable[..., Any], arguments: tuple[object, ...]) -> Any:
        self.calls += 1
        if self.calls == 2:
            self._record(function, arguments)
        if self.replay is None:
            return function(*arguments)
        for held, given in zip(tree_leaves(self.inputs), tree_leaves(arguments), strict=True):
            if isinstance(held, Tensor):
                held.copy_(given)
        self.replay()
        return tree_map_only(Tensor, Tensor.clone, self.outputs)

    def _record(self, function: Callable[..., Any], arguments: tuple[object, ...]) -> None:
        self.inputs = tree_map_only(Tensor, Tensor.clone, arguments)
        token = CONSTANTS_USED.set(self.constants)
        try:
            self.replay, self.outputs = _capture(lambda: function(*self.inputs))
        except RuntimeError:  # some library forbids capture; a fault of the work itself comes again in the plain run
            self.inputs = None
        finally:
            CONSTANTS_USED.reset(token)


@lru_cache(maxsize=32)
def _graph_for(_key: Hashable) -> _Graph:
    return _Graph()


def _can_capture(tensor: Tensor) -> bool:
    return tensor.is_cuda


def _capture[T](work: Callable[[], T]) -> tuple[Callable[[], None], T]:
    """The replay of `work`, and the tensors that it fills. A failed capture still gives the caller its stream back."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        work()  # libraries set up their workspaces for a new stream, which they may not do during capture
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            outputs = work()
    return graph.replay, outputs
