//! This crate's own operators. Rust calls them as functions, and the spec names them as a `kind`.

/// Divides each row by its root mean square, and scales it by `gamma`.
#[gearsmith::kernel(inputs(x = [rows, 512], gamma = [512]), gears(rows = [1, 64]))]
pub fn scaled_rms(x: Row, gamma: Row, epsilon: f32) -> Row {
    x * rsqrt(mean(x * x) + epsilon) * gamma
}
