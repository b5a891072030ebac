"""Checks and times models with control flow or recurrent layers: `bench_published.py GEARSMITH FOLDER [NAME…]`.

GEARSMITH is the command, and FOLDER keeps the models of `export.py`. Both go through Python's `run`, with no gears.
"""

import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime as ort

import export
import models
from bench_models import race

f32, random = np.float32, np.random.default_rng(0)
KOKORO = {
    "input_ids": random.integers(1, 150, (1, 16)),
    "style": random.standard_normal((1, 256), f32) / 8,
    "speed": np.array([1], f32),
}
STEPS = {"x": random.standard_normal((100, 1, 128), f32)}
PAST = {
    f"past_key_values.{layer}.{side}.{half}": random.standard_normal((1, 6, length, 64), f32)
    for layer in range(4)
    for side, length in (("decoder", 9), ("encoder", 1500))
    for half in ("key", "value")
}
INPUTS: dict[str, models.Inputs] = {
    # Its noise is set to 0.
    "piper": {
        "input": random.integers(1, 130, (1, 60)),
        "input_lengths": np.array([60]),
        "scales": np.array([0, 1, 0], f32),
    },
    "kokoro": KOKORO,
    "kokoro_int8": KOKORO,
    "silero": {
        "input": random.standard_normal((1, 576), f32),
        "state": np.zeros((2, 1, 128), f32),
        "sr": np.array(16000),
    },
    "ssdlite": {"x": random.random((1, 3, 320, 320), f32)},
    "lstm": STEPS,
    "gru": STEPS,
    "whisper_decoder": {
        "input_ids": np.array([[50258]]),
        "encoder_hidden_states": random.standard_normal((1, 1500, 384), f32),
        "use_cache_branch": np.array([True]),
        **PAST,
    },
    "convnext": {"x": random.standard_normal((1, 3, 224, 224), f32)},
    "minilm_optimized": models.minilm(1, 64),
}


def main() -> None:
    command, kept, *names = sys.argv[1:]
    ort.disable_telemetry_events()
    ort.set_default_logger_severity(3)
    print("| Model | Error | Threads | Ours, ms | ONNX Runtime, ms | Ratio |\n|---|--:|--:|--:|--:|--:|")
    for name in names or INPUTS:
        path, inputs = export.fetch(Path(kept), name), INPUTS[name]
        with tempfile.TemporaryDirectory() as folder:
            library = models.build(command, Path(folder), f"lib_{name}", f"[model.m]\nonnx = '{path.resolve()}'")
            for threads in (1, 2):
                options = ort.SessionOptions()
                options.intra_op_num_threads = threads
                ours = partial(library.Session(threads=threads).run, "m", inputs)
                theirs = partial(ort.InferenceSession(path, options).run, None, inputs)
                pairs = list(zip(ours().values(), theirs(), strict=True))
                errors = [models.relative_error(a, b) if a.shape == b.shape else np.inf for a, b in pairs if b.size]
                error, times = max(errors), race([ours, theirs])
                medians = " | ".join(f"{statistics.median(own):.3g}" for own in times)
                ratio = statistics.median(map(float.__truediv__, *reversed(times)))
                print(f"| {name} | {error:.0e} | {threads} | {medians} | {ratio:.2f}× |", flush=True)


if __name__ == "__main__":
    main()
