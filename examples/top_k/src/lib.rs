//! Top-k, which the row form cannot say, in the tile form.

use gearsmith::Hardware;

/// How top-k divides its work.
#[gearsmith::tiling_data]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopKTiling {
    /// Every tiling struct has this field: it says how many rows a tile gets.
    pub rows_per_tile: u32,
    /// The length of a row.
    pub width: u64,
}

/// Gives a tile as many rows as fill the local buffer. `shapes` has the inputs, then the outputs.
pub const fn tiling(shapes: &[&[usize]], hardware: &Hardware) -> TopKTiling {
    let width = shapes[0][shapes[0].len() - 1];
    TopKTiling { rows_per_tile: (hardware.local_bytes / 4).div_ceil(width) as u32, width: width as u64 }
}

/// The `k` greatest values of each row, greatest first, and their positions.
///
/// Of equal values the first wins, and NaN counts as greatest, as in PyTorch.
#[gearsmith::kernel(
    tiling = tiling,
    shapes(x = [.., n], values = [.., k], indices = [.., k]),
    requires(1 <= k, k <= n),
    dtypes(f32, f16, bf16),
)]
pub fn top_k<T: Float>(tile: Tile<TopKTiling>, x: &[T], values: &mut [T], indices: &mut [i64], k: usize) {
    let rows = x.chunks_exact(tile.tiling().width as usize);
    for ((row, values), indices) in rows.zip(values.chunks_exact_mut(k)).zip(indices.chunks_exact_mut(k)) {
        for (index, &value) in row[..k].iter().enumerate() {
            insert(&mut values[..=index], &mut indices[..=index], value, index);
        }
        for (block, candidates) in row[k..].chunks(BLOCK).enumerate() {
            // Most blocks hold nothing that belongs in the top, and this test of a whole block is vectorised.
            let (least, mut any) = (values[k - 1].to_f32(), false);
            for candidate in candidates {
                any |= beats(candidate.to_f32(), least);
            }
            for (offset, &candidate) in candidates.iter().enumerate().take(if any { BLOCK } else { 0 }) {
                if beats(candidate.to_f32(), values[k - 1].to_f32()) {
                    insert(values, indices, candidate, k + block * BLOCK + offset);
                }
            }
        }
    }
}

const BLOCK: usize = 64;

// Helpers are compiled for each instruction set only if they are inlined.
#[inline(always)]
fn beats(a: f32, b: f32) -> bool {
    (a > b) | (a.is_nan() & !b.is_nan())
}

/// Puts a value into a sorted list, whose last place is given up.
#[inline(always)]
fn insert<T: gearsmith::Float>(values: &mut [T], indices: &mut [i64], value: T, index: usize) {
    let mut place = values.len() - 1;
    while place > 0 && beats(value.to_f32(), values[place - 1].to_f32()) {
        (values[place], indices[place]) = (values[place - 1], indices[place - 1]);
        place -= 1;
    }
    (values[place], indices[place]) = (value, index as i64);
}
