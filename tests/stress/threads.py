"""Stresses the pool through a built library. Every result must have the bits that one thread gives, and none may hang.

Usage: threads.py LIBRARY [SECONDS], where LIBRARY is what `gearsmith build library.toml` wrote. Linux only.
"""

import faulthandler
import importlib
import os
import signal
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy

sys.path.insert(0, sys.argv[1])
library = importlib.import_module("library")
SECONDS = float(sys.argv[2]) if sys.argv[2:] else 10.0
# A call that takes this long has hung.
PATIENCE = 30


def samples(*shape: int) -> Any:
    return numpy.random.default_rng(shape).standard_normal(shape, "float32")


CALLS = [("scores", {"x": samples(*shape)}) for shape in [(1, 4), (1001, 77), (1, 100_001)]]
CALLS += [("product", {"a": samples(m, k), "b": samples(k, n)}) for m, k, n in [(1, 700, 500), (130, 90, 210)]]
EXPECTED = [library.Session(threads=1).run(*call)["y"].tobytes() for call in CALLS]


def run(session: Any, turn: int) -> None:
    assert session.run(*CALLS[turn % len(CALLS)])["y"].tobytes() == EXPECTED[turn % len(CALLS)]


def at_once(jobs: list[Callable[[int], object]]) -> list[int]:
    """Repeats each job in a thread of its own, and returns how often each ran."""
    end = time.monotonic() + SECONDS

    def repeat(job: Callable[[int], object]) -> int:
        turn = 0
        while not turn or time.monotonic() < end:
            job(turn)
            turn += 1
        return turn

    faulthandler.dump_traceback_later(SECONDS + 2 * PATIENCE, exit=True)
    with ThreadPoolExecutor(len(jobs)) as threads:
        return list(threads.map(repeat, jobs))


def share(threads: int | None, callers: int, adaptive: bool = False) -> None:
    before = len(os.listdir("/proc/self/task"))
    session = library.Session(threads, {"adaptive": adaptive})
    started, began = len(os.listdir("/proc/self/task")) - before + 1, time.process_time()
    calls = sum(at_once([lambda turn: run(session, turn)] * callers))
    cost = (time.process_time() - began) / calls * 1e6
    title = f"{threads or f'the default of {started}'} threads{', adaptive' * adaptive}, {callers} callers"
    print(f"{title}: {calls} calls, {cost:.0f} µs of CPU time each", flush=True)


def fork_among_callers() -> None:
    """The child is made while other threads are inside the library."""
    session = library.Session(4)
    binding = session.bind(*CALLS[0])

    def fork(turn: int) -> None:
        if (child := os.fork()) == 0:
            signal.alarm(PATIENCE)
            try:
                binding.replay()
                run(session, turn)
                os._exit(0)
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status == 0, f"child {turn} {'hung' if status == -signal.SIGALRM else f'ended with {status}'}"

    others: list[Callable[[int], object]] = [
        lambda turn: run(session, turn),
        lambda _: binding.replay(),
        lambda _: session.bind(*CALLS[0]),
        lambda _: library.Session(1),
    ]
    print(f"{at_once([fork, *others * 2])[0]} forks among 8 callers", flush=True)


def main() -> None:
    for threads, callers in [(None, 1), (1, 1), (32, 1), (None, 64), (32, 64)]:
        share(threads, callers)
    share(8, 16, adaptive=True)
    sessions = sum(at_once([lambda turn: run(library.Session(4), turn)] * 8))
    print(f"{sessions} sessions of 4 threads made, used and dropped by 8 callers", flush=True)
    fork_among_callers()


if __name__ == "__main__":
    main()
