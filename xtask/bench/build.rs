#[path = "../../tests/cuda/build_spec.rs"]
mod build_spec;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    build_spec::build(&["specs/gpu_cases.toml".into()])
}
