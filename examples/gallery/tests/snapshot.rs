use gearsmith_codegen::Builder;

#[test]
fn the_generated_code_has_been_reviewed() {
    for name in ["gallery", "decoder"] {
        let spec = format!("{}/{name}.toml", env!("CARGO_MANIFEST_DIR"));
        insta::assert_snapshot!(name, Builder::new(spec).snapshot().unwrap());
    }
}
