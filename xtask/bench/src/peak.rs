//! The most multiply-adds that the machine can do.

use std::hint::black_box;
use std::thread;

use gearsmith::simd::{LANES, Simd, Vector};
use gearsmith::{Isa, Session};

use crate::timing;

const STEPS: usize = 2000;

/// Takes a turn on each of a session's threads at once, and returns their multiply-adds per microsecond.
pub fn turn(session: &Session) -> f64 {
    let entries = gearsmith::per_isa!(|simd, done: &std::cell::Cell<usize>| done.set(chains(simd)));
    let entry = match session.isa() {
        #[cfg(target_arch = "aarch64")]
        Isa::Neon => entries.neon,
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2 => entries.avx2,
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512 => entries.avx512,
        _ => entries.portable,
    };
    let rate = || {
        let done = 0.into();
        // SAFETY: a session's instruction set is supported.
        let time = timing::turn(|| unsafe { entry(&done) });
        done.get() as f64 / time
    };
    thread::scope(|scope| {
        let others: Vec<_> = (1..session.threads()).map(|_| scope.spawn(rate)).collect();
        rate() + others.into_iter().map(|other| other.join().expect("it only counts")).sum::<f64>()
    })
}

/// Runs as many independent chains as a product has, on registers alone. Returns the multiply-adds done.
#[inline(always)]
unsafe fn chains<S: Simd>(simd: S) -> usize {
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
