#[kernel]
fn widen(pixels: Row<u8>, gain: f32) -> Row {
    pixels as f32 * gain
}

#[kernel]
fn to_bytes(x: Row, zero: i8) -> Row<i8> {
    (round_ties_even(x) + zero as f32) as i8
}

#[kernel]
fn positive(x: Row) -> Row<bool> {
    x > 0.0
}

#[kernel]
fn masked(x: Row, mask: Row<bool>, flip: bool) -> Row {
    if mask != flip { x } else { 0.0 }
}

#[kernel]
fn pick(x: Row, at: PerRow<i64>) -> PerRow {
    gather(x, at)
}

#[kernel]
fn swapped(x: Row, scale: Row) -> Row {
    let (a, b) = split(x);
    concat(b * scale, a * scale)
}

#[kernel]
fn place(x: Row, gamma: Channel, groups: Groups) -> (Row, PerColumn) {
    let y = cumsum(x * gamma) + (index() + 1000 * row_index()) as f32;
    (y, sum_rows(x))
}

#[kernel]
fn ratio(a: Row<i32>, b: Row<i32>) -> Row<i32> {
    a / b
}

#[kernel]
fn by_distance(score: Row, head: Row<i64>, key: Row<i32>, query: Row<i32>, slope: f32) -> Row {
    if (query - key) % 3 == 2 { f32::NEG_INFINITY } else { score - slope * head as f32 * (query - key).abs() as f32 }
}
