"""A random ONNX graph while it is drawn, and inputs for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import peer
from peer import Array, IllFormedError

OPSET = 23
Dims = Sequence[int | str]
Sizes = dict[str, int]

#: The open dims, at two sets of sizes for which every graph is well formed.
SIZES: list[Sizes] = [{"a": 2, "b": 3, "c": 5, "h": 9, "w": 12}, {"a": 3, "b": 7, "c": 18, "h": 14, "w": 10}]
EXTREMES = [np.inf, -np.inf, np.nan, 1e9, -1e9, -0.0, 1e-9, 70000.0]


def model_of(graph: onnx.GraphProto) -> onnx.ModelProto:
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", OPSET)])


def declared(name: str, array: Array, dims: Dims | None = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), dims)


def reads(node: onnx.NodeProto) -> set[str]:
    """Also what its branches read from outside."""
    inner = [own for attribute in node.attribute for own in attribute.g.node]
    return {*node.input, *(name for own in inner for name in reads(own))} - {it for own in inner for it in own.output}


def pruned(nodes: Sequence[onnx.NodeProto], needed: set[str]) -> list[onnx.NodeProto]:
    """Those that some names need. It adds what they read to the names."""
    kept = []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(reads(node))
            kept.append(node)
    return kept[::-1]


@dataclass
class Value:
    name: str
    #: At each of SIZES.
    arrays: list[Array]
    #: Whether every implementation must give the same bits. Only such values are rounded or compared.
    is_exact: bool
    #: Whether it holds small whole numbers, whose sums and products are exact.
    is_whole: bool

    @property
    def dims(self) -> list[int | None]:
        """`None` is open."""
        return [a if a == b else None for a, b in zip(*(array.shape for array in self.arrays), strict=True)]

    @property
    def rank(self) -> int:
        return len(self.dims)


#: Their results are exact if their inputs are, and whole too.
MOVES = ["Concat", "Expand", "Flatten", "Gather", "Pad", "Reshape", "Slice", "Split", "Squeeze", "Tile", "Transpose"]
MOVES += ["Unsqueeze", "Where", "ArgMax", "TopK", "MaxPool", "Range", "Equal", "Greater", "Less", "IsNaN", "Cast"]
MOVES += [
    "Abs",
    "Add",
    "Ceil",
    "Clip",
    "Floor",
    "Max",
    "Min",
    "Neg",
    "Relu",
    "Round",
    "Sign",
    "Sub",
    "Compress",
    "NonZero",
]
#: Their results are exact if their inputs are.
ROUNDED_ONCE = ["Mul", "Div", "Mod", "Sqrt", "Reciprocal"]
#: Their results are exact if their inputs are whole.
SUMS = ["Conv", "ConvTranspose", "CumSum", "Einsum", "Gemm", "MatMul", "ReduceSum", "ReduceMean", "AveragePool"]


class Graph:
    def __init__(self, seed: int) -> None:
        self.random, self.numbers = Random(seed), np.random.default_rng(seed)
        self.is_whole = self.chance(0.3)
        self.inputs: dict[str, tuple[Dims, str]] = {}
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.values: list[Value] = []
        self.outputs: list[Value] = []

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, *choices: Any) -> Any:
        return self.random.choice(choices)

    def draw(self, shape: Sequence[int], kind: str = "float") -> Array:
        if kind == "bool":
            return np.asarray(self.numbers.random(shape) < 0.6)
        if kind == "mask":
            return np.where(self.draw(shape, "bool"), 0, self.pick(-np.inf, -3.4e38, -100)).astype(np.float32)
        values = self.numbers.integers(-4, 5, shape) if self.is_whole else self.numbers.standard_normal(shape)
        return np.array(values, np.float32)

    def input(self, dims: Dims, kind: str = "float") -> Value:
        name = f"x{len(self.inputs)}"
        self.inputs[name] = (dims, kind)
        arrays = [self.feed(sizes, [name])[name] for sizes in SIZES]
        return Value(name, arrays, True, self.is_whole and kind == "float")

    def feed(self, sizes: Sizes, names: Sequence[str], is_extreme: bool = False) -> dict[str, Array]:
        feed = {}
        for name in names:
            dims, kind = self.inputs[name]
            array = feed[name] = self.draw([sizes[dim] if isinstance(dim, str) else dim for dim in dims], kind)
            if is_extreme and kind == "float" and array.size and self.chance(0.7):
                # A sum with a huge term is no longer exact.
                value = self.pick(*(EXTREMES[:3] if self.is_whole else EXTREMES))
                place = [self.random.randrange(size) for size in array.shape]
                is_pixel = array.ndim == 4 and self.chance(0.5)
                array[(place[0], slice(None), *place[2:]) if is_pixel else tuple(place)] = value
        return feed

    def constant(self, value: Any, dtype: Any = None) -> Value:
        array = np.asarray(value, dtype or (np.float32 if np.asarray(value).dtype.kind == "f" else np.int64))
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        is_whole = array.dtype.kind != "f" or bool(np.all((array == np.round(array)) & (abs(array) < 100)))
        return Value(self.weights[-1].name, [array] * len(SIZES), True, is_whole)

    def weight(self, *shape: int) -> Value:
        return self.constant(self.draw(shape) / (1 if self.is_whole else 3))

    def node(self, kind: str, *operands: Any, **attributes: Any) -> Value:
        return self.several(1, kind, *operands, **attributes)[0]

    def several(self, count: int, kind: str, *operands: Any, **attributes: Any) -> list[Value]:
        """An operand that is a number or a list becomes a constant, and `None` is left out."""
        inputs = [it if it is None or isinstance(it, Value) else self.constant(it) for it in operands]
        present = {it.name: it for it in inputs if it}
        names = [f"t{len(self.nodes)}_{index}" for index in range(count)]
        node = helper.make_node(kind, [it.name if it else "" for it in inputs], names, **attributes)
        ends = [declared(name, it.arrays[0]) for name, it in present.items()]
        alone = helper.make_graph([node], "node", ends, [helper.make_empty_tensor_value_info(it) for it in names])
        feeds = [{name: it.arrays[at] for name, it in present.items()} for at in range(len(SIZES))]
        results = peer.run(model_of(alone), *feeds)
        if any(array.size > 50_000 or array.ndim > 5 for arrays in results for array in arrays):
            raise IllFormedError
        is_exact, is_whole = (all(getattr(it, key) for it in present.values()) for key in ("is_exact", "is_whole"))
        is_exact = (is_exact and kind in MOVES + ROUNDED_ONCE) or (is_whole and kind in SUMS) or kind == "Shape"
        stays_whole = kind in [*MOVES, "Mul", *SUMS[:-2]] and all(np.all(abs(it[0] + 0.0) < 500) for it in results)
        self.nodes.append(node)
        values = [
            Value(name, [arrays[index] for arrays in results], is_exact, is_whole and stays_whole)
            for index, name in enumerate(names)
        ]
        self.values += values
        return values

    def subgraph(self, draw: Callable[[], Value]) -> tuple[Value, onnx.GraphProto]:
        """Its nodes stay in the list too, where nothing needs them."""
        first, counts = len(self.nodes), (len(self.values), len(self.outputs))
        try:
            result = self.node("Abs", draw())
        finally:
            del self.values[counts[0] :], self.outputs[counts[1] :]
        nodes = pruned(self.nodes[first:], {result.name})
        return result, helper.make_graph(nodes, "inner", [], [declared(result.name, result.arrays[0])])

    def loop(self, twice: Value, draw: Callable[[], Value]) -> Value:
        """A `Loop` that stacks what two turns give."""
        result, body = self.subgraph(draw)
        name = f"t{len(self.nodes)}_0"
        index, goes_on = declared(f"{name}_turn", np.array(0), []), declared(f"{name}_on", np.array(True), [])
        body.input.extend([index, goes_on])
        body.output.insert(0, goes_on)
        self.nodes.append(helper.make_node("Loop", [twice.name, ""], [name], body=body))
        self.values.append(Value(name, [np.stack([it] * 2) for it in result.arrays], result.is_exact, result.is_whole))
        return self.values[-1]

    def branch(self, condition: Value, *sides: Callable[[], Value]) -> Value:
        """An `If`."""
        results, graphs = zip(*map(self.subgraph, sides), strict=True)
        if results[0].rank != results[1].rank:
            raise IllFormedError
        name, arrays = f"t{len(self.nodes)}_0", [results[not it].arrays[at] for at, it in enumerate(condition.arrays)]
        self.nodes.append(
            helper.make_node("If", [condition.name], [name], then_branch=graphs[0], else_branch=graphs[1])
        )
        self.values.append(Value(name, arrays, all(it.is_exact for it in results), all(it.is_whole for it in results)))
        return self.values[-1]

    def model(self) -> onnx.ModelProto:
        """With only the nodes that the outputs need."""
        needed = {output.name for output in self.outputs}
        nodes = pruned(self.nodes, needed)
        feed = self.feed(SIZES[0], [name for name in self.inputs if name in needed])
        inputs = [declared(name, array, self.inputs[name][0]) for name, array in feed.items()]
        outputs = [declared(output.name, output.arrays[0]) for output in self.outputs]
        weights = [weight for weight in self.weights if weight.name in needed]
        return model_of(helper.make_graph(nodes, "drawn", inputs, outputs, weights))
