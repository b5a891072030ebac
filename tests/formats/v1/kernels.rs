#[gearsmith::kernel]
pub fn scaled_rms(x: Row, gamma: Row, epsilon: f32) -> Row {
    x * rsqrt(mean(x * x) + epsilon) * gamma
}
