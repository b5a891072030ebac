//! The quantised operators, each as the one on floats between a dequantisation and a quantisation. A later pass finds
//! the contractions that can read the integers themselves.

use gearsmith_core::contraction::Product;
use gearsmith_core::moves::Integer;
use gearsmith_core::{Contraction, DType, Dim};

use super::Operator;
use super::linear::Linear;
use super::windows::{convolution_of, image, like_the_input};
use crate::frontend::onnx::node::{Node, Outcome, Outputs, axis, one};
use crate::frontend::onnx::proto::{self, narrow};
use crate::ir::Expr;
use crate::ir::builder::{Affine, Built, SIGNED, Tensor, UNSIGNED};
use crate::ir::dag::{Compare, Unary};

pub(super) const OPERATORS: &[Operator] = &[
    ("QuantizeLinear", "floats of 8 bits or fewer, and integers of 2", quantize),
    ("DequantizeLinear", "floats of 8 bits or fewer, and integers of 2", dequantize),
    ("DynamicQuantizeLinear", "", |it| {
        let (bytes, scale, zero) = dynamic(it.input(0)?)?;
        Ok(vec![bytes, scale, zero])
    }),
    ("MatMulInteger", "", |it| one(exact(it, MATMUL, [it.input(0)?, it.input(1)?], [-2, -1]))),
    ("ConvInteger", "three dims", |it| {
        let operands = [image(it, 0)?, image(it, 1)?];
        like_the_input(it, exact(it, convolution_of(it)?, operands, [1, 0])?)
    }),
    ("QLinearMatMul", "", |it| one(it.quantized(it.dequantized(0, -2)?.matmul(it.dequantized(3, -1)?)?, 6, 0))),
    ("QLinearConv", "three dims", |it| {
        let bias = it.optional(8).map(|bias| bias_of(it, bias, [1, 4])).transpose()?;
        let y = it.as_if("Conv", vec![Some(it.dequantized(0, 1)?), Some(it.dequantized(3, 0)?), bias])?;
        one(it.quantized(y, 6, 0))
    }),
];

const MATMUL: Contraction = Contraction::Product(Product { transpose_a: false, transpose_b: false, gated: false });

/// The scales and zero points of `QuantizeLinear` or `DequantizeLinear`.
fn linear<'g>(node: &Node<'_, 'g>) -> Outcome<Linear<'g>> {
    let (x, scale, along, block) = (node.input(0)?, node.input(1)?, node.int("axis", 1), node.int("block_size", 0));
    let linear = node.linear(x, [1, 2], along)?;
    if block == 0 || scale.is_single() {
        return Ok(linear);
    }
    let blocked = Some((axis(along, x.rank())?, node.positive("block_size", block)?));
    Ok(Linear { scale, zero: node.optional(2), blocked })
}

pub(super) fn quantize<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, code) = (node.input(0)?, node.int("output_dtype", 0));
    node.ignore(&["saturate"]);
    let span = match (node.optional(2), code) {
        (Some(_), _) => node.span(2)?,
        (None, 0 | 2) => UNSIGNED,
        (None, 3) => SIGNED,
        (None, 4) => [0, u16::MAX.into()],
        (None, 5) => [i16::MIN, i16::MAX].map(i32::from),
        _ => narrow(code).ok_or("its `output_dtype` is not supported")?.1,
    };
    if !matches!(node.int("precision", 0), 0 | 1) {
        return Err("only a `precision` of float is supported".into());
    }
    node.span_of_result.set(Some(span).filter(|[least, most]| most.abs_diff(*least) < 16));
    one(linear(node)?.quantize(x.cast(DType::F32)?, span))
}

pub(super) fn dequantize<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let dtype = match node.int("output_dtype", 0) {
        0 => node.input(1)?.dtype,
        code => proto::dtype(code as i32).map_err(|cause| format!("`output_dtype` {cause}"))?,
    };
    one(linear(node)?.dequantize(node.input(0)?, node.span(0)?, false)?.cast(dtype))
}

/// The bytes of `DynamicQuantizeLinear`, their scale and their zero point.
pub(super) fn dynamic<'g>(x: Tensor<'g>) -> Outcome<(Tensor<'g>, Tensor<'g>, Tensor<'g>)> {
    let all = x.cast(DType::F32)?.reshape(&[Expr::product(&x.shape)])?;
    let extreme = |kind, op| {
        all.kernel(kind, &[], &[crate::ir::Literal::Int(0), crate::ir::Literal::Bool(false)])?.combine(op, 0.0)
    };
    let (least, most) = (extreme("reduce_min", Integer::Min)?, extreme("reduce_max", Integer::Max)?);
    let scale = most.compare(Compare::Eq, least)?.select(most.number(1.0), most.minus(least)?.over(255.0)?)?;
    let zero = least.unary(Unary::Neg)?.quantize(Affine { scale, zero: x.graph.float(0.0) }, UNSIGNED)?;
    Ok((x.quantize(Affine { scale, zero: zero.widened()? }, UNSIGNED)?, scale, zero))
}

/// A bias of `i32`, whose scale is the product of those at two positions.
pub(super) fn bias_of<'g>(node: &Node<'_, 'g>, bias: Tensor<'g>, scales: [usize; 2]) -> Built<'g> {
    let [a, b] = scales.map(|position| node.input(position)?.cast(DType::F32));
    let scale = a?.times(b?)?;
    Linear { scale: if scale.is_single() { scale.reshape(&[])? } else { scale }, zero: None, blocked: None }.dequantize(
        bias,
        [i32::MIN, i32::MAX],
        false,
    )
}

/// The sums of the integers less their zero points, whose lists go along these dims.
fn exact<'g>(node: &Node<'_, 'g>, own: Contraction, [x, w]: [Tensor<'g>; 2], along: [i64; 2]) -> Built<'g> {
    if let Some(other) = [x, w].into_iter().find(|it| !it.dtype.is_byte()) {
        return Err(format!("`{}` is {}, where only i8 and u8 are supported", other.name(), other.dtype));
    }
    let (left, right) = (node.linear(x, [usize::MAX, 2], along[0])?, node.linear(w, [usize::MAX, 3], along[1])?);
    let (affine, weight) = (left.affine(x)?, right.dequantize(w, node.span(1)?, false)?);
    let floats = x.dequantize(affine)?;
    let plain = floats.contract(own, &[Some(weight)])?;
    let format = weight.data().and_then(|data| data.format_as_published(&own, true));
    if affine.zero.is_single() && format.is_some_and(|format| format.group == 0) {
        return x.contract_bytes(own, affine, &[weight], DType::I32);
    }

    // Floats sum whole numbers exactly up to 2²⁴. So each factor is split into digits, unless the sums are short.
    let depth = match own {
        Contraction::Product(_) => x.shape[x.rank() - 1].clone(),
        _ => Expr::product(&w.shape[1..]),
    };
    if depth.known().is_some_and(|depth| depth <= 256) {
        return plain.cast(DType::I32);
    }
    let most = node.graph.size(&(&depth).into())?.known().unwrap_or(1 << 16);
    if most > 1 << 16 {
        return Err(format!("its sums have {most} terms, over the limit of 65536"));
    }
    let digits = |x: Tensor<'g>| {
        let high = x.times(1.0 / 16.0)?.unary(Unary::Floor)?;
        Ok::<_, String>([(high, 16.0), (x.minus(high.times(16.0)?)?, 1.0)])
    };
    let (left, right) = (digits(floats)?, digits(weight)?);
    let part = |((a, first), (b, second)): ((Tensor<'g>, f32), _)| {
        a.contract(own, &[Some(b)])?.cast(DType::I32)?.times(first * second)
    };
    let parts = left.into_iter().flat_map(|a| right.map(|b: (Tensor<'g>, f32)| part((a, b))));
    parts.reduce(|sum, part| sum?.plus(part?)).expect("there are four")
}
