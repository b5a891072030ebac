//! Compiles generic SIMD code once per instruction set.

use gearsmith_core::Schedule;

use super::Block;
use crate::simd::Isa;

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
        // SAFETY: the caller's promise.
        unsafe { entry(argument) }
    }
}

/// A formula in the loops of a schedule.
pub struct Kernel {
    pub symbol: &'static str,
    pub schedule: Schedule,
    pub entries: Entries<Block>,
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

/// Declares `name::KERNEL`: a formula under a [`Schedule`].
///
/// Each kernel has a module of its own, which names its symbols for a profiler and lets rustc compile kernels in
/// parallel.
#[doc(hidden)]
#[macro_export]
macro_rules! declare_kernel {
    ($name:ident, $schedule:ident $(($count:literal))?, $formula:ty) => {
        pub mod $name {
            use super::*;

            pub static KERNEL: $crate::__private::Kernel = $crate::__private::Kernel {
                symbol: stringify!($name),
                schedule: $crate::__private::Schedule::$schedule $(($count))?,
                entries: $crate::per_isa!(|simd, block: &$crate::__private::Block| {
                    $crate::declare_kernel!(@loops $schedule $($count)?, $formula)(simd, block)
                }),
            };
        }
    };
    (@loops Narrow, $formula:ty) => { $crate::__private::narrow::<$formula, _, _, _> };
    (@loops Registers $count:literal, $formula:ty) => {
        $crate::__private::registers::<$formula, _, $crate::__private::Held<$count>, _, _>
    };
    (@loops Rows, $formula:ty) => { $crate::__private::rows::<$formula, _, false, false, _, _> };
    (@loops Streamed, $formula:ty) => { $crate::__private::rows::<$formula, _, true, false, _, _> };
    (@loops Tiles, $formula:ty) => { $crate::__private::rows::<$formula, _, false, true, _, _> };
    (@loops Columns, $formula:ty) => { $crate::__private::columns::<$formula, _, false, _, _> };
    (@loops ColumnTiles, $formula:ty) => { $crate::__private::columns::<$formula, _, true, _, _> };
}
