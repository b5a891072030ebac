//! What a notation comes to: inputs over symbols, and the values that the gears give those.

use crate::ir::{Expr, Symbol};
use crate::source::Text;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Shapes {
    pub inputs: Vec<ShapedInput>,
    /// Such as "x[1]"; or "batch", "height" and "width", which inputs share. A `-1` has no bounds, with gears or without.
    pub symbols: Vec<Symbol>,
    /// One value per symbol, in written order. Ranges and open dims have no gears; a static shape has one, empty.
    pub gears: Vec<Vec<usize>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ShapedInput {
    /// "0", "1" and so on where none was written.
    pub name: Text,
    /// Whether it was nameless, and so binds by position.
    pub positional: bool,
    pub dims: Vec<Expr>,
}

impl ShapedInput {
    /// The shape that `gear` gives this input. A symbol after those that it binds takes its bound.
    pub fn sizes(&self, gear: &[usize], symbols: &[Symbol]) -> Vec<usize> {
        let ranges = gear.iter().map(|&size| (size, size)).chain(symbols.iter().skip(gear.len()).map(|it| it.bounds));
        let ranges = Vec::from_iter(ranges);
        self.dims.iter().map(|dim| dim.range(&ranges).1).collect()
    }
}
