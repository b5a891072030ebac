"""SmolLM2 in each runtime, behind one interface: `feed` takes tokens and gives logits, and `truncate` goes back."""

import ctypes
import json
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import onnxruntime as ort

STATE = 'state = { "past_key_values.*" = "present.*" }'
CAPACITY = 2304


class Decoder(Protocol):
    def feed(self, tokens: Any) -> Any: ...
    def truncate(self, length: int) -> None: ...


def inputs(names: Any, tokens: Any, mask: Any) -> dict[str, Any]:
    positions = np.maximum(mask.cumsum(1) - 1, 0)[:, -tokens.shape[1] :]
    return {
        name: own
        for name, own in (("input_ids", tokens), ("attention_mask", mask), ("position_ids", positions))
        if name in names
    }


class Ours:
    def __init__(self, library: Any, entry: str, threads: int, dtype: str | None = None) -> None:
        self.session, self.entry, self.names = library.Session(threads=threads), entry, library.ENTRIES[entry].inputs
        self.state = self.session.state(entry, CAPACITY, dtype)

    def feed(self, tokens: Any, mask: Any = None) -> Any:
        mask = np.ones((len(tokens), len(self.state) + tokens.shape[1]), np.int64) if mask is None else mask
        return self.session.run(self.entry, inputs(self.names, tokens, mask), state=self.state)["logits"]

    def truncate(self, length: int) -> None:
        self.state.truncate(length)


class OnnxRuntime:
    def __init__(self, path: Path, threads: int) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = ort.InferenceSession(path, options)
        self.names = [each.name for each in self.session.get_inputs()]
        self.outputs = [each.name for each in self.session.get_outputs()]
        self.past: dict[str, Any] = {}

    def feed(self, tokens: Any, mask: Any = None) -> Any:
        empty = np.zeros((len(tokens), 3, 0, 64), np.float32)
        past = self.past or {name: empty for name in self.names if name.startswith("past")}
        total = past["past_key_values.0.key"].shape[2] + tokens.shape[1]
        mask = np.ones((len(tokens), total), np.int64) if mask is None else mask
        results = dict(zip(self.outputs, self.session.run(None, inputs(self.names, tokens, mask) | past), strict=True))
        self.past = {name: results[name.replace("past_key_values", "present")] for name in past}
        return results["logits"]

    def truncate(self, length: int) -> None:
        self.past = {name: cache[:, :, :length].copy() for name, cache in self.past.items()}


class LlamaCpp:
    """With its defaults, which are a cache of f16 and flash attention. It computes the last token's logits alone."""

    def __init__(self, path: Path, threads: int) -> None:
        import llama_cpp

        self.api, self.length = llama_cpp, 0
        options = llama_cpp.llama_context_default_params()
        options.n_ctx, options.n_threads, options.n_threads_batch = CAPACITY, threads, threads
        self.model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
        self.context = llama_cpp.llama_init_from_model(self.model, options)

    def feed(self, tokens: Any) -> Any:
        ids = np.ascontiguousarray(tokens[0], np.int32)
        batch = self.api.llama_batch_get_one(ids.ctypes.data_as(ctypes.POINTER(ctypes.c_int32)), len(ids))
        if self.api.llama_decode(self.context, batch):
            raise RuntimeError("llama.cpp failed")
        self.length += len(ids)
        return np.ctypeslib.as_array(self.api.llama_get_logits_ith(self.context, -1), (1, 1, 49152))

    def truncate(self, length: int) -> None:
        self.api.llama_memory_seq_rm(self.api.llama_get_memory(self.context), 0, length, -1)


def gguf_of(source: Path, folder: Path, kind: str) -> Path:
    """A Llama model's safetensors as a file of llama.cpp, `Q8_0` or `Q4_0`, without a vocabulary."""
    import gguf
    import llama_cpp
    from safetensors.torch import load_file

    whole, path = folder / "f32.gguf", folder / f"{kind}.gguf"
    if not whole.exists():
        config, writer = json.loads((source / "config.json").read_text()), gguf.GGUFWriter(whole, "llama")
        heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
        writer.add_block_count(config["num_hidden_layers"])
        writer.add_context_length(config["max_position_embeddings"])
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_head_count(heads["q_proj"])
        writer.add_head_count_kv(heads["k_proj"])
        writer.add_rope_freq_base(config["rope_theta"])
        writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
        writer.add_vocab_size(config["vocab_size"])
        writer.add_tokenizer_model("no_vocab")
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
        for name, tensor in load_file(source / "model.safetensors").items():
            array = tensor.float().numpy()
            # Its rotation pairs neighbours, and not the two halves of a head.
            if count := heads.get(name.split(".")[-2]):
                array = array.reshape(count, 2, -1, array.shape[1]).swapaxes(1, 2).reshape(array.shape)
            writer.add_tensor(names.get_name(name, (".weight",)), array)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
    if not path.exists():
        options = llama_cpp.llama_model_quantize_default_params()
        options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
        llama_cpp.llama_model_quantize(bytes(whole), bytes(path), ctypes.byref(options))
    return path
