//! Arranges a checked graph around its contractions: their epilogues, their weights and the layout between them.

use gearsmith_core::contraction::Convolution;
use gearsmith_core::{Contraction, DType, Dim, Role, limits};

use super::merge::merge_maps;
use super::streams::{assign_streams, defer_host_nodes, join_streams};
use super::{Entry, Expr, Inferred, Literal, Node, Setting, Weight, infer};
use crate::language::{Form, Op, Statics, Unary};
use crate::options::Fusion;

pub(crate) fn arrange(mut entry: Entry) -> Entry {
    assign_streams(&mut entry);
    keep_sums_exact(&mut entry);
    merge_maps(&mut entry);
    if entry.options.scheduling().overlaps_host {
        defer_host_nodes(&mut entry);
    }
    fuse_epilogues(&mut entry);
    if entry.options.single_stream() {
        join_streams(&mut entry);
    }
    group_products(&mut entry);
    for (value, readers) in entry.readers().iter().enumerate() {
        settle_weight(&mut entry, value, readers);
    }
    entry.sort_values();
    if entry.options.prefer_nhwc() == Some(true) {
        keep_channels_last(&mut entry);
    }
    entry
}

/// Keeps a convolution off Winograd's path if maps go on to round its result to whole numbers, where 8.999999 would
/// become 8. The passes over a model decide that for its own nodes.
fn keep_sums_exact(entry: &mut Entry) {
    let mut is_rounded = vec![false; entry.values.len()];
    for node in entry.nodes.iter_mut().rev().filter(|node| node.labels().is_empty()) {
        let is_decisive = node.outputs.iter().flatten().any(|&value| is_rounded[value]);
        match node.operator.form {
            Form::Contraction(Contraction::Convolution(own)) if is_decisive => {
                node.set_contraction(Contraction::Convolution(Convolution { direct: true, ..own }));
            }
            Form::Row { reduces: false, .. } if is_decisive || rounds(node) => {
                node.inputs.iter().flatten().for_each(|&value| is_rounded[value] = true);
            }
            _ => {}
        }
    }
}

fn rounds(node: &Node) -> bool {
    use Unary::{Ceil, Floor, RoundTiesEven, Trunc};
    let traced = node.operator.trace(&Statics::new(&node.switches(|_| false), &node.inputs));
    traced
        .iter()
        .flat_map(|it| &it.dag.nodes)
        .any(|it| matches!(it.op, Op::Unary(Ceil | Floor | RoundTiesEven | Trunc, _)))
}

/// Gives each contraction the chain of maps that alone read its result, and moves it to just before the last of them.
fn fuse_epilogues(entry: &mut Entry) {
    let (readers, count) = (entry.readers(), entry.nodes.len());
    let Ok(shapes) = infer(entry, &entry.ranges(None), &[]) else { return };
    // Each node's place in the order, and whether a later contraction has claimed it.
    let (mut places, mut is_claimed): (Vec<_>, _) = ((0..count).map(|node| (node, node)).collect(), vec![false; count]);
    for index in (0..count).rev() {
        let Some(mut contraction) = entry.nodes[index].contraction() else { continue };
        let mut chain = vec![index];
        while chain.len() <= limits::EPILOGUE
            && matches!(contraction, Contraction::Product(_) | Contraction::Convolution(_) | Contraction::Pooling(_))
            && let Some((next, role)) = next_map(entry, &readers, &shapes, chain[chain.len() - 1])
            && !is_claimed[next]
            && is_wanted(entry, index, next)
        {
            match (role, &mut contraction) {
                (Role::Row, _) => {}
                (Role::Split(2), Contraction::Product(product)) if chain.len() == 1 => product.gated = true,
                _ => break,
            }
            for &passed in entry.nodes[chain[chain.len() - 1]].outputs.iter().flatten() {
                let passed = &mut entry.values[passed];
                passed.unfused = passed.dtype.replace(DType::F32).filter(|&dtype| dtype != DType::F32);
            }
            is_claimed[next] = true;
            chain.push(next);
        }
        chain.iter().for_each(|&node| places[node].0 = chain[chain.len() - 1]);
        if let Contraction::Attention(attention) = &mut contraction {
            attention.quick |= entry.nodes[index].is_quick(&entry.options);
        }
        entry.nodes[index].set_contraction(contraction);
        entry.nodes[index].epilogue = chain.len() - 1;
    }
    places.sort_unstable();
    entry.nodes = places.iter().map(|&(_, node)| entry.nodes[node].clone()).collect();
}

/// A map after a product of a model is what makes an FFN one.
fn is_wanted(entry: &Entry, contraction: usize, map: usize) -> bool {
    let (contraction, fuses) = (&entry.nodes[contraction], |fusion, labels: &[_]| entry.options.fuses(fusion, labels));
    let labels = [contraction.labels(), entry.nodes[map].labels()].concat();
    let is_ffn = contraction.origin.is_some() && matches!(contraction.contraction(), Some(Contraction::Product(_)));
    let are_together = contraction.stream == entry.nodes[map].stream && !contraction.over_ranks;
    are_together && fuses(Fusion::Epilogue, &labels) && (!is_ffn || fuses(Fusion::Ffn, &labels))
}

/// The map that is the one reader of a node's one result, and the role in which it reads that.
fn next_map(entry: &Entry, readers: &[Vec<(usize, usize)>], shapes: &Inferred, node: usize) -> Option<(usize, Role)> {
    let value = entry.hidden_result(node)?;
    let &(reader, position) = readers[value].first()?;
    let (map, own) = (&entry.nodes[reader], shapes.shapes[value].as_deref());
    let role = map.operator.inputs[position].role;
    let is_alone = readers[value].iter().all(|it| it.0 == reader && map.operator.inputs[it.1].role == role);

    let is_last = |axis: i64| axis == -1 || own.is_some_and(|shape| axis + 1 == shape.len() as i64);
    let kept = |shape: &[Expr]| shape.len() - usize::from(role != Role::Row);
    let grows = own.zip(shapes.frames[reader].as_ref()).is_some_and(|(own, frame)| {
        own.len() != frame.domain.len() || own[..kept(own)].iter().zip(&frame.domain).any(|(a, b)| a.differs(b))
    });
    let splits_columns = matches!(map.axes(), Some((_, _, Setting::Fixed(Literal::Int(axis)))) if is_last(axis));
    let is_map = matches!(map.operator.form, Form::Row { reduces: false, .. });
    (is_alone && is_map && !grows && (role == Role::Row || splits_columns)).then_some((reader, role))
}

/// Moves each product, with its epilogue, up behind an earlier one of the same `a`, if all that it reads is ready
/// there. The runtime runs such neighbours as one step.
fn group_products(entry: &mut Entry) {
    // A node's place is its own index, or that of the first product of its group.
    let (mut places, mut written_at) = (Vec::new(), vec![0; entry.values.len()]);
    let mut groups = std::collections::HashMap::new();
    while let Some(lead) = entry.nodes.get(places.len()) {
        let (index, nodes) = (places.len(), &entry.nodes[places.len()..][..=lead.epilogue]);
        let mut place = index;
        if let Some(Contraction::Product(_)) = lead.contraction() {
            let group = groups.entry((lead.inputs[0], lead.stream)).or_insert(index);
            if nodes.iter().flat_map(|node| node.inputs.iter().flatten()).any(|&value| written_at[value] > *group) {
                *group = index;
            }
            place = *group;
        }
        nodes.iter().flat_map(|node| node.outputs.iter().flatten()).for_each(|&value| written_at[value] = place);
        places.extend((index..index + nodes.len()).map(|node| (place, node)));
    }
    places.sort_unstable();
    entry.nodes = places.iter().map(|&(_, node)| entry.nodes[node].clone()).collect();
}

/// A weight is stored once for each form that its readers want, and `precision_mode` applies to those in panels.
fn settle_weight(entry: &mut Entry, value: usize, readers: &[(usize, usize)]) {
    let declared = entry.values[value].clone();
    let Some((weight, shape)) = declared.weight.as_ref().zip(declared.fixed_shape()) else { return };
    let (strides, mut forms) = (gearsmith_core::contiguous_strides(&shape), Vec::new());
    for &(node, position) in readers {
        let contraction = entry.nodes[node].contraction().filter(|_| position == Contraction::PACKED);
        let packing = contraction.and_then(|contraction| contraction.packing(&shape, &strides));
        if !forms.iter().any(|(form, _)| *form == packing) {
            let mut stored = declared.clone();
            stored.weight = Some(Weight { packed_for: packing.is_some().then_some(node), ..weight.clone() });
            stored.dtype =
                entry.options.weight_dtype().filter(|_| !weight.is_typed && packing.is_some()).or(stored.dtype);
            forms.push((packing.clone(), if forms.is_empty() { value } else { entry.values.len() }));
            match entry.values.get_mut(forms[forms.len() - 1].1) {
                Some(first) => *first = stored,
                None => entry.values.push(stored),
            }
        }
        entry.nodes[node].inputs[position] = forms.iter().find(|(form, _)| *form == packing).map(|form| form.1);
    }
}

/// An image that only passes from one sliding window to others, or to their epilogues, lies as they stage it.
fn keep_channels_last(entry: &mut Entry) {
    let readers = entry.readers();
    let (mut slides, mut last_nodes) = (vec![false; entry.nodes.len()], Vec::new());
    for (index, node) in entry.nodes.iter().enumerate() {
        let Some(window) = node.contraction().and_then(|own| own.window().copied()) else { continue };
        slides[index..=index + node.epilogue].fill(!window.channels_last);
        last_nodes.extend((!window.channels_last).then_some(index + node.epilogue));
    }
    let written = last_nodes.iter().flat_map(|&node| entry.nodes[node].outputs.iter().flatten());
    for &value in written.filter(|&&value| value >= entry.inputs + entry.outputs) {
        entry.values[value].channels_last = readers[value].iter().all(|&(node, _)| slides[node]);
    }
}
