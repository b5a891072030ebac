fn main() -> Result<(), gearsmith_codegen::Diagnostics> {
    gearsmith_codegen::Builder::new("built.toml").build_script()
}
