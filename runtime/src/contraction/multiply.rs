//! The micro-kernels: a tile of sums held in registers, some rows high and some panels wide.
//!
//! Each sum takes its terms in order whatever the tile, so the choice of tile never changes a bit.

use std::cell::Cell;
use std::marker::PhantomData;

use gearsmith_core::{Blocking, DType, Hardware};

use super::plane::Plane;
use super::routine::{Routine, with_storage};
use crate::Isa;
use crate::memory::CACHE_LINE;
use crate::simd::{LANES, Register, Simd, Storage, prefetch, prefetch_near};

/// More rows would need more addresses than there are registers for.
const MOST_ROWS: usize = 8;

/// How many elements early the right factor is asked for. It comes from the second cache, for which the CPU's own
/// guesses are too late.
const EARLY: usize = 8 * LANES;

/// The left factor, whose elements are broadcast one by one, and so need no packing.
#[derive(Clone, Copy)]
pub(super) struct Left<'a> {
    pub start: *const f32,
    /// Where each row begins.
    pub rows: &'a [isize],
    /// The count and the stride of a row's segments, and the terms of each, which are neighbours.
    pub segments: (usize, isize),
    pub terms: usize,
}

/// The right factor: for each term, a register's worth of columns in each panel. Strides count elements.
#[derive(Clone, Copy)]
pub(super) struct Panels {
    pub start: *const u8,
    pub dtype: DType,
    pub term: isize,
    pub panel: isize,
}

impl Panels {
    /// Those of a packed weight with this many terms.
    pub fn packed(start: *const u8, dtype: DType, depth: usize) -> Self {
        Self { start, dtype, term: LANES as isize, panel: (depth * LANES) as isize }
    }

    /// Those of a matrix with a row per term, and neighbouring columns.
    pub fn of(plane: Plane) -> Self {
        Self { start: plane.start, dtype: plane.dtype, term: plane.row, panel: LANES as isize }
    }

    #[inline(always)]
    pub fn at(self, term: usize, panel: usize) -> Self {
        let elements = term as isize * self.term + panel as isize * self.panel;
        Self { start: self.start.wrapping_offset(elements * self.dtype.size() as isize), ..self }
    }
}

/// `sums = left × right + addend`, in whole panels.
#[derive(Clone, Copy)]
pub(super) struct Multiply<'a> {
    pub left: Left<'a>,
    pub right: Panels,
    pub panels: usize,
    pub sums: Plane,
    /// Floats too, which may be `sums`.
    pub addend: Option<Plane>,
    /// The next right factor, which is fetched meanwhile. It is never read, so it need not be valid.
    pub ahead: Option<Panels>,
}

impl Multiply<'_> {
    /// # Safety
    /// The operands have the elements that the counts say, and the CPU supports `isa`.
    pub unsafe fn run(&self, isa: Isa) {
        let (rows, accumulators) = (self.left.rows.len(), Accumulators(Cell::new(0)));
        // SAFETY: the caller's promise.
        unsafe { accumulators.call(isa) };
        let accumulators = accumulators.0.get();
        let widest = (accumulators / rows.clamp(1, 6)).clamp(1, Blocking::MOST_PANELS);
        let widest = if widest == 4 && rows > 6 && self.panels.is_multiple_of(3) { 3 } else { widest };
        let mut panel = 0;
        while panel < self.panels && rows > 0 {
            let width = widest.min(self.panels - panel);
            // Heights differ by at most one, since a low last tile would wait on its few chains of additions.
            let count = rows.div_ceil((accumulators / width).min(MOST_ROWS));
            let (height, higher) = (rows / count, rows % count);
            for (height, tiles, row) in [(height + 1, 0..higher, 0), (height, higher..count, higher * (height + 1))] {
                if !tiles.is_empty() {
                    let column = Column { of: self, panel, row, tiles: (tiles.start, tiles.end), count };
                    // SAFETY: the tiles lie inside the operands.
                    unsafe {
                        with_storage!(self.right.dtype, T => Kernels::<T>::ALL)[height - 1][width - 1](column, isa)
                    };
                }
            }
            panel += width;
        }
    }
}

struct Accumulators(Cell<usize>);

impl Routine for Accumulators {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, _: S) {
        self.0.set(S::ACCUMULATORS);
    }
}

/// Some of the `count` tiles that lie below each other, from `row` on.
#[derive(Clone, Copy)]
struct Column<'a> {
    of: &'a Multiply<'a>,
    panel: usize,
    row: usize,
    tiles: (usize, usize),
    count: usize,
}

type Kernel = unsafe fn(Column<'_>, Isa);

struct Kernels<T>(PhantomData<T>);

impl<T: Storage> Kernels<T> {
    /// By height, then width.
    const ALL: &'static [[Kernel; Blocking::MOST_PANELS]; MOST_ROWS] = &[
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

    unsafe fn call<const ROWS: usize, const PANELS: usize>(column: Column<'_>, isa: Isa) {
        // SAFETY: the caller's promise.
        unsafe { Tiles::<T, ROWS, PANELS>(column, PhantomData).call(isa) }
    }
}

struct Tiles<'a, T, const ROWS: usize, const PANELS: usize>(Column<'a>, PhantomData<T>);

// SAFETY, throughout: a tile lies inside the operands.
impl<T: Storage, const ROWS: usize, const PANELS: usize> Routine for Tiles<'_, T, ROWS, PANELS> {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        if const { ROWS * PANELS <= S::ACCUMULATORS } {
            let (first, end) = self.0.tiles;
            for tile in first..end {
                unsafe { self.tile(simd.zero(), tile, self.0.row + (tile - first) * ROWS) };
            }
        } else {
            unreachable!("a tile is chosen to fit the registers");
        }
    }
}

impl<T: Storage, const ROWS: usize, const PANELS: usize> Tiles<'_, T, ROWS, PANELS> {
    /// The sums of the tile at row `first`. If it `STREAMS`, it asks the first cache for the right factor a few terms
    /// early, and the second for the lines from `ahead` on, `stride` bytes apart.
    #[inline(always)]
    unsafe fn sums<R: Register, const STREAMS: bool>(
        &self,
        zero: R,
        first: usize,
        (mut ahead, stride): (*const u8, isize),
    ) -> [[R; PANELS]; ROWS] {
        let Column { of, panel, .. } = self.0;
        let (Left { segments, terms, .. }, Panels { term: next, panel: apart, .. }) = (of.left, of.right);
        let mut rows = [of.left.start; ROWS];
        for (index, row) in rows.iter_mut().enumerate() {
            *row = row.wrapping_offset(unsafe { *of.left.rows.get_unchecked(first + index) });
        }
        let mut right = of.right.start.cast::<T>().wrapping_offset(panel as isize * apart);
        let mut sums = [[zero; PANELS]; ROWS];
        for segment in 0..segments.0 {
            let start = segment as isize * segments.1;
            for term in start..start + terms as isize {
                let mut factors = [zero; PANELS];
                for (index, factor) in factors.iter_mut().enumerate() {
                    let at = right.wrapping_offset(index as isize * apart);
                    *factor = unsafe { zero.load(at) };
                    if STREAMS {
                        prefetch_near(at.wrapping_add(EARLY).cast());
                    }
                }
                if STREAMS {
                    prefetch(ahead);
                    ahead = ahead.wrapping_offset(stride);
                }
                for row in 0..ROWS {
                    let factor = zero.splat(unsafe { *rows[row].offset(term) });
                    for index in 0..PANELS {
                        sums[row][index] = factor.mul_add(factors[index], sums[row][index]);
                    }
                }
                right = right.wrapping_offset(next);
            }
        }
        sums
    }

    /// A tile's share of the next factor: a panel, or if there are tiles enough and it `spreads`, a stretch of one.
    #[inline(always)]
    fn share_of(&self, ahead: Panels, tile: usize, spreads: bool) -> Option<(*const u8, isize)> {
        let Column { of, panel, count, .. } = self.0;
        let halvings = if spreads && ahead.term == LANES as isize { (count / PANELS).clamp(1, 8).ilog2() } else { 0 };
        let (terms, bytes) = (of.left.segments.0 * of.left.terms, ahead.term * ahead.dtype.size() as isize);
        let start = ahead.at((tile / PANELS * terms) >> halvings, panel + tile % PANELS).start;
        (tile < PANELS << halvings).then_some((start, bytes >> halvings))
    }

    #[inline(always)]
    unsafe fn tile<R: Register>(&self, zero: R, tile: usize, first: usize) {
        let Column { of, panel, .. } = self.0;
        let outgrows_cache = of.left.segments.0 * of.left.terms * PANELS > Hardware::CPU.local_bytes / CACHE_LINE;
        let share = match of.ahead {
            Some(ahead) => self.share_of(ahead, tile, outgrows_cache),
            None => None,
        };
        if outgrows_cache {
            // A tile this deep has time to fetch the lines that it ends in.
            for index in 0..ROWS * PANELS {
                prefetch(corner(of.sums, first + index / PANELS, panel + index % PANELS).cast());
            }
        }
        let mut sums = match share.is_some() || outgrows_cache {
            true => unsafe { self.sums::<R, true>(zero, first, share.unwrap_or((of.left.rows.as_ptr().cast(), 0))) },
            false => unsafe { self.sums::<R, false>(zero, first, (of.right.start, 0)) },
        };
        if let Some(addend) = of.addend {
            let mut from = corner(addend, first, panel);
            for row in &mut sums {
                for (index, sum) in row.iter_mut().enumerate() {
                    *sum = *sum + unsafe { zero.load(from.add(index * LANES)) };
                }
                from = from.wrapping_offset(addend.row);
            }
        }
        let (mut to, pitch) = (corner(of.sums, first, panel), of.sums.row);
        for row in &sums {
            for (index, sum) in row.iter().enumerate() {
                unsafe { sum.store(to.add(index * LANES)) };
            }
            to = to.wrapping_offset(pitch);
        }
    }
}

#[inline(always)]
fn corner(floats: Plane, row: usize, panel: usize) -> *mut f32 {
    floats.start.cast::<f32>().wrapping_offset(row as isize * floats.row).wrapping_add(panel * LANES)
}
