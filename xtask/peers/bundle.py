#!/usr/bin/env python3
"""Runs a bundle: checks every CUDA variant on a GPU, times it beside PyTorch, and writes `report.md`.

The most telling steps come first. One that fails or runs out of time is reported, and the others still run.
"""

import argparse
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent


@dataclass
class Outcome:
    command: str
    verdict: str
    seconds: float = 0.0
    output: str = ""


def stages(device: int) -> dict[str, list[str]]:
    """The commands of a stage run side by side, so each timing has a stage of its own."""
    models = f"{shlex.quote(sys.executable)} models_on_gpu.py"
    tests = ["variants cuda::", "numbers", "calls", "language random", "contractions"]
    tests += ["models --skip explain_shows_the_parts numbers:: gpu:: streams::"]
    sanitized = [
        ("memcheck", it) for it in ("variants cuda::", "contractions attention:: gpu:: pooling", "models gpu::")
    ]
    shared = ("variants cuda::softmax::bf16", "contractions gpu::", "models gpu::")
    sanitized += [(tool, it) for tool in ("racecheck", "synccheck") for it in shared]
    return {
        "tests": [f"./{test} --quiet" for test in tests] + [f"{models} check {device}"],
        "rows": [f"./gearsmith-bench --device cuda:{device}"],
        "models": [f"{models} time {device}"],
        "sanitizer": [f"compute-sanitizer --error-exitcode 1 --tool {tool} ./{it} --quiet" for tool, it in sanitized],
    }


def run(command: str, deadline: float) -> Outcome:
    arguments, start = shlex.split(command), time.monotonic()
    if start >= deadline:
        return Outcome(command, "skipped: no time was left")
    if not shutil.which(arguments[0]):
        return Outcome(command, f"skipped: there is no {arguments[0]}")
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace", start_new_session=True
    ) as process:
        try:
            output, _ = process.communicate(timeout=deadline - start)
            verdict = "passed" if process.returncode == 0 else "failed"
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            output, verdict = process.communicate()[0], "out of time"
    return Outcome(command, verdict, time.monotonic() - start, output)


def report(outcomes: list[Outcome]) -> str:
    rows = [f"| `{it.command}` | {it.verdict} | {it.seconds:.0f} |" for it in outcomes]
    logs = [f"\n## `{it.command}`\n\n````text\n{it.output.strip()}\n````" for it in outcomes if it.output]
    return "\n".join(["# Gearsmith on a GPU\n", "| Step | Result | Seconds |", "|---|---|--:|", *rows, *logs, ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=int, default=0, help="the GPU's device_id")
    parser.add_argument("--minutes", type=float, default=8, help="when to stop (default: 8)")
    parser.add_argument("--only", nargs="+", choices=stages(0), default=stages(0), help="the stages to run")
    arguments, outcomes = parser.parse_args(), list[Outcome]()
    deadline = time.monotonic() + 60 * arguments.minutes

    os.chdir(HERE)
    os.environ.update(GEARSMITH_TEST_GPU=str(arguments.device), GEARSMITH_TEST_NO_SKIPS="1", PYTHONUNBUFFERED="1")
    os.environ.update(GEARSMITH_PYTHON=sys.executable, PATH=os.environ["PATH"] + ":/usr/local/cuda/bin")
    for stage, commands in stages(arguments.device).items():
        if stage in arguments.only:
            with ThreadPoolExecutor(len(commands)) as pool:
                for outcome in pool.map(run, commands, [deadline] * len(commands)):
                    print(f"{outcome.verdict} in {outcome.seconds:.0f} s: {outcome.command}", flush=True)
                    outcomes.append(outcome)
            Path("report.md").write_text(report(outcomes))
    print(f"The report is {HERE / 'report.md'}")
    sys.exit(any(it.verdict != "passed" for it in outcomes))


if __name__ == "__main__":
    main()
