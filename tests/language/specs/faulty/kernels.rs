#[kernel]
fn scaled(x: Row, num_groups: f32) -> Row {
    x * num_groups
}

#[kernel]
fn squared(score: Row, key: Row<i32>) -> Row {
    score + (key * key) as f32
}

#[kernel(tiling = t, shapes(x = [n], y = [n]))]
fn copy(tile: Tile<T>, x: &[f32], y: &mut [f32]) {}
