"""Checks MiniLM and ResNet-18 on a GPU against the CPU, and times them beside `torch.compile` with CUDA graphs.

`models_on_gpu.py build GEARSMITH FOLDER OUT` builds their libraries, from the models that `export.py` keeps in FOLDER.
`models_on_gpu.py run OUT [DEVICE_ID]` needs only those, NumPy and PyTorch, whose cuBLASLt and cuDNN it uses.
"""

import importlib
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import models

#: The sizes of each gear, and how many times PyTorch's speed it is to have.
CASES: dict[str, dict[tuple[int, ...], float]] = {
    "minilm": {(1, 128): 1.2, (32, 128): 1.0},
    "resnet18": {(1, 224, 224): 1.2, (32, 224, 224): 1.0},
}
BOUNDS = {"exact": 1e-4, "half": 1e-2}
TURNS, CALLS = 15, 50


def build(command: str, kept: Path, out: Path) -> None:
    import export

    for name, cases in CASES.items():
        path, gears = export.fetch(kept, name), [models.dims(name, sizes) for sizes in cases]
        spec = "options = { cuda_arch = 'sm_90', on_miss = 'error' }\n" + models.entry("exact", path, gears)
        spec += models.entry("half", path, gears, "precision_mode = 'enforce_fp16'")
        models.build(command, out, name, spec, "--backend=cpu,cuda")


def matches_the_cpu(library: Any, device: int, inputs: models.Inputs) -> bool:
    (reference,) = library.Session(options={"device": "cpu"}).run("exact", inputs).values()
    session, matches = library.Session(options={"device_id": device}), True
    for entry, bound in BOUNDS.items():
        (ours,) = session.run(entry, inputs).values()
        error = models.relative_error(ours, reference)
        print(f"{library.__name__} {reference.shape}, {entry}: off the CPU by {error:.1e}, of {bound:.0e} at most")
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


def run(out: Path, device: int) -> bool:
    import torch

    torch.cuda.set_device(device)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    matches, table = True, "\n| f16, µs | Ours | torch.compile | Ratio | Target | |\n|---|--:|--:|--:|--:|---|"
    for name, cases in CASES.items():
        sys.path.insert(0, str(out / name))
        library = importlib.import_module(name)
        for sizes, target in cases.items():
            inputs = models.INPUTS[name][0](*sizes, padded=True)
            matches &= matches_the_cpu(library, device, inputs)
            tensors = {key: torch.from_numpy(array).cuda() for key, array in inputs.items()}
            binding = library.Session(options={"device_id": device}).bind("half", tensors)
            calls = [binding.replay, peer(name, list(tensors.values()))]
            turns = [list(map(microseconds, calls)) for _ in range(TURNS)]
            ours, theirs = map(statistics.median, zip(*turns, strict=True))
            verdict = f"{theirs / ours:.2f}× | {target}× | {'Met' if theirs / ours >= target else 'Missed'}"
            table += f"\n| {name} {'×'.join(map(str, sizes))} | {ours:.0f} | {theirs:.0f} | {verdict} |"
    print(table)
    return matches


def main() -> None:
    match sys.argv[1:]:
        case ["build", command, kept, out]:
            build(command, Path(kept), Path(out))
        case ["run", out, *device]:
            sys.exit(0 if run(Path(out), int(device[0]) if device else 0) else "a model does not match the CPU")
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
