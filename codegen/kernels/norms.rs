/// Normalises the dims from `begin_norm_axis` on to mean 0 and (biased) variance 1, then scales and shifts.
#[kernel(attrs(begin_norm_axis = -1, epsilon = 1e-5))]
fn layer_norm(x: Row, gamma: Row, beta: Row, begin_norm_axis: AxesFrom, epsilon: f32) -> (Row, PerRow<f32>, PerRow<f32>) {
    let (standard, mean, rstd) = standardize(x, epsilon);
    let y = standard * gamma + beta;
    (y, mean, rstd)
}

/// The layer norm of `x = x1 + x2 + bias`, along the last dim.
#[kernel(attrs(epsilon = 1e-5))]
fn add_layer_norm(
    x1: Row,
    x2: Row,
    gamma: Row,
    beta: Row,
    bias: Option<Row>,
    epsilon: f32,
) -> (Row, PerRow<f32>, PerRow<f32>, Row) {
    // The sum, and what rounding took from it. When the mean dwarfs the spread, that is a visible part of the spread.
    fn exact_sum(a: Row, b: Row) -> (Row, Row) {
        let sum = a + b;
        let taken = sum - a;
        (sum, (a - (sum - taken)) + (b - taken))
    }
    let (x, lost) = exact_sum(x1, x2);
    let (x, lost) = if let Some(bias) = bias {
        let (biased, also_lost) = exact_sum(x, bias);
        (biased, lost + also_lost)
    } else {
        (x, lost)
    };
    let rough = mean(x);
    let (mean, rest, variance) = moments(x, lost);
    let rstd = rsqrt(variance + epsilon);
    // `moments` has computed `shifted` too, so it is kept from there.
    let shifted = x - rough + lost;
    let standard = (shifted - (mean - rough)) * rstd + -rest * rstd;
    let y = standard * gamma + beta;
    (y, mean, rstd, x)
}

/// Divides by the root of the mean square along the last dim, then scales.
#[kernel(attrs(epsilon = 1e-6))]
fn rms_norm(x: Row, gamma: Row, epsilon: f32) -> Row {
    x * rsqrt(mean(x * x) + epsilon) * gamma
}

/// Normalises each group of channels (dim 1), scales and shifts each channel, and applies SiLU.
#[kernel(attrs(epsilon = 1e-5, activate_silu = true))]
fn group_norm_silu(
    x: Row,
    gamma: Option<Channel>,
    beta: Option<Channel>,
    num_groups: Groups,
    epsilon: f32,
    activate_silu: bool,
) -> (Row, PerRow<f32>, PerRow<f32>) {
    let (standard, mean, rstd) = standardize(x, epsilon);
    let affine = standard * gamma.unwrap_or(1.0) + beta.unwrap_or(-0.0);
    let y = if activate_silu { silu(affine) } else { affine };
    (y, mean, rstd)
}
