//! Everyday kernels, each in a few lines. `tests/reference.rs` says in plain Rust what each computes.

pub mod rows;
pub mod sampling;
pub mod scores;

// Attention is a standard operator, so a spec gives it its score function. It also puts a softmax before `top_p`.
gearsmith::include_spec!("decoder.toml");
