//! The operations on tensors that importers and passes are written with.

use std::rc::Rc;

use gearsmith_core::contraction::Product;
use gearsmith_core::limits::{NODES, RANK};
use gearsmith_core::moves::{Indexing, Integer, Interpreted, Rearrangement};
use gearsmith_core::{Contraction, DType, Dim, Listed, Move, Operand};

use super::tensor::{Built, GraphBuilder, MOST_ATOMS, Tensor, TensorDef};
use super::{fold, simplify};
use crate::ir::dag::{Binary, Compare, Unary};
use crate::ir::infer::check_size;
use crate::ir::op::Shapes;
use crate::ir::operator::Operator;
use crate::ir::{Expr, Kernel, Literal, Map, Op, Setting};
use crate::source::TensorData;

/// A tensor, or a number that becomes a scalar of the kind of the tensor that it meets.
pub(crate) trait Other<'g> {
    fn beside(self, tensor: Tensor<'g>) -> Tensor<'g>;
}

impl<'g> Other<'g> for Tensor<'g> {
    fn beside(self, _: Tensor<'g>) -> Tensor<'g> {
        self
    }
}

impl<'g> Other<'g> for f32 {
    fn beside(self, tensor: Tensor<'g>) -> Tensor<'g> {
        match tensor.dtype {
            dtype if dtype.is_float() => tensor.graph.float(self),
            dtype => tensor.graph.ints(vec![(self as i64).into()], Vec::new(), dtype),
        }
    }
}

impl<'g> GraphBuilder<'g> {
    /// Checks an operation, and gives its result in the simplest form that is known.
    pub fn add(&'g self, op: Op, inputs: &[Tensor<'g>], dtype: DType) -> Built<'g> {
        if let Op::Move(Move::View(_), sizes) = &op {
            check_length(sizes)?;
        }
        let shape = infer(&op, inputs)?.outputs.pop().flatten();
        let shape = shape.ok_or("its shape is not known at build time")?.to_vec();
        check_size(&shape, &self.ranges).map_err(|cause| format!("its result {cause}"))?;
        check_length(&shape)?;
        if let Some(interpreted) = self.interpreted(&op, inputs, dtype, &shape) {
            return interpreted;
        }
        if self.values.len() > 40 * NODES {
            return Err(format!("the model is over the limit of {NODES} nodes"));
        }
        if let Some(simpler) = simplify::simpler(&op, inputs, dtype, &shape) {
            return simpler;
        }
        let folded = fold::eagerly(self, &op, inputs, dtype, &shape)?;
        Ok(folded.unwrap_or_else(|| self.computed(op, inputs, dtype, shape)))
    }

    /// The integers below `length`.
    pub fn count(&'g self, length: &Expr) -> Built<'g> {
        self.add(Op::Move(Move::Count, vec![length.clone()]), &[], DType::I64)
    }

    /// One output of an operator, with `None` for each input that is left out.
    pub fn apply(
        &'g self,
        operator: &Rc<Operator>,
        inputs: &[Option<Tensor<'g>>],
        settings: Vec<Setting>,
        output: usize,
    ) -> Built<'g> {
        let present: Vec<Tensor<'g>> = inputs.iter().flatten().copied().collect();
        let kernel =
            Kernel::new(operator.clone(), settings, (0..inputs.len()).filter(|&it| inputs[it].is_some()), [output]);
        let dtype = kernel.dtype(0).or(present.first().map(|first| first.dtype)).unwrap_or(DType::F32);
        self.add(Op::Kernel(kernel), &present, dtype)
    }
}

/// Applies the shape rule of an operation to these inputs.
pub(super) fn infer<'g>(op: &Op, inputs: &[Tensor<'g>]) -> Result<Shapes, String> {
    let operand =
        |(at, x): (usize, &Tensor<'g>)| Operand { name: x.name(), role: op.input_role(at), shape: &x.shape[..] };
    op.infer(&Vec::from_iter(inputs.iter().enumerate().map(operand)))
}

/// Refuses dims that would take too long to multiply out.
pub(crate) fn check_length(shape: &[Expr]) -> Result<(), String> {
    let terms = shape.iter().map(Expr::terms).fold(1, usize::saturating_mul);
    if terms > MOST_ATOMS || shape.iter().any(|dim| dim.atoms() > MOST_ATOMS) {
        return Err("its shape is too long an expression of the input shapes; give the inputs fixed dims".into());
    }
    Ok(())
}

impl<'g> TensorDef<'g> {
    fn floats(&self) -> Result<(), String> {
        if self.dtype.is_float() {
            Ok(())
        } else {
            Err(format!("`{}` is {}, where only floats are supported", self.name(), self.dtype))
        }
    }

    fn map(&'g self, map: Map, inputs: &[Tensor<'g>]) -> Built<'g> {
        inputs.iter().try_for_each(|input| input.floats())?;
        let values = &inputs[usize::from(map == Map::Select)..];
        let lead = values.iter().find(|input| !input.is_scalar()).unwrap_or(&values[0]);
        self.graph.add(Op::Map(map), inputs, if matches!(map, Map::Compare(_)) { DType::F32 } else { lead.dtype })
    }

    pub fn unary(&'g self, op: Unary) -> Built<'g> {
        self.map(Map::Unary(op), &[self])
    }

    /// On floats or on integers.
    pub fn combine(&'g self, op: Integer, other: impl Other<'g>) -> Built<'g> {
        let other = other.beside(self);
        if !self.dtype.is_float() && !other.dtype.is_float() {
            let dtype = if matches!(op, Integer::Less | Integer::Equal) { DType::Bool } else { self.dtype };
            return self.graph.add(Op::Map(Map::Integer(op)), &[self, other], dtype);
        }
        let binary = match op {
            Integer::Less => return self.compare(Compare::Lt, other),
            Integer::Equal => return self.compare(Compare::Eq, other),
            Integer::Add => Binary::Add,
            Integer::Sub => Binary::Sub,
            Integer::Mul => Binary::Mul,
            Integer::Div => Binary::Div,
            Integer::Pow => Binary::Pow,
            Integer::Min => Binary::Minimum,
            Integer::Max => Binary::Maximum,
            Integer::Rem | Integer::Mod => return self.interpret(Interpreted::Combine(op), &[other], self.dtype),
            Integer::And | Integer::Or | Integer::Xor | Integer::Shl | Integer::Shr => {
                return Err("only integers are supported".into());
            }
        };
        self.map(Map::Binary(binary), &[self, other])
    }

    pub fn plus(&'g self, other: impl Other<'g>) -> Built<'g> {
        self.combine(Integer::Add, other)
    }

    pub fn minus(&'g self, other: impl Other<'g>) -> Built<'g> {
        self.combine(Integer::Sub, other)
    }

    pub fn times(&'g self, other: impl Other<'g>) -> Built<'g> {
        self.combine(Integer::Mul, other)
    }

    pub fn over(&'g self, other: impl Other<'g>) -> Built<'g> {
        self.combine(Integer::Div, other)
    }

    pub fn less(&'g self, other: impl Other<'g>) -> Built<'g> {
        self.combine(Integer::Less, other)
    }

    pub fn clamp(&'g self, least: impl Other<'g>, most: impl Other<'g>) -> Built<'g> {
        self.combine(Integer::Max, least)?.combine(Integer::Min, most)
    }

    pub fn not(&'g self) -> Built<'g> {
        self.combine(Integer::Equal, 0.0)
    }

    /// A number of its kind.
    pub fn number(&'g self, value: f32) -> Tensor<'g> {
        value.beside(self)
    }

    /// A number that is rounded to `f32`, unless this is of `f64`.
    pub fn real(&'g self, value: f64) -> Tensor<'g> {
        let dtype = if self.dtype == DType::F64 { DType::F64 } else { DType::F32 };
        self.graph.constant(TensorData::of_doubles(dtype, Vec::new(), [value].into_iter()))
    }

    pub fn compare(&'g self, op: Compare, other: impl Other<'g>) -> Built<'g> {
        self.map(Map::Compare(op), &[self, other.beside(self)])?.cast(DType::Bool)
    }

    /// `a` where it is true, and else `b`.
    pub fn select(&'g self, a: Tensor<'g>, b: Tensor<'g>) -> Built<'g> {
        if a.dtype.is_float() || b.dtype.is_float() {
            return self.map(Map::Select, &[self.cast(DType::F32)?, a, b]);
        }
        self.graph.add(Op::Map(Map::IntSelect), &[self.cast(DType::Bool)?, a, b], a.dtype)
    }

    /// The first output of a standard operator whose first input this is. Every attribute must be given, in order.
    pub fn kernel(&'g self, kind: &str, others: &[Option<Tensor<'g>>], settings: &[Literal]) -> Built<'g> {
        self.kernel_output(kind, others, settings, 0)
    }

    pub fn kernel_output(
        &'g self,
        kind: &str,
        others: &[Option<Tensor<'g>>],
        settings: &[Literal],
        output: usize,
    ) -> Built<'g> {
        let operator = self.graph.standard.iter().find(|it| it.name.value == kind).expect("it is a standard operator");
        let inputs = [&[Some(self)], others].concat();
        debug_assert_eq!(settings.len(), operator.attributes.len(), "{kind}");
        inputs.iter().flatten().try_for_each(|input| input.floats())?;
        self.graph.apply(operator, &inputs, settings.iter().copied().map(Setting::Fixed).collect(), output)
    }

    /// A reduction of floats that keeps its dim.
    pub fn reduce(&'g self, kind: &str, axis: usize) -> Built<'g> {
        self.kernel(kind, &[], &[Literal::Int(axis as i64), Literal::Bool(true)])
    }

    pub fn contract(&'g self, contraction: Contraction, others: &[Option<Tensor<'g>>]) -> Built<'g> {
        let inputs: Vec<Tensor<'g>> = [self].into_iter().chain(others.iter().flatten().copied()).collect();
        // The fifth input of attention has booleans.
        let is_of_integers =
            matches!(contraction, Contraction::Product(_)) && !self.dtype.is_float() && !self.dtype.is_byte();
        inputs.iter().take(if is_of_integers { 0 } else { 4 }).try_for_each(|input| input.floats())?;
        self.graph.add(Op::Contract(contraction), &inputs, self.dtype)
    }

    pub fn matmul(&'g self, other: Tensor<'g>) -> Built<'g> {
        self.contract(
            Contraction::Product(Product { transpose_a: false, transpose_b: false, gated: false }),
            &[Some(other)],
        )
    }

    pub fn moved(&'g self, own: Move, others: &[Tensor<'g>], sizes: &[Expr]) -> Built<'g> {
        if let (Move::Gather(_) | Move::Scatter(_) | Move::Accumulate { .. }, [indexes, ..]) = (own, others)
            && !matches!(indexes.dtype, DType::I32 | DType::I64)
        {
            return Err(format!("`{}` is {}, but indexes are i32 or i64", indexes.name(), indexes.dtype));
        }
        let dtype = if matches!(own, Move::Top { .. }) { DType::I64 } else { self.dtype };
        self.graph.add(Op::Move(own, sizes.into()), &[&[self], others].concat(), dtype)
    }

    /// The kind of view that it is, and of what.
    pub fn view(&self) -> Option<(Rearrangement, Tensor<'g>)> {
        if let Op::Move(Move::View(view), _) = self.op { Some((view, self.inputs[0])) } else { None }
    }

    pub fn cast(&'g self, dtype: DType) -> Built<'g> {
        self.graph.add(Op::Move(Move::View(Rearrangement::Cast), Vec::new()), &[self], dtype)
    }

    /// As floats of at least 32 bits.
    pub fn as_float(&'g self) -> Built<'g> {
        self.cast(if self.dtype == DType::F64 { DType::F64 } else { DType::F32 })
    }

    pub fn reshape(&'g self, shape: &[Expr]) -> Built<'g> {
        self.moved(Move::View(Rearrangement::Reshape), &[], shape)
    }

    /// Reshapes it so that these dims stand in place of a run of its own.
    pub fn with_dims(&'g self, own: std::ops::Range<usize>, dims: &[Expr]) -> Built<'g> {
        self.reshape(&[&self.shape[..own.start], dims, &self.shape[own.end..]].concat())
    }

    pub fn flat(&'g self) -> Built<'g> {
        self.reshape(&[Expr::product(&self.shape)])
    }

    /// One slice across an axis, without that axis.
    pub fn at(&'g self, axis: usize, index: usize) -> Built<'g> {
        self.slice(axis, &Expr::constant(index), &Expr::constant(1), 1)?.with_dims(axis..axis + 1, &[])
    }

    /// With so many dims of 1 put in at a place.
    pub fn unsqueeze(&'g self, place: usize, count: usize) -> Built<'g> {
        self.with_dims(place..place, &vec![Expr::constant(1); count])
    }

    pub fn expand(&'g self, shape: &[Expr]) -> Built<'g> {
        self.moved(Move::View(Rearrangement::Expand), &[], shape)
    }

    pub fn permute(&'g self, order: &[usize]) -> Built<'g> {
        if order.len() != self.rank() || !(0..order.len()).all(|axis| order.contains(&axis)) {
            return Err(format!(
                "{} is no order of the dims of `{}` {}",
                Listed(order),
                self.name(),
                Listed(&self.shape)
            ));
        }
        let order: [u8; RANK] = std::array::from_fn(|dim| order.get(dim).map_or(dim, |&axis| axis) as u8);
        self.moved(Move::View(Rearrangement::Permute(order)), &[], &[])
    }

    /// With its last two dims swapped.
    pub fn transposed(&'g self) -> Built<'g> {
        let mut order: Vec<usize> = (0..self.rank()).collect();
        order[self.rank().saturating_sub(2)..].reverse();
        self.permute(&order)
    }

    pub fn slice(&'g self, axis: usize, first: &Expr, count: &Expr, step: isize) -> Built<'g> {
        self.moved(Move::View(Rearrangement::Slice { axis, step }), &[], &[first.clone(), count.clone()])
    }

    pub fn reversed(&'g self, axis: usize) -> Built<'g> {
        let length = &self.shape[axis];
        self.slice(axis, &length.apply(gearsmith_core::DimOp::Sub, &Expr::constant(1)), length, -1)
    }

    /// With the two elements along an axis swapped, and then each times its sign.
    pub fn swapped(&'g self, axis: usize, signs: [f32; 2]) -> Built<'g> {
        let shape = (axis..self.rank()).map(|dim| if dim == axis { 2 } else { 1 }).collect();
        self.reversed(axis)?.times(self.graph.constant(TensorData::of_floats(DType::F32, shape, signs.into_iter())))
    }

    /// It, and the others after it.
    pub fn concat(&'g self, others: &[Tensor<'g>], axis: usize) -> Built<'g> {
        self.moved(Move::Concat { axis, parts: 1 + others.len() }, others, &[])
    }

    pub fn gather(&'g self, axis: usize, indexes: Tensor<'g>) -> Built<'g> {
        self.moved(Move::Gather(Indexing::Slices(axis)), &[indexes], &[])
    }
}
