//! Where an entry of a model begins and ends, and the options that move its ends or change their dtypes.

use std::collections::{HashMap, HashSet};

use gearsmith_core::{DType, Dim};

use super::Model;
use super::proto::Node;
use crate::diagnostics::{Diagnostics, nearest};
use crate::frontend::shapes::{Input, Shapes};
use crate::ir::{Entry, Expr, Gear, Symbol};
use crate::options::{Options, blocks};
use crate::source::Text;
use crate::span::Span;

/// A part of a model that `split_node_name` makes an entry, by the names of its tensors.
pub(super) struct Block<'a> {
    pub inputs: Vec<&'a str>,
    pub outputs: Vec<&'a str>,
}

impl Model {
    /// The tensor that is called so, or is a node's output as in `node` or `node:1`.
    fn tensor_called(&self, written: Span<'_>, diagnostics: &mut Diagnostics) -> Option<&str> {
        let (nodes, name) = (&self.graph.nodes, written.as_str());
        let tensors =
            || nodes.iter().flat_map(|node| &node.outputs).chain(self.graph.inputs.iter().map(|input| &input.name));
        let output = |name: &str, index: usize| nodes.iter().find(|node| node.name == name)?.outputs.get(index);
        let numbered =
            || written.rsplit_once(':').and_then(|(node, index)| output(node.as_str(), index.folded().parse().ok()?));
        let found = tensors()
            .find(|own| *own == name)
            .or_else(|| output(name, 0))
            .or_else(numbered)
            .filter(|name| !name.is_empty());
        if found.is_none() {
            let error = diagnostics.error(&written.place(), format!("the model has no node or tensor `{name}`"));
            error.help_with(|| Some(format!("did you mean `{}`?", nearest(name, nodes.iter().map(|it| &*it.name))?)));
        }
        found.map(String::as_str)
    }

    fn tensors_called(&self, list: Span<'_>, mark: char, diagnostics: &mut Diagnostics) -> Vec<&str> {
        let mut seen = HashSet::new();
        let all = list
            .split(mark)
            .filter(|name| !name.is_empty())
            .filter_map(|name| self.tensor_called(name.unquoted(), diagnostics));
        all.filter(|name| seen.insert(*name)).collect()
    }

    pub(super) fn outputs(&self, options: &Options, diagnostics: &mut Diagnostics) -> Vec<&str> {
        let mut seen = HashSet::new();
        let own = self.graph.outputs.iter().map(|output| &*output.name).filter(|name| seen.insert(*name));
        options
            .span("ge.outputNodeName")
            .map_or_else(|| own.collect(), |list| self.tensors_called(list, ';', diagnostics))
    }

    pub(super) fn blocks(&self, options: &Options, diagnostics: &mut Diagnostics) -> Vec<Block<'_>> {
        let lists = options.span("split_node_name").and_then(|all| blocks(all).ok()).unwrap_or_default();
        let block = |lists: [Span<'_>; 2]| {
            let [inputs, outputs] = lists.map(|list| self.tensors_called(list, ',', diagnostics));
            Block { inputs, outputs }
        };
        lists.into_iter().map(block).collect()
    }

    /// What `output_type` says: for each tensor that it names, and under the empty name for all other floats.
    pub(super) fn output_types(
        &self,
        outputs: &[&str],
        options: &Options,
        diagnostics: &mut Diagnostics,
    ) -> HashMap<&str, DType> {
        let mut types = HashMap::new();
        for item in options.span("output_type").into_iter().flat_map(|all| all.split(';')) {
            let (name, dtype) = item
                .rsplit_once(':')
                .map_or((Some(""), item), |(name, dtype)| (self.tensor_called(name, diagnostics), dtype));
            if let Some(name) = name.filter(|name| !name.is_empty() && !outputs.contains(name)) {
                diagnostics.error(&item.place(), format!("`{name}` is no output")).help("`out_nodes` can make it one");
            }
            types.extend(name.zip(DType::from_name(&dtype.folded())));
        }
        types
    }

    /// The nodes between these inputs and outputs, in order, and every name that they read.
    pub(super) fn between<'a>(&'a self, inputs: &[&str], outputs: &[&'a str]) -> (Vec<&'a Node>, HashSet<&'a str>) {
        let inputs: HashSet<&str> = inputs.iter().copied().collect();
        let (mut needed, mut nodes): (HashSet<&str>, _) = (outputs.iter().copied().collect(), Vec::new());
        for node in self.graph.nodes.iter().rev() {
            if node.outputs.iter().any(|name| needed.contains(&**name) && !inputs.contains(&**name)) {
                node.reads(&mut needed);
                nodes.push(node);
            }
        }
        nodes.reverse();
        (nodes, needed)
    }
}

/// Makes the inputs that `ge.INPUT_NODES_SET_FP16` names `f16`.
pub(super) fn narrow_inputs(shapes: &mut Shapes, options: &Options, diagnostics: &mut Diagnostics) {
    let names: Vec<String> = shapes.inputs.iter().map(|input| input.name.value.clone()).collect();
    for name in options
        .span("ge.INPUT_NODES_SET_FP16")
        .into_iter()
        .flat_map(|all| all.split(';'))
        .filter(|name| !name.is_empty())
    {
        match shapes
            .inputs
            .iter_mut()
            .find(|input| input.name.value == name.as_str())
            .and_then(|input| input.dtype.as_mut())
        {
            Some(dtype) if dtype.is_float() => *dtype = DType::F16,
            Some(dtype) => {
                _ = diagnostics.error(&name.place(), format!("`{name}` is {dtype}, but only a float can arrive as f16"))
            }
            None => {
                let known = names.iter().map(String::as_str);
                diagnostics
                    .error(&name.place(), format!("the model has no input `{name}`"))
                    .suggest(name.as_str(), known);
            }
        }
    }
}

/// The shapes of a block, whose inputs have these dims in the `whole` model. Each distinct dim is a symbol, with the
/// values that it takes in the gears of the whole.
pub(super) fn shapes_of_block(whole: &Entry, inputs: &[(&str, DType, &[Expr])]) -> Shapes {
    let (mut shapes, mut dims) = (Shapes::default(), Vec::<&Expr>::new());
    for &(name, dtype, shape) in inputs {
        let declared = |dim| {
            if Expr::known(dim).is_some() {
                return dim.clone();
            }
            dims.extend((!dims.contains(&dim)).then_some(dim));
            Expr::symbol(dims.iter().take_while(|&&own| own != dim).count(), &dim.to_string())
        };
        let name = Text { value: name.into(), ..whole.name.clone() };
        shapes.inputs.push(Input::new(name, Some(shape.iter().map(declared).collect()), Some(dtype)));
    }
    let bounds = |dim: &Expr| {
        dim.as_symbol().and_then(|symbol| whole.symbols.get(symbol)).map_or((0, usize::MAX), |it| it.bounds)
    };
    shapes.symbols = dims.iter().map(|dim| Symbol { name: dim.to_string(), bounds: bounds(dim) }).collect();
    shapes.geared =
        (0..dims.len()).filter(|&index| !dims[index].mentions(|symbol| !whole.geared.contains(&symbol))).collect();
    for (index, gear) in whole.gears.iter().enumerate().filter(|_| !shapes.geared.is_empty()) {
        let ranges: Vec<_> =
            shapes.geared.iter().map(|&symbol| dims[symbol].range(&whole.ranges(Some(index)))).collect();
        if shapes.gears.iter().all(|earlier| earlier.ranges != ranges) {
            shapes.gears.push(Gear { ranges, place: gear.place.clone() });
        }
    }
    shapes.gears.extend(dims.is_empty().then(|| Gear { ranges: Vec::new(), place: whole.name.place.clone() }));
    shapes
}
