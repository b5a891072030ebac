//! Times several *lanes*, or ways to do the same work, in turns, so that other load on the machine slows all alike.

use std::time::Instant;

/// What a lane took in each turn.
#[derive(Clone, Default)]
pub struct Times(Vec<f64>);

/// Enough that four wins in five are seldom luck.
pub const TO_BE_SURE: usize = 15;

/// Gives each lane so many turns. `turn` times some parts of one, and the result is by lane, then by part.
pub fn race<E>(
    lanes: usize,
    turns: usize,
    mut turn: impl FnMut(usize) -> Result<Vec<f64>, E>,
) -> Result<Vec<Vec<Times>>, E> {
    let mut all = vec![Vec::new(); lanes];
    // Every other turn goes backwards, so that a drift favours none.
    for lane in
        (0..turns).flat_map(|turn| (0..lanes).map(move |lane| if turn % 2 == 0 { lane } else { lanes - 1 - lane }))
    {
        let parts = turn(lane)?;
        all[lane].resize(parts.len(), Times::default());
        all[lane].iter_mut().zip(parts).for_each(|(times, seconds)| times.0.push(seconds));
    }
    Ok(all)
}

/// The same, but `None` if a turn is due after the deadline.
pub fn race_until<E>(
    deadline: Instant,
    lanes: usize,
    turns: usize,
    mut turn: impl FnMut(usize) -> Result<Vec<f64>, E>,
) -> Result<Option<Vec<Vec<Times>>>, E> {
    let in_time = |lane| if Instant::now() > deadline { Err(None) } else { turn(lane).map_err(Some) };
    race(lanes, turns, in_time).map(Some).or_else(|error| error.map_or(Ok(None), Err))
}

/// A race of lanes that have one part.
pub fn race_whole<E>(
    lanes: usize,
    turns: usize,
    mut turn: impl FnMut(usize) -> Result<f64, E>,
) -> Result<Vec<Times>, E> {
    Ok(race(lanes, turns, |lane| turn(lane).map(|seconds| vec![seconds]))?.into_iter().flatten().collect())
}

impl Times {
    pub fn median(&self) -> f64 {
        median(self.0.clone())
    }

    /// How many times as fast it is as another, turn by turn.
    pub fn gain_over(&self, other: &Self) -> f64 {
        median(self.0.iter().zip(&other.0).map(|(own, other)| if own == other { 1.0 } else { other / own }).collect())
    }

    /// Whether it is faster by this factor, and won four turns in five.
    pub fn beats(&self, other: &Self, factor: f64) -> bool {
        let wins = self.0.iter().zip(&other.0).filter(|(own, other)| own < other).count();
        self.gain_over(other) >= factor && 5 * wins >= 4 * self.0.len()
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}

pub fn geometric_mean(ratios: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = ratios.len().max(1);
    (ratios.map(f64::ln).sum::<f64>() / count as f64).exp()
}
