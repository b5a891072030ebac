//! What a notation comes to: inputs over symbols, and the values that the gears give those.

use crate::graph::Extent;
use crate::source::Text;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Shapes {
    pub inputs: Vec<ShapedInput>,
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
    pub dims: Vec<Extent>,
}

/// A dim that varies, and its bounds. A `-1` has none, with gears or without.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Symbol {
    /// Such as "x[1]"; or "batch", "height" and "width", which inputs share.
    pub name: String,
    pub min: usize,
    pub max: Option<usize>,
}

impl ShapedInput {
    /// The shape that `gear` gives this input.
    pub fn sizes(&self, gear: &[usize]) -> impl Iterator<Item = usize> {
        self.dims.iter().map(|dim| match *dim {
            Extent::Fixed(size) => size,
            Extent::Symbol(index) => gear[index],
        })
    }
}
