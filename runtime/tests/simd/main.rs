//! The SIMD layer against scalar references, on every instruction set that this CPU can run.

/// Evaluates `$body` once per supported instruction set, compiled with its features as a kernel is.
macro_rules! each_isa {
    (|$isa:ident, $simd:ident| $body:expr) => {{
        each_isa!(Portable, "", $isa, $simd, $body);
        #[cfg(target_arch = "aarch64")]
        each_isa!(Neon, "neon", $isa, $simd, $body);
        #[cfg(target_arch = "x86_64")]
        each_isa!(Avx2, "avx2,fma,f16c", $isa, $simd, $body);
        #[cfg(target_arch = "x86_64")]
        each_isa!(Avx512, "avx512f,avx512bw,avx512dq,avx512vl,avx2,fma,f16c", $isa, $simd, $body);
    }};
    (Portable, "", $isa:ident, $simd:ident, $body:expr) => {{
        let ($isa, $simd) = (gearsmith::simd::Isa::Portable, gearsmith::simd::Portable::default());
        $body;
    }};
    ($Token:ident, $features:literal, $isa:ident, $simd:ident, $body:expr) => {{
        #[target_feature(enable = $features)]
        fn enter(body: impl FnOnce()) {
            body()
        }
        let $isa = gearsmith::simd::Isa::$Token;
        if $isa.is_supported() {
            // SAFETY: the instruction set is supported.
            let $simd = unsafe { gearsmith::simd::$Token::new_unchecked() };
            // SAFETY: likewise.
            unsafe {
                enter(
                    #[inline(always)]
                    || $body,
                )
            }
        }
    }};
}

mod lanes;
mod math;
mod memory;
mod support;

use std::io::Write;

use gearsmith::simd::Isa;

#[test]
fn every_supported_instruction_set_is_tested() {
    let mut ran = Vec::new();
    each_isa!(|isa, _simd| ran.push(isa));
    let (supported, skipped): (Vec<Isa>, Vec<Isa>) = Isa::ALL.iter().partition(|isa| isa.is_supported());
    assert_eq!(ran, supported);
    // Unlike `eprintln!`, this is not captured when the test passes.
    writeln!(std::io::stderr(), "SIMD tests run on {ran:?} and skip {skipped:?}").unwrap();
}

#[test]
fn names_round_trip_in_any_case() {
    for &isa in Isa::ALL {
        assert_eq!(Isa::from_name(isa.name()), Some(isa));
        assert_eq!(Isa::from_name(&isa.to_string().to_uppercase()), Some(isa));
    }
    assert_eq!(Isa::from_name("avx"), None);
}

#[test]
fn the_best_instruction_set_respects_the_cap() {
    let first_supported = |choices: &[Isa]| *choices.iter().find(|isa| isa.is_supported()).unwrap();
    let middle = first_supported(&[Isa::Avx2, Isa::Neon, Isa::Portable]);
    assert_eq!(Isa::best_up_to(Isa::Portable), Isa::Portable);
    assert_eq!(Isa::best_up_to(Isa::Neon), middle);
    assert_eq!(Isa::best_up_to(Isa::Avx2), middle);
    assert_eq!(Isa::best_up_to(Isa::Avx512), first_supported(&[Isa::Avx512, middle]));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_next_narrower_instruction_set_stands_in_for_one_that_is_left_out() {
    use std::cell::Cell;

    let run_for_avx512 = |isas: &[Isa]| {
        let entries = gearsmith::per_isa!(|simd, ran: &Cell<&'static str>| ran.set(std::any::type_name_of_val(&simd)));
        let ran = Cell::new("");
        // SAFETY: the callers below leave out what this CPU lacks, and the body takes any cell.
        unsafe { (entries.only(isas).avx512)(&ran) };
        ran.get()
    };
    assert!(run_for_avx512(&[Isa::Neon]).ends_with("Portable"));
    assert!(!Isa::Avx2.is_supported() || run_for_avx512(&[Isa::Avx2]).ends_with("Avx2"));
}
