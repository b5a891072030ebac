//! Sorts the octets of 8-bit weights by how much of each can be summed in 16 bits.

use std::ops::Range;

use gearsmith_core::contraction::Risk;

use super::Stored;
use super::tile::Tile;
use crate::contraction::tile::each;
use crate::simd::Primitives;
use crate::simd::dot::Dot;

/// Those of a panel.
#[derive(Clone, Copy)]
pub(super) struct Risks {
    pub start: *const u8,
    /// The bytes that each has, and the octet at which the tile begins.
    pub pitch: usize,
    pub first: usize,
    /// Whether most bytes of the left factor can be expected to be below 128, and each 8 octets lie together.
    pub are_small: bool,
}

impl Risks {
    /// So many fit a word, wherever in a byte they begin.
    pub const OCTETS: usize = 56;

    /// # Safety
    /// The panel exists, and has 8 bits.
    pub unsafe fn any(panel: Stored<'_>) -> bool {
        // SAFETY: it begins with the row that has every risk.
        let row = unsafe { std::slice::from_raw_parts(panel.panel(), panel.stripes.risk_bytes()) };
        row.iter().fold(0, |any, bits| any | bits) != 0
    }

    /// A bit for each of some octets of a tile: if its lines can be added together, else if its pairs can, else.
    ///
    /// # Safety
    /// The tile has these octets, and `rows` are its own.
    #[inline(always)]
    pub unsafe fn sort<D: Dot, const PANELS: usize>(
        &self,
        dot: D,
        octets: Range<usize>,
        rows: &[*const u8],
        tile: &Tile,
    ) -> [u64; 3] {
        let all = (1u64 << octets.end.wrapping_sub(octets.start)).wrapping_sub(1);
        // SAFETY, throughout: the tile has these octets.
        let mut risky = unsafe { self.read::<PANELS>(Risk::Quartets, octets.start, tile) } & all;
        if risky == 0 {
            return [all, 0, 0];
        }
        if self.are_small {
            let mut large = unsafe { self.read::<PANELS>(Risk::SmallQuartets, octets.start, tile) };
            let eights = octets.end.wrapping_sub(octets.start) / 8;
            each!(eight < eights, unsafe {
                let (at, mut bytes) = (*tile.places.add(octets.start).add(eight.wrapping_mul(8)), dot.zero());
                each!(
                    row < rows.len(),
                    bytes = {
                        let own = rows[row].offset(at).cast::<D::Register>().read_unaligned();
                        bytes.xor_bits(own).xor_bits(bytes.and_bits(own))
                    }
                );
                large |= dot.large(bytes) << eight.wrapping_mul(8);
            });
            risky &= large | u64::MAX << eights.wrapping_mul(8);
        }
        let terms = risky & unsafe { self.read::<PANELS>(Risk::Pairs, octets.start, tile) };
        [all ^ risky, risky ^ terms, terms]
    }

    #[inline(always)]
    unsafe fn read<const PANELS: usize>(&self, risk: Risk, octet: usize, tile: &Tile) -> u64 {
        let (bit, mut bits) = (self.first.wrapping_add(octet), 0);
        let first = self.start.wrapping_add((risk as usize).wrapping_mul(self.pitch).wrapping_add(bit / 8));
        // SAFETY: a panel's groups follow its risks, so a word can be read from any of those.
        each!(panel < PANELS, bits |= unsafe { first.add(panel * tile.panel_stride).cast::<u64>().read_unaligned() });
        u64::from_le(bits) >> (bit % 8)
    }
}
