use crate::summary;

#[test]
fn every_fault_of_a_spec_is_told_at_once() {
    for name in ["contractions", "entries", "graphs", "shapes", "syntax"] {
        let spec = std::fs::read_to_string(format!("{}/specs/faulty/{name}.toml", env!("CARGO_MANIFEST_DIR"))).unwrap();
        insta::assert_snapshot!(name, summary(&spec, include_str!("../../specs/faulty/kernels.rs")).unwrap_err());
    }
}

#[test]
fn a_fault_in_a_kernel_file_points_into_that_file() {
    let kernels =
        "//! Kernels.\n\nuse std::fmt;\n\n#[gearsmith::kernel]\nfn mine(x: Row) -> Row {\n    x * rsqr(x)\n}\n";
    insta::assert_snapshot!(summary("kernels = ['kernels.rs']\n[op.a]\nkind = 'mine'", kernels).unwrap_err());
}

#[test]
fn a_kernel_file_may_hold_anything_else_and_lends_its_gears() {
    let kernels = "struct Other;\nimpl Other { fn f() {} }\nmod inner {\n/// Docs!\n#[kernel(inputs(x = [n, 40]), gears(n = [1, 2]))]\n\
                   pub fn relu(x: Row) -> Row { x }\n}\n#[cfg(test)]\nmod tests { #[kernel] fn relu(x: Row) -> Row { x } }";
    assert!(summary("kernels = 'kernels.rs'\n[op.a]\nkind = 'relu'", kernels).unwrap().contains("2 gears"));
}

#[test]
fn a_newer_spec_is_refused_whole() {
    let error = summary("version = 2\n[future]", "").unwrap_err();
    assert!(error.starts_with("error: this spec is of version 2, but this Gearsmith reads only version 1"), "{error}");
    assert_eq!(error.matches("error").count(), 1);
}

#[test]
fn a_kernel_has_only_so_many_running_totals() {
    let kernels = "#[kernel]\nfn totals(x: Row) -> Row { cumsum(cumsum(cumsum(cumsum(cumsum(x))))) }";
    let error = summary("kernels = 'kernels.rs'\n[op.a]\nkind = 'totals'", kernels).unwrap_err();
    assert!(error.starts_with("error: this kernel needs 5 running totals, over the limit of 4"), "{error}");
}
