"""Checks written graphs against ONNX Runtime: `written.py GEARSMITH [PATTERN]`.

They have what random graphs seldom reach: older opsets, control flow, lengths from data, recurrent layers, sampling and
ONNX Runtime's own operators. Each runs on every instruction set, with several sizes of its open dims.
"""

import importlib
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser

import peer

f32, random = np.float32, np.random.default_rng(0)
SIZES = [{"n": 5, "m": 3, "t": 7}, {"n": 1, "m": 4, "t": 1}, {"n": 19, "m": 6, "t": 2}, {"n": 5, "m": 3, "t": 7}]


def normal(*shape: int) -> Any:
    return random.standard_normal(shape, f32) / 3


@dataclass
class Case:
    """An input that is not in `given` is random. One that is has an expression over the sizes."""

    text: str
    weights: dict[str, Any] = field(default_factory=dict)
    given: dict[str, str] = field(default_factory=dict)
    opset: int = 21
    #: Inputs, each with the output that continues it. `n` is then the length of the cache, and `t` that of a step.
    state: dict[str, str] = field(default_factory=dict)

    def model(self) -> onnx.ModelProto:
        text = re.sub(r"\bms\.", "com.microsoft.", self.text)
        model = onnx.parser.parse_model(
            f'<ir_version: 10, opset_import: ["": {self.opset}, "com.microsoft": 1]> g {text}'
        )
        model.graph.initializer.extend(onnx.numpy_helper.from_array(np.array(v), k) for k, v in self.weights.items())
        return model

    def feed(self, sizes: dict[str, int]) -> peer.Feed:
        feed = {}
        for info in self.model().graph.input:
            shape = [dim.dim_value or sizes[dim.dim_param] for dim in info.type.tensor_type.shape.dim]
            values = eval(self.given.get(info.name, "3 * normal(*shape)"), globals(), {**sizes, "shape": shape})
            feed[info.name] = np.array(values, onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type))
        return feed


def recurrent(kind: str, gates: int, units: int, attributes: str) -> Case:
    """With every input that it has."""
    ways, states = 1 + ("bidirectional" in attributes), "h, c, p" if kind == "LSTM" else "h"
    state, last = f"float[{ways},n,{units}]", "z, s" if kind == "LSTM" else "z"
    inputs, outputs = (", ".join(f"{state} {it}" for it in names.split(", ")[:2]) for names in (states, last))
    weights = {"w": normal(ways, gates * units, 6), "r": normal(ways, gates * units, units) / 2}
    return Case(
        f"(float[t,n,6] x, int32[n] lengths, {inputs}) => (float[t,{ways},n,{units}] y, {outputs}) "
        f"{{ y, {last} = {kind}<hidden_size={units}, {attributes}>(x, w, r, b, lengths, {states}) }}",
        {**weights, "b": normal(ways, 2 * gates * units), "p": normal(ways, 3 * units)},
        {"lengths": "random.integers(1, t + 1, n)"},
    )


def grouped_attention(attributes: str, held: str, total: str) -> Case:
    return Case(
        f"""(float[1,t,64] q, float[1,t,32] k, float[1,t,32] v, float[1,2,{held},16] a, float[1,2,{held},16] b,
        int32[1] last, int32 total) => (float[1,t,64] y) {{ y, pk, pv = ms.GroupQueryAttention
        <num_heads=4, kv_num_heads=2, {attributes}>(q, k, v, a, b, last, total, cos, sin) }}""",
        {"cos": normal(40, 8), "sin": normal(40, 8)},
        {"last": f"[{total} - 1]", "total": total},
    )


NOTHING, BOXES = {"zero": f32(0), "first": [0], "one": [1]}, "np.cumsum(random.random((2, n, 2, 2)), 2).reshape(shape)"
CASES = {
    "old_forms": Case(
        """(float[1,2,n,m] x) => (float[1,2,?,?] y, float[1,2,?,1] top, int64[1,2,?,1] at) {
        c = Clip<min=-0.5>(x) p = Pad<pads=[0,0,1,2,0,0,0,1], value=2.0>(c)
        s = Slice<starts=[1], ends=[-1], axes=[3]>(p)
        y = Upsample<mode="linear">(s, scales) top, at = TopK<k=1>(x) }""",
        {"scales": np.array([1, 1, 2, 3], f32)},
        opset=9,
    ),
    "old_resize": Case(
        "(float[1,1,9,m] x) => (float[1,1,?,?] y) { y = Resize(x, s) }",
        {"s": np.array([1, 1, 0.6, 1.7], f32)},
        opset=10,
    ),
    "unsorted": Case("(float[n] x) => (float[n] y) { y = Neg(e) e = Exp(x) }"),
    "nested_branches": Case(
        """(float[n,m] x, bool c) => (float[?,?] y) { b = If(c) <
        then_branch = a () => (float[?,?] p) { t = Transpose(x) s = ReduceSum<keepdims=0>(x) d = Less(s, zero)
            p = If(d) <then_branch = e () => (float[?,?] q) { q = MatMul(x, t) },
                       else_branch = f () => (float[?,?] r) { r = Identity(t) }> },
        else_branch = g () => (float[?,?] u) { k = Less(x, zero) i = Flatten<axis=0>(k) j = Squeeze(i, first)
            v = Compress(x, j) u = Unsqueeze(v, one) }> y = Softmax(b) }""",
        NOTHING,
        {"c": "n != 19"},
    ),
    "branch_that_only_fits_when_taken": Case(
        """(float[n,m] x) => (float[?,?] y) { s = Shape<end=1>(x) c = Equal(s, five) y = If(c) <
        then_branch = a () => (float[?,?] p) { p = MatMul(w, x) },
        else_branch = b () => (float[?,?] q) { q = Neg(x) }> }""",
        {"five": [5], "w": normal(2, 5)},
    ),
    "loop": Case(
        """(float[n,3] x) => (float[n,3] y, float[3,n,1] all, float[n,3] back) { parts = SplitToSequence<axis=1>(x)
        none = SequenceEmpty() y, list, all = Loop(three, "", x, none) <body = b (int64 i, bool c, float[n,3] a,
        seq(float[n,1]) s) => (bool d, float[n,3] z, seq(float[n,1]) u, float[n,1] part) { d = Identity(c)
        part = SequenceAt(parts, i) z = Mul(a, part) u = SequenceInsert(s, part, start) }>
        back = ConcatFromSequence<axis=1>(list) }""",
        {"three": 3, "start": 0},
    ),
    "halving": Case(
        """(float[n,3] x, bool start) => (float[n,3] y, float[?,3] sums, float[?] list) { e = Exp(x)
        y, list, sums = Loop("", start, x, none) <body = b (int64 i, bool c, float[n,3] a, float[?] l)
        => (bool d, float[n,3] z, float[?] m, float[3] sum) { p = MatMul(a, w) q = Div(p, e) r = Tanh(q)
        z = Mul(r, half) sum = ReduceSum<keepdims=0>(z, first) j = Less(i, last) s = ReduceL1<keepdims=0>(z)
        big = Less(tiny, s) d = And(j, big) k = Less(zero, sum) kept = Compress(sum, k)
        m = Concat<axis=0>(l, kept) }> }""",
        {**NOTHING, "w": normal(3, 3), "half": f32(0.5), "tiny": f32(0.1), "last": 6, "none": normal(0)},
        {"start": "n > 1"},
    ),
    "nested_loops": Case(
        """(float[n,m] x, int64 turns, bool on) => (float[n,m] y, int64 total) {
        y, total = If(on) <else_branch = e () => (float[n,m] u, int64 v) { u = Neg(x) v = Neg(turns) },
        then_branch = t () => (float[n,m] p, int64 q) { f, g = Loop(turns, "", x, start) <body = outer
        (int64 i, bool c, float[n,m] a, int64 s) => (bool d, float[n,m] b, int64 r) { d = Identity(c) row = Gather(x, i)
        b, r = Loop(i, "", a, s) <body = inner (int64 j, bool k, float[n,m] h, int64 l)
        => (bool o, float[n,m] w, int64 z) { o = Identity(k) w = Add(h, row) z = Add(l, j) }> }>
        p = Loop(g, "", f) <body = after (int64 ii, bool cc, float[n,m] aa) => (bool dd, float[n,m] bb) {
        dd = Identity(cc) bb = Sin(aa) }> q = Identity(g) }> }""",
        {"start": 0},
        {"turns": "min(n, 6)", "on": "n > 1"},
    ),
    "guarded_sizes": Case(
        """(float[n] x, int64 turns) => (float[?] y, float[?,1,3] rows, int64[?,1] at) { s = Size(x) c = Less(s, six)
        y = If(c) <else_branch = e () => (float[?] u) { u = Neg(x) }, then_branch = t () => (float[?] p) {
        r = Range(start, s, step) g = Gather(w, r) rest = Sub(s, last) q = Div(six, rest) k = Gather(w, q)
        p = Add(g, k) }>
        rows, at = Loop(turns, "") <body = b (int64[1] i, bool[1] on) => (bool[1] d, float[1,3] row, int64[1] j) {
        d = Identity(on) j = Add(i, one) v = Gather(w, s) sliced = Slice(table, i, j) row = Mul(sliced, v) }> }""",
        {"six": 6, "start": 0, "step": 1, "last": 19, "one": [1], "w": normal(6), "table": normal(4, 3)},
        {"turns": "3 * (n < 6)"},
    ),
    "guarded_constants": Case(
        """(float[n] x) => (float[?] y) { s = Shape(x) c = Less(s, six) y = If(c) <
        else_branch = e () => (float[?] u) { u = Neg(x) }, then_branch = t () => (float[?] p) { top, at = TopK(w, s)
        sixes = Div(s, six) huge = Mul(sixes, far) zeros = ConstantOfShape(huge) p = Concat<axis=0>(top, zeros) }> }""",
        {"six": [6], "far": [10**14], "w": normal(6)},
    ),
    "scan_of_any_length": Case(
        """(float[m,n] x, float[n,m] v, float[m] h) => (float[m] last, float[m,n] y) { last, y = Scan
        <num_scan_inputs=2, scan_input_axes=[1,0], scan_input_directions=[0,1], scan_output_axes=[1],
        scan_output_directions=[1], body = b (float[m] s, float[m] a, float[m] c) => (float[m] t, float[m] z) {
        p = Mul(s, a) t = Add(p, c) z = Tanh(t) }>(h, x, v) }"""
    ),
    "doubles": Case(
        """(double[n,m] x, double[m,7] w, float[7] b) => (double[n,7] y, double[n,7] z, float[n,1] top, int64[1,m] at) {
        c = Cast<to=11>(b) p = Gemm<alpha=0.3>(x, w, c) l = LayerNormalization(p, g, c) y = Softmax(l) s = Sigmoid(p)
        k = LessOrEqual(s, third) r = Relu(p) e = Sqrt(s) z = Where(k, e, r) u = ReduceLogSumExp(z, one)
        top = Cast<to=1>(u) at = ArgMax(x) }""",
        {**NOTHING, "g": random.random(7), "third": 1 / 3},
    ),
    "unsigned": Case(
        """(uint64[n,m] a, uint32[n,m] b, uint32[m,3] w, int16[n,m] s) => (uint64[n,m] y, uint32[n,3] p,
        int16[n,m] r, double[n,m] f) { q = Mod(a, prime) h = BitShift<direction="RIGHT">(a, prime) m = Max(q, a)
        y = BitwiseXor(h, m) p = MatMul(b, w) u = Cast<to=5>(b) r = Mod(u, s) f = Cast<to=11>(a) }""",
        {"prime": np.uint64(7)},
        {"s": "random.integers(1, 99, shape) * -7"}
        | {name: f"random.integers(0, 2**{bits}, shape, 'u8')" for name, bits in (("a", 64), ("b", 32), ("w", 32))},
    ),
    "sizes_through_floats": Case(
        """(float[n,m] x) => (float[?,?] y, int64[1] side) { s = Shape<end=1>(x) f = Cast<to=11>(s) r = Sqrt(f)
        side = Cast<to=7>(r) big = Less(one, side) p = Slice(x, first, side) c = Size(p) g = Cast<to=1>(c) l = Log(g)
        k = Cast<to=7>(l) end = Add(k, one) y = If(big) <then_branch = a () => (float[?,?] u) {
        u = Slice(p, first, end, one) }, else_branch = b () => (float[?,?] v) { v = Neg(x) }> }""",
        NOTHING,
    ),
    "sizes_from_data": Case(
        """(float[n,m] x, int64[2] shape, int64[1] end, float step) => (float[?,?] y, float[?] z) {
        r = Reshape(x, shape) y = Slice(r, first, end) z = Range(zero, four, step) }""",
        {**NOTHING, "four": f32(4)},
        {"shape": "[-1, n]", "end": "[3 - n]", "step": "1 / n"},
    ),
    "non_zero": Case(
        "(int64[n,2,m] x) => (int64[3,?] y, int64[?] u, int64[?] a, int64[?] b, int64[?] c) "
        "{ y = NonZero(x) u, a, b, c = Unique<sorted=0>(x) }",
        given={"x": "(n > 1) * random.integers(-2, 3, shape)"},
    ),
    "suppression": Case(
        "(float[2,n,4] b, float[2,m,n] s) => (int64[?,3] y) { y = NonMaxSuppression(b, s, most, overlap, least) }",
        {"most": [4], "overlap": np.array([0.2], f32), "least": np.array([-0.5], f32)},
        {"b": BOXES},
    ),
    "lstm": recurrent("LSTM", 4, 37, 'direction="bidirectional", clip=2.0'),
    "gru": recurrent("GRU", 3, 21, 'direction="reverse"'),
    "gru_of_pytorch": recurrent("GRU", 3, 64, 'direction="bidirectional", linear_before_reset=1'),
    "rnn": recurrent("RNN", 1, 5, 'activations=["Relu"]'),
    "trigonometry": Case(
        """(float[n,99] x) => (float[?,99] y) { u = Tanh(x) e = Exp(x) v = Cosh(e) a = Asin(u) b = Acos(u) c = Atan(x)
        d = Sinh(e) f = Asinh(x) g = Acosh(v) h = Atanh(small) i = Tan(u) small = Sin(u) j = Mod<fmod=1>(x, tiny)
        y = Concat<axis=0>(a, b, c, d, f, g, h, i, j) }""",
        {"tiny": f32(1e-3)},
    ),
    "grid_sample": Case(
        """(float[2,3,n,m] x, float[2,t,5,2] g) => (float[2,3,t,5] y, float[2,3,t,5] z) {
        y = GridSample(x, g) z = GridSample<padding_mode="reflection">(x, g) }"""
    ),
    "roi_align": Case(
        """(float[2,3,9,8] x, float[n,4] r, int64[n] i) => (float[n,3,2,3] y, float[n,3,1,1] z) {
        y = RoiAlign<output_height=2, output_width=3>(x, r, i) z = RoiAlign<mode="max">(x, r, i) }""",
        given={"r": "np.cumsum(6 * random.random((n, 2, 2)), 1).reshape(shape)", "i": "random.integers(0, 2, n)"},
    ),
    "volumes": Case(
        """(float[1,4,m,5,m] x) => (float[1,6,?,?,?] y, float[1,4,?,?,?] a, float[1,4,?,?,?] p, int64[1,4,?,?,?] i) {
        y = Conv<group=2, strides=[2,1,1], pads=[1,0,1,1,1,0]>(x, w)
        a = AveragePool<kernel_shape=[2,3,2], strides=[2,2,2], ceil_mode=1>(x)
        p, i = MaxPool<kernel_shape=[2,2,3], auto_pad="SAME_LOWER">(x) }""",
        {"w": normal(6, 2, 3, 2, 3)},
    ),
    "other_convolutions": Case(
        """(float[2,4,m,3,t] v, float[2,4,n,m] x, float[2,24,n,m] o, float[2,12,n,m] k, float[t,3,t] q)
        => (float[2,6,?,?,?] y, float[2,6,n,m] z, float[3] d, int32[t,3,t] bits) { d = Einsum<equation="iji">(q)
        y = ConvTranspose<group=2, strides=[2,1,3], dilations=[2,1,1], pads=[1,0,1,2,1,0], output_padding=[1,0,1]>(v, w)
        z = DeformConv<group=2, offset_group=2, pads=[1,1,1,1], dilations=[1,2]>(x, u, o, b, k)
        bits = BitCast<to=6>(q) }""",
        {"w": normal(4, 3, 3, 2, 3), "u": normal(6, 2, 3, 2), "b": normal(6)},
        opset=26,
    ),
    "scatter_sums": Case(
        "(float[m,4] x, int64[n,4] i, float[n,4] u) => (float[m,4] y) "
        '{ y = ScatterElements<reduction="add">(x, i, u) }',
        given={"i": "random.integers(-m, m, shape)"},
    ),
    "spectrum": Case(
        "(float[m,40,1] x) => (float[m,?,7,2] y) { w = HannWindow(length) y = STFT(x, step, w) }",
        {"length": 12, "step": 5},
    ),
    "fused": Case(
        """(float[1,2,n,8] x, float[1,n,8] s) => (float[1,2,n,n] y, float[1,n,8] z, float[1,n,8] sum) {
        c = ms.FusedConv<activation="LeakyRelu", activation_params=[0.2]>(x, w) q = ms.QuickGelu(c)
        y = ms.FusedMatMul<transB=1, alpha=0.5>(q, x) r = SimplifiedLayerNormalization(s, g)
        z, "", "", sum = ms.SkipSimplifiedLayerNormalization<epsilon=1e-5>(r, s, g) }""",
        {"w": normal(2, 2, 1, 1), "g": normal(8)},
    ),
    "multi_head": Case(
        """(float[2,t,16] q, float[2,n,16] k, int32[2,n] mask, int64[1] at) => (float[2,t,16] y) {
        r = ms.RotaryEmbedding(q, at, cos, sin) y = ms.MultiHeadAttention<num_heads=2>(r, k, k, b, mask) }""",
        {"b": normal(48), "cos": normal(30, 4), "sin": normal(30, 4)},
        {"mask": "np.arange(2 * n).reshape(shape) % n < 3", "at": "[n]"},
    ),
    "cache_of_gpt2": Case(
        """(float[2,t,16] x, float[2,2,2,n,8] past) => (float[2,t,16] y, float[2,2,2,?,8] now, float[2,t,24] z) {
        y, now = ms.Attention<num_heads=2, unidirectional=1>(x, w, b, "", past)
        z = ms.Attention<num_heads=3, qkv_hidden_sizes=[12,12,24]>(x, w, b) }""",
        {"w": normal(16, 48), "b": normal(48)},
    ),
    "grouped_heads": grouped_attention("do_rotary=1", "n", "n + t"),
    "grouped_heads_in_a_longer_cache": grouped_attention("local_window_size=3, softcap=2.0", "14", "m + t"),
}

KEPT, CACHE = {"a": "pk", "b": "pv"}, "float[2,2,n,16] a, float[2,2,n,16] b"
PRESENT = "float[2,2,?,16] pk, float[2,2,?,16] pv"
CASES |= {
    # The second sequence is padded on the right, and so stays shorter.
    "kept_grouped_heads": Case(
        f"""(float[2,t,64] q, float[2,t,32] k, float[2,t,32] v, {CACHE}, int32[2] last, int32 total)
        => (float[2,?,64] y, {PRESENT}) {{ all, pk, pv = ms.GroupQueryAttention<num_heads=4, kv_num_heads=2>
        (q, k, v, a, b, last, total) y = Slice(all, first, one, one) }}""",
        {"first": [0], "one": [1]},
        {"last": "[n + t - 1, n + t - 3]", "total": "n + t"},
        state=KEPT,
    ),
    "kept_by_attention": Case(
        f"""(float[2,4,t,16] q, float[2,2,t,16] k, float[2,2,t,16] v, {CACHE}) => (float[2,4,t,16] y, {PRESENT}) {{
        y, pk, pv = Attention<is_causal=1>(q, k, v, "", a, b) }}""",
        opset=23,
        state=KEPT,
    ),
    "kept_in_one_tensor": Case(
        """(float[2,t,16] x, float[2,2,2,n,8] past) => (float[2,t,16] y, float[2,2,2,?,8] now) {
        y, now = ms.Attention<num_heads=2, unidirectional=1>(x, w, b, "", past) }""",
        {"w": normal(16, 48), "b": normal(48)},
        state={"past": "now"},
    ),
    "kept_window": Case(
        """(float[2,t] x, float[2,n] past) => (float[2,?] y, float[2,?] now) {
        all = Concat<axis=1>(past, x) y = Softmax(all) now = Slice(all, back, far, one) }""",
        {"back": [-6], "far": [99], "one": [1]},
        state={"past": "now"},
    ),
}


def faults_with_state(library: Any, name: str, case: Case) -> list[str]:
    session, model, held = library.Session(), case.model(), 0
    state, kept = session.state(name, 20), dict[str, Any]()
    try:
        for tokens in (5, 1, 1, 1, 1):
            feed = case.feed({"n": held, "t": tokens}) | kept
            expected = dict(zip((it.name for it in model.graph.output), peer.run(model, feed)[0], strict=True))
            own = {key: value for key, value in feed.items() if key not in case.state}
            for key, ours in session.run(name, own, state=state).items():
                np.testing.assert_allclose(ours, expected[key], 1e-4, 2e-5, strict=True)
            kept, held = {key: expected[output] for key, output in case.state.items()}, held + tokens
    except (AssertionError, RuntimeError, peer.IllFormedError) as error:
        return [f"{name} after {held} tokens: {' '.join(str(error).split())[:400]}"]
    return []


def faults(library: Any, name: str, case: Case) -> list[str]:
    if case.state:
        return faults_with_state(library, name, case)
    found = []
    for sizes in SIZES:
        feed = case.feed(sizes)
        for isa in ("portable", "avx2", "avx512"):
            try:
                expected = peer.run(case.model(), feed)[0]
                results = library.Session(options={"isa": isa}).run(name, feed).values()
                for ours, theirs in zip(results, expected, strict=True):
                    if ours.dtype.kind == "f":
                        bounds = (1e-4, 2e-5) if ours.dtype == f32 else (1e-12, 1e-13)
                        np.testing.assert_allclose(ours, theirs, *bounds, strict=True)
                    else:
                        np.testing.assert_array_equal(ours, theirs, strict=True)
            except (AssertionError, RuntimeError, peer.IllFormedError) as error:
                found.append(f"{name} at {sizes} on {isa}: {' '.join(str(error).split())[:400]}")
    return found


def main() -> int:
    cases = {name: case for name, case in CASES.items() if re.search("".join(sys.argv[2:]), name)}
    with tempfile.TemporaryDirectory() as temporary:
        folder, spec = Path(temporary), ""
        for name, case in cases.items():
            onnx.save(model := case.model(), folder / f"{name}.onnx")
            dims = {dim.dim_param for it in model.graph.input for dim in it.type.tensor_type.shape.dim} - {""}
            spec += f"[model.{name}]\nonnx = '{name}.onnx'\n" + "".join(f"bounds.{it} = '0~20'\n" for it in dims)
            spec += f"state = '{';'.join(map('='.join, case.state.items())) or 'none'}'\n"
        (folder / "cases.toml").write_text(spec)
        subprocess.run([sys.argv[1], "build", folder / "cases.toml", "--out", folder], check=True)
        sys.path.insert(0, temporary)
        found = [fault for item in cases.items() for fault in faults(importlib.import_module("cases"), *item)]
    print(*found, f"{len(cases)} written graphs, {len(found)} wrong calls", sep="\n")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
