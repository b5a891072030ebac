use gearsmith::kernel;

#[kernel]
fn after_a_join(x: Row) -> Row {
    concat(x, x) * 2.0
}

#[kernel]
fn three(x: Row) -> Row {
    concat(x, x, x)
}

#[kernel]
fn alone(x: Row) -> Row {
    interleave([x])
}

#[kernel]
fn no_array(x: Row) -> Row {
    interleave((x, x))
}

#[kernel]
fn now_and_then(x: Row, twice: bool) -> Row {
    if twice { concat(x, x) } else { x }
}

#[kernel]
fn from_a_total(x: Row, at: PerRow<i64>) -> PerRow {
    gather(cumsum(x), at)
}

#[kernel]
fn counted(x: Row) -> Row<i32> {
    cumsum(x > 0.0)
}

#[kernel]
fn swapped(x: Row) -> (Row, PerColumn) {
    (sum_rows(x), x)
}

#[kernel]
fn elsewhere(x: Row) -> Row {
    sort(x) + matmul(x, x) + dot(x, x) + x.flip() + stack(x, x) + any(x > 0.0)
}

fn main() {}
