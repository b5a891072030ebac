//! `Resize`, an axis at a time: gathers of the neighbours, and their weighted sum.
//!
//! Sizes and coordinates are computed in `f32`, step by step as ONNX Runtime does. Their rounding decides how long an
//! axis becomes, and which neighbour is the nearest.

use gearsmith_core::moves::Integer;
use gearsmith_core::{DType, Dim, DimOp};

use super::Operator;
use super::reductions::sum;
use crate::frontend::onnx::node::{Node, Outcome, Outputs, axes_or_all, one};
use crate::ir::Expr;
use crate::ir::builder::{Built, GraphBuilder, Tensor};
use crate::ir::dag::Unary;

pub(super) const OPERATORS: &[Operator] =
    &[("Resize", "interpolated integers, and a `keep_aspect_ratio_policy` on open dims", resize)];

const COORDINATES: &[&str] = &[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
];

struct Method {
    mode: &'static str,
    coordinates: &'static str,
    rounding: &'static str,
    cubic: f32,
    excludes_outside: bool,
}

/// The new length of an axis, and its scale.
type Target<'g> = (Expr, Tensor<'g>);

fn resize<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (mut x, outside) = (node.input(0)?, node.float("extrapolation_value", 0.0));
    let mode = node.word("mode", &["nearest", "linear", "cubic"])?;
    if mode != "nearest" && !x.dtype.is_float() {
        return Err(format!("its mode `{mode}` takes floats, but its input is {}", x.dtype));
    }
    let method = Method {
        mode,
        coordinates: node.word("coordinate_transformation_mode", COORDINATES)?,
        rounding: node.word("nearest_mode", &["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])?,
        cubic: node.float("cubic_coeff_a", -0.75),
        excludes_outside: node.flag("exclude_outside", false),
    };
    let smooths = node.flag("antialias", false) && mode != "nearest";
    let resized = axes_or_all(node.list("axes"), x.rank())?;
    let targets = targets(node, &resized.iter().map(|&axis| x.shape[axis].clone()).collect::<Vec<_>>())?;
    // The last axis is the dearest to gather along, so it goes first, while an enlarged image is still small.
    let (crops, mut is_outside) = (method.coordinates == "tf_crop_and_resize", Vec::new());
    for (index, (&axis, target)) in resized.iter().zip(&targets).enumerate().rev() {
        let places = match crops {
            true => cropped(node.ranked(1, 1..=1)?, [index, index + resized.len()], &x.shape[axis], &target.0)?,
            false if target.1.scalar() == Some(1.0) => continue,
            false => method.places(x, axis, target)?,
        };
        if crops {
            let inside = places.clamp(0.0, real(node.graph, &x.shape[axis])?.minus(1.0)?)?;
            is_outside.push(inside.combine(Integer::Equal, places)?.not()?.unsqueeze(1, x.rank() - 1 - axis)?);
        }
        x = if smooths { method.smoothed(x, axis, places, target.1) } else { method.along(x, axis, places) }?;
    }
    one(is_outside.into_iter().try_fold(x, |x, is_outside| is_outside.select(x.number(outside), x)))
}

fn targets<'g>(node: &Node<'_, 'g>, lengths: &[Expr]) -> Outcome<Vec<Target<'g>>> {
    let graph = node.graph;
    let policy = node.word("keep_aspect_ratio_policy", &["stretch", "not_larger", "not_smaller"])?;
    let given = |position| node.unless_empty(position);
    if given(3).or(given(2)).is_none_or(|list| list.fixed_shape() != Some(vec![lengths.len()])) {
        return Err(format!("it needs a scale or a size for each of {} axes", lengths.len()));
    }
    if let (Some(scales), None) = (given(2), given(3)) {
        let Some(data) = scales.data() else {
            let target = |(index, length): (usize, &Expr)| {
                let scale = scales.at(0, index)?.cast(DType::F32)?;
                let size = real(graph, length)?.times(scale)?.cast(DType::I64)?.measured()?;
                Ok((graph.size(&size[0])?, scale))
            };
            return lengths.iter().enumerate().map(target).collect();
        };
        scales.fix();
        let target = |(index, length): (usize, &Expr)| {
            let scale = Some(data.float(index)).filter(|scale| (1e-3..1e4).contains(scale));
            let scale = scale.ok_or("a scale is out of range")?;
            Ok((scaled(length, scale), graph.float(scale)))
        };
        return lengths.iter().enumerate().map(target).collect();
    }
    if policy != "stretch" {
        node.numbers(3)?;
    }
    let sizes = node.sizes(3)?;
    if policy == "stretch" {
        return sizes
            .iter()
            .zip(lengths)
            .map(|(size, length)| Ok((size.clone(), ratio(graph, size, length)?)))
            .collect();
    }
    let pairs = sizes.iter().zip(lengths).map(|(size, length)| Some([size.known()?, length.known()?]));
    let mut pairs: Vec<[usize; 2]> =
        pairs.collect::<Option<_>>().ok_or("`keep_aspect_ratio_policy` needs fixed dims")?;
    pairs.sort_by(|a, b| (a[0] as f64 / a[1] as f64).total_cmp(&(b[0] as f64 / b[1] as f64)));
    let [up, down] = if policy == "not_larger" { pairs[0] } else { pairs[pairs.len() - 1] }.map(Expr::constant);
    let twice = |dim: &Expr| dim.apply(DimOp::Add, dim);
    let rounded =
        |length: &Expr| twice(&length.apply(DimOp::Mul, &up)).apply(DimOp::Add, &down).apply(DimOp::Div, &twice(&down));
    lengths.iter().map(|length| Ok((rounded(length), ratio(graph, &up, &down)?))).collect()
}

/// A scale such as 2 or 0.5 gives an expression that is seen to equal others, as a skip connection needs.
fn scaled(length: &Expr, scale: f32) -> Expr {
    match scale * 16.0 {
        sixteenths if sixteenths.fract() == 0.0 => {
            let common = 1 << (sixteenths as usize).trailing_zeros().min(4);
            let [up, down] = [sixteenths as usize / common, 16 / common].map(Expr::constant);
            length.apply(DimOp::Mul, &up).apply(DimOp::Div, &down)
        }
        _ => length.apply(DimOp::Scale, &Expr::constant(scale.to_bits() as usize)),
    }
}

/// A dim as an `f32`.
pub(super) fn real<'g>(graph: &'g GraphBuilder<'g>, dim: &Expr) -> Built<'g> {
    graph.int(dim).cast(DType::F32)
}

fn ratio<'g>(graph: &'g GraphBuilder<'g>, new: &Expr, old: &Expr) -> Built<'g> {
    match new.exact_quotient(old).and_then(|times| times.known()) {
        Some(times) => Ok(graph.float(times as f32)),
        None => real(graph, new)?.over(real(graph, old)?),
    }
}

/// Where each new element lies among the old ones, in a region that begins and ends at two of these shares.
fn cropped<'g>(shares: Tensor<'g>, ends: [usize; 2], old: &Expr, new: &Expr) -> Built<'g> {
    let (graph, [start, end]) = (shares.graph, ends.map(|at| shares.at(0, at)?.cast(DType::F32)));
    let (start, end, last, steps) = (start?, end?, real(graph, old)?.minus(1.0)?, real(graph, new)?.minus(1.0)?);
    let spread = graph.count(new)?.cast(DType::F32)?.times(end.minus(start)?)?.times(last)?.over(steps)?;
    steps.less(1.0)?.select(start.plus(end)?.times(0.5)?.times(last)?, start.times(last)?.plus(spread)?)
}

impl Method {
    /// With a filter that is as much wider as the axis shrinks.
    fn smoothed<'g>(&self, x: Tensor<'g>, axis: usize, places: Tensor<'g>, scale: Tensor<'g>) -> Built<'g> {
        let (graph, reach, after) = (x.graph, if self.mode == "linear" { 1.0 } else { 2.0 }, x.rank() - 1 - axis);
        let ([old, new], places) = ([&x.shape[axis], &places.shape[0]], places.unsqueeze(1, 1)?);
        // The scale is at least the ratio of the lengths.
        let stretch = old.apply(DimOp::Add, new).apply(DimOp::Div, &new.apply(DimOp::Max, &Expr::constant(1)));
        let half = stretch.apply(DimOp::Mul, &Expr::constant(reach as usize));
        let offsets = graph.count(&half.apply(DimOp::Add, &half))?.minus(graph.int(&half))?.plus(1.0)?;
        let wanted = places.unary(Unary::Floor)?.cast(DType::I64)?.plus(offsets)?;
        let (indexes, zero) = (wanted.clamp(0.0, graph.int(old).minus(1.0)?)?, graph.float(0.0));
        let distance =
            wanted.cast(DType::F32)?.minus(places)?.unary(Unary::Abs)?.times(scale.combine(Integer::Min, 1.0)?)?;
        let [near, far] = [0.0, 2.0].map(|offset| weight(self.mode, self.cubic, distance, offset));
        let mut counts = distance.less(reach)?;
        if self.excludes_outside {
            counts = counts.combine(Integer::And, indexes.combine(Integer::Equal, wanted)?)?;
        }
        let weights = counts.select(distance.less(1.0)?.select(near?, far?)?, zero)?;
        let terms = x
            .gather(axis, indexes)?
            .cast(DType::F32)?
            .times(weights.over(sum(weights, &[1])?)?.unsqueeze(2, after)?)?;
        sum(counts.unsqueeze(2, after)?.select(terms, zero)?, &[axis + 1])?.with_dims(axis + 1..axis + 2, &[])
    }

    /// Where each new element lies among the old ones.
    fn places<'g>(&self, x: Tensor<'g>, axis: usize, &(ref length, scale): &Target<'g>) -> Built<'g> {
        let (graph, at) = (x.graph, x.graph.count(length)?.cast(DType::F32)?);
        let (old, new, centres) = (real(graph, &x.shape[axis])?, real(graph, length)?, at.plus(0.5)?.over(scale)?);
        match self.coordinates {
            "asymmetric" => at.over(scale),
            "tf_half_pixel_for_nn" => Ok(centres),
            "align_corners" => at.times(old.minus(1.0)?)?.over(new.minus(1.0)?.combine(Integer::Max, 1.0)?),
            "half_pixel_symmetric" => {
                let lost = new.number(1.0).minus(new.over(scale.times(old)?)?)?;
                old.over(2.0)?.times(lost)?.plus(centres)?.minus(0.5)
            }
            "pytorch_half_pixel" => centres.minus(0.5)?.times(new.minus(1.0)?.clamp(0.0, 1.0)?),
            _ => centres.minus(0.5),
        }
    }

    fn along<'g>(&self, x: Tensor<'g>, axis: usize, places: Tensor<'g>) -> Built<'g> {
        // Between two taps, leaving out the one outside is the same as moving it inside.
        let excludes_outside = self.excludes_outside && self.mode == "cubic";
        let last = x.graph.int(&x.shape[axis]).minus(1.0)?;
        // A place this near the middle between two neighbours is a tie that was lost to rounding.
        const PAST_A_TIE: f32 = 0.500_001;
        let below = places.unary(Unary::Floor)?;
        let fraction = places.minus(below)?;
        if self.mode == "nearest" {
            let nearest = match self.rounding {
                "ceil" => places.unary(Unary::Ceil),
                "round_prefer_floor" => fraction.minus(PAST_A_TIE)?.unary(Unary::Ceil)?.plus(below),
                "round_prefer_ceil" => fraction.plus(PAST_A_TIE)?.unary(Unary::Floor)?.plus(below),
                _ => Ok(below),
            };
            return x.gather(axis, nearest?.cast(DType::I64)?.clamp(0.0, last)?);
        }

        let before = below.cast(DType::I64)?;
        // From the last pixel on both linear taps are that pixel, and a weight of 0 would turn an infinity into NaN.
        let fraction = match self.mode {
            "linear" => before.combine(Integer::Less, last)?.select(fraction, fraction.number(0.5))?,
            _ => fraction,
        };
        let (mut taps, mut total) = (Vec::new(), fraction.number(0.0));
        for offset in if self.mode == "linear" { &[0.0, 1.0][..] } else { &[-1.0, 0.0, 1.0, 2.0] } {
            let (wanted, mut weight) = (
                before.plus(*offset)?,
                weight(self.mode, self.cubic, fraction.minus(*offset)?.unary(Unary::Abs)?, *offset)?,
            );
            let indexes = wanted.clamp(0.0, last)?;
            if excludes_outside {
                weight = indexes.combine(Integer::Equal, wanted)?.select(weight, weight.number(0.0))?;
                total = total.plus(weight)?;
            }
            taps.push((x.gather(axis, indexes)?, weight));
        }
        let term = |&(values, weight): &(Tensor<'g>, Tensor<'g>)| {
            let weight = if excludes_outside { weight.over(total)? } else { weight };
            values.times(weight.unsqueeze(1, x.rank() - axis - 1)?)
        };
        taps[1..].iter().try_fold(term(&taps[0])?, |sum, tap| sum.plus(term(tap)?))
    }
}

/// The weight of the neighbour at an offset, given its distance. `a` is the cubic's coefficient.
pub(super) fn weight<'g>(mode: &str, a: f32, distance: Tensor<'g>, offset: f32) -> Built<'g> {
    let coefficients: &[f32] = match mode {
        "linear" => &[-1.0, 1.0],
        _ if (0.0..=1.0).contains(&offset) => &[a + 2.0, -(a + 3.0), 0.0, 1.0],
        _ => &[a, -5.0 * a, 8.0 * a, -4.0 * a],
    };
    coefficients[1..].iter().try_fold(distance.number(coefficients[0]), |sum, &next| distance.times(sum)?.plus(next))
}
