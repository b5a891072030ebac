//! The test kernels are compiled as in a release build, and are all in this program.

use gearsmith_tests::machine::announce;

/// An intrinsic that has a symbol is being called, from code that was compiled without its instruction set.
#[test]
fn no_kernel_calls_an_intrinsic() {
    let program = std::fs::read(std::env::current_exe().unwrap()).unwrap();
    // A symbol's parts are joined here, so that this test's own text is not found.
    let count = |parts: [&str; 2]| memchr::memmem::find_iter(&program, &parts.concat()).count();
    if count(["6", "KERNEL"]) < 100 {
        return announce("skipped: this platform keeps symbols outside the program, so inlining is not checked");
    }
    // Mangled, as a symbol has it. The standard library detects CPU features through others of `core_arch`.
    let called = [
        "3x863avx",
        "3x864avx2",
        "3x867avx512",
        "3x868avx512",
        "3x863fma",
        "3x864f16c",
        "7aarch644neon",
        "10arm_shared4neon",
    ];
    for module in called {
        assert_eq!(count(["9core_arch", module]), 0, "something in a kernel is not inlined: see `{module}`");
    }
}
