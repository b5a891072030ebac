#[kernel(input_shape = "x:-1,40", dynamic_dims = "1;8", attrs(dim = -1, left = true))]
mod k {
    const HALF: f32 = 1.0 / 2.0;
    pub fn k(x: Row, dim: Axis, left: bool) -> Row {
        let y = if left && !(x < HALF) { powi(x, 3) } else { x.exp() * std::f32::consts::PI };
        select(y >= mean(y), y / len(x), clamp(y, -1e3, f32::INFINITY))
    }
}
