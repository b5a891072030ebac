"""Checks that each limit refuses quickly, and that below the limits time and memory grow in proportion.
Large models must also stay under a peak of memory.

Usage: limits.py GEARSMITH [WORD...], where the words choose among the cases. Linux only.
"""

import os
import resource
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import inputs
from inputs import Files, Maker, chain, config, each, kernel, option_file, spec

MEMORY = 1 << 30
MOST_SECONDS = 30
# Ten times the input may cost this many times as much, which leaves room for caches and sorting.
MOST_GROWTH = 20
RELU = "[op.a]\nkind = 'relu'\n"

# A maker, its size, and what the command must say.
REFUSED: dict[str, tuple[Maker, int, str]] = {
    "rank": (lambda n: spec(f"{RELU}inputs.x = [{'1,' * n}]"), 1_000_000, "over the limit of 8"),
    "rank in a config": (lambda n: config(f"input_shape=v0:{'-1,' * n}1"), 1_000_000, "the limit is 8"),
    "gears": (
        lambda n: spec(f"{RELU}inputs.x = ['d0', 'd1', 'd2']\n" + each(3, f"gears.d@ = {list(range(n))}\n")),
        100_000,
        "over the limit of 256",
    ),
    "gears in a config": (
        lambda n: config(f"input_shape=v0:-1,8\ndynamic_dims={each(n, '$', ';')}"),
        400_000,
        "the limit is 256",
    ),
    "bytes": (lambda n: spec("#" * n), 100 << 20, "limit of 4 MiB"),
    "kernels": (
        lambda n: (
            spec("kernels = 'k.rs'\n" + each(n, "op.a@.kind = 'k@'\n"))
            | {"k.rs": each(n, "#[kernel] fn k@(x: Row) -> Row { x * @.5 }\n")}
        ),
        20_000,
        "limit of 4096 distinct kernels",
    ),
    "nodes": (inputs.doubling, 60, "limit of 100000 nodes"),
    "nodes of many entries": (lambda n: inputs.doubling(14, n), 10_000, "nodes"),
    "nodes of a model": (inputs.relus, 100_001, "over the limit of 100000"),
    "steps": (lambda n: chain(n, keys=f"gears.n = {list(range(256))}"), 20_000, "over the limit of 2000000"),
    "depth": (lambda n: kernel("(" * n + "x" + ")" * n), 1_000_000, "128 deep"),
    "depth of calls": (lambda n: kernel("x" + "()" * n), 1_000_000, "128 deep"),
    "depth of closures": (lambda n: kernel("|a, b| " * n + "x"), 100_000, "128 deep"),
    "depth of types": (lambda n: kernel(f"let y: {'A<B, ' * n}C{'>' * n} = x; y"), 100_000, "128 deep"),
    "depth of attributes": (lambda n: kernel("-#[a] " * n + "x"), 100_000, "128 deep"),
    "depth in a module": (lambda n: kernel("y", f"mod m {{ {'(' * n}{')' * n} }}"), 1_000_000, "cannot find `y`"),
    "operations": (lambda n: kernel("let x = x + x;" * n + "x"), 100_000, "over the limit of 100000 operations"),
    "reductions": (lambda n: kernel("let x = x - max(x);" * n + "x"), 10_000, "reductions, over the limit of 16"),
    "tensors": (lambda n: inputs.parameters(n, "Row"), 10_000, "over the limit of 16"),
    "attributes": (lambda n: inputs.parameters(n, "f32"), 10_000, "over the limit of 16"),
    "switches": (lambda n: inputs.parameters(n, "bool"), 10_000, "over the limit of 6"),
    "depth of a tuple": (lambda n: kernel("let x = (x,);" * n + "x"), 30_000, "over the limit"),
    "size of a tuple": (lambda n: kernel("let x = (x, x);" * n + "x"), 60, "over the limit"),
    "depth of TOML": (lambda n: spec(f"a = {'[' * n}{']' * n}"), 1_000_000, "not valid TOML"),
    "depth of a key": (lambda n: spec(f"options{'.a' * n} = 1"), 1_000_000, "not valid TOML"),
    "depth of functions": (inputs.nested_functions, 10_000, "over the limit of 32 deep"),
    "nodes of functions": (inputs.nested_functions, 30, "over the limit of 100000 nodes"),
    "depth of JSON": (lambda n: option_file("modify_mixlist", "[" * n), 1_000_000, "not valid JSON"),
    "a doubled constant": (inputs.doubled_constant, 70, "more than memory can hold"),
}

# A maker, its usual size, and whether the input is sound.
GROWING: dict[str, tuple[Maker, int, bool]] = {
    "gears": (lambda n: chain(100, keys=f"gears.n = {list(range(1, n + 1))}"), 25, True),
    "gears of a model": (lambda n: inputs.relus(1000, f"gears.n = {list(range(1, n + 1))}"), 25, True),
    "entries": (lambda n: spec(each(n, "op.a@ = { kind = 'relu', inputs.x = [$] }\n")), 300, True),
    "row nodes": (chain, 1000, True),
    "map nodes": (lambda n: chain(n, "relu"), 2000, True),
    "dims": (
        lambda n: spec(
            "[graph.g]\nnodes = [{kind='relu',inputs='x0',outputs='y'}]\noutputs = 'y'\n"
            + each(n, "inputs.x@ = ['d@']\ngears.d@ = 1\nbounds.d@ = '1~9'\n")
        ),
        1000,
        True,
    ),
    "model nodes": (inputs.relus, 5000, True),
    "model weights": (inputs.biases, 1000, True),
    "model inputs": (inputs.many_inputs, 1000, True),
    "model outputs": (inputs.branches, 1000, True),
    "shape arithmetic": (inputs.shape_arithmetic, 2000, True),
    "a product of dims": (inputs.product_of_dims, 100, True),
    "a tensor": (lambda n: chain(100, keys=f"gears.n = [{n}]"), 1_000_000, True),
    "a weight": (inputs.weight, 200_000, True),
    "a weight folded again and again": (inputs.rewritten_weight, 100, True),
    "operations": (lambda n: kernel("let y = x;" + "let y = y * x;" * n + "y"), 2000, True),
    "helpers": (lambda n: kernel(each(n, "fn f@(x: Row) -> Row { x } let x = f@(x);") + "x"), 2000, True),
    "a bank": (inputs.bank, 3000, True),
    "a config": (lambda n: config(each(n, "key@=1\n[section@]\n[acl_build_options]\n")), 5000, True),
    "switches": (lambda n: option_file("fusion_switch_file", each(n, "Pass@:off\n")), 10_000, True),
    "a mixlist": (
        lambda n: option_file("modify_mixlist", '{"black-list": {"to-add": [' + each(n, '"T@"', ",") + "]}}"),
        10_000,
        True,
    ),
    "modes by node": (
        lambda n: option_file("op_precision_mode", "[ByNodeName]\n" + each(n, "v$=high_performance\n"), n),
        1000,
        True,
    ),
    "unknown operators": (lambda n: spec(each(n, "op.a@.kind = 'rleu@'\n")), 5000, False),
    "unknown nodes": (lambda n: spec(each(n, "op.a@.kind = 'relu'\n") + str(chain(n, "x")["spec.toml"])), 1000, False),
    "unknown dims": (lambda n: spec(RELU + each(n, "inputs.x@ = ['d@']\nbounds.e@ = 1\n")), 1000, False),
    "unknown inputs": (lambda n: config("input_shape=" + each(n, "x@:1", ";")), 5000, False),
    "unknown variables": (lambda n: kernel(each(n, "let a@ = b@;") + "x"), 1000, False),
}

# A maker, its size, and the most resident memory that it may take, also when its crate is there already.
LARGE: dict[str, tuple[Maker, int, int]] = {
    "1 GiB of weights": (lambda n: inputs.heavy(n, is_external=False), 1024, MEMORY * 3 // 2),
    "1 GiB of external data": (lambda n: inputs.heavy(n, is_external=True), 1024, MEMORY * 3 // 2),
    "16,800 nodes": (inputs.layers, 2400, 10**9),
}


@dataclass
class Cost:
    status: int
    seconds: float
    bytes: int
    messages: str

    def __str__(self) -> str:
        return f"{self.seconds:5.2f} s {self.bytes >> 20:4} MiB"


def cap(times: int) -> None:
    for kind, most in [(resource.RLIMIT_AS, MEMORY), (resource.RLIMIT_CPU, MOST_SECONDS), (resource.RLIMIT_CORE, 0)]:
        resource.setrlimit(kind, (most * times, most * times))


def generate(gearsmith: Path, files: Files, runs: int = 1, room: int = 1) -> Cost:
    """The run with the highest peak, under caps that are `room` times the usual ones."""
    with tempfile.TemporaryDirectory() as folder:
        for name, contents in files.items():
            Path(folder, name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        costs = [measure(gearsmith, folder, room) for _ in range(runs)]
    return max(costs, key=lambda cost: (cost.status != 0, cost.bytes))


def measure(gearsmith: Path, folder: str, room: int) -> Cost:
    """GNU time measures, since a child of this process would inherit its peak of memory."""
    command = ["time", "-o", "cost", "-f", "%U %S %M", os.fspath(gearsmith), "gen", "spec.toml", "--out", "out"]
    done = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, preexec_fn=lambda: cap(room), check=False
    )
    user, system, kib = Path(folder, "cost").read_text().split()[-3:]
    return Cost(done.returncode, float(user) + float(system), int(kib) << 10, done.stderr)


def report(name: str, figures: str, is_right: bool, cost: Cost) -> bool:
    print(
        f"{name:32} {figures}" + ("" if is_right else f"  FAILED ({cost.status}) {cost.messages[:160]!r}"), flush=True
    )
    return is_right


def main() -> None:
    gearsmith, words, results = Path(sys.argv[1]).resolve(), sys.argv[2:] or [""], []
    for name, (make, size, message) in REFUSED.items():
        if any(word in f"refused {name}" for word in words):
            cost = generate(gearsmith, make(size))
            results.append(report(name, f"refused in {cost}", cost.status == 1 and message in cost.messages, cost))
    for name, (make, size, is_sound) in GROWING.items():
        if any(word in f"growing {name}" for word in words):
            small, large = (generate(gearsmith, make(size * times)) for times in (1, 10))
            growth = max(large.seconds / max(small.seconds, 0.05), large.bytes / small.bytes)
            is_right = small.status == large.status == (0 if is_sound else 1) and growth < MOST_GROWTH
            results.append(report(name, f"{size:6}: {small}; ten times: {large}", is_right, large))
    for name, (make, size, most) in LARGE.items():
        if any(word in f"large {name}" for word in words):
            cost = generate(gearsmith, make(size), runs=2, room=8)
            results.append(report(name, str(cost), cost.status == 0 and cost.bytes <= most, cost))
    sys.exit(0 if results and all(results) else 1)


if __name__ == "__main__":
    main()
