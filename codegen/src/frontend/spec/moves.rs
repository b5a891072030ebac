//! The nodes of a graph that move elements: `reshape`, `transpose`, `slice` and `concat`.

use gearsmith_core::moves::Rearrangement;
use gearsmith_core::{Dim, DimOp, Move, limits};

use super::fixed::Fixed;
use crate::document::Kind;
use crate::ir::{Expr, Graph, Measure, Node, Op, Symbol, ValueId};
use crate::source::Place;

pub(super) const KINDS: [&str; 4] = ["reshape", "transpose", "slice", "concat"];

/// Whether a node is one of these, and neither a model's nor a kernel of the same name.
pub(super) fn is_one(node: &Node) -> bool {
    node.origin.is_none() && KINDS.contains(&&*node.kind) && node.op.kernel().is_none()
}

/// Such a node while it is read. Its sizes are in terms of the dims of values, so they hold wherever it is inlined at
/// the same rank.
pub(super) struct Mover<'a> {
    pub attrs: Fixed<'a>,
    pub graph: &'a Graph,
    pub symbols: &'a [Symbol],
    pub inputs: Vec<ValueId>,
    /// The rank of the first input.
    pub rank: usize,
    pub place: &'a Place,
    pub measures: Vec<Measure>,
}

impl Mover<'_> {
    /// The node, as yet without an output. `None` comes with an error.
    pub fn node(mut self, kind: &str) -> Option<Node> {
        let (own, sizes) = match kind {
            "reshape" => (Move::View(Rearrangement::Reshape), self.new_shape()?),
            "transpose" => (Move::View(self.permutation()?), Vec::new()),
            "slice" => self.slice()?,
            _ => (Move::Concat { axis: self.axis()?, parts: self.inputs.len() }, Vec::new()),
        };
        self.attrs.refuse_rest(kind)?;
        Some(Node { measures: self.measures, ..Node::new(Op::Move(own, sizes), self.inputs, Vec::new(), self.place) })
    }

    fn refuse<T>(&mut self, place: Option<Place>, message: String, help: &str) -> Option<T> {
        self.attrs.diagnostics.error(place.as_ref().unwrap_or(self.place), message).help(help);
        None
    }

    fn measured(&mut self, value: ValueId, from_end: usize) -> Expr {
        self.measures.push(Measure { symbol: self.measures.len(), value, from_end });
        Expr::symbol(self.measures.len() - 1, "length")
    }

    fn dim(&mut self, axis: usize) -> Expr {
        self.measured(self.inputs[0], self.rank - axis)
    }

    /// One that is negative counts from the end.
    fn within_rank(&self, axis: i128) -> Option<usize> {
        usize::try_from(if axis < 0 { axis + self.rank as i128 } else { axis }).ok().filter(|&axis| axis < self.rank)
    }

    fn axis(&mut self) -> Option<usize> {
        let (place, axis) = (self.attrs.place_of("dim"), self.attrs.axis("dim").unwrap_or(-1));
        let message = format!("`dim` is {axis}, but the input has {} dims", self.rank);
        self.within_rank(axis as i128).or_else(|| self.refuse(place, message, "the first is 0, and the last -1"))
    }

    fn new_shape(&mut self) -> Option<Vec<Expr>> {
        const HELP: &str =
            "a dim is a size, the name of an input's dim, 0 to keep that of `x`, or once -1 for the rest";
        let Some(written) = self.attrs.take(&["shape"]) else {
            return self.refuse(None, "`reshape` needs a value for `shape`".into(), HELP);
        };
        let (mut shape, mut rest) = (Vec::new(), None);
        for (axis, item) in written.items().iter().enumerate() {
            let dim = match &item.kind {
                Kind::Int(0) if axis < self.rank => Some(self.dim(axis)),
                Kind::Int(-1) if rest.replace(axis).is_none() => Some(Expr::constant(1)),
                &Kind::Int(size @ 1..) => usize::try_from(size).ok().map(Expr::constant),
                Kind::Text(name) => self.named(name.trim()),
                _ => None,
            };
            shape.push(
                dim.or_else(|| self.refuse(Some(item.place.clone()), "cannot tell the size of this dim".into(), HELP))?,
            );
        }
        if let Some(axis) = rest {
            // A dim that is kept cancels, even if it is 0.
            let is_kept = |axis: usize| written.items().get(axis).is_some_and(|item| matches!(item.kind, Kind::Int(0)));
            let old = Vec::from_iter((0..self.rank).filter(|&axis| !is_kept(axis)).map(|axis| self.dim(axis)));
            let others =
                Vec::from_iter((0..shape.len()).filter(|&axis| !is_kept(axis)).map(|axis| shape[axis].clone()));
            shape[axis] = Expr::product(&old).apply(DimOp::Div, &Expr::product(&others));
        }
        Some(shape)
    }

    fn named(&mut self, name: &str) -> Option<Expr> {
        let symbol = self.symbols.iter().position(|symbol| symbol.name == name)?;
        let (input, from_end) =
            self.graph.inputs().iter().enumerate().filter(|(_, it)| !it.optional).find_map(|(input, value)| {
                Some((input, value.declared_shape()?.iter().rev().position(|dim| dim.as_symbol() == Some(symbol))?))
            })?;
        Some(self.measured(ValueId(input), from_end + 1))
    }

    fn permutation(&mut self) -> Option<Rearrangement> {
        let (written, mut order) =
            (self.attrs.take(&["perm", "dims"]), std::array::from_fn::<u8, { limits::RANK }, _>(|axis| axis as u8));
        let axis =
            |item: &crate::document::Value| if let Kind::Int(axis) = item.kind { self.within_rank(axis) } else { None };
        let axes: Option<Vec<usize>> = written.as_ref().and_then(|list| list.items().iter().map(axis).collect());
        let is_whole = |axes: &Vec<usize>| axes.len() == self.rank && (0..self.rank).all(|axis| axes.contains(&axis));
        let Some(axes) = axes.filter(is_whole) else {
            let message = format!("`perm` must list each of the input's {} dims once", self.rank);
            return self.refuse(
                written.map(|list| list.place),
                message,
                "`perm = [0, 2, 1]` swaps the last two of three",
            );
        };
        order.iter_mut().zip(axes).for_each(|(own, axis)| *own = axis as u8);
        Some(Rearrangement::Permute(order))
    }

    /// As Python's `x[start:end:step]`.
    fn slice(&mut self) -> Option<(Move, Vec<Expr>)> {
        let (axis, [step]) = (self.axis()?, self.attrs.sizes(&["step"], 1).unwrap_or([1]));
        let length = self.dim(axis);
        let place =
            |at: isize| length.apply(if at < 0 { DimOp::Sub } else { DimOp::Min }, &Expr::constant(at.unsigned_abs()));
        let (start, end) = (
            self.attrs.axis("start").map_or(Expr::default(), place),
            self.attrs.axis("end").map_or(length.clone(), place),
        );
        let count = end
            .apply(DimOp::Sub, &start)
            .apply(DimOp::Add, &Expr::constant(step - 1))
            .apply(DimOp::Div, &Expr::constant(step));
        Some((Move::View(Rearrangement::Slice { axis, step: step as isize }), vec![start, count]))
    }
}
