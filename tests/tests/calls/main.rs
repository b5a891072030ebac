//! The ways to call an entry, and what is refused.

mod allocation;
mod cuda;
mod errors;
mod gears;
mod in_place;
mod interop;
mod monitor;
mod overlap;
mod properties;
mod replay;
mod specialize;
mod streams;
mod strides;
mod threads;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run.
fn seeded(cases: u32) -> Config {
    let cases = if gearsmith_tests::machine::is_quick() { cases / 8 } else { cases };
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}
