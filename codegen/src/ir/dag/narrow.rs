//! Computes integers as floats wherever that is exact.
//!
//! An `f32` holds every integer up to 2²⁴: bytes, booleans, places in a row, and most of what is made of them. As
//! floats they take a quarter of the instructions, and a formula that has no others can have every schedule.

use gearsmith_core::moves::Integer;
use gearsmith_core::{DType, limits};

use super::{Binary, Compare, Dag, Id, Level, Op, Traced, Type, Unary};

/// The least and the greatest value of an integer.
type Bounds = [i128; 2];

const EXACT: i128 = limits::INDEXED as i128 - 1;

/// An integer output may then be a float, if its dtype has one byte. With `small_inputs`, all inputs are floats up to
/// that size, whatever they are declared as.
pub(crate) fn narrow(Traced { dag: old, outputs }: &Traced, small_inputs: Option<usize>) -> Traced {
    let (forms, bounds) = (vec![0; old.nodes.len()], vec![[0; 2]; old.nodes.len()]);
    let mut narrower = Narrower { old, new: Dag::default(), forms, bounds, small_inputs };
    for id in old.reachable(outputs.iter().copied()) {
        narrower.bounds[id] = narrower.bounds_of(id);
        let form = narrower.as_floats(id).unwrap_or_else(|| narrower.as_it_is(id));
        narrower.forms[id] = form;
        if old.nodes[id].name.is_some() {
            narrower.new.nodes[form].name.clone_from(&old.nodes[id].name);
        }
    }
    let outputs: Vec<Id> = outputs.iter().map(|&id| narrower.stored(id)).collect();
    // What was tried and not needed must not count against the formula.
    Traced { dag: narrower.new, outputs }.pruned()
}

struct Narrower<'a> {
    old: &'a Dag,
    new: Dag,
    /// For each old node, the new one. That of an integer may be a float, which may be −0.
    forms: Vec<Id>,
    bounds: Vec<Bounds>,
    small_inputs: Option<usize>,
}

fn range(dtype: DType) -> Bounds {
    dtype.bounds().unwrap_or([i64::MIN.into(), i64::MAX.into()])
}

fn is_within([least, most]: Bounds, outer: Bounds) -> bool {
    outer[0] <= least && most <= outer[1]
}

impl Narrower<'_> {
    fn bounds_of(&self, id: Id) -> Bounds {
        let Type::Int(dtype) = self.old.ty(id) else { return [0; 2] };
        let bounds = match self.old.nodes[id].op {
            Op::IntConstant(value) => Some([value.into(); 2]),
            Op::IntElement { .. } | Op::IntPerRow { .. } => {
                self.small_inputs.map(|most| [-(most as i128), most as i128])
            }
            Op::Cast(_, from) if self.old.nodes[from].op == Op::Index => Some([0, EXACT]),
            Op::Cast(_, from) if self.old.ty(from) != Type::Float => Some(self.bounds[from]),
            Op::IntSelect([_, a, b]) => {
                Some([self.bounds[a][0].min(self.bounds[b][0]), self.bounds[a][1].max(self.bounds[b][1])])
            }
            Op::Integer(op, [a, b]) => combined(op, self.bounds[a], self.bounds[b]),
            _ => None,
        };
        bounds.filter(|&bounds| is_within(bounds, range(dtype))).unwrap_or(range(dtype))
    }

    fn is_small(&self, id: Id) -> bool {
        is_within(self.bounds[id], [-EXACT, EXACT])
    }

    /// An integer as a float, which rounds if it is not small. It is not worth converting each element for this.
    fn float(&mut self, id: Id) -> Option<Id> {
        let form = self.forms[id];
        let is_cheap = self.new.ty(form) == Type::Float || self.new.nodes[form].level == Level::Row;
        is_cheap.then(|| self.new.add(Op::Cast(Type::Float, form)))
    }

    fn exact(&mut self, id: Id) -> Option<Id> {
        self.is_small(id).then(|| self.float(id))?
    }

    /// With the type that it had.
    fn widened(&mut self, id: Id) -> Id {
        match (self.old.ty(id), self.new.value_of(self.forms[id])) {
            (Type::Int(_), Some(value)) => self.new.add(Op::IntConstant(value as i64)),
            (Type::Int(_), _) if self.new.ty(self.forms[id]) == Type::Float => {
                self.new.add(Op::Cast(Type::Int(DType::I32), self.forms[id]))
            }
            _ => self.forms[id],
        }
    }

    /// An output of one byte is stored from either form. A constant has no dtype of its own, so it stays an integer.
    fn stored(&mut self, id: Id) -> Id {
        match self.old.ty(id) {
            Type::Int(dtype) if dtype.size() == 1 => self.forms[id],
            _ => self.widened(id),
        }
    }

    fn as_it_is(&mut self, id: Id) -> Id {
        let op = &self.old.nodes[id].op;
        // The parts of an output are stored in one way.
        let is_float = |&part: &Id| self.new.ty(self.forms[part]) == Type::Float;
        let has_bytes = |&part: &Id| matches!(self.old.ty(part), Type::Int(dtype) if dtype.size() == 1);
        let stays = matches!(op, Op::Output(_, parts) if parts.iter().all(is_float) && parts.iter().any(has_bytes));
        let form = |&it: &Id| (it, if stays { self.forms[it] } else { self.widened(it) });
        let operands: std::collections::HashMap<Id, Id> = op.operands().iter().map(form).collect();
        self.new.add(op.with_operands(|operand| operands[&operand]))
    }

    fn as_floats(&mut self, id: Id) -> Option<Id> {
        let (op, ty) = (&self.old.nodes[id].op, self.old.ty(id));
        match *op {
            Op::Compare(Compare::Ne, [x, zero]) if self.old.value_of(zero) == Some(0.0) && self.is_integer(x) => {
                Some(self.new.truth(self.forms[x]))
            }
            Op::Cast(Type::Float, from) if self.new.ty(self.forms[from]) == Type::Float => {
                Some(self.unsigned_zero(from))
            }
            _ if !matches!(ty, Type::Int(_)) || !self.is_small(id) => None,
            Op::IntConstant(value) => Some(self.new.constant(value as f64)),
            Op::IntElement { input, part, .. } => Some(self.loaded(Op::Element { input, part }, ty)),
            Op::IntPerRow { input, .. } => Some(self.loaded(Op::PerRow { input }, ty)),
            Op::Cast(Type::Int(dtype), from) => self.cast(dtype, from),
            Op::IntSelect([condition, a, b]) => {
                let (a, b, mask) = (self.exact(a)?, self.exact(b)?, self.new.truth(self.forms[condition]));
                Some(self.new.add(Op::Select([mask, a, b])))
            }
            // Rounding keeps the order, and takes no large integer to a small one.
            Op::Integer(op @ (Integer::Less | Integer::Equal), [a, b]) if self.is_small(a) || self.is_small(b) => {
                let (op, sides) =
                    (if op == Integer::Less { Compare::Lt } else { Compare::Eq }, [self.float(a)?, self.float(b)?]);
                let mask = self.new.add(Op::Compare(op, sides));
                Some(self.new.indicator(mask))
            }
            Op::Integer(op, [a, b]) => self.arithmetic(op, a, b),
            _ => None,
        }
    }

    fn is_integer(&self, float: Id) -> bool {
        matches!(self.old.nodes[float].op, Op::Cast(Type::Float, _))
    }

    /// An integer has no −0.
    fn unsigned_zero(&mut self, id: Id) -> Id {
        let (form, zero) = (self.forms[id], self.new.constant(0.0));
        let is_plain = |id: Id| match self.new.nodes[id].op {
            Op::Constant(bits) => bits != (-0.0f64).to_bits(),
            ref other => other.operands().is_empty(),
        };
        match self.new.nodes[form].op {
            Op::Select([_, a, b]) | Op::Binary(Binary::Add, [a, b]) | Op::Binary(Binary::Sub, [a, b])
                if is_plain(a) && is_plain(b) =>
            {
                form
            }
            _ if is_plain(form) => form,
            _ => self.new.binary(Binary::Add, form, zero),
        }
    }

    /// A caller's boolean may be any byte.
    fn loaded(&mut self, op: Op, ty: Type) -> Id {
        let value = self.new.add(op);
        if ty == Type::Int(DType::Bool) { self.boolean(value) } else { value }
    }

    fn boolean(&mut self, number: Id) -> Id {
        let mask = self.new.truth(number);
        self.new.indicator(mask)
    }

    fn cast(&mut self, dtype: DType, from: Id) -> Option<Id> {
        let (form, bounds) = (self.forms[from], range(dtype));
        match self.old.nodes[from].op {
            _ if dtype == DType::Bool => Some(self.boolean(form)),
            _ if self.old.ty(from) != Type::Float => is_within(self.bounds[from], bounds).then(|| self.exact(from))?,
            Op::Index if dtype.size() > 1 => Some(form),
            ref op => {
                let is_whole =
                    matches!(op, Op::Unary(Unary::Floor | Unary::Ceil | Unary::Trunc | Unary::RoundTiesEven, _));
                let whole = if is_whole { form } else { self.new.add(Op::Unary(Unary::Trunc, form)) };
                let within = self.new.add(Op::Unary(Unary::Within(bounds.map(|bound| bound as i32)), whole));
                let (is_number, zero) = (self.new.add(Op::Compare(Compare::Eq, [whole; 2])), self.new.constant(0.0));
                Some(if bounds[0] == 0 { within } else { self.new.add(Op::Select([is_number, within, zero])) })
            }
        }
    }

    fn arithmetic(&mut self, op: Integer, left: Id, right: Id) -> Option<Id> {
        let (a, b, [least, most], dag) = (self.exact(left)?, self.exact(right)?, self.bounds[right], &mut self.new);
        // The quotient of two such integers is never rounded up to the next whole number.
        let quotient = |dag: &mut Dag, rounding, divisor| {
            let ratio = match dag.value_of(divisor).filter(|&value| (value as u32).is_power_of_two()) {
                Some(power) => (Binary::Mul, dag.constant(1.0 / power)),
                None => (Binary::Div, divisor),
            };
            let ratio = dag.binary(ratio.0, a, ratio.1);
            dag.add(Op::Unary(rounding, ratio))
        };
        let remainder = |dag: &mut Dag, rounding, divisor| {
            let (whole, negated) = (quotient(dag, rounding, divisor), dag.add(Op::Unary(Unary::Neg, divisor)));
            dag.add(Op::MulAdd([whole, negated, a]))
        };
        let power =
            |dag: &mut Dag| (least == most && (0..24).contains(&least)).then(|| dag.constant(f64::from(1 << least)));
        Some(match op {
            Integer::Add => dag.binary(Binary::Add, a, b),
            Integer::Sub => dag.binary(Binary::Sub, a, b),
            Integer::Mul => dag.binary(Binary::Mul, a, b),
            Integer::Min => dag.binary(Binary::Minimum, a, b),
            Integer::Max => dag.binary(Binary::Maximum, a, b),
            Integer::Div if least > 0 || most < 0 => quotient(dag, Unary::Trunc, b),
            Integer::Rem if least > 0 || most < 0 => remainder(dag, Unary::Trunc, b),
            Integer::Shl => power(dag).map(|power| dag.binary(Binary::Mul, a, power))?,
            Integer::Shr => power(dag).map(|power| quotient(dag, Unary::Floor, power))?,
            Integer::And if least == most && (most + 1).count_ones() == 1 && most >= 0 => {
                let modulus = dag.constant((most + 1) as f64);
                remainder(dag, Unary::Floor, modulus)
            }
            _ => return None,
        })
    }
}

/// The bounds of a result, unless it may wrap around or nothing is known.
fn combined(op: Integer, a: Bounds, b: Bounds) -> Option<Bounds> {
    let corners = |apply: fn(i128, i128) -> i128| {
        let all = [apply(a[0], b[0]), apply(a[0], b[1]), apply(a[1], b[0]), apply(a[1], b[1])];
        Some([all.into_iter().min()?, all.into_iter().max()?])
    };
    let size = |[least, most]: Bounds| most.max(-least);
    match op {
        Integer::Add => corners(|a, b| a + b),
        Integer::Sub => corners(|a, b| a - b),
        Integer::Mul => corners(|a, b| a * b),
        Integer::Min => corners(i128::min),
        Integer::Max => corners(i128::max),
        Integer::Div if b[0] > 0 || b[1] < 0 => corners(|a, b| a / b),
        Integer::Rem => Some([a[0].clamp(-size(b), 0), a[1].clamp(0, size(b))]),
        Integer::Shl if is_within(b, [0, 63]) => corners(|a, b| a << b),
        Integer::Shr if is_within(b, [0, 63]) => corners(|a, b| a >> b),
        Integer::And => [a, b].into_iter().filter(|side| side[0] >= 0).map(|side| [0, side[1]]).min(),
        _ => None,
    }
}
