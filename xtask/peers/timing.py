"""How a call is timed. `xtask/bench/src/timing.rs` does the same for Gearsmith."""

import statistics
import time
import timeit
from collections.abc import Callable

WARM_UP = 3e-3
TURN = 15e-3
BATCH = 200e-6


def turn(call: Callable[[], object]) -> float:
    """Calls `call` for one turn, and returns its median time in microseconds."""
    timer = timeit.Timer(call)
    start, calls = time.perf_counter(), 1
    while time.perf_counter() - start < WARM_UP:
        calls *= 2 if timer.timeit(calls) < BATCH else 1
    start = time.perf_counter()
    samples: list[float] = []
    while len(samples) < 3 or time.perf_counter() - start < TURN:
        samples.append(timer.timeit(calls) * 1e6 / calls)
    return statistics.median(samples)


def wait_until_idle() -> None:
    """Returns once this process's threads have stopped spinning, so that they take no core from the next turn."""
    # Longer than a tick of the scheduler, which is when the time of other threads is booked.
    window = 12e-3
    for _ in range(500):
        used = time.process_time()
        time.sleep(window)
        if time.process_time() - used < window / 10:
            return
    raise RuntimeError("its threads keep spinning while it is idle")
