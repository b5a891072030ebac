"""Checks seeded models of every quantised operator: `quantized.py GEARSMITH [ROUNDS]`.

ONNX's reference interpreter judges the standard operators. ONNX Runtime judges its own, on weights of 7 bits, since its
sums saturate on plain AVX2.
"""

import importlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import peer
from graph import declared
from peer import Array, Feed

I4, U4 = (helper.tensor_dtype_to_np_dtype(code) for code in (TensorProto.INT4, TensorProto.UINT4))
SPANS = {np.dtype(it): (np.iinfo(it).min, np.iinfo(it).max) for it in ("i1", "u1", "i2", "u2")}
SPANS |= {I4: (-8, 7), U4: (0, 15), np.dtype("i4"): (-9000, 9000)}
OWN = "com.microsoft"


class Model:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.feed: Feed = {}

    def pick(self, *choices: Any) -> Any:
        return choices[self.random.integers(len(choices))]

    def size(self, most: int) -> int:
        return int(self.random.integers(1, most, endpoint=True))

    def byte(self) -> Any:
        return self.pick("i1", "u1")

    def tensor(self, array: Array, is_input: bool = False) -> str:
        name = f"t{len(self.feed) + len(self.weights)}"
        if is_input:
            self.feed[name] = array
        else:
            self.weights.append(numpy_helper.from_array(array, name))
        return name

    def floats(self, *shape: int, is_input: bool = False) -> str:
        return self.tensor(np.array(self.random.standard_normal(shape), np.float32), is_input)

    def integers(self, dtype: Any, *shape: int, is_input: bool = False, part: int = 1) -> str:
        least, most = SPANS[np.dtype(dtype)]
        values = self.random.integers(least // part, most // part, shape, endpoint=True)
        return self.tensor(np.array(values).astype(dtype), is_input)

    def scales(self, about: float, *shape: int, is_input: bool = False) -> str:
        return self.tensor(np.array(about * self.random.uniform(0.5, 2, shape), np.float32), is_input)

    def linear(self, dtype: Any, about: float, *shape: int) -> list[str]:
        """A scale and a zero point."""
        return [self.scales(about, *shape), self.integers(dtype, *shape, part=self.pick(2, 100000))]

    def bytes(self, dtype: Any, *shape: int) -> list[str]:
        """An input with its scale and its zero point."""
        return [self.integers(dtype, *shape, is_input=True), *self.linear(dtype, 0.02)]

    def node(self, kind: str, *inputs: str, count: int = 1, **attributes: Any) -> str:
        names = [f"v{len(self.nodes)}{'_' * index}" for index in range(count)]
        self.nodes.append(helper.make_node(kind, inputs, names, **attributes))
        return names[0]

    def qdq(self, x: str, about: float) -> str:
        linear = self.linear(self.byte(), about)
        return self.node("DequantizeLinear", self.node("QuantizeLinear", x, *linear), *linear)

    def window(self) -> tuple[list[int], list[int], dict[str, Any]]:
        """The shapes of an image and of filters, and the attributes."""
        groups, rank = self.pick(1, 1, 2, 18), self.pick(1, 2, 2, 2)
        channels, filters = (1, 1) if groups == 18 else (self.pick(3, 8, 21), self.size(40))
        sides: dict[str, Any] = {it: [self.size(2) for _ in range(rank)] for it in ("strides", "dilations")}
        image = [self.size(2), groups * channels, *(4 + self.size(6) for _ in range(rank))]
        attributes = {**sides, "group": groups, "pads": [self.pick(0, 1, 2) for _ in range(2 * rank)]}
        return image, [groups * filters, channels, *(self.size(3) for _ in range(rank))], attributes


def round_trip(m: Model) -> str:
    dtype, shape, axis = m.pick("i1", "u1", "i2", "u2", I4, U4), [m.size(4), m.size(40), m.size(20)], m.pick(0, 1, 2)
    block = m.pick(0, 0, 3, 16)
    blocks = [-(-size // block) if dim == axis else size for dim, size in enumerate(shape)] if block else []
    linear, attributes = (
        m.linear(dtype, 0.1, *(blocks or m.pick([], [shape[axis]]))),
        {"axis": axis, "block_size": block},
    )
    integers = m.node("QuantizeLinear", m.floats(*shape, is_input=m.pick(True, True, False)), *linear, **attributes)
    return m.node("Add", m.node("DequantizeLinear", integers, *linear, **attributes), m.floats(1, is_input=True))


def qdq_product(m: Model) -> str:
    dtype, depth, columns, block = m.pick("i1", "u1", I4, U4), m.size(150), m.size(70), m.pick(0, 0, 16, 32, 5)
    shape, axis = m.pick(([], 1), ([columns], 1), ([depth], 0)) if not block else ([-(-depth // block), columns], 0)
    integers = m.integers(dtype, depth, columns)
    w = m.node("DequantizeLinear", integers, *m.linear(dtype, 0.01, *shape), axis=axis, block_size=block)
    x = m.floats(2, m.size(30), depth, is_input=True)
    return m.node("Add", m.node("MatMul", m.pick(x, m.qdq(x, 0.02), m.qdq(x, 0.02)), w), m.floats(columns))


def qdq_convolution(m: Model) -> str:
    (image, filters, attributes), dtype = m.window(), m.byte()
    w = m.node(
        "DequantizeLinear", m.integers(dtype, *filters), *m.linear(dtype, 0.003, *m.pick([], filters[:1])), axis=0
    )
    bias = m.node("DequantizeLinear", m.integers("i4", filters[0]), m.scales(1e-4))
    y = m.qdq(m.node("Conv", m.qdq(m.floats(*image, is_input=True), 0.02), w, bias, **attributes), 0.03)
    return m.node(m.pick("MaxPool", "AveragePool"), y, kernel_shape=[1] * (len(image) - 2))


def dynamic(m: Model) -> str:
    (image, filters, attributes), dtype, is_product = m.window(), m.byte(), m.pick(True, False)
    x = m.node("DynamicQuantizeLinear", m.floats(*image, is_input=True), count=3)
    w, lists = ([image[-1], filters[0]], m.pick([], filters[:1])) if is_product else (filters, [])
    operands = [x, m.integers(dtype, *w), f"{x}__", m.integers(dtype, *lists)]
    sums = m.node("MatMulInteger", *operands) if is_product else m.node("ConvInteger", *operands, **attributes)
    return m.node("Mul", m.node("Cast", sums, to=TensorProto.FLOAT), m.node("Mul", f"{x}_", m.scales(0.01, *lists)))


def exact_product(m: Model) -> str:
    left, right, depth = m.byte(), m.byte(), m.pick(m.size(40), 700)
    a, b = (
        m.integers(left, 2, m.size(9), depth, is_input=True),
        m.integers(right, depth, 19, is_input=m.pick(True, False)),
    )
    return m.node(
        "MatMulInteger", a, b, m.integers(left, is_input=m.pick(True, False)), m.integers(right, *m.pick([], [19]))
    )


def exact_convolution(m: Model) -> str:
    (image, filters, attributes), left, right = m.window(), m.byte(), m.byte()
    x, w = m.integers(left, *image, is_input=True), m.integers(right, *filters, is_input=m.pick(True, False, False))
    return m.node("ConvInteger", x, w, m.integers(left), m.integers(right), **attributes)


def qlinear(m: Model) -> str:
    (image, filters, attributes), dtype = m.window(), m.byte()
    if m.pick(True, False):
        w = [m.integers("i1", image[-1], 20), *m.linear("i1", 0.003)]
        return m.node("QLinearMatMul", *m.bytes(dtype, *image), *w, *m.linear(dtype, 0.03))
    w = [m.integers("i1", *filters), *m.linear("i1", 0.003)]
    return m.node("QLinearConv", *m.bytes(dtype, *image), *w, *m.linear(dtype, 0.03), **attributes)


def own_map(m: Model) -> str:
    dtype, shape = m.byte(), [2, m.size(20), 5, 6]
    x, other, result = m.bytes(dtype, *shape), m.bytes(dtype, *shape), m.linear(dtype, 0.02)
    condition, is_last = m.tensor(m.random.random(shape) < 0.5, True), m.pick(0, 1)
    # ONNX Runtime rounds the inverse of this scale down.
    shares = [m.tensor(np.array(1 / 256, np.float32)), m.tensor(np.array(np.iinfo(dtype).min, dtype))]
    choices: list[tuple[str, list[str], dict[str, Any]]] = [
        ("QLinearAdd", x + other + result, {}),
        ("QLinearMul", x + other + result, {}),
        ("QLinearSigmoid", x + result, {}),
        ("QLinearLeakyRelu", x + result, {"alpha": 0.2}),
        ("QLinearSoftmax", x + shares, {"axis": -1, "opset": 13}),
        ("QLinearAveragePool", x + result, {"kernel_shape": [1, 3], "channels_last": is_last}),
        ("QLinearGlobalAveragePool", x + result, {"channels_last": is_last}),
        ("QLinearConcat", result + x + other, {"axis": 2}),
        ("QLinearWhere", [condition, *x, *other, *result], {}),
    ]
    kind, inputs, attributes = m.pick(*choices)
    return m.node(kind, *inputs, domain=OWN, **attributes)


def own_product(m: Model) -> str:
    depth, columns, kind = m.size(90), m.size(40), m.pick("QGemm", "DynamicQuantizeMatMul", "MatMulIntegerToFloat")
    is_turned, (a, scale, zero) = kind == "QGemm" and m.pick(True, False), m.bytes("u1", 7, depth)
    w = m.integers("i1", *([columns, depth] if is_turned else [depth, columns]), part=2)
    scales, zeros = m.scales(0.003, columns), m.tensor(np.zeros(columns, np.int8))
    if kind == "QGemm":
        rest = [m.integers("i4", columns), *m.pick([], m.linear("u1", 0.03))]
        return m.node(kind, a, scale, zero, w, scales, zeros, *rest, domain=OWN, transB=int(is_turned), alpha=0.5)
    if kind == "MatMulIntegerToFloat":
        return m.node(kind, a, w, scale, scales, zero, zeros, m.floats(columns), domain=OWN)
    return m.node(kind, m.floats(7, depth, is_input=True), w, scales, zeros, m.floats(columns), domain=OWN)


def own_blocks(m: Model) -> str:
    depth, columns, block, bits = m.size(200), m.size(40), m.pick(16, 32, 128), m.pick(4, 4, 8)
    blocks = -(-depth // block)
    w, scales = m.integers("u1", columns, blocks, block * bits // 8), m.scales(0.01, columns * blocks)
    zeros = m.pick("", m.integers("u1", columns * -(-blocks * bits // 8)))
    inputs, sizes = [m.floats(2, m.size(9), depth, is_input=True), w, scales, zeros], {"K": depth, "N": columns}
    level = m.pick(0, 4) if bits == 4 else 0
    return m.node("MatMulNBits", *inputs, domain=OWN, bits=bits, block_size=block, accuracy_level=level, **sizes)


def own_table(m: Model) -> str:
    dtype, blocks, picks = m.pick(I4, U4, "u1"), m.size(5), m.tensor(m.random.integers(-20, 20, (2, 3)), True)
    is_packed = dtype == "u1"
    table = m.integers(dtype, 20, blocks * (16 if is_packed else 32))
    zeros = m.pick("", m.integers(dtype, 20, -(-blocks // 2) if is_packed else blocks))
    return m.node("GatherBlockQuantized", table, picks, m.scales(0.1, 20, blocks), zeros, domain=OWN, block_size=32)


def own_encoder(m: Model) -> str:
    """As ONNX Runtime's optimiser leaves it, and maybe its quantiser."""
    shape, width, is_quantized = (m.size(3), m.size(20)), 32, m.pick(True, False)
    ids, segments = (m.tensor(m.random.integers(0, most, shape).astype("i4"), True) for most in (20, 2))
    mask = m.tensor((np.arange(shape[1]) <= m.random.integers(0, shape[1], (shape[0], 1))).astype("i4"), True)
    tables = [[20, width], [20, width], [2, width], [width], [width]]
    attributes = {"domain": OWN, "num_heads": 4, "unidirectional": m.pick(0, 1)}
    if is_quantized:
        rest = [*(m.integers("u1", *it) for it in tables), mask, *(m.scales(0.01) for _ in tables)]
        rest += [m.integers("u1") for _ in tables]
        x = m.node("QEmbedLayerNormalization", ids, segments, *rest, count=2, domain=OWN)
        a, scale, zero = m.bytes("u1", *shape, width)
        rest = [m.integers("i1", width, 3 * width, part=2), m.floats(3 * width), scale, m.scales(0.002)]
        y = m.node("QAttention", a, *rest, m.pick(mask, f"{x}_", ""), zero, **attributes)
    else:
        x = m.node(
            "EmbedLayerNormalization", ids, segments, *(m.floats(*it) for it in tables), mask, count=2, domain=OWN
        )
        w = m.tensor(np.array(m.random.standard_normal((width, 3 * width)) / 8, np.float32))
        y = m.node("Attention", x, w, m.floats(3 * width), m.pick(mask, f"{x}_", ""), **attributes)
    y = m.node("SkipLayerNormalization", y, x, *(m.floats(width) for _ in range(m.pick(1, 2, 3))), domain=OWN)
    return m.node(m.pick("BiasGelu", "FastGelu"), y, m.floats(width), domain=OWN)


CASES: list[Callable[[Model], str]] = [round_trip, qdq_product, qdq_convolution, dynamic, exact_product]
CASES += [exact_convolution, qlinear, own_map, own_map, own_product, own_blocks, own_table, own_encoder]


def draw(seed: int, path: Path) -> tuple[Model, Array]:
    """Saves a model, and returns what it should give."""
    m = Model(seed)
    output = helper.make_empty_tensor_value_info(CASES[seed % len(CASES)](m))
    inputs = [declared(name, array, array.shape) for name, array in m.feed.items()]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(OWN, 1)]
    model = helper.make_model(
        helper.make_graph(m.nodes, "g", inputs, [output], m.weights), ir_version=10, opset_imports=opsets
    )
    onnx.save(model, path)
    results: Any = peer.run(model, m.feed)[0] if m.nodes[-1].domain else ReferenceEvaluator(model).run(None, m.feed)
    return m, results[0]


def is_right(m: Model, got: Array, wanted: Array) -> bool:
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        return False
    error, largest = abs(got.astype(float) - wanted), abs(wanted.astype(float)).max()
    if wanted.dtype == np.int32:
        return not error.any()
    if any(it.name == "accuracy_level" and it.i for it in m.nodes[-1].attribute):
        return bool(error.max() <= 0.03 * largest)
    # A sum that is nearly a tie may round either way.
    step = 1 if wanted.dtype.kind in "iu" else 0.0601 * sum(it.op_type == "Conv" for it in m.nodes)
    return bool(error.max() <= step + 2e-5 * largest and (error > 2e-5 * largest).sum() <= 1 + error.size // 50)


def main() -> int:
    command, seeds = str(Path(shutil.which(sys.argv[1]) or "").resolve()), len(CASES) * int([*sys.argv, "4"][2])
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        cases = [draw(seed, folder / f"{seed}.onnx") for seed in range(seeds)]
        (folder / "rounded.toml").write_text("".join(f"model.m{seed}.onnx = '{seed}.onnx'\n" for seed in range(seeds)))
        subprocess.run([command, "build", "rounded.toml", "--out", "."], cwd=folder, check=True)
        sys.path.insert(0, temporary)
        session, wrong = importlib.import_module("rounded").Session(), 0
        for seed, (m, wanted) in enumerate(cases):
            if not is_right(m, next(iter(session.run(f"m{seed}", m.feed).values())), wanted):
                print(f"model {seed} is wrong: {', '.join(node.op_type for node in m.nodes)}")
                wrong += 1
    print(f"{seeds - wrong} of {seeds} quantised models are right")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
