//! The per-row values of a batch of rows.

use std::ops::Range;

use gearsmith_core::Tiling;

use super::{Block, Constants, PerRow, Slot, Span};
use crate::simd::{Storage, Vector};

/// Rows `first..first + count` of a block, one to a lane. Spare lanes repeat the last row.
pub(super) struct Batch<'a, V, const VALUES: usize> {
    pub block: &'a Block,
    pub zero: V,
    pub first: usize,
    pub count: usize,
    /// The block's, which an instance may have as constants.
    pub width: usize,
    length: usize,
    pub values: [V; VALUES],
}

impl<'a, V: Vector, const VALUES: usize> Batch<'a, V, VALUES> {
    #[inline(always)]
    pub fn new<C: Constants>(zero: V::Register, block: &'a Block, rows: Range<usize>, width: usize) -> Self {
        const { assert!(V::LANES <= Tiling::STRIP) };
        let (zero, first, count) = (V::repeat(zero), rows.start, rows.end - rows.start);
        Self { block, zero, first, count, width, length: C::length(block), values: [zero; VALUES] }
    }
}

impl<V: Vector, const VALUES: usize> PerRow for Batch<'_, V, VALUES> {
    type V = V;

    #[inline(always)]
    fn constant(&self, value: f32) -> V {
        self.zero.splat(value)
    }

    #[inline(always)]
    fn scalar(&self, index: usize) -> V {
        self.zero.splat(self.block.scalars[index])
    }

    #[inline(always)]
    fn length(&self) -> V {
        self.zero.splat(self.length as f32)
    }

    #[inline(always)]
    fn value(&self, index: usize) -> V {
        self.values[index]
    }

    #[inline(always)]
    fn set(&mut self, index: usize, value: V) {
        self.values[index] = value;
    }

    #[inline(always)]
    fn load<T: Storage>(&self, operand: usize) -> V {
        let slot = &self.block.operands[operand];
        // SAFETY: the batch's rows are rows of the block, and the buffer holds any vector.
        unsafe {
            if slot.row == 1 && self.count == V::LANES {
                return self.zero.load(slot.at::<T>(self.first as isize));
            }
            let mut lanes = [0.0; Tiling::STRIP];
            gather::<T>(slot, self.first, self.count, &mut lanes[..V::LANES]);
            self.zero.load(lanes.as_ptr())
        }
    }

    #[inline(always)]
    fn store<T: Storage>(&mut self, operand: usize, value: V) {
        let slot = &self.block.operands[operand];
        // SAFETY: as in `load`.
        unsafe {
            if slot.row == 1 && self.count == V::LANES {
                return value.store(slot.at::<T>(self.first as isize));
            }
            let mut lanes = [0.0; Tiling::STRIP];
            value.store(lanes.as_mut_ptr());
            for (row, &lane) in lanes[..self.count].iter().enumerate() {
                *slot.at::<T>((self.first + row) as isize * slot.row) = T::from_f32(lane);
            }
        }
    }

    #[inline(always)]
    fn span(&self) -> Span<'_> {
        let Self { block, first: row, count, .. } = *self;
        Span { block, row, element: 0, count, is_across: true, carries: std::ptr::null_mut() }
    }
}

/// # Safety
/// The operand has rows `first..first + count`, and `count` is at least 1.
unsafe fn gather<T: Storage>(slot: &Slot, first: usize, count: usize, lanes: &mut [f32]) {
    for (row, lane) in lanes[..count].iter_mut().enumerate() {
        // SAFETY: `row < count`, so the operand has this row.
        *lane = unsafe { *slot.at::<T>((first + row) as isize * slot.row) }.to_f32();
    }
    let last = lanes[count - 1];
    lanes[count..].fill(last);
}
