"""The exported models as Gearsmith libraries, and seeded inputs for them."""

import importlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Inputs = dict[str, Any]


def build(command: str, folder: Path, name: str, spec: str, *flags: str) -> Any:
    """Builds a spec into `folder/name`, and returns its module."""
    (folder / f"{name}.toml").write_text(spec)
    arguments = [os.path.abspath(shutil.which(command) or command), "build", f"{name}.toml", "--out", name, *flags]
    subprocess.run(arguments, cwd=folder, check=True, stdout=sys.stderr)
    sys.path.insert(0, str(folder / name))
    return importlib.import_module(name)


def entry(name: str, model: Path, gears: list[dict[str, int]], options: str = "") -> str:
    tables = ", ".join("{" + ", ".join(f"{dim} = {size}" for dim, size in gear.items()) + "}" for gear in gears)
    return f"[model.{name}]\nonnx = '{model.resolve()}'\ngears = [{tables}]\n{options}\n"


def text(batch: int, tokens: int, padded: bool) -> Inputs:
    """With `padded`, each sequence after the first is shorter."""
    random = np.random.default_rng(batch * 1000 + tokens)
    lengths = [tokens, *(random.integers(1, tokens, batch - 1, endpoint=True) if padded else [tokens] * (batch - 1))]
    mask = (np.arange(tokens) < np.array(lengths)[:, None]).astype(np.int64)
    return {"input_ids": random.integers(1000, 30000, (batch, tokens)) * mask, "attention_mask": mask}


def minilm(batch_size: int, sequence_length: int, padded: bool = False) -> Inputs:
    inputs = text(batch_size, sequence_length, padded)
    return {**inputs, "token_type_ids": np.zeros_like(inputs["input_ids"])}


def flan_t5_encoder(batch: int, tokens: int, padded: bool = False) -> Inputs:
    return text(batch, tokens, padded)


def resnet18(batch: int, height: int, width: int, padded: bool = False) -> Inputs:
    return {"image": np.random.default_rng(height).standard_normal((batch, 3, height, width), np.float32)}


def distilgpt2(batch: int, tokens: int, past: int, total: int, padded: bool = False) -> Inputs:
    """Its padding is on the left."""
    random, whole = np.random.default_rng(past), text(batch, total, padded)
    halves = [f"past_{half}_{layer}" for layer in range(6) for half in ("key", "value")]
    cache = {name: random.standard_normal((batch, 12, past, 64), np.float32) for name in halves}
    ids, mask = whole["input_ids"][:, ::-1], whole["attention_mask"][:, ::-1]
    return {"input_ids": ids[:, -tokens:].copy(), "attention_mask": mask.copy(), **cache}


#: For each model, what makes its inputs, and the names of its dims.
INPUTS: dict[str, tuple[Callable[..., Inputs], tuple[str, ...]]] = {
    "minilm": (minilm, ("batch_size", "sequence_length")),
    "flan_t5_encoder": (flan_t5_encoder, ("batch", "tokens")),
    "distilbert": (flan_t5_encoder, ("batch", "tokens")),
    "mobilenet_v2": (resnet18, ("batch", "height", "width")),
    "resnet18": (resnet18, ("batch", "height", "width")),
    "distilgpt2": (distilgpt2, ("batch", "tokens", "past", "total")),
}


def dims(model: str, sizes: tuple[int, ...]) -> dict[str, int]:
    return dict(zip(INPUTS[model][1], sizes, strict=True))


def relative_error(ours: Any, theirs: Any) -> float:
    difference = ours.astype(np.float64) - theirs
    return float(np.linalg.norm(difference) / np.linalg.norm(theirs.astype(np.float64)))
