//! How a call is timed. `xtask/peers/timing.py` does the same for the peers.

use std::hint::black_box;
use std::time::{Duration, Instant};

/// Long enough to fill the caches and wake the threads.
const WARM_UP: Duration = Duration::from_millis(3);
const TURN: Duration = Duration::from_millis(15);
/// Calls are timed in batches this long, beside which reading the clock costs nothing.
const BATCH: Duration = Duration::from_micros(200);

/// Calls `call` for one turn, and returns its median time in microseconds.
pub fn turn<T>(mut call: impl FnMut() -> T) -> f64 {
    let mut time = |calls: u32| {
        let start = Instant::now();
        (0..calls).for_each(|_| drop(black_box(call())));
        start.elapsed()
    };
    let (start, mut calls) = (Instant::now(), 1);
    while start.elapsed() < WARM_UP {
        calls *= if time(calls) < BATCH { 2 } else { 1 };
    }
    let (start, mut samples) = (Instant::now(), Vec::new());
    while samples.len() < 3 || start.elapsed() < TURN {
        samples.push(time(calls).as_secs_f64() * 1e6 / f64::from(calls));
    }
    median(&samples)
}

pub fn median(samples: &[f64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

pub fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}
