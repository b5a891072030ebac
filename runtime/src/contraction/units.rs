//! Shares out units of work.
//!
//! Each thread begins with an even stretch, the same on every call, so that its weights may still be in its cache.
//! One that is done takes over the far half of what another has left, since cores are seldom equally fast.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use gearsmith_core::share;

/// What a thread has left, in lots: the first in the low half, and the end in the high.
///
/// It is written into a caller's bytes, which padding would leave uninitialised. So zeros fill its cache line.
#[repr(align(64))]
pub(super) struct Stretch(AtomicU64, #[allow(dead_code)] [u64; 7]);

/// The units of one thread, in the order in which it is to run them.
pub(super) struct Units<'a> {
    stretches: &'a [Stretch],
    own: usize,
    count: usize,
    /// The units of a lot, and what is left of the last one taken.
    lot: usize,
    taken: Range<usize>,
}

fn lot(count: usize, parts: usize) -> usize {
    count.div_ceil(64 * parts).max(1)
}

fn packed(lots: Range<u64>) -> u64 {
    lots.start | lots.end << 32
}

impl Stretch {
    pub fn new(count: usize, parts: usize, part: usize) -> Self {
        let lots = share(count.div_ceil(lot(count, parts)), parts, part);
        Self(packed(lots.start as u64..lots.end as u64).into(), [0; 7])
    }

    /// Cuts it at the lot that `at` gives, keeps one side, and returns the other.
    fn cut(&self, at: fn(&Range<u64>) -> u64, keeps_front: bool) -> Option<Range<u64>> {
        let sides = |bits: u64| {
            let lots = Some(bits & u64::from(u32::MAX)..bits >> 32).filter(|lots| !lots.is_empty())?;
            let (front, back) = (lots.start..at(&lots), at(&lots)..lots.end);
            Some(if keeps_front { (front, back) } else { (back, front) })
        };
        let before = self.0.fetch_update(Relaxed, Relaxed, |bits| Some(packed(sides(bits)?.0))).ok()?;
        Some(sides(before)?.1)
    }
}

impl<'a> Units<'a> {
    pub fn new(stretches: &'a [Stretch], own: usize, count: usize) -> Self {
        Self { stretches, own, count, lot: lot(count, stretches.len()), taken: 0..0 }
    }

    fn next_lot(&self) -> Option<u64> {
        let own = &self.stretches[self.own];
        if let Some(first) = own.cut(|lots| lots.start + 1, false) {
            return Some(first.start);
        }
        let mut others = self.stretches[self.own + 1..].iter().chain(&self.stretches[..self.own]);
        let lots = others.find_map(|other| other.cut(|lots| lots.start.midpoint(lots.end), true))?;
        own.0.store(packed(lots.start + 1..lots.end), Relaxed);
        Some(lots.start)
    }
}

impl Iterator for Units<'_> {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        if self.taken.is_empty() {
            let first = self.next_lot()? as usize * self.lot;
            self.taken = first..self.count.min(first + self.lot);
        }
        self.taken.next()
    }
}
