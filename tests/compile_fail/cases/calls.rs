use gearsmith::kernel;

#[kernel]
fn unknown(x: Row) -> Row {
    rsqr(x) + outside(x) + other::exp(x)
}

#[kernel]
fn pairwise(x: Row) -> Row {
    max(x, 0.0) + x.max()
}

#[kernel]
fn methods(x: Row) -> Row {
    x.mean() + x.round() + x.exq() + x.unwrap_or(0.0)
}

#[kernel]
fn counted(x: Row) -> Row {
    exp(x, x) + select(x > 0.0, x)
}

#[kernel]
fn powered(x: Row, n: f32) -> Row {
    powi(x, n)
}

#[kernel]
fn recursive(x: Row) -> Row {
    fn again(x: Row) -> Row {
        again(x)
    }
    again(x)
}

#[kernel]
fn formless(x: Row) -> Row {
    gelu(x, true)
}

fn main() {}
