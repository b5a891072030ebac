"""What a peer is asked, and what it offers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]


@dataclass(frozen=True)
class Case:
    """An operator and its inputs. They are held as f32, and are exact in `dtype`."""

    operator: str
    dtype: str
    inputs: dict[str, Array]
    outputs: list[str]
    #: That of each output.
    shape: list[int]
    #: The inputs that are constants of a model, which lets a peer prepare them.
    weights: tuple[str, ...] = ()
    parameters: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Form:
    """One way to compute a case. `run` is what is timed; `results` runs it and returns the outputs."""

    run: Callable[[], object]
    results: Callable[[], list[Array]]


class Peer(Protocol):
    """A library with a fixed number of threads."""

    version: str

    def forms(self, case: Case) -> Iterator[Form]:
        """The ways in which it can compute a case."""
        ...


#: One element through the cheapest operator, so that only the call itself takes time.
EMPTY = Case("neg", "f32", {"x": np.ones(1, np.float32)}, ["y"], [1])


def aligned(shape: tuple[int, ...] | list[int], values: Array | float = 0.0) -> Array:
    """An array that starts on a cache line, as Gearsmith's tensors do."""
    size = int(np.prod(shape))
    memory = np.empty(size + 16, np.float32)
    array = memory[-memory.ctypes.data % 64 // 4 :][:size].reshape(shape)
    array[...] = values
    return array
