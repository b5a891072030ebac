//! Goes through the nodes of a model, and those of its functions and subgraphs, and makes their tensors.

mod control;
mod gears;
mod loops;
mod mapped;
pub(super) mod sequences;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use gearsmith_core::limits;

use super::node::{Attributes, Node, Outcome};
use super::proto::{self, narrow};
use super::scope::{Level, Named, Scope};
use super::{Model, is_standard, operators};
use crate::frontend::registry::Registry;
use crate::ir::builder::{GraphBuilder, Tensor};
use crate::options::{Label, Options};

/// A node that cannot be imported, and why.
pub(super) struct Fault {
    pub node: Label,
    pub cause: String,
    /// Whether its operator is known and only this form of it is refused, so that other shapes may get through.
    pub is_of_form: bool,
}

/// The outputs of a node. Any that are lacking were lost to a fault.
type Results<'a, 'g> = Outcome<Vec<Named<'a, 'g>>>;

/// The operators that have subgraphs.
pub(super) const CONTROL: [&str; 3] = ["If", "Loop", "Scan"];

pub(super) struct Importer<'a, 'g> {
    graph: &'g GraphBuilder<'g>,
    model: &'a Model,
    options: &'a Options,
    registry: &'a Registry,
    scope: Scope<'a, 'g>,
    depth: usize,
    count: usize,
    /// Whether the results of the current node reach a product or a convolution.
    feeds_product: bool,
    /// The input of a state, by the name of the output that continues it.
    pub continued: HashMap<&'a str, Tensor<'g>>,
    pub faults: Vec<Fault>,
    /// The branches that were left out.
    pub notes: Vec<Fault>,
}

impl<'a, 'g> Importer<'a, 'g> {
    pub fn new(graph: &'g GraphBuilder<'g>, model: &'a Model, options: &'a Options, registry: &'a Registry) -> Self {
        let (mut scope, (continued, faults, notes)) =
            (Scope { opset: model.opset, ..Scope::default() }, Default::default());
        scope.enter(&model.graph, None);
        Self {
            graph,
            model,
            options,
            registry,
            scope,
            depth: 0,
            count: 0,
            feeds_product: false,
            continued,
            faults,
            notes,
        }
    }

    pub fn define(&mut self, name: &'a str, tensor: Tensor<'g>) {
        self.scope.define(name, Named::Tensor(tensor));
    }

    /// `None` if it was lost to a fault.
    pub fn tensor(&mut self, name: &str) -> Outcome<Option<Tensor<'g>>> {
        match self.scope.find(name, self.graph)? {
            Named::Tensor(tensor) => Ok(Some(tensor)),
            Named::Lost => Ok(None),
            Named::Sequence(_) => Err(format!("`{name}` is a sequence, but an output must be a tensor")),
            _ => Err(format!("`{name}` is left out, but is needed")),
        }
    }

    pub fn run(&mut self, nodes: impl IntoIterator<Item = &'a proto::Node>) {
        let (nodes, outer) = (Vec::from_iter(nodes), self.feeds_product);
        let factors = feeding_products(&nodes);
        for node in nodes {
            self.feeds_product = outer || node.outputs.iter().any(|name| factors.contains(name));
            let (label, before) = (self.label(node), self.faults.len());
            self.count += 1;
            let outputs = match self.count.checked_sub(limits::NODES) {
                Some(2..) => return,
                Some(1) => Err(format!("with its functions, the model is over the limit of {} nodes", limits::NODES)),
                _ if self.is_known(node) => self.node(node, &label),
                _ => Ok(Vec::new()),
            };
            if self.faults.len() == before && !outputs.as_ref().is_ok_and(|outputs| !outputs.is_empty()) {
                self.survey(node);
            }
            let outputs = outputs.unwrap_or_else(|cause| {
                self.faults.push(Fault { node: label, cause, is_of_form: self.count < limits::NODES });
                Vec::new()
            });
            for (index, name) in node.outputs.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
                if !self.scope.levels[0].values.contains_key(&**name) || self.depth > 0 {
                    self.scope.define(name, outputs.get(index).cloned().unwrap_or(Named::Lost));
                }
            }
        }
    }

    fn label(&self, node: &proto::Node) -> Label {
        Label { name: format!("{}{}", self.scope.path, node.name), kind: node.kind.clone() }
    }

    fn function(&self, node: &proto::Node) -> Option<&'a proto::Function> {
        self.model.functions.get(&[&node.domain, &node.kind, &node.overload].map(String::clone))
    }

    fn is_known(&self, node: &proto::Node) -> bool {
        let is_own =
            is_standard(&node.domain) && CONTROL.iter().chain(&sequences::OPERATORS).any(|it| *it == node.kind);
        is_own
            || !node.overload.is_empty()
            || self.options.kernel_for(&node.kind).is_some()
            || self.function(node).is_some()
            || operators::find(&node.kind, &node.domain).is_some()
    }

    /// Reports the unknown operators of a node that was not imported, and of its subgraphs.
    fn survey(&mut self, node: &proto::Node) {
        if !self.is_known(node) {
            self.faults.push(Fault {
                node: self.label(node),
                cause: operators::refusal(&node.domain),
                is_of_form: false,
            });
        }
        node.attributes
            .iter()
            .filter_map(|it| it.graph.as_ref())
            .flat_map(|it| &it.nodes)
            .for_each(|it| self.survey(it));
    }

    fn node(&mut self, written: &'a proto::Node, label: &Label) -> Results<'a, 'g> {
        let (kind, domain) = (&*written.kind, &written.domain);
        let named = written.inputs.iter().map(|name| self.scope.find(name, self.graph)).collect::<Outcome<Vec<_>>>()?;
        let passed = |name: &str| self.scope.attributes.iter().find(|(own, _)| *own == name).map(|it| it.1);
        let attribute = |it: &'a proto::Attribute| {
            Some((&*it.name, if it.reference.is_empty() { it } else { passed(&it.reference)? }))
        };
        let attributes: Vec<_> = written.attributes.iter().filter_map(attribute).collect();

        let kernel = self.options.kernel_for(kind);
        let spans: Vec<_> = written.inputs.iter().map(|name| self.scope.spans.get(&**name).copied()).collect();
        let passes_on = MOVES.contains(&kind) && is_standard(domain);
        if let Some((name, _)) = written.inputs.iter().zip(&spans).find(|(_, span)| span.is_some())
            && !(passes_on || kind.contains("uantize") || kind.starts_with("QLinear") || kind == "Cast")
        {
            return Err(format!("`{name}` has integers of 4 bits, which can only be moved, cast and dequantised"));
        }
        let of_value = attributes.iter().find_map(|(_, it)| narrow(it.tensor.as_ref()?.dtype.into()));
        let span_of_result = spans.first().copied().flatten().filter(|_| passes_on).or(of_value.map(|it| it.1)).into();
        if let Some(function) = self.function(written).filter(|_| kernel.is_none()) {
            return self.call(function, named, attributes, &label.name);
        }
        if kernel.is_none() && !written.overload.is_empty() {
            return Err(format!("the model has no function with its overload `{}`", written.overload));
        }
        if named.iter().any(|named| matches!(named, Named::Lost)) {
            return Ok(Vec::new());
        }
        if written.outputs.is_empty() {
            return Err("it has no output".into());
        }
        let node = Node {
            graph: self.graph,
            opset: self.scope.opset,
            feeds_product: self.feeds_product,
            continues_state: written.outputs.iter().any(|name| self.continued.contains_key(&**name)),
            inputs: named.iter().map(|named| named.tensor().ok()).collect(),
            spans,
            span_of_result,
            outputs: &written.outputs,
            attributes: Attributes::new(attributes),
        };
        self.graph.labels.replace(Rc::new([label.clone()]));
        let outputs = self.outputs_of(written, &node, named);
        // Any other fault may only follow from that one.
        let outputs = node.attributes.misfit.get().cloned().map_or(outputs, Err)?;
        if let Some((name, _)) = node.attributes.unread.borrow().first() {
            return Err(format!("its attribute `{name}` is not supported"));
        }
        self.scope.spans.extend(written.outputs.first().map(String::as_str).zip(node.span_of_result.get()));
        match (outputs.len()..written.outputs.len()).find(|&output| node.wants(output)) {
            Some(output) if !outputs.is_empty() || self.faults.is_empty() => {
                Err(format!("its output {output} is not supported"))
            }
            _ => Ok(outputs),
        }
    }

    /// Hands a node to its operator.
    fn outputs_of(&mut self, written: &proto::Node, node: &Node<'a, 'g>, named: Vec<Named<'a, 'g>>) -> Results<'a, 'g> {
        let (kind, tensors) = (&*written.kind, |all: Vec<Tensor<'g>>| all.into_iter().map(Named::Tensor).collect());
        let sequence = written.inputs.iter().zip(&named).find(|it| matches!(it.1, Named::Sequence(_)));
        match (self.options.kernel_for(kind), kind, sequence) {
            (None, "If", _) => self.branch(node),
            (None, "Loop", _) => self.repeat(node, &named),
            (None, "Scan", _) => self.scan(node, &named),
            (None, "Identity", Some(_)) => Ok(named),
            (None, ..) if sequences::OPERATORS.contains(&kind) => {
                Ok(vec![sequences::import(kind, node, named.first())?])
            }
            (_, _, Some((name, _))) => Err(format!("`{name}` is a sequence, where it needs a tensor")),
            (Some(kernel), ..) => mapped::import(node, kernel, self.registry, self.options).map(tensors),
            (None, ..) => operators::import(kind, &written.domain, node).map(tensors),
        }
    }

    fn nested(
        &mut self,
        nodes: impl IntoIterator<Item = &'a proto::Node>,
        outputs: impl Iterator<Item = &'a str>,
    ) -> Results<'a, 'g> {
        const MOST_DEPTH: usize = 32;
        if self.depth == MOST_DEPTH {
            return Err(format!("its functions and branches are over the limit of {MOST_DEPTH} deep"));
        }
        self.depth += 1;
        self.run(nodes);
        self.depth -= 1;
        outputs
            .map(|name| if self.count > limits::NODES { Ok(Named::Lost) } else { self.scope.find(name, self.graph) })
            .collect()
    }

    fn call(
        &mut self,
        function: &'a proto::Function,
        inputs: Vec<Named<'a, 'g>>,
        mut attributes: Vec<(&'a str, &'a proto::Attribute)>,
        name: &str,
    ) -> Results<'a, 'g> {
        let opset =
            super::opset(&function.opsets, self.model.opset).map_err(|cause| format!("its function {cause}"))?;
        attributes.extend(function.defaults.iter().map(|it| (&*it.name, it)));
        let values =
            function.inputs.iter().map(String::as_str).zip(inputs.into_iter().chain(std::iter::repeat(Named::Absent)));
        let levels = vec![Level { values: values.collect(), condition: None }];
        let inner = Scope { opset, levels, attributes, path: format!("{name}/"), ..Scope::default() };
        let outer = std::mem::replace(&mut self.scope, inner);
        let outputs = self.nested(&function.nodes, function.outputs.iter().map(String::as_str));
        self.scope = outer;
        outputs
    }
}

/// The operators that only move the elements of their first input.
const MOVES: [&str; 9] =
    ["Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Gather", "Concat"];

/// The names of the tensors that reach a product, a convolution or a function.
fn feeding_products<'a>(nodes: &[&'a proto::Node]) -> HashSet<&'a String> {
    const PRODUCTS: [&str; 5] = ["MatMul", "Gemm", "Einsum", "Conv", "Attention"];
    let mut names = HashSet::new();
    for node in nodes.iter().rev() {
        let is_product = PRODUCTS.iter().any(|product| node.kind.contains(product)) || !is_standard(&node.domain);
        if is_product || node.outputs.iter().any(|name| names.contains(name)) {
            names.extend(&node.inputs);
        }
    }
    names
}
