//! Tunes one gear: its kernels, and then the threads of the whole.

use std::fmt::{self, Write};
use std::time::Instant;

use gearsmith_codegen::bank::{Line, StepGroup};
use gearsmith_core::Tuning;

use super::journal::Journal;
use super::search::{REAL, ROUNDS, Search, Track};
use crate::console;
use crate::measure::turns::{self, TO_BE_SURE};
use crate::measure::{GEAR, Harness, Trial, duration};

/// A case that a harness has loaded.
pub struct Loaded<'a> {
    pub harness: &'a mut Harness,
    pub trial: Trial<'a>,
}

/// How to tune it.
#[derive(Clone, Copy)]
pub struct Orders {
    /// Whether to do operator tuning, and whether subgraph tuning.
    pub searches: [bool; 2],
    pub threads: usize,
    pub deadline: Instant,
    /// Whether only to measure again what this run has chosen.
    pub is_review: bool,
}

pub struct Outcome {
    pub seconds: f64,
    pub gain: f64,
    /// The kernels that do not have their defaults, and all.
    changed: [usize; 2],
    pub is_finished: bool,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&duration(self.seconds))?;
        match self.changed {
            [_, 0] => f.write_str("; it has no kernel to tune, which takes fixed shapes"),
            [0, _] if self.gain == 1.0 => f.write_str("; the defaults stay"),
            [changed, all] => write!(f, ", {:.2}× as fast; {changed} of {all} kernels changed", self.gain),
        }
    }
}

impl Track for Loaded<'_> {
    fn turn(&mut self, tunings: &[Tuning]) -> anyhow::Result<Vec<f64>> {
        let steps: Vec<f64> = self.harness.list("steps", &self.lane(tunings))?;
        Ok(self
            .sites()
            .iter()
            .map(|site| site.steps.iter().map(|&step| steps[step]).sum::<f64>() / site.steps.len() as f64)
            .collect())
    }

    fn is_right(&mut self, tunings: &[Tuning]) -> anyhow::Result<bool> {
        let is_right = self.harness.is_right(&self.lane(tunings), self.trial.subject.is_deterministic)?;
        if !is_right && tunings.len() == 1 {
            let tuning = self.sites()[0].space.describe(tunings[0]);
            console::say(format_args!("note: {}: `{tuning}` is passed over, since it changes the results", self.trial));
        }
        Ok(is_right)
    }
}

impl<'a> Loaded<'a> {
    pub fn sites(&self) -> &'a [StepGroup] {
        &self.trial.case.sites
    }

    fn lane(&self, tunings: &[Tuning]) -> String {
        let mut lane = GEAR.to_owned();
        for (site, &tuning) in
            self.sites().iter().zip(tunings).filter(|(site, tuning)| site.space.default_tuning() != **tuning)
        {
            site.steps.iter().for_each(|step| _ = write!(lane, ";{step}:{}", site.space.describe(tuning)));
        }
        lane
    }

    /// Times whole calls under two lists of tunings.
    fn duel(&mut self, pair: [&[Tuning]; 2]) -> anyhow::Result<[turns::Times; 2]> {
        let lanes = pair.map(|tunings| self.lane(tunings));
        let turns = if lanes[0] == lanes[1] { 3 } else { TO_BE_SURE };
        let times = turns::race_whole(2, turns, |lane| self.harness.number("time", &lanes[lane]))?;
        Ok([0, 1].map(|lane| times[lane].clone()))
    }

    /// `None` if there was no time for even one round.
    pub fn tune(&mut self, journal: &mut Journal, orders: Orders) -> anyhow::Result<Option<Outcome>> {
        let Orders { searches, threads, deadline, is_review } = orders;
        let (sites, Trial { subject, case, .. }) = (self.sites(), self.trial);
        let defaults: Vec<Tuning> = sites.iter().map(|site| site.space.default_tuning()).collect();
        let known = |site: &StepGroup| journal.line(&site.key).and_then(|line| site.space.parse(&line.tuning).ok());
        let before: Vec<Tuning> =
            sites.iter().zip(&defaults).map(|(site, &default)| known(site).unwrap_or(default)).collect();
        let round = |site: &StepGroup| {
            if is_review { journal.is_fresh(&site.key).then_some(ROUNDS) } else { journal.next_round(&site.key) }
        };
        let joins: Vec<_> = sites.iter().map(|site| round(site).filter(|_| searches[0])).collect();

        // The search leaves time for the duels that follow it.
        let start = Instant::now();
        self.turn(&before)?;
        let search_until = deadline.checked_sub(start.elapsed() * 4 * TO_BE_SURE as u32).unwrap_or(start);
        let spaces = sites.iter().map(|site| &site.space).collect();
        let mut search =
            Search { track: self, spaces, best: before.clone(), joins: joins.clone(), threads, deadline: search_until };
        let resume = search.run()?;
        if resume.is_some() && joins.iter().flatten().all(|&first| Some(first) >= resume) {
            return Ok(None);
        }
        let (mut measured, mut best) = (search.confirm()?, search.best);

        // A step may have gained at the cost of the next.
        let [mut default, mut tuned] = self.duel([&defaults, &best])?;
        if best != defaults && tuned.gain_over(&default) < 1.0 {
            for site in (0..sites.len()).filter(|&site| joins[site].is_some()) {
                (best[site], measured[site]) = (defaults[site], (1.0, measured[site].0 * measured[site].1));
            }
            [default, tuned] = self.duel([&defaults, &best])?;
        }
        let gain = if best == defaults { 1.0 } else { tuned.gain_over(&default) };
        let changed = best.iter().zip(&defaults).filter(|(own, default)| own != default).count();
        let mut outcome =
            Outcome { seconds: tuned.median(), gain, changed: [changed, sites.len()], is_finished: resume.is_none() };
        let splits = searches[1] && outcome.is_finished;
        let most = if splits { self.most_threads(&best, threads, &mut outcome)? } else { None };

        let kernels = sites.iter().enumerate().filter_map(|(index, site)| {
            let ((gain, seconds), first) = (measured[index], joins[index]?);
            let tuning =
                if best[index] == defaults[index] { Line::DEFAULT.into() } else { site.space.describe(best[index]) };
            Some((
                site.key.clone(),
                Line::new(site.name.clone(), tuning, gain, seconds * 1e6, resume.map(|round| round.max(first))),
            ))
        });
        let tuning = most.map_or(Line::DEFAULT.into(), |most| format!("threads={most}"));
        let gear = Line::new(subject.name.clone(), tuning, outcome.gain, outcome.seconds * 1e6, (!splits).then_some(0));
        journal.record(kernels.chain([(case.key.clone(), gear)]).collect())?;
        Ok(Some(outcome))
    }

    /// Halves the threads of all steps for as long as that helps, which it can where each alone wants more.
    fn most_threads(
        &mut self,
        tunings: &[Tuning],
        threads: usize,
        outcome: &mut Outcome,
    ) -> anyhow::Result<Option<usize>> {
        let (capped, mut most) =
            (|most: usize| tunings.iter().map(|tuning| tuning.capped(most)).collect::<Vec<_>>(), threads);
        while most > 1 && capped(most) != capped(most / 2) {
            let [wide, narrow] = self.duel([&capped(most), &capped(most / 2)])?;
            if !narrow.beats(&wide, REAL) {
                break;
            }
            (most, outcome.gain, outcome.seconds) = (most / 2, outcome.gain * narrow.gain_over(&wide), narrow.median());
        }
        Ok((most < threads).then_some(most))
    }
}
