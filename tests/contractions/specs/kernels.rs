#[kernel(attrs(cap = 5.0))]
fn softcap(x: Row, cap: f32) -> Row {
    cap * tanh(x / cap)
}
