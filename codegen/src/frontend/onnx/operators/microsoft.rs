//! The quantised operators of ONNX Runtime's own domain.

use gearsmith_core::contraction::Product;
use gearsmith_core::{Contraction, DType, Dim, Listed};

use super::Operator;
use super::linear::Linear;
use super::quantized::{bias_of, dequantize, dynamic, quantize};
use crate::frontend::onnx::node::{Node, Outcome, Outputs, axis, one};
use crate::ir::Expr;
use crate::ir::builder::{Affine, Built, Tensor};
use crate::source::TensorData;

pub(super) const DOMAIN: &str = "com.microsoft";

pub(super) const OPERATORS: &[Operator] = &[
    ("QuantizeLinear", "", quantize),
    ("DequantizeLinear", "", dequantize),
    ("QLinearAdd", "", |it| one(it.quantized(it.dequantized(0, 1)?.plus(it.dequantized(3, 1)?)?, 6, 0))),
    ("QLinearMul", "", |it| one(it.quantized(it.dequantized(0, 1)?.times(it.dequantized(3, 1)?)?, 6, 0))),
    ("QLinearSigmoid", "", |it| unary(it, "Sigmoid")),
    ("QLinearLeakyRelu", "", |it| unary(it, "LeakyRelu")),
    ("QLinearSoftmax", "", |it| {
        unary(&Node { opset: it.int("opset", it.opset), ..it.with_inputs(it.inputs.clone()) }, "Softmax")
    }),
    ("QLinearAveragePool", "", |it| unary(it, "AveragePool")),
    ("QLinearGlobalAveragePool", "", |it| unary(it, "GlobalAveragePool")),
    ("QLinearConcat", "", |it| {
        let parts = (2..it.inputs.len()).step_by(3).map(|position| it.dequantized(position, 1).map(Some));
        one(it.quantized(it.as_if("Concat", parts.collect::<Outcome<_>>()?)?, 0, 2))
    }),
    ("QLinearWhere", "", |it| {
        one(it.quantized(it.input(0)?.select(it.dequantized(1, 1)?, it.dequantized(4, 1)?)?, 7, 1))
    }),
    ("QGemm", "", gemm),
    ("DynamicQuantizeMatMul", "", |it| {
        let (bytes, scale, zero) = dynamic(it.input(0)?)?;
        one(it.plus_optional(
            bytes.dequantize(Affine { scale, zero: zero.widened()? })?.matmul(it.dequantized(1, -1)?)?,
            4,
        ))
    }),
    ("MatMulIntegerToFloat", "", |it| {
        let floats = |at: usize, along| {
            it.linear(it.input(at)?, [at + 2, at + 4], along)?.dequantize(it.input(at)?, it.span(at)?, false)
        };
        one(it.plus_optional(floats(0, -2)?.matmul(floats(1, -1)?)?, 6))
    }),
    ("MatMulNBits", "`g_idx`, and weights that are not constants", in_blocks),
    ("GatherBlockQuantized", "tables that are not constants", gather),
];

/// A standard operator of one input, whose result has the scale and the zero point that follow that input's.
fn unary<'g>(node: &Node<'_, 'g>, kind: &str) -> Outputs<'g> {
    let (x, channels_last) = (node.dequantized(0, 1)?, node.flag("channels_last", false));
    let mut order: Vec<usize> = (0..x.rank()).collect();
    let turn = usize::from(channels_last && x.rank() > 2);
    order[turn..].rotate_right(turn);
    let y = node.as_if(kind, vec![Some(x.permute(&order)?)])?;
    order.sort_unstable();
    order[turn..].rotate_left(turn);
    one(node.quantized(y.permute(&order)?, 3, 0))
}

fn gemm<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let [transpose_a, transpose_b] = ["transA", "transB"].map(|name| node.flag(name, false));
    let (a, b) = (node.dequantized(0, 0)?, node.dequantized(3, (!transpose_b).into())?);
    let bias = node.optional(6).map(|bias| bias_of(node, bias, [1, 4])).transpose()?;
    let y = a.contract(Contraction::Product(Product { transpose_a, transpose_b, gated: false }), &[Some(b), bias])?;
    let y = match node.float("alpha", 1.0) {
        1.0 => y,
        alpha => y.times(alpha)?,
    };
    one(if node.optional(7).is_some() { node.quantized(y, 7, 0) } else { Ok(y) })
}

/// A constant of bytes that each hold several integers, the first lowest, as a tensor of this shape. Each of its rows
/// begins with a byte, and may be followed by filling.
fn unpacked<'g>(x: Tensor<'g>, bits: usize, shape: &[usize]) -> Built<'g> {
    let data = x.data().filter(|data| data.dtype == DType::U8);
    let data = data.ok_or_else(|| format!("`{}` must be a constant of u8", x.name()))?;
    let (&length, outer) = shape.split_last().ok_or_else(|| format!("`{}` is a scalar", x.name()))?;
    let (rows, pitch) = (Dim::product(outer), data.count() / Dim::product(outer).max(1));
    if rows * pitch != data.count() || pitch < (length * bits).div_ceil(8) {
        return Err(format!(
            "`{}` {} cannot hold {} integers of {bits} bits",
            x.name(),
            Listed(&x.shape),
            Listed(shape)
        ));
    }
    let row = |row: usize| {
        (0..length)
            .map(move |at| i64::from(data.bytes[row * pitch + at * bits / 8]) >> (at * bits % 8) & ((1 << bits) - 1))
    };
    let integers = x.graph.derived(TensorData::of_ints(DType::U8, shape.into(), (0..rows).flat_map(row)), &[x]);
    _ = integers.name.set(x.name().into());
    Ok(integers)
}

fn bits(node: &Node<'_, '_>) -> Outcome<usize> {
    let bits = node.int("bits", 4);
    if [2, 4, 8].contains(&bits) { Ok(bits as usize) } else { Err(format!("`bits` cannot be {bits}")) }
}

/// The zero point of unsigned integers that have none, and a span that holds them.
fn middle<'g>(node: &Node<'_, 'g>, bits: usize) -> (Tensor<'g>, [i32; 2]) {
    (node.graph.ints(vec![(1i64 << (bits - 1)).into()], Vec::new(), DType::U8), [0, (1 << bits.max(4)) - 1])
}

fn in_blocks<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let [depth, columns, block] = ["K", "N", "block_size"].map(|name| node.required_count(name));
    let (depth, columns, block, bits) = (depth?, columns?, block?, bits(node)?);
    if node.optional(4).is_some() {
        return Err("its input `g_idx` is not supported".into());
    }
    let (w, blocks) = (unpacked(node.input(1)?, bits, &[columns, depth])?, [columns, depth.div_ceil(block)]);
    let (middle, span) = middle(node, bits);
    let zero = match node.optional(3) {
        Some(zero) if zero.dtype.is_float() => zero.reshape(&Expr::constants(&blocks))?,
        Some(zero) => unpacked(zero, bits, &blocks)?,
        None => middle,
    };
    let linear = Linear {
        scale: node.input(2)?.reshape(&Expr::constants(&blocks))?,
        zero: Some(zero),
        blocked: Some((1, block)),
    };
    // At this level ONNX Runtime too rounds the activations to bytes.
    let w = linear.dequantize(w, span, node.int("accuracy_level", 0) == 4)?;
    one(node.input(0)?.contract(Contraction::OF_TABLE, &[Some(w), node.optional(5)]))
}

fn gather<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (mut table, scale, mut zero, bits) = (node.input(0)?, node.input(2)?, node.optional(3), bits(node)?);
    let [along, gathered] =
        [("quantize_axis", 1), ("gather_axis", 0)].map(|(name, default)| axis(node.int(name, default), table.rank()));
    let (blocked, mut span) = (Some((along?, node.count("block_size", 128)?)), node.span(0)?);
    if span == [0, 255] {
        let constant = |x: Tensor<'g>| x.fixed_shape().ok_or_else(|| format!("`{}` must be a constant", x.name()));
        let (mut shape, (middle, own)) = (constant(table)?, middle(node, bits));
        shape.last_mut().into_iter().for_each(|length| *length *= 8 / bits);
        zero = Some(zero.map_or(Ok(middle), |zero| unpacked(zero, bits, &constant(scale)?))?);
        (table, span) = (unpacked(table, bits, &shape)?, own);
    }
    one(Linear { scale, zero, blocked }.dequantize(table, span, false)?.gather(gathered?, node.input(1)?))
}
