//! The micro-kernels: a tile of sums held in registers, some rows high and some panels wide.
//!
//! Each sum takes its terms in order whatever the tile, so the choice of tile never changes a bit. There are many
//! of these functions, so all that need not be in them is in `multiply`, and their
//! loops are such as give the compiler the least to remove.

use std::cell::Cell;
use std::marker::PhantomData;

use gearsmith_core::Blocking;

use super::loop_alignment;
use crate::Isa;
use crate::kernel::SimdFn;
use crate::simd::{LANES, Register, Simd, Storage, prefetch, prefetch_near};

/// More rows would need more addresses than there are registers for.
pub(super) const MOST_ROWS: usize = 8;

/// How many elements early the right factor is asked for. It comes from the second cache, for which the CPU's own
/// guesses are too late.
const EARLY: usize = 8 * LANES;

/// A loop around the innermost one over `k`: how often it runs, and how many elements it advances.
#[derive(Clone, Copy)]
pub(super) struct Loop {
    pub count: usize,
    pub stride: isize,
}

impl Loop {
    pub const ONCE: Self = Self { count: 1, stride: 0 };
}

/// An address, and the elements from one row, or from one step of `k`, to the next.
#[derive(Clone, Copy)]
pub(super) struct Strided<P> {
    pub start: P,
    pub stride: isize,
}

macro_rules! strided {
    ($($mutability:tt),*) => {$(
        impl<T> Strided<*$mutability T> {
            /// From this row or step on.
            #[inline(always)]
            pub fn at(self, index: isize) -> Self {
                Self { start: self.start.wrapping_offset(index.wrapping_mul(self.stride)), ..self }
            }
        }
    )*};
}
strided!(const, mut);

/// `sums = left × right + addend`, over `segments.count * k` steps.
pub(super) struct Tile {
    /// How many such tiles lie below each other.
    pub count: usize,
    pub left: *const f32,
    /// Where in `left` each row begins.
    pub rows: *const isize,
    pub segments: Loop,
    pub k: usize,
    pub right: Strided<*const u8>,
    pub panel_stride: isize,
    /// With this the tile streams: it asks the first cache for `right` a few steps early, and the second for a line
    /// of this with each step. The stride counts bytes.
    pub prefetch: Option<Strided<*const u8>>,
    pub sums: Strided<*mut f32>,
    pub addend: Option<Strided<*const f32>>,
}

/// # Safety
/// The tile's addresses are valid for its counts, and the CPU supports the instruction set.
pub(super) type Kernel = unsafe fn(&Tile, Isa);

/// The kernels for a right factor of one dtype, by the rows and the panels of their tile.
pub struct MicroKernels([[Kernel; Blocking::MOST_PANELS]; MOST_ROWS]);

pub(super) const F32_KERNELS: MicroKernels = MicroKernels::of::<f32>();

impl MicroKernels {
    pub(super) const fn of<T: Storage>() -> Self {
        Self(Kernels::<T>::ALL)
    }

    /// The tile has no more registers than [`accumulators`].
    #[inline]
    pub(super) fn get(&self, rows: usize, panels: usize) -> Kernel {
        self.0[rows - 1][panels - 1]
    }
}

/// # Safety
/// The CPU supports the instruction set.
#[inline]
pub(super) unsafe fn accumulators(isa: Isa) -> usize {
    struct Ask(Cell<usize>);

    impl SimdFn for Ask {
        #[inline(always)]
        unsafe fn run<S: Simd>(&self, _: S) {
            self.0.set(S::ACCUMULATORS);
        }
    }

    let ask = Ask(Cell::new(0));
    // SAFETY: the CPU supports `isa`, and `Ask` uses no pointer.
    unsafe { ask.call(isa) };
    ask.0.get()
}

struct Kernels<T>(PhantomData<T>);

impl<T: Storage> Kernels<T> {
    const ALL: [[Kernel; Blocking::MOST_PANELS]; MOST_ROWS] = [
        Self::of::<1>(),
        Self::of::<2>(),
        Self::of::<3>(),
        Self::of::<4>(),
        Self::of::<5>(),
        Self::of::<6>(),
        Self::of::<7>(),
        Self::of::<8>(),
    ];

    const fn of<const ROWS: usize>() -> [Kernel; Blocking::MOST_PANELS] {
        [Self::call::<ROWS, 1>, Self::call::<ROWS, 2>, Self::call::<ROWS, 3>, Self::call::<ROWS, 4>]
    }

    unsafe fn call<const ROWS: usize, const PANELS: usize>(tile: &Tile, isa: Isa) {
        // SAFETY: a `Kernel` is called with a valid tile, on a CPU that supports `isa`.
        unsafe { Shaped::<T, ROWS, PANELS>(tile, PhantomData).call(isa) }
    }
}

struct Shaped<'a, T, const ROWS: usize, const PANELS: usize>(&'a Tile, PhantomData<T>);

/// Runs `$body` with each `$index` below `$count`.
macro_rules! each {
    ($index:ident < $count:expr, $body:expr) => {{
        let mut $index = 0usize;
        while $index < $count {
            $body;
            $index = $index.wrapping_add(1);
        }
    }};
}
pub(crate) use each;

// SAFETY, throughout: the tile's addresses are valid for its counts, as `Kernel` requires.
impl<T: Storage, const ROWS: usize, const PANELS: usize> SimdFn for Shaped<'_, T, ROWS, PANELS> {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        if const { ROWS * PANELS <= S::ACCUMULATORS } {
            unsafe { Self::tile(self.0, simd.zero()) }
        } else {
            unreachable!("a tile is chosen to fit the registers");
        }
    }
}

impl<T: Storage, const ROWS: usize, const PANELS: usize> Shaped<'_, T, ROWS, PANELS> {
    #[inline(always)]
    unsafe fn tile<R: Register>(tile: &Tile, zero: R) {
        let Tile { mut rows, sums: Strided { start: mut to, stride: pitch }, mut addend, .. } = *tile;
        each!(_tile < tile.count, {
            // Only a factor of `f32` is ever small enough, and used often enough, to repay a loop that does not stream.
            let mut sums = if const { T::IS_F32 } && tile.prefetch.is_none() {
                unsafe { Self::sums::<R, false>(tile, rows, zero) }
            } else {
                unsafe { Self::sums::<R, true>(tile, rows, zero) }
            };
            if let Some(Strided { start: from, stride: pitch }) = &mut addend {
                each!(row < ROWS, {
                    each!(panel < PANELS, {
                        let term = unsafe { zero.load(from.wrapping_add(panel.wrapping_mul(LANES))) };
                        sums[row][panel] = sums[row][panel] + term;
                    });
                    *from = from.wrapping_offset(*pitch);
                });
            }
            each!(row < ROWS, {
                each!(panel < PANELS, unsafe { sums[row][panel].store(to.wrapping_add(panel.wrapping_mul(LANES))) });
                to = to.wrapping_offset(pitch);
            });
            rows = rows.wrapping_add(ROWS);
        });
    }

    #[inline(always)]
    unsafe fn sums<R: Register, const STREAMS: bool>(
        tile: &Tile,
        offsets: *const isize,
        zero: R,
    ) -> [[R; PANELS]; ROWS] {
        let Tile { segments, k, right: Strided { start, stride: next }, panel_stride, .. } = *tile;
        let Strided { start: mut ahead, stride } = tile.prefetch.unwrap_or(Strided { start, stride: 0 });
        let mut right = start.cast::<T>();
        let (mut rows, mut sums) = ([tile.left; ROWS], [[zero; PANELS]; ROWS]);
        each!(row < ROWS, rows[row] = tile.left.wrapping_offset(unsafe { offsets.wrapping_add(row).read() }));
        if k == 0 {
            return sums;
        }
        each!(segment < segments.count, {
            let mut term = (segment as isize).wrapping_mul(segments.stride);
            let end = term.wrapping_add_unsigned(k);
            loop_alignment::align(&mut term);
            loop {
                let mut factors = [zero; PANELS];
                each!(panel < PANELS, {
                    let at = right.wrapping_offset((panel as isize).wrapping_mul(panel_stride));
                    factors[panel] = unsafe { zero.load(at) };
                    if STREAMS {
                        prefetch_near(at.wrapping_add(EARLY).cast());
                    }
                });
                if STREAMS {
                    prefetch(ahead);
                    ahead = ahead.wrapping_offset(stride);
                }
                each!(row < ROWS, {
                    let factor = zero.splat(unsafe { rows[row].wrapping_offset(term).read() });
                    each!(panel < PANELS, sums[row][panel] = factor.mul_add(factors[panel], sums[row][panel]));
                });
                (term, right) = (term.wrapping_add(1), right.wrapping_offset(next));
                loop_alignment::hide(&mut term);
                if term == end {
                    break;
                }
            }
        });
        sums
    }
}
