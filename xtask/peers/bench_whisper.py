"""Times `examples/transcribe` beside ONNX Runtime: `bench_whisper.py PROGRAM FILE.wav`.

The file has one channel at 16 kHz, and at most 30 seconds. Both go from the file to its text with a loaded model.
"""

import os
import re
import statistics
import subprocess
import sys
import time
import wave
from typing import Any

import numpy as np
import onnxruntime as ort
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from transformers import WhisperFeatureExtractor

import timing

HUB, TURNS = "Xenova/whisper-tiny", 5
END, START, LANGUAGES, PROMPT = 50257, 50258, range(50259, 50358), [50359, 50363]


class Peer:
    def __init__(self, ending: str, threads: int) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        # Otherwise the threads of one model would take the cores from those of the other.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        files = (
            hf_hub_download(HUB, f"onnx/{name}{ending}.onnx") for name in ("encoder_model", "decoder_model_merged")
        )
        self.encoder, self.decoder = (ort.InferenceSession(file, options) for file in files)
        self.tokenizer, self.extract = (
            Tokenizer.from_file(hf_hub_download(HUB, "tokenizer.json")),
            WhisperFeatureExtractor(),
        )
        self.names = [each.name for each in self.decoder.get_inputs() if each.name.startswith("past")]

    def transcribe(self, path: str) -> str:
        with wave.open(path) as file:
            sound = np.frombuffer(file.readframes(file.getnframes()), np.int16) / np.float32(32768)
        features = self.extract(sound, sampling_rate=16000, return_tensors="np")["input_features"]
        feed: dict[str, Any] = {name: np.zeros((1, 6, 0, 64), np.float32) for name in self.names}
        feed["encoder_hidden_states"] = self.encoder.run(["last_hidden_state"], {"input_features": features})[0]

        def step(token: int, among: range) -> int:
            names = [name for name in self.names if token == START or "decoder" in name]
            feed.update(input_ids=np.array([[token]]), use_cache_branch=np.array([token != START]))
            logits, *caches = self.decoder.run(
                ["logits", *(it.replace("past_key_values", "present") for it in names)], feed
            )
            feed.update(zip(names, caches, strict=True))
            return among.start + int(logits[0, 0, among.start : among.stop].argmax())

        tokens = [step(given, range(END + 1)) for given in [step(START, LANGUAGES), *PROMPT]][-1:]
        while tokens[-1] != END and len(tokens) < 444:
            tokens.append(step(tokens[-1], range(END + 1)))
        return str(self.tokenizer.decode(tokens)).strip()


def main() -> None:
    program, path = sys.argv[1:]
    ort.disable_telemetry_events()
    ort.set_default_logger_severity(3)
    print("| Threads | Ours, ms | ONNX Runtime | Its ms | Ratio | Same text |\n|--:|--:|---|--:|--:|---|")
    for threads, (kind, ending) in (
        (threads, it) for threads in (1, 2) for it in (("f32", ""), ("int8", "_quantized"))
    ):
        peer, ours, theirs = Peer(ending, threads), [], []
        expected = peer.transcribe(path)
        for _ in range(TURNS):
            timing.wait_until_idle()
            environment = {**os.environ, "GEARSMITH_THREADS": str(threads)}
            done = subprocess.run([program, path, path], env=environment, capture_output=True, text=True, check=True)
            ours.append(float(re.findall(r"(\d+) ms", done.stderr)[-1]))
            start = time.perf_counter()
            peer.transcribe(path)
            theirs.append((time.perf_counter() - start) * 1e3)
        own, other, same = statistics.median(ours), statistics.median(theirs), done.stdout.splitlines()[0] == expected
        print(f"| {threads} | {own:.0f} | {kind} | {other:.0f} | {other / own:.2f}× | {same} |", flush=True)


if __name__ == "__main__":
    main()
