//! Pins each message of the macros, and the tokens that it points at.

#[test]
fn what_is_outside_the_language_is_refused() {
    trybuild::TestCases::new().compile_fail("cases/*.rs");
}
