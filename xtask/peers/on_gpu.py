"""Times PyTorch on a GPU for `cargo xtask bench --device`, as `xtask/bench/src/gpu` times Gearsmith.

Its argument is `{device, turns, cases: [{operator, inputs: {name: shape}, sets}]}`.
Its last line is `{version, times: [[eager, compiled]]}`, in microseconds.
"""

import json
import math
import statistics
import sys
import time
from typing import Any

import torch
from torch import Tensor

import formulas

TURN = 20e-3


def replay(graph: torch.cuda.CUDAGraph, times: int) -> float:
    """The seconds of one replay."""
    start = time.perf_counter()
    for _ in range(times):
        graph.replay()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / times


def microseconds(formula: formulas.Formula, sets: list[dict[str, Tensor]], turns: int) -> float:
    formula(**sets[0])
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        # Held, so that each call writes to memory of its own.
        outputs = [formula(**inputs) for inputs in sets]
    seconds = statistics.median(replay(graph, math.ceil(TURN / replay(graph, 1))) for _ in range(turns))
    return seconds * 1e6 / len(outputs)


def times_of(case: dict[str, Any], turns: int) -> list[float]:
    def draw(shape: list[int]) -> Tensor:
        return torch.empty(shape, dtype=torch.bfloat16, device="cuda").uniform_(-3, 3)

    sets = [{name: draw(shape) for name, shape in case["inputs"].items()} for _ in range(case["sets"])]
    formula = formulas.named(case["operator"])
    return [microseconds(form, sets, turns) for form in (formula, formulas.compiled(formula))]


def main() -> None:
    request = json.loads(sys.argv[1])
    torch.cuda.set_device(request["device"])
    torch.set_grad_enabled(False)
    times = [times_of(case, request["turns"]) for case in request["cases"]]
    print(json.dumps({"version": f"{torch.__version__} on {torch.cuda.get_device_name()}", "times": times}))


if __name__ == "__main__":
    main()
