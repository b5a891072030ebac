//! Schedules and tilings for a GPU.
//!
//! A row is cut into tiles, and `lanes` threads share a tile. Each takes every `lanes`th pack of elements. The order of
//! a reduction follows from the tiling alone, so it is the same whichever kernel that fits runs it, aligned or not.

use std::fmt;

use crate::{Bounds, Geometry, Profile};

const WARP: usize = 32;
/// The most registers in which a thread holds elements of a row.
const HELD: usize = 32;
/// The same where rows share a warp, and in any kernel that must serve many shapes the least.
const FEW_HELD: usize = 8;
/// Blocks enough to fill a large GPU a few times over.
const ENOUGH_BLOCKS: usize = 1024;
/// Fewer columns than this leave most of a warp idle, and are taken as strided rows.
const LEAST_COLUMNS: usize = 8;

/// Which threads run a formula. A number is how many elements each holds at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum GpuSchedule {
    /// No reductions: a warp or less takes each short tile.
    Map(u8),
    /// Several rows a warp, held in registers.
    Narrow(u8),
    /// A warp a row, held in registers.
    Warp(u8),
    /// A block a row, held in registers.
    Block(u8),
    /// `Block` with 64 registers a thread, which is room for only one input. A thread holds twice as many elements if
    /// they lie two to a register. Any such row then takes half of an SM, so one block loads while another computes.
    WideBlock(u8),
    /// Blocks sweep a long row. If there are several to a row, each pass is a launch.
    Tiles,
    /// An axis that is not the last: the threads of a warp have a row each.
    Columns,
}

impl GpuSchedule {
    /// The best schedule for one shape.
    pub fn choose(profile: &Profile, geometry: &Geometry) -> Self {
        Self::with_pack(profile, geometry, Self::Tiles.pack(profile, geometry))
    }

    /// The same, if a row along the last axis moves in packs of `pack`.
    fn with_pack(profile: &Profile, geometry: &Geometry, pack: usize) -> Self {
        let Geometry { axis, inner, .. } = *geometry;
        if !profile.reduces {
            // Two loads a thread keep the memory busy, but a small call is quicker spread over more threads.
            return Self::Map(if geometry.elements() < 1 << 20 { 8 } else { 2 * profile.pack as u8 });
        }
        if profile.scans || (inner >= LEAST_COLUMNS && !profile.deterministic) {
            return Self::Columns;
        }
        let kinds: [fn(u8) -> Self; 4] = [Self::Narrow, Self::Warp, Self::Block, Self::WideBlock];
        let holds = |kind: &fn(u8) -> Self| axis <= kind(1).most_lanes() * kind(1).widest().held();
        let Some(kind) = kinds[..if profile.inputs > 1 { 3 } else { 4 }].iter().copied().find(holds) else {
            return Self::Tiles;
        };
        // With so little traffic, the input has 16 bits.
        let is_paired = pack == 8 && profile.traffic <= 4;
        let lanes = kind(if is_paired { 2 * HELD } else { HELD } as u8).lanes(axis);
        kind(axis.div_ceil(lanes).max(1).next_multiple_of(pack) as u8)
    }

    /// Every schedule and pack that shapes within the bounds can need. Each holds a round number, to serve many.
    pub fn reachable(profile: &Profile, Bounds { least, most }: &Bounds) -> Vec<(Self, usize)> {
        let edges = (0..=16).flat_map(|power| [1usize << power, (1 << power) + 1]).chain([1 << 30]);
        let mut found = Vec::new();
        for axis in edges.map(|axis| axis.clamp(least.axis, most.axis)) {
            for (outer, inner) in [(least.outer, least.inner), (most.outer, most.inner)] {
                found.extend([1, profile.pack].map(|pack| {
                    match Self::with_pack(profile, &Geometry { outer, axis, inner, segment: axis }, pack).rounded() {
                        schedule @ (Self::Map(_) | Self::Columns) => (schedule, schedule.pack(profile, most)),
                        schedule => (schedule, pack),
                    }
                }));
            }
        }
        found.sort();
        found.dedup();
        found
    }

    fn rounded(self) -> Self {
        match self {
            Self::Warp(held) => Self::Warp(held.next_power_of_two().max(FEW_HELD as u8)),
            other => other.widest(),
        }
    }

    /// The schedule of this kind that serves all others.
    pub fn widest(self) -> Self {
        match self {
            Self::Narrow(_) => Self::Narrow(FEW_HELD as u8),
            Self::Warp(_) => Self::Warp(HELD as u8),
            Self::Block(_) => Self::Block(HELD as u8),
            Self::WideBlock(held) => Self::WideBlock(held.next_multiple_of(HELD as u8)),
            Self::Map(_) | Self::Tiles | Self::Columns => self,
        }
    }

    /// Whether this schedule can run, with the same bits, what `best` was chosen for.
    pub fn serves(self, best: Self) -> bool {
        let is_same_kind = std::mem::discriminant(&self) == std::mem::discriminant(&best);
        is_same_kind && (matches!(self, Self::Map(_)) || self.held() >= best.held())
    }

    /// The elements that a thread holds at a time.
    pub fn held(self) -> usize {
        match self {
            Self::Map(held) | Self::Narrow(held) | Self::Warp(held) | Self::Block(held) | Self::WideBlock(held) => {
                held.into()
            }
            Self::Tiles => 16,
            Self::Columns => 8,
        }
    }

    /// Whether a row is in registers and shares its warps with no other.
    pub fn has_whole_warps(self) -> bool {
        matches!(self, Self::Warp(_) | Self::Block(_) | Self::WideBlock(_))
    }

    /// The most threads of a block.
    pub fn most_threads(self) -> usize {
        match self {
            Self::Map(_) | Self::Narrow(_) | Self::Warp(_) => 128,
            Self::Block(_) | Self::Columns => 256,
            Self::Tiles => 512,
            Self::WideBlock(_) => 1024,
        }
    }

    fn most_lanes(self) -> usize {
        match self {
            Self::Narrow(_) => WARP / 2,
            Self::Map(_) | Self::Warp(_) => WARP,
            Self::Columns => self.most_threads() / WARP,
            Self::Block(_) | Self::WideBlock(_) | Self::Tiles => self.most_threads(),
        }
    }

    fn lanes(self, axis: usize) -> usize {
        let sharing = |held: usize| axis.div_ceil(held).clamp(1, self.most_lanes());
        match self {
            Self::Map(_) | Self::Columns => sharing(self.held()).next_power_of_two(),
            Self::Narrow(_) => sharing(FEW_HELD).next_power_of_two(),
            Self::Block(_) | Self::WideBlock(_) => sharing(self.widest().held()).next_multiple_of(WARP),
            Self::Warp(_) | Self::Tiles => self.most_lanes(),
        }
    }

    /// The neighbouring elements that go to one thread: 16 bytes of them if the shape lets rows be aligned.
    pub fn pack(self, profile: &Profile, geometry: &Geometry) -> usize {
        let packs = match self {
            Self::Map(_) => true,
            Self::Columns => false,
            _ if profile.deterministic => geometry.axis.is_multiple_of(profile.pack),
            _ => geometry.inner == 1 && geometry.segment.is_multiple_of(profile.pack),
        };
        if packs { profile.pack } else { 1 }
    }
}

/// As it stands in a kernel's symbol.
impl fmt::Display for GpuSchedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Map(held) => write!(f, "map{held}"),
            Self::Narrow(held) => write!(f, "narrow{held}"),
            Self::Warp(held) => write!(f, "warp{held}"),
            Self::Block(held) => write!(f, "block{held}"),
            Self::WideBlock(held) => write!(f, "wide_block{held}"),
            Self::Tiles => f.write_str("tiles"),
            Self::Columns => f.write_str("columns"),
        }
    }
}

/// The tiling struct of the map and row families on a GPU. Each exact gear has one as a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C, align(8))]
pub struct GpuTiling {
    pub rows: u64,
    pub axis: u64,
    /// The elements of a tile, and the tiles of a row.
    pub tile: u64,
    pub tiles: u64,
    pub blocks: u64,
    /// The threads of a block, and those that share a tile.
    pub threads: u32,
    pub lanes: u32,
}

impl GpuTiling {
    /// The most blocks of a launch.
    pub const MOST_BLOCKS: u64 = i32::MAX as u64;

    pub fn new(schedule: GpuSchedule, profile: &Profile, geometry: &Geometry) -> Self {
        let (rows, axis) = (geometry.outer.saturating_mul(geometry.inner), geometry.axis);
        // A running total is one thread's.
        let lanes = if profile.scans { 1 } else { schedule.lanes(axis) };
        let threads = match schedule {
            GpuSchedule::Block(_) | GpuSchedule::WideBlock(_) => lanes,
            _ => schedule.most_threads(),
        };
        let (turn, side_by_side) = (lanes * schedule.held(), threads / lanes);
        let sweep = |most_tiles: usize| {
            let wanted =
                if profile.deterministic { most_tiles } else { ENOUGH_BLOCKS / rows.div_ceil(side_by_side).max(1) };
            axis.div_ceil(turn).div_ceil(wanted.clamp(1, most_tiles)).max(1).saturating_mul(turn)
        };
        let tile = match schedule {
            GpuSchedule::Map(_) => turn,
            GpuSchedule::Narrow(_) | GpuSchedule::Warp(_) | GpuSchedule::Block(_) | GpuSchedule::WideBlock(_) => {
                axis.max(1)
            }
            GpuSchedule::Columns if profile.scans => sweep(1),
            GpuSchedule::Tiles => sweep(ENOUGH_BLOCKS),
            // Each tile costs a launch a pass, and its few lanes read the partial results of all the others.
            GpuSchedule::Columns => sweep((axis / (4 * turn)).clamp(1, 256)),
        };
        let tiles = axis.div_ceil(tile).max(usize::from(profile.reduces));
        let blocks = match schedule {
            GpuSchedule::Map(_) => rows.saturating_mul(tiles).div_ceil(side_by_side),
            _ => rows.div_ceil(side_by_side).saturating_mul(tiles),
        };
        let [rows, axis, tile, tiles, blocks] = [rows, axis, tile, tiles, blocks].map(|count| count as u64);
        Self { rows, axis, tile, tiles, blocks, threads: threads as u32, lanes: lanes as u32 }
    }

    /// Whether 32 bits can number the rows, tiles and elements of every shape up to this one.
    pub fn is_narrow(most: &Geometry) -> bool {
        Geometry { axis: most.axis.max(1), ..*most }.elements() <= 1 << 30
    }

    /// The last digit of the tiling key.
    pub fn path(&self, schedule: GpuSchedule) -> u8 {
        match schedule {
            GpuSchedule::Map(_) | GpuSchedule::Block(_) | GpuSchedule::WideBlock(_) => 1,
            GpuSchedule::Narrow(_) if self.axis == 1 => 2,
            GpuSchedule::Narrow(_) => 4,
            GpuSchedule::Warp(_) => 5,
            GpuSchedule::Tiles => 3,
            GpuSchedule::Columns if self.tiles == 1 => 6,
            GpuSchedule::Columns => 7,
        }
    }

    /// Each field's name and value, in order.
    pub fn fields(&self) -> [(&'static str, u64); 7] {
        let Self { rows, axis, tile, tiles, blocks, threads, lanes } = *self;
        [
            ("rows", rows),
            ("axis", axis),
            ("tile", tile),
            ("tiles", tiles),
            ("blocks", blocks),
            ("threads", threads.into()),
            ("lanes", lanes.into()),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn profiles() -> impl Iterator<Item = Profile> {
        (0..16).map(|bits: usize| Profile {
            reduces: bits & 1 == 0,
            only_rows: false,
            scans: false,
            has_index: false,
            deterministic: bits & 2 == 0,
            pack: if bits & 4 == 0 { 4 } else { 8 },
            inputs: 1 + bits / 8,
            kept: 0,
            cost: 1,
            traffic: if bits & 4 == 0 { 8 } else { 4 },
        })
    }

    #[test]
    fn a_wide_row_of_16_bits_leaves_room_for_a_second_block() {
        let profile = profiles().find(|it| it.reduces && it.inputs == 1 && it.pack == 8).unwrap();
        for axis in (8200..=32768).step_by(8) {
            let geometry = Geometry::rows(4096, axis);
            let schedule = GpuSchedule::choose(&profile, &geometry);
            let threads = GpuTiling::new(schedule, &profile, &geometry).threads as usize;
            assert!(2 * threads <= schedule.most_threads() && threads * schedule.held() >= axis, "{axis}");
        }
    }

    #[test]
    fn every_shape_within_bounds_finds_a_kernel_that_covers_its_rows() {
        let lengths =
            [0, 1, 7, 8, 9, 77, 128, 129, 256, 257, 264, 600, 1024, 1025, 2048, 8192, 8200, 32768, 32769, 1 << 24];
        let at = |axis, inner| Geometry { outer: 3, axis, inner, segment: axis };
        for (profile, (index, &least)) in profiles().flat_map(|it| lengths.iter().enumerate().map(move |at| (it, at))) {
            for (end, &most) in lengths.iter().enumerate().skip(index) {
                let kernels = GpuSchedule::reachable(&profile, &Bounds { least: at(least, 0), most: at(most, 40) });
                for geometry in lengths[index..=end].iter().flat_map(|&axis| [1, 2, 40].map(|inner| at(axis, inner))) {
                    let best = GpuSchedule::choose(&profile, &geometry);
                    let pack = best.pack(&profile, &geometry);
                    let found = kernels.iter().find(|kernel| kernel.0.serves(best) && kernel.1 == pack);
                    let (schedule, _) = *found.unwrap_or_else(|| panic!("{geometry:?} is not in {kernels:?}"));

                    let GpuTiling { axis, tile, tiles, threads, lanes, .. } =
                        GpuTiling::new(schedule, &profile, &geometry);
                    let sweeps = matches!(schedule, GpuSchedule::Tiles | GpuSchedule::Columns);
                    assert!(tile * tiles >= axis && (tiles <= 1 || tile * (tiles - 1) < axis), "{geometry:?}");
                    assert!(
                        sweeps || u64::from(lanes) * best.held().max(schedule.held()) as u64 >= tile,
                        "{geometry:?}"
                    );
                    assert_eq!(lanes, GpuTiling::new(best, &profile, &geometry).lanes, "{geometry:?}");
                    assert!(threads % 32 == 0 && threads % lanes == 0 && threads as usize <= schedule.most_threads());
                }
            }
        }
    }
}
