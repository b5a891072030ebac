//! A score function, which attention runs on each score inside its loop.

/// Gemma's soft cap, and then ALiBi's penalty for distance, with a slope for each head.
#[gearsmith::kernel(inputs(score = [64], head = [1], query = [1], key = [64]))]
pub fn capped_alibi(score: Row, head: Row<i32>, query: Row<i32>, key: Row<i32>, cap: f32, heads: f32) -> Row {
    let slope = exp2(-8.0 * (head + 1) as f32 / heads);
    cap * tanh(score * recip(cap)) + slope * (key - query) as f32
}
