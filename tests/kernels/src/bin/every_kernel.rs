//! Links the test kernels and the runtime's own, for `tests/inlining.rs` to inspect.

use gearsmith::__private::{ATTENTION, BF16_KERNELS, CONVOLUTION, F16_KERNELS, MOVER, POOLING, PRODUCT};

fn main() {
    std::hint::black_box((gearsmith_test_kernels::SPECS, &MOVER));
    std::hint::black_box(([&PRODUCT, &CONVOLUTION, &POOLING, &ATTENTION], [&F16_KERNELS, &BF16_KERNELS]));
}
