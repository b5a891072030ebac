//! Computes at build time what depends on no input's elements. Of floats it folds only what every platform rounds alike.

use gearsmith_core::moves::{Condition, Indexing, Integer, Interpreted, Rearrangement};
use gearsmith_core::{DType, Dim, Move, contiguous_strides};

use super::constants::MOST_INTS;
use super::lineage::recipe;
use super::tensor::{Assumed, GraphBuilder, MOST_ATOMS, Tensor};
use crate::ir::dag::{Binary, Compare, Unary};
use crate::ir::{Expr, Int, Map, Op};
use crate::source::TensorData;

type Folded<'g> = Result<Option<Tensor<'g>>, String>;

/// A large weight that is transposed is left for a product to take as it lies.
pub(crate) fn eagerly<'g>(
    graph: &'g GraphBuilder<'g>,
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
        (Op::Move(Move::View(Rearrangement::Cast | Rearrangement::Reshape), _), [x]) if x.data().is_some() => {
            let on_grid = Expr::all_known(shape).and_then(|shape| x.still_on_grid(dtype, shape));
            on_grid.map_or_else(|| fold(graph, op, inputs, dtype, shape), |weight| Ok(Some(weight)))
        }
        (Op::Move(Move::View(Rearrangement::Cast), _), [x])
            if x.dtype.is_float() && x.data().is_none() && dtype.size() > 1 && !dtype.is_float() =>
        {
            let Some(((scaled, divisor), sizes)) = scaled_dims(x, 4).zip(x.fixed_shape()) else { return Ok(None) };
            let ints = scaled.ints.iter().map(|int| int.over(&Expr::constant(divisor))).collect();
            let folded = graph.ints(ints, sizes, dtype);
            Ok(Some(provided(op, inputs, folded, scaled)))
        }
        _ => fold(graph, op, inputs, dtype, shape),
    }
}

pub(crate) fn fold<'g>(
    graph: &'g GraphBuilder<'g>,
    op: &Op,
    inputs: &[Tensor<'g>],
    dtype: DType,
    shape: &[Expr],
) -> Folded<'g> {
    let is_known =
        inputs.iter().all(|input| matches!(input.op, Op::Constant(_) | Op::Known(_)) || input.assumed.get().is_some());
    let Some(shape) = Expr::all_known::<Vec<usize>>(shape).filter(|_| is_known) else {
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
    let folded = graph.lineage.folding((op, inputs, dtype), || {
        Ok(match op {
            Op::Map(Map::Integer(op)) => folder.integer(*op),
            Op::Map(Map::IntSelect) => folder.select(),
            Op::Map(map) => folder.map(*map),
            Op::Kernel(kernel) if graph.is_standard(&kernel.operator) => folder.extreme(&kernel.operator.name.value),
            Op::Move(Move::Gather(Indexing::Slices(axis)), _) => folder.gather(*axis)?,
            Op::Move(own, sizes) => Expr::all_known::<Vec<_>>(sizes).and_then(|sizes| folder.moved(*own, &sizes)),
            _ => None,
        })
    })?;
    Ok(folded.map(|folded| provided(op, inputs, folded, Assumed::default())))
}

/// `folded`, if every call gives that. Otherwise it is the operation itself, with `folded` as what is assumed of it.
fn provided<'g>(op: &Op, inputs: &[Tensor<'g>], folded: Tensor<'g>, mut assumed: Assumed) -> Tensor<'g> {
    let graph = folded.graph;
    let inherited = inputs.iter().filter_map(|input| input.assumed.get()).flat_map(|own| own.requirements.clone());
    inherited.for_each(|requirement| assumed.require(graph, requirement));
    if let Op::Map(Map::Integer(Integer::Div | Integer::Rem | Integer::Mod)) = op {
        let divisors = inputs[1].assumed().into_iter().flat_map(|own| own.ints).filter(|int| int.known().is_none());
        divisors.for_each(|int| assumed.require(graph, (Condition::Divisor, [int.size(), Expr::default()])));
    }
    if matches!(folded.op, Op::Known(_)) || !assumed.requirements.is_empty() {
        assumed.ints = folded.ints().unwrap_or_default();
    }
    if let Op::Map(Map::Integer(_)) | Op::Move(Move::Scan { .. } | Move::View(Rearrangement::Cast), _) = op {
        let bounds = folded.dtype.bounds().filter(|_| folded.dtype != DType::Bool);
        assumed.limit(graph, bounds.map_or(i64::MAX as usize, |[_, most]| most as usize));
    }
    if assumed.requirements.is_empty() {
        return folded;
    }
    let computed = graph.computed(op.clone(), inputs, folded.dtype, folded.shape.clone());
    // A float, or a long list, has no integers to assume.
    if folded.ints().is_some() {
        _ = computed.assumed.set(assumed);
    }
    computed
}

struct Folder<'a, 'g> {
    graph: &'g GraphBuilder<'g>,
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
            return Some(self.graph.constant(TensorData::new(self.dtype, shape, bytes)));
        }
        let all: Vec<Vec<Int>> = inputs.iter().map(|input| ints(input)).collect::<Option<_>>()?;
        self.ints(runs.flat_map(|(input, first, count)| &all[input][first..][..count]).map(|int| Some(int.clone())))
    }

    fn ints(&self, values: impl Iterator<Item = Option<Int>>) -> Option<Tensor<'g>> {
        let values = values.map(|value| value.filter(is_small)).collect::<Option<_>>()?;
        Some(self.graph.ints(values, self.shape.clone(), self.dtype))
    }

    fn gather(&self, axis: usize) -> Folded<'g> {
        let indexes = ints(self.inputs[1]).and_then(|ints| ints.iter().map(Int::known).collect::<Option<Vec<_>>>());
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
        let (ranges, ints) = (&self.graph.ranges, |input: usize| ints(self.inputs[input]));
        match own {
            Move::View(Rearrangement::Cast) => self.cast(),
            Move::Interpreted(Interpreted::Convert) => self.inputs[0].data().and_then(|_| self.cast()),
            Move::Interpreted(Interpreted::Combine(op)) if self.dtype == DType::F64 && op != Integer::Pow => {
                let (a, b, pairs) =
                    (self.inputs[0].data()?, self.inputs[1].data()?, self.broadcast(0)?.zip(self.broadcast(1)?));
                let values = pairs.map(|(i, j)| op.apply_float(a.double(i), b.double(j)));
                Some(self.graph.constant(TensorData::of_doubles(self.dtype, self.shape.clone(), values)))
            }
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
            Move::Scan { op, running: false, .. } if self.shape.len() == 1 => {
                let (all, is_bool) = (ints(0)?, self.dtype == DType::Bool);
                self.ints(
                    [all[all.len().min(1)..]
                        .iter()
                        .try_fold(all.first()?.clone(), |a, b| a.apply(op, b, is_bool, ranges).filter(is_small))]
                    .into_iter(),
                )
            }
            Move::Gather(_)
            | Move::Scatter(_)
            | Move::Sizes
            | Move::Scan { .. }
            | Move::Top { .. }
            | Move::Pixels { .. }
            | Move::AllReduce
            | Move::Accumulate { .. }
            | Move::Algorithm(_)
            | Move::Interpreted(_)
            | Move::Size
            | Move::Branch
            | Move::Either
            | Move::Copy
            | Move::Enter { .. }
            | Move::Held { .. }
            | Move::Again { .. }
            | Move::Require(_) => None,
        }
    }

    fn integer(&self, op: Integer) -> Option<Tensor<'g>> {
        let (a, b, is_bool) = (ints(self.inputs[0])?, ints(self.inputs[1])?, self.inputs[0].dtype == DType::Bool);
        let pairs = self.broadcast(0)?.zip(self.broadcast(1)?);
        self.ints(pairs.map(|(i, j)| a[i].apply(op, &b[j], is_bool, &self.graph.ranges)))
    }

    fn select(&self) -> Option<Tensor<'g>> {
        let (truths, a, b) = (ints(self.inputs[0])?, ints(self.inputs[1])?, ints(self.inputs[2])?);
        let places = self.broadcast(0)?.zip(self.broadcast(1)?.zip(self.broadcast(2)?));
        self.ints(places.map(|(at, (i, j))| Some(truths[at].select(&a[i], &b[j]))))
    }

    fn cast(&self) -> Option<Tensor<'g>> {
        let (dtype, shape) = (self.dtype, self.shape.clone());
        let Some(data) = self.inputs[0].data() else {
            return (dtype.size() > 1 && !dtype.is_float())
                .then(|| self.ints(ints(self.inputs[0])?.into_iter().map(Some)))?;
        };
        let elements = 0..data.count();
        Some(self.graph.constant(match dtype {
            _ if data.dtype.is_float() || dtype == DType::F64 => {
                TensorData::of_doubles(dtype, shape, elements.map(|at| data.double(at)))
            }
            _ if dtype.is_float() => TensorData::of_floats(dtype, shape, elements.map(|at| data.float(at))),
            _ => TensorData::of_ints(dtype, shape, elements.map(|at| data.int(at))),
        }))
    }

    /// The least or the greatest of a short list, as in the arithmetic of a shape.
    fn extreme(&self, kind: &str) -> Option<Tensor<'g>> {
        let pick = [("reduce_min", f32::min as fn(f32, f32) -> f32), ("reduce_max", f32::max)]
            .into_iter()
            .find(|it| it.0 == kind)?
            .1;
        let list = self.inputs[0];
        let data = list.data().filter(|data| {
            list.rank() == 1 && self.shape.len() == 1 && data.count() <= 8 && list.is_all(f32::is_finite)
        })?;
        let result = (0..data.count()).map(|at| data.float(at)).reduce(pick)?;
        Some(self.graph.constant(TensorData::of_floats(self.dtype, self.shape.clone(), [result].into_iter())))
    }

    /// Arithmetic goes by the recipe that a session would follow, so the two agree bit for bit.
    fn map(&self, map: Map) -> Option<Tensor<'g>> {
        let (all, shape) = (self.inputs.iter().map(|x| x.data()).collect::<Option<Vec<_>>>()?, self.shape.clone());
        // What is folded stays wide, as a fused intermediate would.
        let dtype = DType::F32;
        if let Map::Compare(op) = map {
            let holds = match op {
                Compare::Lt => f32::lt,
                Compare::Le => f32::le,
                Compare::Eq => f32::eq,
                Compare::Ne => f32::ne,
            };
            let pairs = self.broadcast(0)?.zip(self.broadcast(1)?);
            let truths = pairs.map(|(a, b)| holds(&all[0].float(a), &all[1].float(b)).into());
            return Some(self.graph.constant(TensorData::of_floats(dtype, shape, truths)));
        }
        let (recipe, count) = recipe(&Op::Map(map), self.inputs, dtype)?;
        let operands: Vec<_> = all[..count].iter().map(|data| (data.dtype, &data.shape[..], &data.bytes[..])).collect();
        let bytes = recipe.apply(&operands, dtype, &shape).expect("the operands broadcast");
        Some(self.graph.constant(TensorData::new(dtype, shape, bytes)))
    }
}

fn ints(x: Tensor<'_>) -> Option<Vec<Int>> {
    x.assumed().map(|assumed| assumed.ints)
}

fn is_small(int: &Int) -> bool {
    int.plus.atoms() + int.minus.atoms() <= MOST_ATOMS / 8
}

/// Floats that are dims times a constant, as in `floor(height * 0.5)`: their numerators, and what to divide by.
fn scaled_dims(x: Tensor<'_>, depth: usize) -> Option<(Assumed, usize)> {
    /// Every integer up to this is an `f32`.
    const EXACT: usize = 1 << f32::MANTISSA_DIGITS;
    let inner = |x| scaled_dims(x, depth.checked_sub(1)?);
    let scaled = |own, factor: f32| {
        let ((mut dims, divisor), shift) =
            (inner(own)?, (0..=10).find(|shift| (factor * (1 << shift) as f32).fract() == 0.0)?);
        let factor = Some(factor * (1 << shift) as f32).filter(|factor| (1.0..4096.0).contains(factor))? as usize;
        dims.limit(x.graph, EXACT / (factor >> factor.trailing_zeros()));
        dims.ints.iter_mut().for_each(|int| *int = int.times(&(factor as i64).into()));
        // Any other quotient was rounded, and a product with it may fall short of a whole number.
        usize::is_power_of_two(divisor).then_some((dims, divisor << shift))
    };
    match (&x.op, &x.inputs[..]) {
        (Op::Move(Move::View(Rearrangement::Cast), _), [dims]) if x.dtype == DType::F32 => {
            let mut dims = dims.assumed().filter(|dims| dims.ints.iter().all(|int| int.minus.known() == Some(0)))?;
            dims.limit(x.graph, EXACT);
            Some((dims, 1))
        }
        (Op::Map(Map::Unary(round @ (Unary::Floor | Unary::Ceil))), [x]) => {
            let (mut dims, divisor) = inner(x)?;
            let raise = Int::from(if *round == Unary::Ceil { divisor as i64 - 1 } else { 0 });
            dims.ints.iter_mut().for_each(|int| *int = int.plus(&raise).over(&Expr::constant(divisor)));
            Some((dims, 1))
        }
        (Op::Map(Map::Binary(Binary::Mul)), [a, b]) => {
            b.scalar().and_then(|factor| scaled(a, factor)).or_else(|| scaled(b, a.scalar()?))
        }
        (Op::Map(Map::Binary(Binary::Div)), [a, b]) => {
            let ((mut dims, divisor), by) =
                (inner(a)?, b.scalar().filter(|by| by.fract() == 0.0 && (1.0..4096.0).contains(by))? as usize);
            dims.limit(x.graph, if by.is_power_of_two() { EXACT } else { EXACT - by });
            (divisor == 1 && depth >= 3).then_some((dims, by))
        }
        _ => None,
    }
}
