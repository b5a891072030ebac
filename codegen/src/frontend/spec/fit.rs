//! What an entry that is a node of a graph needs of the shapes there.
//!
//! A move has counted its axes at one rank. A model has also folded its fixed dims, and relies on the bounds of the others.

use std::collections::HashMap;

use gearsmith_core::moves::Condition;
use gearsmith_core::{Dim, DimOp, Move};

use super::moves;
use crate::ir::{Entry, Expr, Inferred, Measure, Op, Range, ValueId};

/// A check for each plan to make, of the entry's input with this number.
pub(super) struct Requirement {
    pub input: usize,
    pub op: Op,
    pub measures: Vec<Measure>,
}

/// Those that the build cannot prove, if the entry reads these values. `ranges` are those of the graph's symbols.
pub(super) fn requirements(
    entry: &Entry,
    reads: &[Option<ValueId>],
    Inferred { shapes, .. }: &Inferred,
    ranges: &[Range],
) -> Vec<Requirement> {
    let (is_model, hull) = (is_model(entry), entry.hull());
    let (mut all, mut first_of) = (Vec::new(), HashMap::new());
    for (input, (own, &read)) in entry.graph.inputs().iter().zip(reads).enumerate() {
        let Some((declared, value)) = own.declared_shape().zip(read) else { continue };
        let mut require = |condition, sizes: [Expr; 2], measures| {
            all.push(Requirement { input, op: Op::Move(Move::Require(condition), sizes.into()), measures });
        };
        let (rank, measure) = (declared.len(), |symbol, value, from_end| Measure { symbol, value, from_end });
        let given = shapes[value].as_ref().filter(|given| given.len() == rank);
        if given.is_none() {
            require(Condition::Rank, [rank; 2].map(Expr::constant), vec![measure(usize::MAX, value, 1)]);
        }
        for (axis, dim) in declared.iter().enumerate().filter(|_| is_model) {
            let (known, own) = (given.map(|given| &given[axis]), measure(0, value, rank - axis));
            let [size, other] = [0, 1].map(|symbol| Expr::symbol(symbol, "length"));
            if let Some(&(first, its)) = dim.as_symbol().and_then(|symbol| first_of.get(&symbol)) {
                if known.is_none() || known != its {
                    require(Condition::Declared, [size, other], vec![own, Measure { symbol: 1, ..first }]);
                }
                continue;
            }
            first_of.extend(dim.as_symbol().map(|symbol| (symbol, (own, known))));
            let ((least, most), may_be) = (dim.range(&hull), known.map_or((0, usize::MAX), |it| it.range(ranges)));
            if may_be.0 < least || may_be.1 > most {
                let raised = size.apply(DimOp::Max, &Expr::constant(least));
                let nearest = if most < usize::MAX { raised.apply(DimOp::Min, &Expr::constant(most)) } else { raised };
                require(Condition::Declared, [size, nearest], vec![own]);
            }
        }
    }
    all
}

pub(super) fn depends_on_shapes(entry: &Entry) -> bool {
    is_model(entry) || entry.graph.nodes.iter().any(moves::is_one)
}

/// Or has one as a node, even one that has been folded to a copy of an input.
fn is_model(entry: &Entry) -> bool {
    entry.graph.nodes.iter().any(|node| node.origin.is_some())
}
