//! Reduces long rows tile by tile, so that a few of them can still use every core.
//!
//! Each tile leaves a partial result, and those of a row are combined in tile order, in `f64`. The tiles follow from
//! the shape alone, so it makes no difference to the bits whether one thread takes a whole row or many share it.

use gearsmith_core::{Tiling, share};

use super::rows::Step;
use super::{Address, Launch};
use crate::simd::Fold;
use crate::threads::Threads;

/// The tiles of a step, and the places of their results in the scratch.
///
/// A group is the rows of one call: one row, or a strip of columns. It has a total for each reduction, then per tile a
/// partial result for each reduction of a pass, each with a lane per row.
pub(super) struct Grid {
    groups: usize,
    /// Rows of the innermost loop, and the most of a group.
    rows: usize,
    lanes: usize,
    tiles: usize,
    tiles_per_segment: usize,
    reductions: usize,
    widest_pass: usize,
}

impl Grid {
    pub fn new(launch: &Launch, tiling: &Tiling, folds: &[&[Fold]]) -> Self {
        let (&rows, outer) = launch.loops.split_last().unwrap_or((&1, &[]));
        let lanes = (tiling.batch as usize).min(rows).max(1);
        let tiles_per_segment = launch.width.div_ceil(tiling.tile as usize);
        Self {
            groups: outer.iter().product::<usize>() * rows.div_ceil(lanes),
            rows,
            lanes,
            tiles: launch.segments.iter().product::<usize>() * tiles_per_segment,
            tiles_per_segment,
            reductions: folds.iter().map(|pass| pass.len()).sum(),
            widest_pass: folds.iter().map(|pass| pass.len()).max().unwrap_or(0),
        }
    }

    pub fn bytes(&self) -> usize {
        self.groups.saturating_mul(self.partials(self.tiles) * size_of::<f32>())
    }

    /// Where a tile's partial results begin within those of its group.
    fn partials(&self, tile: usize) -> usize {
        (self.reductions + tile * self.widest_pass) * self.lanes
    }

    fn rows_of(&self, group: usize) -> std::ops::Range<usize> {
        let per_turn = self.rows.div_ceil(self.lanes);
        let (turn, first) = (group / per_turn * self.rows, group % per_turn * self.lanes);
        turn + first..turn + self.rows.min(first + self.lanes)
    }
}

/// # Safety
/// The step's addresses are those of its operands, and `results` has the bytes that its grid needs.
pub(super) unsafe fn run(step: &Step<'_>, folds: &[&[Fold]], results: Address) {
    let tiles = Tiles { step, folds, results, grid: Grid::new(step.launch, step.tiling, folds) };
    let Grid { groups, tiles: per_group, .. } = tiles.grid;
    let threads = (step.tiling.threads as usize).min(step.session.threads());

    // SAFETY, throughout: passes run in order, and each tile of each group once.
    if groups.is_multiple_of(threads) || groups >= 8 * threads {
        // A thread takes a group through all passes while it is in the cache.
        step.session.split(threads, &|part, parts| {
            for group in share(groups, parts, part) {
                for pass in 0..folds.len() {
                    (0..per_group).for_each(|tile| unsafe { tiles.sweep(group, tile, pass) });
                    unsafe { tiles.combine(group, pass) };
                }
                unsafe { tiles.sweep(group, 0, folds.len()) };
            }
        });
    } else {
        for pass in 0..folds.len() {
            step.session.split(threads, &|part, parts| {
                share(groups * per_group, parts, part)
                    .for_each(|n| unsafe { tiles.sweep(n / per_group, n % per_group, pass) });
            });
            (0..groups).for_each(|group| unsafe { tiles.combine(group, pass) });
        }
        (0..groups).for_each(|group| unsafe { tiles.sweep(group, 0, folds.len()) });
    }
}

struct Tiles<'a> {
    step: &'a Step<'a>,
    folds: &'a [&'a [Fold]],
    results: Address,
    grid: Grid,
}

impl Tiles<'_> {
    fn results_of(&self, group: usize) -> *mut f32 {
        self.results.0.cast::<f32>().wrapping_add(group * self.grid.partials(self.grid.tiles))
    }

    /// Runs a pass over a tile; or, one past the last pass, stores the group's per-row outputs.
    unsafe fn sweep(&self, group: usize, tile: usize, pass: usize) {
        let (per_segment, length) = (self.grid.tiles_per_segment.max(1), self.step.tiling.tile as usize);
        let start = tile % per_segment * length;
        let elements = start..self.step.launch.width.min(start + length);
        let mut block = self.step.block();
        self.step.aim(&mut block, self.grid.rows_of(group), tile / per_segment, elements);
        block.pass = pass;
        block.totals = self.results_of(group);
        block.partials = self.results_of(group).wrapping_add(self.grid.partials(tile));
        // SAFETY: the block is inside the operands, and the earlier passes have been combined.
        unsafe { self.step.call(&block) };
    }

    unsafe fn combine(&self, group: usize, pass: usize) {
        let (results, rows) = (self.results_of(group), self.grid.rows_of(group).len());
        let earlier: usize = self.folds[..pass].iter().map(|pass| pass.len()).sum();
        for (index, &fold) in self.folds[pass].iter().enumerate() {
            for lane in index * rows..(index + 1) * rows {
                // SAFETY: every tile of this pass has written its lanes, and the total's place is this group's.
                let partials =
                    (0..self.grid.tiles).map(|tile| unsafe { *results.add(self.grid.partials(tile) + lane) });
                let total = partials.map(f64::from).fold(fold.identity().into(), |total: f64, partial| match fold {
                    Fold::Sum => total + partial,
                    Fold::Max | Fold::QuickMax if partial > total || partial.is_nan() => partial,
                    Fold::Min if partial < total || partial.is_nan() => partial,
                    Fold::Max | Fold::QuickMax | Fold::Min => total,
                });
                unsafe { *results.add(earlier * rows + lane) = total as f32 };
            }
        }
    }
}
