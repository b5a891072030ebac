//! Links a kernel whose helper is compiled without the instructions that it uses. `tests/inlining.rs` must find that.

use std::hint::black_box;

use gearsmith::simd::{Simd, Vector};

#[inline(never)]
fn helper<V: Vector>(x: V) -> V {
    // NEON is part of every function, so on aarch64 it takes an extension to make the same mistake.
    // SAFETY: the kernel is never run.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        use std::arch::aarch64::{vdupq_n_s32, vqrdmlahq_s32};
        let lanes = black_box(vdupq_n_s32(1));
        black_box(vqrdmlahq_s32(lanes, lanes, lanes));
    }
    x.mul_add(x, x)
}

fn main() {
    black_box(gearsmith::per_isa!(|simd, _block: &()| _ = black_box(helper(black_box(simd.zero())))));
}
