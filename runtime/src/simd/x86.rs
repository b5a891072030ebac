//! What AVX2 and AVX-512 share.

use std::arch::asm;
use std::arch::x86_64::*;

// Shuffles that take the same two of four items from each of two operands.
pub const FRONT: i32 = 0b01_00_01_00;
pub const BACK: i32 = 0b11_10_11_10;
pub const EVEN: i32 = 0b10_00_10_00;
pub const ODD: i32 = 0b11_01_11_01;

/// Writes 32 bytes past the caches, in two halves.
///
/// # Safety
/// The CPU has AVX2. `to` is aligned to 16 bytes and valid for writing 32, and a fence follows.
#[inline(always)]
pub unsafe fn stream_halves(to: *mut __m256i, bytes: __m256i) {
    // SAFETY: each half is aligned to 16 bytes, and lies within the 32 of `to`.
    unsafe {
        // `_mm_stream_si128` is always encoded as legacy SSE, which can stall Intel CPUs in the middle of AVX code.
        asm!(
            "vmovntdq [{to}], {low}",
            "vmovntdq [{to} + 16], {high}",
            to = in(reg) to,
            low = in(xmm_reg) _mm256_castsi256_si128(bytes),
            high = in(xmm_reg) _mm256_extracti128_si256::<1>(bytes),
            options(nostack, preserves_flags),
        );
    }
}
