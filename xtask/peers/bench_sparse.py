"""Times products with 2:4 weights beside the same weights stored whole: `bench_sparse.py GEARSMITH [THREADS…]`.

GEARSMITH is the command. The weights are far larger than the cache.
"""

import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np

import models
from bench_models import race

TERMS, COLUMNS = 8192, 16384
PRECISIONS = {"f32": "", "enforce_fp16": "precision_mode = 'enforce_fp16'", "int8": "quantize = 'int8'"}


def main() -> None:
    command, *wanted = sys.argv[1:]
    random = np.random.default_rng(0)
    fours = random.standard_normal((TERMS // 4, 4, COLUMNS), np.float32)
    np.put_along_axis(fours, np.argpartition(abs(fours), 2, 1)[:, :2], 0, 1)
    print("| Weights | Bytes | Threads | Rows | Whole, ms | 2:4, ms | Ratio |\n|---|--:|--:|--:|--:|--:|--:|")
    for precision, option in PRECISIONS.items():
        with tempfile.TemporaryDirectory() as temporary:
            folder, names = Path(temporary), [f"{kind}_{precision}" for kind in ("whole", "sparse")]
            np.save(folder / "b.npy", fours.reshape(TERMS, COLUMNS))
            spec = f"[op.layer]\nkind = 'matmul'\ninputs.a = ['rows', {TERMS}]\nweights.b = 'b.npy'\n{option}\n"
            libraries = [models.build(command, folder, it, f"{spec}sparsity = {at}") for at, it in enumerate(names)]
            whole, sparse = ((folder / name / f"{name}.weights").stat().st_size for name in names)
            for threads in wanted or ["1", "2"]:
                sessions = [library.Session(threads=int(threads)) for library in libraries]
                for rows in (1, 64):
                    a = random.standard_normal((rows, TERMS), np.float32)
                    bindings = [session.bind("layer", {"a": a}) for session in sessions]
                    times = race([binding.replay for binding in bindings])
                    assert models.relative_error(*(next(iter(it.outputs.values())) for it in bindings)) < 1e-5
                    medians = " | ".join(f"{statistics.median(own):.1f}" for own in times)
                    ratio = statistics.median(map(float.__truediv__, *times))
                    print(f"| {precision} | {sparse / whole:.2f} | {threads} | {rows} | {medians} | {ratio:.2f}× |")


if __name__ == "__main__":
    main()
