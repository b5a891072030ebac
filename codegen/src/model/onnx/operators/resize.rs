//! `Resize`, an axis at a time: gathers of the neighbours, and their weighted sum.
//!
//! Coordinates are exact fractions of integers, so that a tie between two neighbours is never lost to rounding.

use gearsmith_core::moves::Integer;
use gearsmith_core::{DType, Dim, DimOp};

use super::Operator;
use crate::graph::Expr;
use crate::language::Unary;
use crate::model::graph::{Built, Tensor};
use crate::model::onnx::node::{Node, Outcome, Outputs, axes, depends_on_data, one, size};

pub(super) const OPERATORS: &[Operator] =
    &[("Resize", "`antialias`, `tf_crop_and_resize`, and a `keep_aspect_ratio_policy` on open dims", resize)];

const COORDINATES: &[&str] = &[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
];

struct Method {
    mode: &'static str,
    coordinates: &'static str,
    rounding: &'static str,
    cubic: f32,
    excludes_outside: bool,
}

/// The new length of an axis, and its scale as a numerator and a denominator.
type Target = (Expr, [Expr; 2]);

fn resize<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (mut x, _) = (node.input(0)?, node.take("extrapolation_value"));
    let method = Method {
        mode: node.word("mode", &["nearest", "linear", "cubic"])?,
        coordinates: node.word("coordinate_transformation_mode", COORDINATES)?,
        rounding: node.word("nearest_mode", &["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])?,
        cubic: node.float("cubic_coeff_a", -0.75),
        excludes_outside: node.flag("exclude_outside", false),
    };
    if node.flag("antialias", false) {
        return Err("`antialias` is not supported".into());
    }
    let resized = node.list("axes").map_or_else(|| Ok((0..x.rank()).collect()), |given| axes(given, x.rank()))?;
    let targets = targets(node, &resized.iter().map(|&axis| x.shape[axis].clone()).collect::<Vec<_>>())?;
    // The last axis is the dearest to gather along, so it goes first, while an enlarged image is still small.
    for (&axis, target) in resized.iter().zip(&targets).rev().filter(|(_, (_, [up, down]))| up != down) {
        x = method.along(x, axis, target)?;
    }
    one(Ok(x))
}

fn targets(node: &Node<'_, '_>, lengths: &[Expr]) -> Outcome<Vec<Target>> {
    let policy = node.word("keep_aspect_ratio_policy", &["stretch", "not_larger", "not_smaller"])?;
    let given = |position| node.optional(position).filter(|x| x.fixed_shape() != Some(vec![0]));
    if given(3).or(given(2)).is_none_or(|list| list.fixed_shape() != Some(vec![lengths.len()])) {
        return Err(format!("it needs a scale or a size for each of {} axes", lengths.len()));
    }
    if let (Some(scales), None) = (given(2), given(3)) {
        let data = scales.data().ok_or_else(|| depends_on_data(scales))?;
        let target = |(index, length): (usize, &Expr)| {
            let scale = Some(data.float(index)).filter(|scale| (1e-3..1e4).contains(scale));
            let [up, down] = fraction(scale.ok_or("a scale is out of range")?).map(Expr::constant);
            Ok((length.apply(DimOp::Mul, &up).apply(DimOp::Div, &down), [up, down]))
        };
        return lengths.iter().enumerate().map(target).collect();
    }
    let sizes = node.known_list(3)?.iter().map(size).collect::<Outcome<Vec<_>>>()?;
    if policy == "stretch" {
        return Ok(sizes
            .into_iter()
            .zip(lengths)
            .map(|(size, length)| (size.clone(), [size, length.clone()]))
            .collect());
    }
    let pairs = sizes.iter().zip(lengths).map(|(size, length)| Some([size.known()?, length.known()?]));
    let mut pairs: Vec<[usize; 2]> =
        pairs.collect::<Option<_>>().ok_or("`keep_aspect_ratio_policy` needs fixed dims")?;
    pairs.sort_by(|a, b| (a[0] as f64 / a[1] as f64).total_cmp(&(b[0] as f64 / b[1] as f64)));
    let [up, down] = if policy == "not_larger" { pairs[0] } else { pairs[pairs.len() - 1] }.map(Expr::constant);
    let twice = |dim: &Expr| dim.apply(DimOp::Add, dim);
    let rounded =
        |length: &Expr| twice(&length.apply(DimOp::Mul, &up)).apply(DimOp::Add, &down).apply(DimOp::Div, &twice(&down));
    Ok(lengths.iter().map(|length| (rounded(length), [up.clone(), down.clone()])).collect())
}

/// The first convergent that rounds to a scale. 0.7 is stored as a little less, yet makes 7 of 10.
fn fraction(scale: f32) -> [usize; 2] {
    // In range, a scale is a whole number of these.
    const UNIT: u64 = 1 << 34;
    let (mut rest, mut before, mut last) = ([(f64::from(scale) * UNIT as f64) as u64, UNIT], [0, 1], [1, 0]);
    while (last[0] as f64 / last[1] as f64) as f32 != scale {
        let whole = (rest[0] / rest[1]) as usize;
        (rest, before, last) =
            ([rest[1], rest[0] % rest[1]], last, [0, 1].map(|side| whole * last[side] + before[side]));
    }
    last
}

impl Method {
    /// Where each new element lies among the old ones: a numerator for each, and their denominator.
    fn places<'g>(&self, x: Tensor<'g>, axis: usize, (length, [up, down]): &Target) -> Outcome<[Tensor<'g>; 2]> {
        let (graph, at) = (x.graph, x.graph.count(length)?);
        let [old, new, up, down] = [&x.shape[axis], length, up, down].map(|dim| graph.int(dim));
        let (centres, twice) = (at.times(2.0)?.plus(1.0)?.times(down)?, up.times(2.0)?);
        Ok(match self.coordinates {
            "asymmetric" => [at.times(down)?, up],
            "tf_half_pixel_for_nn" => [centres, twice],
            "align_corners" => [at.times(old.minus(1.0)?)?, new.minus(1.0)?.combine(Integer::Max, 1.0)?],
            "half_pixel_symmetric" => [centres.minus(up)?.plus(old.times(up)?.minus(new.times(down)?)?)?, twice],
            "pytorch_half_pixel" => [centres.minus(up)?.times(new.minus(1.0)?.clamp(0.0, 1.0)?)?, twice],
            _ => [centres.minus(up)?, twice],
        })
    }

    fn along<'g>(&self, x: Tensor<'g>, axis: usize, target: &Target) -> Built<'g> {
        let ([places, unit], last) = (self.places(x, axis, target)?, x.graph.int(&x.shape[axis]).minus(1.0)?);
        let rest = places.combine(Integer::Mod, unit)?;
        let before = places.minus(rest)?.over(unit)?;
        if self.mode == "nearest" {
            let goes_up = match self.rounding {
                "floor" => rest.less(0.0),
                "ceil" => rest.number(0.0).less(rest),
                "round_prefer_floor" => unit.less(rest.times(2.0)?),
                _ => rest.times(2.0)?.less(unit)?.not(),
            };
            return x.gather(axis, before.plus(goes_up?)?.clamp(0.0, last)?);
        }

        let fraction = rest.cast(DType::F32)?.over(unit.cast(DType::F32)?)?;
        let (mut taps, mut total) = (Vec::new(), fraction.number(0.0));
        for offset in if self.mode == "linear" { &[0.0, 1.0][..] } else { &[-1.0, 0.0, 1.0, 2.0] } {
            let (wanted, mut weight) =
                (before.plus(*offset)?, self.weight(fraction.minus(*offset)?.unary(Unary::Abs)?, *offset)?);
            let indexes = wanted.clamp(0.0, last)?;
            if self.excludes_outside {
                weight = indexes.combine(Integer::Equal, wanted)?.select(weight, weight.number(0.0))?;
                total = total.plus(weight)?;
            }
            taps.push((x.gather(axis, indexes)?, weight));
        }
        let term = |&(values, weight): &(Tensor<'g>, Tensor<'g>)| {
            let weight = if self.excludes_outside { weight.over(total)? } else { weight };
            values.times(weight.unsqueeze(1, x.rank() - axis - 1)?)
        };
        taps[1..].iter().try_fold(term(&taps[0])?, |sum, tap| sum.plus(term(tap)?))
    }

    /// That of the neighbour at an offset, given its distance.
    fn weight<'g>(&self, distance: Tensor<'g>, offset: f32) -> Built<'g> {
        let a = self.cubic;
        let coefficients: &[f32] = match self.mode {
            "linear" => &[-1.0, 1.0],
            _ if (0.0..=1.0).contains(&offset) => &[a + 2.0, -(a + 3.0), 0.0, 1.0],
            _ => &[a, -5.0 * a, 8.0 * a, -4.0 * a],
        };
        coefficients[1..]
            .iter()
            .try_fold(distance.number(coefficients[0]), |sum, &next| distance.times(sum)?.plus(next))
    }
}
