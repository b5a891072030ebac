use crate::diagnostics::Diagnostics;
use crate::frontend::kernel::operators_in;
use crate::source::Source;

fn faults(kernel: &str) -> String {
    let mut diagnostics = Diagnostics::default();
    operators_in(&Source::new("kernels.rs", format!("#[kernel] {kernel}")), None, &mut diagnostics);
    diagnostics.to_string()
}

#[test]
fn a_pattern_that_fails_binds_nothing() {
    // If the `else` saw the pattern's `x`, it would add a float to an integer.
    let kernel = "fn f(x: Row, a: Option<Row<i32>>, b: Option<Row>) -> Row {
        if let (Some(x), Some(b)) = (a, b) { cast::<f32>(x) * b } else { x + 1.0 }
    }";
    assert_eq!(faults(kernel), "");
}

#[test]
fn a_literal_takes_the_type_of_a_helpers_parameter() {
    let said = faults("fn f(x: Row) -> Row { fn g(k: u8) -> f32 { k as f32 } x * g(300) }");
    assert!(said.contains("300 does not fit in `u8`"), "{said}");
}
