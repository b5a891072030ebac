//! `gearsmith tune`: searches by measurement, and writes what it finds to the bank.

mod audit;
mod gears;
mod graphs;
mod journal;
mod search;

use std::fs::File;
use std::time::{Duration, Instant, SystemTime};

use anyhow::ensure;
use clap::Args;
use gearsmith_codegen::bank::{Study, Survey, Switches};

use crate::generate::Target;
use crate::measure::{AFTER_HELP, Harness, Trial, turns};
use crate::{console, files};
use gears::{Loaded, Orders};
use journal::Journal;

/// Search for faster schedules, tilings and fusions, and keep them in a bank that builds read
#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct Tune {
    #[command(flatten)]
    target: Target,

    /// Tune this entry only
    #[arg(long, value_name = "ENTRY")]
    op: Option<String>,

    /// How long to search after the first build, as in `90s`, `10m` or `1h`. Another run goes on from there
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = budget)]
    budget: Duration,

    /// Search again what the bank has finished, starting from what it has
    #[arg(long)]
    again: bool,

    /// Remove this machine's results for code and shapes that the spec no longer has
    #[arg(long, conflicts_with = "op")]
    prune: bool,

    /// Compare the search with an exhaustive one, and write nothing
    #[arg(long, hide = true)]
    audit: bool,
}

impl Tune {
    pub fn run(self) -> anyhow::Result<()> {
        let plain = self.target.builder()?.study(self.study(&Switches::new())).survey()?;
        ensure!(
            Trial::all(&plain).any(|trial| trial.case.gear.is_some()),
            "there are no gears to tune; `gearsmith advise` picks some"
        );
        let (mut harness, mut survey, warnings) = Harness::start(&self.target, self.study(&Switches::new()), None)?;
        console::warn(&warnings);
        let (machine, start) = (harness.machine()?, Instant::now());
        console::say(format_args!("tuning for {machine}"));
        if self.audit {
            return audit::run(&mut harness, Trial::all(&survey), machine.threads, self.budget);
        }

        // The graph comes first, since it decides which kernels there are.
        let (mut journal, [operators, subgraphs]) =
            (Journal::open(&plain, machine.to_string(), self.again)?, plain.searches);
        let shared = files::temporary_folder()?;
        let until = start + self.budget / if operators { 2 } else { 1 };
        let mut is_finished = !subgraphs || self.graphs(&mut journal, &plain, shared.path(), until)?;
        let switches = graphs::known(&journal, &plain);
        if !switches.is_empty() {
            (harness, survey, _) = Harness::start(&self.target, self.study(&switches), None)?;
        }
        let (threads, deadline) = (machine.threads, start + self.budget);
        let orders = Orders { searches: plain.searches, threads, deadline, is_review: false };
        let (summary, has_all_gears) = gears(&mut harness, &survey, &mut journal, orders)?;
        is_finished &= has_all_gears;

        let of_cases =
            Trial::all(&survey).flat_map(|it| it.case.sites.iter().map(|site| &site.key).chain([&it.case.key]));
        let live = of_cases.chain(survey.subjects.iter().map(|subject| &subject.key)).collect();
        journal.close(self.prune.then_some(&live))?;
        // Cargo cannot watch for a file that is not there yet, but it does watch the spec.
        if let Some(spec) = self.target.spec.as_ref().filter(|_| journal.has_created) {
            let _ = File::options().append(true).open(spec).and_then(|spec| spec.set_modified(SystemTime::now()));
        }
        let banks: Vec<String> = journal.written.iter().map(|path| format!("`{}`", path.display())).collect();
        let written = if banks.is_empty() {
            "the bank is unchanged".into()
        } else {
            format!("written to {}", banks.join(" and "))
        };
        let rest = if is_finished { "" } else { "\nthe time is up; run it again to go on" };
        console::print(format_args!("{}: {summary}; {written}{rest}", survey.name))
    }

    fn study(&self, switches: &Switches) -> Study {
        Study { only: self.op.clone(), switches: Some(switches.clone()), ..Study::default() }
    }
}

/// Tunes each gear that the journal has not finished. Returns a summary, and whether none is left.
fn gears(
    harness: &mut Harness,
    survey: &Survey,
    journal: &mut Journal,
    orders: Orders,
) -> anyhow::Result<(String, bool)> {
    let trials: Vec<Trial<'_>> = Trial::all(survey).filter(|trial| trial.case.gear.is_some()).collect();
    let mut tune = |journal: &mut Journal, index: usize, is_review: bool| {
        let (trial, orders) = (trials[index], Orders { is_review, ..orders });
        let place = format!("[{}/{}] {trial}{}", index + 1, trials.len(), if is_review { ", again" } else { "" });
        if Instant::now() > orders.deadline {
            return Ok(Err(OutOfTime));
        } else if harness.load(trial, &[])?.is_none() {
            return Ok(Ok(None));
        }
        let outcome = console::with_progress(&place, || Loaded { harness, trial }.tune(journal, orders))?;
        outcome.iter().for_each(|outcome| console::say(format_args!("{place}: {outcome}")));
        anyhow::Ok(outcome.map(Some).ok_or(OutOfTime))
    };

    let ([operators, subgraphs], mut outcomes, mut done_before, mut is_finished) =
        (orders.searches, Vec::new(), 0, true);
    for (index, Trial { case, .. }) in trials.iter().enumerate() {
        let has_kernels = operators && case.sites.iter().any(|site| journal.next_round(&site.key).is_some());
        if !has_kernels && journal.line(&case.key).is_some() && !(subgraphs && journal.next_round(&case.key).is_some())
        {
            done_before += 1;
        } else if is_finished {
            let outcome = tune(journal, index, false)?;
            is_finished =
                outcome.as_ref().is_ok_and(|outcome| outcome.as_ref().is_none_or(|outcome| outcome.is_finished));
            outcomes.extend(outcome.ok().flatten().map(|outcome| (index, outcome)));
        }
    }
    // Speed varies with the load and with the addresses of buffers, so each gain is measured again on new buffers.
    for (index, outcome) in outcomes.iter_mut().filter(|(_, outcome)| outcome.is_finished && outcome.gain != 1.0) {
        if let Ok(Some(again)) = tune(journal, *index, true)? {
            *outcome = again;
        }
    }
    let before = if done_before > 0 { format!(", {done_before} before") } else { String::new() };
    let gain =
        Some(turns::geometric_mean(outcomes.iter().map(|(_, outcome)| outcome.gain))).filter(|_| !outcomes.is_empty());
    let gain = gain.map(|gain| format!(", {gain:.2}× as fast as their defaults")).unwrap_or_default();
    Ok((format!("{} of {} gears tuned now{gain}{before}", outcomes.len(), trials.len()), is_finished))
}

struct OutOfTime;

fn budget(text: &str) -> Result<Duration, &'static str> {
    let in_unit =
        |(unit, seconds): (&str, f64)| Some(text.trim().strip_suffix(unit)?.trim().parse::<f64>().ok()? * seconds);
    let seconds = [("s", 1.0), ("m", 60.0), ("min", 60.0), ("h", 3600.0), ("", 1.0)].into_iter().find_map(in_unit);
    seconds
        .filter(|seconds| (0.0..1e8).contains(seconds))
        .map(Duration::from_secs_f64)
        .ok_or("expected a time, as in `90s`, `10m` or `1h`")
}
