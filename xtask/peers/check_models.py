"""Checks whole models against ONNX Runtime: `check_models.py GEARSMITH FOLDER [NAME…]`.

GEARSMITH is the command, and FOLDER keeps the models of `export.py`.
"""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

import export
import models

BOUND = 1e-4

#: The shapes that are gears, and some that are not.
SHAPES: dict[str, tuple[list[tuple[int, ...]], list[tuple[int, ...]]]] = {
    "minilm": ([(1, 16), (8, 128)], [(1, 1), (3, 77), (2, 512)]),
    "flan_t5_encoder": ([(1, 64), (4, 32)], [(1, 1), (3, 200)]),
    "resnet18": ([(1, 224, 224), (2, 64, 96)], [(1, 33, 47), (3, 130, 75)]),
    "distilgpt2": ([(1, 8, 0, 8), (2, 1, 31, 32)], [(1, 1, 300, 301), (3, 5, 9, 14), (2, 40, 0, 40)]),
}


def against_onnx_runtime(name: str, path: Path, session: Any) -> None:
    reference = ort.InferenceSession(str(path))
    names = [output.name for output in reference.get_outputs()]
    for kind, shapes in zip(("gear", "fallback"), SHAPES[name], strict=True):
        for sizes in shapes:
            inputs = models.INPUTS[name][0](*sizes, padded=True)
            ours, theirs = session.run("exact", inputs), reference.run(None, inputs)
            error = max(models.relative_error(ours[name], value) for name, value in zip(names, theirs, strict=True))
            print(f"{name} {'×'.join(map(str, sizes))}, {kind}: the worst output is off by {error:.1e}")
            assert error <= BOUND


def in_half_precision(session: Any) -> None:
    inputs = models.minilm(8, 128, padded=True)
    exact, half = (session.run(entry, inputs)["last_hidden_state"].reshape(-1, 384) for entry in ("exact", "half"))
    cosine = ((exact * half).sum(1) / np.linalg.norm(exact, axis=1) / np.linalg.norm(half, axis=1)).min()
    print(f"minilm under enforce_fp16: the least cosine similarity of a token is {cosine:.6f}")
    assert np.isfinite(half).all() and 0.999 < cosine < 1


def on_many_threads(library: Any) -> None:
    calls = [models.minilm(1 + index % 3, [16, 5, 128, 40, 77][index % 5], padded=True) for index in range(24)]
    alone, shared = library.Session(threads=1), library.Session(threads=4)
    with ThreadPoolExecutor(8) as pool:
        for inputs, outputs in zip(calls, pool.map(lambda inputs: shared.run("exact", inputs), calls), strict=True):
            assert outputs["last_hidden_state"].tobytes() == alone.run("exact", inputs)["last_hidden_state"].tobytes()
    print("minilm: eight threads on one session get the same bits as one")


def main() -> None:
    command, folder, *names = sys.argv[1:]
    ort.disable_telemetry_events()
    for name in names or SHAPES:
        path, gears = export.fetch(Path(folder), name), [models.dims(name, sizes) for sizes in SHAPES[name][0]]
        spec = models.entry("exact", path, gears)
        if name == "minilm":
            spec += models.entry("half", path, gears, "precision_mode = 'enforce_fp16'\non_miss = 'error'")
        with tempfile.TemporaryDirectory() as temporary:
            library = models.build(command, Path(temporary), name, spec)
            against_onnx_runtime(name, path, library.Session())
            if name == "minilm":
                in_half_precision(library.Session())
                on_many_threads(library)


if __name__ == "__main__":
    main()
