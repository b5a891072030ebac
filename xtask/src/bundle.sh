#!/bin/sh
# Checks every CUDA variant on a GPU, and prints the benchmark table. Usage: run [DEVICE_ID]
# PyTorch is taken from the Python that GEARSMITH_PYTHON names, or else from python3.
cd "$(dirname "$0")" || exit
export GEARSMITH_TEST_GPU="${1:-0}" GEARSMITH_TEST_NO_SKIPS=1
failed=
check() { "$@" || failed="$failed; $*"; }

check ./variants --quiet cuda::
check ./numbers --quiet
check ./calls --quiet
check ./language --quiet random
check ./gearsmith-bench --device "cuda:$GEARSMITH_TEST_GPU"

PATH="$PATH:/usr/local/cuda/bin"
if command -v compute-sanitizer >/dev/null; then
    check compute-sanitizer --error-exitcode 1 --tool memcheck ./variants --quiet cuda::
    for tool in racecheck synccheck; do
        check compute-sanitizer --error-exitcode 1 --tool "$tool" ./variants --quiet cuda::softmax::bf16
    done
else
    echo "skipped: there is no compute-sanitizer"
fi

[ -z "$failed" ] || { echo "FAILED:${failed#;}"; exit 1; }
