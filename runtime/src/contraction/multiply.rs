//! Cuts one shallow product into register tiles, and gives each its share of what to fetch.

use gearsmith_core::{Blocking, DType, Hardware};

use super::ContractionCall;
use super::plane::Plane;
use super::tile::{self, Loop, MOST_ROWS, Strided, Tile};
use crate::memory::CACHE_LINE;
use crate::simd::{LANES, prefetch};

/// The left factor, whose elements are broadcast one by one, and so need no packing.
#[derive(Clone, Copy)]
pub(super) struct Left<'a> {
    pub start: *const f32,
    /// Where each row begins.
    pub rows: &'a [isize],
    /// A row is in segments of `k` neighbouring elements, as the lines of a convolution's window are.
    pub segments: Loop,
    pub k: usize,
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
    pub prefetch: Option<Panels>,
}

impl Multiply<'_> {
    /// # Safety
    /// The operands have the elements that the counts say, and the CPU supports the call's instruction set.
    pub unsafe fn run(&self, call: &ContractionCall<'_>) {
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
    unsafe fn column(&self, call: &ContractionCall<'_>, panel: usize, width: usize, count: usize) {
        let Self { left: Left { start, rows, segments, k }, right, .. } = *self;
        let corner = |floats: Plane| floats.start.cast::<f32>().wrapping_add(panel * LANES);
        let mut tile = Tile {
            count: 1,
            left: start,
            rows: rows.as_ptr(),
            segments,
            k,
            right: Strided { start: right.at(0, panel).start, stride: right.term },
            panel_stride: right.panel,
            prefetch: None,
            sums: Strided { start: corner(self.sums), stride: self.sums.row },
            addend: self.addend.map(|addend| Strided { start: corner(addend).cast_const(), stride: addend.row }),
        };
        let (depth, kernels) = (segments.count * k, call.micro_kernels(right.dtype));
        let outgrows_cache = depth * width > Hardware::CPU.local_bytes / CACHE_LINE;

        // The first tiles each fetch a panel of the next factor; or if they are many and deep, a stretch of one.
        let spreads = outgrows_cache && self.prefetch.is_some_and(|ahead| ahead.term == LANES as isize);
        let halvings = if spreads { (count / width).clamp(1, 8).ilog2() } else { 0 };
        let (mut index, mut stretch, mut own) = (0, 0, 0);
        let (low, higher) = (rows.len() / count, rows.len() % count);
        while index < count {
            let (height, alike) = if index < higher { (low + 1, higher - index) } else { (low, count - index) };
            tile.prefetch = match self.prefetch.filter(|_| stretch < 1 << halvings) {
                Some(ahead) => {
                    let bytes = ahead.term * ahead.dtype.size() as isize;
                    let start = ahead.at((stretch * depth) >> halvings, panel + own).start;
                    Some(Strided { start, stride: bytes >> halvings })
                }
                None => outgrows_cache.then_some(Strided { start: rows.as_ptr().cast(), stride: 0 }),
            };
            tile.count = if tile.prefetch.is_some() { 1 } else { alike };
            (stretch, own) = if own + 1 < width { (stretch, own + 1) } else { (stretch + 1, 0) };
            // A deep tile has time to fetch the lines that it ends in.
            for row in 0..if outgrows_cache { height as isize } else { 0 } {
                let first = tile.sums.start.wrapping_offset(row * tile.sums.stride);
                (0..width).for_each(|panel| prefetch(first.wrapping_add(panel * LANES).cast()));
            }

            // SAFETY: the tile lies inside the operands, and fits the registers.
            unsafe { kernels.get(height, width)(&tile, call.isa) };
            let done = (height * tile.count) as isize;
            (index, tile.rows) = (index + tile.count, tile.rows.wrapping_offset(done));
            (tile.sums, tile.addend) = (tile.sums.at(done), tile.addend.map(|it| it.at(done)));
        }
    }
}
