//! Kernels in the row form. With no shapes in its attribute, each takes any.

use gearsmith::kernel;

/// Rotary position embedding, where an element pairs with the one half a head away, as in Llama.
#[kernel]
pub fn rope(x: Row, cos: Row, sin: Row) -> Row {
    let (a, b) = split(x);
    concat(a * cos - b * sin, b * cos + a * sin)
}

/// The same where neighbours pair, as in GPT-J.
#[kernel]
pub fn rope_interleaved(x: Row, cos: Row, sin: Row) -> Row {
    let (a, b) = deinterleave(x);
    interleave([a * cos - b * sin, b * cos + a * sin])
}

/// The loss of each row. A negative label is ignored, and one past the row is an error.
#[kernel]
pub fn cross_entropy(logits: Row, label: PerRow<i64>) -> PerRow<f32> {
    let top = max(logits);
    let total = ln(sum(exp(logits - top))) + top;
    if label < 0 { 0.0 } else { total - gather(logits, label) }
}

/// Its gradient by the logits, given that by each row's loss.
#[kernel]
pub fn cross_entropy_gradient(logits: Row, label: PerRow<i64>, upstream: PerRow<f32>) -> Row {
    let weight = if label < 0 { 0.0 } else { upstream };
    (softmax(logits) - cast::<f32>(index() == label)) * weight
}

/// The softmax over the elements that a mask allows.
#[kernel]
pub fn masked_softmax(x: Row, mask: Row<bool>, temperature: f32) -> Row {
    softmax(if mask { x * recip(temperature) } else { f32::NEG_INFINITY })
}

/// Each row as bytes and a scale.
#[kernel]
pub fn quantize_rows(x: Row) -> (Row<i8>, PerRow<f32>) {
    let scale = max(abs(x)) / 127.0;
    let q = cast::<i8>(round_ties_even(x / scale));
    (q, scale)
}

/// The reverse.
#[kernel]
pub fn dequantize_rows(q: Row<i8>, scale: PerRow) -> Row {
    cast::<f32>(q) * scale
}

/// The gradients of a layer norm by its input, its scale and its shift.
#[kernel]
pub fn layer_norm_backward(
    dy: Row,
    x: Row,
    gamma: Row,
    mu: PerRow<f32>,
    rstd: PerRow<f32>,
) -> (Row, PerColumn, PerColumn) {
    let (standard, scaled) = ((x - mu) * rstd, dy * gamma);
    let dx = (scaled - mean(scaled) - standard * mean(scaled * standard)) * rstd;
    let (dgamma, dbeta) = (sum_rows(dy * standard), sum_rows(dy));
    (dx, dgamma, dbeta)
}

/// The middle of a diffusion transformer's block: adds the gated attention, and modulates the norm for the MLP.
#[kernel(attrs(epsilon = 1e-6))]
pub fn adaln(x: Row, attended: Row, modulation: Row, epsilon: f32) -> (Row, Row) {
    let (_shift, _scale, gate, mlp_shift, mlp_scale, _mlp_gate) = split(modulation);
    let residual = x + gate * attended;
    let (modulated, _, _) = layer_norm(residual, 1.0 + mlp_scale, mlp_shift, epsilon);
    (residual, modulated)
}

/// Bytes in NCHW as the floats that a vision model expects.
#[kernel]
pub fn normalize_image(pixels: Row<u8>, mean: Channel, deviation: Channel) -> Row {
    (pixels as f32 * (1.0 / 255.0) - mean) / deviation
}
