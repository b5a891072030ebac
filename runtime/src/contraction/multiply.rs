//! Cuts one shallow product into register tiles, and gives each its share of what to fetch.

use gearsmith_core::{Blocking, DType, Hardware};

use super::Call;
use super::plane::Plane;
use super::tile::{self, MOST_ROWS, Tile};
use crate::memory::CACHE_LINE;
use crate::simd::{LANES, prefetch};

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
    /// The operands have the elements that the counts say, and the CPU supports the call's instruction set.
    pub unsafe fn run(&self, call: &Call<'_>) {
        // SAFETY: the CPU supports `call.isa`.
        let (rows, accumulators) = (self.left.rows.len(), unsafe { tile::accumulators(call.isa) });
        let widest = (accumulators / rows.clamp(1, 6)).clamp(1, Blocking::MOST_PANELS);
        let widest = if widest == 4 && rows > 6 && self.panels.is_multiple_of(3) { 3 } else { widest };
        let mut panel = 0;
        while panel < self.panels && rows > 0 {
            let width = widest.min(self.panels - panel);
            // SAFETY: the panels `panel..panel + width` exist, and no tile has more sums than there are accumulators.
            unsafe { self.column(call, panel, width, rows.div_ceil((accumulators / width).min(MOST_ROWS))) };
            panel += width;
        }
    }

    /// Runs `count` tiles below each other. Their heights differ by at most one, since a low last tile would wait on
    /// its few chains of additions.
    #[inline]
    unsafe fn column(&self, call: &Call<'_>, panel: usize, width: usize, count: usize) {
        let Self { left: Left { start, rows, segments, terms }, right, .. } = *self;
        let corner = |floats: Plane| (floats.start.cast::<f32>().wrapping_add(panel * LANES), floats.row);
        let mut tile = Tile {
            count: 1,
            left: start,
            rows: rows.as_ptr(),
            segments,
            terms,
            right: (right.at(0, panel).start, right.term),
            panel: right.panel,
            ahead: None,
            sums: corner(self.sums),
            addend: self.addend.map(corner).map(|(start, pitch)| (start.cast_const(), pitch)),
        };
        let (depth, kernels) = (segments.0 * terms, call.micro_kernels(right.dtype));
        let outgrows_cache = depth * width > Hardware::CPU.local_bytes / CACHE_LINE;

        // The first tiles each fetch a panel of the next factor; or if they are many and deep, a stretch of one.
        let spreads = outgrows_cache && self.ahead.is_some_and(|ahead| ahead.term == LANES as isize);
        let halvings = if spreads { (count / width).clamp(1, 8).ilog2() } else { 0 };
        let (mut index, mut stretch, mut own) = (0, 0, 0);
        let (low, higher) = (rows.len() / count, rows.len() % count);
        while index < count {
            let (height, alike) = if index < higher { (low + 1, higher - index) } else { (low, count - index) };
            tile.ahead = match self.ahead.filter(|_| stretch < 1 << halvings) {
                Some(ahead) => {
                    let bytes = ahead.term * ahead.dtype.size() as isize;
                    Some((ahead.at((stretch * depth) >> halvings, panel + own).start, bytes >> halvings))
                }
                None => outgrows_cache.then_some((rows.as_ptr().cast(), 0)),
            };
            tile.count = if tile.ahead.is_some() { 1 } else { alike };
            (stretch, own) = if own + 1 < width { (stretch, own + 1) } else { (stretch + 1, 0) };
            // A deep tile has time to fetch the lines that it ends in.
            for row in 0..if outgrows_cache { height as isize } else { 0 } {
                let first = tile.sums.0.wrapping_offset(row * tile.sums.1);
                (0..width).for_each(|panel| prefetch(first.wrapping_add(panel * LANES).cast()));
            }

            // SAFETY: the tile lies inside the operands, and fits the registers.
            unsafe { kernels.get(height, width)(&tile, call.isa) };
            let done = (height * tile.count) as isize;
            (index, tile.rows) = (index + tile.count, tile.rows.wrapping_offset(done));
            tile.sums.0 = tile.sums.0.wrapping_offset(done * tile.sums.1);
            tile.addend = tile.addend.map(|(start, pitch)| (start.wrapping_offset(done * pitch), pitch));
        }
    }
}
