// Functions that every kernel may call. `gearsmith::lang` documents them.

fn relu(x: Row) -> Row {
    x.max(0.0)
}

fn silu(x: Row) -> Row {
    x / (1.0 + exp(-x))
}

// (1 + tanh u) / 2 is the sigmoid of 2u, which does not cancel where u is far below 0.
fn gelu_tanh(x: Row) -> Row {
    let scale = 2.0 * sqrt(std::f32::consts::FRAC_2_PI);
    x / (1.0 + exp(x * (x * x * (-0.044715 * scale) - scale)))
}

// Likewise, 1 + erf u is erfc(-u).
fn gelu_erf(x: Row) -> Row {
    0.5 * x * erfc(x * -std::f32::consts::FRAC_1_SQRT_2)
}

fn gelu(x: Row, approximate: Approximate) -> Row {
    match approximate {
        Approximate::Tanh => gelu_tanh(x),
        Approximate::Erf => gelu_erf(x),
    }
}

fn softplus(x: Row) -> Row {
    relu(x) + ln_1p(exp(-abs(x)))
}

// A mean in f32 can be off by more than the spread, so it serves only as a shift. The sums about it are then moved to
// the float nearest the true mean, which is exact for a nearly constant row, and leaves nothing to cancel.
fn moments(x: Row, lost: Row) -> (PerRow, PerRow, PerRow) {
    let (rough, count) = (mean(x), len(x));
    let shifted = x - rough + lost;
    let (first, second) = (sum(shifted), sum(shifted * shifted));
    let mean = rough + first / count;
    let step = mean - rough;
    let moved = first - count * step;
    let rest = moved / count;
    let variance = (second - step * (first + moved)) / count - rest * rest;
    (mean, rest, variance.max(0.0))
}

fn standardize(x: Row, epsilon: f32) -> (Row, PerRow, PerRow) {
    let (mean, rest, variance) = moments(x, -0.0);
    let rstd = rsqrt(variance + epsilon);
    let standard = (x - mean) * rstd + -rest * rstd;
    (standard, mean, rstd)
}

// With a NaN in the row its maximum is NaN, which equals nothing.
fn argmax(x: Row) -> PerRow<i64> {
    let first = min(select(x == max(x) || is_nan(x), index() as f32, f32::INFINITY));
    first.min(len(x)) as i64
}

fn argmin(x: Row) -> PerRow<i64> {
    argmax(-x)
}
