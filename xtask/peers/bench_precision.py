"""Times models at low precision beside the peers: `bench_precision.py GEARSMITH FOLDER [PATTERN]`.

GEARSMITH is the command, and FOLDER keeps the models of `export.py`. An error is ‖err‖/‖ref‖ of the first output on
the inputs of `samples.py`, against the f32 model in ONNX Runtime.
"""

import re
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import cap
import export
import models
import samples
from bench_models import race, with_onnx_runtime, with_openvino

MINILM: list[tuple[int, ...]] = [(1, 16), (1, 128), (8, 128), (1, 512)]
IMAGE: list[tuple[int, ...]] = [(1, 224, 224)]
#: The model in f32, its sizes, and our option. Without one, all run the model's file of int8.
CASES = [
    ("minilm", MINILM, ""),
    ("distilbert", [(1, 128)], ""),
    ("resnet18", IMAGE, ""),
    ("mobilenet_v2", IMAGE, ""),
    ("minilm", MINILM, "quantize = 'int8'"),
    ("minilm", [(1, 128)], "quantize = 'int4'"),
    ("flan_t5_encoder", [(1, 64)], "quantize = 'int8'"),
    ("resnet18", IMAGE, "quantize = 'int8'"),
    ("minilm", MINILM, "precision_mode = 'enforce_fp16'"),
    ("flan_t5_encoder", [(1, 64)], "precision_mode = 'enforce_fp16'"),
    ("resnet18", IMAGE, "precision_mode = 'enforce_fp16'"),
]


def errors(session: Any, plain: Path, theirs: Path, names: list[str]) -> list[float]:
    """Ours, ONNX Runtime's and OpenVINO's."""
    import onnxruntime as ort

    from with_openvino import OpenVino

    inputs = samples.images(16, 1) if "image" in names else samples.sentences(plain.with_name("tokenizer.json"), names)
    reference, onnx_runtime, peer = ort.InferenceSession(plain), ort.InferenceSession(theirs), OpenVino(1)
    openvino = peer.core.compile_model(theirs, "CPU", peer.config)
    runs: list[Callable[[models.Inputs], Any]] = [
        lambda each: reference.run(None, each)[0],
        lambda each: next(iter(session.run("ours", each).values())),
        lambda each: onnx_runtime.run(None, each)[0],
        lambda each: openvino(each)[0],
    ]
    wanted, *got = (np.concatenate([np.array(run(each)).ravel() for each in inputs]) for run in runs)
    return [models.relative_error(each, wanted) for each in got]


def case(command: str, kept: Path, folder: Path, index: int) -> list[float]:
    """Prints its rows, and returns its ratios on one thread and on two, in turn."""
    name, shapes, option = CASES[index]
    plain, gears = export.fetch(kept, name), [models.dims(name, sizes) for sizes in shapes]
    has_int8 = f"{name}_int8" in export.MODELS and "precision_mode" not in option
    theirs = export.fetch(kept, f"{name}_int8") if has_int8 else plain
    spec = models.entry("ours", plain if option else theirs, gears, f"options = {{ {option} }}")
    library = models.build(command, folder, f"case{index}", spec + models.entry("plain", plain, gears))
    ratios = []
    for sizes in shapes:
        inputs, cells = models.INPUTS[name][0](*sizes), []
        for threads in (1, 2):
            session = library.Session(threads=threads)
            calls = [session.bind(entry, inputs).replay for entry in ("ours", "plain")]
            ours, in_f32, *peers = race(calls + [it(theirs, inputs, threads) for it in (with_onnx_runtime, with_openvino)])
            gain, *over = (statistics.median(map(float.__truediv__, times, ours)) for times in (in_f32, *peers))
            times = " / ".join(f"{statistics.median(times):.1f}" for times in (ours, *peers))
            ratios.append(min(over))
            cells.append(f"{times} | {min(over):.2f}× | {gain:.2f}×")
        error = " / ".join(f"{it:.1e}" for it in errors(session, plain, theirs, list(inputs))) if sizes == shapes[0] else ""
        print(f"| {name} {'×'.join(map(str, sizes))} | {option or 'published'} | {' | '.join(cells)} | {error} |", flush=True)
    return ratios


def main() -> None:
    command, kept, *pattern = sys.argv[1:]
    cap.like_gearsmith()
    columns = "ms: ours / ONNX Runtime / OpenVINO | Over the faster | Over our f32"
    print(f"| Model | Precision | 1 thread, {columns} | 2 threads, {columns} | Errors |\n|---|---{'|--:' * 7}|")
    published = []
    with tempfile.TemporaryDirectory() as temporary:
        for index, (name, _, option) in enumerate(CASES):
            if re.search("".join(pattern), f"{name} {option or 'published'}"):
                ratios = case(command, Path(kept), Path(temporary), index)
                published += [] if option else ratios
    for threads, ratios in ((1, published[::2]), (2, published[1::2])) if published else ():
        print(f"\nPublished, {threads} thread(s): mean {statistics.geometric_mean(ratios):.2f}×, least {min(ratios):.2f}×")


if __name__ == "__main__":
    main()
