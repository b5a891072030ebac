//! Counts and times the calls of a session, by shape, in a table of fixed size.

mod governor;
mod traffic;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use crate::definition::Definition;
use crate::signature::Call;
use governor::Governor;
pub use traffic::{ShapeTraffic, Traffic};

/// One call in so many is timed, since reading the clock twice costs more than all the rest.
const SAMPLE: u64 = 16;

/// Stands in a key for the dims of an absent input, and ends those of an input of any rank.
const NO_DIM: usize = usize::MAX;

pub(crate) struct Monitor {
    /// Open addressing. At most half are ever taken, and none is given up.
    slots: Box<[OnceLock<Box<Row>>]>,
    room: AtomicUsize,
    /// The calls of the shapes that found no room.
    others: AtomicU64,
    /// The threads that a step may use now, and what decides that if it may change.
    width: AtomicUsize,
    governor: Option<Mutex<Governor>>,
}

/// The slot of a plan's shape. One past the table stands for a shape that found no room.
#[derive(Clone, Copy, Default)]
pub(crate) struct Slot(u32);

struct Row {
    definition: &'static Definition,
    /// As [`Call::each_dim`] gives it.
    key: Vec<usize>,
    is_miss: bool,
    calls: AtomicU64,
    /// How many were timed, and then in nanoseconds.
    timed: AtomicU64,
    total: AtomicU64,
    least: AtomicU64,
    most: AtomicU64,
}

impl Call<'_> {
    /// The value of each named dim, and then the shape of each input that takes any.
    #[inline]
    fn each_dim(&self, mut each: impl FnMut(usize)) {
        (0..self.definition.symbols.len()).for_each(|index| each(self.symbol(index).map_or(NO_DIM, |found| found.0)));
        for (_, input) in self.definition.values.iter().zip(self.inputs).filter(|(value, _)| value.dims.is_none()) {
            input.iter().flat_map(|spec| spec.shape()).chain(&[NO_DIM]).for_each(|&size| each(size));
        }
    }
}

impl Monitor {
    pub const MOST_SHAPES: usize = 1 << 20;

    pub fn new(shapes: usize, threads: usize, is_adaptive: bool) -> Self {
        Self {
            slots: (0..(2 * shapes).next_power_of_two()).map(|_| OnceLock::new()).collect(),
            room: shapes.into(),
            others: 0.into(),
            width: threads.into(),
            governor: (is_adaptive && threads > 1).then(|| Governor::new(threads).into()),
        }
    }

    #[inline]
    pub fn width(&self) -> usize {
        self.width.load(Relaxed)
    }

    /// Finds or makes the row of a checked call.
    #[inline]
    pub fn slot(&self, call: &Call<'_>, is_miss: bool) -> Slot {
        let mut hash = std::ptr::from_ref(call.definition).addr() as u64;
        call.each_dim(|size| hash = (hash.rotate_left(29) ^ size as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15));
        let mut index = (hash >> 32) as usize;
        loop {
            index = (index + 1) & (self.slots.len() - 1);
            let Some(row) = self.slots[index].get().map(Box::as_ref).or_else(|| self.claim(index, call, is_miss))
            else {
                return Slot(u32::MAX);
            };
            let (mut own, mut is_same) = (row.key.iter(), std::ptr::eq(row.definition, call.definition));
            call.each_dim(|size| is_same &= own.next() == Some(&size));
            if is_same {
                return Slot(index as u32);
            }
        }
    }

    /// The row that is in a slot after this, which another thread may have put there.
    #[cold]
    fn claim(&self, index: usize, call: &Call<'_>, is_miss: bool) -> Option<&Row> {
        if self.room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(1)).is_ok() {
            let (definition, mut key, [calls, timed, total, most]) = (call.definition, Vec::new(), Default::default());
            call.each_dim(|size| key.push(size));
            let row = Row { definition, key, is_miss, calls, timed, total, least: u64::MAX.into(), most };
            if self.slots[index].set(row.into()).is_err() {
                self.room.fetch_add(1, Relaxed);
            }
        }
        self.slots[index].get().map(Box::as_ref)
    }

    #[inline]
    fn row(&self, slot: Slot) -> Option<&Row> {
        self.slots.get(slot.0 as usize)?.get().map(Box::as_ref)
    }

    /// Counts a call, and returns how many came before it.
    #[inline]
    pub fn count(&self, slot: Slot) -> u64 {
        self.row(slot).map_or(&self.others, |row| &row.calls).fetch_add(1, Relaxed)
    }

    /// Counts a call that is about to run, and returns the time if this one is to be timed.
    #[inline]
    pub fn begin(&self, slot: Slot) -> Option<Instant> {
        // The first few are all timed, so that a rare shape has more to show than its cold call.
        let before = self.count(slot);
        (before < SAMPLE || before.is_multiple_of(SAMPLE) || self.governor.is_some()).then(Instant::now)
    }

    pub fn end(&self, slot: Slot, began: Instant) {
        let (Some(row), nanoseconds) = (self.row(slot), began.elapsed().as_nanos() as u64) else { return };
        row.total.fetch_add(nanoseconds, Relaxed);
        row.timed.fetch_add(1, Relaxed);
        row.most.fetch_max(nanoseconds, Relaxed);
        let least = row.least.fetch_min(nanoseconds, Relaxed).min(nanoseconds);
        // A caller never waits for another, whose call is as good a sample.
        if let Some(mut governor) = self.governor.as_ref().and_then(|governor| governor.try_lock().ok()) {
            self.width.store(governor.observe(nanoseconds, least), Relaxed);
        }
    }
}
