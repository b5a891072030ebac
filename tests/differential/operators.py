"""Steps of a random graph that are one operator, or a few. Each takes a float tensor and gives another."""

from collections.abc import Callable

import numpy as np
from onnx import TensorProto

from graph import Graph, Value
from peer import IllFormedError

Step = Callable[[Graph, Value], Value]


def axis_of(g: Graph, x: Value) -> int:
    if x.rank == 0:
        raise IllFormedError
    return g.random.randrange(-x.rank, x.rank)


def operand(g: Graph, x: Value) -> Value:
    """Something that broadcasts against `x`: a scalar, a weight, an earlier value or a new input."""
    dims = [dim if dim and g.chance(0.6) else 1 for dim in x.dims][g.random.randint(0, x.rank) :]
    earlier = [it for it in g.values if it.dims == x.dims and it.arrays[0].dtype == np.float32]
    match g.pick("scalar", "weight", "earlier", "input"):
        case "scalar":
            return g.constant(g.pick(0.0, 0.1, 3.0))
        case "earlier" if earlier:
            return g.random.choice(earlier)
        case "input":
            return g.input([g.pick("a", "b") if dim == 1 and g.chance(0.2) else dim for dim in dims])
    return g.weight(*dims)


def unary(g: Graph, x: Value) -> Value:
    exact = ["Floor", "Ceil", "Round", "Sign", "Sqrt", "Reciprocal", "Log"] if x.is_exact else []
    return g.node(g.pick("Neg", "Abs", "Relu", "Tanh", "Sigmoid", "Erf", "Softplus", "HardSwish", "Atan", *exact), x)


def binary(g: Graph, x: Value) -> Value:
    operands = [x, operand(g, x)][:: g.pick(1, -1)]
    return g.node(g.pick("Add", "Sub", "Mul", "Max", "Div" if operands[1].is_exact else "Min"), *operands)


def multiply_add(g: Graph, x: Value) -> Value:
    other = operand(g, x)
    opposite = g.node("Mul", g.node("Neg", x), other) if g.chance(0.5) else operand(g, x)
    return g.node("Add", g.node("Mul", x, other), opposite)


def decide(g: Graph, x: Value) -> Value:
    """Turns a last bit into a large difference."""
    if not x.is_exact:
        raise IllFormedError
    match g.pick("compare", "half", "integer", "power"):
        case "compare":
            return g.node("Where", g.node(g.pick("Less", "Greater", "Equal"), x, g.pick(0.0, 1.0)), x, -7.0)
        case "half":
            return g.node("Cast", g.node("Cast", x, to=TensorProto.FLOAT16), to=TensorProto.FLOAT)
        case "power" if x.is_whole:
            x = g.node("Pow", g.node("Clip", x, -9.0, 9.0), g.node("Min", g.node("Abs", x), 5.0))
            x.is_exact = True
    # A cast of NaN, or out of range, is not defined.
    finite = g.node("Clip", g.node("Where", g.node("IsNaN", x), 0.0, x), -1e6, 1e6)
    return g.node("Cast", g.node("Cast", finite, to=TensorProto.INT32), to=TensorProto.FLOAT)


def integers(g: Graph, x: Value) -> Value:
    """A chain of arithmetic on integers, which may wrap."""
    if not x.is_exact:
        raise IllFormedError
    code, dtype = g.pick((TensorProto.INT32, np.int32), (TensorProto.INT64, np.int64))
    whole = g.node("Cast", g.node("Clip", g.node("Where", g.node("IsNaN", x), 0.0, x), -1e6, 1e6), to=code)
    y = whole
    for _ in range(g.pick(1, 2, 4)):
        number = g.constant(g.pick(2, 7, -3, 100_003), dtype)
        match g.pick("pair", "pair", "divide", "unary", "choose"):
            case "pair":
                y = g.node(g.pick("Add", "Sub", "Mul", "BitwiseAnd", "BitwiseXor"), y, g.pick(whole, number))
            case "divide":
                y = g.node(g.pick("Div", "Mod"), y, number)
            case "unary":
                y = g.node(g.pick("Neg", "Abs", "BitwiseNot"), y)
            case "choose":
                y = g.node("Where", g.node(g.pick("Less", "GreaterOrEqual", "Equal"), y, whole), number, y)
    g.outputs.append(y)
    return g.node("Cast", g.node("Mod", y, g.constant(1000, dtype)), to=TensorProto.FLOAT)


def view(g: Graph, x: Value) -> Value:
    axis, small = axis_of(g, x), g.random.randint
    match g.pick("transpose", "flatten", "unsqueeze", "squeeze", "slice", "split", "concat", "pad", "tile", "gather"):
        case "transpose":
            return g.node("Transpose", x, perm=g.random.sample(range(x.rank), x.rank))
        case "flatten":
            return g.node("Flatten", x, axis=axis)
        case "unsqueeze":
            return g.node("Unsqueeze", x, [axis])
        case "squeeze" if None not in x.dims:
            return g.node("Squeeze", x, g.constant([], np.int64))
        case "squeeze":
            return g.node("Squeeze", g.node("Slice", x, [0], [1], [axis]), [axis])
        case "slice":
            return g.node("Slice", x, [small(-6, 3)], [g.pick(small(-6, 6), 2**62)], [axis], [g.pick(1, 1, 2, 3)])
        case "split" if g.chance(0.5):
            return g.random.choice(g.several(2, "Split", x, axis=axis, num_outputs=2))
        case "split":
            rest = g.node("Sub", g.node("Gather", g.node("Shape", x), [axis]), [2]) if g.chance(0.5) else None
            parts = g.node("Concat", [2], rest or [(x.dims[axis] or 2) - 2], axis=0)
            return g.random.choice(g.several(2, "Split", x, parts, axis=axis))
        case "concat":
            return g.node("Concat", x, g.node("Slice", x, [-1], [-(2**62)], [axis], [g.pick(-1, -2)]), axis=axis)
        case "pad":
            mode = g.pick("constant", "edge", "reflect", "wrap")
            pads = [small(-1 if mode == "constant" else 0, 2) for _ in range(2)]
            return g.node("Pad", x, pads, None, [axis], mode=mode)
        case "tile":
            return g.node("Tile", x, [small(1, 2) for _ in x.dims])
    return g.node("Gather", x, g.pick(0, 1, -1, [1, 0, -2]), axis=axis)


def size(g: Graph, x: Value) -> Value:
    """A list of one integer that follows from a dim, maybe through a narrow type or through floats."""
    dim = g.node("Gather", g.node("Shape", x), [axis_of(g, x)])
    match g.pick("plain", "plain", "long", "narrow", "float"):
        case "long":
            return g.node(g.pick("Add", "Sub", "Mul", "Div", "Mod", "Min"), dim, [g.pick(1, 2, 3)])
        case "narrow":
            factor = g.constant([g.pick(3, 1_000_000_007)], np.int32)
            back = g.node("Div", g.node("Mul", g.node("Cast", dim, to=TensorProto.INT32), factor), factor)
            return g.node("Cast", back, to=TensorProto.INT64)
        case "float":
            scaled = g.node("Mul", g.node("Cast", dim, to=TensorProto.FLOAT), g.pick(0.5, 1.5))
            return g.node("Cast", g.node(g.pick("Floor", "Ceil"), scaled), to=TensorProto.INT64)
    return dim


def computed_shape(g: Graph, x: Value) -> Value:
    other = g.node("Add", x, operand(g, x)) if g.chance(0.4) else x
    length = size(g, other)
    match g.pick("reshape", "reshape", "expand", "slice", "range", "data"):
        case "reshape":
            target = g.node("Concat", *[length, [-1]][:: g.pick(1, -1)], axis=0)
            return g.node("Reshape", x, target)
        case "expand":
            return g.node("Expand", g.node("ReduceSum", x, [axis_of(g, x)]), g.node("Shape", other))
        case "slice":
            return g.node("Slice", x, *[[0], length][:: g.pick(1, -1)], [axis_of(g, x)])
        case "range":
            length = g.node("Range", 0, g.node("Squeeze", length, [0]), g.pick(1, 2))
    g.outputs.append(length)
    return x


def reduce(g: Graph, x: Value) -> Value:
    axis = axis_of(g, x)
    match g.pick("reduce", "reduce", "softmax", "scan", "top" if x.is_exact else "softmax"):
        case "softmax":
            return g.node(g.pick("Softmax", "LogSoftmax"), x, axis=axis)
        case "scan":
            return g.node("CumSum", x, axis, exclusive=g.pick(0, 1), reverse=g.pick(0, 1))
        case "top":
            # Where a NaN ranks is not defined.
            ranked = g.node("Where", g.node("IsNaN", x), 0.0, x)
            g.outputs.append(g.node("ArgMax", ranked, axis=axis))
            return g.several(2, "TopK", ranked, [g.pick(1, 2)], axis=axis)[0]
    axes = sorted({axis % x.rank, axis_of(g, x) % x.rank})
    return g.node(g.pick("ReduceSum", "ReduceMean", "ReduceL2"), x, axes, keepdims=g.pick(0, 1))


def product(g: Graph, x: Value) -> Value:
    depth, columns = x.dims[-1] if x.rank else None, g.pick(1, 4, 17)
    if depth is None or g.chance(0.2):
        if g.chance(0.5):
            return g.node("Einsum", x, x, equation="...ik,...jk->...ij")
        return g.node("MatMul", x, g.node("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2]))
    if g.chance(0.3):
        flat = g.node("Gemm", g.node("Reshape", x, [-1, depth]), g.weight(columns, depth), g.weight(columns), transB=1)
        return g.node("Reshape", flat, g.node("Concat", g.node("Shape", x, end=-1), [columns], axis=0))
    y = g.node("MatMul", x, g.weight(depth, columns))
    for kind in g.random.sample(["Mul", "Add", "Add"], g.pick(0, 1, 2)):
        y = g.node(kind, y, g.pick(g.weight(columns), g.constant(0.1)))
    return y


def window(g: Graph, x: Value) -> Value:
    if x.rank != 4 or not x.dims[1]:
        x = g.input([g.pick(1, "a"), g.pick(1, 3, 16), g.pick("h", 12), g.pick("w", 9)])
    channels, kernel = x.dims[1] or 1, [g.random.randint(1, 4) for _ in range(2)]
    pads, strides = [g.random.randrange(kernel[side % 2]) for side in range(4)], [g.pick(1, 2, 3) for _ in range(2)]
    groups, dilations = g.pick(1, 1, channels), [g.pick(1, 1, 2) for _ in range(2)]
    sliding = {"pads": pads, "strides": strides}
    match g.pick("3x3", "3x3", "conv", "transposed", "transposed", "pool", "resize", "resize"):
        case "3x3":
            y = g.node("Conv", x, g.weight(16, channels, 3, 3), g.pick(None, g.weight(16)), pads=[1] * 4)
            if g.chance(0.5):
                return y
            variance = g.constant(abs(g.draw([16])) + 0.5)
            return g.node("BatchNormalization", y, g.weight(16), g.weight(16), g.weight(16), variance)
        case "conv":
            w = g.weight(groups * g.pick(1, 2), channels // groups, *kernel)
            return g.node("Conv", x, w, group=groups, dilations=dilations, **sliding)
        case "transposed":
            shape = [channels, g.pick(1, 3), *kernel]
            w = g.input(shape) if g.chance(0.15) else g.weight(*shape)
            return g.node("ConvTranspose", x, w, group=groups, dilations=dilations, **sliding)
        case "pool" if g.chance(0.5):
            # Whether a NaN is the greatest is not defined.
            x = g.node("Where", g.node("IsNaN", x), 0.0, x)
            return g.node("MaxPool", x, kernel_shape=kernel, ceil_mode=g.pick(0, 1), **sliding)
        case "pool":
            return g.node("AveragePool", x, kernel_shape=kernel, ceil_mode=g.pick(0, 1), **sliding)
    scales = [1.0, 1.0, g.pick(0.7, 1.3, 2.0), g.pick(0.5, 1.1 + 1 / 3, 3.0)]
    sizes = g.node("Concat", g.node("Shape", x, end=2), [g.pick(5, 14, 23), g.pick(7, 46)], axis=0)
    return g.node(
        "Resize",
        *([x, None, scales] if g.chance(0.6) else [x, None, None, sizes]),
        mode=g.pick("nearest", "nearest", "linear"),
        nearest_mode=g.pick("floor", "round_prefer_floor", "round_prefer_ceil", "ceil"),
        coordinate_transformation_mode=g.pick("half_pixel", "asymmetric", "pytorch_half_pixel", "align_corners"),
    )


def line(g: Graph, x: Value) -> Value:
    """Along one side: a convolution with a residual, or a recurrent layer."""
    if x.rank != 3 or not x.dims[1]:
        x = g.input([g.pick(1, "a"), g.pick(3, 16), g.pick("w", 9)])
    channels, (kind, gates) = x.dims[1] or 1, g.pick(("LSTM", 4), ("GRU", 3), ("Conv", 0), ("Conv", 0))
    if kind == "Conv":
        return g.node("Add", g.node("Conv", x, g.weight(channels, channels, 3), pads=[1, 1]), g.pick(x, g.weight(1)))
    # What a gate makes of a NaN is not defined.
    steps = g.node("Transpose", g.node("Tanh", g.node("Where", g.node("IsNaN", x), 0.0, x)), perm=[2, 0, 1])
    return g.node(kind, steps, g.weight(1, 5 * gates, channels), g.weight(1, 5 * gates, 5), hidden_size=5)


def select(g: Graph, x: Value) -> Value:
    """As many elements as the data says."""
    if not x.is_exact or x.rank == 0:
        raise IllFormedError
    if g.chance(0.5):
        return g.node("Cast", g.node("NonZero", g.node("Relu", x)), to=TensorProto.FLOAT)
    return g.node("Compress", x, g.input([g.pick(1, 2)], "bool"), axis=axis_of(g, x))


def branch(g: Graph, x: Value) -> Value:
    condition = g.input([], "bool") if g.chance(0.5) else g.node("Less", g.node("Size", x), g.pick(4, 12, 40))
    return g.branch(condition, *[lambda: g.pick(*STEPS)(g, x)] * 2)


def loop(g: Graph, x: Value) -> Value:
    flag = g.input([], "bool")
    once = g.node("Cast", g.node("Or", flag, g.node("Not", flag)), to=TensorProto.INT64)
    return g.loop(g.node("Add", once, once), lambda: g.pick(*STEPS)(g, x))


def doubles(g: Graph, x: Value) -> Value:
    wide = g.node("Cast", x, to=TensorProto.DOUBLE)
    other = g.pick(wide, g.constant(0.1, np.float64))
    return g.node("Cast", g.node(g.pick("Add", "Sub", "Mul"), g.node("Neg", wide), other), to=TensorProto.FLOAT)


STEPS: list[Step] = [unary, binary, multiply_add, decide, decide, view, view, view, computed_shape, computed_shape]
STEPS += [integers, reduce, product, window, window, line, select, branch, branch, loop, doubles]
