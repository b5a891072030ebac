"""Times models at low precision beside the peers: `bench_precision.py GEARSMITH FOLDER [PATTERN]`.

GEARSMITH is the command, and FOLDER keeps the models of `export.py`. An error is ‖err‖/‖ref‖ of the first output on
the inputs of `samples.py`, against the f32 model in ONNX Runtime. Given the f32 file, OpenVINO computes in bf16 where
the CPU has that.
"""

import re
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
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
CASES: list[tuple[str, list[tuple[int, ...]], str]] = [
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


def errors(ours: Callable[[models.Inputs], Any], plain: Path, theirs: Path, names: list[str]) -> list[float]:
    """Ours, ONNX Runtime's and OpenVINO's."""
    import onnxruntime as ort

    from with_openvino import OpenVino

    inputs = samples.images(16, 1) if "image" in names else samples.sentences(plain.with_name("tokenizer.json"), names)
    reference, onnx_runtime = ort.InferenceSession(plain), ort.InferenceSession(theirs)
    peer = OpenVino(1, may_round=theirs == plain)
    openvino = peer.core.compile_model(theirs, "CPU", peer.config)
    runs: list[Callable[[models.Inputs], Any]] = [
        lambda each: reference.run(None, each)[0],
        lambda each: next(iter(ours(each).values())),
        lambda each: onnx_runtime.run(None, each)[0],
        lambda each: openvino(each)[0],
    ]
    wanted, *got = (np.concatenate([np.array(run(each)).ravel() for each in inputs]) for run in runs)
    return [models.relative_error(each, wanted) for each in got]


def files(kept: Path, index: int) -> tuple[Path, Path]:
    """The model of a case in f32, and the file that the peers run."""
    name, _, option = CASES[index]
    has_int8 = f"{name}_int8" in export.MODELS and "precision_mode" not in option
    return export.fetch(kept, name), export.fetch(kept, f"{name}_int8" if has_int8 else name)


def entries(kept: Path, index: int) -> str:
    (name, shapes, option), (plain, theirs) = CASES[index], files(kept, index)
    gears = [models.dims(name, sizes) for sizes in shapes]
    ours = models.entry(f"ours{index}", plain if option else theirs, gears, f"options = {{ {option} }}")
    return ours + models.entry(f"plain{index}", plain, gears)


def case(sessions: list[Any], kept: Path, index: int) -> list[float]:
    """Prints its rows, and returns its ratios on one thread and on two, in turn."""
    (name, shapes, option), (plain, theirs) = CASES[index], files(kept, index)
    ratios = []
    for sizes in shapes:
        # On plain AVX2 our time depends on how large the activations are, so images are real ones.
        inputs, cells = samples.images(1, 2)[0] if shapes == IMAGE else models.INPUTS[name][0](*sizes), []
        for threads, session in enumerate(sessions, 1):
            calls = [session.bind(f"{entry}{index}", inputs).replay for entry in ("ours", "plain")]
            openvino = with_openvino(theirs, inputs, threads, may_round=theirs == plain)
            ours, in_f32, *peers = race([*calls, with_onnx_runtime(theirs, inputs, threads), openvino])
            gain, *over = (statistics.median(map(float.__truediv__, times, ours)) for times in (in_f32, *peers))
            times = " / ".join(f"{statistics.median(times):.1f}" for times in (ours, *peers))
            ratios.append(min(over))
            cells.append(f"{times} | {min(over):.2f}× | {gain:.2f}×")
        error = (
            " / ".join(f"{it:.1e}" for it in errors(partial(session.run, f"ours{index}"), plain, theirs, list(inputs)))
            if sizes == shapes[0]
            else ""
        )
        print(
            f"| {name} {'×'.join(map(str, sizes))} | {option or 'published'} | {' | '.join(cells)} | {error} |",
            flush=True,
        )
    return ratios


def main() -> None:
    command, kept, *pattern = sys.argv[1:]
    cap.like_gearsmith()
    columns = "ms: ours / ONNX Runtime / OpenVINO | Over the faster | Over our f32"
    print(f"| Model | Precision | 1 thread, {columns} | 2 threads, {columns} | Errors |\n|---|---{'|--:' * 7}|")
    wanted = [at for at, it in enumerate(CASES) if re.search("".join(pattern), f"{it[0]} {it[2] or 'published'}")]
    published = []
    with tempfile.TemporaryDirectory() as temporary:
        library = models.build(command, Path(temporary), "cases", "".join(entries(Path(kept), at) for at in wanted))
        sessions = [library.Session(threads=threads) for threads in (1, 2)]
        for index in wanted:
            ratios = case(sessions, Path(kept), index)
            published += [] if CASES[index][2] else ratios
    for threads, ratios in ((1, published[::2]), (2, published[1::2])) if published else ():
        print(
            f"\nPublished, {threads} thread(s): mean {statistics.geometric_mean(ratios):.2f}×, least {min(ratios):.2f}×"
        )


if __name__ == "__main__":
    main()
