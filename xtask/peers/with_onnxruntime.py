"""ONNX Runtime, with its inputs and outputs bound."""

from collections.abc import Iterator

import onnxruntime as ort

import graphs
from protocol import Array, Case, Form, aligned


class OnnxRuntime:
    def __init__(self, threads: int) -> None:
        ort.disable_telemetry_events()
        self.version: str = ort.__version__
        self.options = ort.SessionOptions()
        self.options.intra_op_num_threads = threads
        self.options.log_severity_level = 3

    def forms(self, case: Case) -> Iterator[Form]:
        return (self.form(case, model) for model in graphs.models(case, fused=True))

    def form(self, case: Case, model: bytes) -> Form:
        session = ort.InferenceSession(model, self.options, providers=["CPUExecutionProvider"])
        arrays = {name: aligned(array.shape, array) for name, array in graphs.activations(case).items()}
        arrays |= {name: aligned(case.shape) for name in case.outputs}
        binding = session.io_binding()
        for name, array in arrays.items():
            bind = binding.bind_output if name in case.outputs else binding.bind_input
            bind(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)

        def results() -> list[Array]:
            session.run_with_iobinding(binding)
            return [arrays[name] for name in case.outputs]

        return Form(lambda: session.run_with_iobinding(binding), results)
