//! A fused kernel that Gearsmith does not ship.

/// Caps `x` softly, adds the residual, and normalises with a gain of `1 + gamma`.
#[gearsmith::kernel(inputs(x = [tokens, 2304], residual = [tokens, 2304], gamma = [2304]), gears(tokens = [1, 128]), dtypes(f32, bf16))]
pub fn softcap_rms(x: Row, residual: Row, gamma: Row, cap: f32, epsilon: f32) -> Row {
    let h = residual + cap * tanh(x / cap);
    h * rsqrt(mean(h * h) + epsilon) * (1.0 + gamma)
}
