//! Chooses the [`Layout`] of each value.

use gearsmith_core::contraction::{Bits, WeightFormat};
use gearsmith_core::moves::Indexing;
use gearsmith_core::{Contraction, DType, Dim, Move, contiguous_strides};

use crate::ir::{Entry, Graph, Layout, Node, Op, Weight, precision};
use crate::options::Options;

/// A smaller table is not worth the digits that it would lose.
const LEAST_TABLE: usize = 1 << 18;

/// A weight is stored once for each form that its readers want, and `precision_mode` applies to those in panels.
pub(super) fn pack_weights(Entry { graph, options, .. }: &mut Entry) {
    for (value, readers) in graph.ids().zip(graph.readers()) {
        let (declared, mut forms) = (graph.values[value].clone(), Vec::new());
        let Some((weight, shape)) = declared.weight.as_ref().zip(declared.fixed_shape()) else { continue };
        let looks_up = |&(node, position): &(usize, usize)| {
            matches!(graph.nodes[node].op, Op::Move(Move::Gather(Indexing::Slices(0)), _))
                && (position, shape.len()) == (0, 2)
        };
        let lookups: Vec<bool> = readers.iter().map(looks_up).collect();
        let is_table = lookups.contains(&true);
        let is_only_a_table = !lookups.contains(&false);
        let meets_bytes = readers.iter().any(|&(node, _)| meets_bytes(graph, &graph.nodes[node]));
        let dtype = options.weight_dtype().filter(|_| !weight.is_typed).or(declared.ty.dtype);
        for ((node, position), looks_up) in readers.into_iter().zip(lookups) {
            let contraction = graph.nodes[node].op.contraction().filter(|_| position == Contraction::PACKED);
            let reader = contraction.or(looks_up.then_some(Contraction::OF_TABLE));
            let candidate = Candidate {
                graph,
                options,
                node: &graph.nodes[node],
                name: &declared.name,
                weight,
                shape: &shape,
                dtype,
                is_table,
            };
            let format = reader.and_then(|reader| candidate.format(&reader));
            // A lookup rounds nothing, so it takes the form that lets it share with a head.
            let rounds = |own: bool| (own && !is_only_a_table) || (looks_up && meets_bytes);
            let format = format.map(|it| WeightFormat { rounds: rounds(it.rounds), ..it });
            let is_rounded = format.is_some();
            let format = contraction.and_then(|reader| candidate.sparse(&reader, format)).or(format);
            let reader = reader.filter(|_| !looks_up || format.is_some());
            let packing = reader.and_then(|reader| reader.packing(&shape, &contiguous_strides(&shape), format));
            let stored = forms.iter().find(|(form, _)| *form == packing).map(|form| form.1).unwrap_or_else(|| {
                let stored = if forms.is_empty() { value } else { graph.add(declared.clone()) };
                if packing.is_some() {
                    let own = &mut graph.values[stored];
                    (own.ty.layout, own.ty.dtype) = (Layout::Panels(node, format), dtype);
                    // cuDNN would store the sums of a convolution in the dtype of its filters.
                    let is_matrix = reader.is_some_and(|reader| reader.window().is_none());
                    own.on_gpu = (is_rounded && is_matrix && dtype == Some(DType::F32)).then_some(DType::BF16);
                }
                forms.push((packing, stored));
                stored
            });
            let node = &mut graph.nodes[node];
            if let Op::Contract(Contraction::Convolution(convolution)) = &mut node.op {
                convolution.direct |= format.is_some();
            }
            node.inputs.get_mut(position).into_iter().for_each(|input| *input = stored);
            node.measures.iter_mut().filter(|it| it.value == value).for_each(|it| it.value = stored);
        }
    }
    graph.sort_values();
}

fn meets_bytes(graph: &Graph, node: &Node) -> bool {
    node.op.contraction().is_some() && graph.values[node.inputs[0]].ty.dtype == Some(DType::U8)
}

/// A weight, and a node that could read it as integers.
struct Candidate<'a> {
    graph: &'a Graph,
    options: &'a Options,
    node: &'a Node,
    name: &'a str,
    weight: &'a Weight,
    shape: &'a [usize],
    dtype: Option<DType>,
    /// Whether any node looks up its rows.
    is_table: bool,
}

impl Candidate<'_> {
    /// Floats of 16 bits would take more room so, and a table is read a row at a time.
    fn sparse(&self, reader: &Contraction, dense: Option<WeightFormat>) -> Option<WeightFormat> {
        let may = self.options.finds_sparsity() && !self.is_table && !self.weight.is_literal;
        let has_floats = self.dtype == Some(DType::F32) && !meets_bytes(self.graph, self.node);
        self.weight.data.as_ref().filter(|_| may && (dense.is_some() || has_floats))?.sparse_format(reader, dense)
    }

    fn format(&self, reader: &Contraction) -> Option<WeightFormat> {
        let Self { options, node, weight, shape, .. } = *self;
        let (of_model, group) = node.origin.as_ref().map_or((None, None), |origin| (origin.bits, origin.group_size));
        let (asked, data) =
            (options.bits(self.name, shape, node.labels(), &node.kind).or(of_model), weight.data.as_deref());
        let group = options.group_size().or(group);
        let meets_bytes = meets_bytes(self.graph, node);
        let published = data.and_then(|data| data.format_as_published(reader, meets_bytes));
        if let Some(data) = data.filter(|data| data.grid.is_some()) {
            let rounds = asked.is_some() && !data.is_whole();
            return published.map(|format| WeightFormat { rounds: format.rounds || rounds, ..format });
        }
        if meets_bytes {
            let format = precision::format(reader, shape, Bits::Eight, group, true);
            return format.map(|format| WeightFormat { is_balanced: false, ..format });
        }
        let is_lowered = match node.origin {
            Some(_) => options.lowered(node.labels(), &node.kind)[0].is_some(),
            None => !weight.is_typed,
        };
        let is_half = is_lowered && options.activation_dtype().is_some() && self.dtype.is_some_and(|it| it.size() == 2);
        let bits = match asked {
            _ if !self.dtype.is_some_and(|dtype| dtype.is_float() && dtype.has_kernels()) => return None,
            Some(_) if self.is_table => (Dim::product(shape) >= LEAST_TABLE).then_some(Bits::Eight)?,
            Some(bits) => bits,
            None => (is_half && !self.is_table).then_some(Bits::Sixteen)?,
        };
        precision::format(reader, shape, bits, group, options.quantizes_first_layer())
            .filter(|_| data.is_none_or(|it| it.can_be_rounded()))
    }
}

/// An image that only passes from one sliding window to others, or to their epilogues, lies as they stage it.
pub(super) fn keep_channels_last(Entry { graph, options, .. }: &mut Entry) {
    let (readers, mut slides, mut written) = (graph.readers(), vec![false; graph.nodes.len()], Vec::new());
    for (index, node) in graph.nodes.iter().enumerate().filter(|_| options.prefer_nhwc() == Some(true)) {
        if node.op.contraction().is_some_and(|own| own.window().is_some_and(|window| !window.channels_last)) {
            slides[index..=index + node.epilogue].fill(true);
            written.extend(graph.nodes[index + node.epilogue].outputs.iter().copied());
        }
    }
    for value in written {
        if !graph.is_external(value) && readers[value].iter().all(|&(node, _)| slides[node]) {
            graph.values[value].ty.layout = Layout::ChannelsLast;
        }
    }
}
