//! The numbers that a schedule leaves open.

use std::ops::Range;

use crate::{Geometry, Hardware, Profile, Schedule};

/// The tiling struct of the map and row families.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C, align(8))]
pub struct Tiling {
    pub outer: u64,
    pub axis: u64,
    pub inner: u64,
    /// A row is cut into stretches of this length first; no tile crosses from one into the next.
    pub segment: u64,
    /// Elements of a row that one call covers.
    pub tile: u64,
    /// Rows that go through each pass together.
    pub batch: u32,
    /// The most threads that this much work is worth.
    pub threads: u32,
}

/// The tiling of an exact gear as a type, for kernels to be generic over.
pub trait RowTiling {
    const OUTER: u64;
    const AXIS: u64;
    const INNER: u64;
    const SEGMENT: u64;
    const TILE: u64;
    const BATCH: u32;
    const THREADS: u32;

    const TILING: Tiling = Tiling {
        outer: Self::OUTER,
        axis: Self::AXIS,
        inner: Self::INNER,
        segment: Self::SEGMENT,
        tile: Self::TILE,
        batch: Self::BATCH,
        threads: Self::THREADS,
    };
}

impl Tiling {
    /// Rows in a strip of columns: wide enough that each step along the axis reads whole cache lines.
    pub const STRIP: usize = 64;

    pub fn new(schedule: Schedule, profile: &Profile, geometry: &Geometry, hardware: &Hardware) -> Self {
        // Handing a part to a waiting thread costs about a microsecond; this is some four microseconds of work.
        const WORK_PER_THREAD: usize = 300_000;

        let Geometry { outer, axis, inner, segment } = *geometry;
        let local = hardware.local_bytes / 4;
        let segmented = schedule == Schedule::Tiles && segment >= Schedule::LEAST_SEGMENT && !profile.deterministic;
        let segment = if segmented { segment } else { axis };
        let (tile, batch) = match schedule {
            Schedule::Narrow => (axis, 4 * hardware.lanes),
            Schedule::Registers(_) => (axis, 1),
            Schedule::Rows | Schedule::Streamed if !profile.reduces => (axis, hardware.lanes),
            // A quarter of the local buffer, so that input, output, kept rows and the next batch share the first cache.
            Schedule::Rows | Schedule::Streamed => (axis, (local / 4 / axis.max(1)).clamp(1, hardware.lanes)),
            Schedule::Tiles => (even_tile(segment, 2 * local, Self::STRIP), 1),
            Schedule::Columns => (axis, Self::STRIP),
            Schedule::ColumnTiles => (even_tile(segment, Schedule::COLUMN_TILE, 8), Self::STRIP),
        };
        let work = geometry.elements().saturating_mul(profile.cost);
        Self {
            outer: outer as u64,
            axis: axis as u64,
            inner: inner as u64,
            segment: segment as u64,
            tile: tile as u64,
            batch: batch as u32,
            threads: (work / WORK_PER_THREAD).clamp(1, hardware.cores.max(1)) as u32,
        }
    }

    pub fn geometry(&self) -> Geometry {
        let [outer, axis, inner, segment] = [self.outer, self.axis, self.inner, self.segment].map(|n| n as usize);
        Geometry { outer, axis, inner, segment }
    }

    /// Each field's name and value, in order.
    pub fn fields(&self) -> [(&'static str, u64); 7] {
        let Self { outer, axis, inner, segment, tile, batch, threads } = *self;
        [
            ("outer", outer),
            ("axis", axis),
            ("inner", inner),
            ("segment", segment),
            ("tile", tile),
            ("batch", batch.into()),
            ("threads", threads.into()),
        ]
    }
}

/// The tile, a multiple of `unit` and at most `most`, that cuts `length` into the fewest and most even pieces.
fn even_tile(length: usize, most: usize, unit: usize) -> usize {
    length.div_ceil(length.div_ceil(most).max(1)).max(1).next_multiple_of(unit)
}

/// Part `part` of `count` items split into `parts`. The parts differ in length by at most one.
pub fn share(count: usize, parts: usize, part: usize) -> Range<usize> {
    let start = |part: usize| part * (count / parts) + part.min(count % parts);
    start(part)..start(part + 1)
}
