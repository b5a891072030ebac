use gearsmith::kernel;

#[kernel]
fn condition(x: Row) -> Row {
    (x > 0.0) * x + select(x, x, x)
}

#[kernel]
fn optional(x: Row, bias: Option<Row>) -> Row {
    x + bias
}

#[kernel]
fn shaping(x: Row, dim: Axis) -> Row {
    x * dim
}

#[kernel]
fn tupled(x: Row) -> Row {
    let (a, b) = x;
    (x, x) + a
}

#[kernel]
fn one_armed(x: Row) -> Row {
    if x > 0.0 { x }
}

#[kernel]
fn uneven(x: Row) -> Row {
    if x > 0.0 { (x, x) } else { x }
}

#[kernel]
fn on_data(x: Row) -> Row {
    match x {
        0.0 => x,
        _ => x,
    }
}

#[kernel]
fn partial(x: Row, on: bool) -> Row {
    match on {
        true => x,
    }
}

#[kernel]
fn too_few(x: Row) -> (Row, Row) {
    x
}

#[kernel]
fn not_reduced(x: Row) -> PerRow {
    x + sum(x)
}

fn main() {}
