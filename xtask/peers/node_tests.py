"""Runs ONNX's own node tests: `node_tests.py GEARSMITH [--open] [FILTER]`, where GEARSMITH is the command.

Each test is either refused or compiled, all into one library, and then has to give ONNX's answers. A test whose
operators and dtypes are all in docs/onnx.md may be refused only for a form that this page lists. Those tests pass
axes as inputs, which an ahead-of-time compiler must refuse, so such inputs are made constants. It also counts the
tests on numeric tensors that ONNX Runtime passes.
With `--open`, every dim over 1 of the other inputs is named, so that shapes are symbolic and calls take the fallback.
"""

import importlib
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

PAGE = (Path(__file__).parents[2] / "docs/onnx.md").read_text()
SUPPORTED, _, LIMITED = PAGE.partition("## Fusions")[0].partition("## Refused forms")
CLAIMED = {name for row in re.findall(r"\| (.*) \|\n", SUPPORTED) for name in re.split(r"\W+", row)}
WITH_LIMITS = set(re.findall(r"^\| (\w+) \|", LIMITED, re.MULTILINE)) | {"If", "Loop", "Scan", "SplitToSequence"}
#: The first expects NumPy's random numbers. The second counts what lies past the padding, unlike ONNX Runtime.
LEFT_OUT = "bernoulli|averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


@dataclass
class Test:
    case: Any
    path: Path
    inputs: dict[str, Any]
    refusal: str = ""


def array(value: Any) -> Any:
    """Integers of 4 bits pass in a wider dtype."""
    value = numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
    wider = {"int4": "i1", "uint4": "u1"}.get(str(getattr(value, "dtype", "")))
    return value.astype(wider) if wider else value


def prepare(case: Any, folder: Path, command: str, opens: bool) -> Test:
    model, given = case.model, case.data_sets[0][0]
    inputs = {info.name: array(value) for info, value in zip(model.graph.input, given, strict=False)}
    test = Test(case, folder / f"{case.name}.onnx", inputs)
    for dim in (dim for info in model.graph.input for dim in info.type.tensor_type.shape.dim if opens):
        if dim.dim_value > 1:
            dim.dim_param = f"n{dim.dim_value}"
    while True:
        onnx.save(model, test.path)
        check = [command, "check", "--model", test.path.name]
        done = subprocess.run(check, cwd=folder, capture_output=True, text=True, check=False)
        assert done.returncode in (0, 1), f"{case.name}: {done.stderr}"
        test.refusal = done.stderr.partition("\n")[0] if done.returncode else ""
        needed = re.findall(
            r"`([^`]*)`(?: must be a constant|, but the build must|.*(?:rank depends|branch))", done.stderr
        )
        small = [name for name, value in inputs.items() if getattr(value, "ndim", 2) <= 1 and value.dtype.kind == "i"]
        fixed = set(needed) & set(inputs) or (set(small) if needed else set())
        if not fixed:
            return test
        model.graph.initializer.extend(numpy_helper.from_array(np.asarray(inputs.pop(name)), name) for name in fixed)


def is_claimed(graph: Any) -> bool:
    branches = (attribute.g for node in graph.node for attribute in node.attribute)
    return all(node.op_type in CLAIMED and not node.domain for node in graph.node) and all(map(is_claimed, branches))


def excuse(test: Test, opens: bool) -> str | None:
    """Why a refusal is as the manual says."""
    kind = re.search(r"` \((\w+)\): ", test.refusal)
    if not is_claimed(test.case.model.graph):
        return "an operator that is not claimed"
    if re.search(
        "the supported dtypes are|integers of 4 bits|is not a tensor|must be a tensor|it has opset", test.refusal
    ):
        return "a dtype or an opset that is not claimed"
    if kind and kind[1] in WITH_LIMITS:
        return f"a listed form of {kind[1]}"
    return "open dims" if opens and re.search("fixed|constant|depends on", test.refusal) else None


def is_passed_by_peer(test: Test) -> bool:
    ends = [*test.case.model.graph.input, *test.case.model.graph.output]
    if any(end.type.tensor_type.elem_type in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING) for end in ends):
        return False
    try:
        peer = ort.InferenceSession(test.path)
        names = [output.name for output in peer.get_outputs()]
        return fault(test, lambda inputs: dict(zip(names, peer.run(None, inputs), strict=True))) is None
    except Exception:  # noqa: BLE001
        return False


def fault(test: Test, run: Callable[[dict[str, Any]], dict[str, Any]]) -> str | None:
    try:
        results = run({name: np.asarray(value) for name, value in test.inputs.items()})
        for info, wanted in zip(test.case.model.graph.output, map(array, test.case.data_sets[0][1]), strict=True):
            got, wanted = results[info.name], np.asarray(wanted)
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), f"{got.dtype}{got.shape} for {info.name}"
            if wanted.dtype.kind in "iub":
                np.testing.assert_array_equal(got, wanted)
            else:
                # The references round each intermediate of 16 bits, and Gearsmith does not.
                rtol, atol = {"float16": (4e-3, 1e-3), "bfloat16": (2**-5, 2**-7)}.get(wanted.dtype.name, (0, 1e-6))
                np.testing.assert_allclose(got.astype(float), wanted.astype(float), max(test.case.rtol, rtol), atol)
    except (AssertionError, RuntimeError) as error:
        return " ".join(str(error).split())[:300]
    return None


def main() -> int:
    command, rest = str(Path(shutil.which(sys.argv[1]) or sys.argv[1]).resolve()), sys.argv[2:]
    opens, pattern = "--open" in rest, "".join(word for word in rest if word != "--open")
    ort.disable_telemetry_events()
    ort.set_default_logger_severity(4)
    with warnings.catch_warnings(action="ignore"):
        cases = [case for case in load_model_tests(kind="node") if re.search(pattern, case.name)]
    cases = [case for case in cases if not re.search(LEFT_OUT, case.name)]
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(2) as pool:
        folder = Path(temporary)
        tests = list(pool.map(lambda case: prepare(case, folder, command, opens), cases))
        entries = [f'[model.{test.case.name}]\nonnx = "{test.path.name}"\n' for test in tests if not test.refusal]
        (folder / "node_cases.toml").write_text("\n".join(entries))
        subprocess.run([command, "build", folder / "node_cases.toml", "--out", folder], check=True)
        sys.path.insert(0, temporary)
        session, tally = importlib.import_module("node_cases").Session(), Counter[str]()
        for test in tests:
            reason = excuse(test, opens) if test.refusal else None
            problem = None if reason else test.refusal or fault(test, partial(session.run, test.case.name))
            if counts := is_passed_by_peer(test):
                tally["of those that ONNX Runtime passes, " + ("not passed" if problem or reason else "passed")] += 1
            tally["FAILED" if problem else f"refused, for {reason}" if reason else "passed"] += 1
            if problem or (reason and (pattern or counts)):
                print(f"{test.case.name}: {problem or test.refusal}")
    print("\n".join(f"{count:5} {outcome}" for outcome, count in tally.most_common()))
    return int("FAILED" in tally)


if __name__ == "__main__":
    sys.exit(main())
