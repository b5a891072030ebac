"""Checks MiniLM and ResNet-18 on a GPU against the CPU, and times them beside `torch.compile` with CUDA graphs.

`models_on_gpu.py build GEARSMITH FOLDER` builds their libraries here, from the models that `export.py` keeps in FOLDER.
`models_on_gpu.py check|time DEVICE_ID` needs only those, the command, NumPy and PyTorch.

The weights are too large to carry, so each large one is drawn anew where it runs, with the real one's mean and spread.
"""

import importlib
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import models

#: The sizes of each gear, and how many times PyTorch's speed it is to have.
CASES: dict[str, dict[tuple[int, ...], float]] = {
    "minilm": {(1, 128): 1.2, (32, 128): 1.0},
    "resnet18": {(1, 224, 224): 1.2, (32, 224, 224): 1.0},
}
BOUNDS = {"exact": 1e-4, "half": 1e-2}
TURNS, CALLS = 15, 50
LARGE_BYTES = 1 << 14


def leave_out_weights(source: Path, name: str) -> None:
    """Writes `NAME.onnx`, whose large weights are to be in `NAME.data`, and `NAME.json`, which describes those."""
    import onnx

    model, draws, offset = onnx.load(source), [], 0
    for weight in model.graph.initializer:
        if (length := len(weight.raw_data)) >= LARGE_BYTES and weight.data_type == onnx.TensorProto.FLOAT:
            values = onnx.numpy_helper.to_array(weight)
            draws.append([float(values.mean()), float(values.std()), values.size])
            onnx.external_data_helper.set_external_data(weight, f"{name}.data", offset, length)
            weight.ClearField("raw_data")
            offset += length
    Path(f"{name}.onnx").write_bytes(model.SerializeToString())
    Path(f"{name}.json").write_text(json.dumps(draws))


def draw_weights(name: str) -> None:
    random, draws = np.random.default_rng(0), json.loads(Path(f"{name}.json").read_text())
    np.concatenate([random.normal(*draw).astype("<f4") for draw in draws]).tofile(f"{name}.data")


def build(command: str, kept: Path) -> None:
    import export

    for name, cases in CASES.items():
        leave_out_weights(export.fetch(kept, name), name)
        draw_weights(name)
        path, gears = Path(f"{name}.onnx"), [models.dims(name, sizes) for sizes in cases]
        spec = "options = { cuda_arch = 'sm_90', on_miss = 'error' }\n" + models.entry("exact", path, gears)
        spec += models.entry("half", path, gears, "precision_mode = 'enforce_fp16'")
        models.build(command, Path.cwd(), name, spec.replace(f"{Path.cwd()}/", ""), "--backend=cpu,cuda")
        for large in (f"{name}.data", f"{name}/{name}.weights", f"{name}/lib{name}.a"):
            Path(large).unlink()


def load(name: str) -> Any:
    if not Path(f"{name}/{name}.weights").exists():
        draw_weights(name)
        subprocess.run(["./gearsmith", "build", f"{name}.toml", "--out", name, "--weights-only"], check=True)
    sys.path.insert(0, name)
    return importlib.import_module(name)


def matches_the_cpu(name: str, device: int, sizes: tuple[int, ...]) -> bool:
    library, inputs = load(name), models.INPUTS[name][0](*sizes, padded=True)
    (reference,) = library.Session(options={"device": "cpu"}).run("exact", inputs).values()
    session, matches = library.Session(options={"device_id": device}), True
    for entry, bound in BOUNDS.items():
        (ours,) = session.run(entry, inputs).values()
        error = models.relative_error(ours, reference)
        print(f"{name} {reference.shape}, {entry}: off the CPU by {error:.1e}, of {bound:.0e} at most")
        matches &= error <= bound
    return matches


def peer(name: str, inputs: list[Any]) -> Callable[[], None]:
    """A replay that waits for its result, as ours does."""
    import torch

    import architectures

    model = (architectures.MiniLm() if name == "minilm" else architectures.resnet18()).half().cuda().eval()
    if name == "resnet18":
        model.to(memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]

    def forward(*inputs: Any) -> Any:
        return model(*(x.half() if x.is_floating_point() else x for x in inputs)).float()

    torch.compiler.reset()
    compiled, graph = torch.compile(forward, fullgraph=True, dynamic=False), torch.cuda.CUDAGraph()
    compiled(*inputs)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        held = [compiled, inputs, compiled(*inputs)]

    def replay(_held: object = held) -> None:
        graph.replay()
        torch.cuda.synchronize()

    return replay


def microseconds(call: Callable[[], object]) -> float:
    call()
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    return (time.perf_counter() - start) * 1e6 / CALLS


def print_times(device: int) -> None:
    import torch

    torch.cuda.set_device(device)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    print("| f16, µs | Ours | torch.compile | Ratio | Target | |\n|---|--:|--:|--:|--:|---|")
    for name, cases in CASES.items():
        session = load(name).Session(options={"device_id": device})
        for sizes, target in cases.items():
            inputs = models.INPUTS[name][0](*sizes, padded=True)
            tensors = {key: torch.from_numpy(array).cuda() for key, array in inputs.items()}
            calls = [session.bind("half", tensors).replay, peer(name, list(tensors.values()))]
            turns = [list(map(microseconds, calls)) for _ in range(TURNS)]
            ours, theirs = map(statistics.median, zip(*turns, strict=True))
            verdict = f"{theirs / ours:.2f}× | {target}× | {'Met' if theirs / ours >= target else 'Missed'}"
            print(f"| {name} {'×'.join(map(str, sizes))} | {ours:.0f} | {theirs:.0f} | {verdict} |")


def main() -> None:
    match sys.argv[1:]:
        case ["build", command, kept]:
            build(command, Path(kept))
        case ["check", device]:
            matches = [matches_the_cpu(name, int(device), sizes) for name, cases in CASES.items() for sizes in cases]
            sys.exit(0 if all(matches) else "a model does not match the CPU")
        case ["time", device]:
            print_times(int(device))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
