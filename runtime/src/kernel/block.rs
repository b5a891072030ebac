//! What a kernel is called with.

use gearsmith_core::{DType, limits};

use super::Shared;
use crate::simd::{Isa, LANES};

/// One operand of a [`Block`]. Strides count elements.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub(crate) start: *mut u8,
    pub(crate) row: isize,
    pub(crate) element: isize,
    pub(crate) dtype: DType,
    /// Whether the formula reads it as a part or a broadcast, so that narrow rows must be packed first.
    pub(crate) packed: bool,
}

impl Slot {
    pub(crate) const UNUSED: Self =
        Self { start: std::ptr::null_mut(), row: 0, element: 0, dtype: DType::F32, packed: false };

    #[inline(always)]
    pub(crate) fn at<T>(&self, offset: isize) -> *mut T {
        self.start.cast::<T>().wrapping_offset(offset)
    }
}

/// An operand of the next batch, which a pass asks the cache for while it works on this one. Strides count bytes.
///
/// Without this, the first pass would only wait for its input and the last only for its output, and the memory would
/// stand idle in between. The addresses are never read, so they need not be valid.
#[derive(Clone, Copy, Debug)]
pub struct Ahead {
    pub(crate) start: *const u8,
    pub(crate) row: isize,
    pub(crate) element: isize,
    /// Whether the first cache has room for it.
    pub(crate) fits: bool,
}

impl Ahead {
    /// A block has the first output, then the first two inputs that move from row to row.
    pub(crate) const COUNT: usize = 3;

    /// Where there is nothing to fetch, a pass asks for one line over and over.
    pub(crate) const NOTHING: Self = Self { start: &0, row: 0, element: 0, fits: false };
}

/// `rows` rows of `width` elements, in every operand.
///
/// The executor makes blocks, and vouches that each element is in bounds, that no other thread writes it, and that
/// the strides are those that the schedule needs: 1 along the lanes, or 0 for an operand read as a broadcast.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub(crate) operands: [Slot; limits::OPERANDS],
    pub(crate) ahead: [Ahead; Ahead::COUNT],
    /// The first output.
    pub(crate) output: usize,
    pub(crate) scalars: [f32; limits::ATTRIBUTES],
    pub(crate) rows: usize,
    pub(crate) width: usize,
    /// The length of a whole row, of which `width` may be a tile.
    pub(crate) length: usize,
    pub(crate) batch: usize,
    pub(crate) isa: Isa,
    /// For a tiled schedule, the pass to run. One past the last stores the per-row outputs.
    pub(crate) pass: usize,
    /// For a tiled schedule, `rows` values per reduction: the results of earlier passes, to read.
    pub(crate) totals: *const f32,
    /// Likewise, the partial results of this pass over this tile, to write. For `Rows`, the sums across rows.
    pub(crate) partials: *mut f32,
    /// For a formula with a [`Span`](super::Span): what it shares with the executor, and the number of the first row.
    pub(crate) shared: *const Shared,
    pub(crate) first_row: usize,
}

// SAFETY: it is only addresses. Whoever calls a kernel with it vouches for them.
unsafe impl Send for Block {}
unsafe impl Sync for Block {}

impl Block {
    pub(crate) const EMPTY: Self = Self {
        operands: [Slot::UNUSED; limits::OPERANDS],
        ahead: [Ahead::NOTHING; Ahead::COUNT],
        output: 0,
        scalars: [0.0; limits::ATTRIBUTES],
        rows: 0,
        width: 0,
        length: 0,
        batch: LANES,
        isa: Isa::Portable,
        pass: 0,
        totals: std::ptr::null(),
        partials: std::ptr::null_mut(),
        shared: std::ptr::null(),
        first_row: 0,
    };
}
