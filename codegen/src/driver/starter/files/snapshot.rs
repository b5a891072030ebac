/// Puts each change of the generated code up for review. `INSTA_UPDATE=always cargo test` accepts it.
#[test]
fn generated_code() -> Result<(), gearsmith_codegen::Diagnostics> {
    let code = gearsmith_codegen::Builder::new("ops.toml").snapshot()?;
    insta::assert_snapshot!(code);
    Ok(())
}
