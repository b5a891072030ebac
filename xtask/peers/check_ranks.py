"""Checks two ranks of a sharded feed-forward layer against the whole in ONNX Runtime: `check_ranks.py GEARSMITH`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

import models

RANKS, WIDTH, HIDDEN = 2, 64, 256

#: What each rank runs, as a user would write it.
RANK = """
import importlib, os, sys
import numpy as np
name = f"shard{os.environ['OMPI_COMM_WORLD_RANK']}"
sys.path.insert(0, name)
session = importlib.import_module(name).Session(threads=1)
np.savez(name, **{key: session.run("layer", {"x": x})["y"] for key, x in np.load("inputs.npz").items()})
"""


def layer(own: slice, last: onnx.NodeProto) -> onnx.ModelProto:
    random = np.random.default_rng(0)
    up, down, bias = (random.standard_normal(it, np.float32) for it in ((WIDTH, HIDDEN), (HIDDEN, WIDTH), (WIDTH,)))
    weights = [numpy_helper.from_array(*it) for it in ((up[:, own], "up"), (down[own], "down"), (bias, "bias"))]
    nodes = [
        helper.make_node("MatMul", ["x", "up"], ["hidden"]),
        helper.make_node("Relu", ["hidden"], ["active"]),
        helper.make_node("MatMul", ["active", "down"], ["part"]),
        last,
        helper.make_node("Add", ["sum", "bias"], ["y"]),
    ]
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows", WIDTH]) for name in "xy")
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(helper.make_graph(nodes, "layer", [x], [y], weights), opset_imports=opsets, ir_version=8)


def main() -> None:
    ort.disable_telemetry_events()
    whole = ort.InferenceSession(
        layer(slice(None), helper.make_node("Identity", ["part"], ["sum"])).SerializeToString()
    )
    random = np.random.default_rng(1)
    inputs: models.Inputs = {str(rows): random.standard_normal((rows, WIDTH), np.float32) for rows in (1, 300)}
    with tempfile.TemporaryDirectory() as temporary:
        folder, total = Path(temporary), helper.make_node("AllReduce", ["part"], ["sum"], domain="com.microsoft")
        for rank in range(RANKS):
            path = folder / f"shard{rank}.onnx"
            onnx.save(layer(slice(rank, None, RANKS), total), path)
            models.build(sys.argv[1], folder, path.stem, models.entry("layer", path, [{"rows": 1}]), "--mpi")
        np.savez(folder / "inputs.npz", **inputs)
        as_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
        command = ["mpirun", "--oversubscribe", "-n", str(RANKS), sys.executable, "-c", RANK]
        subprocess.run(command, cwd=folder, env={**os.environ, **as_root}, check=True)
        for rank, (rows, x) in ((rank, item) for rank in range(RANKS) for item in inputs.items()):
            error = models.relative_error(np.load(folder / f"shard{rank}.npz")[rows], whole.run(None, {"x": x})[0])
            print(f"rank {rank}, {rows} row(s): off by {error:.1e}")
            assert error < 1e-5


if __name__ == "__main__":
    main()
