// Functions that every kernel may call. `gearsmith::lang` documents them.

fn relu(x: Row) -> Row {
    x.max(0.0)
}

fn silu(x: Row) -> Row {
    x * sigmoid(x)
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

// A mean in f32 can be off by more than the spread. What is left after taking it away is small, and so is the
// error of its mean.
fn center(x: Row) -> Row {
    let rough = x - mean(x);
    rough - mean(rough)
}
