"""Checks seeded random graphs against ONNX Runtime with its optimiser off.

A call that ONNX Runtime decides otherwise than we do goes to ONNX's reference interpreter, and passes if that agrees.
"""

import argparse
import importlib
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

import operators
import patterns
import peer
from graph import SIZES, SUMS, Graph
from peer import Array, CrashError, Feed, IllFormedError

Results = list[Array] | Exception

#: The graphs of one library.
BATCH = 250
#: No open dim is larger. A bound spares the kernels for long rows.
LONGEST = 20
#: What ONNX Runtime refuses though it has an answer, which Gearsmith gives: mostly tensors without elements.
NARROWER = [
    r"size != 0 .* Input shape:\{(\d+,)*0[,}]",
    "to pad dimension with a value of 0",
    "Pad node.* Unexpected mode of 3",
    "Pad reflect(: .* exceeds maximum| requires axis length >= 2)",
    "(KV sequence length|Batch size|Q sequence length) must be greater than 0",
    "Computed output dimension is <= 0",
    "Only N can be zero",
]
#: The calls that the manual says are refused. A window that is larger than its image has no answer in ONNX.
REFUSALS = ["its type is exact only to", "a computed size is 0", "a dim cannot be -1", "the window is larger than"]


def draw(seed: int) -> Graph:
    g = Graph(seed)
    x = g.input([g.pick(1, 2, 4, 17, "a", "b", "c") for _ in range(g.pick(1, 2, 2, 3))])
    steps = g.pick(1, 2, 2, 3)
    for _ in range(100):
        with suppress(IllFormedError):
            x, steps = g.pick(*operators.STEPS, *patterns.STEPS)(g, x), steps - 1
        if steps <= 0 and g.values:
            break
    else:
        raise RuntimeError(f"ONNX Runtime takes no node of graph {seed}")
    # A value that is read twice must survive whatever fuses around it.
    outputs = [*g.outputs, x, *([g.pick(*g.values)] if g.chance(0.25) else [])]
    g.outputs = list({it.name: it for it in outputs if it.name not in g.inputs}.values())
    return g


def feeds(g: Graph, names: list[str]) -> Iterator[Feed]:
    """Ordinary and extreme values; then sizes of 0 and 1, at which the graph may be ill formed."""
    for sizes in SIZES:
        yield from (g.feed(sizes, names, is_extreme) for is_extreme in (False, True, True))
    for small in ([1], [0], [0, 1, 2], [1, 2, 3], [0, 1, 4]):
        yield g.feed({name: g.pick(*small, size, size) for name, size in SIZES[0].items()}, names)


def attempt(run: Callable[..., Any], *arguments: Any) -> Results:
    try:
        results = run(*arguments)
    except Exception as error:  # noqa: BLE001 (each interpreter has errors of its own)
        return error
    return [np.asarray(it) for it in (results.values() if isinstance(results, dict) else results)]


def noise(g: Graph, model: onnx.ModelProto, feed: Feed) -> list[Array]:
    """Each output at several inputs that are moved by a few roundings, stacked."""

    def moved(array: Array) -> Array:
        factors = 1 + 1e-6 * g.numbers.standard_normal(array.shape)
        return np.asarray(array * factors, array.dtype) if array.dtype.kind == "f" else array

    runs = peer.run(model, feed, *({name: moved(it) for name, it in feed.items()} for _ in range(8)))
    return [np.array(arrays, float) for arrays in zip(*runs, strict=True)]


def difference(g: Graph, ours: Results, theirs: Results, nearby: list[Array] | None = None) -> str | None:
    if isinstance(theirs, Exception):
        return None if isinstance(ours, Exception) else f"it ran, but is ill formed: {str(theirs)[-150:]}"
    if isinstance(ours, Exception):
        return f"it was refused: {ours}"
    # A fusion may move a rounding around a sum, as long as nothing is decided by it.
    has_sums = any(node.op_type in SUMS for node in g.nodes)
    for index, (output, got, wanted) in enumerate(zip(g.outputs, ours, theirs, strict=True)):
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            return f"{output.name} is {got.dtype}{list(got.shape)}, not {wanted.dtype}{list(wanted.shape)}"
        is_right = (got == wanted) | (np.isnan(got) & np.isnan(wanted))
        if any(node.op_type == "MaxPool" for node in g.nodes):
            # ONNX Runtime starts each window at the lowest finite float.
            is_right |= (got == -np.inf) & (wanted == np.finfo(np.float32).min)
        if (has_sums or not output.is_exact) and wanted.dtype.kind == "f":
            others = nearby[index] if nearby else wanted[None]
            bound = 2e-5 * abs(wanted) + 1e-5 + 4 * np.nan_to_num(np.ptp(others, axis=0), nan=0.0)
            is_right |= np.isfinite(wanted) & (abs(got - wanted) <= bound)
            # An infinity times a sum that is 0 but for its rounding.
            is_right |= np.isinf(got) & np.isnan(wanted) & (others == got).any(axis=0)
        if not is_right.all():
            at = tuple(np.argwhere(~is_right)[0].tolist())
            return f"{output.name}{list(at)} is {got[at]}, not {wanted[at]}"
    return None


def has_subnormal_weight(model: onnx.ModelProto, feed: Feed) -> bool:
    """Attention takes such a weight for 0."""
    names = [node.output[0] for node in model.graph.node if node.op_type == "Softmax"]
    weights = attempt(lambda: ReferenceEvaluator(model).run(names, feed))
    return isinstance(weights, list) and any(((it > 0) & (it < np.finfo(np.float32).tiny)).any() for it in weights)


def judge(g: Graph, model: onnx.ModelProto, feed: Feed, ours: Results) -> tuple[str, str]:
    """The outcome of a call, and what differs."""
    theirs = attempt(lambda: peer.run(model, feed)[0])
    if isinstance(theirs, CrashError):
        return "undecided, since ONNX Runtime crashed", ""
    fault = difference(g, ours, theirs)
    if fault and isinstance(ours, list) and isinstance(theirs, list):
        fault = difference(g, ours, theirs, noise(g, model, feed))
    if fault is None:
        return ("right" if isinstance(ours, list) else "refused, as ill formed"), ""
    if isinstance(ours, list) and isinstance(theirs, Exception) and re.search("|".join(NARROWER), str(theirs)):
        return "run, though ONNX Runtime lacks the case", ""
    if isinstance(ours, Exception) and re.search("|".join(REFUSALS), str(ours)):
        return "refused, as the manual says", ""
    reference = attempt(lambda: ReferenceEvaluator(model).run(None, feed))
    if difference(g, ours, reference) is None:
        return "as the reference has it, unlike ONNX Runtime", ""
    if isinstance(ours, list) and isinstance(theirs, list) and has_subnormal_weight(model, feed):
        ours, theirs = ([np.where(np.isinf(it), it * 0, it) for it in side] for side in (ours, theirs))
        if difference(g, ours, theirs) is None:
            return "NaN for an infinity whose weight is subnormal", ""
    return "WRONG", fault


def check(command: str, seeds: range, folder: Path) -> Iterator[str]:
    """The outcome of each call of some graphs."""
    name, spec, drawn = f"drawn{seeds.start}", "", {}
    for seed in seeds:
        g = draw(seed)
        model = g.model()
        onnx.save(model, folder / f"{seed}.onnx")
        dims = sorted({dim.dim_param for it in model.graph.input for dim in it.type.tensor_type.shape.dim} - {""})
        entry = f"[model.m{seed}]\nonnx = '{seed}.onnx'\n" + "".join(f"bounds.{it} = '0~{LONGEST}'\n" for it in dims)
        entry += "".join(f"gears.{it} = {SIZES[0][it]}\n" for it in dims if seed % 2)
        (folder / "one.toml").write_text(entry)
        done = subprocess.run([command, "check", "one.toml"], cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode:
            print(f"graph {seed}: {done.stderr.splitlines()[0]}")
            yield "graphs refused at build time" if done.returncode == 1 else "WRONG"
        else:
            spec, drawn[seed] = spec + entry, (g, model)
    (folder / f"{name}.toml").write_text(spec)
    subprocess.run([command, "build", f"{name}.toml", "--out", name], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    sys.path.insert(0, str(folder / name))
    ours = importlib.import_module(name).Session()
    for seed, (g, model) in drawn.items():
        for feed in feeds(g, [it.name for it in model.graph.input]):
            outcome, fault = judge(g, model, feed, attempt(ours.run, f"m{seed}", feed))
            if fault:
                print(f"graph {seed}, {outcome}, at {[list(it.shape) for it in feed.values()]}: {fault}", flush=True)
            yield outcome


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gearsmith", help="the command")
    parser.add_argument("count", type=int, help="how many graphs to draw")
    parser.add_argument("--first", type=int, default=0, help="the seed of the first")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the graphs and their libraries")
    arguments, tally = parser.parse_args(), Counter[str]()
    command, end = str(Path(shutil.which(arguments.gearsmith) or "").resolve()), arguments.first + arguments.count
    with tempfile.TemporaryDirectory() as temporary, warnings.catch_warnings(action="ignore"):
        folder = (arguments.keep or Path(temporary)).resolve()
        folder.mkdir(exist_ok=True)
        for first in range(arguments.first, end, BATCH):
            tally.update(check(command, range(first, min(first + BATCH, end)), folder))
    print(f"The calls of {arguments.count} graphs:", *(f"{n:7} {it}" for it, n in tally.most_common()), sep="\n")
    return int("WRONG" in tally or "right" not in tally)


if __name__ == "__main__":
    sys.exit(main())
