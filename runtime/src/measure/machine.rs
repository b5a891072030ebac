//! The most that a machine can compute and move, on all threads of a session.

use std::cell::Cell;
use std::hint::black_box;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::turn;
use crate::kernel::Entries;
use crate::memory::Address;
use crate::simd::dot::{Dot, DotFn, WithDot};
use crate::simd::{LANES, Primitives, Simd, Vector};
use crate::threads::Threads;
use crate::{DType, Result, Session, Tensor};

/// Multiply-adds a second in one turn: of integers of 8 or 16 bits, or else of floats.
pub fn peak(session: &Session, bits: usize) -> Result<f64> {
    const ENTRIES: Entries<Cell<usize>> = crate::per_isa!(|simd, done: &Cell<usize>| done.set(chains(simd)));
    // SAFETY: a session's instruction set is supported.
    rate(session, &|done| unsafe {
        match bits {
            8 => IntegerChains::<8>(done).with_best(session.isa()),
            16 => IntegerChains::<16>(done).with_best(session.isa()),
            _ => ENTRIES.call(session.isa(), done),
        }
    })
}

/// The same for paired products of floats, or 0 if the session has none.
pub fn paired_peak(session: &Session) -> Result<f64> {
    const ENTRIES: Entries<Cell<usize>> = crate::per_isa!(|simd, done: &Cell<usize>| done.set(paired_chains(simd)));
    if session.pairs().is_none() {
        return Ok(0.0);
    }
    // SAFETY: a session's instruction set is supported.
    rate(session, &|done| unsafe { ENTRIES.call(session.isa(), done) })
}

/// Multiply-adds a second when each thread runs `work`, which says how many it has done.
fn rate(session: &Session, work: &(dyn Fn(&Cell<usize>) + Sync)) -> Result<f64> {
    let each = AtomicUsize::new(0);
    let seconds = on_each_thread(session, &|_| {
        let done = Cell::new(0);
        work(&done);
        each.store(done.get(), Relaxed);
    })?;
    Ok((each.into_inner() * session.threads()) as f64 / seconds)
}

/// Bytes a second, for data of this size: read, or copied, whichever is quicker.
pub fn bandwidth(session: &Session, bytes: usize) -> Result<f64> {
    const ENTRIES: Entries<[Address; 2]> = crate::per_isa!(|simd, ends: &[Address; 2]| read(simd, ends));
    let each = (bytes / session.threads()).max(1).next_multiple_of(4096);
    let mut memory = Tensor::zeros(DType::U8, [session.threads(), each])?;
    let memory = memory.as_bytes_mut()?;
    // Pages that were never written are all the same page.
    memory.fill(1);
    let (start, passes) = (&Address(memory.as_mut_ptr()), (4_usize << 20).div_ceil(each));
    let mut least = f64::INFINITY;
    for copies in [false, true, false, true] {
        // SAFETY: each part has its own bytes, and a session's instruction set is supported.
        least = least.min(on_each_thread(session, &|part| unsafe {
            let own = start.0.add(part * each);
            for _ in 0..passes {
                match copies {
                    true => black_box(own).copy_to_nonoverlapping(own.add(each / 2), each / 2),
                    false => ENTRIES.call(session.isa(), &[Address(own), Address(own.add(each))]),
                }
            }
        })?);
    }
    Ok((passes * each * session.threads()) as f64 / least)
}

/// The seconds that a task takes when each thread has one.
fn on_each_thread(session: &Session, task: &(dyn Fn(usize) + Sync)) -> Result<f64> {
    turn(|| {
        session.split(session.threads(), &|part, parts| (part..session.threads()).step_by(parts).for_each(task));
        Ok(())
    })
}

/// Runs as many independent chains as a product has, on registers alone. Returns the multiply-adds done.
#[inline(always)]
unsafe fn chains<S: Simd>(simd: S) -> usize {
    const STEPS: usize = 20_000;
    let (mut sums, factor) = ([simd.zero(); 24], simd.zero().splat(black_box(0.5)));
    for sum in &mut sums[..S::ACCUMULATORS] {
        *sum = sum.splat(black_box(1.0));
    }
    for _ in 0..STEPS {
        for sum in &mut sums[..S::ACCUMULATORS] {
            *sum = factor.mul_add(factor, *sum);
        }
    }
    let mut total = factor;
    for &sum in &sums[..S::ACCUMULATORS] {
        total = total + sum;
    }
    black_box(total);
    STEPS * S::ACCUMULATORS * LANES
}

/// The same for three terms in two additions and two FMAs.
#[inline(always)]
unsafe fn paired_chains<S: Simd>(simd: S) -> usize {
    const STEPS: usize = 10_000;
    let (mut sums, mut a, b) = ([simd.zero(); 16], simd.zero(), simd.zero().splat(black_box(0.5)));
    for _ in 0..STEPS {
        for sum in &mut sums {
            // Each is new to the compiler, which would otherwise add them once.
            a = a.in_order();
            let first = a + b;
            a = a.in_order();
            *sum = a.mul_add(b, first.mul_add(a + b, *sum)).in_order();
        }
    }
    black_box(sums);
    STEPS * 3 * sums.len() * LANES
}

/// The same for integers. One factor comes from memory, as in a product, so that no multiplication can be left out.
struct IntegerChains<'a, const BITS: usize>(&'a Cell<usize>);

impl<const BITS: usize> WithDot for IntegerChains<'_, BITS> {
    type Output = ();

    unsafe fn with<D: Dot>(&self) {
        // SAFETY: the caller vouches for the instructions.
        unsafe { D::call(self) }
    }
}

impl<const BITS: usize> DotFn for IntegerChains<'_, BITS> {
    #[inline(always)]
    unsafe fn run<D: Dot>(&self, dot: D) {
        const STEPS: usize = 5_000;
        let (words, count) = (black_box([0f32; 64]), D::ACCUMULATORS[usize::from(BITS == 16)]);
        // SAFETY, throughout: there are so many words.
        let (mut sums, b) =
            ([dot.zero(); 24], unsafe { [dot.zero().load(words.as_ptr()), dot.zero().load(words[LANES..].as_ptr())] });
        for _ in 0..STEPS {
            for (index, sum) in sums[..count].iter_mut().enumerate() {
                let a = unsafe {
                    [
                        sum.splat((&raw const words[2 * index]).read_volatile()),
                        sum.splat((&raw const words[2 * index + 1]).read_volatile()),
                    ]
                };
                *sum = match BITS {
                    8 if D::SATURATES => dot.octet(*sum, a, b, 1),
                    8 => dot.bytes(dot.bytes(*sum, a[0], b[0]), a[1], b[1]),
                    _ => dot.halves(dot.halves(*sum, a[0], b[0]), a[1], b[1]),
                };
            }
        }
        let mut total = b[0];
        for &sum in &sums[..count] {
            total = total + sum;
        }
        black_box(total);
        self.0.set(STEPS * count * LANES * 64 / BITS);
    }
}

/// # Safety
/// Whole pages lie between the ends.
#[inline(always)]
unsafe fn read<S: Simd>(simd: S, [start, end]: &[Address; 2]) {
    let (mut sums, mut next) = ([simd.zero(); 4], start.0.cast::<f32>());
    while next < end.0.cast() {
        for sum in &mut sums {
            // SAFETY: a page is a whole number of these rounds, so `next` stays between the ends.
            (*sum, next) = unsafe { (*sum + sum.load(next), next.add(LANES)) };
        }
    }
    black_box(sums);
}
