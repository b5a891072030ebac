//! The older forms of operators, each as its newer one.

use gearsmith_core::DType;

use super::Given::Word;
use super::Operator;
use crate::frontend::onnx::node::{Node, Outputs, axis, not_constant, one};
use crate::frontend::onnx::proto::AttributeType::{self, Float, Floats, Int, Ints};
use crate::source::TensorData;

/// Some names, the first opset that has their newer form, and the function for the older. It gets the name.
type Upgrade = (&'static str, i64, for<'a, 'g> fn(&Node<'a, 'g>, &str) -> Outputs<'g>);

pub(super) const UPGRADES: &[Upgrade] = &[
    ("Add Sub Mul Div Pow And Or Xor Equal Less Greater", 7, along_an_axis),
    ("Gemm", 7, |it, kind| without(it, kind, &["broadcast"])),
    ("Dropout", 7, |it, kind| without(it, kind, &["is_test"])),
    ("PRelu", 7, |it, kind| {
        let (x, slope) = (it.ranked(0, 2..=8)?, it.input(1)?);
        it.forward(kind, vec![Some(x), Some(if slope.rank() == 1 { slope.unsqueeze(1, x.rank() - 2)? } else { slope })])
    }),
    ("BatchNormalization", 9, |it, kind| without(it, kind, &["is_test", "spatial"])),
    ("Slice", 10, |it, kind| as_inputs(it, kind, &[("starts", Ints), ("ends", Ints), ("axes", Ints)])),
    ("TopK", 10, |it, kind| as_inputs(it, kind, &[("k", Int)])),
    ("Clip", 11, |it, kind| as_inputs(it, kind, &[("min", Float), ("max", Float)])),
    ("Pad", 11, |it, kind| as_inputs(it, kind, &[("pads", Ints), ("value", Float)])),
    ("Upsample", 9, |it, kind| as_inputs(it, kind, &[("scales", Floats)])),
    ("Resize", 11, |it, _| upsample(it)),
];

pub(super) const OPERATORS: &[Operator] =
    &[("Upsample", "", upsample), ("Scatter", "", |it| it.forward("ScatterElements", it.inputs.clone()))];

fn without<'g>(node: &Node<'_, 'g>, kind: &str, attributes: &[&str]) -> Outputs<'g> {
    node.ignore(attributes);
    node.forward(kind, node.inputs.clone())
}

/// Attributes that have become the inputs after the first.
fn as_inputs<'g>(node: &Node<'_, 'g>, kind: &str, attributes: &[(&str, AttributeType)]) -> Outputs<'g> {
    node.refuse_inputs_from(1).map_err(|cause| format!("{cause} in opset {}", node.opset))?;
    let input = |&(name, ty): &(&str, AttributeType)| {
        node.take(name, ty).map(|it| match ty {
            Float => node.graph.float(it.float),
            Int => node.graph.int(it.int),
            Floats => node.graph.floats(&it.floats),
            _ => node.graph.list(&it.ints),
        })
    };
    node.forward(kind, [node.optional(0)].into_iter().chain(attributes.iter().map(input)).collect())
}

fn along_an_axis<'g>(node: &Node<'_, 'g>, kind: &str) -> Outputs<'g> {
    let (a, b) = (node.input(0)?, node.input(1)?);
    node.ignore(&["broadcast"]);
    let first = node.optional_int("axis").map(|given| axis(given, a.rank())).transpose()?;
    let after = first.map_or(0, |first| (a.rank() - first).saturating_sub(b.rank()));
    node.forward(kind, vec![Some(a), Some(b.unsqueeze(b.rank(), after)?)])
}

/// As in ONNX Runtime, the nearest pixel is the one before where an axis grows, and the one after where it shrinks.
fn upsample<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (mut x, scales, mode) =
        (node.input(0)?, node.input(1)?, node.word("mode", &["nearest", "linear", "bilinear"])?);
    let data = scales.data().ok_or_else(|| not_constant(scales))?;
    scales.fix();
    for (rounding, bound) in [("ceil", f32::min as fn(f32, f32) -> f32), ("floor", f32::max)] {
        let own = TensorData::of_floats(
            DType::F32,
            data.shape.clone(),
            (0..data.count()).map(|at| bound(data.float(at), 1.0)),
        );
        let given = [
            ("mode", Word(mode.trim_start_matches("bi"))),
            ("coordinate_transformation_mode", Word("asymmetric")),
            ("nearest_mode", Word(rounding)),
        ];
        x = node.call("Resize", [Some(x), None, Some(node.graph.constant(own))], &given)?;
    }
    one(Ok(x))
}
