//! From an ONNX model to entries: import it with symbolic shapes, rewrite it, and list it as a graph.

mod finish;

use std::collections::{BTreeMap, HashMap, HashSet};

use gearsmith_core::{DType, OnMiss};

use super::images::{self, Preprocessed};
use super::import::{Fault, Importer};
use super::state::Mapping;
use super::{Model, ends};
use crate::diagnostics::{Diagnostics, Severity};
use crate::frontend::image::Image;
use crate::frontend::kernel::standard_operators;
use crate::frontend::registry::Registry;
use crate::frontend::shapes::{Input, Shapes};
use crate::ir::builder::{GraphBuilder, Tensor};
use crate::ir::{Entry, Expr, Op};
use crate::options::Options;
use crate::passes::rewrite::{Output, linearize};
use crate::source::{Place, Text};
use crate::span::Span;

/// A model, and what a spec or a command says of it.
pub(crate) struct Request<'a> {
    pub model: &'a Model,
    /// Where the model is named.
    pub place: &'a Place,
    pub options: &'a Options,
    pub registry: &'a Registry,
    /// Whether `input_format` is NHWC, and where it says so, if it does.
    pub format: Option<(bool, Place)>,
    pub diagnostics: &'a mut Diagnostics,
}

/// The ends of an entry.
#[derive(Clone, Copy)]
struct Ends<'a, 'e> {
    shapes: &'e Shapes,
    images: &'e [Preprocessed],
    outputs: &'e [&'a str],
    /// What `output_type` says.
    types: &'e HashMap<&'a str, DType>,
    state: &'e Mapping<'a>,
    /// Further tensors to find out about.
    wanted: &'e [&'a str],
}

/// The dtype and the shape of some tensors, by name.
type Found<'a> = HashMap<&'a str, (DType, Vec<Expr>)>;

impl<'a> Request<'a> {
    /// The whole model, and then each block of `split_node_name`. `None` comes with an error.
    pub fn entries(
        &mut self,
        name: &Text,
        mut shapes: Shapes,
        images: &[Image],
        state: &Mapping<'a>,
    ) -> Option<Vec<Entry>> {
        let (model, options, errors) = (self.model, self.options, self.diagnostics.errors().count());
        let is_nhwc = self.format.as_ref().is_some_and(|format| format.0);
        let images = images::take_bytes(&mut shapes, images, is_nhwc, self.diagnostics);
        ends::narrow_inputs(&mut shapes, options, self.diagnostics);
        let nodes: HashSet<&String> = model.graph.nodes.iter().map(|node| &node.name).collect();
        for Text { value, place } in options.node_names().filter(|name| !nodes.contains(&name.value)) {
            self.diagnostics.error(&place, format!("the model has no node `{value}`"));
        }
        for Text { value, place } in options.listed_nodes().filter(|name| !nodes.contains(&name.value)) {
            self.diagnostics.warning(place, format!("the model has no node `{value}`"));
        }
        options.check_op_attrs(self.diagnostics);
        let (mut outputs, blocks) = (model.outputs(options, self.diagnostics), model.blocks(options, self.diagnostics));
        let of_state = Vec::from_iter(state.values().filter_map(|slot| slot.output));
        outputs.retain(|name| !of_state.contains(name));
        for name in last_tokens(options).filter(|name| !outputs.contains(&name.as_str())) {
            let message = format!("the entry has no output `{name}`");
            self.diagnostics.error(&name.place(), message).suggest(name.as_str(), outputs.iter().copied());
        }
        outputs.extend(of_state);
        let all_outputs: Vec<&str> =
            outputs.iter().chain(blocks.iter().flat_map(|block| &block.outputs)).copied().collect();
        let types = model.output_types(&all_outputs, options, self.diagnostics);
        if outputs.is_empty() && self.diagnostics.errors().count() == errors {
            self.diagnostics.error(self.place, "the model has no outputs");
        }
        if self.diagnostics.errors().count() > errors {
            return None;
        }

        let given: HashSet<&str> = shapes.inputs.iter().map(|input| &*input.name.value).collect();
        let own = model.graph.inputs.iter().map(|input| &*input.name).filter(|name| given.contains(name));
        let count = own.clone().count();
        let ends: Vec<&str> = own.chain(blocks.iter().flat_map(|block| block.inputs.iter().copied())).collect();
        let whole = Ends { shapes: &shapes, images: &images, outputs: &outputs, types: &types, state, wanted: &ends };
        let (whole, found) = self.entry(name, whole, false)?;
        let mut entries = vec![whole];
        for (number, block) in blocks.iter().enumerate() {
            let (_, read) = model.between(&block.inputs, &block.outputs);
            let shared = ends[..count].iter().filter(|name| read.contains(*name) && !block.inputs.contains(name));
            let inputs: Vec<_> =
                block.inputs.iter().chain(shared).map(|&name| (name, found[name].0, &found[name].1[..])).collect();
            let (name, shapes) = (
                Text { value: format!("{}_{number}", name.value), ..name.clone() },
                ends::shapes_of_block(&entries[0], &inputs),
            );
            let (outputs, state) = (&block.outputs, &Mapping::new());
            let own = Ends { shapes: &shapes, images: &[], outputs, types: &types, state, wanted: &[] };
            entries.push(self.entry(&name, own, false)?.0);
        }
        Some(entries)
    }

    fn entry(&mut self, name: &Text, ends: Ends<'a, '_>, per_gear: bool) -> Option<(Entry, Found<'a>)> {
        let Ends { shapes, outputs, wanted, .. } = ends;
        let (mut entry, model) =
            (shapes.entry(name, shapes.graph(), vec![DType::F32], self.options.clone()), self.model);
        entry.on_miss = if per_gear { OnMiss::Error } else { entry.on_miss };
        let graph = GraphBuilder::new(standard_operators(), entry.hull().into_iter());
        let mut importer = Importer::new(&graph, model, self.options, self.registry);
        let names = Vec::from_iter(shapes.inputs.iter().map(|it| &*it.name.value));
        self.define_inputs(&graph, &mut importer, ends)?;
        let (nodes, _) = model.between(&names, &[outputs, wanted].concat());
        if per_gear {
            let done = importer.run_for_each_gear(&entry, &nodes, [&names, &[outputs, wanted].concat()]);
            done.map_err(|cause| {
                _ = self.diagnostics.error(self.place, format!("the import for each gear fails: {cause}"))
            })
            .ok()?;
        } else {
            importer.run(nodes.iter().copied());
        }
        let may_help = !per_gear && !shapes.geared.is_empty() && importer.faults.iter().all(|fault| fault.is_of_form);
        if let Some(Fault { node, cause, .. }) = importer.faults.first().filter(|_| may_help) {
            let before = self.diagnostics.clone();
            if let Some(done) = self.entry(name, ends, true) {
                let message = format!("`{}` is imported for each gear, and so has no fallback", name.value);
                let cause = format!("with its dims open, node `{}` ({}) is refused: {cause}", node.name, node.kind);
                self.diagnostics.report(Severity::Note, self.place, message).help(cause);
                return Some(done);
            }
            // That attempt's report stays, unless it has only met the same node.
            let same = format!("node `{}`", node.name);
            if self.diagnostics.errors().last().is_some_and(|error| error.message.contains(&same)) {
                *self.diagnostics = before;
            }
        }
        self.report(Severity::Note, &importer.notes);
        let mut find = |name: &str| {
            importer.tensor(name).map_err(|cause| _ = self.diagnostics.error(self.place, cause)).ok().flatten()
        };
        let tensors: Option<Vec<Tensor<'_>>> =
            outputs.iter().chain(wanted).map(|name| find(name)).collect::<Vec<_>>().into_iter().collect();

        let Some(mut tensors) = tensors.filter(|_| importer.faults.is_empty()) else {
            // The gears are checked on what there is, so that one report has all that is wrong.
            let names = nodes.iter().flat_map(|node| &node.outputs);
            let output = |name: &String| {
                importer.tensor(name).ok()?.map(|tensor| Output { name: name.clone(), tensor, dtype: tensor.dtype })
            };
            linearize(
                &mut entry,
                &names.filter_map(output).collect::<Vec<_>>(),
                &graph.take_checks(0, &[]),
                self.place,
            );
            self.report(Severity::Error, &importer.faults);
            entry.check(self.diagnostics);
            return None;
        };
        let found = wanted
            .iter()
            .zip(tensors.split_off(outputs.len()))
            .map(|(&name, x)| (name, (x.dtype, x.shape.clone())))
            .collect();
        Some((self.finish(entry, &graph, tensors, ends)?, found))
    }

    fn define_inputs<'i, 'g>(
        &mut self,
        graph: &'g GraphBuilder<'g>,
        importer: &mut Importer<'i, 'g>,
        Ends { shapes, images, state, .. }: Ends<'a, 'i>,
    ) -> Option<()> {
        let declared: HashMap<_, _> = self.model.graph.inputs.iter().rev().map(|input| (&input.name, input)).collect();
        // The model computes in its own dtype, whatever an input arrives as.
        let own = |input: &Input| declared.get(&input.name.value).and_then(|own| Some(own.tensor().ok()?.0));
        let image = |index: usize| images.iter().find(|image| image.position == index);
        let given = shapes.inputs.iter().enumerate().map(|(index, input)| {
            let dtype = own(input).filter(|_| image(index).is_none()).or(input.dtype)?;
            Some(graph.push(Op::Input(index), &[], dtype, input.dims.clone()?))
        });
        let given: Vec<Tensor<'_>> = given.collect::<Option<_>>()?;
        for (index, input) in shapes.inputs.iter().enumerate() {
            let (name, dtype) = (&input.name.value, own(input).unwrap_or(DType::F32));
            let tensor = image(index).map_or(Ok(given[index]), |image| image.tensor(graph, &given, name, dtype));
            let tensor = tensor.map_err(|cause| _ = self.diagnostics.error(&input.name.place, cause)).ok()?;
            importer.define(name, tensor);
            importer.continued.extend(state.get(name).and_then(|slot| Some((slot.output?, tensor))));
        }
        Some(())
    }

    /// One message for each operator, which names its first nodes and causes.
    fn report(&mut self, severity: Severity, faults: &[Fault]) {
        const MOST_NAMED: usize = 3;
        let mut operators = BTreeMap::<&str, Vec<&Fault>>::new();
        faults.iter().for_each(|fault| operators.entry(&fault.node.kind).or_default().push(fault));
        for (kind, mut faults) in operators {
            let mut lines = Vec::new();
            while let (Some(&Fault { cause, .. }), true) = (faults.first(), lines.len() < MOST_NAMED) {
                let names = Vec::from_iter(faults.extract_if(.., |it| it.cause == *cause).map(|it| &*it.node.name));
                let (named, more) = names.split_at(names.len().min(MOST_NAMED));
                let more = if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
                let noun = if names.len() == 1 { "node" } else { "nodes" };
                lines.push(format!("{noun} `{}`{more} ({kind}): {cause}", named.join("`, `")));
            }
            lines.extend((!faults.is_empty()).then(|| format!("and {} more of {kind}", faults.len())));
            self.diagnostics.report(severity, self.place, lines.remove(0)).help.extend(lines);
        }
    }
}

fn last_tokens(options: &Options) -> impl Iterator<Item = Span<'_>> {
    let names = options.span("last_token").into_iter().flat_map(|list| list.split(';'));
    names.filter(|name| !name.is_empty()).map(Span::unquoted)
}
