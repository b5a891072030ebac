"""Installs Gearsmith with pip, and goes from MiniLM to its wheel as a user would: `install.py SOURCE MINILM`.

SOURCE is what pip is given: the checkout, `git+URL` or a wheel. MINILM is the model's file. It prints the times.
"""

import os
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

#: Saves the result of a session, and prints the milliseconds that it took to make.
PROGRAM = """
import sys, time, numpy, {module}
ids = numpy.arange(2000, 2023)[None]
start = time.perf_counter()
session = {module}.{session}
print((time.perf_counter() - start) * 1e3)
feed = dict(input_ids=ids, attention_mask=ids * 0 + 1, token_type_ids=ids * 0)
numpy.save("{module}.npy", session.run(None, feed)[0])
"""
AGREES = """
import numpy
theirs = numpy.load("onnxruntime.npy")
for name in ("gearsmith", "minilm"):
    error = numpy.linalg.norm(numpy.load(name + ".npy") - theirs) / numpy.linalg.norm(theirs)
    print(f"{name} is off by {error:.1e}")
    assert error < 1e-5
"""


def main() -> None:
    source, model = (os.path.abspath(each) if os.path.exists(each) else each for each in sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        variables = {name: value for name, value in os.environ.items() if not name.startswith("CARGO_PROFILE_")}

        def run(*line: str | Path, **changes: str) -> str:
            own = {**variables, "GEARSMITH_CACHE": f"{folder}/cache", **changes}
            return subprocess.check_output(line, cwd=folder, env=own, text=True).strip()

        def environment(name: str, *packages: str) -> Path:
            venv.create(home := Path(folder, name), with_pip=True)
            run(home / "bin/pip", "install", "--quiet", *packages)
            return home / "bin"

        start, tools = time.perf_counter(), environment("tools", source)
        compiles = PROGRAM.format(module="gearsmith", session="compile(sys.argv[1])")
        run(tools / "python", "-c", compiles, model)
        print(f"From nothing to the first result: {time.perf_counter() - start:.0f} s")
        print(
            f"A second `compile`: {min(float(run(tools / 'python', '-c', compiles, model)) for _ in range(3)):.0f} ms"
        )

        run(tools / "pip", "install", "--quiet", "cargo-zigbuild", "ziglang", "auditwheel", "onnxruntime")
        wheel = run(tools / "gearsmith", "build", "--model", model, "--name", "minilm", "--wheel")
        report = " ".join(run(tools / "auditwheel", "show", wheel).split())
        print(report)
        assert "manylinux_2_28" in wheel and any(f'tag: "manylinux_2_{it}_' in report for it in range(17, 29))

        user = environment("user", wheel)
        run(user / "python", "-c", PROGRAM.format(module="minilm", session="InferenceSession()"), PATH="")
        run(tools / "python", "-c", PROGRAM.format(module="onnxruntime", session=f"InferenceSession({model!r})"))
        print(run(tools / "python", "-c", AGREES))


if __name__ == "__main__":
    main()
