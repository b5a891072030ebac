//! Where a plan will put the intermediates of an exact gear, by the rules that the runtime applies.

use gearsmith_core::{Dim, Dims, Lifetimes, Move, Operand, Placement, Role, Strides, contiguous_strides};

use super::{Entry, Expr, Inferred};
use crate::Backend;
use crate::language::Form;

pub(crate) struct Memory {
    pub placement: Placement,
    pub lifetimes: Lifetimes,
    /// Of each value that has a buffer of its own.
    pub bytes: Vec<usize>,
    /// Whether each node is a view that needs no copy.
    pub is_view: Vec<bool>,
}

impl Memory {
    /// `None` unless every shape is known.
    pub fn of(entry: &Entry, inferred: &Inferred, backend: Backend) -> Option<Self> {
        let known = |shape: &Option<Dims<Expr>>| shape.as_ref()?.iter().map(Expr::known).collect::<Option<Dims>>();
        let shapes: Vec<Dims> = inferred.shapes.iter().map(known).collect::<Option<_>>()?;
        let mut strides: Vec<Strides> = shapes.iter().map(|shape| contiguous_strides(shape)).collect();
        let is_intermediate =
            |value: usize| value >= entry.inputs + entry.outputs && entry.values[value].weight.is_none();
        let (mut lifetimes, mut bytes) = (Lifetimes::new(shapes.len()), vec![0; shapes.len()]);
        let (mut is_view, turns) = (vec![false; entry.nodes.len()], entry.timetable(backend).turns);

        for (index, (node, turn)) in entry.nodes.iter().zip(&turns).enumerate() {
            let is_stored = turns.get(index + 1).is_none_or(|next| next.lead != turn.lead);
            let reads: Vec<usize> = node.inputs.iter().flatten().copied().collect();
            reads.iter().for_each(|&value| lifetimes.read(value, turn));
            for &value in node.outputs.iter().flatten().filter(|&&value| is_intermediate(value) && is_stored) {
                let dtype = entry.values[value].dtype_on(backend).unwrap_or(entry.dtypes[0]);
                if let Form::Move(Move::View(view), sizes) = &node.operator.form
                    && is_intermediate(reads[0])
                    && entry.values[reads[0]].dtype == Some(dtype)
                    && let operands = Vec::from_iter(reads.iter().map(|&read| Operand {
                        name: "",
                        role: Role::Row,
                        shape: &shapes[read][..],
                    }))
                    && let Some((offset, own)) = view.apply(
                        &shapes[reads[0]],
                        &strides[reads[0]],
                        &Move::sizes(sizes, &operands).ok()?,
                        &shapes[value],
                    )
                {
                    lifetimes.view(value, reads[0], offset * dtype.size() as isize);
                    (strides[value], is_view[index]) = (own, true);
                } else {
                    bytes[value] = Dim::product(&shapes[value]) * dtype.size();
                    lifetimes.write(value, bytes[value], turn);
                }
            }
        }
        let placement = lifetimes.place(entry.options.reuse_memory(), entry.options.guard_zones());
        Some(Self { placement, lifetimes, bytes, is_view })
    }
}
