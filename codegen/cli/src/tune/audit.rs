//! Judges the search itself: from each kernel's slowest tuning, against a trial of every one.

use std::time::{Duration, Instant};

use gearsmith_core::Tuning;

use super::gears::Loaded;
use super::search::{Search, Track};
use crate::console;
use crate::measure::turns::{self, Times};
use crate::measure::{Harness, Trial, duration};

/// Prints a table, with a row for each case that is one kernel.
pub fn run<'a>(
    harness: &mut Harness,
    trials: impl Iterator<Item = Trial<'a>>,
    threads: usize,
    budget: Duration,
) -> anyhow::Result<()> {
    console::print(
        "| Case | Tunings | Default | Poor start | Found | Kept | Exhaustive | Best |\n|---|--:|--:|--:|--:|--:|--:|---|",
    )?;
    let (mut rows, mut searched, mut spent) = (Vec::new(), Vec::new(), Duration::ZERO);
    for trial in trials.filter(|trial| trial.case.sites.len() == 1) {
        if harness.load(trial, &[])?.is_none() {
            continue;
        }
        let mut track = Loaded { harness, trial };
        let ranked = rank(&mut track, &trial.case.sites[0].space.all(threads), 3)?;
        let (poor, best) = (ranked[ranked.len() - 1], rank(&mut track, &ranked[..ranked.len().min(8)], 11)?[0]);

        // The budget is the search's alone.
        let start = Instant::now();
        let mut search = search(&mut track, poor, threads, start + budget.saturating_sub(spent));
        let found = search.run().map(|_| search.best[0])?;
        searched.push((trial, [poor, found, search.confirm().map(|_| search.best[0])?, best]));
        spent += start.elapsed();
    }
    for (trial, [_, _, kept, _]) in &mut searched {
        harness.load(*trial, &[])?;
        let mut track = Loaded { harness, trial: *trial };
        let mut review = search(&mut track, *kept, threads, Instant::now());
        *kept = review.confirm().map(|_| review.best[0])?;
    }
    for (trial, [poor, found, kept, best]) in searched {
        harness.load(trial, &[])?;
        let (space, mut track) = (&trial.case.sites[0].space, Loaded { harness, trial });
        let times = race(&mut track, &[space.default_tuning(), poor, found, kept, best], 21)?;
        let gains = [1, 2, 3, 4].map(|lane| times[lane].gain_over(&times[0]));
        let (default, cells) = (duration(times[0].median()), gains.map(|gain| format!("{gain:.2}×")).join(" | "));
        let [from, to] = [space.default_tuning(), best].map(|tuning| space.describe(tuning));
        console::print(format_args!(
            "| {trial} | {} | {default} | {cells} | {to}, from {from} |",
            space.all(threads).len()
        ))?;
        rows.push(gains);
    }
    let [poor, found, kept, best] = [0, 1, 2, 3].map(|lane| turns::geometric_mean(rows.iter().map(|row| row[lane])));
    let least = |of: fn(&[f64; 4]) -> f64| rows.iter().map(of).fold(f64::INFINITY, f64::min);
    console::print(format_args!(
        "\nOver the defaults: poor {poor:.3}×, found {found:.3}×, kept {kept:.3}× (least {:.3}×), exhaustive {best:.3}×.\n\
         Found ÷ exhaustive: {:.3}, least {:.3}. The search took {}.",
        least(|row| row[2]),
        found / best,
        least(|row| row[1] / row[3]),
        duration(spent.as_secs_f64()),
    ))
}

fn search<'a, 'b>(
    track: &'a mut Loaded<'b>,
    start: Tuning,
    threads: usize,
    deadline: Instant,
) -> Search<'a, Loaded<'b>> {
    Search { spaces: vec![&track.sites()[0].space], track, best: vec![start], joins: vec![Some(0)], threads, deadline }
}

fn race(track: &mut Loaded<'_>, tunings: &[Tuning], turns: usize) -> anyhow::Result<Vec<Times>> {
    turns::race_whole(tunings.len(), turns, |lane| Ok(track.turn(&tunings[lane..=lane])?[0]))
}

/// The fastest first.
fn rank(track: &mut Loaded<'_>, tunings: &[Tuning], turns: usize) -> anyhow::Result<Vec<Tuning>> {
    let mut timed: Vec<_> = tunings.iter().copied().zip(race(track, tunings, turns)?).collect();
    timed.sort_by(|a, b| a.1.median().total_cmp(&b.1.median()));
    Ok(timed.into_iter().map(|(tuning, _)| tuning).collect())
}
