//! A position in a block, for the schedules that read operands where they lie.

use std::marker::PhantomData;

use super::span::Carry;
use super::{Block, Lanes, Span};
use crate::memory::CACHE_LINE;
use crate::simd::{Register, Storage, Vector, prefetch};

/// How many bytes early an input that comes from memory is asked for. The CPU's own guesses stop at each page's end.
const READ_AHEAD: usize = 2048;
/// The longest row that is asked for a whole row early. A longer one might leave the cache before its turn.
const LONGEST_SKIP: usize = 64 << 10;

/// How a [`Cursor`] reaches memory.
pub(super) trait Access {
    /// The lanes are neighbouring rows, not neighbouring elements.
    const ACROSS: bool;
    /// The last register may be short.
    const SHORT: bool;
    /// Stores go past the cache.
    const STREAM: bool;
}

pub(super) struct Along<const SHORT: bool, const STREAM: bool>;
pub(super) struct Across<const SHORT: bool>;

impl<const SHORT: bool, const STREAM: bool> Access for Along<SHORT, STREAM> {
    const ACROSS: bool = false;
    const SHORT: bool = SHORT;
    const STREAM: bool = STREAM;
}

impl<const SHORT: bool> Access for Across<SHORT> {
    const ACROSS: bool = true;
    const SHORT: bool = SHORT;
    const STREAM: bool = false;
}

/// `count` lanes from one element of one row. Whoever makes one keeps it inside the block.
pub(super) struct Cursor<'a, V, A, const VALUES: usize> {
    pub block: &'a Block,
    pub zero: V,
    pub row: usize,
    pub element: usize,
    pub count: usize,
    pub values: [V; VALUES],
    /// Room for a whole vector of the first kept row, and of each further one `kept_stride` later.
    pub kept: *mut f32,
    pub kept_stride: usize,
    pub carries: *mut Carry,
    pub access: PhantomData<A>,
}

impl<V: Vector, A: Access, const VALUES: usize> Cursor<'_, V, A, VALUES> {
    /// The operand's stride from lane to lane, and the offset at which this cursor's row or element starts.
    #[inline(always)]
    fn line(&self, operand: usize) -> (isize, isize) {
        let slot = &self.block.operands[operand];
        match A::ACROSS {
            true => (slot.row, self.element as isize * slot.element),
            false => (slot.element, self.row as isize * slot.row),
        }
    }

    #[inline(always)]
    fn address<T>(&self, operand: usize) -> *mut T {
        let lane = if A::ACROSS { self.row } else { self.element };
        self.block.operands[operand].at(self.line(operand).1 + lane as isize)
    }

    /// If it streams, it asks for what lies so many bytes ahead.
    #[inline(always)]
    fn read<T: Storage>(&self, operand: usize, ahead: usize) -> V {
        let from = self.address::<T>(operand);
        if A::STREAM {
            let mut line = 0;
            while line < V::LANES * size_of::<T>() {
                prefetch(from.cast::<u8>().wrapping_add(ahead + line));
                line += CACHE_LINE;
            }
        }
        // SAFETY: the cursor lies inside the block, for whose operands the executor vouches.
        unsafe { if A::SHORT { self.zero.load_short(from, self.count) } else { self.zero.load(from) } }
    }
}

// SAFETY, throughout: the cursor lies inside the block, for whose operands the executor vouches.
impl<V: Vector, A: Access, const VALUES: usize> Lanes for Cursor<'_, V, A, VALUES> {
    type V = V;

    #[inline(always)]
    fn constant(&self, value: f32) -> V {
        self.zero.splat(value)
    }

    #[inline(always)]
    fn value(&self, index: usize) -> V {
        self.values[index]
    }

    #[inline(always)]
    fn load<T: Storage>(&self, operand: usize) -> V {
        self.read::<T>(operand, READ_AHEAD)
    }

    /// The parts of a row are read side by side, so what lies just ahead of one has mostly been read as the next.
    #[inline(always)]
    fn load_part<T: Storage>(&self, operand: usize) -> V {
        let row = (self.block.operands[operand].row as usize).wrapping_mul(size_of::<T>());
        self.read::<T>(operand, READ_AHEAD + if row <= LONGEST_SKIP { row } else { 0 })
    }

    #[inline(always)]
    fn load_broadcast<T: Storage>(&self, operand: usize) -> V {
        match self.line(operand) {
            (0, start) => self.zero.splat(unsafe { *self.block.operands[operand].at::<T>(start) }.to_f32()),
            _ => self.load::<T>(operand),
        }
    }

    #[inline(always)]
    fn store<T: Storage>(&mut self, operand: usize, value: V) {
        let to = self.address::<T>(operand);
        let streams = A::STREAM && (V::Register::STREAMS_SEVERAL || operand == self.block.output);
        if streams && (!A::SHORT || self.count == V::LANES) {
            unsafe { value.stream(to) }
        } else if A::SHORT {
            unsafe { value.store_short(to, self.count) }
        } else {
            unsafe { value.store(to) }
        }
    }

    #[inline(always)]
    fn keep(&mut self, slot: usize, value: V) {
        unsafe { value.store(self.kept.add(slot * self.kept_stride)) }
    }

    #[inline(always)]
    fn kept(&self, slot: usize) -> V {
        unsafe { self.zero.load(self.kept.add(slot * self.kept_stride)) }
    }

    #[inline(always)]
    fn span(&self) -> Span<'_> {
        let Self { block, row, element, count, carries, .. } = *self;
        Span { block, row, element, count, is_across: false, carries }
    }
}
