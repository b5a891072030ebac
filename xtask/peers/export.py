"""Fetches or exports the models that the benchmark and the model checks use: `export.py FOLDER [NAME…]`.

Each becomes `FOLDER/NAME/model.onnx`, unless that is there already.
"""

import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

LAYERS = 6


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


MODELS: dict[str, Callable[[Path], None]] = {
    **{it.__name__: it for it in (minilm, minilm_int8, distilbert, distilbert_int8, flan_t5_encoder, distilgpt2)},
    "resnet18": partial(of_timm, "resnet18.a1_in1k"),
    "resnet18_int8": partial(in_qdq, "resnet18"),
    "mobilenet_v2": partial(of_timm, "mobilenetv2_100.ra_in1k"),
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
