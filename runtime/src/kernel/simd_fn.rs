//! The runtime's own SIMD functions.

use super::{Entries, set_up_frame};
use crate::Isa;
use crate::simd::Simd;

/// The arguments of a function that is compiled once per instruction set.
pub(crate) trait SimdFn: Sized {
    const ENTRIES: Entries<Self> = crate::per_isa!(<R: SimdFn> |simd, function: &R| {
        set_up_frame();
        function.run(simd)
    })
    .only(Isa::BUILT);

    /// It is `#[inline(always)]` and has no closures, as all code under a `#[target_feature]` entry.
    ///
    /// # Safety
    /// The addresses in `self` are valid for the counts and strides beside them.
    unsafe fn run<S: Simd>(&self, simd: S);

    /// # Safety
    /// As for [`SimdFn::run`], and the CPU supports `isa`.
    #[inline]
    unsafe fn call(&self, isa: Isa) {
        // SAFETY: every entry is `run`, compiled for one instruction set, and the CPU supports `isa`.
        unsafe { Self::ENTRIES.call(isa, self) }
    }
}

/// Evaluates `$body` with `$type` as the storage type of a float dtype.
macro_rules! with_storage {
    ($dtype:expr, $type:ident => $body:expr) => {
        match $dtype {
            gearsmith_core::DType::F16 => {
                type $type = $crate::simd::F16;
                $body
            }
            gearsmith_core::DType::BF16 => {
                type $type = $crate::simd::Bf16;
                $body
            }
            _ => {
                type $type = f32;
                $body
            }
        }
    };
}
pub(crate) use with_storage;
