"""Times MobileNetV2 from a 1080p NV12 frame: `bench_camera.py GEARSMITH FOLDER [THREADS…]`.

GEARSMITH is the command, and FOLDER keeps the models of `export.py`. All take turns in this one process.
"""

import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import cap
import export
import models
from bench_models import race, with_onnx_runtime
from with_openvino import OpenVino

HEIGHT, WIDTH, SIDE = 1080, 1920, 224
MEAN, STD = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]


def converted_first(frame: Any) -> Any:
    """The steps in our order."""
    return cv2.resize(cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12), (SIDE, SIDE))


def resized_first(frame: Any) -> Any:
    """Much less work, but the colours have half the resolution."""
    pairs = cv2.resize(frame[HEIGHT:].reshape(HEIGHT // 2, WIDTH // 2, 2), (SIDE // 2, SIDE // 2))
    return cv2.cvtColorTwoPlane(cv2.resize(frame[:HEIGHT], (SIDE, SIDE)), pairs, cv2.COLOR_YUV2RGB_NV12)


def normalize(rgb: Any, image: Any) -> None:
    for plane, to, mean, std in zip(cv2.split(rgb), image[0], MEAN, STD, strict=True):
        cv2.addWeighted(plane, 1 / std, plane, 0, -mean / std, to, cv2.CV_32F)


def with_opencv(path: Path, frame: Any, to_rgb: Callable[[Any], Any], threads: int) -> Callable[[], object]:
    image = np.zeros((1, 3, SIDE, SIDE), np.float32)
    model = with_onnx_runtime(path, {"image": image}, threads)

    def run() -> object:
        normalize(to_rgb(frame), image)
        return model()

    return run


def with_openvino(path: Path, frame: Any, threads: int) -> Callable[[], object]:
    import openvino as ov
    from openvino.preprocess import ColorFormat, PrePostProcessor, ResizeAlgorithm

    peer = OpenVino(threads)
    model = peer.core.read_model(path)
    model.reshape([1, 3, SIDE, SIDE])
    steps = PrePostProcessor(model)
    tensor = steps.input().tensor().set_element_type(ov.Type.u8).set_color_format(ColorFormat.NV12_SINGLE_PLANE)
    tensor.set_spatial_static_shape(HEIGHT, WIDTH)
    steps.input().model().set_layout(ov.Layout("NCHW"))
    resized = steps.input().preprocess().convert_color(ColorFormat.RGB).resize(ResizeAlgorithm.RESIZE_LINEAR)
    resized.convert_element_type(ov.Type.f32).mean(MEAN).scale(STD)
    request = peer.core.compile_model(steps.build(), "CPU", peer.config).create_infer_request()
    request.get_input_tensor().data[0, :, :, 0] = frame
    return partial(request.infer, share_outputs=True)


def table(library: Any, path: Path, threads: int) -> None:
    cv2.setNumThreads(threads)
    noise = np.random.default_rng(0).integers(16, 236, (HEIGHT * 3 // 16, WIDTH // 8), np.uint8)
    frame, image = cv2.resize(noise, (WIDTH, HEIGHT * 3 // 2)), np.zeros((1, 3, SIDE, SIDE), np.float32)
    normalize(converted_first(frame), image)
    session = library.Session(threads=threads)
    ours, alone = session.bind("camera", {"image": frame[None, :, :, None]}), session.bind("plain", {"image": image})
    calls = {
        "Ours": ours.replay,
        "Ours, the model alone": alone.replay,
        "OpenCV, then ONNX Runtime": with_opencv(path, frame, converted_first, threads),
        "The same, resizing the planes first": with_opencv(path, frame, resized_first, threads),
        "OpenVINO, with its own preprocessing": with_openvino(path, frame, threads),
    }
    all_times = race(list(calls.values()))
    # OpenCV rounds the resized image to bytes.
    assert models.relative_error(ours.outputs["logits"], alone.outputs["logits"]) < 0.05
    print(f"\n| {threads} thread(s) | ms | Over ours |\n|---|--:|--:|")
    for name, times in zip(calls, all_times, strict=True):
        ratio = statistics.median(map(float.__truediv__, times, all_times[0]))
        print(f"| {name} | {statistics.median(times):.2f} | {ratio:.3f}× |", flush=True)


def main() -> None:
    command, kept, *wanted = sys.argv[1:]
    cap.like_gearsmith()
    path, gears = export.fetch(Path(kept), "mobilenet_v2"), [models.dims("mobilenet_v2", (1, SIDE, SIDE))]
    keys = f"format = 'nv12', size = [{HEIGHT}, {WIDTH}], resize = true, mean = {MEAN}, std = {STD}"
    camera = f"inputs.image = [1, 3, {SIDE}, {SIDE}]\nimages.image = {{ {keys} }}"
    spec = models.entry("plain", path, gears) + models.entry("camera", path, [], camera)
    with tempfile.TemporaryDirectory() as folder:
        library = models.build(command, Path(folder), "camera", spec)
        for threads in wanted or ["1", "2"]:
            table(library, path, int(threads))


if __name__ == "__main__":
    main()
