//! Starts a short loop on a cache line, which stable Rust has no attribute for.
//!
//! A core that runs two threads fetches for each in turn. A loop that touches a line more than it needs then waits for
//! its own instructions, which costs a product up to a sixth of its speed on Zen 3.

/// A counter passes through this just before its loop, and through [`hide`] in each turn. The loop tests it at the end.
#[inline(always)]
pub(super) fn align(counter: &mut isize) {
    // SAFETY: the padding is instructions that do nothing.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!(".p2align 6 /* {} */", inout(reg) * counter, options(nomem, nostack, preserves_flags));
    }
    let _ = counter;
}

/// Keeps the compiler from using a counter of its own, which it would set up between the padding and the loop.
#[inline(always)]
pub(super) fn hide(counter: &mut isize) {
    // SAFETY: it has no instructions.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) * counter, options(pure, nomem, nostack, preserves_flags));
    }
    let _ = counter;
}
