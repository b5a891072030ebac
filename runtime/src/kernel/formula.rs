//! The interface between generated code and the loops.

use super::Span;
use crate::simd::{Fold, Storage, Vector};

/// The math of a kernel, cut into passes at its reductions.
///
/// The first `INPUTS` operands are read, and `VALUES` per-row values travel between the passes.
pub trait Formula<const INPUTS: usize, const VALUES: usize> {
    /// Intermediate rows that it keeps.
    const KEPT: usize = 0;
    /// Whether a pass has a reduction. A block for any other formula may have only a stretch of each row.
    const REDUCES: bool = false;
    /// Whether its passes use a [`Span`] in a way that takes only one register.
    const BY_REGISTER: bool = false;

    /// Computes the per-row values that need no reduction.
    #[inline(always)]
    fn start<R: PerRow>(_row: &mut R) {}

    /// Names each pass to the driver, in order.
    fn passes(driver: &mut impl Driver);

    /// Stores the per-row outputs.
    #[inline(always)]
    fn finish<R: PerRow>(_row: &mut R) {}
}

/// Pass number `INDEX` over a row, which feeds `N` reductions.
pub trait Pass<const INDEX: usize, const N: usize> {
    /// The reductions.
    const FOLDS: [Fold; N];
    /// The per-row values that [`Pass::element`] reads.
    const READS: &[usize] = &[];

    /// Which operands of the next batch it fetches: 0 is the output, and 1 and 2 are inputs.
    const FETCHES: &[usize] = &[];

    /// Whether it reads kept rows, which lie in whole registers.
    const USES_KEPT: bool = false;

    /// Handles some elements, and returns what they add to each reduction.
    fn element<L: Lanes>(at: &mut L) -> [L::V; N];

    /// Computes the per-row values that follow from the reductions.
    #[inline(always)]
    fn row<R: PerRow>(_row: &mut R, _totals: [R::V; N]) {}
}

/// Runs passes.
pub trait Driver {
    fn pass<P: Pass<INDEX, N>, const INDEX: usize, const N: usize>(&mut self);
}

/// Some elements, one to a lane.
pub trait Lanes {
    type V: Vector;

    fn constant(&self, value: f32) -> Self::V;
    /// A per-row value, in the lanes of that row.
    fn value(&self, index: usize) -> Self::V;
    /// Reads an operand that has the shape of the frame.
    fn load<T: Storage>(&self, operand: usize) -> Self::V;
    /// Reads one part of a split row.
    fn load_part<T: Storage>(&self, operand: usize) -> Self::V;
    /// Reads an operand that may be broadcast.
    fn load_broadcast<T: Storage>(&self, operand: usize) -> Self::V;
    fn store<T: Storage>(&mut self, operand: usize, value: Self::V);
    /// Sets an intermediate aside for a later pass.
    fn keep(&mut self, slot: usize, value: Self::V);
    fn kept(&self, slot: usize) -> Self::V;
    /// Where these elements lie.
    fn span(&self) -> Span<'_>;
}

/// Some rows, one to a lane.
pub trait PerRow {
    type V: Vector;

    fn constant(&self, value: f32) -> Self::V;
    /// A scalar argument of the call.
    fn scalar(&self, index: usize) -> Self::V;
    /// The number of elements in a row.
    fn length(&self) -> Self::V;
    fn value(&self, index: usize) -> Self::V;
    fn set(&mut self, index: usize, value: Self::V);
    fn load<T: Storage>(&self, operand: usize) -> Self::V;
    fn store<T: Storage>(&mut self, operand: usize, value: Self::V);
    /// Where these rows lie.
    fn span(&self) -> Span<'_>;
}
