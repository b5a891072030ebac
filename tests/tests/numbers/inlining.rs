//! The test kernels are compiled as in a release build, and are all in this program.

use gearsmith_tests::machine::announce;

/// An intrinsic that has a symbol is being called, from code that was compiled without its instruction set.
#[test]
fn no_kernel_calls_an_intrinsic() {
    let program = std::fs::read(std::env::current_exe().unwrap()).unwrap();
    let symbols = program.split(|&byte| byte == 0).filter(|text| text.starts_with(b"_ZN") || text.starts_with(b"_R"));
    let symbols: Vec<_> = symbols.map(String::from_utf8_lossy).collect();
    if !symbols.iter().any(|symbol| symbol.contains("6KERNEL")) {
        return announce("skipped: this platform keeps symbols outside the program, so inlining is not checked");
    }
    // Unoptimised code calls others: the standard library those of SSE2, and `half` those of F16C.
    let modules = ["3avx", "4avx2", "7avx512", "8avx512", "3fma"].map(|name| format!("9core_arch3x86{name}"));
    let called = symbols.iter().find(|symbol| modules.iter().any(|module| symbol.contains(module)));
    assert_eq!(called, None, "something in a kernel is not inlined");
}
