/// The sum along `dim`; 0 for an empty row.
#[kernel(alias(sum), attrs(dim = -1, keepdim = true))]
fn reduce_sum(x: Row, dim: Axis, keepdim: KeepDim) -> PerRow {
    sum(x)
}

/// The mean along `dim`; NaN for an empty row.
#[kernel(alias(mean), attrs(dim = -1, keepdim = true))]
fn reduce_mean(x: Row, dim: Axis, keepdim: KeepDim) -> PerRow {
    mean(x)
}

/// The maximum along `dim`; −∞ for an empty row.
#[kernel(alias(max), attrs(dim = -1, keepdim = true))]
fn reduce_max(x: Row, dim: Axis, keepdim: KeepDim) -> PerRow {
    max(x)
}

/// The minimum along `dim`; +∞ for an empty row.
#[kernel(alias(min), attrs(dim = -1, keepdim = true))]
fn reduce_min(x: Row, dim: Axis, keepdim: KeepDim) -> PerRow {
    min(x)
}
