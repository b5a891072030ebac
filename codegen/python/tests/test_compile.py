"""`gearsmith.compile` and `build --wheel`, against ONNX Runtime."""

import base64
import csv
import hashlib
import io
import os
import re
import subprocess
import sys
import tempfile
import unittest
import zipfile
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
from huggingface_hub import hf_hub_download

import gearsmith
from gearsmith._command import command

GRAPH = """<ir_version: 10, opset_import: ["": 21]>
g (float[n, 8] x, int64[?] picks) => (float[n, 20] y, float[?, 8] z) { y = MatMul(x, w)  z = Gather(x, picks) }"""
FEED: dict[str, Any] = {"x": np.arange(24, dtype=np.float32).reshape(3, 8), "picks": [2, 0, 0]}


class Models(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory(prefix='it\'s a "folder" ')
        self.addCleanup(folder.cleanup)
        self.path = Path(folder.name, "tiny-1.onnx")
        self.save(0)

    def save(self, seed: int) -> None:
        """With its weight in a file of its own."""
        model, weight = onnx.parser.parse_model(GRAPH), np.random.default_rng(seed).random((8, 20), np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
        self.path.with_name("data").unlink(missing_ok=True)
        onnx.save(model, self.path, save_as_external_data=True, location="data", size_threshold=0)

    def agrees(self, ours: gearsmith.InferenceSession) -> None:
        theirs = ort.InferenceSession(self.path)
        for names in (None, ["z"], ["z", "y"]):
            for a, b in zip(ours.run(names, FEED), theirs.run(names, FEED), strict=True):
                np.testing.assert_allclose(a, b, 1e-6, strict=True)
        for side in ("get_inputs", "get_outputs"):
            described = [[(it.name, it.type, it.shape) for it in getattr(own, side)()] for own in (ours, theirs)]
            self.assertEqual(*described)

    def test_it_stands_in_for_a_session(self) -> None:
        session = gearsmith.compile(self.path, ort.SessionOptions(), ["CPUExecutionProvider"], [{}])
        self.agrees(session)
        self.assertRaisesRegex(RuntimeError, "has no output `q`", session.run, ["q"], FEED)
        self.agrees(gearsmith.compile(onnx.load(self.path).SerializeToString(), gears={"n": [1, "2~3"]}))

    def test_only_an_unchanged_model_is_taken_from_the_cache(self) -> None:
        first, second = gearsmith.compile(self.path), gearsmith.compile(self.path)
        self.assertIs(type(first), type(second))
        before = self.path.with_name("data").stat()
        with self.path.with_name("data").open("r+b") as data:
            data.write(np.float32(9).tobytes())
        os.utime(self.path.with_name("data"), ns=(before.st_atime_ns, before.st_mtime_ns))
        self.agrees(gearsmith.compile(self.path))

    def test_a_link_to_other_weights_is_followed(self) -> None:
        data = self.path.with_name("data")
        for seed in (1, 2):
            self.save(seed)
            data.rename(data.with_name(f"data{seed}"))
        for seed in (1, 2):
            data.unlink(missing_ok=True)
            data.symlink_to(f"data{seed}")
            self.agrees(gearsmith.compile(self.path))

    def test_errors_name_their_cause(self) -> None:
        refused = self.assertRaisesRegex
        refused(gearsmith.CompileError, "nowhere.onnx", gearsmith.compile, "nowhere.onnx")
        refused(gearsmith.CompileError, "no key `quantise`", gearsmith.compile, self.path, quantise="int8")
        with mock.patch.dict(os.environ, RUSTC="no-rustc", GEARSMITH_CACHE=str(self.path.with_name("cache"))):
            refused(gearsmith.CompileError, "install Rust from https://rustup.rs", gearsmith.compile, self.path)

    def test_a_wheel_installs_and_runs(self) -> None:
        folder = self.path.parent
        subprocess.run([command(), "build", "--model", self.path, "--wheel=1.2"], cwd=folder, check=True)
        [wheel] = (folder / "dist").iterdir()
        self.assertRegex(wheel.name, r"^tiny_1-1\.2-py3-none-(manylinux_2_\d+|macosx|win)_")
        with zipfile.ZipFile(wheel) as files:
            *rows, last = csv.reader(io.StringIO(files.read("tiny_1-1.2.dist-info/RECORD").decode()))
            self.assertEqual([row[0] for row in [*rows, last]], files.namelist())
            for name, digest, size in rows:
                own = base64.urlsafe_b64encode(hashlib.sha256(files.read(name)).digest()).rstrip(b"=").decode()
                self.assertEqual((digest, int(size)), (f"sha256={own}", len(files.read(name))))
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", folder, wheel], check=True)
        with mock.patch.object(sys, "path", [str(folder), *sys.path]):
            self.agrees(__import__("tiny_1").InferenceSession())


class Manual(unittest.TestCase):
    """It downloads MiniLM."""

    def blocks(self, page: str, language: str) -> list[str]:
        return re.findall(f"```{language}\n(.*?)```", (Path(__file__).parents[3] / page).read_text(), re.DOTALL)

    def test_the_readme_and_the_first_walk(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            run = partial(subprocess.run, cwd=folder, check=True)
            run([sys.executable, "-c", *self.blocks("README.md", "python")])
            Path(folder, "model.onnx").symlink_to(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
            Path(folder, "minilm.toml").write_text(*self.blocks("docs/start.md", "toml"))
            for line in re.findall(
                r"\$ gearsmith ((?:check|build)[^#\n]*)", self.blocks("docs/start.md", "console")[1]
            ):
                run([command(), *line.split()])
            run([sys.executable, "-m", "zipfile", "--extract", *Path(folder, "dist").iterdir(), "."])
            run([sys.executable, "-c", *self.blocks("docs/start.md", "python")])
