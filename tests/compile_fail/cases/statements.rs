use gearsmith::kernel;

#[kernel]
fn looped(x: Row) -> Row {
    for _ in 0..3 {}
    x
}

#[kernel]
fn assigned(x: Row) -> Row {
    let mut y = x;
    y = y + 1.0;
    y *= 2.0;
    y
}

#[kernel]
fn early(x: Row) -> Row {
    return x;
}

#[kernel]
fn printed(x: Row) -> Row {
    println!("{x}");
    x
}

#[kernel]
fn unused(x: Row) -> Row {
    exp(x);
    x
}

#[kernel]
fn declared(x: Row) -> Row {
    let y;
    x
}

#[kernel]
fn diverging(x: Row, b: Option<Row>) -> Row {
    let Some(b) = b else { return x };
    x
}

#[kernel]
fn itemised(x: Row) -> Row {
    struct Pair;
    x
}

#[kernel]
fn empty(x: Row) -> Row {
    let _y = x;
}

#[kernel]
fn patterned(x: Row) -> Row {
    let [a, b] = x;
    x
}

#[kernel]
fn conditional(x: Row) -> Row {
    #[cfg(any())]
    let x = -x;
    x
}

#[kernel]
fn renamed(x: Row) -> Row {
    use gearsmith::lang::sin as cos;
    cos(x)
}

fn main() {}
