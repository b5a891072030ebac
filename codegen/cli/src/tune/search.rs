//! The search for the best tuning of each kernel of a gear: one knob at a time, all kernels at once.
//!
//! Each kernel is timed where it stands in the graph, with the caches as the others leave them. So one run tries a
//! candidate for every kernel, and a model costs no more runs than a single operator.

use std::collections::HashMap;
use std::time::Instant;

use gearsmith_core::{Knob, Space, Tuning};

use crate::measure::turns::{self, Times};

/// A gear that can be run with a tuning for each of its kernels.
pub trait Track {
    /// The seconds of each kernel.
    fn turn(&mut self, tunings: &[Tuning]) -> anyhow::Result<Vec<f64>>;

    fn is_right(&mut self, tunings: &[Tuning]) -> anyhow::Result<bool>;
}

pub struct Search<'a, T> {
    pub track: &'a mut T,
    pub spaces: Vec<&'a Space>,
    /// Of each kernel: the best so far, and the round at which it joins, unless it is done.
    pub best: Vec<Tuning>,
    pub joins: Vec<Option<usize>>,
    pub threads: usize,
    pub deadline: Instant,
}

/// The least gain that is worth a line in the bank, and the least that moves the search on.
pub const REAL: f64 = 1.02;
const PROMISING: f64 = 1.01;

/// A sweep tries the other schedules or paths, and then each knob.
const SWEEP: usize = 1 + Knob::ALL.len();
pub const ROUNDS: usize = 4 * SWEEP;

/// How often a tuning may lose. Once can be bad luck.
const TRIES: usize = 2;

impl<T: Track> Search<'_, T> {
    /// Returns the round to go on with, if the time ran out.
    pub fn run(&mut self) -> anyhow::Result<Option<usize>> {
        let mut tries = vec![HashMap::<Tuning, usize>::new(); self.best.len()];
        for round in 0..ROUNDS {
            let knob = (round % SWEEP).checked_sub(1).map(|knob| Knob::ALL[knob]);
            let challengers = tries.iter_mut().enumerate().map(|(site, tries)| {
                let mut own = self.spaces[site].neighbours(self.best[site], knob, self.threads);
                // What threads gain depends most on the machine's load, so those trials have no limit.
                own.retain(|tuning| {
                    knob == Some(Knob::Threads) || tries.get(tuning).is_none_or(|&tries| tries < TRIES)
                });
                own.retain(|_| self.joins[site].is_some_and(|first| first <= round));
                own.iter().for_each(|&tuning| *tries.entry(tuning).or_default() += 1);
                own
            });
            let challengers = challengers.collect();
            if !self.round(challengers)? {
                return Ok(Some(round));
            }
        }
        Ok(None)
    }

    /// A short heat picks each kernel's challenger, which must then win again. Returns whether there was time.
    fn round(&mut self, challengers: Vec<Vec<Tuning>>) -> anyhow::Result<bool> {
        let mut lanes = vec![self.best.clone()];
        for lane in 0..challengers.iter().map(Vec::len).max().unwrap_or(0) {
            if Instant::now() > self.deadline {
                return Ok(false);
            }
            let tunings = challengers.iter().zip(&self.best).map(|(own, best)| *own.get(lane).unwrap_or(best));
            lanes.push(self.only_right(tunings.collect())?);
        }
        if lanes.len() == 1 {
            return Ok(true);
        }
        let Some(heat) = self.race(&lanes, 3)? else { return Ok(false) };
        let winner = |site: usize| {
            let gains =
                lanes.iter().zip(&heat).map(|(lane, times)| (lane[site], times[site].gain_over(&heat[0][site])));
            let best = gains
                .filter(|&(tuning, gain)| tuning != self.best[site] && gain >= PROMISING)
                .max_by(|a, b| a.1.total_cmp(&b.1));
            best.map_or(self.best[site], |best| best.0)
        };
        let pair = [self.best.clone(), (0..self.best.len()).map(winner).collect()];
        if pair[0] != pair[1] {
            let Some(duel) = self.race(&pair, 6)? else { return Ok(false) };
            for site in (0..self.best.len()).filter(|&site| duel[1][site].beats(&duel[0][site], PROMISING)) {
                self.best[site] = pair[1][site];
            }
        }
        Ok(true)
    }

    /// `None` if the time ran out.
    fn race(&mut self, lanes: &[Vec<Tuning>], turns: usize) -> anyhow::Result<Option<Vec<Vec<Times>>>> {
        turns::race_until(self.deadline, lanes.len(), turns, |lane| self.track.turn(&lanes[lane]))
    }

    /// These tunings, with the best so far in place of each that changes the results.
    fn only_right(&mut self, tunings: Vec<Tuning>) -> anyhow::Result<Vec<Tuning>> {
        if self.track.is_right(&tunings)? {
            return Ok(tunings);
        }
        let mut right = self.best.clone();
        for site in (0..right.len()).filter(|&site| tunings[site] != self.best[site]) {
            right[site] = tunings[site];
            if !self.track.is_right(&right)? {
                right[site] = self.best[site];
            }
        }
        Ok(right)
    }

    /// Measures afresh, and goes back to the default wherever the gain is not real. Returns each kernel's gain and seconds.
    pub fn confirm(&mut self) -> anyhow::Result<Vec<(f64, f64)>> {
        let defaults: Vec<Tuning> = self.spaces.iter().map(|space| space.default_tuning()).collect();
        let (is_right, pair) = (self.track.is_right(&self.best)?, [defaults, self.best.clone()]);
        let turns = if pair[0] == pair[1] { 1 } else { turns::TO_BE_SURE };
        let duel = turns::race(2, turns, |lane| self.track.turn(&pair[lane]))?;
        let outcome = |(site, best): (usize, &mut Tuning)| {
            let [default, own] = [&duel[0][site], &duel[1][site]];
            if is_right && *best != pair[0][site] && own.beats(default, REAL) {
                return (own.gain_over(default), own.median());
            }
            *best = if self.joins[site].is_some() { pair[0][site] } else { *best };
            (1.0, default.median())
        };
        Ok(self.best.iter_mut().enumerate().map(outcome).collect())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use gearsmith_core::contraction::Product;
    use gearsmith_core::{Blocking, Contraction, Hardware};

    use super::*;

    /// Two products on a machine that drifts, and that stalls in one turn of twenty.
    struct Noisy {
        random: fastrand::Rng,
        speed: f64,
        cost: fn(usize, Blocking) -> f64,
        is_wrong: fn(Blocking) -> bool,
    }

    fn blocking(tuning: Tuning) -> Blocking {
        let Tuning::Contraction(blocking) = tuning else { panic!("{tuning:?}") };
        blocking
    }

    impl Track for Noisy {
        fn turn(&mut self, tunings: &[Tuning]) -> anyhow::Result<Vec<f64>> {
            self.speed *= 1.0 + (self.random.f64() - 0.5) / 50.0;
            let noise = |random: &mut fastrand::Rng| if random.u8(..20) == 0 { 3.0 } else { 1.0 + random.f64() / 20.0 };
            Ok(tunings
                .iter()
                .enumerate()
                .map(|(site, &own)| (self.cost)(site, blocking(own)) * self.speed * noise(&mut self.random))
                .collect())
        }

        fn is_right(&mut self, tunings: &[Tuning]) -> anyhow::Result<bool> {
            Ok(!tunings.iter().any(|&tuning| (self.is_wrong)(blocking(tuning))))
        }
    }

    /// The default, what is found, and the round to go on with.
    fn tune(mut track: Noisy, joins: [Option<usize>; 2], budget: u64) -> (Blocking, Vec<Blocking>, Option<usize>) {
        let product = Contraction::Product(Product { transpose_a: false, transpose_b: false, gated: false });
        let space = Space::of_contraction(&product, (&[&[480, 768], &[768, 512]], &[480, 512]), false, &Hardware::CPU);
        let (best, deadline) = (vec![space.default_tuning(); 2], Instant::now() + Duration::from_secs(budget));
        let mut search =
            Search { track: &mut track, spaces: vec![&space; 2], best, joins: joins.into(), threads: 4, deadline };
        let resume = search.run().unwrap();
        search.confirm().unwrap();
        (blocking(space.default_tuning()), search.best.into_iter().map(blocking).collect(), resume)
    }

    fn bowl(seed: u64, is_wrong: fn(Blocking) -> bool) -> Noisy {
        let cost = |site: usize, own: Blocking| {
            let far = |value: u32, best: u32| (f64::from(value) / f64::from(best)).ln().abs();
            (far(own.rows, [24, 240][site]) + far(own.panels, [4, 1][site]) + far(own.depth, 128)).exp()
        };
        Noisy { random: fastrand::Rng::with_seed(seed), speed: 1.0, cost, is_wrong }
    }

    #[test]
    fn each_kernel_finds_its_own_best_through_the_noise() {
        let is_best = |seed: &u64| {
            let found = tune(bowl(*seed, |_| false), [Some(0); 2], 600).1;
            found.iter().map(|own| (own.rows, own.panels, own.depth)).eq([(24, 4, 128), (240, 1, 128)])
        };
        assert!((0..20).filter(is_best).count() >= 16);
    }

    #[test]
    fn noise_alone_seldom_unseats_the_default() {
        let moved = |seed: &u64| {
            let (default, found, _) = tune(Noisy { cost: |_, _| 1.0, ..bowl(*seed, |_| false) }, [Some(0); 2], 600);
            found != [default; 2]
        };
        assert!((0..100).filter(moved).count() <= 2);
    }

    #[test]
    fn a_candidate_with_other_results_loses_however_fast_it_is() {
        let found = tune(bowl(1, |own| own.rows == 24), [Some(0); 2], 600).1;
        assert_eq!((found[0].rows, found[1].rows), (48, 240));
    }

    #[test]
    fn it_stops_when_the_time_is_up_and_skips_the_rounds_that_are_done() {
        let (default, found, resume) = tune(bowl(2, |_| false), [Some(0); 2], 0);
        assert_eq!((found, resume), (vec![default; 2], Some(0)));
        let (default, found, resume) = tune(bowl(2, |_| false), [Some(ROUNDS - 3), None], 600);
        assert_eq!((found, resume), (vec![Blocking { depth: 128, ..default }, default], None));
    }
}
