"""Compiles an ONNX model to native code, and runs it as `onnxruntime.InferenceSession` would."""

from __future__ import annotations

import importlib.util
import json
import numbers
import os
import sys
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

from ._command import CompileError, compiled

__all__ = ["CompileError", "Gears", "InferenceSession", "NodeArg", "compile"]

#: The sizes of each dim, of which every combination is a gear; or one size of each dim for each gear.
#: A size may be a range, such as `"17~128"`.
Gears = Mapping[str, Sequence[int | str]] | Sequence[Mapping[str, int | str]]


class NodeArg(Protocol):
    """An input or an output."""

    @property
    def name(self) -> str: ...
    @property
    def type(self) -> str: ...
    @property
    def shape(self) -> list[int | str | None]: ...


class InferenceSession(Protocol):
    """A compiled model. Any number of threads may call it at once."""

    #: The library's own `Session`, and the model's name in it, for bindings and states.
    session: Any
    entry: str

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: object = None
    ) -> list[Any]: ...
    def get_inputs(self) -> list[NodeArg]: ...
    def get_outputs(self) -> list[NodeArg]: ...
    def get_providers(self) -> list[str]: ...


def compile(
    model: str | os.PathLike[str] | bytes,
    sess_options: object = None,
    providers: Sequence[object] | None = None,
    provider_options: Sequence[object] | None = None,
    *,
    gears: Gears | None = None,
    quantize: str | None = None,
    threads: int | None = None,
    progress: bool = True,
    **options: object,
) -> InferenceSession:
    """Compiles a model for the CPU, unless the cache has it.

    `gears` are the shapes to specialise for; any other shape runs too. `quantize` is `"int8"` or `"int4"`. `options`
    are the other keys of a spec's `[model.NAME]`, with paths from the current folder. Of ONNX Runtime's `sess_options`
    only `intra_op_num_threads` counts.
    """
    if isinstance(model, bytes):
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "model.onnx")).write_bytes(model)
            return compile(
                file,
                sess_options,
                providers,
                provider_options,
                gears=gears,
                quantize=quantize,
                threads=threads,
                progress=progress,
                **options,
            )
    if providers and not any("CPUExecutionProvider" in str(provider) for provider in providers):
        warnings.warn(f"the model runs on the CPU, and not on {providers}", stacklevel=2)
    keys = {"onnx": model, "gears": gears, "quantize": quantize, "state": "none", **options}
    lines = [f"{_toml(key)} = {_toml(value)}" for key, value in keys.items() if value is not None]
    with compiled(Path(model).stem, "\n".join(["[model.model]", *lines]), progress) as module:
        threads = getattr(sess_options, "intra_op_num_threads", 0) or None if threads is None else threads
        session: InferenceSession = _load(module).InferenceSession(threads=threads)
    return session


def _toml(value: object) -> str:
    if isinstance(value, os.PathLike):
        return _toml(os.fspath(value))
    if isinstance(value, (str, bool)):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, numbers.Real):
        return str(value)
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, Iterable):
        return "[" + ", ".join(map(_toml, value)) + "]"
    raise TypeError(f"an option cannot be {value!r}")


def _load(path: Path) -> ModuleType:
    """Each build has a folder of its own, so a module is never stale."""
    name = f"gearsmith._model_{path.parent.name}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        sys.modules[name] = module
    return sys.modules[name]
