//! Top-p sampling, in the tile form, with vectors.

use gearsmith::{Hardware, InstructionSet, Tile};

/// A tile is one row.
#[gearsmith::tiling_data]
pub struct RowByRow {
    rows_per_tile: u32,
}

const fn tiling(_shapes: &[&[usize]], _hardware: &Hardware) -> RowByRow {
    RowByRow { rows_per_tile: 1 }
}

/// Draws from the likeliest tokens that together have a probability of `p`. `uniform` is from 0 to 1.
#[gearsmith::kernel(tiling = tiling, shapes(odds = [.., n], uniform = [..], token = [..]), requires(n > 0))]
pub fn top_p<S: InstructionSet>(tile: Tile<RowByRow, S>, odds: &[f32], uniform: &[f32], token: &mut [i64], p: f32) {
    // Floats are ordered as their bits are, so the highest cut that leaves enough is found bit by bit, with no sort.
    let mut cut = 0;
    for bit in (0..30).rev() {
        cut |= u32::from(mass_from(&tile, odds, f32::from_bits(cut | 1 << bit)) >= p) << bit;
    }
    let cut = f32::from_bits(cut.max(1));
    let mut rest = uniform[0] * mass_from(&tile, odds, cut);
    for (index, own) in odds.iter().enumerate().filter(|(_, own)| **own >= cut) {
        (token[0], rest) = (if rest >= 0.0 { index as i64 } else { token[0] }, rest - own);
    }
}

#[inline(always)]
fn mass_from<S: InstructionSet>(tile: &Tile<'_, RowByRow, S>, odds: &[f32], cut: f32) -> f32 {
    let (cut, zero, mut total) = (tile.splat(cut), tile.splat(0.0), tile.splat(0.0));
    for some in odds.chunks(16) {
        let some = tile.load(some, 0.0);
        total = total + cut.le(some).select(some, zero);
    }
    total.sum()
}
