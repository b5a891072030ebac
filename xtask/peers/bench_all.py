"""Runs every benchmark of models, at every precision: `bench_all.py GEARSMITH FOLDER TEXT`.

GEARSMITH is the command, FOLDER keeps the models of `export.py`, and TEXT is a file of English prose. The operators
follow. A benchmark that fails, as one does without its peers, is named at the end.
"""

import os
import subprocess
import sys
from pathlib import Path


def main() -> int:
    (command, kept, text), here = sys.argv[1:], Path(__file__).parent
    scripts = [
        ["models", kept],
        ["models", kept, "others"],
        ["models", kept, "start"],
        ["precision", kept],
        ["published", kept],
        ["decoder", kept, text],
        ["camera", kept],
        ["gallery"],
        ["sparse"],
    ]
    lines = [[sys.executable, str(here / f"bench_{name}.py"), command, *rest] for name, *rest in scripts]
    lines.append(["cargo", "run", "--quiet", "--manifest-path", str(here.parent / "Cargo.toml"), "--", "bench"])
    failed = []
    for line in lines:
        print(f"\n# {' '.join(line[1:])}\n", flush=True)
        if subprocess.run(line, env={"GEARSMITH_PYTHON": sys.executable, **os.environ}, check=False).returncode:
            failed.append(f"failed: {' '.join(line)}")
    print(*failed, sep="\n", file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
