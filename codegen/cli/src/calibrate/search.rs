//! Finds the mix: weights are lowered in the order of the error that they add for the time that they save, for as long
//! as the budget lasts.

/// A weight in one precision.
#[derive(Clone, Copy, Debug, Default)]
pub struct Choice {
    /// Its place among the weight's formats. `None` is floats.
    pub format: Option<usize>,
    pub seconds: f64,
    /// Of the outputs, if it alone is lowered.
    pub error: f64,
}

/// A smaller gain may be noise.
const REAL: f64 = 1.05;

/// The mixes from floats to the fastest, each with one weight lower than the one before. Each weight's choices begin
/// with floats, and get narrower.
pub fn ladder(weights: &[Vec<Choice>]) -> Vec<Vec<Choice>> {
    let mut mixes = vec![Vec::from_iter(weights.iter().map(|choices| choices[0]))];
    loop {
        let mut mix = mixes[mixes.len() - 1].clone();
        let moves = weights.iter().zip(&mix).enumerate().flat_map(|(weight, (choices, now))| {
            let gains = choices.iter().filter(|next| next.format > now.format && next.seconds * REAL < now.seconds);
            // The errors of weights are unrelated, so their squares add up.
            gains.map(move |&next| {
                ((next.error.powi(2) - now.error.powi(2)) / (now.seconds - next.seconds), weight, next)
            })
        });
        let Some((_, weight, next)) = moves.min_by(|a, b| a.0.total_cmp(&b.0)) else { return mixes };
        mix[weight] = next;
        mixes.push(mix);
    }
}

/// What the error of another sample like these will hardly exceed.
pub fn bound(errors: &[f64]) -> f64 {
    let (count, most) = (errors.len() as f64, errors.iter().copied().fold(0.0, f64::max));
    let mean = errors.iter().sum::<f64>() / count;
    let deviation = (errors.iter().map(|error| (error - mean).powi(2)).sum::<f64>() / (count - 1.0)).sqrt();
    // Few samples tell their own spread badly.
    (mean + (3.0 + 8.0 / count) * deviation).max(1.1 * most)
}

/// The last of so many mixes that holds, given that the first does.
pub fn last<E>(count: usize, mut holds: impl FnMut(usize) -> Result<bool, E>) -> Result<usize, E> {
    let (mut good, mut bad) = (0, count);
    while bad - good > 1 {
        let middle = good.midpoint(bad);
        *if holds(middle)? { &mut good } else { &mut bad } = middle;
    }
    Ok(good)
}

#[test]
fn the_cheapest_gains_come_first_and_no_loss_comes_at_all() {
    let weight = |choices: &[(f64, f64)]| {
        let choice = |(index, &(seconds, error)): (usize, _)| Choice { format: index.checked_sub(1), seconds, error };
        Vec::from_iter(choices.iter().enumerate().map(choice))
    };
    let weights = [&[(4.0, 0.0), (3.0, 1e-4), (2.0, 0.03)][..], &[(4.0, 0.0), (1.0, 0.02)], &[(4.0, 0.0), (3.9, 0.0)]];
    let formats = |mix: Vec<Choice>| Vec::from_iter(mix.iter().map(|choice| choice.format));
    assert_eq!(
        Vec::from_iter(ladder(&weights.map(weight)).into_iter().map(formats)),
        [[None, None, None], [Some(0), None, None], [Some(0), Some(0), None], [Some(1), Some(0), None]]
    );
    assert_eq!([0, 4, 9].map(|end| last(10, |mix| Ok::<_, ()>(mix <= end))), [Ok(0), Ok(4), Ok(9)]);
}
