//! Gives each contraction the chain of maps that alone read its result, and moves it to just before the last of them.

use gearsmith_core::{Contraction, DType, Dim, Role, limits};

use crate::ir::{Entry, Expr, Graph, Inferred, Op};
use crate::options::Fusion;

pub(super) fn fuse_epilogues(entry: &mut Entry) {
    let shapes = entry.infer_types().expect("the entry was checked");
    let (readers, count) = (entry.graph.readers(), entry.graph.nodes.len());
    // Each node's place in the order, and whether a later contraction has claimed it.
    let (mut places, mut is_claimed) = (Vec::from_iter(0..count), vec![false; count]);
    for index in (0..count).rev() {
        let Some(mut contraction) = entry.graph.nodes[index].op.contraction() else { continue };
        let (mut chain, mut last) = (vec![index], index);
        while chain.len() <= limits::EPILOGUE
            && !matches!(contraction, Contraction::Attention(_))
            && let Some((next, role)) = next_map(&entry.graph, &readers, &shapes, last)
            && !is_claimed[next]
            && is_wanted(entry, index, next)
        {
            match (role, &mut contraction) {
                (Role::Row, _) => {}
                (Role::Split(2), Contraction::Product(product)) if last == index => product.gated = true,
                _ => break,
            }
            let passed = &mut entry.graph.values[entry.graph.nodes[last].outputs[0]];
            passed.on_gpu = passed.ty.dtype.replace(DType::F32).filter(|&dtype| dtype != DType::F32).or(passed.on_gpu);
            (is_claimed[next], last) = (true, next);
            chain.push(next);
        }
        chain.iter().for_each(|&node| places[node] = last);
        let node = &mut entry.graph.nodes[index];
        if let Contraction::Attention(attention) = &mut contraction {
            attention.quick |= node.is_quick(&entry.options);
        }
        (node.op, node.epilogue) = (Op::Contract(contraction), chain.len() - 1);
    }
    entry.graph.sort_nodes(places);
}

/// A map after a product of a model is what makes an FFN one.
fn is_wanted(Entry { graph, options, .. }: &Entry, contraction: usize, map: usize) -> bool {
    let (contraction, map) = (&graph.nodes[contraction], &graph.nodes[map]);
    let labels = [contraction.labels(), map.labels()].concat();
    let is_ffn = contraction.origin.is_some() && matches!(contraction.op, Op::Contract(Contraction::Product(_)));
    let are_together = contraction.stream == map.stream && !contraction.over_ranks;
    are_together && options.fuses(Fusion::Epilogue, &labels) && (!is_ffn || options.fuses(Fusion::Ffn, &labels))
}

/// The map that is the one reader of a node's one result, and the role in which it reads that.
fn next_map(graph: &Graph, readers: &[Vec<(usize, usize)>], shapes: &Inferred, node: usize) -> Option<(usize, Role)> {
    let value = graph.hidden_result(node)?;
    let &(reader, position) = readers[value.0].first()?;
    let (map, own) = (&graph.nodes[reader].op, shapes.shapes[value].as_deref());
    let role = map.input_role(position);
    let is_alone = readers[value.0].iter().all(|it| it.0 == reader && map.input_role(it.1) == role);

    let is_last = |axis: i64| axis == -1 || own.is_some_and(|shape| axis + 1 == shape.len() as i64);
    let kept = |shape: &[Expr]| shape.len() - usize::from(role != Role::Row);
    let grows = own.zip(shapes.frames[reader].as_ref()).is_some_and(|(own, frame)| {
        own.len() != frame.domain.len() || own[..kept(own)].iter().zip(&frame.domain).any(|(a, b)| a.differs(b))
    });
    let splits_columns = map.kernel().and_then(|kernel| kernel.axes()?.2.int()).is_some_and(is_last);
    let is_whole = graph.nodes[reader].results().all(|(_, role)| role == Role::Row);
    (is_alone && map.is_map() && is_whole && !map.needs_span() && !grows && (role == Role::Row || splits_columns))
        .then_some((reader, role))
}
