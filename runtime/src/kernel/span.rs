//! What a formula does that depends on where its elements lie, or that has wide integers. Only the schedule `Rows` has it.

use std::sync::OnceLock;

use gearsmith_core::moves::Integer;
use gearsmith_core::{Tiling, limits};

use super::Block;
use super::integers::{Int, Ints, fill, lanes, spill};
use crate::error::Error;
use crate::simd::{LANES, Storage, Vector};

/// What the blocks of such a step share.
#[derive(Default)]
pub(crate) struct Shared {
    /// The step's scalars, as integers.
    pub integers: [i64; limits::ATTRIBUTES],
    /// The first failure of any thread.
    pub failure: OnceLock<Error>,
}

/// A running total: an `f64` or an `i64`, by its bits.
pub(super) type Carry = u64;

/// `count` lanes of a block: elements of one row, or else rows. Whoever makes one keeps it inside the block.
///
/// Only [`Span::index`] and [`Span::add_to_column`] take a vector of more than one register.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub(super) block: &'a Block,
    pub(super) row: usize,
    pub(super) element: usize,
    pub(super) count: usize,
    pub(super) is_across: bool,
    /// Room for [`limits::SCANS`], if the lanes are elements. The spans of a row come in order.
    pub(super) carries: *mut Carry,
}

// SAFETY, throughout: the span lies inside the block, for whose operands and shared state the executor vouches.
impl Span<'_> {
    /// An operand's element in the first lane, and its stride from lane to lane.
    #[inline(always)]
    fn line<T>(self, operand: usize) -> (*mut T, isize) {
        let slot = &self.block.operands[operand];
        let first = slot.at(self.row as isize * slot.row + self.element as isize * slot.element);
        (first, if self.is_across { slot.row } else { slot.element })
    }

    /// Spare lanes repeat the first.
    #[inline(always)]
    fn read<T: Copy>(self, operand: usize) -> [T; LANES] {
        let (from, stride) = self.line::<T>(operand);
        let mut elements = [unsafe { from.read() }; LANES];
        if stride == 1 && self.count == LANES {
            elements = unsafe { from.cast::<[T; LANES]>().read() };
        } else if stride != 0 {
            for (lane, element) in elements.iter_mut().enumerate().take(self.count) {
                *element = unsafe { from.offset(lane as isize * stride).read() };
            }
        }
        elements
    }

    #[inline(always)]
    fn write<T: Copy>(self, operand: usize, elements: [T; LANES]) {
        let (to, stride) = self.line::<T>(operand);
        if stride == 1 && self.count == LANES {
            return unsafe { to.cast::<[T; LANES]>().write(elements) };
        }
        for (lane, &element) in elements.iter().enumerate().take(self.count) {
            unsafe { to.offset(lane as isize * stride).write(element) };
        }
    }

    #[inline(always)]
    pub fn load<T: Int>(self, operand: usize) -> Ints {
        let elements = self.read::<T>(operand);
        lanes!(lane => elements[lane].widen())
    }

    #[inline(always)]
    pub fn store<T: Int>(self, operand: usize, values: Ints) {
        let mut elements = [T::wrap(0); LANES];
        for (element, value) in elements.iter_mut().zip(values.0) {
            *element = T::wrap(value);
        }
        self.write(operand, elements);
    }

    #[inline(always)]
    pub fn scalar(self, index: usize) -> Ints {
        Ints::splat(unsafe { (*self.block.shared).integers[index] })
    }

    #[inline(always)]
    pub fn row_index(self) -> Ints {
        lanes!(lane => (self.block.first_row + self.row + if self.is_across { lane } else { 0 }) as i64)
    }

    /// Each element's place in its row.
    #[inline(always)]
    pub fn index<V: Vector>(self, proof: V) -> V {
        const PLACES: [f32; Tiling::STRIP] = {
            let (mut places, mut lane) = ([0.0; Tiling::STRIP], 0);
            while lane < Tiling::STRIP {
                (places[lane], lane) = (lane as f32, lane + 1);
            }
            places
        };
        const { assert!(V::LANES <= Tiling::STRIP) };
        proof.splat(self.element as i32 as f32) + unsafe { proof.load(PLACES.as_ptr()) }
    }

    /// A division by 0 gives 0, and fails the step.
    #[inline(always)]
    pub fn apply(self, op: Integer, a: Ints, b: Ints) -> Ints {
        lanes!(lane => match op.apply(a.0[lane], b.0[lane]) {
            Some(value) => value,
            None => self.fail(lane, None),
        })
    }

    /// With a bad index, or else for a division. Spare lanes cannot fail.
    #[cold]
    fn fail(self, lane: usize, index: Option<i64>) -> i64 {
        if lane < self.count {
            let error =
                || index.map_or_else(Error::by_zero, |index| Error::not_in_row(index, self.block.length as i64));
            unsafe { &*self.block.shared }.failure.get_or_init(error);
        }
        0
    }

    /// The element of a lane's row that its index points to. A bad one fails the step.
    #[inline(always)]
    fn pick<T: Copy>(self, operand: usize, lane: usize, index: i64) -> Option<T> {
        if lane >= self.count || index as u64 >= self.block.length as u64 {
            self.fail(lane, Some(index));
            return None;
        }
        let (slot, row) = (&self.block.operands[operand], self.row + if self.is_across { lane } else { 0 });
        Some(unsafe { slot.at::<T>(row as isize * slot.row + index as isize * slot.element).read() })
    }

    #[inline(always)]
    pub fn gather<T: Storage, V: Vector>(self, proof: V, operand: usize, indexes: Ints) -> V {
        let mut values = [0.0; LANES];
        for (lane, value) in values.iter_mut().enumerate().take(self.count) {
            *value = self.pick(operand, lane, indexes.0[lane]).map_or(0.0, T::to_f32);
        }
        fill(proof, &values)
    }

    #[inline(always)]
    pub fn gather_ints<T: Int>(self, operand: usize, indexes: Ints) -> Ints {
        lanes!(lane => self.pick(operand, lane, indexes.0[lane]).map_or(0, T::widen))
    }

    /// The running total so far.
    #[inline(always)]
    fn carry(self, slot: usize) -> Carry {
        if self.element == 0 { 0 } else { unsafe { self.carries.add(slot).read() } }
    }

    /// The sum of the row up to each element, in `f64`.
    #[inline(always)]
    pub fn scan<V: Vector>(self, slot: usize, terms: V) -> V {
        let (mut values, mut total) = (spill(terms), f64::from_bits(self.carry(slot)));
        for value in values.iter_mut().take(self.count) {
            total += f64::from(*value);
            *value = total as f32;
        }
        unsafe { self.carries.add(slot).write(total.to_bits()) };
        fill(terms, &values)
    }

    #[inline(always)]
    pub fn scan_ints(self, slot: usize, mut terms: Ints) -> Ints {
        let mut total = self.carry(slot) as i64;
        for value in terms.0.iter_mut().take(self.count) {
            total = total.wrapping_add(*value);
            *value = total;
        }
        unsafe { self.carries.add(slot).write(total as Carry) };
        terms
    }

    /// Adds to the sums of a group of rows, which lie a row apart for each such output.
    #[inline(always)]
    pub fn add_to_column<V: Vector>(self, slot: usize, terms: V) {
        let sums = self.block.partials.wrapping_add(slot * self.block.length + self.element);
        match self.count == V::LANES {
            true => unsafe { (terms.load(sums) + terms).store(sums) },
            false => unsafe { (terms.load_short(sums, self.count) + terms).store_short(sums, self.count) },
        }
    }

    /// Reads part `PART` of an operand whose `PARTS` parts take turns. Whole registers are read where they can be,
    /// and the compiler makes shuffles of the rest.
    #[inline(always)]
    pub fn load_interleaved<T: Storage, V: Vector, const PART: usize, const PARTS: usize>(
        self,
        proof: V,
        operand: usize,
    ) -> V {
        let (from, stride) = self.line::<T>(operand);
        if stride != PARTS as isize || self.count < LANES {
            return unsafe { proof.load(self.read::<T>(operand).as_ptr()) };
        }
        let (mut all, mut own) = ([[0.0; LANES]; PARTS], [0.0; LANES]);
        for (index, register) in all.iter_mut().enumerate() {
            *register = spill(unsafe { proof.load(from.sub(PART).add(index * LANES)) });
        }
        for (lane, value) in own.iter_mut().enumerate() {
            *value = all.as_flattened()[lane * PARTS + PART];
        }
        fill(proof, &own)
    }

    /// Writes all the parts of such an output, which are the operands from `first` on.
    #[inline(always)]
    pub fn store_interleaved<T: Storage, V: Vector, const PARTS: usize>(self, first: usize, parts: [V; PARTS]) {
        let ((to, stride), mut all) = (self.line::<T>(first), [[0.0; LANES]; PARTS]);
        let is_whole =
            stride == PARTS as isize && self.count == LANES && self.line::<T>(first + 1).0 == to.wrapping_add(1);
        for (part, &values) in parts.iter().enumerate() {
            if is_whole {
                for (lane, value) in spill(values).into_iter().enumerate() {
                    all.as_flattened_mut()[lane * PARTS + part] = value;
                }
            } else {
                let mut elements = [T::from_f32(0.0); LANES];
                unsafe { values.store(elements.as_mut_ptr()) };
                self.write(first + part, elements);
            }
        }
        for (index, register) in all.iter().enumerate().take(if is_whole { PARTS } else { 0 }) {
            unsafe { fill(parts[0], register).store(to.add(index * LANES)) };
        }
    }
}
