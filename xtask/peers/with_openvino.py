"""OpenVINO, with static shapes and tensors that its request owns."""

import sys
from collections.abc import Iterator
from functools import partial

import graphs
from protocol import Array, Case, Form

# Importing OpenVINO sends usage statistics if it can import this package.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino as ov  # noqa: E402
from openvino import opset13  # noqa: E402


class OpenVino:
    def __init__(self, threads: int, may_round: bool = False) -> None:
        self.version: str = ov.__version__.split("-")[0]
        self.core = ov.Core()
        # On a CPU with bf16 instructions, its default is to compute an f32 model in bf16.
        has_bf16 = "BF16" in self.core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        self.config = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "bf16" if may_round and has_bf16 else "f32",
            "INFERENCE_NUM_THREADS": threads,
        }

    def forms(self, case: Case) -> Iterator[Form]:
        yield from (self.form(case, self.core.read_model(model)) for model in graphs.models(case, fused=False))
        if case.operator == "attention":
            q, k, v = (opset13.parameter(case.shape, ov.Type.f32, name=name) for name in "qkv")
            y = opset13.scaled_dot_product_attention(q, k, v)
            y.output(0).get_tensor().set_names({"y"})
            yield self.form(case, ov.Model([y], [q, k, v]))

    def form(self, case: Case, model: ov.Model) -> Form:
        request = self.core.compile_model(model, "CPU", self.config).create_infer_request()
        for name, array in graphs.activations(case).items():
            request.get_tensor(name).data[...] = array
        run = partial(request.infer, share_outputs=True)

        def results() -> list[Array]:
            run()
            return [request.get_tensor(name).data for name in case.outputs]

        return Form(run, results)
