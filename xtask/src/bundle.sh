#!/bin/sh
# Checks every CUDA variant on a GPU, and prints the benchmark table. Usage: run [DEVICE_ID]
# PyTorch is taken from the Python that GEARSMITH_PYTHON names, or else from python3.
cd "$(dirname "$0")" || exit
export GEARSMITH_TEST_GPU="${1:-0}" GEARSMITH_TEST_NO_SKIPS=1
python="${GEARSMITH_PYTHON:-python3}"
# Where the system has no cuBLASLt or cuDNN, PyTorch's serve.
theirs=$("$python" -c 'import glob, nvidia; print(*glob.glob(nvidia.__path__[0] + "/*/lib"), sep=":")' 2>/dev/null)
[ -z "$theirs" ] || export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$theirs"
failed=
check() { "$@" || failed="$failed; $*"; }

check ./variants --quiet cuda::
check ./numbers --quiet
check ./calls --quiet
check ./language --quiet random
check ./contractions --quiet
check ./models --quiet --skip explain_shows_the_parts numbers:: gpu:: streams::
check ./gearsmith-bench --device "cuda:$GEARSMITH_TEST_GPU"
if [ -d whole_models ]; then
    check "$python" whole_models/models_on_gpu.py run whole_models "$GEARSMITH_TEST_GPU"
else
    echo "skipped: the bundle was made without --models"
fi

PATH="$PATH:/usr/local/cuda/bin"
if command -v compute-sanitizer >/dev/null; then
    check compute-sanitizer --error-exitcode 1 --tool memcheck ./variants --quiet cuda::
    check compute-sanitizer --error-exitcode 1 --tool memcheck ./contractions --quiet attention:: gpu:: pooling
    check compute-sanitizer --error-exitcode 1 --tool memcheck ./models --quiet gpu::
    for tool in racecheck synccheck; do
        check compute-sanitizer --error-exitcode 1 --tool "$tool" ./variants --quiet cuda::softmax::bf16
    done
else
    echo "skipped: there is no compute-sanitizer"
fi

[ -z "$failed" ] || { echo "FAILED:${failed#;}"; exit 1; }
