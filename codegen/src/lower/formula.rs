//! The part of a kernel's DAG that a node needs, in a canonical form, so that equal kernels are seen to be equal.

use gearsmith_core::{DType, Role};

use crate::ir::ValueId;
use crate::ir::dag::{Dag, Id, Op};
use crate::ir::operator::Traced;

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
        let stored: Vec<(Id, Port)> =
            traced.outputs.iter().zip(outputs).filter_map(|(&id, port)| Some((id, (*port)?))).collect();

        let (mut formula, mut wires) =
            (Self { dag: Dag::default(), operands: Vec::new(), results: Vec::new() }, Vec::new());
        let mut new = vec![0; traced.dag.nodes.len()];
        for id in traced.dag.reachable(stored.iter().map(|&(id, _)| id)) {
            let mut read = |input: usize, part| {
                let port = inputs[input].expect("a trace reads only the inputs that are present");
                let access = match (port.role, port.broadcast) {
                    (Role::PerRow, _) | (Role::Row, false) => Access::Dense,
                    (Role::Split(_), false) => Access::Part,
                    (Role::Channel, _) | (_, true) => Access::Broadcast,
                };
                formula.connect(&mut wires, port, part, access)
            };
            let op = match traced.dag.nodes[id].op {
                Op::Element { input, part } => {
                    Op::Element { input: read(input, part.map_or(0, |(index, _)| index)), part: None }
                }
                Op::IntElement { input, dtype } => Op::IntElement { input: read(input, 0), dtype },
                Op::PerRow { input } => Op::PerRow { input: read(input, 0) },
                ref other => other.with_operands(|operand| new[operand]),
            };
            new[id] = formula.dag.add(op);
            formula.dag.nodes[new[id]].name.clone_from(&traced.dag.nodes[id].name);
        }
        for (id, port) in stored {
            formula.results.push(new[id]);
            formula.connect(&mut wires, port, 0, Access::Store);
        }
        (formula, wires)
    }

    fn connect(&mut self, wires: &mut Vec<Wire>, port: Port, part: u8, access: Access) -> usize {
        self.operands.push(Operand { access, per_row: port.role == Role::PerRow, dtype: port.dtype });
        wires.push(Wire { value: port.value, role: port.role, part, access });
        wires.len() - 1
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
