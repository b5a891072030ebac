/// The exponential of each element, over their sum along `dim`.
#[kernel(attrs(dim = -1))]
fn softmax(x: Row, dim: Axis) -> Row {
    // A NaN reaches every output through the sum, so the maximum need not keep it.
    let e = exp(x - quick_max(x));
    e * recip(sum(e))
}

/// The logarithm of the softmax.
#[kernel(attrs(dim = -1))]
fn log_softmax(x: Row, dim: Axis) -> Row {
    let shifted = x - quick_max(x);
    shifted - ln(sum(exp(shifted)))
}
