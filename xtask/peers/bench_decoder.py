"""Checks and times SmolLM2-135M: `bench_decoder.py GEARSMITH FOLDER TEXT [check] [perplexity] [speed] [start]`.

GEARSMITH is the command, FOLDER keeps the models of `export.py`, and TEXT is a file of English prose. It needs
`optimum-onnx`, `gguf`, and `llama-cpp-python` built with `CMAKE_ARGS=-DGGML_NATIVE=ON`.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

import export
import models
import timing
from decoders import STATE, Decoder, LlamaCpp, OnnxRuntime, Ours, gguf_of

TURNS, STEPS = 7, 12
GEARS = 'gears = { batch_size = [1], sequence_length = [1, "2~512"] }'

#: Prints the milliseconds from loading the library to the first token of a prompt of 16.
START = """
import sys, time
import numpy as np
sys.path.insert(0, {folder!r})
start = time.perf_counter()
import {name} as library
session, ids = library.Session(threads={threads}, map_weights=True), np.arange(16)[None]
inputs = {{"input_ids": ids, "attention_mask": np.ones_like(ids), "position_ids": ids}}
session.run("last", inputs, state=session.state("last", 2048))["logits"].argmax()
print((time.perf_counter() - start) * 1e3)
"""


class Bench:
    def __init__(self, command: str, kept: Path, folder: Path, text: Path) -> None:
        self.command, self.kept, self.folder = command, kept, folder
        self.libraries: dict[str, Any] = {}
        tokenizer = Tokenizer.from_file(str(self.model("smollm2").with_name("tokenizer.json")))
        self.tokens = np.array([tokenizer.encode(text.read_text()).ids])

    def model(self, name: str) -> Path:
        return export.fetch(self.kept, name)

    def library(self, kind: str) -> Any:
        """Of a `quantize`, or of another file. Its entries give `all` logits, or the `last`."""
        if kind not in self.libraries:
            path, options = (self.model(kind), "") if "_" in kind else (self.model("smollm2"), f"quantize = '{kind}'")
            entry = f"onnx = '{path.resolve()}'\n{STATE}\n{GEARS}\n{options}"
            spec = f"[model.all]\n{entry}\n[model.last]\n{entry}\nlast_token = 'logits'"
            self.libraries[kind] = models.build(self.command, self.folder, f"lib_{kind}", spec)
        return self.libraries[kind]

    def check(self) -> None:
        prompts, mask = self.tokens[0, :48].reshape(3, 16), (np.arange(16) >= np.array([[0], [5], [11]])).astype(int)
        for title, rows in (("one prompt", 1), ("three, padded on the left", 3)):
            both = Ours(self.library("none"), "last", 2), OnnxRuntime(self.model("smollm2"), 2)
            ours, theirs = (greedy(each, prompts[:rows], mask[:rows], 100) for each in both)
            same = np.array_equal(ours.argmax(-1), theirs.argmax(-1))
            print(f"{title}: same 100 tokens {same}, logits within {models.relative_error(ours, theirs):.0e}")

        def converse(decoder: Ours, number: int) -> bytes:
            return bytes(greedy(decoder, self.tokens[:, 40 * number :][:, :30], mask[:1, :1].repeat(30, 1), 30))

        decoders = [Ours(self.library("int8"), "last", 2) for _ in range(8)]
        for decoder in decoders:
            decoder.session = decoders[0].session
        with ThreadPoolExecutor(8) as pool:
            together = list(pool.map(converse, decoders, range(8)))
        alone = [converse(Ours(self.library("int8"), "last", 1), number) for number in range(8)]
        print(f"eight conversations on eight threads have the bits of each alone: {together == alone}")
        for name in ("smollm2_int8", "smollm2_int4", "smollm2_grouped"):
            pair = Ours(self.library(name), "last", 2), OnnxRuntime(self.model(name), 2)
            pieces = np.split(self.tokens[:, :48], range(16, 48), 1)
            ours, theirs = (np.array([each.feed(piece)[:, -1] for piece in pieces]) for each in pair)
            print(f"{name}: logits within {models.relative_error(ours, theirs):.0e}")

    def perplexity(self) -> None:
        def of(decoder: Decoder) -> float:
            losses = []
            for tokens in self.tokens[0, : 16 * 512].reshape(-1, 1, 512):
                logits = decoder.feed(tokens)[0, :-1]
                logits -= logits.max(-1, keepdims=True)
                losses.append(np.log(np.exp(logits).sum(-1)) - logits[np.arange(511), tokens[0, 1:]])
                decoder.truncate(0)
            return float(np.exp(np.mean(losses)))

        print("| Weights | Cache | Perplexity |\n|---|---|--:|")
        for kind, dtype in (("none", "f32"), ("none", "int8"), ("int8", "f32"), ("int8", "f16"), ("int4", "f16")):
            print(f"| Ours, {kind} | {dtype} | {of(Ours(self.library(kind), 'all', 2, dtype)):.2f} |", flush=True)
        for name in ("smollm2_int8", "smollm2_int4"):
            print(f"| ONNX Runtime, {name} | f32 | {of(OnnxRuntime(self.model(name), 2)):.2f} |", flush=True)

    def speed(self) -> None:
        source = Path(snapshot_download(export.SMOLLM2))
        (self.kept / "gguf").mkdir(exist_ok=True)
        print("| Threads | Runtime | A prompt of 128 | A token after 128 | After 2,000 |\n|--:|---|--:|--:|--:|")
        for threads in (1, 2):
            lanes: dict[str, Decoder] = {
                "Ours, int8, cache of f16": Ours(self.library("int8"), "last", threads, "f16"),
                "Ours, int8, cache of int8": Ours(self.library("int8"), "last", threads, "int8"),
                "llama.cpp, Q8_0": LlamaCpp(gguf_of(source, self.kept / "gguf", "Q8_0"), threads),
                "ONNX Runtime, int8": OnnxRuntime(self.model("smollm2_int8"), threads),
                "Ours, int4, cache of f16": Ours(self.library("int4"), "last", threads, "f16"),
                "llama.cpp, Q4_0": LlamaCpp(gguf_of(source, self.kept / "gguf", "Q4_0"), threads),
                "Ours, f32": Ours(self.library("none"), "last", threads),
                "ONNX Runtime, f32": OnnxRuntime(self.model("smollm2"), threads),
            }
            columns = [self.race(lanes, 0, 128, 1), self.race(lanes, 128, 1, STEPS), self.race(lanes, 2000, 1, STEPS)]
            for name in lanes:
                print(f"| {threads} | {name} | {' | '.join(f'{own[name]:.3g}' for own in columns)} |", flush=True)

    def race(self, lanes: dict[str, Decoder], held: int, count: int, steps: int) -> dict[str, float]:
        """The median milliseconds of a step of `count` tokens, after so many are `held`."""
        times: dict[str, list[float]] = {name: [] for name in lanes}
        for decoder in lanes.values():
            decoder.truncate(0)
            for first in range(0, held, 500):
                decoder.feed(self.tokens[:, first : min(first + 500, held)])
        for _ in range(TURNS):
            for name, decoder in lanes.items():
                timing.wait_until_idle()
                for step in range(steps):
                    start = time.perf_counter()
                    decoder.feed(self.tokens[:, held + step :][:, :count])
                    times[name].append((time.perf_counter() - start) * 1e3)
                decoder.truncate(held)
        return {name: statistics.median(own) for name, own in times.items()}

    def start(self) -> None:
        for kind, threads in ((kind, threads) for kind in ("int8", "int4") for threads in (1, 2)):
            name = self.library(kind).__name__
            program = START.format(folder=str(self.folder / name), name=name, threads=threads)
            times = [float(subprocess.check_output([sys.executable, "-c", program])) for _ in range(TURNS)]
            print(f"{kind}, {threads} threads: the first token after {statistics.median(times):.0f} ms")


def greedy(decoder: Ours | OnnxRuntime, tokens: Any, mask: Any, count: int) -> Any:
    """The logits of each step."""
    steps = []
    for _ in range(count):
        steps.append(decoder.feed(tokens, mask)[:, -1])
        tokens, mask = steps[-1].argmax(-1)[:, None], np.pad(mask, ((0, 0), (0, 1)), constant_values=1)
    return np.array(steps)


def main() -> None:
    command, kept, text, *names = sys.argv[1:]
    ort.disable_telemetry_events()
    ort.set_default_logger_severity(3)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(command, Path(kept), Path(folder), Path(text))
        parts: list[Callable[[], None]] = [bench.check, bench.perplexity, bench.speed, bench.start]
        for part in parts:
            if part.__name__ in names or not names:
                part()


if __name__ == "__main__":
    main()
