//! What the programs of `gearsmith tune`, `bench`, `advise` and `calibrate` measure with. It is no part of the interface.

#![allow(missing_docs)]

mod machine;
mod rounding;

use std::time::{Duration, Instant};

use gearsmith_core::narrow;

pub use crate::contraction::Broadcasts;
use crate::{ErrorKind, Result, Tensor, TensorSpec};
pub use gearsmith_core::widen;
pub use machine::{bandwidth, paired_peak, peak};
#[cfg(not(feature = "without-contractions"))]
pub use rounding::Rounded;

/// Begins the line of a program's answer, among any that users' tile functions print.
pub const ANSWER: &str = "\0";
/// Begins an answer that is an error.
pub const FAILED: &str = "! ";
/// The variable that names the folder through which a program gets tensors, or passes them to another.
pub const SHARED: &str = "GEARSMITH_PROBE_FOLDER";

/// How a plan departs from what the library was built to do.
#[derive(Clone, Copy, Default)]
pub struct Trial<'a> {
    pub takes_fallback: bool,
    /// Whether each product is a step, so that it can be timed alone.
    pub keeps_products_apart: bool,
    /// Steps, each with a tuning as a bank has it. Formulas need the kernels of a library that was built for tuning.
    pub tunings: &'a [(usize, &'a str)],
}

/// What a step has to do.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub kernel: &'static str,
    /// Multiply-adds, or other operations that take a lane as long.
    pub operations: usize,
    /// The bits of the integers that it multiplies, or 32 for floats.
    pub bits: usize,
    /// Read and written, with the weights, which are also counted apart.
    pub bytes: usize,
    pub weights: usize,
    /// Those of them that are only copied into another layout.
    pub copied: usize,
    pub is_paired: bool,
    /// Its units of work on [`Cost::CORES`], and the most threads that it is worth.
    pub units: usize,
    pub threads: usize,
}

impl Cost {
    /// The cores that `bench` predicts a time for.
    pub const CORES: usize = 16;
}

/// The median seconds of a call, over a few milliseconds and after a call or more to warm up.
pub fn turn(mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    // Beside a batch this long, reading the clock costs nothing.
    const BATCH: Duration = Duration::from_micros(50);
    let mut calls = 1;
    let medians = turn_of(1, |seconds| {
        let start = Instant::now();
        (0..calls).try_for_each(|_| call())?;
        let time = start.elapsed();
        seconds[0] = time.as_secs_f64() / f64::from(calls);
        calls *= if time < BATCH { 2 } else { 1 };
        Ok(())
    });
    Ok(medians?[0])
}

/// The same for a call that times `count` parts of itself.
pub fn turn_of(count: usize, mut call: impl FnMut(&mut [f64]) -> Result<()>) -> Result<Vec<f64>> {
    const WARM_UP: Duration = Duration::from_millis(1);
    const TURN: Duration = Duration::from_millis(5);
    let (start, mut samples, mut kept_from) = (Instant::now(), Vec::new(), 0);
    while kept_from == samples.len() || start.elapsed() < TURN {
        let is_cold = start.elapsed() < WARM_UP;
        samples.resize(samples.len() + count, 0.0);
        let first = samples.len() - count;
        call(&mut samples[first..])?;
        // A long call has the caches to itself soon enough.
        if is_cold && start.elapsed() < 4 * TURN {
            kept_from = samples.len();
        }
    }
    let median = |part: usize| {
        let mut own: Vec<f64> = samples[kept_from + part..].iter().copied().step_by(count).collect();
        let middle = own.len() / 2;
        *own.select_nth_unstable_by(middle, f64::total_cmp).1
    };
    Ok((0..count).map(median).collect())
}

/// Seeded floats within ±`scale`, or this integer.
pub fn made_up(spec: &TensorSpec, seed: u64, scale: f32, integer: u8) -> Result<Tensor> {
    let (dtype, mut tensor, mut state) = (spec.dtype(), Tensor::zeros(spec.dtype(), spec.shape())?, seed);
    for element in tensor.as_bytes_mut()?.chunks_mut(dtype.size()) {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        if dtype.is_float() {
            narrow(((state >> 40) as f32 / (1 << 23) as f32 - 1.0) * scale, dtype, element);
        } else {
            element[if cfg!(target_endian = "little") { 0 } else { dtype.size() - 1 }] = integer;
        }
    }
    Ok(tensor)
}

/// The elements of a tensor on the host.
pub fn values(tensor: &Tensor) -> Result<Vec<f64>> {
    // SAFETY: the tensor is borrowed, and `as_bytes` has seen that it is on the host.
    tensor.as_bytes().map(|_| unsafe { crate::moves::floats(&tensor.raw()) }.collect())
}

/// Tries a call on made-up inputs. Integers are 1, as a mask or a divisor wants; or else 0, as an index may.
pub fn with_inputs<T>(specs: &[Option<TensorSpec>], mut call: impl FnMut(Vec<Tensor>) -> Result<T>) -> Result<T> {
    let mut attempt = |integer| {
        call(
            specs
                .iter()
                .flatten()
                .zip(1..)
                .map(|(spec, seed)| made_up(spec, seed, 1.0, integer))
                .collect::<Result<_>>()?,
        )
    };
    attempt(1).or_else(|error| if error.kind() == ErrorKind::Index { attempt(0) } else { Err(error) })
}
