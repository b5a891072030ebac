"""Has the `gearsmith` command compile a spec. It answers with a line of JSON for each thing that happens."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sysconfig
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

#: The stages of a build, and the seconds after which they are shown.
STAGES, PATIENCE = 3, 2.0


class CompileError(RuntimeError):
    """A model that was refused, or that could not be built."""


def command() -> str:
    """The one that was installed with this package, though its environment may not be active."""
    schemes = sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user")
    folders = [str(Path(__file__).parents[1] / "bin"), *(sysconfig.get_path("scripts", each) for each in schemes)]
    found = shutil.which("gearsmith", path=os.pathsep.join([*folders, *os.get_exec_path()]))
    if found is None:
        raise CompileError("the `gearsmith` command is missing; install the package again")
    return found


@contextmanager
def compiled(name: str, spec: str, progress: bool) -> Iterator[Path]:
    """Gives the path of the module. The command lives on meanwhile, which keeps the cache from being trimmed."""
    line, pipe = [command(), "compile", "--", name, spec], subprocess.PIPE
    with tempfile.TemporaryFile() as log, subprocess.Popen(line, stdin=pipe, stdout=pipe, stderr=log) as process:
        assert process.stdout is not None
        try:
            answers = _follow(process.stdout, name if progress else None)
        except BaseException:
            process.kill()
            raise
        if answers.get("warnings"):
            warnings.warn(answers["warnings"], stacklevel=4)
        if "module" not in answers:
            process.wait()
            log.seek(0)
            raise CompileError(answers.get("error") or log.read().decode(errors="replace"))
        yield Path(answers["module"])


def _follow(lines: IO[bytes], title: str | None) -> dict[str, str]:
    """The answers up to the last one, with a bar for the stages if they take long."""
    answers: dict[str, str] = {}
    stages = [""]

    def read() -> None:
        for answer in map(json.loads, lines):
            answers.update(answer)
            stages.extend(answer[key] for key in answer if key == "stage")
            if "module" in answer or "error" in answer:
                return

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    reader.join(None if title is None else PATIENCE)
    if reader.is_alive():
        from tqdm import tqdm

        with tqdm(total=STAGES, leave=False, bar_format="{desc}|{bar:20}| {n}/{total}, {elapsed}") as bar:
            while reader.is_alive():
                bar.n = max(len(stages) - 2, 0)
                bar.set_description_str(f"{title}: {stages[-1]} ")
                reader.join(1)
    return answers
