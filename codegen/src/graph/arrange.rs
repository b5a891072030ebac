//! Arranges a checked graph around its contractions: their epilogues, their weights and the layout between them.

use std::rc::Rc;

use gearsmith_core::{Contraction, DType, Dim, Role, limits};

use super::{Entry, Expr, Inferred, Literal, Node, Setting, infer};
use crate::language::{Form, Operator};

pub(crate) fn arrange(mut entry: Entry) -> Entry {
    fuse_epilogues(&mut entry);
    entry.sort_values();
    let readers = readers(&entry);
    for (value, readers) in readers.iter().enumerate() {
        settle_weight(&mut entry, value, readers);
    }
    if entry.options.prefer_nhwc() {
        keep_channels_last(&mut entry, &readers);
    }
    entry
}

/// For each value, every node and position that reads it.
fn readers(entry: &Entry) -> Vec<Vec<(usize, usize)>> {
    let mut readers = vec![Vec::new(); entry.values.len()];
    for (index, node) in entry.nodes.iter().enumerate() {
        let reads = node.inputs.iter().enumerate().filter_map(|(position, value)| Some((position, (*value)?)));
        reads.for_each(|(position, value)| readers[value].push((index, position)));
    }
    readers
}

/// Gives each contraction the chain of maps that alone read its result, and moves it to just before the last of them.
fn fuse_epilogues(entry: &mut Entry) {
    let (readers, count) = (readers(entry), entry.nodes.len());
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
        {
            match (role, &mut contraction) {
                (Role::Row, _) => {}
                (Role::Split(2), Contraction::Product(product)) if chain.len() == 1 => product.gated = true,
                _ => break,
            }
            is_claimed[next] = true;
            chain.push(next);
        }
        chain.iter().for_each(|&node| places[node].0 = chain[chain.len() - 1]);
        if let Contraction::Attention(attention) = &mut contraction {
            attention.quick = entry.options.high_performance();
        }
        let Node { operator, epilogue, .. } = &mut entry.nodes[index];
        *operator = Rc::new(Operator::of_contraction(operator.name.clone(), operator.inputs.clone(), contraction));
        *epilogue = chain.len() - 1;
    }
    places.sort_unstable();
    entry.nodes = places.iter().map(|&(_, node)| entry.nodes[node].clone()).collect();
}

/// The map that is the one reader of a node's one result, and the role in which it reads that.
fn next_map(entry: &Entry, readers: &[Vec<(usize, usize)>], shapes: &Inferred, node: usize) -> Option<(usize, Role)> {
    let mut results = entry.nodes[node].outputs.iter().flatten();
    let value = results.next().copied().filter(|_| results.next().is_none())?;
    let &(reader, position) = readers[value].first()?;
    let (map, own) = (&entry.nodes[reader], shapes.shapes[value].as_deref());
    let role = map.operator.inputs[position].role;
    let is_alone = readers[value].iter().all(|it| it.0 == reader && map.operator.inputs[it.1].role == role);
    let is_hidden = value >= entry.inputs + entry.outputs && entry.values[value].dtype == Some(DType::F32);

    let is_last = |axis: i64| axis == -1 || own.is_some_and(|shape| axis + 1 == shape.len() as i64);
    let kept = |shape: &[Expr]| shape.len() - usize::from(role != Role::Row);
    let grows = own.zip(shapes.frames[reader].as_ref()).is_some_and(|(own, frame)| {
        own.len() != frame.domain.len() || own[..kept(own)].iter().zip(&frame.domain).any(|(a, b)| a.differs(b))
    });
    let splits_columns = matches!(map.axes(), Some((_, _, Setting::Fixed(Literal::Int(axis)))) if is_last(axis));
    let is_map = matches!(map.operator.form, Form::Row { reduces: false, .. });
    (is_alone && is_hidden && is_map && !grows && (role == Role::Row || splits_columns)).then_some((reader, role))
}

/// A weight is stored in panels if every reader wants the same ones, and `precision_mode` applies if all want some.
fn settle_weight(entry: &mut Entry, value: usize, readers: &[(usize, usize)]) {
    let Some(shape) = entry.values[value].fixed_shape().filter(|_| entry.values[value].weight.is_some()) else {
        return;
    };
    let strides = gearsmith_core::contiguous_strides(&shape);
    let packing = |&(node, position): &(usize, usize)| {
        entry.nodes[node].contraction().filter(|_| position == Contraction::PACKED)?.packing(&shape, &strides)
    };
    let packings: Option<Vec<_>> = readers.iter().map(packing).collect();
    let (value, mode) = (&mut entry.values[value], entry.options.weight_dtype());
    let Some((weight, packings)) = value.weight.as_mut().zip(packings) else { return };
    weight.packed_for = readers.first().filter(|_| packings.iter().all(|it| *it == packings[0])).map(|it| it.0);
    value.dtype = mode.filter(|_| !weight.is_typed).or(value.dtype);
}

/// An image that only passes from one sliding window to others, or to their epilogues, lies as they stage it.
fn keep_channels_last(entry: &mut Entry, readers: &[Vec<(usize, usize)>]) {
    let (mut slides, mut last_nodes) = (vec![false; entry.nodes.len()], Vec::new());
    for (index, node) in entry.nodes.iter().enumerate() {
        let window = match node.contraction() {
            Some(Contraction::Convolution(convolution)) => convolution.window,
            Some(Contraction::Pooling(pooling)) => pooling.window,
            _ => continue,
        };
        slides[index..=index + node.epilogue].fill(!window.channels_last);
        last_nodes.extend((!window.channels_last).then_some(index + node.epilogue));
    }
    let written = last_nodes.iter().flat_map(|&node| entry.nodes[node].outputs.iter().flatten());
    for &value in written.filter(|&&value| value >= entry.inputs + entry.outputs) {
        entry.values[value].channels_last = readers[value].iter().all(|&(node, _)| slides[node]);
    }
}
