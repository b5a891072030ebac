"""Kills `gen`, `build` and `tune`, fills their disk and runs several at once. What they write must stay whole.

Usage: unshare -Urm python interruptions.py GEARSMITH. It mounts a tmpfs, and compiles the runtime once. Linux only.
"""

import contextlib
import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

GEARSMITH = os.path.abspath(sys.argv[1])
STAGING = Path("out/.gearsmith-staging")
TUNE = "tune tuned.toml --job_type 2 --again --budget 2s"
CALL = "import demo, numpy; print(demo.Session().run('a', {'x': numpy.zeros((1, 4), 'f')})['y'][0, 0])"

Contents = dict[Path, bytes]
constants = itertools.count(1)


def start(line: str) -> subprocess.Popen[str]:
    command, pipe = [GEARSMITH, *line.split()], subprocess.PIPE
    return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, start_new_session=True)


def succeed(*lines: str) -> None:
    """Runs them all at once."""
    for line, process in [(line, start(line)) for line in lines]:
        messages = process.communicate()[1]
        assert process.returncode == 0, f"{line}: {messages}"


def kill(line: str, when: Callable[[], bool], with_children: bool = True) -> bool:
    """Returns whether the command was still running."""
    with start(line) as process:
        while process.poll() is None and not when():
            time.sleep(0.0002)
        if process.returncode is None:
            (os.killpg if with_children else os.kill)(process.pid, signal.SIGKILL)
    return process.returncode == -signal.SIGKILL


def after(seconds: float) -> Callable[[], bool]:
    end = time.monotonic() + seconds
    return lambda: time.monotonic() > end


def duration(line: str) -> float:
    began = time.monotonic()
    succeed(line)
    return time.monotonic() - began


@contextlib.contextmanager
def room(kib: int) -> Iterator[None]:
    with open("filler", "wb") as filler:
        os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(".").free - (kib << 10))
    yield
    os.remove("filler")


def fails_for_room(line: str, kib: int) -> bool:
    with room(kib), start(line) as process:
        messages = process.communicate()[1]
    assert process.returncode == 0 or (process.returncode == 1 and messages.count("error")), messages
    return process.returncode == 1


def new_spec(folder: str = ".") -> int:
    """Writes a spec that no cache has seen, and returns the constant that its kernel adds."""
    constant = next(constants)
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "k.rs").write_text(f"#[kernel] fn k(x: Row) -> Row {{ x + {constant}.0 }}")
    entry = f"kind = 'k'\ninputs.x = ['n', 4]\ngears.n = [1, {constant + 1}]\non_miss = 'error'"
    Path(folder, "demo.toml").write_text(f"kernels = 'k.rs'\n[op.a]\n{entry}")
    return constant


def contents(folder: str = "out") -> Contents:
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.parent != STAGING)
    return {path.relative_to(folder): path.read_bytes() for path in files}


def result(folder: str = "out") -> float:
    return float(subprocess.check_output([sys.executable, "-B", "-c", CALL], cwd=folder))


def check_output(command: str, kills: int, rooms: list[int]) -> None:
    line, tally = f"{command} demo.toml --out out", Counter[str]()

    def recover(constant: int) -> Contents:
        succeed(line)
        if command == "build":
            assert result() == constant
        else:
            succeed(f"{line} --check")
        return contents()

    recover(new_spec())
    new_spec()
    seconds = duration(line)
    for turn in range(kills):
        shutil.rmtree(STAGING, ignore_errors=True)
        old, constant = contents(), new_spec()
        was_killed = kill(line, after(random.uniform(0, seconds)) if turn % 3 else STAGING.exists, turn % 2 == 0)
        left, new = contents(), recover(constant)
        assert all(left[path] in (old[path], new[path]) for path in old), "a file is neither the old nor the new"
        tally["killed"] += was_killed
        tally["killed between two renames"] += left not in (old, new)
    for kib in rooms:
        old, constant = contents(), new_spec()
        if fails_for_room(line, kib):
            tally["out of room"] += 1
            assert contents() == old
        recover(constant)
    assert tally["killed"] and tally["out of room"], tally
    print(f"{command}: {dict(tally)}", flush=True)


def check_gens_at_once() -> None:
    for _ in range(5):
        lines = [f"gen {folder}/demo.toml --out out" for folder in "ab" if new_spec(folder)]
        succeed(*[f"{line} --replace" for line in lines] * 2)
        assert sorted(start(f"{line} --check").wait() for line in lines) == [0, 1]


def check_builds_at_once() -> None:
    """The libraries have one name, and so one place in Cargo's folder."""
    expected = {folder: new_spec(folder) for folder in "ab"}
    succeed(*(f"build {folder}/demo.toml --out {out} --replace" for folder in "ab" for out in (f"{folder}/out", "out")))
    assert {folder: result(f"{folder}/out") for folder in "ab"} == expected
    # The record of the source has a path from each folder.
    shared, *own = ({**contents(folder), Path(".demo.source"): b""} for folder in ("out", "a/out", "b/out"))
    assert shared in own


def check_tune() -> None:
    Path("tuned.toml").write_text("[op.a]\nkind = 'relu'\ninputs.x = ['n', 40]\ngears.n = [1, 2, 3, 4, 5, 6, 7, 8]")
    bank, killed = Path("tuned.bank"), 0
    succeed(TUNE)
    for turn in range(12):
        lines = bank.read_text().count("name = ")
        killed += kill(TUNE, after(random.uniform(0, 2)) if turn % 3 else Path(".gearsmith-bank").exists, turn % 2 == 0)
        succeed("check tuned.toml")
        assert bank.read_text().count("name = ") >= lines > 0
    Path(".gearsmith-bank").unlink(missing_ok=True)
    old = bank.read_bytes()
    assert fails_for_room(TUNE, 0) and bank.read_bytes() == old
    succeed(TUNE, TUNE, TUNE)
    succeed("check tuned.toml")
    assert killed and bank.read_text().count("name = ") >= old.count(b"name = ")
    print(f"tune: {killed} killed, 1 out of room, 3 at once", flush=True)


def main() -> None:
    os.environ["GEARSMITH_CACHE"] = os.path.abspath("cache")
    new_spec()
    check_output("gen", 30, [0, 4, 8, 12, 16])
    check_gens_at_once()
    shutil.rmtree("out")
    assert all(kill("build demo.toml --out out", after(seconds)) for seconds in (0.5, 2, 5))
    check_output("build", 9, [0, 16, *range(24, 64, 4), 1 << 10, 8 << 10, 40 << 10, 60 << 10])
    check_builds_at_once()
    check_tune()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as disk, contextlib.ExitStack() as stack:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=3g", "tmpfs", disk], check=True)
        stack.callback(subprocess.run, ["umount", "--lazy", disk], check=True)
        os.chdir(disk)
        main()
