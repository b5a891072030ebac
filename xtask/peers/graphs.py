"""Each case as ONNX models: in standard operators, and in ONNX Runtime's fused ones where it has any."""

from collections.abc import Iterator

import onnx
from onnx import helper, numpy_helper

from attributes import EPSILON, GROUPS, RMS_EPSILON
from protocol import Array, Case

#: These are constants of the model, which lets a peer prepare them.
WEIGHTS = ("gamma", "beta")

SPLIT = "a, b = Split <axis = -1, num_outputs = 2> (x)"
GROUP_NORM = f"""
    grouped = Constant <value_ints = [0, {GROUPS}, -1]> ()
    ones = Constant <value_floats = {[1.0] * GROUPS}> ()
    zeros = Constant <value_floats = {[0.0] * GROUPS}> ()
    pixels = Constant <value_ints = [1, 2]> ()
    shape = Shape(x)
    groups = Reshape(x, grouped)
    normal = InstanceNormalization <epsilon = {EPSILON:f}> (groups, ones, zeros)
    image = Reshape(normal, shape)
    scale = Unsqueeze(gamma, pixels)
    shift = Unsqueeze(beta, pixels)
    scaled = Mul(image, scale)
    h = Add(scaled, shift)
"""
SILU = "gate = Sigmoid(h)  y = Mul(h, gate)"

STANDARD = {
    "neg": ["y = Neg(x)"],
    "geglu": [f'{SPLIT}  gelu = Gelu <approximate = "tanh"> (b)  out = Mul(a, gelu)'],
    "softmax": ["y = Softmax(x)"],
    "layer_norm": ["y = LayerNormalization(x, gamma, beta)"],
    "rms_norm": [
        f"""epsilon = Constant <value_float = {RMS_EPSILON:f}> ()
        last = Constant <value_ints = [-1]> ()
        two = Constant <value_float = 2.0> ()
        one = Constant <value_float = 1.0> ()
        squares = Pow(x, two)
        mean = ReduceMean(squares, last)
        padded = Add(mean, epsilon)
        root = Sqrt(padded)
        scale = Div(one, root)
        normal = Mul(x, scale)
        y = Mul(normal, gamma)"""
    ],
    "add_layer_norm": ["x = Add(x1, x2)  y = LayerNormalization(x, gamma, beta)"],
    "group_norm_silu": [
        f"{GROUP_NORM}  {SILU}",
        f"h = GroupNormalization <num_groups = {GROUPS}> (x, gamma, beta)  {SILU}",
    ],
}

FUSED = {
    "geglu": [f"{SPLIT}  gelu = com.microsoft.FastGelu(b)  out = Mul(a, gelu)"],
    "rms_norm": [f"y = SimplifiedLayerNormalization <epsilon = {RMS_EPSILON:f}> (x, gamma)"],
    "add_layer_norm": [f"y = com.microsoft.SkipLayerNormalization <epsilon = {EPSILON:f}> (x1, x2, gamma, beta)"],
    "group_norm_silu": [f"{GROUP_NORM}  y = com.microsoft.QuickGelu <alpha = 1.0> (h)"],
}


def activations(case: Case) -> dict[str, Array]:
    """The inputs of a case's models."""
    return {name: array for name, array in case.inputs.items() if name not in WEIGHTS}


def output_shape(case: Case) -> list[int]:
    *outer, width = next(iter(activations(case).values())).shape
    return [*outer, width // 2 if case.operator == "geglu" else width]


def models(case: Case, *, fused: bool) -> Iterator[bytes]:
    """The case's models, with static shapes."""
    inputs = ", ".join(f"float{list(array.shape)} {name}" for name, array in activations(case).items())
    outputs = ", ".join(f"float{output_shape(case)} {name}" for name in case.outputs)
    weights = [numpy_helper.from_array(case.inputs[name], name) for name in WEIGHTS if name in case.inputs]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    for body in STANDARD[case.operator] + (FUSED.get(case.operator, []) if fused else []):
        graph = onnx.parser.parse_graph(f"{case.operator} ({inputs}) => ({outputs}) {{ {body} }}")
        graph.initializer.extend(weights)
        yield helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
