/// Splits `x` into halves along `dim`, and multiplies one by the GELU of the other.
#[kernel(attrs(dim = -1, approximate = "tanh", activate_left = false))]
fn geglu(x: Row, dim: Axis, approximate: Approximate, activate_left: bool) -> (Row, Row) {
    let (left, right) = split(x);
    let (linear, gate) = if activate_left { (right, left) } else { (left, right) };
    let gelu = gelu(gate, approximate);
    let out = linear * gelu;
    (out, gelu)
}

/// Splits `x` into halves along `dim`, and multiplies one by the SiLU of the other.
#[kernel(attrs(dim = -1, activate_left = true))]
fn swiglu(x: Row, dim: Axis, activate_left: bool) -> (Row, Row) {
    let (left, right) = split(x);
    let (linear, gate) = if activate_left { (right, left) } else { (left, right) };
    let silu = silu(gate);
    let out = linear * silu;
    (out, silu)
}

/// Splits `x` into halves along `dim`, and multiplies one by the ReLU of the other.
#[kernel(attrs(dim = -1, activate_left = false))]
fn reglu(x: Row, dim: Axis, activate_left: bool) -> (Row, Row) {
    let (left, right) = split(x);
    let (linear, gate) = if activate_left { (right, left) } else { (left, right) };
    let relu = relu(gate);
    let out = linear * relu;
    (out, relu)
}
