/// `a + b`.
#[kernel]
fn add(a: Row, b: Row) -> Row {
    a + b
}

/// `a − b`.
#[kernel]
fn sub(a: Row, b: Row) -> Row {
    a - b
}

/// `a · b`.
#[kernel]
fn mul(a: Row, b: Row) -> Row {
    a * b
}

/// `a / b`.
#[kernel]
fn div(a: Row, b: Row) -> Row {
    a / b
}

/// `a` to the power `b`.
#[kernel]
fn pow(a: Row, b: Row) -> Row {
    a.powf(b)
}

/// The larger of the two.
#[kernel]
fn maximum(a: Row, b: Row) -> Row {
    a.max(b)
}

/// The smaller of the two.
#[kernel]
fn minimum(a: Row, b: Row) -> Row {
    a.min(b)
}

/// `eˣ`.
#[kernel]
fn exp(x: Row) -> Row {
    x.exp()
}

/// The natural logarithm.
#[kernel]
fn log(x: Row) -> Row {
    x.ln()
}

/// The square root.
#[kernel]
fn sqrt(x: Row) -> Row {
    x.sqrt()
}

/// `1 / √x`.
#[kernel]
fn rsqrt(x: Row) -> Row {
    x.sqrt().recip()
}

/// `1 / x`.
#[kernel]
fn reciprocal(x: Row) -> Row {
    x.recip()
}

/// The absolute value.
#[kernel]
fn abs(x: Row) -> Row {
    x.abs()
}

/// `−x`.
#[kernel]
fn neg(x: Row) -> Row {
    -x
}

/// The error function.
#[kernel]
fn erf(x: Row) -> Row {
    erf(x)
}

/// The sine.
#[kernel]
fn sin(x: Row) -> Row {
    x.sin()
}

/// The cosine.
#[kernel]
fn cos(x: Row) -> Row {
    x.cos()
}

/// Rounds down.
#[kernel]
fn floor(x: Row) -> Row {
    x.floor()
}

/// Rounds up.
#[kernel]
fn ceil(x: Row) -> Row {
    x.ceil()
}

/// Rounds to the nearest integer, ties to even.
#[kernel]
fn round(x: Row) -> Row {
    x.round_ties_even()
}

/// `x`, stored as the float type `to`.
#[kernel]
fn cast(x: Row, to: DType) -> Row {
    x
}
