//! Goes through the nodes of a model, and those of its functions and constant branches, and makes their tensors.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use gearsmith_core::limits;

use super::node::{Node, Outcome, Outputs};
use super::{Model, is_standard, narrow, operators, proto};
use crate::diagnostics::Diagnostics;
use crate::document::{Kind, Table};
use crate::frontend::attributes;
use crate::frontend::registry::Registry;
use crate::ir::builder::{GraphBuilder, Span, Tensor};
use crate::options::{Label, Options};
use crate::source::Text;

/// A node that cannot be imported, and why.
pub(super) struct Fault {
    pub node: Label,
    pub cause: String,
}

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
    pub faults: Vec<Fault>,
}

/// The names of the graph, or of one call of a function.
#[derive(Default)]
struct Scope<'a, 'g> {
    opset: i64,
    values: HashMap<&'a str, Named<'a, 'g>>,
    /// Those that have integers of 4 or 16 bits, which the graph holds in a wider dtype.
    spans: HashMap<&'a str, Span>,
    attributes: Vec<(&'a str, &'a proto::Attribute)>,
    /// What stands before the name of each node.
    path: String,
}

#[derive(Clone, Copy)]
enum Named<'a, 'g> {
    Tensor(Tensor<'g>),
    /// An initializer that nothing has read yet.
    Stored(&'a proto::Tensor),
    /// An optional input of a function.
    Absent,
    /// The output of a node with a fault, or of one after that.
    Lost,
}

impl<'a, 'g> Importer<'a, 'g> {
    pub fn new(graph: &'g GraphBuilder<'g>, model: &'a Model, options: &'a Options, registry: &'a Registry) -> Self {
        let scope = Scope { opset: model.opset, ..Scope::default() };
        let mut importer = Self {
            graph,
            model,
            options,
            registry,
            scope,
            depth: 0,
            count: 0,
            feeds_product: false,
            faults: Vec::new(),
        };
        importer.declare(&model.graph);
        importer
    }

    /// Gives a name its tensor. `None` spares those that read it any further report.
    pub fn define(&mut self, name: &'a str, tensor: Option<Tensor<'g>>) {
        tensor.inspect(|tensor| _ = tensor.name.set(format!("{}{name}", self.scope.path)));
        self.scope.values.insert(name, tensor.map_or(Named::Lost, Named::Tensor));
    }

    /// `None` if it was lost to a fault.
    pub fn tensor(&mut self, name: &str) -> Outcome<Option<Tensor<'g>>> {
        match self.find(name)? {
            Named::Tensor(tensor) => Ok(Some(tensor)),
            Named::Lost => Ok(None),
            _ => Err(format!("`{name}` is left out, but is needed")),
        }
    }

    fn declare(&mut self, graph: &'a proto::Graph) {
        self.scope.values.extend(graph.initializers.iter().map(|tensor| (&*tensor.name, Named::Stored(tensor))));
        let inputs = graph.inputs.iter().filter_map(|it| Some((&*it.name, it.kind.as_ref()?.tensor.as_ref()?.dtype)));
        let codes = inputs.chain(graph.initializers.iter().map(|tensor| (&*tensor.name, tensor.dtype)));
        self.scope.spans.extend(codes.filter_map(|(name, code)| Some((name, narrow(code.into())?.1))));
    }

    fn find(&mut self, name: &str) -> Outcome<Named<'a, 'g>> {
        match self.scope.values.get(name) {
            _ if name.is_empty() => Ok(Named::Absent),
            Some(&Named::Stored(stored)) => {
                let data = stored.data().map_err(|cause| format!("`{name}` {cause}"))?;
                let tensor = self.graph.stored(data, true);
                self.define(&stored.name, Some(tensor));
                Ok(Named::Tensor(tensor))
            }
            Some(&named) => Ok(named),
            None => Err(format!("`{name}` is neither an input, an initializer nor the output of an earlier node")),
        }
    }

    pub fn run(&mut self, nodes: impl IntoIterator<Item = &'a proto::Node>) {
        let (nodes, outer) = (Vec::from_iter(nodes), self.feeds_product);
        let factors = feeding_products(&nodes);
        for node in nodes {
            self.feeds_product = outer || node.outputs.iter().any(|name| factors.contains(name));
            let label = Label { name: format!("{}{}", self.scope.path, node.name), kind: node.kind.clone() };
            self.count += 1;
            let outputs = match self.count.checked_sub(limits::NODES) {
                Some(2..) => return,
                Some(1) => Err(format!("with its functions, the model is over the limit of {} nodes", limits::NODES)),
                _ => self.node(node, &label),
            };
            let outputs = outputs.unwrap_or_else(|cause| {
                self.faults.push(Fault { node: label, cause });
                Vec::new()
            });
            for (index, name) in node.outputs.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
                if !self.scope.values.contains_key(&**name) || self.depth > 0 {
                    self.define(name, outputs.get(index).copied().flatten());
                }
            }
        }
    }

    fn node(&mut self, written: &'a proto::Node, label: &Label) -> Outcome<Vec<Option<Tensor<'g>>>> {
        let (kind, domain) = (&*written.kind, &written.domain);
        let named = written.inputs.iter().map(|name| self.find(name)).collect::<Outcome<Vec<_>>>();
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
            return Err(format!(
                "`{name}` has integers of 4 or 16 bits, which can only be moved, cast and dequantised"
            ));
        }
        let of_value = attributes.iter().find_map(|(_, it)| narrow(it.tensor.as_ref()?.dtype.into()));
        let span_of_result = spans.first().copied().flatten().filter(|_| passes_on).or(of_value.map(|it| it.1)).into();
        let function = self.model.functions.get(&[domain.clone(), kind.into(), written.overload.clone()]);
        if let Some(function) = function.filter(|_| kernel.is_none()) {
            return self.call(function, named?, attributes, &label.name);
        }
        if kernel.is_none() && !written.overload.is_empty() {
            return Err(format!("the model has no function with its overload `{}`", written.overload));
        }
        let operator = operators::find(kind, domain);
        if kernel.is_none() && operator.is_none() && (kind != "If" || !is_standard(domain)) {
            return Err(operators::refusal(kind, domain));
        }
        let tensor = |named: &Named<'a, 'g>| match *named {
            Named::Tensor(tensor) => Some(Some(tensor)),
            Named::Lost => None,
            _ => Some(None),
        };
        let Some(inputs) = named?.iter().map(tensor).collect() else { return Ok(Vec::new()) };
        let node = Node {
            graph: self.graph,
            opset: self.scope.opset,
            feeds_product: self.feeds_product,
            inputs,
            spans,
            span_of_result,
            outputs: &written.outputs,
            attributes: attributes.into(),
        };
        self.graph.labels.replace(Rc::new([label.clone()]));
        let outputs = match (kernel, operator) {
            (Some(kernel), _) => mapped(&node, kernel, self.registry, self.options)?,
            (None, Some(operator)) => operators::typed(kind, &node, operator(&node)?)?,
            (None, None) => return self.branch(&node),
        };
        if let Some((name, _)) = node.attributes.borrow().first() {
            return Err(format!("its attribute `{name}` is not supported"));
        }
        self.scope.spans.extend(written.outputs.first().map(String::as_str).zip(node.span_of_result.get()));
        match (outputs.len()..written.outputs.len()).find(|&output| node.wants(output)) {
            Some(output) => Err(format!("its output {output} is not supported")),
            None => Ok(outputs.into_iter().map(Some).collect()),
        }
    }

    fn nested(
        &mut self,
        nodes: &'a [proto::Node],
        outputs: impl Iterator<Item = &'a str>,
    ) -> Outcome<Vec<Option<Tensor<'g>>>> {
        const MOST_DEPTH: usize = 32;
        if self.depth == MOST_DEPTH {
            return Err(format!("its functions and branches are over the limit of {MOST_DEPTH} deep"));
        }
        self.depth += 1;
        self.run(nodes);
        self.depth -= 1;
        outputs.map(|name| if self.count > limits::NODES { Ok(None) } else { self.tensor(name) }).collect()
    }

    fn call(
        &mut self,
        function: &'a proto::Function,
        inputs: Vec<Named<'a, 'g>>,
        mut attributes: Vec<(&'a str, &'a proto::Attribute)>,
        name: &str,
    ) -> Outcome<Vec<Option<Tensor<'g>>>> {
        let opset =
            super::opset(&function.opsets, self.model.opset).map_err(|cause| format!("its function {cause}"))?;
        attributes.extend(function.defaults.iter().map(|it| (&*it.name, it)));
        let values =
            function.inputs.iter().map(String::as_str).zip(inputs.into_iter().chain(std::iter::repeat(Named::Absent)));
        let outer = std::mem::replace(
            &mut self.scope,
            Scope { opset, values: values.collect(), spans: HashMap::new(), attributes, path: format!("{name}/") },
        );
        let outputs = self.nested(&function.nodes, function.outputs.iter().map(String::as_str));
        self.scope = outer;
        outputs
    }

    /// `If`, where the shapes decide it for every call.
    fn branch(&mut self, node: &Node<'a, 'g>) -> Outcome<Vec<Option<Tensor<'g>>>> {
        let condition = node.input(0)?;
        let Some(truth) = condition.sizes()?.and_then(|ints| ints.first()?.known()) else {
            return Err(format!("its branch depends on `{}`, which the build cannot decide", condition.name()));
        };
        let graph = node
            .required(if truth == 0 { "else_branch" } else { "then_branch" })?
            .graph
            .as_ref()
            .ok_or("its branch is no graph")?;
        self.declare(graph);
        let outputs = self.nested(&graph.nodes, graph.outputs.iter().map(|output| &*output.name))?;
        if outputs.len() < node.outputs.len() { Err("its branch has too few outputs".into()) } else { Ok(outputs) }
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

/// A node that `op_name_map` sends to a kernel. Inputs and outputs go by position, and attributes by name.
fn mapped<'g>(node: &Node<'_, 'g>, kernel: &Text, registry: &Registry, options: &Options) -> Outputs<'g> {
    let (mut diagnostics, place) = (Diagnostics::default(), &kernel.place);
    let attribute = |(name, it): (&str, &proto::Attribute)| {
        let kind = match it.kind {
            1 => Kind::Float(it.float.into()),
            2 => Kind::Int(it.int.into()),
            3 => Kind::Text(String::from_utf8_lossy(&it.text).into()),
            _ => Kind::List(Vec::new()),
        };
        (Text { value: name.into(), place: place.clone() }, crate::document::Value { kind, place: place.clone() })
    };
    let attrs = Kind::Table(Table { entries: node.attributes.take().into_iter().map(attribute).collect() });
    let found = registry.find(kernel, options.load_priority(), &[], &mut diagnostics).and_then(|operator| {
        let attrs = crate::document::Value { kind: attrs, place: place.clone() };
        Some((attributes::settle(&operator, Some(&attrs), &[], place, &mut diagnostics)?.0, operator))
    });
    let messages = || diagnostics.errors().map(|error| &*error.message).collect::<Vec<_>>().join("; ");
    let (settings, operator) =
        found.ok_or_else(|| format!("`op_name_map` sends it to `{}`, but {}", kernel.value, messages()))?;
    let lacks =
        operator.inputs.iter().enumerate().any(|(index, input)| !input.optional && node.optional(index).is_none());
    if lacks || node.inputs.len() > operator.inputs.len() {
        return Err(format!(
            "it has {} inputs, but `{}` takes {}",
            node.inputs.len(),
            kernel.value,
            operator.inputs.len()
        ));
    }
    (0..operator.outputs.len())
        .map(|output| node.graph.apply(&operator, &node.inputs, settings.clone(), output))
        .collect()
}
