//! What a state needs to know of its tensors: how each starts, grows and is read.

use gearsmith_core::contraction::Layout;
use gearsmith_core::moves::Rearrangement;
use gearsmith_core::{Contraction, Dim, DimOp, Move};

use crate::ir::{Entry, Expr, Graph, Op, StateSlot, ValueId};

/// The fields are those of the runtime's `StateSlot`.
pub(crate) struct Kept<'a> {
    pub slot: &'a StateSlot,
    pub start: Vec<Expr>,
    pub axis: Option<usize>,
    pub appended: Vec<ValueId>,
    pub is_written_once: bool,
    pub least_bits: Option<usize>,
}

struct Tracer<'a> {
    graph: &'a Graph,
    writers: Vec<Option<usize>>,
    readers: Vec<Vec<(usize, usize)>>,
}

pub(crate) fn kept(entry: &Entry) -> Vec<Kept<'_>> {
    let (graph, [inputs, _]) = (&entry.graph, entry.signature());
    let tracer = Tracer { graph, writers: graph.writers(), readers: graph.readers() };
    let shape = |value: Option<ValueId>| value.and_then(|it| graph.values[it].ty.shape.as_deref()).unwrap_or_default();
    let given = Vec::from_iter(inputs.iter().flat_map(|input| input.ty.shape.iter().flatten()));
    let batch = inputs.iter().find_map(|input| input.ty.shape.as_ref()?.first());

    let kept = |slot| {
        let &StateSlot { input, output, .. } = slot;
        let ways = Vec::from_iter(input.zip(output).iter().flat_map(|&(input, output)| tracer.ways(input, output)));
        let is_written_once = output.is_none() || ways.iter().any(Vec::is_empty);
        let axis_of = |&value: &ValueId| match graph.nodes[tracer.writers[value]?].op {
            Op::Move(Move::Concat { axis, .. }, _) => Some(axis),
            _ => None,
        };
        let mut axis = ways.iter().flatten().find_map(axis_of);
        let appended = ways.into_iter().filter(|way| way.first().and_then(axis_of) == axis).flatten().collect();

        // An open dim that neither the caller nor the output gives is the batch, if it is the first and does not grow. Any other starts at 0.
        let (own, mut may_be_batch) = (shape(input), !is_written_once);
        let start = |(at, dim): (usize, &Expr)| {
            let grows = |next: &Expr| {
                let is_same = next == dim || batch.is_some_and(|batch| *next == dim.apply(DimOp::Broadcast, batch));
                !is_same && dim.as_symbol().is_some_and(|it| next.symbols().contains(&it))
            };
            let is_first = dim.known().is_none() && std::mem::take(&mut may_be_batch);
            let (next, is_given) = (shape(output).get(at), |dim: &&Expr| dim.known().is_some() || given.contains(dim));
            match (Some(dim).filter(is_given).or(next.filter(is_given)), batch) {
                _ if axis == Some(at) => Expr::default(),
                (Some(known), _) if !is_written_once || known == dim => known.clone(),
                (_, Some(batch)) if is_first && !next.is_some_and(grows) => batch.clone(),
                _ => {
                    axis = axis.or((!is_written_once).then_some(at));
                    Expr::default()
                }
            }
        };
        let start = own.iter().enumerate().map(start).collect();
        let mut kept = Kept { slot, start, axis, appended, is_written_once, least_bits: None };
        let is_float =
            |value: ValueId| graph.values[value].ty.dtype.is_some_and(|it| it.is_float() && it.has_kernels());
        kept.least_bits = input.filter(|&input| is_float(input)).and_then(|input| tracer.least_bits(&kept, input));
        kept
    };
    entry.state.iter().map(kept).collect()
}

/// The intermediates with a dim that is not of the caller's first input, as its batch and its new tokens are.
pub(crate) fn growing(entry: &Entry) -> Vec<ValueId> {
    let (graph, [inputs, _]) = (&entry.graph, entry.signature());
    let first =
        inputs.first().iter().flat_map(|it| it.ty.shape.iter().flatten()).flat_map(Expr::symbols).collect::<Vec<_>>();
    let grows = |dim: &Expr| dim.mentions(|symbol| !first.contains(&symbol));
    let written = graph
        .nodes
        .iter()
        .filter(|node| !graph.is_view(node) || matches!(node.op, Op::Move(Move::View(Rearrangement::Reshape), _)));
    let written = written.flat_map(|node| &node.outputs).filter(|&&value| !graph.is_external(value));
    written
        .copied()
        .filter(|&value| graph.values[value].ty.shape.as_ref().is_none_or(|it| it.iter().any(grows)))
        .collect()
}

impl Tracer<'_> {
    /// For each branch in which a value is the input with something behind it, the values that add that, in order.
    fn ways(&self, input: ValueId, value: ValueId) -> Vec<Vec<ValueId>> {
        let Some(node) = self.writers[value].map(|node| &self.graph.nodes[node]) else {
            return Vec::from_iter((value == input).then(Vec::new));
        };
        let before = |position: usize| {
            let own = node.inputs[position];
            if own == input || !self.graph.is_external(own) { self.ways(input, own) } else { Vec::new() }
        };
        let after = |count: usize| {
            before(0).into_iter().filter(move |way| way.len() == count).map(|way| [way, vec![value]].concat())
        };
        let dtype = |value: ValueId| self.graph.values[value].ty.dtype;
        match node.op {
            Op::Move(Move::Either, _) => [before(0), before(1)].concat(),
            Op::Move(Move::Branch | Move::View(Rearrangement::Cast), _) if dtype(value) == dtype(input) => before(0),
            Op::Move(Move::Concat { .. }, _) => after(0).collect(),
            // It writes only past the end of each sequence, which no other scatter is known to.
            Op::Move(Move::Scatter(_), _) if node.labels().iter().any(|it| it.kind == "GroupQueryAttention") => {
                after(1).collect()
            }
            _ => Vec::new(),
        }
    }

    /// `None` if anything but attention reads the elements of a value that lies in a slot.
    fn least_bits(&self, kept: &Kept<'_>, value: ValueId) -> Option<usize> {
        let last = |value: ValueId| self.graph.values[value].ty.shape.as_ref()?.last();
        let bits = |&(node, position): &(usize, usize)| {
            let node = &self.graph.nodes[node];
            let (output, is_appended) = (node.outputs[0], position == 0 && kept.appended.contains(&node.outputs[0]));
            // The scale of a row of bytes follows that row.
            let keeps_rows = match node.op {
                _ if position >= node.inputs.len() => return Some(8),
                Op::Contract(Contraction::Attention(own)) if matches!(position, 1 | 2) => {
                    return Some(if own.input == Layout::Bsh { 16 } else { 8 });
                }
                Op::Move(Move::Branch | Move::Either, _) => true,
                Op::Move(Move::View(Rearrangement::Reshape | Rearrangement::Expand | Rearrangement::Cast), _) => true,
                Op::Move(Move::View(_), _) => false,
                Op::Move(Move::Concat { .. }, _) if is_appended => true,
                Op::Move(Move::Scatter(_), _) if is_appended => false,
                _ => return None,
            };
            let own = if keeps_rows && last(value) == last(output) { 8 } else { 16 };
            let is_hidden = !self.graph.is_external(output) || kept.slot.output == Some(output);
            is_hidden.then(|| self.least_bits(kept, output))?.map(|later| later.max(own))
        };
        let is_cache = self.graph.values[value].ty.shape.as_ref().is_none_or(|shape| shape.len() >= 3);
        self.readers[value].iter().map(bits).try_fold(8, |most, bits| Some(bits?.max(most))).filter(|_| is_cache)
    }
}
