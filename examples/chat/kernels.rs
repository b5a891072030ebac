/// Draws from the tokens that are at least `p` times as likely as the likeliest. `uniform` is from 0 to 1.
#[gearsmith::kernel]
fn min_p(logits: Row, uniform: PerRow, temperature: f32, p: f32) -> PerRow<i64> {
    let odds = exp((logits - max(logits)) / temperature);
    let kept = select(odds >= p, odds, 0.0);
    let total = cumsum(kept);
    argmax(select(kept > 0.0 && total >= uniform * max(total), 1.0, 0.0))
}
