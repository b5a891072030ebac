use gearsmith::kernel;

#[kernel]
fn indexed(x: Row) -> Row {
    x[0]
}

#[kernel]
fn closed(x: Row) -> Row {
    let f = |v| v;
    x
}

#[kernel]
fn cast(x: Row) -> Row {
    x as f64
}

#[kernel]
fn borrowed(x: Row) -> Row {
    exp(&x) + *x
}

#[kernel]
fn integer(x: Row) -> Row {
    2 * x + "3"
}

#[kernel]
fn remainder(x: Row) -> Row {
    x % 2.0
}

#[kernel]
fn misspelt(x: Row, gamma: Row) -> Row {
    gama * SCALE * crate::SCALE * f32::INFINTY
}

#[kernel]
fn array(x: Row) -> Row {
    [x, x]
}

#[kernel]
fn field(x: Row) -> Row {
    x.value
}

fn main() {}
