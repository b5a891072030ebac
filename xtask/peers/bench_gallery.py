"""Times the kernels of `examples/gallery` beside `torch.compile`: `bench_gallery.py GEARSMITH [THREADS…]`.

GEARSMITH is the command. All take turns in this one process, and their results are compared first.
"""

import importlib
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import cap
from bench_models import race
from with_torch import vector_isa

SPEC = Path(__file__).parents[2] / "examples/gallery/gallery.toml"
TEMPERATURE = 0.7


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = x.chunk(2, -1)
    return torch.cat((a * cos - b * sin, b * cos + a * sin), -1)


def rope_interleaved(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = x[..., 0::2], x[..., 1::2]
    return torch.stack((a * cos - b * sin, b * cos + a * sin), -1).flatten(-2)


def cross_entropy(logits: Tensor, label: Tensor) -> Tensor:
    return functional.cross_entropy(logits, label[:, 0], reduction="none")[:, None]


def cross_entropy_gradient(logits: Tensor, label: Tensor, upstream: Tensor) -> Tensor:
    return (logits.softmax(-1) - (torch.arange(logits.shape[-1]) == label).float()) * torch.where(
        label < 0, 0, upstream
    )


def masked_softmax(x: Tensor, mask: Tensor) -> Tensor:
    return torch.where(mask, x / TEMPERATURE, -torch.inf).softmax(-1)


def quantize_rows(x: Tensor) -> tuple[Tensor, ...]:
    scale = x.abs().amax(-1, keepdim=True) / 127
    return (x / scale).round().to(torch.int8), scale


def dequantize_rows(q: Tensor, scale: Tensor) -> Tensor:
    return q.float() * scale


def layer_norm_backward(dy: Tensor, x: Tensor, gamma: Tensor, mu: Tensor, rstd: Tensor) -> tuple[Tensor, ...]:
    standard, scaled = (x - mu) * rstd, dy * gamma
    dx = (scaled - scaled.mean(-1, keepdim=True) - standard * (scaled * standard).mean(-1, keepdim=True)) * rstd
    return dx, (dy * standard).sum(0), dy.sum(0)


def adaln(x: Tensor, attended: Tensor, modulation: Tensor) -> tuple[Tensor, ...]:
    _, _, gate, shift, scale, _ = modulation.chunk(6, -1)
    residual = x + gate * attended
    return residual, functional.layer_norm(residual, x.shape[-1:], eps=1e-6) * (1 + scale) + shift


def normalize_image(pixels: Tensor, mean: Tensor, deviation: Tensor) -> Tensor:
    return (pixels.float() / 255 - mean[:, None, None]) / deviation[:, None, None]


PEERS: list[Callable[..., Any]] = [rope, rope_interleaved, cross_entropy, cross_entropy_gradient, masked_softmax]
PEERS += [quantize_rows, dequantize_rows, layer_norm_backward, adaln, normalize_image]


def inputs_of(session: Any, entry: str) -> dict[str, Tensor]:
    def tensor(shape: list[int], dtype: str | None) -> Tensor:
        if dtype in (None, "f32"):
            return torch.randn(shape)
        own = {"bool": torch.bool, "u8": torch.uint8, "i8": torch.int8, "i64": torch.int64}[dtype]
        return torch.randint(2 if dtype == "bool" else 127, shape).to(own)

    return {it["name"]: tensor(it["shape"], it["dtype"]) for it in session.info(entry)["inputs"]}


def table(library: Any, threads: int) -> None:
    print(f"\n| {threads} thread(s), µs | Ours | `torch.compile` | Ratio |\n|---|--:|--:|--:|")
    session, ratios = library.Session(threads=threads), []
    torch.set_num_threads(threads)
    torch.compiler.reset()
    for peer in PEERS:
        name, compiled = peer.__name__, torch.compile(peer, dynamic=False)
        inputs = inputs_of(session, name)
        binding = session.bind(name, inputs, {"temperature": TEMPERATURE} if peer is masked_softmax else None)
        binding.replay()
        expected = compiled(**inputs)
        for own, other in zip(
            binding.outputs.values(), expected if isinstance(expected, tuple) else [expected], strict=True
        ):
            torch.testing.assert_close(own, other, rtol=1e-4, atol=1 if own.dtype == torch.int8 else 1e-3)
        ours, theirs = race([binding.replay, partial(compiled, **inputs)])
        ratios.append(statistics.median(map(float.__truediv__, theirs, ours)))
        times = " | ".join(f"{1e3 * statistics.median(times):.0f}" for times in (ours, theirs))
        print(f"| {name} | {times} | {ratios[-1]:.2f}× |", flush=True)
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}×, least {min(ratios):.2f}×")

    names, inputs = ["plain_attention", "scored_attention", "windowed_attention"], inputs_of(session, "plain_attention")
    all_times = race([session.bind(name, inputs).replay for name in names])
    for name, own in zip(names, all_times, strict=True):
        share = statistics.median(map(float.__truediv__, own, all_times[0]))
        print(f"{name}: {statistics.median(own):.1f} ms, {share:.2f} of the plain one's time")


def main() -> None:
    command, *wanted = sys.argv[1:]
    cap.like_gearsmith()
    print(f"PyTorch {torch.__version__}, {vector_isa()}")
    with tempfile.TemporaryDirectory() as folder, torch.inference_mode():
        subprocess.run([command, "build", SPEC, "--out", folder], check=True)
        sys.path.insert(0, folder)
        for threads in wanted or ["1", "2"]:
            table(importlib.import_module("gallery"), int(threads))


if __name__ == "__main__":
    main()
