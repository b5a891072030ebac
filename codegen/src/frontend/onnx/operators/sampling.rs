//! Reading an image between its pixels: a gather of whole pixels for each tap, and their weighted sum.

use gearsmith_core::moves::Integer;
use gearsmith_core::{DType, Dim, DimOp};

use super::Operator;
use super::reductions::{combined, sum};
use super::resize::{real, weight};
use crate::frontend::onnx::node::{Node, Outcome, Outputs, one};
use crate::ir::Expr;
use crate::ir::builder::{Built, Tensor};
use crate::ir::dag::Unary::{Abs, Ceil, Floor, RoundTiesEven};

pub(super) const OPERATORS: &[Operator] =
    &[("GridSample", "", grid_sample), ("AffineGrid", "", affine_grid), ("RoiAlign", "", roi_align)];

/// A place along one side, as a whole float, and its weight.
type Tap<'g> = (Tensor<'g>, Tensor<'g>);

/// The weighted pixels of each combination of the taps of all sides, with the channels last. `images` says which one
/// each place is in. A place outside gives zeros.
pub(super) fn weighted<'g>(x: Tensor<'g>, images: Tensor<'g>, sides: &[Vec<Tap<'g>>]) -> Outcome<Vec<Tensor<'g>>> {
    let (graph, order) = (x.graph, Vec::from_iter([0].into_iter().chain(2..x.rank()).chain([1])));
    let pixels = x.as_float()?.permute(&order)?;
    let pixels = pixels.with_dims(0..x.rank() - 1, &[Expr::product(&pixels.shape[..x.rank() - 1])])?;
    let mut all = vec![(images, graph.float(1.0), graph.int(1).cast(DType::Bool)?)];
    for (taps, length) in sides.iter().zip(&x.shape[2..]) {
        let extend =
            |(&(index, product, is_inside), &(place, weight)): (&(Tensor<'g>, Tensor<'g>, Tensor<'g>), &Tap<'g>)| {
                let fits = place.number(-1.0).less(place)?.combine(Integer::And, place.less(real(graph, length)?)?)?;
                let own = fits.select(place, place.number(0.0))?.cast(DType::I64)?;
                Ok((
                    index.times(graph.int(length))?.plus(own)?,
                    weight.times(product)?,
                    fits.combine(Integer::And, is_inside)?,
                ))
            };
        all = all
            .iter()
            .flat_map(|outer| taps.iter().map(move |tap| (outer, tap)))
            .map(extend)
            .collect::<Outcome<_>>()?;
    }
    let term = |(index, weight, is_inside): (Tensor<'g>, Tensor<'g>, Tensor<'g>)| {
        let [weight, is_inside] = [weight, is_inside].map(|x| x.unsqueeze(x.rank(), 1));
        is_inside?.select(pixels.gather(0, index)?.times(weight?)?, graph.float(0.0))
    };
    all.into_iter().map(term).collect()
}

pub(super) fn total<'g>(terms: &[Tensor<'g>], op: Integer) -> Built<'g> {
    terms[1..].iter().try_fold(terms[0], |total, &term| total.combine(op, term))
}

fn channels_first(y: Tensor<'_>) -> Built<'_> {
    y.permute(&Vec::from_iter([0, y.rank() - 1].into_iter().chain(1..y.rank() - 1)))
}

fn grid_sample<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, graph, aligns) = (node.ranked(0, 3..=5)?, node.graph, node.flag("align_corners", false));
    let mode = node.word("mode", &["linear", "bilinear", "nearest", "cubic", "bicubic"])?.trim_start_matches("bi");
    let (padding, count) = (node.word("padding_mode", &["zeros", "border", "reflection"])?, x.rank() - 2);
    let grid = node.ranked(1, x.rank()..=x.rank())?.as_float()?;
    let grid = grid.reshape(&[&x.shape[..1], &grid.shape[1..=count], &[Expr::constant(count)]].concat())?;
    let side = |side: usize| {
        let (length, given) = (real(graph, &x.shape[2 + side])?, grid.at(count + 1, count - 1 - side)?.plus(1.0)?);
        let (last, edge) = (length.minus(1.0)?, if aligns { 0.0 } else { 0.5 });
        let span = if aligns { last } else { length };
        let inside = |place: Tensor<'g>| match padding {
            "border" => place.clamp(0.0, last),
            "reflection" => {
                let (from_edge, period) = (place.plus(edge)?.unary(Abs)?, span.times(2.0)?.combine(Integer::Max, 1.0)?);
                let phase = from_edge.minus(from_edge.over(period)?.unary(Floor)?.times(period)?)?;
                phase.combine(Integer::Min, period.minus(phase)?)?.minus(edge)?.clamp(0.0, last)
            }
            _ => Ok(place),
        };
        let place = given.times(span)?.times(0.5)?.minus(edge)?;
        let (below, offsets) =
            (place.unary(Floor)?, if mode == "cubic" { &[-1.0, 0.0, 1.0, 2.0][..] } else { &[0.0, 1.0] });
        let tap = |&offset: &f32| {
            let distance = place.minus(below)?.minus(offset)?.unary(Abs)?;
            Ok((inside(below.plus(offset)?)?, weight(mode, -0.75, distance, offset)?))
        };
        match mode {
            "nearest" => Ok(vec![(inside(place.unary(RoundTiesEven)?)?, place.number(1.0))]),
            _ => offsets.iter().map(tap).collect(),
        }
    };
    let (images, sides) =
        (graph.count(&x.shape[0])?.unsqueeze(1, count)?, (0..count).map(side).collect::<Outcome<Vec<_>>>()?);
    one(channels_first(total(&weighted(x, images, &sides)?, Integer::Add)?)?.cast(x.dtype))
}

fn affine_grid<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (theta, graph, sizes, aligns) =
        (node.ranked(0, 3..=3)?, node.graph, node.sizes(1)?, node.flag("align_corners", false));
    let sides = sizes.get(2..).filter(|sides| (1..=3).contains(&sides.len())).ok_or("it needs 3 to 5 sizes")?;
    let theta = theta.reshape(&[sizes[0].clone(), Expr::constant(sides.len()), Expr::constant(sides.len() + 1)])?;
    let column = |index: usize| theta.at(2, index)?.as_float()?.unsqueeze(1, sides.len());
    one(sides.iter().rev().enumerate().try_fold(column(sides.len())?, |sum, (index, side)| {
        let (places, length) = (graph.count(side)?.as_float()?.times(2.0)?, real(graph, side)?);
        let places = if aligns {
            places.over(length.minus(1.0)?.combine(Integer::Max, 1.0)?)
        } else {
            places.plus(1.0)?.over(length)
        };
        sum.plus(places?.minus(1.0)?.unsqueeze(1, index + 1)?.times(column(index)?)?)
    }))
}

/// The samples lie as `[regions, rows, samples, columns, samples]`. All regions get as many as the largest needs.
fn roi_align<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, graph, regions) = (node.ranked(0, 4..=4)?, node.graph, node.ranked(1, 2..=2)?.as_float()?);
    let modes = if node.opset < 16 { ["output_half_pixel", "half_pixel"] } else { ["half_pixel", "output_half_pixel"] };
    let (is_half, ratio) =
        (node.word("coordinate_transformation_mode", &modes)? == "half_pixel", node.int("sampling_ratio", 0));
    let corners =
        regions.times(node.float("spatial_scale", 1.0))?.minus(if is_half { 0.5 } else { 0.0 })?.unsqueeze(2, 4)?;
    let (mut sides, mut samples, is_max) = (Vec::new(), graph.float(1.0), node.word("mode", &["avg", "max"])? == "max");
    for (side, name) in ["output_height", "output_width"].into_iter().enumerate() {
        let (bins, start) = (node.count(name, 1)?, corners.at(1, 1 - side)?);
        let extent = corners.at(1, 3 - side)?.minus(start)?;
        let bin = if is_half { extent } else { extent.combine(Integer::Max, 1.0)? }.over(bins as f32)?;
        let (each, most) = if ratio > 0 {
            (graph.float(ratio as f32), Expr::constant(node.positive("sampling_ratio", ratio)?))
        } else {
            let each = bin.unary(Ceil)?.combine(Integer::Max, 0.0)?;
            (each, combined(each, &[0], Integer::Max)?.combine(Integer::Max, 0.0)?.cast(DType::I64)?.as_size(name)?)
        };
        let along = |count: &Expr, after: usize| graph.count(count)?.as_float()?.unsqueeze(1, after + 2 * (1 - side));
        let (sample, length) =
            (along(&most.apply(DimOp::Max, &Expr::constant(1)), 0)?, real(graph, &x.shape[2 + side])?);
        let place = along(&Expr::constant(bins), 1)?
            .times(bin)?
            .plus(start)?
            .plus(sample.plus(0.5)?.times(bin)?.over(each)?)?;
        let is_out = place
            .less(-1.0)?
            .combine(Integer::Or, length.less(place)?)?
            .combine(Integer::Or, sample.less(each)?.not()?)?;
        let (last, outside) = (length.minus(1.0)?, graph.float(-1.0));
        let (place, below) = place.clamp(0.0, last).and_then(|place| Ok((place, place.unary(Floor)?)))?;
        let above = is_out.select(outside, below.plus(1.0)?.combine(Integer::Min, last)?)?;
        sides
            .push(vec![(is_out.select(outside, below)?, below.plus(1.0)?.minus(place)?), (above, place.minus(below)?)]);
        samples = each.times(samples)?;
        if is_max {
            // A sample that a region does not have must not count as 0.
            let first = |x: Tensor<'g>| {
                sample.less(each)?.select(x, x.slice(2 + 2 * side, &Expr::default(), &Expr::constant(1), 1)?)
            };
            sides[side] = sides[side]
                .iter()
                .map(|&(place, weight)| Ok((first(place)?, first(weight)?)))
                .collect::<Outcome<_>>()?;
        }
    }
    let terms = weighted(x, node.ranked(2, 1..=1)?.cast(DType::I64)?.unsqueeze(1, 4)?, &sides)?;
    let y = match is_max {
        false => sum(total(&terms, Integer::Add)?, &[2, 4])?
            .over(samples.combine(Integer::Max, 1.0)?.unsqueeze(samples.rank(), 1)?)?,
        true => combined(total(&terms, Integer::Max)?, &[2, 4], Integer::Max)?,
    };
    one(channels_first(y.with_dims(4..5, &[])?.with_dims(2..3, &[])?))
}
