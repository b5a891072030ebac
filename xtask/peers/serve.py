"""Runs one peer for `cargo xtask bench`: `serve.py LIBRARY THREADS`.

It first prints `{"version": …}`, and then answers each line of JSON with one:

    {"prepare": {operator, parameters, dtype, folder, inputs: {name: shape}, weights, outputs: [name], shape}}  ->  {}
    {"turn": null}  ->  {"whole": microseconds, "empty": microseconds}

Tensors are files of f32 in the folder, under their names. Any answer may be `{"error": message}` instead.
"""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import cap
import timing
from protocol import EMPTY, Case, Form, Peer


def load(library: str, threads: int) -> Peer:
    """Imports only what this library needs, so that each can be missing on its own."""
    if library == "ONNX Runtime":
        from with_onnxruntime import OnnxRuntime

        return OnnxRuntime(threads)
    if library == "OpenVINO":
        from with_openvino import OpenVino

        return OpenVino(threads)
    from with_torch import Torch

    return Torch(threads, compiled=library == "torch.compile")


def prepare(peer: Peer, request: dict[str, Any]) -> Form:
    """Finds the peer's fastest form of a case, and writes that form's outputs."""

    def trial(form: Form) -> float:
        form.run()
        best = min(timing.turn(form.run) for _ in range(3))
        timing.wait_until_idle()
        return best

    folder = Path(request["folder"])
    inputs = {name: np.fromfile(folder / name, np.float32).reshape(shape) for name, shape in request["inputs"].items()}
    weights = (*request["weights"], *(name for name in ("gamma", "beta") if name in inputs))
    operator, outputs = request["operator"], request["outputs"]
    case = Case(operator, request["dtype"], inputs, outputs, request["shape"], weights, request["parameters"])
    form = min(peer.forms(case), key=trial)
    for name, result in zip(case.outputs, form.results(), strict=True):
        result.tofile(folder / name)
    return form


def answers(peer: Peer) -> Iterator[dict[str, object]]:
    form = empty = next(peer.forms(EMPTY))
    empty.run()
    yield {"version": peer.version}
    for request in map(json.loads, sys.stdin):
        if "prepare" in request:
            form = prepare(peer, request["prepare"])
            yield {}
        else:
            whole = timing.turn(form.run)
            timing.wait_until_idle()
            yield {"whole": whole, "empty": timing.turn(empty.run)}


def main() -> None:
    cap.like_gearsmith()
    # Libraries and compilers print, so the answers get the real standard output to themselves.
    with os.fdopen(os.dup(1), "w", buffering=1) as channel:
        os.dup2(2, 1)
        try:
            for answer in answers(load(sys.argv[1], int(sys.argv[2]))):
                timing.wait_until_idle()
                print(json.dumps(answer), file=channel)
        except Exception as error:  # noqa: BLE001 - whatever it is, the other side reports it
            print(json.dumps({"error": f"{type(error).__name__}: {error}"}), file=channel)


if __name__ == "__main__":
    main()
