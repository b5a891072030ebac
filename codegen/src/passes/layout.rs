//! Chooses the [`Layout`] of each value.

use gearsmith_core::{Contraction, contiguous_strides};

use crate::ir::{Entry, Layout};

/// A weight is stored once for each form that its readers want, and `precision_mode` applies to those in panels.
pub(super) fn pack_weights(Entry { graph, options, .. }: &mut Entry) {
    for (value, readers) in graph.ids().zip(graph.readers()) {
        let (declared, mut forms) = (graph.values[value].clone(), Vec::new());
        let Some((weight, shape)) = declared.weight.as_ref().zip(declared.fixed_shape()) else { continue };
        for (node, position) in readers {
            let contraction = graph.nodes[node].op.contraction().filter(|_| position == Contraction::PACKED);
            let packing = contraction.and_then(|contraction| contraction.packing(&shape, &contiguous_strides(&shape)));
            let stored = forms.iter().find(|(form, _)| *form == packing).map(|form| form.1).unwrap_or_else(|| {
                let stored = if forms.is_empty() { value } else { graph.add(declared.clone()) };
                if packing.is_some() {
                    let ty = &mut graph.values[stored].ty;
                    ty.layout = Layout::Panels(node);
                    ty.dtype = options.weight_dtype().filter(|_| !weight.is_typed).or(ty.dtype);
                }
                forms.push((packing, stored));
                stored
            });
            let node = &mut graph.nodes[node];
            node.inputs.get_mut(position).into_iter().for_each(|input| *input = stored);
            node.measures.iter_mut().filter(|it| it.value == value).for_each(|it| it.value = stored);
        }
    }
    graph.sort_values();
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
