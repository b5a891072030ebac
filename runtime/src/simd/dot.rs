//! Sums of products of integers. A register holds 16 words here, each one sum, four bytes or two halves.
//!
//! These instructions came later than those of an [`Isa`], so a CPU may have several sets of them, or none.

use std::array;
use std::mem::transmute;

use super::{Isa, LANES, Portable, Register, Simd};

/// Proof that the CPU has a set of such instructions. All sums wrap around.
pub(crate) trait Dot: Copy {
    type Register: Register;

    /// How many registers of sums a product of bytes can hold beside its factors, and one of halves.
    const ACCUMULATORS: [usize; 2];
    /// Whether products of bytes are summed in 16 bits that saturate, so that an octet's risk decides how to add it.
    const SATURATES: bool = false;
    /// What [`Dot::bytes`] takes from each unsigned byte.
    const OFFSET: i32 = 0;

    /// Runs a function with these instructions.
    ///
    /// # Safety
    /// The CPU has them, and the function's addresses are valid.
    unsafe fn call(function: &impl DotFn);

    fn zero(self) -> Self::Register;
    /// Adds to each sum the four products of its bytes. If it saturates, that is in each pair.
    fn bytes(self, sums: Self::Register, unsigned: Self::Register, signed: Self::Register) -> Self::Register;
    /// Adds to each sum the two products of its halves.
    fn halves(self, sums: Self::Register, a: Self::Register, b: Self::Register) -> Self::Register;
    fn times(self, a: Self::Register, b: Self::Register) -> Self::Register;
    /// Shifts each word right. What comes in at the top is open.
    fn shifted(self, words: Self::Register, bits: i32) -> Self::Register;
    /// For each byte of `indexes`, which is below 8, that byte of the octet.
    fn pick(self, octet: i64, indexes: Self::Register) -> Self::Register;
    fn to_floats(self, words: Self::Register) -> Self::Register;

    /// As [`Dot::bytes`] without an offset, for unsigned bytes below 16.
    #[inline(always)]
    fn nibbles(self, sums: Self::Register, small: Self::Register, signed: Self::Register) -> Self::Register {
        self.bytes(sums, small, signed)
    }

    /// As [`Dot::bytes`] for two lines, times a factor. Only what saturates has it, which it then does in each pair of
    /// one line together with that of the other.
    fn octet(self, _sums: Self::Register, _a: [Self::Register; 2], _b: [Self::Register; 2], _: i16) -> Self::Register {
        unreachable!("these instructions do not saturate")
    }

    /// A bit for each 8 bytes, if any of them is 128 or more. Only what saturates has it.
    fn large(self, _bytes: Self::Register) -> u64 {
        unreachable!("these instructions do not saturate")
    }

    /// Shifts each signed byte right by 2. Only what saturates has it.
    fn quarter(self, _bytes: Self::Register) -> Self::Register {
        unreachable!("these instructions do not saturate")
    }
}

/// The arguments of a function that is compiled once for each [`Dot`].
pub(crate) trait DotFn {
    /// It is `#[inline(always)]` and has no closures, as all code under a `#[target_feature]` entry.
    ///
    /// # Safety
    /// The addresses in `self` are valid for the counts and strides beside them.
    unsafe fn run<D: Dot>(&self, dot: D);
}

/// Something to do with a [`Dot`] that is picked at run time.
pub(crate) trait WithDot {
    type Output;

    /// # Safety
    /// The CPU has these instructions, and any addresses in `self` are valid.
    unsafe fn with<D: Dot>(&self) -> Self::Output;

    /// With the best instructions that go with an instruction set. A cap below what the CPU has means plain AVX2.
    ///
    /// # Safety
    /// The CPU supports `isa`, and any addresses in `self` are valid.
    #[inline]
    unsafe fn with_best(&self, isa: Isa) -> Self::Output {
        // SAFETY, throughout: `isa` or the test beside it proves the instructions.
        match isa {
            #[cfg(all(target_arch = "x86_64", not(feature = "without-avx512")))]
            Isa::Avx512 if is_x86_feature_detected!("avx512vnni") => unsafe { self.with::<super::dot_x86::Vnni512>() },
            #[cfg(all(target_arch = "x86_64", not(feature = "without-avx2")))]
            Isa::Avx2 if is_x86_feature_detected!("avxvnni") && !Isa::Avx512.is_supported() => unsafe {
                self.with::<super::dot_x86::Vnni256>()
            },
            #[cfg(all(target_arch = "x86_64", not(all(feature = "without-avx2", feature = "without-avx512"))))]
            Isa::Avx2 | Isa::Avx512 => unsafe { self.with::<super::dot_x86::Madd>() },
            #[cfg(all(target_arch = "aarch64", not(feature = "without-neon")))]
            Isa::Neon if std::arch::is_aarch64_feature_detected!("dotprod") => unsafe {
                match std::arch::is_aarch64_feature_detected!("i8mm") {
                    true => self.with::<super::dot_neon::Dotprod<true>>(),
                    false => self.with::<super::dot_neon::Dotprod<false>>(),
                }
            },
            _ => unsafe { self.with::<Plain<2>>() },
        }
    }
}

/// Plain Rust, with tiles of so many registers.
#[derive(Clone, Copy)]
pub(crate) struct Plain<const ACCUMULATORS: usize>;

type Floats = <Portable as Simd>::Register;

#[inline(always)]
fn lanewise<const N: usize>(registers: [Floats; N], each: impl Fn([i32; N]) -> i32) -> Floats {
    // SAFETY: both types are 16 words, of any bits.
    let words = registers.map(|register| unsafe { transmute::<Floats, [i32; LANES]>(register) });
    // SAFETY: any 16 words are a `Floats`.
    unsafe { transmute::<[i32; LANES], Floats>(array::from_fn(|lane| each(array::from_fn(|at| words[at][lane])))) }
}

impl<const ACCUMULATORS: usize> Dot for Plain<ACCUMULATORS> {
    type Register = Floats;
    const ACCUMULATORS: [usize; 2] = [ACCUMULATORS; 2];

    unsafe fn call(function: &impl DotFn) {
        // SAFETY: the caller vouches for the function's addresses.
        unsafe { function.run(Self) }
    }

    #[inline(always)]
    fn zero(self) -> Floats {
        Portable::default().zero()
    }

    #[inline]
    fn bytes(self, sums: Floats, unsigned: Floats, signed: Floats) -> Floats {
        let product = |a: i32, b: i32, bit: u32| (a >> bit & 255) * i32::from((b >> bit) as i8);
        let four = |a, b| product(a, b, 0) + product(a, b, 8) + product(a, b, 16) + product(a, b, 24);
        lanewise([sums, unsigned, signed], |[sum, a, b]| sum.wrapping_add(four(a, b)))
    }

    #[inline]
    fn halves(self, sums: Floats, a: Floats, b: Floats) -> Floats {
        let two = |a: i32, b: i32| (i32::from(a as i16) * i32::from(b as i16)).wrapping_add((a >> 16) * (b >> 16));
        lanewise([sums, a, b], |[sum, a, b]| sum.wrapping_add(two(a, b)))
    }

    #[inline]
    fn times(self, a: Floats, b: Floats) -> Floats {
        lanewise([a, b], |[a, b]| a.wrapping_mul(b))
    }

    #[inline]
    fn shifted(self, words: Floats, bits: i32) -> Floats {
        lanewise([words], |[word]| word >> bits)
    }

    #[inline]
    fn pick(self, octet: i64, indexes: Floats) -> Floats {
        lanewise([indexes], |[word]| i32::from_le_bytes(word.to_le_bytes().map(|at| (octet >> (at % 8 * 8)) as u8)))
    }

    #[inline]
    fn to_floats(self, words: Floats) -> Floats {
        lanewise([words], |[word]| (word as f32).to_bits().cast_signed())
    }
}

/// Methods of [`Dot`], each given as an expression on one of the `$count` native vectors of its operands.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! wordwise {
    ([$Native:ty; $count:literal]: $(fn $name:ident($first:ident $(, $rest:ident)*) => $body:expr;)+) => {$(
        #[inline(always)]
        fn $name(self, $first: Self::Register $(, $rest: Self::Register)*) -> Self::Register {
            $crate::simd::dot::each_vector!([$Native; $count]: $first $(, $rest)* => $body)
        }
    )+};
}

/// The two methods of [`Dot`] that take a number, each as such an expression.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! with_numbers {
    ($vectors:tt: fn shifted($words:ident, $bits:ident) => $shifted:expr; fn pick($octet:ident, $at:ident) => $pick:expr;) => {
        #[inline(always)]
        fn shifted(self, $words: Self::Register, $bits: i32) -> Self::Register {
            $crate::simd::dot::each_vector!($vectors: $words => $shifted)
        }

        #[inline(always)]
        fn pick(self, $octet: i64, $at: Self::Register) -> Self::Register {
            $crate::simd::dot::each_vector!($vectors: $at => $pick)
        }
    };
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! each_vector {
    ([$Native:ty; $count:literal]: $first:ident $(, $rest:ident)* => $body:expr) => {
        // SAFETY: a register is so many native vectors, it proves the instructions, and no body touches memory.
        unsafe {
            let mut all = std::mem::transmute::<Self::Register, [$Native; $count]>($first);
            $(let $rest = std::mem::transmute::<Self::Register, [$Native; $count]>($rest);)*
            let mut index = 0;
            while index < $count {
                let $first = all[index];
                $(let $rest = $rest[index];)*
                all[index] = $body;
                index += 1;
            }
            std::mem::transmute::<[$Native; $count], Self::Register>(all)
        }
    };
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[repr(align(64))]
pub(super) struct Line(#[allow(dead_code, reason = "only its alignment matters")] pub std::mem::MaybeUninit<u8>);

/// The methods of [`Dot`] that follow from its features and its instruction set.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! entry {
    ($Simd:ty, $features:literal) => {
        type Register = <$Simd as Simd>::Register;

        #[target_feature(enable = $features)]
        unsafe fn call(function: &impl DotFn) {
            // It sets up the frame first, and aligns that. A spilt sum that lay across two pages would halve the speed.
            std::hint::black_box(&mut $crate::simd::dot::Line(std::mem::MaybeUninit::uninit()));
            // SAFETY: the caller vouches for the function's addresses.
            unsafe { function.run(Self(())) }
        }

        #[inline(always)]
        fn zero(self) -> Self::Register {
            // SAFETY: `self` proves the instruction set.
            unsafe { <$Simd>::new_unchecked() }.zero()
        }
    };
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(super) use {each_vector, entry, with_numbers, wordwise};
