//! The part of a kernel's DAG that a node needs, in a canonical form, so that equal kernels are seen to be equal.

use std::collections::HashMap;

use gearsmith_core::{DType, Role};

use crate::ir::ValueId;
use crate::ir::dag::{Dag, Id, Op, Traced};

/// A DAG whose inputs are numbered as operands, and the values that it stores.
#[derive(Clone, Debug)]
pub(crate) struct Formula {
    pub dag: Dag,
    /// Inputs in the order of their first use, then outputs.
    pub operands: Vec<Operand>,
    /// For each output operand.
    pub results: Vec<Id>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Operand {
    pub access: Access,
    pub per_row: bool,
    /// `None` is the entry's dtype.
    pub dtype: Option<DType>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Access {
    Dense,
    Part,
    Broadcast,
    Store,
    Gathered,
    /// This part, of so many that take turns.
    Interleaved(u8, u8),
    StoreInterleaved(u8, u8),
    /// It is added to the sums of all rows.
    Summed,
}

impl Access {
    pub fn is_store(self) -> bool {
        matches!(self, Self::Store | Self::StoreInterleaved(..) | Self::Summed)
    }

    /// As the runtime knows it, which has the rest from the role.
    fn wired(self) -> Self {
        match self {
            Self::Interleaved(..) => Self::Broadcast,
            Self::StoreInterleaved(..) | Self::Summed => Self::Store,
            Self::Dense | Self::Part | Self::Broadcast | Self::Store | Self::Gathered => self,
        }
    }
}

/// What makes a formula that formula: its operations, operands and results, but not the names of its variables.
pub(crate) type Identity = (Vec<Op>, Vec<Operand>, Vec<Id>);

/// An input or output of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Port {
    pub value: ValueId,
    pub role: Role,
    pub dtype: Option<DType>,
    /// Whether its shape may be other than the frame's.
    pub broadcast: bool,
}

/// Which value, and which part of it, an operand is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Wire {
    pub value: ValueId,
    pub role: Role,
    pub part: u8,
    pub access: Access,
}

impl Formula {
    /// `inputs` and `outputs` follow the operator's, with `None` for those left out.
    pub fn new(traced: &Traced, inputs: &[Option<Port>], outputs: &[Option<Port>]) -> (Self, Vec<Wire>) {
        let parts = |(id, port): (&Id, &Option<Port>)| match &traced.dag.nodes[*id].op {
            Op::Output(_, parts) => port.map(|port| (parts.clone(), port)),
            _ => port.map(|port| (vec![*id], port)),
        };
        let stored: Vec<(Vec<Id>, Port)> = traced.outputs.iter().zip(outputs).filter_map(parts).collect();

        let (mut formula, mut wires) =
            (Self { dag: Dag::default(), operands: Vec::new(), results: Vec::new() }, Vec::new());
        let (mut new, mut gathered) = (vec![0; traced.dag.nodes.len()], HashMap::new());
        for id in traced.dag.reachable(stored.iter().flat_map(|(parts, _)| parts).copied()) {
            let mut op = traced.dag.nodes[id].op.with_operands(|operand| new[operand]);
            if let Some((input, part)) = op.input() {
                let (port, part) = (
                    inputs[input].expect("a trace reads only the inputs that are present"),
                    part.map_or(0, |it| it.index),
                );
                let mut read = |access| formula.connect(&mut wires, port, part, access);
                let operand = match (port.role, port.broadcast) {
                    _ if matches!(op, Op::Gather { .. }) => {
                        *gathered.entry((input, part)).or_insert_with(|| read(Access::Gathered))
                    }
                    (Role::Interleaved(parts), _) => read(Access::Interleaved(part, parts)),
                    (Role::PerRow, _) | (Role::Row, false) => read(Access::Dense),
                    (Role::Split(_), false) => read(Access::Part),
                    (Role::Channel | Role::PerColumn, _) | (_, true) => read(Access::Broadcast),
                };
                op = op.reading(operand, None);
            }
            new[id] = formula.dag.add(op);
            formula.dag.nodes[new[id]].name.clone_from(&traced.dag.nodes[id].name);
        }
        for (parts, port) in stored {
            for (id, part) in parts.into_iter().zip(0..) {
                formula.results.push(new[id]);
                let access = match port.role {
                    Role::Interleaved(parts) => Access::StoreInterleaved(part, parts),
                    Role::PerColumn => Access::Summed,
                    _ => Access::Store,
                };
                formula.connect(&mut wires, port, part, access);
            }
        }
        (formula, wires)
    }

    fn connect(&mut self, wires: &mut Vec<Wire>, port: Port, part: u8, access: Access) -> usize {
        self.operands.push(Operand { access, per_row: port.role == Role::PerRow, dtype: port.dtype });
        wires.push(Wire { value: port.value, role: port.role, part, access: access.wired() });
        wires.len() - 1
    }

    /// Whether it has wide integers, or must know where its elements lie.
    pub fn needs_span(&self) -> bool {
        self.dag.needs_span() || self.operands.iter().any(|operand| operand.access != operand.access.wired())
    }

    /// The nodes whose operation passes a test.
    pub fn nodes(&self, test: impl Fn(&Op) -> bool) -> impl Iterator<Item = Id> {
        (0..self.dag.nodes.len()).filter(move |&id| test(&self.dag.nodes[id].op))
    }

    /// An output's place among those that are summed across rows.
    pub fn sum_number(&self, operand: usize) -> usize {
        self.operands[..operand].iter().filter(|it| it.access == Access::Summed).count()
    }

    pub fn inputs(&self) -> usize {
        self.operands.len() - self.results.len()
    }

    /// Each output operand and the node that it stores.
    pub fn stores(&self, per_row: bool) -> impl Iterator<Item = (usize, Id)> + Clone {
        (self.inputs()..)
            .zip(self.results.iter().copied())
            .filter(move |&(operand, _)| self.operands[operand].per_row == per_row)
    }

    /// Whether any operand has the entry's dtype.
    pub fn is_generic(&self) -> bool {
        self.operands.iter().any(|operand| operand.dtype.is_none())
    }

    pub fn identity(&self) -> Identity {
        (self.dag.nodes.iter().map(|node| node.op.clone()).collect(), self.operands.clone(), self.results.clone())
    }
}
