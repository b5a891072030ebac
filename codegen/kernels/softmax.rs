/// The exponential of each element, over their sum along `dim`.
#[kernel(attrs(dim = -1))]
fn softmax(x: Row, dim: Axis) -> Row {
    let e = exp(x - max(x));
    e * recip(sum(e))
}

/// The logarithm of the softmax.
#[kernel(attrs(dim = -1))]
fn log_softmax(x: Row, dim: Axis) -> Row {
    let shifted = x - max(x);
    shifted - ln(sum(exp(shifted)))
}
