#[kernel]
fn scaled(x: Row, factor: f32) -> Row {
    x * factor
}
