"""Each case as ONNX models: in standard operators, and in ONNX Runtime's fused ones where it has any."""

from collections.abc import Iterator

import onnx
from onnx import helper, numpy_helper

from attributes import EPSILON, GROUPS, RMS_EPSILON
from protocol import Array, Case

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
    "matmul": ["y = MatMul(a, b)"],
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
    return {name: array for name, array in case.inputs.items() if name not in case.weights}


def bodies(case: Case, *, fused: bool) -> list[str]:
    if case.operator == "conv2d":
        stride, padding, groups = (case.parameters[name] for name in ("stride", "padding", "groups"))
        return [f"y = Conv <strides = {[stride] * 2}, pads = {[padding] * 4}, group = {groups}> (x, w)"]
    if case.operator == "attention":
        decomposed = f"""scale = Constant <value_float = {case.shape[-1] ** -0.5:.9f}> ()
            scaled = Mul(q, scale)
            keys = Transpose <perm = [0, 1, 3, 2]> (k)
            scores = MatMul(scaled, keys)
            weights = Softmax(scores)
            y = MatMul(weights, v)"""
        multi_head = f"""flat = Constant <value_ints = [0, 0, -1]> ()
            split = Constant <value_ints = [0, 0, {case.shape[1]}, -1]> ()
            tokens = Transpose <perm = [0, 2, 1, 3]> (q)
            queries = Reshape(tokens, flat)
            merged = com.microsoft.MultiHeadAttention <num_heads = {case.shape[1]}> (queries, k, v)
            heads = Reshape(merged, split)
            y = Transpose <perm = [0, 2, 1, 3]> (heads)"""
        return [decomposed, *([multi_head, "y = Attention(q, k, v)"] if fused else [])]
    return STANDARD[case.operator] + (FUSED.get(case.operator, []) if fused else [])


def models(case: Case, *, fused: bool) -> Iterator[bytes]:
    """The case's models, with static shapes."""
    inputs = ", ".join(f"float{list(array.shape)} {name}" for name, array in activations(case).items())
    outputs = ", ".join(f"float{case.shape} {name}" for name in case.outputs)
    weights = [numpy_helper.from_array(case.inputs[name], name) for name in case.weights]
    for body in bodies(case, fused=fused):
        opsets = [helper.make_opsetid("", 23 if "= Attention" in body else 21), helper.make_opsetid("com.microsoft", 1)]
        graph = onnx.parser.parse_graph(f"{case.operator} ({inputs}) => ({outputs}) {{ {body} }}")
        graph.initializer.extend(weights)
        yield helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
