#[kernel]
fn masked_mean(x: Row, mask: Row, dim: Axis, keepdim: KeepDim) -> PerRow {
    sum(x * mask) / sum(mask).max(1e-9)
}

#[kernel]
fn unit_length(x: Row) -> Row {
    x * rsqrt(sum(x * x).max(1e-24))
}
