"""Fetches or exports the models that the benchmark and the model checks use: `export.py FOLDER [NAME…]`.

Each becomes `FOLDER/NAME/model.onnx`, unless that is there already.
"""

import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

LAYERS = 6
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def minilm(path: Path) -> None:
    """Opset 11, as its hub has it."""
    from huggingface_hub import hf_hub_download

    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"), path.parent)
    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)


def minilm_int8(path: Path) -> None:
    """Quantised dynamically, as its hub has it."""
    from huggingface_hub import hf_hub_download

    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"), path)


def distilbert(path: Path) -> None:
    import torch
    from huggingface_hub import hf_hub_download
    from transformers import AutoModel

    name, ids = "distilbert/distilbert-base-uncased", torch.ones(2, 9, dtype=torch.int64)
    shutil.copy(hf_hub_download(name, "tokenizer.json"), path.parent)
    model, shapes = AutoModel.from_pretrained(name, attn_implementation="eager").eval(), [{0: "batch", 1: "tokens"}] * 2
    torch.onnx.export(model, (ids, ids.clone()), path, output_names=["hidden"], dynamic_shapes=shapes, dynamo=True)


def distilbert_int8(path: Path) -> None:
    """By ONNX Runtime's `quantize_dynamic`, with its defaults."""
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    model = onnx.load(fetch(path.parents[1], "distilbert"))
    # The quantiser transposes weights without updating what the exporter noted of their shapes.
    del model.graph.value_info[:]
    quantize_dynamic(model, path)


def in_qdq(name: str, path: Path) -> None:
    """By ONNX Runtime's `quantize_static`, with a scale for each channel."""
    from onnxruntime.quantization import quantize_static

    import samples

    images = iter(samples.images(16, 0))
    reader: Any = SimpleNamespace(get_next=lambda: next(images, None))
    quantize_static(fetch(path.parents[1], name), path, reader, per_channel=True)


def of_timm(name: str, path: Path) -> None:
    """By PyTorch's older exporter."""
    import timm
    import torch

    model = timm.create_model(name, pretrained=True).eval()
    axes = {"image": {0: "batch", 2: "height", 3: "width"}}
    names: dict[str, Any] = {"input_names": ["image"], "output_names": ["logits"]}
    torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), path, dynamic_axes=axes, dynamo=False, **names)


def flan_t5_encoder(path: Path) -> None:
    """By the newer exporter, with external data."""
    import torch
    from huggingface_hub import hf_hub_download
    from transformers import T5EncoderModel

    shutil.copy(hf_hub_download("google/flan-t5-small", "tokenizer.json"), path.parent)
    model = T5EncoderModel.from_pretrained("google/flan-t5-small", attn_implementation="eager").eval()
    ids, mask = torch.ones(2, 9, dtype=torch.int64), torch.ones(2, 9, dtype=torch.int64)
    shapes = [{0: "batch", 1: "tokens"}] * 2
    torch.onnx.export(model, (ids, mask), path, output_names=["hidden"], dynamic_shapes=shapes, dynamo=True)


def distilgpt2(path: Path) -> None:
    """With its cache as inputs and outputs."""
    import torch
    from transformers import DynamicCache, GPT2LMHeadModel

    class WithCache(torch.nn.Module):  # type: ignore[misc, unused-ignore]
        def __init__(self) -> None:
            super().__init__()
            self.model = GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2")

        def forward(self, ids: torch.Tensor, mask: torch.Tensor, past: list[torch.Tensor]) -> list[torch.Tensor]:
            cache = DynamicCache()
            for layer in range(LAYERS):
                cache.update(past[2 * layer], past[2 * layer + 1], layer)
            logits = self.model(ids, attention_mask=mask, past_key_values=cache, use_cache=True).logits
            return [logits, *(half for layer in cache.layers for half in (layer.keys, layer.values))]

    halves = [f"{half}_{layer}" for layer in range(LAYERS) for half in ("key", "value")]
    past = [torch.zeros(2, 12, 5, 64) for _ in halves]
    torch.onnx.export(
        WithCache().eval(),
        (torch.ones(2, 3, dtype=torch.int64), torch.ones(2, 8, dtype=torch.int64), past),
        path,
        input_names=["input_ids", "attention_mask", *(f"past_{half}" for half in halves)],
        output_names=["logits", *(f"present_{half}" for half in halves)],
        dynamic_shapes=[{0: "batch", 1: "tokens"}, {0: "batch", 1: "total"}, [{0: "batch", 2: "past"}] * len(past)],
        dynamo=True,
    )


def of_hub(repository: str, file: str, path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copy(hf_hub_download(repository, file), path)


def smollm2(path: Path) -> None:
    """By `optimum-onnx`, with its tokenizer."""
    from optimum.exporters.onnx import main_export

    main_export(SMOLLM2, path.parent, task="text-generation-with-past", do_validation=False)


def smollm2_int8(path: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(fetch(path.parents[1], "smollm2"), path)


def smollm2_int4(path: Path) -> None:
    """By ONNX Runtime's quantiser, in groups of 32 that meet bytes."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    source = str(fetch(path.parents[1], "smollm2"))
    quantizer = MatMulNBitsQuantizer(source, block_size=32, is_symmetric=True, accuracy_level=4)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


def smollm2_grouped(path: Path) -> None:
    """By the builder of `onnxruntime-genai`, with `GroupQueryAttention` and `MatMulNBits`."""
    options = ["-m", SMOLLM2, "-o", str(path.parent), "-p", "int4", "-e", "cpu", "-c", str(path.parent / "cache")]
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
    subprocess.run([*builder, *options, "--extra_options", "hf_token=false"], check=True)


def silero(path: Path) -> None:
    """From its makers' package, `silero-vad`."""
    from importlib.metadata import distribution

    shutil.copy(str(distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")), path)


def minilm_optimized(path: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    optimize_model(str(fetch(path.parents[1], "minilm")), "bert", 12, 384).save_model_to_file(str(path))


def convnext(path: Path) -> None:
    """By PyTorch's default exporter, with random weights."""
    import timm
    import torch

    torch.onnx.export(
        timm.create_model("convnext_atto").eval(), (torch.zeros(1, 3, 224, 224),), path, input_names=["x"]
    )


def ocr(kind: str, path: Path) -> None:
    """PP-OCRv4, from the package `rapidocr_onnxruntime`."""
    from importlib.metadata import distribution

    file = f"rapidocr_onnxruntime/models/ch_PP-OCRv4_{kind}_infer.onnx"
    shutil.copy(str(distribution("rapidocr_onnxruntime").locate_file(file)), path)


def ssdlite(path: Path) -> None:
    """With its suppression, and random weights whose scores are spread as those of trained ones are."""
    import torch
    from torchvision.models.detection import ssdlite320_mobilenet_v3_large

    torch.manual_seed(0)
    model, images = ssdlite320_mobilenet_v3_large(weights_backbone=None, score_thresh=0.1), torch.rand(4, 3, 320, 320)
    for norm in (it for it in model.modules() if isinstance(it, torch.nn.BatchNorm2d)):
        norm.momentum = 1.0
    with torch.no_grad():
        model.head(list(model.backbone(2 * images - 1).values()))
    torch.onnx.export(model.eval(), (images[:1],), path, input_names=["x"], dynamo=False)


def recurrent(kind: str, path: Path) -> None:
    """Two layers of 256 units in both directions, with random weights."""
    import torch

    model, axes = getattr(torch.nn, kind)(128, 256, 2, bidirectional=True).eval(), {"x": {0: "steps", 1: "batch"}}
    torch.onnx.export(model, (torch.zeros(9, 1, 128),), path, input_names=["x"], dynamic_axes=axes, dynamo=False)


MODELS: dict[str, Callable[[Path], None]] = {
    **{it.__name__: it for it in (minilm, minilm_int8, distilbert, distilbert_int8, flan_t5_encoder, distilgpt2)},
    **{it.__name__: it for it in (silero, minilm_optimized, convnext, ssdlite)},
    **{it.__name__: it for it in (smollm2, smollm2_int8, smollm2_int4, smollm2_grouped)},
    **{kind.lower(): partial(recurrent, kind) for kind in ("LSTM", "GRU")},
    "piper": partial(of_hub, "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": partial(of_hub, "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
    "kokoro_int8": partial(of_hub, "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx"),
    "whisper_decoder": partial(of_hub, "Xenova/whisper-tiny", "onnx/decoder_model_merged.onnx"),
    "whisper_encoder": partial(of_hub, "Xenova/whisper-tiny", "onnx/encoder_model.onnx"),
    "resnet18": partial(of_timm, "resnet18.a1_in1k"),
    "resnet18_int8": partial(in_qdq, "resnet18"),
    "mobilenet_v2": partial(of_timm, "mobilenetv2_100.ra_in1k"),
    "mobilenet_v3": partial(of_timm, "mobilenetv3_large_100.ra_in1k"),
    "efficientnet_b0": partial(of_timm, "efficientnet_b0.ra_in1k"),
    "resnet50": partial(of_timm, "resnet50.a1_in1k"),
    "ocr_detection": partial(ocr, "det"),
    "ocr_recognition": partial(ocr, "rec"),
    "mobilenet_v2_int8": partial(in_qdq, "mobilenet_v2"),
}


def fetch(folder: Path, name: str) -> Path:
    path = folder / name / "model.onnx"
    if not path.exists():
        staged = folder / f"{name}.partial"
        staged.mkdir(parents=True, exist_ok=True)
        MODELS[name](staged / path.name)
        staged.rename(path.parent)
    return path


if __name__ == "__main__":
    for name in sys.argv[2:] or MODELS:
        print(fetch(Path(sys.argv[1]), name))
