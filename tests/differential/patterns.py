"""Steps of a random graph that a fusion recognises, or nearly does."""

from typing import Any

import numpy as np
from onnx import TensorProto

from graph import Graph, Value
from operators import Step, axis_of, operand
from peer import IllFormedError


def nearly(g: Graph, right: Any, *wrong: Any) -> Any:
    return g.pick(*wrong) if g.chance(0.12) else right


def either(g: Graph, kind: str, a: Any, b: Any) -> Value:
    return g.node(kind, *[a, b][:: g.pick(1, -1)])


def gelu(g: Graph, x: Value) -> Value:
    if g.chance(0.5):
        step = g.node("Erf", g.node("Div", x, nearly(g, 2**0.5, 1.4)))
    else:
        cubic = g.node("Add", x, g.node("Mul", g.node("Pow", x, nearly(g, 3.0, 2.0)), 0.044715))
        step = g.node("Tanh", g.node("Mul", cubic, (2 / np.pi) ** 0.5))
    first, second, third = g.random.sample([x, g.node("Add", step, nearly(g, 1.0, 2.0)), nearly(g, 0.5, -0.5)], 3)
    return g.node("Mul", g.node("Mul", first, second), third)


def gate(g: Graph, x: Value) -> Value:
    axis = axis_of(g, x)
    halves = g.several(2, "Split", g.node("Concat", x, g.node("Neg", x), axis=axis), axis=axis, num_outputs=2)
    linear, gated = g.random.sample(halves, 2)
    if g.chance(0.5):
        return either(g, "Mul", linear, either(g, "Mul", gated, g.node("Sigmoid", nearly(g, gated, linear))))
    return either(g, "Mul", nearly(g, linear, gated), g.node(g.pick("Relu", "Gelu"), gated))


def norm(g: Graph, x: Value) -> Value:
    axes = [[nearly(g, -1, axis_of(g, x))] for _ in range(2)]
    centred = g.node("Sub", x, g.node("ReduceMean", x, axes[0])) if g.chance(0.5) else x
    squares = g.node("Pow", centred, 2.0) if g.chance(0.5) else g.node("Mul", centred, centred)
    root = g.node("Sqrt", g.node("Add", g.node("ReduceMean", squares, axes[1]), 0.01))
    y = g.node(nearly(g, "Div", "Mul"), nearly(g, centred, x), root)
    for kind in g.pick([], ["Mul"], ["Mul", "Add"], ["Add", "Mul"]):
        y = either(g, kind, y, operand(g, y))
    return y


def group_norm(g: Graph, _: Value) -> Value:
    x, groups = g.input([g.pick(1, "a"), 6, g.pick(4, "b"), 4]), nearly(g, 2, 4)
    rows = g.node("Reshape", x, [0, groups, -1])
    normal = g.node("InstanceNormalization", rows, [nearly(g, 1.0, 2.0)] * groups, [0.0] * groups)
    y = g.node("Mul", g.node("Reshape", normal, g.node("Shape", x)), g.weight(*nearly(g, [6, 1, 1], [4])))
    return g.node("Mul", y, g.node("Sigmoid", y)) if g.chance(0.5) else y


def attention(g: Graph, _: Value) -> Value:
    batch, queries, keys, shared = g.pick(1, "a"), g.pick(1, 4, "b"), g.pick(5, "c"), g.pick(1, 2, 4)
    q = g.input([nearly(g, batch, 1, "b"), 4, queries, 8])
    k, v = (g.input([nearly(g, batch, 1), shared, keys, 8]) for _ in range(2))

    def mask(kind: str) -> Value:
        return g.input([g.pick(1, batch, nearly(g, 1, "b")), 1, g.pick(1, queries, nearly(g, 1, "b")), keys], kind)

    if g.chance(0.2):
        given = g.input([queries, keys], g.pick("bool", "mask")) if g.chance(0.6) else None
        return g.node("Attention", q, k, v, given, is_causal=g.pick(0, 1), softcap=g.pick(0.0, 0.0, 5.0))
    if shared == 2:
        k, v = (g.node("Expand", g.node("Unsqueeze", it, [2]), [1, 1, 2, 1, 1]) for it in (k, v))
        k, v = (g.node("Reshape", it, [0, 4, -1, 8]) for it in (k, v))
    scores = g.node("MatMul", q, g.node("Transpose", k, perm=[0, 1, 3, 2]))
    for step in g.random.sample(["scale", "add", "hide", "show", nearly(g, "scale", "round")], g.pick(1, 2, 3)):
        low = g.pick(-np.inf, -3.4e38, -1e30, -10.0)
        match step:
            case "scale":
                scores = g.node(g.pick("Mul", "Div"), scores, g.pick(0.5, 3.0))
            case "add":
                scores = either(g, "Add", scores, mask(g.pick("mask", "float")))
            case "hide" | "show":
                scores = g.node("Where", mask("bool"), *[low, scores][:: 1 if step == "hide" else -1])
            case "round" if scores.is_exact:
                scores = g.node("Cast", g.node("Cast", scores, to=TensorProto.FLOAT16), to=TensorProto.FLOAT)
            case _:
                raise IllFormedError
    weights = g.node("Softmax", scores, axis=nearly(g, -1, -2))
    if g.chance(0.3):
        weights = g.node("Where", g.node("IsNaN", weights), nearly(g, 0.0, 1.0), weights)
    return g.node("MatMul", weights, v)


def rotary(g: Graph, _: Value) -> Value:
    batch, tokens = g.pick(1, "a"), g.pick(1, "b")
    x = g.node("Transpose", g.node("Reshape", g.input([batch, tokens, 16]), [0, 0, 2, 8]), perm=[0, 2, 1, 3])
    if g.chance(0.2):
        turned = g.pick(4, 8)
        cos, sin = (g.input([batch, tokens, turned // 2]) for _ in range(2))
        return g.node("RotaryEmbedding", x, cos, sin, interleaved=g.pick(0, 1), rotary_embedding_dim=turned)
    axis, half = g.pick((-1, nearly(g, 4, 3)), (3, 4), (1, 1))
    left, right = g.node("Slice", x, [0], [half], [axis]), g.node("Slice", x, [half], [99], [axis])
    parts = [g.node("Neg", it) if g.chance(0.5) else it for it in nearly(g, [right, left], [left, right], [left, left])]
    across = either(g, "Mul", g.node("Concat", *parts, axis=axis), operand(g, x))
    return either(g, g.pick("Add", "Sub"), either(g, "Mul", x, operand(g, x)), across)


STEPS: list[Step] = [gelu, gate, rotary, norm, norm, group_norm, attention, attention, attention]
