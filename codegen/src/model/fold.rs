//! Computes at build time what depends on no input's elements. Of floats it folds only what every platform rounds alike.

use gearsmith_core::moves::{Indexing, Rearrangement};
use gearsmith_core::{DType, Dim, Move, contiguous_strides};

use super::constants::MOST_INTS;
use super::graph::{Graph, MOST_ATOMS, Map, Op, Tensor};
use super::int::Int;
use crate::graph::Expr;
use crate::language::{Binary, Compare, Unary};
use crate::source::TensorData;

type Folded<'g> = Result<Option<Tensor<'g>>, String>;

/// A large weight that is transposed is left for a product to take as it lies.
pub(super) fn eagerly<'g>(
    graph: &'g Graph<'g>,
    op: &Op,
    inputs: &[Tensor<'g>],
    dtype: DType,
    shape: &[Expr],
) -> Folded<'g> {
    match (op, inputs) {
        (Op::Move(Move::View(Rearrangement::Permute(_)), _), [x])
            if x.rank() == 2 && x.data().is_some_and(|data| data.dtype.is_float()) =>
        {
            Ok(None)
        }
        (Op::Move(Move::View(Rearrangement::Cast), _), [x])
            if x.dtype.is_float() && x.data().is_none() && dtype.size() > 1 && !dtype.is_float() =>
        {
            Ok(scaled_dims(x, 4).zip(x.fixed_shape()).map(|((ints, divisor), shape)| {
                graph.ints(ints.iter().map(|int| int.over(&Expr::constant(divisor))).collect(), shape, dtype)
            }))
        }
        _ => fold(graph, op, inputs, dtype, shape),
    }
}

pub(super) fn fold<'g>(
    graph: &'g Graph<'g>,
    op: &Op,
    inputs: &[Tensor<'g>],
    dtype: DType,
    shape: &[Expr],
) -> Folded<'g> {
    let is_known = inputs.iter().all(|input| matches!(input.op, Op::Constant(_) | Op::Known(_)));
    let Some(shape) = shape.iter().map(Expr::known).collect::<Option<Vec<usize>>>().filter(|_| is_known) else {
        return Ok(None);
    };
    let shapes: Vec<Vec<usize>> = inputs.iter().filter_map(|input| input.fixed_shape()).collect();
    // What is much larger than its inputs is cheaper to compute than to store.
    let (count, read) = (Dim::product(&shape), shapes.iter().map(|shape| Dim::product(shape)).sum::<usize>());
    if count > read.min(graph.foldable.get()).max(MOST_INTS) {
        return Ok(None);
    }
    graph.foldable.update(|elements| elements.saturating_sub(count));
    let folder = Folder { graph, inputs, shapes, dtype, shape };
    Ok(match op {
        Op::Map(map) => folder.map(*map),
        Op::Move(Move::Gather(Indexing::Slices(axis)), _) => return folder.gather(*axis),
        Op::Move(own, sizes) => {
            sizes.iter().map(Expr::known).collect::<Option<Vec<_>>>().and_then(|sizes| folder.moved(*own, &sizes))
        }
        _ => None,
    })
}

struct Folder<'a, 'g> {
    graph: &'g Graph<'g>,
    inputs: &'a [Tensor<'g>],
    shapes: Vec<Vec<usize>>,
    dtype: DType,
    shape: Vec<usize>,
}

impl<'g> Folder<'_, 'g> {
    /// For each element of the result, where it lies in an input that a view shows so.
    fn offsets(
        &self,
        input: usize,
        view: Rearrangement,
        sizes: &[usize],
    ) -> Option<impl ExactSizeIterator<Item = usize>> {
        let own = &self.shapes[input];
        let (mut offset, strides) = view.apply(own, &contiguous_strides(own), sizes, &self.shape)?;
        let mut position = vec![0; self.shape.len()];
        Some((0..Dim::product(&self.shape)).map(move |_| {
            let here = offset as usize;
            for dim in (0..position.len()).rev() {
                position[dim] = (position[dim] + 1) % self.shape[dim];
                offset += strides[dim] * if position[dim] > 0 { 1 } else { 1 - self.shape[dim] as isize };
                if position[dim] > 0 {
                    break;
                }
            }
            here
        }))
    }

    fn broadcast(&self, input: usize) -> Option<impl ExactSizeIterator<Item = usize>> {
        self.offsets(input, Rearrangement::Expand, &[])
    }

    /// The result from runs of elements, each as an input, its first element and their number.
    fn pick(&self, parts: usize, runs: impl Iterator<Item = (usize, usize, usize)>) -> Option<Tensor<'g>> {
        let (inputs, size, shape) = (&self.inputs[..parts], self.dtype.size(), self.shape.clone());
        if let Some(all) =
            inputs.iter().map(|input| input.data().filter(|data| data.dtype == self.dtype)).collect::<Option<Vec<_>>>()
        {
            let mut bytes = Vec::with_capacity(Dim::product(&shape) * size);
            runs.for_each(|(input, first, count)| {
                bytes.extend_from_slice(&all[input].bytes[first * size..][..count * size])
            });
            return Some(self.graph.constant(TensorData { dtype: self.dtype, shape, bytes }));
        }
        let all: Vec<Vec<Int>> = inputs.iter().map(|input| input.ints()).collect::<Option<_>>()?;
        self.ints(runs.flat_map(|(input, first, count)| &all[input][first..][..count]).map(|int| Some(int.clone())))
    }

    fn ints(&self, values: impl Iterator<Item = Option<Int>>) -> Option<Tensor<'g>> {
        let values = values.map(|value| value.filter(is_small)).collect::<Option<_>>()?;
        Some(self.graph.ints(values, self.shape.clone(), self.dtype))
    }

    fn gather(&self, axis: usize) -> Folded<'g> {
        let indexes = self.inputs[1].ints().and_then(|ints| ints.iter().map(Int::known).collect::<Option<Vec<_>>>());
        let (Some(indexes), own) = (indexes, &self.shapes[0]) else { return Ok(None) };
        let (length, inner) = (own[axis] as i64, Dim::product(&own[axis + 1..]));
        if let Some(index) = indexes.iter().find(|index| !(-length..length).contains(index)) {
            return Err(format!("index {index} is out of range for dim {axis}, which has {length} elements"));
        }
        let outer = if self.shape.contains(&0) { 0 } else { Dim::product(&own[..axis]) };
        let firsts = (0..outer)
            .flat_map(|outer| indexes.iter().map(move |index| outer * own[axis] + index.rem_euclid(length) as usize));
        Ok(self.pick(1, firsts.map(|first| (0, first * inner, inner))))
    }

    fn moved(&self, own: Move, sizes: &[usize]) -> Option<Tensor<'g>> {
        let (ranges, ints) = (&self.graph.ranges, |input: usize| self.inputs[input].ints());
        match own {
            Move::View(Rearrangement::Cast) => self.cast(),
            Move::View(Rearrangement::Reshape) => self.pick(1, [(0, 0, Dim::product(&self.shape))].into_iter()),
            Move::View(view) => self.pick(1, self.offsets(0, view, sizes)?.map(|offset| (0, offset, 1))),
            Move::Concat { axis, parts } => {
                let lengths: Vec<usize> = self.shapes.iter().map(|shape| Dim::product(&shape[axis..])).collect();
                let runs = |outer: usize| {
                    lengths.iter().enumerate().map(move |(input, &length)| (input, outer * length, length))
                };
                self.pick(
                    parts,
                    (0..if self.shape.contains(&0) { 0 } else { Dim::product(&self.shape[..axis]) }).flat_map(runs),
                )
            }
            Move::Count => self.ints((0..sizes[0] as i64).map(|index| Some(index.into()))),
            Move::Integer(op) => {
                let (a, b, is_bool) = (ints(0)?, ints(1)?, self.inputs[0].dtype == DType::Bool);
                self.ints(
                    self.broadcast(0)?.zip(self.broadcast(1)?).map(|(i, j)| a[i].apply(op, &b[j], is_bool, ranges)),
                )
            }
            Move::Select => {
                let ([truths, a, b], places) =
                    ([ints(0)?, ints(1)?, ints(2)?], self.broadcast(1)?.zip(self.broadcast(2)?));
                self.ints(self.broadcast(0)?.zip(places).map(|(at, (i, j))| Some(truths[at].select(&a[i], &b[j]))))
            }
            Move::Scan { op, running: false, .. } if self.shape.len() == 1 => {
                let (all, is_bool) = (ints(0)?, self.dtype == DType::Bool);
                self.ints(
                    [all[all.len().min(1)..]
                        .iter()
                        .try_fold(all.first()?.clone(), |a, b| a.apply(op, b, is_bool, ranges).filter(is_small))]
                    .into_iter(),
                )
            }
            Move::Gather(_) | Move::Scatter(_) | Move::Sizes | Move::Scan { .. } | Move::Top { .. } => None,
        }
    }

    fn cast(&self) -> Option<Tensor<'g>> {
        let (dtype, shape) = (self.dtype, self.shape.clone());
        let Some(data) = self.inputs[0].data() else {
            return (dtype.size() > 1 && !dtype.is_float())
                .then(|| self.ints(self.inputs[0].ints()?.into_iter().map(Some)))?;
        };
        let elements = 0..data.count();
        Some(self.graph.constant(match dtype {
            _ if dtype.is_float() => TensorData::of_floats(dtype, shape, elements.map(|at| data.float(at))),
            DType::Bool => TensorData::of_ints(dtype, shape, elements.map(|at| (data.float(at) != 0.0).into())),
            DType::I32 if data.dtype.is_float() => {
                TensorData::of_ints(dtype, shape, elements.map(|at| (data.float(at) as i32).into()))
            }
            DType::U8 if data.dtype.is_float() => {
                TensorData::of_ints(dtype, shape, elements.map(|at| (data.float(at) as u8).into()))
            }
            _ => TensorData::of_ints(dtype, shape, elements.map(|at| data.int(at))),
        }))
    }

    fn map(&self, map: Map) -> Option<Tensor<'g>> {
        let compute: fn([f32; 3]) -> f32 = match map {
            Map::Unary(Unary::Neg) => |[x, ..]| -x,
            Map::Unary(Unary::Abs) => |[x, ..]| x.abs(),
            Map::Unary(Unary::Sqrt) => |[x, ..]| x.sqrt(),
            Map::Unary(Unary::Floor) => |[x, ..]| x.floor(),
            Map::Unary(Unary::Ceil) => |[x, ..]| x.ceil(),
            Map::Binary(Binary::Add) => |[a, b, _]| a + b,
            Map::Binary(Binary::Sub) => |[a, b, _]| a - b,
            Map::Binary(Binary::Mul) => |[a, b, _]| a * b,
            Map::Binary(Binary::Div) => |[a, b, _]| a / b,
            Map::Binary(Binary::Maximum) => |[a, b, _]| if a > b || a.is_nan() { a } else { b },
            Map::Binary(Binary::Minimum) => |[a, b, _]| if a < b || a.is_nan() { a } else { b },
            Map::Binary(Binary::Pow) if self.inputs[1].scalar() == Some(0.5) => |[a, ..]| a.sqrt(),
            Map::Binary(Binary::Pow) if self.inputs[1].scalar() == Some(-0.5) => |[a, ..]| 1.0 / a.sqrt(),
            Map::Compare(Compare::Lt) => |[a, b, _]| (a < b).into(),
            Map::Compare(Compare::Le) => |[a, b, _]| (a <= b).into(),
            Map::Compare(Compare::Eq) => |[a, b, _]| (a == b).into(),
            Map::Compare(Compare::Ne) => |[a, b, _]| (a != b).into(),
            Map::Select => |[truth, a, b]| if truth != 0.0 { a } else { b },
            Map::Unary(_) | Map::Binary(_) => return None,
        };
        let operand = |(index, input): (usize, &Tensor<'g>)| Some((input.data()?, self.broadcast(index)?));
        let mut operands: Vec<_> = self.inputs.iter().enumerate().map(operand).collect::<Option<_>>()?;
        let values = (0..Dim::product(&self.shape)).map(|_| {
            let mut values = [0.0; 3];
            values
                .iter_mut()
                .zip(&mut operands)
                .for_each(|(value, (data, offsets))| *value = data.float(offsets.next().unwrap_or(0)));
            compute(values)
        });
        // What is folded stays wide, as a fused intermediate would.
        Some(self.graph.constant(TensorData::of_floats(DType::F32, self.shape.clone(), values)))
    }
}

fn is_small(int: &Int) -> bool {
    int.plus.atoms() + int.minus.atoms() <= MOST_ATOMS / 8
}

/// Floats that are dims times a constant, as in `floor(height * 0.5)`: their numerators, and what to divide by.
fn scaled_dims(x: Tensor<'_>, depth: usize) -> Option<(Vec<Int>, usize)> {
    let inner = |x| scaled_dims(x, depth.checked_sub(1)?);
    let scaled = |x, factor: f32| {
        let ((ints, divisor), shift) =
            (inner(x)?, (0..=10).find(|shift| (factor * (1 << shift) as f32).fract() == 0.0)?);
        let factor = Some(factor * (1 << shift) as f32).filter(|factor| (0.0..4096.0).contains(factor))?;
        // Any other quotient was rounded, and a product with it may fall short of a whole number.
        let times = |int: &Int| int.times(&(factor as i64).into());
        usize::is_power_of_two(divisor).then(|| (ints.iter().map(times).collect(), divisor << shift))
    };
    match (&x.op, &x.inputs[..]) {
        (Op::Move(Move::View(Rearrangement::Cast), _), [dims]) if x.dtype == DType::F32 => {
            Some((dims.ints().filter(|ints| ints.iter().all(|int| int.minus.known() == Some(0)))?, 1))
        }
        (Op::Map(Map::Unary(round @ (Unary::Floor | Unary::Ceil))), [x]) => {
            let (ints, divisor) = inner(x)?;
            let (raise, divisor) =
                (Int::from(if *round == Unary::Ceil { divisor as i64 - 1 } else { 0 }), Expr::constant(divisor));
            Some((ints.iter().map(|int| int.plus(&raise).over(&divisor)).collect(), 1))
        }
        (Op::Map(Map::Binary(Binary::Mul)), [a, b]) => {
            b.scalar().and_then(|factor| scaled(a, factor)).or_else(|| scaled(b, a.scalar()?))
        }
        (Op::Map(Map::Binary(Binary::Div)), [a, b]) => {
            let ((ints, divisor), by) =
                (inner(a)?, b.scalar().filter(|by| by.fract() == 0.0 && (1.0..4096.0).contains(by))?);
            (divisor == 1 && depth >= 3).then_some((ints, by as usize))
        }
        _ => None,
    }
}
