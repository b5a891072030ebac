//! Tiling arithmetic for Ascend's AI cores, each of which moves tiles through a local buffer in blocks of fixed size.

use crate::{DType, Dim, Geometry, Hardware, Profile, TilingKey};

/// What the tiler knows of an NPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct AscendHardware {
    pub cores: u32,
    /// The local buffer of one core.
    pub local_bytes: u32,
    /// The unit in which memory moves.
    pub block_bytes: u32,
    /// How many tiles of each operand are in flight: 2 is double buffering.
    pub buffers: u32,
}

/// A tensor that a kernel reads or writes. Each part of a split row is one.
#[derive(Clone, Copy, Debug)]
pub struct AscendOperand {
    pub dtype: DType,
    pub per_row: bool,
}

/// How `[outer, axis, inner]` elements are divided among the cores and cut into tiles.
///
/// A *unit* is a box of `[1, span, width]`, clipped at the tensor's ends; units are numbered in row-major order. Each
/// block takes a run of them, `batch` at a time, and walks along their span `tile` elements at a time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, align(8))]
pub struct AscendTiling {
    pub outer: u64,
    pub axis: u64,
    pub inner: u64,
    /// The whole axis if the kernel reduces, so that no two cores share a row.
    pub span: u64,
    pub units: u64,
    /// The first `longer_blocks` blocks take one more.
    pub units_per_block: u64,
    pub blocks: u32,
    pub longer_blocks: u32,
    pub width: u32,
    pub tile: u32,
    pub batch: u32,
    /// How much of the local buffer the tiles take.
    pub local_bytes: u32,
}

impl AscendHardware {
    pub const DEFAULT: Self = Self { cores: 32, local_bytes: 256 << 10, block_bytes: 32, buffers: 2 };

    /// The same with at most this many cores.
    pub fn with_cores(self, cores: usize) -> Self {
        Self { cores: self.cores.min(cores.try_into().unwrap_or(u32::MAX)), ..self }
    }

    /// As the tiling function of a kernel in the tile form sees it.
    pub fn for_tiles(&self) -> Hardware {
        let [cores, local_bytes, block_bytes] = [self.cores, self.local_bytes, self.block_bytes].map(|it| it as usize);
        Hardware { cores, local_bytes, block_bytes, ..Hardware::CPU }
    }

    /// The key of such a kernel, whose operands have these shapes.
    pub fn key_of_tiles<'a>(
        &self,
        aligned: TilingKey,
        mut operands: impl Iterator<Item = (DType, &'a [usize])>,
    ) -> TilingKey {
        let fills = |(dtype, shape): (DType, &[usize])| {
            shape.last().is_none_or(|length| (length * dtype.size()).is_multiple_of(self.block_bytes as usize))
        };
        let key = aligned.with_path(TilingKey::TILE_PATH);
        if operands.all(fills) { key } else { key.unaligned() }
    }

    /// Refuses a description that no machine has.
    pub fn check(&self) -> Result<(), String> {
        let Self { cores, local_bytes, block_bytes, buffers } = *self;
        if cores == 0 || local_bytes == 0 || buffers == 0 {
            return Err("the hardware needs at least one core, one byte of local buffer and one buffer".into());
        }
        if !block_bytes.is_power_of_two() || block_bytes < 4 {
            return Err(format!("a block has {block_bytes} bytes, but must have a power of two, at least 4"));
        }
        Ok(())
    }
}

impl AscendTiling {
    /// Fails if the hardware is impossible, or its local buffer is too small for one block of each operand.
    pub fn new(
        geometry: &Geometry,
        profile: &Profile,
        operands: &[AscendOperand],
        hardware: &AscendHardware,
    ) -> Result<Self, String> {
        hardware.check()?;
        let Geometry { outer, axis, inner, .. } = *geometry;
        let (cores, room) = (hardware.cores as usize, hardware.local_bytes as usize);
        let buffer = LocalBuffer { geometry, kept: profile.kept, operands, hardware };
        let (block, fits) = (buffer.block_elements(), |batch, tile, width| buffer.bytes(batch, tile, width) <= room);
        let least =
            buffer.bytes(1, 1, 1).max(if inner > 1 { buffer.bytes(1, 1, block) } else { buffer.bytes(1, block, 1) });
        if least > room {
            return Err(format!("the smallest tile takes {least} bytes, but the local buffer has {room}"));
        }

        // Columns are as wide as lets the whole axis fit, since a kernel that reduces would else read it twice.
        let (width, step) = match inner {
            0 | 1 => (1, block),
            _ => (cut(inner, block * largest(room, |blocks| fits(1, axis, blocks * block)), outer, cores, block), 1),
        };
        let longest = step * largest(room, |steps| fits(1, steps * step, width));
        let span = if profile.reduces { axis.max(1) } else { cut(axis, longest, outer, cores, step) };
        let tile = cut(span, longest, 1, 1, step);

        // An empty row still has its sum, but an empty map has nothing to do.
        let spans = if profile.reduces { 1 } else { axis.div_ceil(span) };
        let units = Dim::product(&[outer, spans, inner.div_ceil(width)]);
        let blocks = units.clamp(1, cores);
        let is_whole = tile >= axis && width >= inner;
        let most = units.div_ceil(blocks).min(room);
        let batch = if is_whole { cut(most, largest(most, |batch| fits(batch, tile, width)), 1, 1, 1) } else { 1 };
        Ok(Self {
            outer: outer as u64,
            axis: axis as u64,
            inner: inner as u64,
            span: span as u64,
            units: units as u64,
            units_per_block: (units / blocks) as u64,
            blocks: blocks as u32,
            longer_blocks: (units % blocks) as u32,
            width: width as u32,
            tile: tile as u32,
            batch: batch as u32,
            local_bytes: buffer.bytes(batch, tile, width) as u32,
        })
    }

    /// The last digit of the tiling key.
    pub fn path(&self) -> u8 {
        match (self.inner > 1, u64::from(self.tile) < self.axis) {
            (false, false) if self.axis == 1 => 2,
            (false, false) => 1,
            (false, true) => 3,
            (true, false) => 6,
            (true, true) => 7,
        }
    }

    /// The key of an `aligned` variant with this path. It stays aligned if every contiguous stretch of every operand
    /// that has a value per element is a whole number of blocks.
    pub fn key(&self, aligned: TilingKey, operands: &[AscendOperand], hardware: &AscendHardware) -> TilingKey {
        let stretch = if self.inner > 1 { self.inner } else { self.axis };
        let fills = |operand: &AscendOperand| {
            operand.per_row || (stretch * operand.dtype.size() as u64).is_multiple_of(hardware.block_bytes.into())
        };
        let key = aligned.with_path(self.path());
        if operands.iter().all(fills) { key } else { key.unaligned() }
    }

    /// Each field's name, size in bytes and value, in order. There is no padding.
    pub fn fields(&self) -> [(&'static str, usize, u64); 12] {
        macro_rules! listed {
            ($($field:ident),*) => {{
                let Self { $($field),* } = *self;
                [$((stringify!($field), size_of_val(&$field), u64::from($field))),*]
            }};
        }
        listed!(
            outer,
            axis,
            inner,
            span,
            units,
            units_per_block,
            blocks,
            longer_blocks,
            width,
            tile,
            batch,
            local_bytes
        )
    }
}

/// What a kernel keeps in the local buffer.
struct LocalBuffer<'a> {
    geometry: &'a Geometry,
    kept: usize,
    operands: &'a [AscendOperand],
    hardware: &'a AscendHardware,
}

impl LocalBuffer<'_> {
    /// The fewest elements that are whole blocks in every operand.
    fn block_elements(&self) -> usize {
        let narrowest = self.operands.iter().map(|operand| operand.dtype.size()).fold(4, usize::min);
        self.hardware.block_bytes as usize / narrowest
    }

    /// `buffers` tiles of each operand; and in `f32`, a tile for each narrower operand, for each row that the kernel
    /// keeps, and one to work in. Each contiguous stretch is padded to whole blocks.
    fn bytes(&self, batch: usize, tile: usize, width: usize) -> usize {
        let block = self.hardware.block_bytes as usize;
        let bytes = |dtype: DType, per_row: bool| {
            let (stretches, length) = match (self.geometry.inner > 1, per_row) {
                (true, false) => (batch.saturating_mul(tile), width),
                (true, true) => (batch, width),
                (false, false) if self.geometry.axis != 1 => (batch, tile),
                (false, _) => (1, batch),
            };
            Dim::product(&[stretches, length.saturating_mul(dtype.size()).div_ceil(block), block])
        };
        let each = |&AscendOperand { dtype, per_row }: &AscendOperand| {
            let widened = if dtype == DType::F32 { 0 } else { bytes(DType::F32, per_row) };
            bytes(dtype, per_row).saturating_mul(self.hardware.buffers as usize).saturating_add(widened)
        };
        let working = bytes(DType::F32, false).saturating_mul(self.kept + 1);
        self.operands.iter().map(each).fold(working, usize::saturating_add)
    }
}

/// The greatest number up to `most` that `fits`, or else 1. Whatever is below a number that fits, fits.
fn largest(most: usize, fits: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (1, most.max(1));
    while low < high {
        let middle = low + (high - low).div_ceil(2);
        (low, high) = if fits(middle) { (middle, high) } else { (low, middle - 1) };
    }
    low
}

/// The length, at most `most`, of even pieces of `length`: the whole, or a multiple of `step`. Where more pieces would
/// fill the last round in which `cores` take them from `rows` such lengths, there are more.
fn cut(length: usize, most: usize, rows: usize, cores: usize, step: usize) -> usize {
    let (length, rows) = (length.max(1), rows.max(1));
    let pieces = (rows * length.div_ceil(most)).next_multiple_of(cores) / rows;
    length.div_ceil(pieces).next_multiple_of(step).min(length)
}
