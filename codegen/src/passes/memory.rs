//! Where a plan will put the intermediates of an exact gear, by the rules that the runtime applies.

use gearsmith_core::{Arena, Dim, Dims, Liveness, Move, Operand, Strides, contiguous_strides};

use crate::Backend;
use crate::ir::{Entry, Expr, Op, ValueId};

pub(crate) struct Memory {
    pub arena: Arena,
    pub lifetimes: Liveness,
    /// Of each value that has a buffer of its own.
    pub bytes: Vec<usize>,
    /// Whether each node is a view that needs no copy.
    pub is_view: Vec<bool>,
}

impl Memory {
    /// `None` unless every shape is known.
    pub fn of(entry: &Entry, gear: Option<usize>, backend: Backend) -> Option<Self> {
        let (graph, inferred) = (&entry.graph, entry.infer(gear, &[]).expect("the entry was checked"));
        let shapes: Vec<Dims> =
            inferred.shapes.iter().map(|it| Expr::all_known(it.as_ref()?)).collect::<Option<_>>()?;
        let mut strides: Vec<Strides> = shapes.iter().map(|shape| contiguous_strides(shape)).collect();
        let in_epilogue = graph.in_epilogue();
        let (mut lifetimes, mut bytes) = (Liveness::new(shapes.len()), vec![0; shapes.len()]);
        let (mut is_view, turns) = (vec![false; graph.nodes.len()], entry.stream_schedule(backend).turns);

        for (index, (node, turn)) in graph.nodes.iter().zip(&turns).enumerate() {
            let (is_stored, reads) =
                (backend != Backend::Cpu || in_epilogue.get(index + 1) != Some(&true), node.reads());
            reads.iter().for_each(|value| lifetimes.read(value.0, turn));
            let operand = |(value, role): (ValueId, _)| Operand { name: "", role, shape: &shapes[value][..] };
            let sizes = Move::sizes(&node.sizes(), &Vec::from_iter(node.operands().map(operand))).ok()?;
            for &value in node.outputs.iter().filter(|&&value| !graph.is_external(value) && is_stored) {
                let dtype = graph.values[value].dtype_on(backend).unwrap_or(entry.dtypes[0]);
                if let (Op::Move(Move::View(view), _), &[source]) = (&node.op, &node.inputs[..])
                    && graph.is_view(node)
                    && let Some((offset, own)) = view.apply(&shapes[source], &strides[source], &sizes, &shapes[value])
                {
                    lifetimes.view(value.0, source.0, offset * dtype.size() as isize);
                    (strides[value], is_view[index]) = (own, true);
                } else {
                    bytes[value] = Dim::product(&shapes[value]) * dtype.size();
                    lifetimes.write(value.0, bytes[value], turn);
                }
            }
        }
        let arena = lifetimes.place(&Default::default(), entry.options.reuse_memory(), entry.options.guard_zones());
        Some(Self { arena, lifetimes, bytes, is_view })
    }
}
