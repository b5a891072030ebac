use gearsmith::kernel;

#[kernel]
fn bare(x: Row) -> Row {
    split(x)
}

#[kernel]
fn computed(x: Row) -> Row {
    let (a, b) = split(x + 1.0);
    a * b
}

#[kernel]
fn nine(x: Row) -> Row {
    let (a, b, c, d, e, f, g, h, i) = split(x);
    a
}

#[kernel]
fn also_whole(x: Row) -> Row {
    let (a, b) = split(x);
    a * b * x
}

#[kernel]
fn several_dims(x: Row, from: AxesFrom) -> Row {
    let (a, b) = split(x);
    a * b
}

fn main() {}
