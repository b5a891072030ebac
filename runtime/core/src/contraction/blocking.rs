//! How the work of a contraction is cut up.
//!
//! Only `path` and `depth` bear on the order of a sum. Neither depends on the batch or on the number of rows in a way
//! that changes it, so without tuning a row's bits are the same in every gear.

use std::fmt;

use super::{Convolution, Heads, PANEL, Pooling, Product, Window};
use crate::{Dim, Hardware};

/// The tiling struct of a contraction. Each exact gear has one as a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C, align(8))]
pub struct Blocking {
    pub path: Path,
    /// The most rows, pixels or queries of a block.
    pub rows: u32,
    /// The panels that a strip of columns should have, which is the width of a register tile.
    pub panels: u32,
    /// The most terms that are summed from zero before they join the total; in attention, the keys of a block.
    pub depth: u32,
    /// The output lines of an image that are staged at once, at most.
    pub lines: u32,
    /// The most threads that this much work is worth.
    pub threads: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u32)]
pub enum Path {
    /// A product of one row, which reads each element of `b` once.
    OneRow,
    /// A product of too few rows to repay packing `b` during the call.
    FewRows,
    /// Products whose `b` fits the first cache as it lies.
    Small,
    Blocked,
    /// A 1×1 convolution without padding, which reads NHWC where it lies.
    Pointwise,
    /// A convolution as a product over a band of padded lines.
    Direct,
    /// F(4×4, 3×3).
    Winograd,
    Depthwise,
    Pooling,
    /// Attention with so few queries that the keys and the values are read where they lie.
    FewQueries,
    Attention,
}

/// The floats that a block may keep in the second cache, beside the weights that stream through it.
const RESIDENT: usize = 96 << 10;

/// From this size on, threads share an image by lines and not by channels. Each then reads what it has written itself
/// in the step before, which is quicker than another core's cache.
const SHARED_PIXELS: usize = 96;

/// Multiplications that take some four microseconds.
const WORK_PER_THREAD: usize = 250_000;

impl Blocking {
    /// Of a product or a convolution.
    pub const MOST_ROWS: usize = 240;
    pub const MOST_PANELS: usize = 4;
    /// The side of an output tile on the path `Winograd`.
    pub const TILE: usize = 4;

    pub(super) fn product(product: &Product, inputs: &[&[usize]], output: &[usize], hardware: &Hardware) -> Self {
        let (Some((.., &depth)), Some((_, columns, _))) = (product.left(inputs[0]), product.right(inputs[1])) else {
            unreachable!("scalars were refused")
        };
        let (elements, columns) = (Dim::product(output), columns.map_or(1, |&columns| columns));
        let rows = product.rows(inputs, output);
        let path = match rows {
            _ if depth.saturating_mul(columns) <= hardware.local_bytes / 4 => Path::Small,
            1 => Path::OneRow,
            2..=8 => Path::FewRows,
            _ => Path::Blocked,
        };
        // Reading a weight takes as long as some sixteen rows' products with it.
        let work = (elements / rows.max(1)).saturating_mul(rows.max(16)).saturating_mul(depth + 8);
        Self {
            rows: block_rows(depth),
            panels: tile_width(rows),
            depth: even(depth, 384),
            ..Self::new(path, work, hardware)
        }
    }

    pub(super) fn convolution(convolution: &Convolution, w: &[usize], output: &[usize], hardware: &Hardware) -> Self {
        if convolution.is_depthwise(w) {
            return Self::per_channel(Path::Depthwise, &convolution.window, [w[2], w[3]], output, hardware);
        }
        // Enough pixels have to repay the transform of the weights, and enough channels that of the pixels.
        let ([_, _, height, width], filters) = (convolution.window.image(output), w[0] / convolution.groups);
        let least_pixels = if w[1].min(filters) >= PANEL { 64 } else { 256 };
        let pays = filters >= PANEL && height.saturating_mul(width) >= least_pixels;
        Self::windowed(convolution, w, output, pays && convolution.may_use_winograd(w, output), hardware)
    }

    /// Of a convolution that is not depthwise.
    pub(crate) fn windowed(
        convolution: &Convolution,
        w: &[usize],
        output: &[usize],
        by_winograd: bool,
        hardware: &Hardware,
    ) -> Self {
        let (window, kernel, channels) = (&convolution.window, [w[2], w[3]], w[1]);
        let [_, _, height, width] = window.image(output);
        let (depth, panels) = (Dim::product(&w[1..]), tile_width(height.saturating_mul(width)));
        let new = |path| Self::new(path, Dim::product(output).saturating_mul(depth + 8), hardware);
        // With one strip of filters, bands are all that threads can share.
        let is_one_strip = w[0] <= Self::MOST_PANELS * PANEL && convolution.groups == 1;
        let is_shared = is_one_strip && Dim::product(&[height, width, w[0], depth + 8]) >= 2 * WORK_PER_THREAD;
        if by_winograd {
            let tiles = [height, width].map(|side| side.div_ceil(Self::TILE));
            let lines = band(tiles[0], 42 / tiles[1], is_shared && tiles[0] >= 4) * Self::TILE as u32;
            return Self { depth: even(channels, 64), lines, ..new(Path::Winograd) };
        }
        let is_pointwise = kernel == [1; 2] && (0..2).all(|axis| window.pads(axis, 1, 1) == [0; 2]);
        let per_line = Dim::product(&[width, channels, window.strides[0], window.strides[1]]);
        let most_lines = (RESIDENT / per_line.max(1)).min(1024 / width.max(1));
        Self {
            rows: Self::MOST_ROWS as u32,
            panels,
            depth: 384,
            lines: band(height, most_lines, is_shared || height.saturating_mul(width) >= SHARED_PIXELS),
            ..new(if is_pointwise { Path::Pointwise } else { Path::Direct })
        }
    }

    pub(super) fn pooling(pooling: &Pooling, output: &[usize], hardware: &Hardware) -> Self {
        Self::per_channel(Path::Pooling, &pooling.window, pooling.kernel, output, hardware)
    }

    fn per_channel(path: Path, window: &Window, kernel: [usize; 2], output: &[usize], hardware: &Hardware) -> Self {
        let [_, channels, height, width] = window.image(output);
        let panels = if window.channels_last { even(channels.div_ceil(PANEL), Self::MOST_PANELS) } else { 1 };
        let work = Dim::product(output).saturating_mul(2 * Dim::product(&kernel) + 32);
        let lines = band(height, (2048 / width.max(1)).max(8), height.saturating_mul(width) >= SHARED_PIXELS);
        Self { panels, lines, ..Self::new(path, work, hardware) }
    }

    pub(super) fn attention(sizes: &Heads, hardware: &Hardware) -> Self {
        let Heads { batch, heads, key_heads, queries, keys, key_size, value_size } = *sizes;
        let rows = queries.saturating_mul(heads / key_heads.max(1));
        let work = Dim::product(&[batch, key_heads, rows.max(16), keys, key_size + value_size + 16]);
        let path = if rows <= 8 { Path::FewQueries } else { Path::Attention };
        // Each block of rows packs the keys anew, but few heads need many blocks to keep the threads busy.
        let rows = if batch.saturating_mul(key_heads) < 8 { 192 } else { 576 };
        Self { rows, depth: 256, ..Self::new(path, work, hardware) }
    }

    /// `work` counts multiplications.
    fn new(path: Path, work: usize, hardware: &Hardware) -> Self {
        let threads = (work / WORK_PER_THREAD).clamp(1, hardware.cores.max(1)) as u32;
        Self { path, rows: 96, panels: Self::MOST_PANELS as u32, depth: 1, lines: 1, threads }
    }

    /// How many strips so many columns make. An even number gives two threads equal shares.
    pub fn strips(&self, columns: usize) -> usize {
        let panels = columns.div_ceil(PANEL);
        (panels / self.panels as usize / 2 * 2).max(panels.div_ceil(Self::MOST_PANELS))
    }

    /// The name and value of each field but `path`.
    pub fn fields(&self) -> [(&'static str, u64); 5] {
        let Self { path: _, rows, panels, depth, lines, threads } = *self;
        [("rows", rows), ("panels", panels), ("depth", depth), ("lines", lines), ("threads", threads)]
            .map(|(name, value)| (name, value.into()))
    }
}

/// As many rows as stay in the cache while every strip meets them, in whole register tiles.
fn block_rows(depth: usize) -> u32 {
    ((RESIDENT / depth.max(1)).clamp(96, Blocking::MOST_ROWS) / 24 * 24) as u32
}

/// Tiles of 8 rows by 3 panels read the fewest weights for their work. With fewer rows there is room for a fourth.
fn tile_width(rows: usize) -> u32 {
    if rows > 6 { 3 } else { 4 }
}

/// The size, at most `most`, that cuts `length` into the fewest and most even pieces.
fn even(length: usize, most: usize) -> u32 {
    length.div_ceil(length.div_ceil(most).max(1)).max(1) as u32
}

/// The lines of a band. An even number of bands gives two threads equal shares.
fn band(lines: usize, most: usize, is_shared: bool) -> u32 {
    let count = lines.div_ceil(most.max(1)).max(1);
    lines.div_ceil(if is_shared { count.next_multiple_of(2) } else { count }).max(1) as u32
}

impl Path {
    /// What stands where a formula has its kernel's symbol.
    pub const fn symbol(self) -> &'static str {
        match self {
            Self::OneRow => "matmul_one_row",
            Self::FewRows => "matmul_few_rows",
            Self::Small => "matmul_small",
            Self::Blocked => "matmul_blocked",
            Self::Pointwise => "conv_pointwise",
            Self::Direct => "conv_direct",
            Self::Winograd => "conv_winograd",
            Self::Depthwise => "conv_depthwise",
            Self::Pooling => "pooling",
            Self::FewQueries => "attention_few_queries",
            Self::Attention => "attention",
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.symbol())
    }
}
