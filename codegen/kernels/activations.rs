/// `x` times the normal distribution function of `x`.
#[kernel(attrs(approximate = "none"))]
fn gelu(x: Row, approximate: Approximate) -> Row {
    match approximate {
        Approximate::Tanh => gelu_tanh(x),
        Approximate::Erf => gelu_erf(x),
    }
}

/// GELU as CLIP has it: `x · sigmoid(alpha · x)`.
#[kernel(attrs(alpha = 1.702))]
fn quick_gelu(x: Row, alpha: f32) -> Row {
    x * sigmoid(alpha * x)
}

/// `x · sigmoid(x)`.
#[kernel(alias(swish))]
fn silu(x: Row) -> Row {
    silu(x)
}

/// `x` where it is positive, else 0.
#[kernel]
fn relu(x: Row) -> Row {
    x.max(0.0)
}

/// `x` where it is positive, else `alpha · x`.
#[kernel(attrs(alpha = 0.01))]
fn leaky_relu(x: Row, alpha: f32) -> Row {
    select(x < 0.0, alpha * x, x)
}

/// `x` where it is positive, else `alpha · (eˣ − 1)`.
#[kernel(attrs(alpha = 1.0))]
fn elu(x: Row, alpha: f32) -> Row {
    select(x < 0.0, alpha * exp_m1(x), x)
}

/// `1 / (1 + e⁻ˣ)`.
#[kernel]
fn sigmoid(x: Row) -> Row {
    sigmoid(x)
}

/// The hyperbolic tangent.
#[kernel]
fn tanh(x: Row) -> Row {
    x.tanh()
}

/// `ln(1 + eˣ)`.
#[kernel]
fn softplus(x: Row) -> Row {
    softplus(x)
}

/// `x · tanh(softplus(x))`.
#[kernel]
fn mish(x: Row) -> Row {
    x * tanh(softplus(x))
}

/// `alpha · x + beta`, clipped to 0 and 1.
#[kernel(attrs(alpha = 0.2, beta = 0.5))]
fn hardsigmoid(x: Row, alpha: f32, beta: f32) -> Row {
    clamp(alpha * x + beta, 0.0, 1.0)
}

/// `x` times `(x + 3) / 6` clipped to 0 and 1.
#[kernel]
fn hardswish(x: Row) -> Row {
    x * clamp((x + 3.0) * (1.0 / 6.0), 0.0, 1.0)
}

/// `x`, raised to `min` and then lowered to `max`.
#[kernel(alias(clamp), attrs(min = -inf, max = inf))]
fn clip(x: Row, min: f32, max: f32) -> Row {
    clamp(x, min, max)
}
