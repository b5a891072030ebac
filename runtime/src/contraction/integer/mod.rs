//! Products with weights that are stored as integers.
//!
//! The left factor comes as bytes, or is rounded as it is staged. Its sums with a group of weights are exact, on every
//! instruction set. Where floats must not or cannot be rounded, the weights are widened for them instead.

#[cfg(feature = "compression")]
mod expand;
mod guard;
mod multiply;
mod one_row;
mod risks;
mod round;
#[cfg(test)]
mod tests;
mod tile;
mod widen;

use gearsmith_core::Blocking;
use gearsmith_core::contraction::{Bits, OCTET, Stripes};

use super::ContractionCall;
use super::sum::{Right, Sum, ZEROS};
use super::tile::Strided;
use crate::Isa;
use crate::kernel::SimdFn;
use crate::simd::LANES;
use crate::simd::dot::WithDot;
use guard::Guard;
use multiply::Multiply;
pub(super) use round::Rounding;
pub(super) use widen::{Row, Widening};

/// The loops for weights of so many bits.
pub struct IntegerKernels {
    pub(super) round: unsafe fn(&Rounding<'_>, Isa),
    pub(super) widen: unsafe fn(&Widening<'_>, Isa),
    /// Runs a sum whose right factor is stored, with these integers for its left. See [`run`].
    pub(super) sum: unsafe fn(&ContractionCall<'_>, &Sum<'_>, Integers<'_>),
    multiply: unsafe fn(&Multiply<'_>, Isa),
}

impl IntegerKernels {
    pub(super) const fn of<const BITS: usize>() -> Self {
        // SAFETY, throughout: the caller of each vouches for its argument and its instruction set.
        Self {
            round: |rounding, isa| unsafe { round::Of::<BITS>(rounding).call(isa) },
            widen: |widening, isa| unsafe { widen::Of::<BITS>(widening).call(isa) },
            sum: run,
            multiply: |multiply, isa| unsafe { multiply::Of::<BITS, false>(multiply).with_best(isa) },
        }
    }

    #[cfg(feature = "compression")]
    pub(super) const fn sparse<const BITS: usize>() -> Self {
        // SAFETY, throughout: the caller of each vouches for its argument and its instruction set.
        Self {
            widen: |widening, isa| unsafe { expand::Of::<BITS>(widening).call(isa) },
            multiply: |multiply, isa| unsafe { multiply::Of::<BITS, true>(multiply).with_best(isa) },
            ..Self::of::<BITS>()
        }
    }

    /// Nothing is rounded for these.
    #[cfg(feature = "compression")]
    pub(super) const SPARSE_FLOATS: Self = Self {
        round: |_, _| unreachable!("floats meet floats"),
        // SAFETY: the caller vouches for the widening and the instruction set.
        widen: |widening, isa| unsafe { expand::Of::<32>(widening).call(isa) },
        sum: run,
        multiply: |_, _| unreachable!("floats meet floats"),
    };
}

/// What the integers of one group of one row stand for: `(integer − zero) · scale`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Spacing {
    pub scale: f32,
    pub minus_zero: i32,
    /// Of `integer − zero` over the group, if the weights have zero points or 4 bits.
    pub minus_sum: i32,
    /// In the first group, that of the whole row before it was rounded. NaN if it could not be, and 0 if it is exact.
    pub length: f32,
}

/// A left factor of integers. Offsets count bytes.
#[derive(Clone, Copy)]
pub(super) struct Integers<'a> {
    pub start: *const u8,
    /// Where each row begins, and where in a row each step, as [`places`] gives them. Filling can be read.
    pub rows: &'a [isize],
    pub places: &'a [isize],
    pub spacings: Strided<*const Spacing>,
}

/// A stored weight, from one of its panels on.
#[derive(Clone, Copy)]
pub(super) struct Stored<'a> {
    pub tensor: *const u8,
    pub stripes: &'a Stripes,
    pub first: usize,
}

impl Stored<'_> {
    #[inline(always)]
    fn at(self, panel: usize) -> Self {
        Self { first: self.first + panel, ..self }
    }

    #[inline(always)]
    fn panel(&self) -> *const u8 {
        self.tensor.wrapping_add(self.stripes.panel_start(self.first))
    }

    fn panel_stride(&self) -> usize {
        self.stripes.group_start(self.stripes.groups)
    }

    #[inline(always)]
    pub fn factors(&self) -> *const f32 {
        self.tensor.cast()
    }
}

/// The terms that a micro-kernel takes at once. They are 8 bytes of a row.
fn step(stripes: &Stripes) -> usize {
    if stripes.format.bits == Bits::Sixteen { OCTET / 2 } else { OCTET }
}

/// The floats that [`places`] needs.
pub(super) fn floats_for_places(stripes: &Stripes) -> usize {
    stripes.depth() / step(stripes) * size_of::<isize>() / size_of::<f32>()
}

/// Where in a row each step lies, given where each run does.
///
/// # Safety
/// `to` has room for them, and is used for nothing else while they are.
pub(super) unsafe fn places<'a>(stripes: &Stripes, run: impl Fn(usize) -> isize, to: *mut f32) -> &'a [isize] {
    let each = stripes.padded / step(stripes);
    // SAFETY: the caller vouches for the room.
    let places = unsafe { std::slice::from_raw_parts_mut(to.cast(), stripes.runs * each) };
    for (index, steps) in places.chunks_exact_mut(each).enumerate() {
        steps.iter_mut().zip((run(index)..).step_by(8)).for_each(|(step, place)| *step = place);
    }
    places
}

impl Spacing {
    /// The floats that so many take.
    pub const fn floats(count: usize) -> usize {
        count.saturating_mul(size_of::<Self>() / size_of::<f32>())
    }
}

impl Integers<'_> {
    /// Gives rows that all have one spacing the sums that the weights' zero points need, if they have any.
    ///
    /// # Safety
    /// The rows are bytes with the terms of `stripes`, and `to` has room for a spacing for each group of each.
    pub unsafe fn space(&mut self, common: Spacing, stripes: &Stripes, to: *mut Spacing) {
        let rows = if stripes.format.has_zeros { self.rows } else { &[0] };
        for (index, &row) in rows.iter().enumerate() {
            for group in 0..stripes.groups {
                let first = group * stripes.group;
                let count =
                    if stripes.format.has_zeros { stripes.run.saturating_sub(first).min(stripes.group) } else { 0 };
                let sum = |&run: &isize| {
                    // SAFETY: these terms lie in the run.
                    let bytes = unsafe { std::slice::from_raw_parts(self.start.offset(row + run).add(first), count) };
                    bytes.iter().fold(0i32, |sum, &byte| sum.wrapping_add(byte.into()))
                        + count as i32 * common.minus_zero
                };
                let minus_sum = -self.places.iter().step_by(stripes.padded / OCTET).map(sum).sum::<i32>();
                // SAFETY: `to` has a spacing for each group of each row.
                unsafe { to.add(index * stripes.groups + group).write(Spacing { minus_sum, ..common }) };
            }
        }
        self.spacings =
            Strided { start: to, stride: if stripes.format.has_zeros { stripes.groups as isize } else { 0 } };
    }
}

/// # Safety
/// As for [`Sum::run`], but its left factor is read only if the call's is of floats. Its addend is not its sums.
unsafe fn run(call: &ContractionCall<'_>, sum: &Sum<'_>, left: Integers<'_>) {
    let Right::Stored(right, buffer) = sum.right else { unreachable!("integers meet a stored weight") };
    let (panels, addend) = (sum.columns.div_ceil(LANES), sum.addend.unwrap_or(ZEROS));
    let multiply = Multiply { left, right, panels, sums: sum.sums, addend: (!call.is_exact).then_some(addend) };
    // SAFETY: the operands are those of `sum`.
    unsafe { (call.integer_kernels().multiply)(&multiply, call.isa) };

    // SAFETY: each row has a spacing.
    let is_wild = |row: usize| unsafe { (*left.spacings.at(row as isize).start).length.is_nan() };
    if call.has_bytes() || !(right.stripes.format.bits == Bits::Sixteen || (0..left.rows.len()).any(is_wild)) {
        return;
    }
    let mut is_spoilt = [false; Blocking::MOST_ROWS];
    for panel in 0..panels {
        let (right, [sums, addend]) = (right.at(panel), [sum.sums, addend].map(|plane| plane.at(0, panel * LANES)));
        // SAFETY: the panel is one of those that were just summed.
        unsafe { Guard { left, right, sums, is_spoilt: &raw mut is_spoilt }.call(call.isa) };
        let own = Sum { right: Right::Stored(right, buffer), sums, addend: Some(addend), ..*sum };
        // SAFETY: `own` is one panel of `sum`, whose operands the caller vouches for.
        unsafe { own.again(call, &is_spoilt) };
    }
}
