//! Which loops run a formula.

use std::fmt;

use crate::{Alignment, Geometry, Hardware};

/// What a schedule needs to know of a formula.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Profile {
    /// Whether rows matter: it has reductions or per-row operands. If not, it is a map.
    pub reduces: bool,
    /// Intermediate rows that it would rather keep than recompute.
    pub kept: usize,
    /// Vector instructions per element, roughly.
    pub cost: usize,
    /// Bytes read and written per element.
    pub traffic: usize,
    /// The operands that it reads a value per element of.
    pub inputs: usize,
    /// How many of its smallest elements fill 16 bytes.
    pub pack: usize,
    /// Whether the order of its sums may depend on the row's length alone.
    pub deterministic: bool,
    /// Whether it has wide integers, or needs to know where its elements lie. On a CPU only `Rows` runs it, at any length.
    /// It may fail.
    pub only_rows: bool,
    /// Whether it has running totals, and whether it numbers the elements of a row.
    pub scans: bool,
    pub has_index: bool,
}

/// The loops around a formula. With the formula and the dtypes, this is a kernel's identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Schedule {
    /// Rows shorter than a vector, laid end to end so that every lane works.
    Narrow,
    /// A row held in this many registers through all passes.
    Registers(u8),
    /// Whole rows, a batch at a time, with intermediates in the local buffer.
    Rows,
    /// `Rows`, with stores that go past the cache.
    Streamed,
    /// Long rows, one pass over one tile at a time, so that threads can share a row.
    Tiles,
    /// An axis that is not the last: each lane has a row of its own.
    Columns,
    /// `Columns`, in tiles along the axis.
    ColumnTiles,
}

/// The least and the most that a [`Geometry`] can be, field by field, while some dims are open.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub least: Geometry,
    pub most: Geometry,
}

impl Bounds {
    /// Whether nothing varies but the number of rows.
    pub fn has_one_row_shape(&self) -> bool {
        Geometry { outer: self.most.outer, ..self.least } == self.most
    }
}

impl Schedule {
    /// The most registers that hold a row.
    pub const REGISTERS: usize = 8;
    /// The longest axis that `Columns` walks whole.
    pub const COLUMN_TILE: usize = 512;
    /// Below this, a stretch of a row is not worth a call of its own.
    pub const LEAST_SEGMENT: usize = 512;

    /// The best schedule for one shape. Alignment never changes the order of a reduction.
    pub fn choose(profile: &Profile, geometry: &Geometry, alignment: Alignment, hardware: &Hardware) -> Self {
        let Geometry { outer, axis, inner, segment } = *geometry;
        let narrow = (1..hardware.lanes).contains(&axis);
        let registers = axis.div_ceil(hardware.lanes);
        if profile.only_rows {
            return Self::Rows;
        }
        if !profile.reduces {
            return if narrow && outer > 1 { Self::Narrow } else { Self::rows(profile, geometry, alignment, hardware) };
        }
        // A deterministic kernel has columns copied into rows, so that both are summed in one order.
        if inner > 1 && !profile.deterministic {
            return if axis > Self::COLUMN_TILE { Self::ColumnTiles } else { Self::Columns };
        }
        let segmented = (Self::LEAST_SEGMENT..axis).contains(&segment) && !profile.deterministic;
        // Registers spare the stores of kept rows, and the loops, which outweigh a light kernel. Any other
        // soon gains more from a batch, whose rows share the per-row math.
        let most_registers = if profile.kept > 0 || profile.cost < 16 { Self::REGISTERS } else { 2 };
        if narrow {
            Self::Narrow
        } else if (1..=most_registers).contains(&registers) {
            Self::Registers(registers as u8)
        } else if segmented || !Self::Rows.fits(profile, axis, hardware) {
            Self::Tiles
        } else {
            Self::rows(profile, geometry, alignment, hardware)
        }
    }

    fn rows(profile: &Profile, geometry: &Geometry, alignment: Alignment, hardware: &Hardware) -> Self {
        let outgrows_cache = geometry.elements().saturating_mul(profile.traffic) > hardware.cache_bytes;
        // A short store at a row's end pulls its line into the cache, between lines that go past it.
        let few_short_stores = geometry.axis.is_multiple_of(hardware.lanes) || geometry.axis > 4096;
        if outgrows_cache && few_short_stores && alignment == Alignment::Aligned { Self::Streamed } else { Self::Rows }
    }

    /// Whether this schedule is right, however slow, for rows of this length.
    pub fn fits(self, profile: &Profile, axis: usize, hardware: &Hardware) -> bool {
        match self {
            _ if profile.only_rows => self == Self::Rows,
            _ if !profile.reduces => true,
            Self::Narrow => (1..hardware.lanes).contains(&axis),
            Self::Registers(count) => axis.div_ceil(hardware.lanes) == count.into(),
            Self::Rows | Self::Streamed => axis <= hardware.local_bytes / 4 / profile.kept.max(1),
            Self::Tiles | Self::Columns | Self::ColumnTiles => true,
        }
    }

    /// The one schedule of a range gear: the best for its largest shape among those that fit them all. `Streamed`
    /// comes with `Rows`, which differs only in its stores, for the shapes that fit the cache.
    ///
    /// `None` if its shapes cannot share one: some have the axis last and some do not, or the kernel is deterministic.
    pub fn for_range(
        profile: &Profile,
        bounds: &Bounds,
        alignment: Alignment,
        hardware: &Hardware,
    ) -> Option<Vec<Self>> {
        let Bounds { least, most } = bounds;
        let choose = |geometry, alignment| Self::choose(profile, geometry, alignment, hardware);
        let varies = match profile.deterministic {
            true => Self::reachable(profile, bounds, Alignment::Unaligned, hardware).len() > 1,
            false => (least.inner > 1) != (most.inner > 1),
        };
        (!varies).then(|| match choose(most, alignment) {
            Self::Streamed => vec![Self::Rows, Self::Streamed],
            best if best.fits(profile, least.axis, hardware) => vec![best],
            _ => vec![Self::Rows],
        })
    }

    /// Every schedule that [`Schedule::choose`] may pick within the bounds, and always one that fits.
    pub fn reachable(profile: &Profile, bounds: &Bounds, alignment: Alignment, hardware: &Hardware) -> Vec<Self> {
        let Bounds { least, most } = bounds;
        // The choice changes only at a multiple of the lanes up to the register limit, and at the longest whole row.
        let short = (0..=Self::REGISTERS + 1).map(|registers| registers * hardware.lanes);
        let edges = short.chain([1, hardware.local_bytes / 4 / profile.kept.max(1), 1 << 30]);
        let mut found = if profile.reduces { Vec::new() } else { vec![Self::Rows] };
        for axis in edges.map(|axis| axis.clamp(least.axis, most.axis)) {
            for (outer, inner) in
                [least.outer, most.outer].into_iter().flat_map(|o| [(o, least.inner), (o, most.inner)])
            {
                for segment in [axis, least.segment.max(Self::LEAST_SEGMENT).min(axis)] {
                    let segment = if least.segment == least.axis { axis } else { segment };
                    found.push(Self::choose(profile, &Geometry { outer, axis, inner, segment }, alignment, hardware));
                }
            }
        }
        if found.contains(&Self::Streamed) {
            found.push(Self::Rows);
        }
        found.sort();
        found.dedup();
        found
    }

    /// Whether the code gains from knowing the length of these rows. They must be short, and enough for a batch.
    pub fn gains_from_length(self, profile: &Profile, rows: &Geometry) -> bool {
        let is_short = match self {
            Self::Narrow | Self::Registers(_) => true,
            Self::Rows => profile.reduces && rows.axis <= Self::REGISTERS * Hardware::CPU.lanes,
            Self::Streamed | Self::Tiles | Self::Columns | Self::ColumnTiles => false,
        };
        is_short && rows.outer >= 8
    }

    /// The last digit of the tiling key.
    pub fn path(self, profile: &Profile, geometry: &Geometry, hardware: &Hardware) -> u8 {
        match self {
            // Threads share the rows of a map by cutting them anywhere, which needs no schedule of its own.
            Self::Rows | Self::Streamed if !profile.reduces && geometry.axis > hardware.local_bytes / 4 => 3,
            Self::Rows | Self::Streamed => 1,
            Self::Narrow if geometry.axis == 1 => 2,
            Self::Tiles => 3,
            Self::Narrow => 4,
            Self::Registers(_) => 5,
            Self::Columns => 6,
            Self::ColumnTiles => 7,
        }
    }

    /// Whether the lanes of a vector lie across rows, not along one.
    pub fn is_columnar(self) -> bool {
        matches!(self, Self::Columns | Self::ColumnTiles)
    }

    /// Whether a call runs one pass over one tile, and the executor combines the partial results.
    pub fn is_tiled(self) -> bool {
        matches!(self, Self::Tiles | Self::ColumnTiles)
    }

    /// Whether intermediate rows can stay in registers or the local buffer.
    pub fn keeps_locally(self) -> bool {
        !self.is_tiled() && !self.is_columnar()
    }
}

/// As it stands in a kernel's symbol.
impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Narrow => f.write_str("narrow"),
            Self::Registers(count) => write!(f, "registers{count}"),
            Self::Rows => f.write_str("rows"),
            Self::Streamed => f.write_str("streamed"),
            Self::Tiles => f.write_str("tiles"),
            Self::Columns => f.write_str("columns"),
            Self::ColumnTiles => f.write_str("column_tiles"),
        }
    }
}

#[test]
fn a_deterministic_range_is_not_pinned_by_ends_that_happen_to_agree() {
    let profile = Profile {
        reduces: true,
        kept: 0,
        cost: 1,
        traffic: 8,
        inputs: 1,
        pack: 4,
        only_rows: false,
        scans: false,
        has_index: false,
        deterministic: true,
    };
    let pinned = |least| {
        let bounds = Bounds { least: Geometry::rows(1, least), most: Geometry::rows(1, 300) };
        Schedule::for_range(&profile, &bounds, Alignment::Aligned, &Hardware::CPU)
    };
    assert_eq!([0, 200].map(pinned), [None, Some(vec![Schedule::Rows])]);
}
