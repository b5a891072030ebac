//! What paired products need to know of a weight. It is found once, when a plan first needs it.

use std::cell::Cell;

use gearsmith_core::Packing;

use super::{Broadcasts, TRIPLE, least_result};
use crate::Isa;
use crate::contraction::tile::each;
use crate::kernel::SimdFn;
use crate::simd::{LANES, Simd, Vector};

/// The squared length of a column over the usual one. A short column's error is no larger than its neighbours'.
const CONTRASTS: std::ops::RangeInclusive<f32> = 1.0 / 128.0..=32.0;

/// Past these terms the pairs of a row dwarf most of its results.
const DEPTHS: std::ops::RangeInclusive<usize> = 96..=1 << 14;

pub(crate) struct Pairing {
    pub(super) broadcasts: Broadcasts,
    /// The power of two that is nearest to the usual length of a column.
    pub(in crate::contraction) length: f32,
    pub(super) panels: Vec<Panel>,
}

#[repr(C)]
pub(super) struct Panel {
    pub pairs: [f32; LANES],
    /// Its share of the least result, which is NaN if it is summed plainly.
    pub least: f32,
}

impl Panel {
    pub fn pairs(&self) -> bool {
        !self.least.is_nan()
    }
}

impl Pairing {
    /// Stands for any other while scratch is sized.
    pub const ANY: &Self = &Self { broadcasts: Broadcasts::InRegisters, length: 1.0, panels: Vec::new() };

    /// Whether a weight in panels has the columns and the terms to repay scaling each row.
    pub fn pays(packing: &Packing) -> bool {
        let [_, panels, depth, _] = packing.shape();
        DEPTHS.contains(&depth) && panels >= 4 && depth * panels >= 700
    }

    /// Unless too many of its panels would be summed plainly, in narrow tiles.
    ///
    /// # Safety
    /// The weight has floats in this packing, and the CPU supports `isa`.
    pub unsafe fn of(weight: *const f32, packing: &Packing, isa: Isa, broadcasts: Broadcasts) -> Option<Self> {
        let [groups, panels, depth, _] = packing.shape();
        let survey = |panel: usize| {
            let survey = Survey { panel: weight.wrapping_add(panel * depth * LANES), depth, found: Cell::default() };
            // SAFETY: the weight has this panel.
            unsafe { survey.call(isa) };
            (survey.found.get(), LANES.min(packing.columns() - panel % panels * LANES))
        };
        let all = Vec::from_iter((0..groups * panels).map(survey));
        let mut squares =
            Vec::from_iter(all.iter().flat_map(|(it, count)| &it.squares[..*count]).map(|it| it.to_bits()));
        let middle = squares.len() / 2;
        let usual = f32::from_bits(*squares.select_nth_unstable(middle).1);
        let length = nearest_power_of_two(usual.sqrt());
        let panel = |(Columns { squares, pairs, zeros, fractions }, count): (Columns, usize)| {
            // A product with a permutation or with small integers has to stay exact.
            let least = |lane: usize| {
                let is_alike = CONTRASTS.contains(&(squares[lane] / usual));
                let is_dense = zeros[lane] <= depth as f32 / 8.0 && fractions[lane] > 0.0;
                (is_alike && is_dense).then(|| least_result(squares[lane], pairs[lane], depth))
            };
            let least = (0..count).try_fold(0f32, |most, lane| Some(most.max(least(lane)?)));
            Panel { pairs, least: least.unwrap_or(f32::NAN) }
        };
        let panels = Vec::from_iter(all.into_iter().map(panel));
        let is_worthwhile = 8 * panels.iter().filter(|panel| !panel.pairs()).count() <= panels.len();
        (is_worthwhile && (1e-8..1e8).contains(&length)).then_some(Self { broadcasts, length, panels })
    }
}

/// Of a positive, normal number.
#[inline(always)]
pub(super) fn nearest_power_of_two(value: f32) -> f32 {
    f32::from_bits((value * std::f32::consts::SQRT_2).to_bits() & f32::INFINITY.to_bits())
}

/// Sums over each column of a panel.
#[derive(Clone, Copy, Default)]
struct Columns {
    squares: [f32; LANES],
    pairs: [f32; LANES],
    zeros: [f32; LANES],
    /// Of how far each weight is from a multiple of 2⁻¹⁰.
    fractions: [f32; LANES],
}

struct Survey {
    panel: *const f32,
    depth: usize,
    found: Cell<Columns>,
}

impl SimdFn for Survey {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        /// The pairs of so many terms are summed in `f32`.
        const SOME: usize = 16 * TRIPLE;
        let (zero, mut found, mut all_pairs) = (simd.zero(), Columns::default(), [0f64; LANES]);
        let (mut squares, mut zeros, mut fractions) = (zero, zero, zero);
        // SAFETY, throughout: the panel has `depth` lines, and each array has one.
        each!(some < self.depth.div_ceil(SOME), unsafe {
            let (first, mut pairs) = (self.panel.add(some * SOME * LANES), zero);
            let count = SOME.min(self.depth - some * SOME);
            each!(term < count, {
                let weights = zero.load(first.add(term * LANES));
                let steps = weights * zero.splat(1024.0);
                squares = weights.mul_add(weights, squares);
                zeros = zeros + S::Register::select(weights.eq(zero), zero.splat(1.0), zero);
                fractions = fractions + (steps - steps.round_ties_even()).abs();
            });
            each!(step < count / TRIPLE, {
                let line = first.add(step * TRIPLE * LANES);
                pairs = zero.load(line).mul_add(zero.load(line.add(LANES)), pairs);
            });
            pairs.store(found.pairs.as_mut_ptr());
            each!(lane < LANES, all_pairs[lane] += f64::from(found.pairs[lane]));
        });
        each!(lane < LANES, found.pairs[lane] = all_pairs[lane] as f32);
        unsafe {
            squares.store(found.squares.as_mut_ptr());
            zeros.store(found.zeros.as_mut_ptr());
            fractions.store(found.fractions.as_mut_ptr());
        }
        self.found.set(found);
    }
}
