"""Caps the peers at AVX2 where `GEARSMITH_ISA` caps Gearsmith there. ONNX Runtime has no switch for that."""

import ctypes
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SWITCHES = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    # Inductor's usual cache would hand back code that was written for 16 lanes.
    "TORCHINDUCTOR_CACHE_DIR": str(Path(__file__).resolve().parents[2] / "target" / "peers" / "avx2"),
}


def like_gearsmith() -> None:
    """Call it first: it may start the program again."""
    if os.environ.get("GEARSMITH_ISA") != "avx2" or "avx512f" not in Path("/proc/cpuinfo").read_text():
        return
    if not SWITCHES.items() <= os.environ.items():
        # NumPy has loaded its BLAS by now, which PyTorch shares, so the program starts again.
        os.execve(sys.executable, sys.orig_argv, {**os.environ, **SWITCHES})
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("without_avx512.c"), f"{folder}/without_avx512.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-O1", source, "-o", library], check=True)
        if ctypes.CDLL(library).hide_avx512() != 0:
            raise RuntimeError("this machine cannot trap CPUID, so the peers cannot be capped at AVX2")
