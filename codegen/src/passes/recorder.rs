//! Writes maps and row-form kernels into one DAG.

use std::collections::HashMap;

use gearsmith_core::Role;

use crate::ir::dag::{self, Dag, Id, Type};
use crate::ir::operator::Attribute;
use crate::ir::{Graph, Literal, Map, Node, Op, Setting, ValueId};

pub(super) struct Recorder<'a> {
    graph: &'a Graph,
    /// The DAG's inputs.
    reads: &'a [(ValueId, Role)],
    /// The first result of each node so far.
    computed: HashMap<ValueId, Id>,
    pub dag: Dag,
    /// The DAG's scalars, which the call passes.
    pub arguments: Vec<(Attribute, Setting)>,
}

impl<'a> Recorder<'a> {
    pub fn new(graph: &'a Graph, reads: &'a [(ValueId, Role)]) -> Self {
        Self { graph, reads, computed: HashMap::new(), dag: Dag::default(), arguments: Vec::new() }
    }

    /// Adds a node whose operands are inputs or the results of earlier ones. Returns its results.
    pub fn record(&mut self, node: &Node) -> Vec<Id> {
        let results = match &node.op {
            Op::Map(map) => vec![self.map(node, *map)],
            _ => self.kernel(node),
        };
        self.computed.insert(node.outputs[0], results[0]);
        results
    }

    /// What a node's load comes to.
    fn load(&mut self, read: (ValueId, Role), load: dag::Op) -> Id {
        if let Some(input) = self.reads.iter().position(|&own| own == read) {
            let part = load.input().and_then(|(_, part)| part);
            return self.dag.add(load.reading(input, part));
        }
        let value = self.dag.add(dag::Op::Cast(load.ty(), self.computed[&read.0]));
        // A map that reads no element has the same value at every place.
        if let dag::Op::Gather { index, .. } = load {
            self.dag.gather(value, index, &[]).unwrap_or(value)
        } else {
            value
        }
    }

    fn map(&mut self, node: &Node, map: Map) -> Id {
        let graph = self.graph;
        let ty = |value: ValueId| graph.values[value].ty.dtype.map_or(Type::Float, Type::of);
        let wanted = |value: ValueId| if map == Map::Dequantize { Type::Float } else { ty(value) };
        let load = |read: (ValueId, Role)| self.load(read, dag::Op::load(0, read.1, wanted(read.0)));
        let mut operands: Vec<Id> = node.operands().map(load).collect();
        node.scalars.iter().for_each(|&(position, value)| operands.insert(position, self.dag.constant(value.into())));
        map.record(&mut self.dag, &operands, ty(node.outputs[0]))
    }

    fn kernel(&mut self, node: &Node) -> Vec<Id> {
        let kernel = node.op.kernel().expect("only maps and kernels are merged");
        let traced = kernel.operator.trace(&kernel.statics(|_| false)).expect("only the row form is merged");
        let settings = kernel.operator.attributes.iter().zip(kernel.settings.iter().copied());
        let scalars = Vec::from_iter(settings.filter(|(attribute, _)| attribute.kind.is_scalar()));
        let (reads, mut new) = (kernel.spread_inputs(&Vec::from_iter(node.operands())), Vec::<Id>::new());
        for own in &traced.dag.nodes {
            let op = own.op.with_operands(|operand| new[operand]);
            new.push(match (op.input(), &op) {
                (Some((input, _)), _) => self.load(reads[input].expect("a trace reads only what is present"), op),
                (_, &(dag::Op::Scalar(index) | dag::Op::IntScalar(index))) => self.scalar(scalars[index], op.ty()),
                _ => self.dag.add(op),
            });
        }
        kernel.outputs.iter().map(|&output| new[traced.outputs[output]]).collect()
    }

    fn scalar(&mut self, (attribute, setting): (&Attribute, Setting), ty: Type) -> Id {
        let index = self.arguments.len();
        self.dag.add(match setting {
            Setting::Fixed(Literal::Float(value)) => dag::Op::Constant(f64::from(value).to_bits()),
            Setting::Fixed(_) => dag::Op::IntConstant(setting.int().unwrap_or_default()),
            Setting::Argument(_) => {
                self.arguments.push((attribute.clone(), setting));
                if ty == Type::Float { dag::Op::Scalar(index) } else { dag::Op::IntScalar(index) }
            }
        })
    }
}
