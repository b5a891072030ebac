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

#[test]
fn what_would_change_its_meaning_is_refused() {
    for (body, cause) in [
        ("const LOW: u32 = !0 >> 8; x + LOW as f32", "the row form has no type `u32`"),
        ("let near: f64 = 0.9999999; x * (1.0 - near) as f32", "the row form has no type `f64`"),
        ("x + consts::EPSILON", "cannot see items outside itself"),
        ("x.min(crate::consts::MAX)", "cannot see items outside itself"),
        ("let absent = None; absent.unwrap_or(x)", "this `None` needs its type"),
        ("x + (1 / 0) as f32", "this divides by 0"),
    ] {
        let said = faults(&format!("fn f(x: Row) -> Row {{ {body} }}"));
        assert!(said.contains(cause), "{said}");
    }
}

#[test]
fn guards_grow_with_the_divisions_and_no_faster() {
    let steps = "let (a, b) = if b != 0 { (b, a % b) } else { (a, b) };".repeat(50);
    assert_eq!(faults(&format!("fn euclid(a: Row<i32>, b: Row<i32>) -> Row<i32> {{ {steps} a }}")), "");
}
