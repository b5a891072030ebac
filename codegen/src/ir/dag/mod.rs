//! A kernel as a DAG of scalar primitives. A back end needs to know these and nothing else.

mod narrow;
mod op;

use std::collections::HashMap;

use gearsmith_core::DType;
use gearsmith_core::moves::Integer;

pub(crate) use narrow::narrow;
pub(crate) use op::{Base, Binary, Compare, Fold, Level, Op, Part, Type, Unary};

/// A node's position. Operands come before what uses them.
pub(crate) type Id = usize;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub op: Op,
    pub level: Level,
    /// How many passes over the row must have ended before it is known.
    pub stage: usize,
    /// The variable that held it, for generated code to use.
    pub name: Option<String>,
}

/// Equal expressions are one node.
#[derive(Clone, Debug, Default)]
pub(crate) struct Dag {
    pub nodes: Vec<Node>,
    ids: HashMap<Op, Id>,
}

impl Dag {
    /// Adds a node, or finds an equal one. Floats are never reassociated: compensated sums rely on that.
    pub fn add(&mut self, op: Op) -> Id {
        if let Some(id) = self.simplified(&op).or_else(|| self.ids.get(&op).copied()) {
            return id;
        }
        let operands = || op.operands().iter().map(|&id| &self.nodes[id]);
        debug_assert!(operands().enumerate().all(|(at, node)| op.takes(at, node.op.ty())), "{op:?} is ill-typed");
        let stage = operands().map(|node| node.stage).max().unwrap_or(0);
        let (level, stage) = match op {
            Op::Element { .. } | Op::IntElement { .. } | Op::Index | Op::Scan(..) => (Level::Element, stage),
            Op::Reduce(..) => (Level::Row, stage + 1),
            _ => (operands().map(|node| node.level).max().unwrap_or(Level::Row), stage),
        };
        self.ids.insert(op.clone(), self.nodes.len());
        self.nodes.push(Node { op, level, stage, name: None });
        self.nodes.len() - 1
    }

    /// A node that equals this one, but can be told from it until the DAG is rebuilt.
    pub fn twin(&mut self, id: Id) -> Id {
        self.nodes.push(self.nodes[id].clone());
        self.nodes.len() - 1
    }

    /// `x`, with `new` in place of each of the `old` nodes.
    pub fn replaced(&mut self, x: Id, old: &[Id], new: Id) -> Id {
        let mut changed = HashMap::<Id, Id>::from_iter(old.iter().map(|&id| (id, new)));
        for id in self.reachable_through([x].into_iter(), |id| !old.contains(&id)) {
            let op = &self.nodes[id].op;
            if !old.contains(&id) && op.operands().iter().any(|operand| changed.contains_key(operand)) {
                let own = self.add(op.with_operands(|operand| *changed.get(&operand).unwrap_or(&operand)));
                changed.insert(id, own);
            }
        }
        *changed.get(&x).unwrap_or(&x)
    }

    pub fn constant(&mut self, value: f64) -> Id {
        self.add(Op::Constant(value.to_bits()))
    }

    pub fn binary(&mut self, op: Binary, a: Id, b: Id) -> Id {
        self.add(Op::Binary(op, [a, b]))
    }

    pub fn ty(&self, id: Id) -> Type {
        self.nodes[id].op.ty()
    }

    /// A mask as 1 or 0.
    pub fn indicator(&mut self, mask: Id) -> Id {
        let [one, zero] = [1.0, 0.0].map(|value| self.constant(value));
        self.add(Op::Select([mask, one, zero]))
    }

    /// A mask as an integer.
    pub fn boolean(&mut self, mask: Id) -> Id {
        let number = self.indicator(mask);
        self.add(Op::Cast(Type::Int(DType::Bool), number))
    }

    /// Where one integer is less than another, or equal to it.
    pub fn compared(&mut self, op: Integer, sides: [Id; 2]) -> Id {
        let outcome = self.add(Op::Integer(op, sides));
        self.truth(outcome)
    }

    /// Where a number of any type is not 0.
    pub fn truth(&mut self, number: Id) -> Id {
        let (float, zero) = (self.add(Op::Cast(Type::Float, number)), self.constant(0.0));
        match self.nodes[float].op {
            Op::Select([mask, one, other]) if self.value_of(one) == Some(1.0) && other == zero => mask,
            _ => self.add(Op::Compare(Compare::Ne, [float, zero])),
        }
    }

    /// The value of `x` at another place in the row: the same arithmetic on the inputs' elements there. `None` if that
    /// takes more than those elements, or none of them. The nodes that `stay` keep their values at this place.
    pub fn gather(&mut self, x: Id, index: Id, stay: &[Id]) -> Option<Id> {
        let (mut new, mut reads) = (HashMap::new(), false);
        let moves = |id: Id| self.nodes[id].level == Level::Element && !stay.contains(&id);
        for id in self.reachable_through([x].into_iter(), moves).into_iter().filter(|id| !stay.contains(id)) {
            let op = match (&self.nodes[id].op, self.nodes[id].level) {
                (_, Level::Row) => continue,
                (Op::Scan(..), _) => return None,
                (Op::Index, _) => Op::Cast(Type::Float, index),
                (&Op::Cast(ty, from), _) if self.nodes[from].op == Op::Index => Op::Cast(ty, index),
                (&(Op::Element { input, part } | Op::IntElement { input, part, .. }), _) => {
                    reads = true;
                    Op::Gather { input, part, ty: self.ty(id), index }
                }
                (op, _) => op.with_operands(|operand| *new.get(&operand).unwrap_or(&operand)),
            };
            new.insert(id, self.add(op));
        }
        reads.then(|| new[&x])
    }

    /// Whether it needs more than arithmetic on floats.
    pub fn needs_span(&self) -> bool {
        self.nodes.iter().any(|node| node.op.needs_span())
    }

    pub fn integer_of(&self, id: Id) -> Option<i64> {
        if let Op::IntConstant(value) = self.nodes[id].op { Some(value) } else { None }
    }

    pub fn value_of(&self, id: Id) -> Option<f64> {
        if let Op::Constant(bits) = self.nodes[id].op { Some(f64::from_bits(bits)) } else { None }
    }

    /// Folds only what every platform rounds alike, so that generated text does not depend on the build machine.
    fn simplified(&mut self, op: &Op) -> Option<Id> {
        let value = match *op {
            Op::Cast(ty, id) if self.ty(id) == ty => return Some(id),
            Op::Cast(Type::Float, id) => (self.integer_of(id)? as f32).into(),
            Op::Cast(Type::Int(dtype), id) => {
                let value = wrapped(self.integer_of(id)?, dtype);
                return Some(self.add(Op::IntConstant(value)));
            }
            Op::Integer(op, [a, b]) => {
                let value = op.apply(self.integer_of(a)?, self.integer_of(b)?)?;
                return Some(self.add(Op::IntConstant(value)));
            }
            Op::Unary(Unary::Neg, id) => -self.value_of(id)?,
            Op::Unary(Unary::Sqrt, id) => self.value_of(id)?.sqrt(),
            Op::Binary(op, [a, b]) => match (op, self.value_of(a), self.value_of(b)) {
                (Binary::Add, Some(a), Some(b)) => a + b,
                (Binary::Sub, Some(a), Some(b)) => a - b,
                (Binary::Mul, Some(a), Some(b)) => a * b,
                (Binary::Div, Some(a), Some(b)) => a / b,
                // Adding +0 turns −0 into +0, so only the other zero changes nothing.
                (Binary::Add | Binary::Sub, _, Some(zero @ 0.0)) if zero.is_sign_negative() == (op == Binary::Add) => {
                    return Some(a);
                }
                (Binary::Mul | Binary::Div, _, Some(1.0)) => return Some(a),
                (Binary::Mul, Some(1.0), _) => return Some(b),
                _ => return None,
            },
            _ => return None,
        };
        Some(self.constant(if value.is_nan() { f64::NAN } else { value }))
    }

    /// The nodes that `roots` need, each after its operands, in an order that depends on their structure alone.
    pub fn reachable(&self, roots: impl DoubleEndedIterator<Item = Id>) -> Vec<Id> {
        self.reachable_through(roots, |_| true)
    }

    fn reachable_through(&self, roots: impl DoubleEndedIterator<Item = Id>, is_open: impl Fn(Id) -> bool) -> Vec<Id> {
        let (mut order, mut seen) = (Vec::new(), vec![false; self.nodes.len()]);
        let mut stack: Vec<(Id, bool)> = roots.rev().map(|root| (root, false)).collect();
        while let Some((id, operands_done)) = stack.pop() {
            if operands_done {
                order.push(id);
            } else if !std::mem::replace(&mut seen[id], true) {
                stack.push((id, true));
                let operands = self.nodes[id].op.operands().iter().filter(|_| is_open(id));
                stack.extend(operands.rev().map(|&operand| (operand, false)));
            }
        }
        order
    }
}

/// A DAG and its results.
#[derive(Clone)]
pub(crate) struct Traced {
    pub dag: Dag,
    pub outputs: Vec<Id>,
}

impl Traced {
    /// With only the nodes that its outputs need.
    pub fn pruned(&self) -> Self {
        let (mut dag, mut new) = (Dag::default(), vec![0; self.dag.nodes.len()]);
        for id in self.dag.reachable(self.outputs.iter().copied()) {
            new[id] = dag.add(self.dag.nodes[id].op.with_operands(|operand| new[operand]));
            dag.nodes[new[id]].name.clone_from(&self.dag.nodes[id].name);
        }
        Self { dag, outputs: self.outputs.iter().map(|&id| new[id]).collect() }
    }
}

/// As Rust's `as`.
pub(crate) fn wrapped(value: i64, dtype: DType) -> i64 {
    match dtype {
        DType::Bool => (value != 0).into(),
        DType::U8 => (value as u8).into(),
        DType::I8 => (value as i8).into(),
        DType::I32 => (value as i32).into(),
        _ => value,
    }
}

pub(crate) fn recip(dag: &mut Dag, x: Id) -> Id {
    let one = dag.constant(1.0);
    dag.binary(Binary::Div, one, x)
}

/// A small whole exponent is multiplied out, which is quicker and more exact.
pub(crate) fn pow(dag: &mut Dag, arguments: &[Id]) -> Id {
    match dag.value_of(arguments[1]) {
        Some(exponent) if exponent.fract() == 0.0 && exponent.abs() <= 8.0 => powi(dag, arguments[0], exponent as i32),
        _ => dag.binary(Binary::Pow, arguments[0], arguments[1]),
    }
}

pub(crate) fn powi(dag: &mut Dag, base: Id, exponent: i32) -> Id {
    let (mut power, mut square, mut bits) = (dag.constant(1.0), base, exponent.unsigned_abs());
    while bits > 0 {
        if bits % 2 == 1 {
            power = dag.binary(Binary::Mul, power, square);
        }
        (square, bits) = (dag.binary(Binary::Mul, square, square), bits / 2);
    }
    if exponent < 0 { recip(dag, power) } else { power }
}
