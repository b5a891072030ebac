//! Operations that no kernel can do become moves that the runtime interprets. So the passes never meet their dtypes.

use gearsmith_core::contraction::Product;
use gearsmith_core::moves::{Integer, Interpreted, Real, Rearrangement};
use gearsmith_core::{Contraction, DType, Dim, Move, Role};

use super::ops::infer;
use super::tensor::{Built, GraphBuilder, Tensor, TensorDef};
use crate::ir::dag::{self, Base, Binary, Compare, Fold, Unary};
use crate::ir::operator::AttributeKind;
use crate::ir::{Expr, Kernel, Literal, Map, Op, Setting};

impl<'g> GraphBuilder<'g> {
    /// The result of an operation that has been checked, if no kernel can do it.
    pub(super) fn interpreted(
        &'g self,
        op: &Op,
        inputs: &[Tensor<'g>],
        dtype: DType,
        shape: &[Expr],
    ) -> Option<Built<'g>> {
        let rare = inputs.iter().map(|input| input.dtype).chain([dtype]).find(|dtype| !dtype.has_kernels());
        let built = match (op, inputs) {
            (&Op::Contract(Contraction::Product(own)), [a, ..])
                if rare.is_some() || matches!(a.dtype, DType::I32 | DType::I64) =>
            {
                product(own, inputs, shape).map(Some)
            }
            _ if rare.is_none() => return None,
            (Op::Move(Move::View(Rearrangement::Cast), _), [x]) if x.dtype != dtype => x.converted(dtype).map(Some),
            (&Op::Map(own), _) => map(own, inputs, dtype),
            (Op::Kernel(kernel), _) if rare == Some(DType::F64) => inlined(kernel, inputs, shape),
            (Op::Kernel(_) | Op::Contract(_) | Op::Move(Move::Algorithm(_) | Move::AllReduce, _), _) => Ok(None),
            (Op::Move(..) | Op::Input(_) | Op::Constant(_) | Op::Known(_), _) => return None,
        };
        let refusal = || format!("it does not support {}; a `Cast` before it can convert that", rare.unwrap_or(dtype));
        Some(built.and_then(|tensor| tensor.ok_or_else(refusal)))
    }
}

impl<'g> TensorDef<'g> {
    /// With an `f64` among its operands, a result that is a float is one too.
    pub fn interpret(&'g self, own: Interpreted, others: &[Tensor<'g>], dtype: DType) -> Built<'g> {
        let inputs = [&[self], others].concat();
        let widens = dtype.is_float() && own != Interpreted::Convert && inputs.iter().any(|x| x.dtype == DType::F64);
        self.graph.add(Op::Move(Move::Interpreted(own), Vec::new()), &inputs, if widens { DType::F64 } else { dtype })
    }

    fn converted(&'g self, dtype: DType) -> Built<'g> {
        // What was quantised to 16 bits is still there as floats.
        if let (Op::Move(Move::Interpreted(Interpreted::Convert), _), &[inner]) = (&self.op, &self.inputs[..])
            && let (&Op::Map(Map::Quantize(span)), DType::F32) = (&inner.op, dtype)
            && self.dtype.bounds() == Some(span.map(i128::from))
        {
            return inner.cast(dtype);
        }
        self.interpret(Interpreted::Convert, &[], dtype)
    }
}

/// `None` where it cannot be interpreted either.
type Attempt<'g> = Result<Option<Tensor<'g>>, String>;

fn map<'g>(own: Map, inputs: &[Tensor<'g>], dtype: DType) -> Attempt<'g> {
    let (x, others) = (inputs[0], &inputs[1..]);
    let combine = |op: Integer, dtype: DType| x.interpret(Interpreted::Combine(op), others, dtype);
    let [less, equal] = [Integer::Less, Integer::Equal].map(|op| move || combine(op, DType::Bool));
    match own {
        Map::Unary(op) => real(op).map(|real| x.interpret(Interpreted::Real(real), &[], dtype)),
        Map::Binary(op) => arithmetic(op).map(|op| combine(op, dtype)),
        Map::Integer(op) => Some(combine(op, dtype)),
        Map::Compare(Compare::Lt) => Some(less()),
        Map::Compare(Compare::Le) => Some(less()?.combine(Integer::Or, equal()?)),
        Map::Compare(Compare::Eq) => Some(equal()),
        Map::Compare(Compare::Ne) => Some(equal()?.not()),
        Map::Select | Map::IntSelect => Some(x.interpret(Interpreted::Select, others, dtype)),
        Map::Cast | Map::Quantize(_) | Map::Dequantize => None,
    }
    .transpose()
}

fn real(op: Unary) -> Option<Real> {
    Some(match op {
        Unary::Exp | Unary::QuickExp => Real::Exp,
        Unary::Ln | Unary::Log(Base::E) => Real::Ln,
        Unary::Neg => Real::Neg,
        Unary::Abs => Real::Abs,
        Unary::Sqrt => Real::Sqrt,
        Unary::Floor => Real::Floor,
        Unary::Ceil => Real::Ceil,
        Unary::RoundTiesEven => Real::RoundTiesEven,
        Unary::ExpM1 => Real::ExpM1,
        Unary::Ln1p => Real::Ln1p,
        Unary::Tanh => Real::Tanh,
        Unary::Sigmoid => Real::Sigmoid,
        Unary::Erf => Real::Erf,
        Unary::Erfc => Real::Erfc,
        Unary::Sin => Real::Sin,
        Unary::Cos => Real::Cos,
        Unary::Trunc | Unary::Within(_) | Unary::Log(Base::Two | Base::Ten) => return None,
    })
}

fn arithmetic(op: Binary) -> Option<Integer> {
    Some(match op {
        Binary::Add => Integer::Add,
        Binary::Sub => Integer::Sub,
        Binary::Mul => Integer::Mul,
        Binary::Div => Integer::Div,
        Binary::Pow => Integer::Pow,
        Binary::Minimum => Integer::Min,
        Binary::Maximum => Integer::Max,
        Binary::CopySign => return None,
    })
}

fn product<'g>(own: Product, inputs: &[Tensor<'g>], shape: &[Expr]) -> Built<'g> {
    let rows = |x: Tensor<'g>, is_turned: bool| match x.rank() {
        1 => x.unsqueeze(0, 1),
        _ if is_turned => x.transposed(),
        _ => Ok(x),
    };
    let (a, b) = (rows(inputs[0], own.transpose_a)?, rows(inputs[1], !own.transpose_b)?);
    // The sum would take a dim of 1 for one that broadcasts.
    let b = b.with_dims(b.rank() - 1..b.rank(), &a.shape[a.rank() - 1..])?;
    let sums = a.unsqueeze(a.rank() - 1, 1)?.interpret(Interpreted::Dot, &[b.unsqueeze(b.rank() - 2, 1)?], a.dtype)?;
    inputs[2..].iter().try_fold(sums.reshape(shape)?, |y, &bias| y.plus(bias))
}

/// A kernel of floats in the row form, with a step for each of its primitives.
fn inlined<'g>(kernel: &Kernel, inputs: &[Tensor<'g>], shape: &[Expr]) -> Attempt<'g> {
    let frame = infer(&Op::Kernel(kernel.clone()), inputs)?.frame;
    let is_plain = kernel.operator.roles().all(|role| matches!(role, Role::Row | Role::PerRow));
    let traced = kernel.operator.trace_as_written(&kernel.statics(|_| false)).filter(|_| is_plain);
    let Some((frame, traced)) = frame.filter(|it| it.domain == it.shape).zip(traced) else { return Ok(None) };

    let (graph, given) = (inputs[0].graph, kernel.spread_inputs(inputs));
    let (one, scalars) =
        (graph.float(1.0).cast(DType::F64)?, Vec::from_iter(kernel.settings_of(AttributeKind::is_scalar)));
    let (result, mut values) = (traced.outputs[kernel.outputs[0]], vec![one; traced.dag.nodes.len()]);
    for id in traced.dag.reachable([result].into_iter()) {
        let op = &traced.dag.nodes[id].op;
        let operands = Vec::from_iter(op.operands().iter().map(|&operand| values[operand]));
        let value = match (op, &operands[..]) {
            (&dag::Op::Constant(bits), _) => Some(one.real(f64::from_bits(bits))),
            (&dag::Op::Scalar(index), _) => match scalars[index].1 {
                Setting::Fixed(Literal::Float(value)) => Some(one.real(value.into())),
                _ => None,
            },
            (dag::Op::Length, _) => Some(graph.int(&Expr::product(&frame.shape[frame.axes.clone()])).cast(DType::F64)?),
            (&dag::Op::Element { input, part: None }, _) => given[input].map(|x| x.cast(DType::F64)).transpose()?,
            (&dag::Op::Unary(op, _), _) => map(Map::Unary(op), &operands, DType::F64)?,
            (&dag::Op::Binary(op, _), _) => map(Map::Binary(op), &operands, DType::F64)?,
            (&dag::Op::Compare(op, _), _) => map(Map::Compare(op), &operands, DType::Bool)?,
            (dag::Op::Select(_), _) => map(Map::Select, &operands, DType::F64)?,
            (dag::Op::MulAdd(_), &[a, b, c]) => Some(a.times(b)?.plus(c)?),
            (dag::Op::And(_), &[a, b]) => Some(a.combine(Integer::And, b)?),
            (dag::Op::Or(_), &[a, b]) => Some(a.combine(Integer::Or, b)?),
            (dag::Op::Not(_), [a]) => Some(a.not()?),
            (dag::Op::Reduce(fold, _), [terms]) => {
                let op = match fold {
                    Fold::Sum => Integer::Add,
                    Fold::Max | Fold::QuickMax => Integer::Max,
                    Fold::Min => Integer::Min,
                };
                let along = |x: Tensor<'g>, axis| x.moved(Move::Scan { axis, op, running: false }, &[], &[]);
                Some(frame.axes.clone().try_fold(terms.expand(&frame.shape)?, along)?)
            }
            _ => None,
        };
        let Some(value) = value else { return Ok(None) };
        values[id] = value;
    }
    let kept = frame.output_shape(kernel.operator.outputs[kernel.outputs[0]].role, true);
    values[result].expand(&kept)?.reshape(shape)?.cast(kernel.dtype(0).unwrap_or(DType::F64)).map(Some)
}
