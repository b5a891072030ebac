//! Links the test kernels and the runtime's own, for `tests/inlining.rs` to inspect.

use gearsmith::__private::{MOVER, RUNNER};

fn main() {
    std::hint::black_box((gearsmith_test_kernels::SPECS, &RUNNER, &MOVER));
}
