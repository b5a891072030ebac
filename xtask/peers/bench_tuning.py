"""Judges tuning, advice and the adaptive mode: `bench_tuning.py GEARSMITH (search SEED | advise | adaptive FOLDER)`.

GEARSMITH is the command, and FOLDER keeps the models of `export.py`.
"""

import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import export
import models


def sample(seed: int) -> str:
    """A spec of operators at sizes that are drawn evenly on a logarithmic scale."""
    draw = random.Random(seed)

    def size(least: int, most: int, unit: int = 1) -> int:
        return max(unit, round(least * float((most / least) ** draw.random()) / unit) * unit)

    def product() -> str:
        m, k, n = size(1, 700), size(64, 2048, 8), size(64, 2048, 8)
        return f"kind = 'matmul'\ninputs.a = [{m}, {k}]\nweights.b.shape = [{k}, {n}]"

    def convolution() -> str:
        channels, filters, side = size(8, 256, 8), size(16, 256, 8), size(7, 80)
        window, stride = draw.choice([(1, 1), (3, 1), (3, 1), (3, 2)])
        shapes = f"inputs.x = [1, {channels}, {side}, {side}]\n"
        shapes += f"weights.w.shape = [{filters}, {channels}, {window}, {window}]"
        return f"kind = 'conv2d'\n{shapes}\nattrs = {{ strides = {[stride] * 2}, pads = {[window // 2] * 4} }}"

    def attention() -> str:
        shape = [1, size(1, 16), size(32, 900), draw.choice([32, 64, 80, 128])]
        return f"kind = 'flash_attention'\ninputs = {{ q = {shape}, k = {shape}, v = {shape} }}"

    def rows() -> str:
        kind, width = draw.choice(["softmax", "layer_norm", "rms_norm", "geglu", "sum"]), size(16, 40000, 2)
        others = {"layer_norm": ["gamma", "beta"], "rms_norm": ["gamma"]}.get(kind, [])
        shapes = "".join(f"\ninputs.{name} = [{width}]" for name in others)
        return f"kind = '{kind}'\ninputs.x = [{max(1, size(20_000, 2_000_000) // width)}, {width}]{shapes}"

    families: list[tuple[Callable[[], str], int]] = [(product, 10), (convolution, 10), (attention, 5), (rows, 15)]
    bodies = [family() for family, count in families for _ in range(count)]
    words = (body.replace("'", " ").split() for body in bodies)
    names = [" ".join([own[2], *(word.strip("[],") for word in own if word.strip("[],").isdigit())]) for own in words]
    return "".join(f'[op."{name}"]\n{body}\n\n' for name, body in dict(zip(names, bodies, strict=True)).items())


def search(command: str, folder: Path, seed: str) -> None:
    (folder / "sample.toml").write_text(sample(int(seed)))
    subprocess.run([command, "tune", folder / "sample.toml", "--audit", "--budget", "10m"], check=True)


def advise(command: str, folder: Path) -> None:
    draw, log = random.Random(0), folder / "traffic.csv"
    logs: dict[str, Callable[[], str]] = {
        "seq": lambda: f"{min(8192, int(draw.lognormvariate(5, 1)) + 1)}",
        "samples": lambda: f"{draw.randint(1, 10**6)}",
        "batch,seq": lambda: f"{draw.randint(1, 64)},{draw.randint(1, 512)}",
        "height,width": lambda: f"{draw.randint(1, 1000)},{draw.randint(1, 1000)}",
    }
    for dims, row in logs.items():
        log.write_text("\n".join([dims, *(row() for _ in range(10**6))]))
        for gears in ("8", "100"):
            start = time.perf_counter()
            text = subprocess.check_output([command, "advise", log, "--pad", "--gears", gears], text=True)
            print(f"{dims}: {time.perf_counter() - start:.2f} s", *text.splitlines()[:2], flush=True)


def adaptive(command: str, folder: Path, kept: str) -> None:
    """Two sessions on two threads take turns of two seconds: alone, beside a busy process, and alone again."""
    shapes = [(1, 16), (1, 128)]
    spec = models.entry("model", export.fetch(Path(kept), "minilm"), [models.dims("minilm", own) for own in shapes])
    library = models.build(command, folder, "minilm", spec)

    def turn(replay: Callable[[], None]) -> float:
        start, calls = time.perf_counter(), 0
        while time.perf_counter() < start + 2:
            replay()
            calls += 1
        return (time.perf_counter() - start) / calls * 1e3

    for shape in shapes:
        sessions = [library.Session(threads=2, options={"adaptive": is_on}) for is_on in (False, True)]
        bindings = [session.bind("model", models.minilm(*shape)) for session in sessions]
        for phase, neighbour in (("alone", "pass"), ("busy neighbour", "while True: pass"), ("alone again", "pass")):
            with subprocess.Popen([sys.executable, "-c", neighbour]) as process:
                try:
                    turns = [[turn(binding.replay) for binding in bindings] for _ in range(5)]
                finally:
                    process.kill()
            fixed, own = (statistics.mean(times) for times in zip(*turns, strict=True))
            print(f"{shape}, {phase}: fixed {fixed:.2f} ms, adaptive {own:.2f} ms, {fixed / own:.2f}×", flush=True)
        assert len({binding.outputs["last_hidden_state"].tobytes() for binding in bindings}) == 1


def main() -> None:
    command, task, *rest = sys.argv[1:]
    tasks: dict[str, Callable[..., None]] = {"search": search, "advise": advise, "adaptive": adaptive}
    with tempfile.TemporaryDirectory() as temporary:
        tasks[task](command, Path(temporary), *rest)


if __name__ == "__main__":
    main()
