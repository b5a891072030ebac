//! `gearsmith compare`: what a change of options costs in accuracy, and gains in time.

use anyhow::{Context, ensure};
use clap::Args;
use gearsmith::Device;
use gearsmith::measure::values;

use super::{AFTER_HELP, CallArgs, Program, assignment, runner};
use crate::console;
use crate::flags::AscendFlags;
use crate::measure::turns;

/// Run an entry under two sets of options, and show how its time and its outputs change
#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct Compare {
    #[command(flatten)]
    call: CallArgs,

    /// An option of the second build, as in `precision_mode=enforce_fp16`
    #[arg(long, value_name = "OPTION=VALUE", value_parser = option, required = true)]
    with: Vec<(String, String)>,

    /// An option of the first build
    #[arg(long, value_name = "OPTION=VALUE", value_parser = option)]
    base: Vec<(String, String)>,
}

impl Compare {
    pub fn run(mut self) -> anyhow::Result<()> {
        self.call.note_inputs();
        let programs = [self.call.build(&self.base)?, self.call.build(&self.with)?];
        let mut lines = Vec::new();
        for (program, (side, changes)) in programs.iter().zip([("first ", &self.base), ("second", &self.with)]) {
            let changes: String = changes.iter().map(|(key, value)| format!(", with {key}={value}")).collect();
            lines.push(format!("{side}  {}{changes}", program.start(runner::RUN, Device::Cpu)?));
        }
        let [before, after] = console::with_progress("timing", || times(&programs))?;
        let (ratio, word) = if after <= before { (before / after, "faster") } else { (after / before, "slower") };
        lines.push(format!("time    {:.3} ms, then {:.3} ms: {ratio:.2}× {word}", before * 1e3, after * 1e3));

        let (first, second) = (programs[0].outputs()?, programs[1].outputs()?);
        for (name, reference) in &first {
            let change = match second.iter().find(|(other, _)| other == name) {
                Some((_, tensor)) if tensor.shape() == reference.shape() => {
                    difference(&values(reference)?, &values(tensor)?)
                }
                Some((_, tensor)) => format!("is {}, then {}", reference.spec(), tensor.spec()),
                None => "is no output of the second".into(),
            };
            lines.push(format!("output  `{name}` {change}"));
        }
        for (program, side) in programs.iter().zip(["first", "second"]) {
            lines.push(format!("in the {side}, {}", program.start(runner::INSPECT, Device::Cpu)?));
        }
        console::print(lines.join("\n"))
    }
}

fn option(text: &str) -> Result<(String, String), String> {
    let (key, value) = assignment(text)?;
    if AscendFlags::is_known(&key) {
        Ok((key, value))
    } else {
        Err(format!("`{key}` is no option; docs/options.md lists them"))
    }
}

/// The median of each, in seconds.
fn times(programs: &[Program<'_>; 2]) -> anyhow::Result<[f64; 2]> {
    let turn =
        |side: usize| programs[side].start(runner::TIME, Device::Cpu)?.parse().context("the program gave no time");
    let times = turns::race_whole(2, 5, turn)?;
    ensure!(times.iter().all(|times| times.median() > 0.0), "the clock is too coarse to time this");
    Ok([0, 1].map(|side| times[side].median()))
}

fn difference(first: &[f64], second: &[f64]) -> String {
    let pairs = || first.iter().copied().zip(second.iter().copied());
    let is_same = |&(a, b): &(f64, f64)| a == b || (a.is_nan() && b.is_nan());
    let is_finite = |&(a, b): &(f64, f64)| a.is_finite() && b.is_finite();
    let broken = pairs().filter(|pair| !is_finite(pair) && !is_same(pair)).count();
    if broken > 0 {
        return format!("differs in {broken} of {} elements that are not finite in one", first.len());
    }
    if pairs().all(|pair| is_same(&pair)) {
        return "is the same".into();
    }
    let sum = |term: fn(f64, f64) -> f64| pairs().filter(is_finite).map(|(a, b)| term(a, b)).sum::<f64>();
    let [error, own, other] = [sum(|a, b| (a - b) * (a - b)), sum(|a, _| a * a), sum(|_, b| b * b)].map(f64::sqrt);
    let most = pairs().filter(is_finite).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
    format!(
        "changes by {:.1e} of its norm, and by {most:.1e} at most; cosine similarity {:.6}",
        error / own,
        sum(|a, b| a * b) / (own * other)
    )
}
