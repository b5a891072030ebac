//! The kernels that the benchmarks time.

gearsmith::include_spec!("specs/bench.toml");
gearsmith::include_spec!("specs/bench_dispatch.toml");
gearsmith::include_spec!("specs/bench_fallback.toml");

/// A soft cap, a residual and an RMS norm in one: a kernel that no library ships.
#[gearsmith::kernel(input_shape = "x:-1,2304;residual:-1,2304;gamma:2304", dynamic_dims = "128,128", dtypes(f32, bf16))]
pub fn softcap_rms(x: Row, residual: Row, gamma: Row, cap: f32, epsilon: f32) -> Row {
    let h = residual + cap * tanh(x / cap);
    h * rsqrt(mean(h * h) + epsilon) * (1.0 + gamma)
}
