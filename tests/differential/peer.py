"""ONNX Runtime as a plain interpreter, which runs each node as it is written.

It has a process of its own, since some empty tensors crash it.
"""

from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import cache, lru_cache
from multiprocessing import get_context
from typing import Any

import onnx
import onnxruntime as ort

Array = Any
Feed = dict[str, Array]


class IllFormedError(Exception):
    """ONNX Runtime refuses a graph or a call."""


class CrashError(IllFormedError):
    """ONNX Runtime has no answer at all."""


@lru_cache(1)
def session(model: bytes) -> Any:
    ort.disable_telemetry_events()
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return ort.InferenceSession(model, options)


def run_here(model: bytes, feeds: list[Feed]) -> list[list[Array]]:
    try:
        return [session(model).run(None, feed) for feed in feeds]
    except Exception as error:
        raise IllFormedError(str(error)) from error


@cache
def worker() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, get_context("spawn"))


def run(model: onnx.ModelProto, *feeds: Feed) -> list[list[Array]]:
    """The outputs for each feed."""
    try:
        return worker().submit(run_here, model.SerializeToString(), list(feeds)).result()
    except BrokenExecutor as error:
        worker.cache_clear()
        raise CrashError from error
