"""Times whole models beside ONNX Runtime and OpenVINO: `bench_models.py GEARSMITH FOLDER [THREADS… | start | others]`.

GEARSMITH is the command, and FOLDER keeps the models of `export.py`. All take turns in this one process.
`others` are more models, with no gears and through Python's `run`.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import cap
import export
import models
import timing

TURNS = 15
CASES: dict[str, list[tuple[int, ...]]] = {
    "minilm": [(1, 16), (1, 128), (8, 128), (1, 512)],
    "flan_t5_encoder": [(1, 64)],
    "resnet18": [(1, 224, 224)],
}
#: The input of each, and its shape.
OTHERS = {
    "mobilenet_v3": ("image", (1, 3, 224, 224)),
    "efficientnet_b0": ("image", (1, 3, 224, 224)),
    "resnet50": ("image", (1, 3, 224, 224)),
    "ocr_detection": ("x", (1, 3, 320, 960)),
    "ocr_recognition": ("x", (1, 3, 48, 320)),
}

#: Loads a library or a model, gets a first result, and prints the milliseconds and the peak memory in KiB.
START = """
import sys, time
sys.path[:0] = {paths}
import models
inputs = models.minilm(1, 16)
{before}
start = time.perf_counter()
{first}
print((time.perf_counter() - start) * 1e3, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def with_onnx_runtime(path: Path, inputs: models.Inputs, threads: int) -> Callable[[], object]:
    import onnxruntime as ort

    ort.disable_telemetry_events()
    ort.set_default_logger_severity(3)
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(str(path), options)
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    for output, array in zip(session.get_outputs(), session.run(None, inputs), strict=True):
        binding.bind_ortvalue_output(output.name, ort.OrtValue.ortvalue_from_shape_and_type(array.shape, array.dtype))
    return partial(session.run_with_iobinding, binding)


def with_openvino(path: Path, inputs: models.Inputs, threads: int, may_round: bool = False) -> Callable[[], object]:
    from with_openvino import OpenVino

    peer = OpenVino(threads, may_round)
    model = peer.core.read_model(path)
    model.reshape({name: array.shape for name, array in inputs.items()})
    request = peer.core.compile_model(model, "CPU", peer.config).create_infer_request()
    for name, array in inputs.items():
        request.get_tensor(name).data[...] = array
    return partial(request.infer, share_outputs=True)


def race(calls: list[Callable[[], object]]) -> list[list[float]]:
    """The milliseconds of each call in each turn."""

    def turn(call: Callable[[], object]) -> float:
        timing.wait_until_idle()
        return timing.turn(call) / 1e3

    return [list(times) for times in zip(*([turn(call) for call in calls] for _ in range(TURNS)), strict=True)]


def table(libraries: dict[str, Any], folder: Path, threads: int) -> None:
    print(
        f"\n| {threads} thread(s), ms | Ours | ONNX Runtime | OpenVINO | Ratio | Fallback ÷ gear |\n|---{'|--:' * 5}|"
    )
    ratios = []
    for name, sizes in ((name, sizes) for name, shapes in CASES.items() for sizes in shapes):
        path, inputs = export.fetch(folder, name), models.INPUTS[name][0](*sizes)
        session = libraries[name].Session(threads=threads)
        replay = session.bind("geared", inputs).replay
        planned = [partial(session.run, entry, inputs) for entry in ("geared", "open")]
        peers = [peer(path, inputs, threads) for peer in (with_onnx_runtime, with_openvino)]
        ours, *theirs, gear, fallback = race([replay, *peers, *planned])
        ratios.append(min(statistics.median(map(float.__truediv__, times, ours)) for times in theirs))
        times = " | ".join(f"{statistics.median(times):.1f}" for times in (ours, *theirs))
        slower = statistics.median(map(float.__truediv__, fallback, gear))
        print(f"| {name} {'×'.join(map(str, sizes))} | {times} | {ratios[-1]:.2f}× | {slower:.2f} |", flush=True)
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}×, least {min(ratios):.2f}×")


def others(command: str, kept: Path, folder: Path) -> None:
    import onnxruntime as ort

    from bench_published import INPUTS

    random = np.random.default_rng(0)
    feeds = {name: {key: random.standard_normal(shape, np.float32)} for name, (key, shape) in OTHERS.items()}
    feeds["silero"] = INPUTS["silero"]
    spec = "".join(models.entry(name, export.fetch(kept, name), []) for name in feeds)
    library, ratios = models.build(command, folder, "others", spec), dict[int, list[float]]({1: [], 2: []})
    print(f"| Model, ms | Error {'| Ours | ONNX Runtime | OpenVINO | Ratio ' * 2}|\n|---{'|--:' * 9}|")
    for name, inputs in feeds.items():
        path, cells = export.fetch(kept, name), []
        reference = ort.InferenceSession(path).run(None, inputs)[0]
        error = models.relative_error(next(iter(library.Session().run(name, inputs).values())), reference)
        for threads, own in ratios.items():
            # OpenVINO cannot read Silero's branches.
            peers = [with_onnx_runtime, with_openvino][: 1 if name == "silero" else 2]
            run = partial(library.Session(threads=threads).run, name, inputs)
            ours, *theirs = race([run, *(peer(path, inputs, threads) for peer in peers)])
            own.append(min(statistics.median(map(float.__truediv__, times, ours)) for times in theirs))
            times = [f"{statistics.median(times):.3g}" for times in (ours, *theirs)]
            cells += [*times, *[""] * (3 - len(times)), f"{own[-1]:.2f}×"]
        print(f"| {name} | {error:.0e} | {' | '.join(cells)} |", flush=True)
    for threads, own in ratios.items():
        print(f"\n{threads} thread(s): geometric mean {statistics.geometric_mean(own):.2f}×, least {min(own):.2f}×")


def start(command: str, model: Path, folder: Path) -> None:
    """What it takes to build MiniLM from an empty cache, and to get a first result."""
    for count in (8, 80):
        name, lengths = f"gears{count}", range(16, 513, 16) if count == 8 else range(8, 513, 8)
        gears = [models.dims("minilm", (batch, length)) for batch in (1, 8) for length in lengths[: count // 2]]
        os.environ["GEARSMITH_CACHE"], began = str(folder / f"cache{count}"), time.perf_counter()
        models.build(command, folder, name, models.entry("model", model, gears))
        size = (folder / name / f"lib{name}.so").stat().st_size
        print(f"{count} gears: {time.perf_counter() - began:.0f} s, {size / 1e6:.2f} MB")
    for peer, before, first in (
        ("Gearsmith", "", "import gears8; gears8.Session().run('model', inputs)"),
        ("ONNX Runtime", "import onnxruntime", f"onnxruntime.InferenceSession({str(model)!r}).run(None, inputs)"),
    ):
        program = START.format(paths=[str(Path(__file__).parent), str(folder / "gears8")], before=before, first=first)
        runs = [subprocess.check_output([sys.executable, "-c", program]).split() for _ in range(9)]
        first_result, peak = (statistics.median(map(float, column)) for column in zip(*runs, strict=True))
        print(f"{peer}: first result after {first_result:.0f} ms, peak memory {peak / 1024:.0f} MiB")


def main() -> None:
    command, kept, *wanted = sys.argv[1:]
    cap.like_gearsmith()
    with tempfile.TemporaryDirectory() as temporary:
        if wanted == ["start"]:
            return start(command, export.fetch(Path(kept), "minilm"), Path(temporary))
        if wanted == ["others"]:
            return others(command, Path(kept), Path(temporary))
        libraries = {}
        for name, shapes in CASES.items():
            path, gears = export.fetch(Path(kept), name), [models.dims(name, sizes) for sizes in shapes]
            spec = models.entry("geared", path, gears) + models.entry("open", path, [])
            libraries[name] = models.build(command, Path(temporary), name, spec)
        for threads in wanted or ["1", "2"]:
            table(libraries, Path(kept), int(threads))


if __name__ == "__main__":
    main()
