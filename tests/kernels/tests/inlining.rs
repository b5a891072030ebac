//! Reads the symbol tables of the programs in `src/bin`, which are optimised as in a release build.
//!
//! This program's own would not do: its dependencies are unoptimised, and some of them call intrinsics.

#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

use object::{Object, ObjectSymbol, SymbolKind};

/// The modules whose functions must all be inlined. One that has a symbol is being called.
const INLINED: [&str; 5] = ["::core_arch::", "::simd::avx2::", "::simd::avx512::", "::simd::x86::", "::simd::neon::"];

const WIDEST: &str = if cfg!(target_arch = "x86_64") { "avx512" } else { "neon" };

fn functions(program: &str) -> Vec<String> {
    let bytes = std::fs::read(program).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let functions = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
    functions.map(|symbol| format!("{:#}", rustc_demangle::demangle(symbol.name().unwrap()))).collect()
}

fn not_inlined(functions: &[String]) -> Vec<&str> {
    functions.iter().map(String::as_str).filter(|name| INLINED.iter().any(|module| name.contains(module))).collect()
}

#[test]
#[cfg_attr(windows, ignore = "a program's symbols are in a file of their own")]
fn no_kernel_calls_an_intrinsic() {
    let functions = functions(env!("CARGO_BIN_EXE_every_kernel"));
    for within in ["::softmax_f32_", "::SimdFn::"] {
        let is_there = functions.iter().any(|name| name.contains(within) && name.ends_with(WIDEST));
        assert!(is_there, "the symbol table has no entry for {WIDEST} in `{within}`");
    }
    assert_eq!(not_inlined(&functions), [""; 0], "something in a kernel is not inlined");
}

#[test]
#[cfg_attr(windows, ignore = "a program's symbols are in a file of their own")]
fn a_kernel_that_calls_one_is_found() {
    let functions = functions(env!("CARGO_BIN_EXE_faulty_kernel"));
    let intrinsic = if cfg!(target_arch = "x86_64") { "::_mm256_fmadd_ps" } else { "::vqrdmlahq_s32" };
    let called = not_inlined(&functions);
    assert!(called.iter().any(|name| name.ends_with(intrinsic)), "{called:?}");
}

/// A frame that is probed after other code has run may cost that code a register, and so write out of bounds.
#[test]
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
fn a_large_frame_is_set_up_before_anything_else() {
    use object::ObjectSection;
    /// `mov r11, rsp; sub r11, …`
    const PROBE: [u8; 6] = [0x49, 0x89, 0xe3, 0x49, 0x81, 0xeb];
    let bytes = std::fs::read(env!("CARGO_BIN_EXE_every_kernel")).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let text = file.section_by_name(".text").unwrap();
    let code = file.symbols().filter_map(|it| Some((it.name().ok()?, text.data_range(it.address(), it.size()).ok()??)));
    let large: Vec<_> = code.filter(|(_, code)| code.windows(PROBE.len()).any(|window| window == PROBE)).collect();
    assert!(large.iter().any(|(name, _)| name.contains("softmax")));
    for (name, code) in large {
        let begins_with_push = matches!(code, [0x50..=0x57, ..] | [0x41, 0x50..=0x57, ..]);
        assert!(begins_with_push || code.starts_with(&PROBE), "{:#}", rustc_demangle::demangle(name));
    }
}
