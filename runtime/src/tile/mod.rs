//! The tile form: an ordinary Rust function over some rows, for what the row form cannot say.

#[doc(hidden)]
mod call;
mod data;
mod floats;

use std::ops::Range;

use crate::Isa;
pub use call::{
    ByDebug, ByRows, Operands, Shown, TileCall, TileFunction, TileKernel, TilePart, Tiler, count_tiles, run_tiles,
};
pub use data::{RowsPerTile, TilingData, TilingField, sized};
pub use floats::{Floats, InstructionSet, Mask};

/// The piece of work that one call of a tile function has. `D` is the kernel's tiling struct. A function that computes
/// with [`Floats`] names its [`InstructionSet`] as `S`.
#[derive(Clone, Debug)]
pub struct Tile<'a, D, S = ()> {
    tiling: &'a D,
    rows: Range<usize>,
    aligned: bool,
    isa: Isa,
    simd: S,
}

impl<'a, D, S> Tile<'a, D, S> {
    #[doc(hidden)]
    #[inline(always)]
    pub fn without_vectors(self) -> Tile<'a, D> {
        Tile { tiling: self.tiling, rows: self.rows, aligned: self.aligned, isa: self.isa, simd: () }
    }

    /// The tiling of this shape. For an exact gear it is a constant, and the optimiser sees its fields as such.
    #[inline(always)]
    pub fn tiling(&self) -> &'a D {
        self.tiling
    }

    /// Which rows of the whole this tile has. The slices that the function gets begin at the first of them.
    #[inline(always)]
    pub fn rows(&self) -> Range<usize> {
        self.rows.clone()
    }

    /// Whether every row of every operand starts on a multiple of 16 bytes. A constant in each instance.
    #[inline(always)]
    pub fn is_aligned(&self) -> bool {
        self.aligned
    }

    /// The instruction set that this instance is compiled for.
    #[inline(always)]
    pub fn isa(&self) -> Isa {
        self.isa
    }
}
