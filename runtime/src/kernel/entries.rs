//! Compiles generic SIMD code once per instruction set.

use gearsmith_core::Schedule;

use super::Block;
use crate::simd::{Isa, Portable};

/// One function of `A` for each instruction set of the target. [`per_isa!`](crate::per_isa) makes them.
pub struct Entries<A> {
    pub portable: unsafe fn(&A),
    #[cfg(target_arch = "aarch64")]
    pub neon: unsafe fn(&A),
    #[cfg(target_arch = "x86_64")]
    pub avx2: unsafe fn(&A),
    #[cfg(target_arch = "x86_64")]
    pub avx512: unsafe fn(&A),
}

impl<A> Entries<A> {
    /// Leaves out the other instruction sets. Their functions are then never compiled, and the next narrower one
    /// stands in for each.
    pub const fn only(mut self, isas: &[Isa]) -> Self {
        const fn lacks(isas: &[Isa], wanted: Isa) -> bool {
            match isas {
                [first, rest @ ..] => *first as u8 != wanted as u8 && lacks(rest, wanted),
                [] => true,
            }
        }
        #[cfg(target_arch = "aarch64")]
        if lacks(isas, Isa::Neon) {
            self.neon = self.portable;
        }
        #[cfg(target_arch = "x86_64")]
        if lacks(isas, Isa::Avx2) {
            self.avx2 = self.portable;
        }
        #[cfg(target_arch = "x86_64")]
        if lacks(isas, Isa::Avx512) {
            self.avx512 = self.avx2;
        }
        self
    }

    /// # Safety
    /// The CPU supports `isa`, and the argument is what the function needs.
    #[inline]
    pub(crate) unsafe fn call(&self, isa: Isa, argument: &A) {
        let entry = match isa {
            #[cfg(target_arch = "aarch64")]
            Isa::Neon => self.neon,
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => self.avx2,
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => self.avx512,
            _ => self.portable,
        };
        // SAFETY: `entry` needs no more of the CPU than `isa` has.
        unsafe { entry(argument) }
    }
}

/// A formula in the loops of a schedule.
pub struct Kernel {
    pub symbol: &'static str,
    pub schedule: Schedule,
    /// The one length of row that it takes, if it is compiled for one.
    pub axis: Option<usize>,
    pub entries: Entries<Block>,
}

/// Makes a function set up its stack frame before anything else. Every kernel begins with it.
///
/// LLVM may otherwise do that after an early return. On x86-64 it probes a frame of over 32 KiB with a loop that
/// overwrites `r11`, even if that holds a value by then.
#[inline(always)]
pub(crate) fn set_up_frame() {
    std::hint::black_box(0_u8);
}

/// Runs portable loops in a function of their own, which all instances of their kernel share.
#[inline(never)]
pub fn out_of_line(loops: impl Fn(Portable, &Block), simd: Portable, block: &Block) {
    loops(simd, block);
}

/// Makes [`Entries`] from what looks like a closure over a `Simd` token and an argument.
///
/// The entries are not generic, so they are compiled, and optimised, with the crate that names them.
#[doc(hidden)]
#[macro_export]
macro_rules! per_isa {
    ($(<$generic:ident: $bound:ident>)? |$simd:pat_param, $argument:ident: &$type:ty| $body:expr) => {{
        unsafe fn portable$(<$generic: $bound>)?($argument: &$type) {
            $crate::per_isa!(@body Portable, $simd, $body)
        }
        #[cfg(target_arch = "aarch64")]
        unsafe fn neon$(<$generic: $bound>)?($argument: &$type) {
            $crate::per_isa!(@body Neon, $simd, $body)
        }
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2,fma,f16c")]
        unsafe fn avx2$(<$generic: $bound>)?($argument: &$type) {
            $crate::per_isa!(@body Avx2, $simd, $body)
        }
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx2,fma,f16c")]
        unsafe fn avx512$(<$generic: $bound>)?($argument: &$type) {
            $crate::per_isa!(@body Avx512, $simd, $body)
        }
        $crate::__private::Entries {
            portable,
            #[cfg(target_arch = "aarch64")]
            neon,
            #[cfg(target_arch = "x86_64")]
            avx2,
            #[cfg(target_arch = "x86_64")]
            avx512,
        }
    }};
    (@body $isa:ident, $simd:pat_param, $body:expr) => {
        // SAFETY: `Entries::call` promises the instruction set and the argument.
        unsafe {
            let $simd = $crate::simd::$isa::new_unchecked();
            $body
        }
    };
}

/// Declares `name::KERNEL`: a formula under a [`Schedule`], with any [`Constants`](super::Constants), for the
/// instruction sets of the `ISAS` beside it.
///
/// Each kernel has a module of its own, which names its symbols for a profiler and lets rustc compile kernels in
/// parallel. Portable code takes no constants, since its short loads and stores are calls either way.
#[doc(hidden)]
#[macro_export]
macro_rules! declare_kernel {
    ($name:ident, $schedule:ident $(($count:literal))?, $formula:ty) => {
        $crate::declare_kernel!($name, $schedule $(($count))?, $formula, $crate::__private::Open);
    };
    ($name:ident, $schedule:ident $(($count:literal))?, $formula:ty, $constants:ty) => {
        pub mod $name {
            use super::*;

            unsafe fn portable(block: &$crate::__private::Block) {
                let loops = $crate::declare_kernel!(@loops $schedule $($count)?, $formula, $crate::__private::Open);
                // SAFETY: every CPU runs portable code.
                $crate::__private::out_of_line(loops, unsafe { $crate::simd::Portable::new_unchecked() }, block)
            }

            pub static KERNEL: $crate::__private::Kernel = $crate::__private::Kernel {
                symbol: stringify!($name),
                schedule: $crate::__private::Schedule::$schedule $(($count))?,
                axis: <$constants as $crate::__private::Constants>::AXIS,
                entries: {
                    let mut entries = $crate::per_isa!(|simd, block: &$crate::__private::Block| {
                        $crate::declare_kernel!(@loops $schedule $($count)?, $formula, $constants)(simd, block)
                    });
                    if <$constants as $crate::__private::Constants>::AXIS.is_some() {
                        entries.portable = portable;
                    }
                    entries.only(ISAS)
                },
            };
        }
    };
    (@loops Narrow, $F:ty, $C:ty) => { $crate::__private::narrow::<$F, _, $C, _, _> };
    (@loops Registers $count:literal, $F:ty, $C:ty) => {
        $crate::__private::registers::<$F, _, $C, $crate::__private::Held<$count>, _, _>
    };
    (@loops Rows, $F:ty, $C:ty) => { $crate::__private::rows::<$F, _, $C, false, false, _, _> };
    (@loops Streamed, $F:ty, $C:ty) => { $crate::__private::rows::<$F, _, $C, true, false, _, _> };
    (@loops Tiles, $F:ty, $C:ty) => { $crate::__private::rows::<$F, _, $C, false, true, _, _> };
    (@loops Columns, $F:ty, $C:ty) => { $crate::__private::columns::<$F, _, $C, false, _, _> };
    (@loops ColumnTiles, $F:ty, $C:ty) => { $crate::__private::columns::<$F, _, $C, true, _, _> };
}
