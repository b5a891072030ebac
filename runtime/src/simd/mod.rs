//! A thin layer over `core::arch`. A value of a type here proves that the CPU has its instructions.
//!
//! A [`Register`] has 16 lanes on every instruction set, so one schedule and one tiling serve them all.
//! Everything is `#[inline(always)]`, and nothing takes a closure: code that is not inlined into the
//! `#[target_feature]` entry above it is compiled without that feature, and calls each intrinsic.
//! [`Portable`] needs no feature, so it keeps whatever is large out of line, to be compiled once.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg_attr(feature = "without-contractions", allow(dead_code, reason = "nothing leads here"))]
pub(crate) mod dot;
#[cfg(target_arch = "aarch64")]
pub(crate) mod dot_neon;
#[cfg(target_arch = "x86_64")]
pub(crate) mod dot_x86;
mod join;
mod macros;
mod math;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
mod primitives;
mod short;
mod storage;
mod traits;
#[cfg(target_arch = "x86_64")]
mod x86;

#[cfg(target_arch = "x86_64")]
pub use avx2::Avx2;
#[cfg(target_arch = "x86_64")]
pub use avx512::Avx512;
pub use join::Join;
#[cfg(target_arch = "aarch64")]
pub use neon::Neon;
pub use portable::Portable;
pub(crate) use primitives::Primitives;
pub use storage::{Bf16, F16};
pub use traits::*;

pub use crate::Isa;

/// Asks the first cache for the line at any address, valid or not.
#[inline(always)]
pub fn prefetch_near(address: *const u8) {
    // SAFETY: as in `prefetch`.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    // SAFETY: a prefetch never faults, whatever the address.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address.addr(), options(nomem, nostack, preserves_flags));
    }
    let _ = address;
}

/// Asks the second cache for the line at any address, valid or not.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    // SAFETY: a prefetch reads nothing and never faults, and every CPU of the architecture has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    // SAFETY: a prefetch never faults, whatever the address.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address.addr(), options(nomem, nostack, preserves_flags));
    }
    let _ = address;
}
