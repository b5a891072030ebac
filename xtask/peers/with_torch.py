"""PyTorch, eager or through `torch.compile`."""

import os
import shlex
import sys
from collections.abc import Iterator
from functools import partial
from inspect import signature
from pathlib import Path

import torch
from torch import Tensor

import formulas
from formulas import EAGER_ALTERNATIVES, Formula
from protocol import Array, Case, Form


class Torch:
    def __init__(self, threads: int, *, compiled: bool) -> None:
        torch.set_num_threads(threads)
        torch.set_grad_enabled(False)
        self.compiled = compiled
        self.version = str(torch.__version__) + (f", {vector_isa()}" if compiled else "")

    def forms(self, case: Case) -> Iterator[Form]:
        dtype = {"f32": torch.float32, "bf16": torch.bfloat16}[case.dtype]
        formula = formulas.named(case.operator)
        inputs = {name: torch.tensor(array, dtype=dtype) for name, array in case.inputs.items()}
        arguments = [inputs[name] for name in signature(formula).parameters if name not in case.parameters]
        if self.compiled:
            yield form(formulas.compiled(formula), arguments)
        else:
            for each in [formula, *EAGER_ALTERNATIVES.get(case.operator, [])]:
                yield form(partial(each, **case.parameters), arguments)


def form(formula: Formula, arguments: list[Tensor]) -> Form:
    def results() -> list[Array]:
        outputs = formula(*arguments)
        return [output.float().numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])]

    return Form(partial(formula, *arguments), results)


def vector_isa() -> str:
    """Makes sure that `torch.compile` emits vector code, and names its instruction set.

    Where its trial build fails, it falls back without a word to scalar code that is several times slower. With a
    PyTorch that links SLEEF dynamically, as conda-forge's does, that build needs `-lsleef`.
    """
    libraries = Path(sys.prefix, "lib")
    if any(libraries.glob("libsleef.*")):
        os.environ["CXX"] = str(compiler_that_links_sleef(libraries))
    # Inductor reads `CXX` when it is imported.
    from torch._inductor.cpu_vec_isa import invalid_vec_isa, pick_vec_isa

    isa = pick_vec_isa()
    if isa is invalid_vec_isa:
        raise RuntimeError("it cannot build vector code with this C++ compiler, and would be timed on scalar code")
    return str(isa).split()[0]


def compiler_that_links_sleef(libraries: Path) -> Path:
    """Writes a wrapper. Its path is part of Inductor's cache keys, so it stays the same from run to run."""
    compiler, folder = os.environ.get("CXX", "g++"), shlex.quote(str(libraries))
    wrapper = Path(__file__).resolve().parents[2] / "target" / "peers" / "g++"
    wrapper.parent.mkdir(parents=True, exist_ok=True)
    wrapper.write_text(
        "#!/bin/sh\n"
        f'case " $* " in *" -shared "*) set -- "$@" -L{folder} -Wl,-rpath,{folder} -lsleef ;; esac\n'
        f'exec {compiler} "$@"\n'
    )
    wrapper.chmod(0o755)
    return wrapper
