//! `gearsmith advise`: the gears that would serve a log of traffic best.

mod chain;
mod log;
mod notation;
mod pad;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::Args;
use foldhash::HashSet;
use gearsmith_codegen::bank::{Study, Subject};
use gearsmith_core::limits;

use crate::console;
use crate::generate::Target;
use crate::measure::{AFTER_HELP, Harness, Trial, duration, turns};
use log::Log;
use pad::Shape;

/// A shape with its calls, and the seconds that a gear saves each, if they were measured.
type Saving<'a> = (&'a (Shape, u64), Option<f64>);

/// Pick the best gears for a log of traffic
#[derive(Args)]
#[command(after_help = AFTER_HELP, mut_arg("spec", |_| spec_as_flag()))]
pub struct Advise {
    /// A CSV file with a column for each dim, and a row for each call or a column `count`
    #[arg(index = 1)]
    traffic: PathBuf,

    /// How many gears to pick
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u16).range(1..=limits::GEARS as i64))]
    gears: u16,

    /// Pick for calls that are padded up to the next gear, not for exact matches
    #[arg(long)]
    pad: bool,

    /// The entry, if the log or the spec has several
    #[arg(long, value_name = "ENTRY")]
    op: Option<String>,

    /// The columns that are dims. The default is all that hold sizes, but for those that a monitor adds
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    dims: Vec<String>,

    /// Print `{"gears": [{dim: size}, …]}`
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    target: Target,
}

/// The log is the positional argument here.
fn spec_as_flag() -> clap::Arg {
    let spec = clap::Arg::new("spec").long("spec").value_name("FILE").value_parser(clap::value_parser!(PathBuf));
    spec.conflicts_with("model").help("A spec, on which each shape's gain is measured")
}

/// The gears, each with a remark, and what they come to.
struct Advice {
    gears: Vec<(Shape, String)>,
    summary: String,
}

impl Advise {
    pub fn run(mut self) -> anyhow::Result<()> {
        self.target.inputs.push(self.traffic.clone());
        let read = || log::read(&fs::read(&self.traffic)?, self.op.as_deref(), &self.dims);
        let log = read().with_context(|| format!("cannot read `{}`", self.traffic.display()))?;
        log.passed_over
            .iter()
            .for_each(|name| console::say(format_args!("note: column {name:?} has no sizes, and is passed over")));
        let subject = (self.target.spec.is_some() || self.target.flags.model.is_some())
            .then(|| self.subject(&log))
            .transpose()?;
        let Advice { mut gears, summary } =
            if self.pad { self.padded(&log)? } else { self.exact(&log, subject.is_some())? };
        gears.sort_by_key(|(shape, _)| (pad::work(shape), shape.clone()));
        if self.json {
            console::say(summary);
            return console::print(notation::json(&log.dims, &gears));
        }
        let summary: String = summary.lines().map(|line| format!("# {line}\n")).collect();
        console::print(format_args!("{summary}\n{}", notation::all(&log.dims, &gears, subject.as_ref())))
    }

    /// The entry that the log is of, with these shapes for gears.
    fn study(&self, log: &Log, shapes: &[&(Shape, u64)]) -> Study {
        let sizes = shapes.iter().map(|(shape, _)| shape.iter().map(|&size| size as usize).collect());
        Study { only: log.entry.clone(), gears: Some((log.dims.clone(), sizes.collect())), ..Study::default() }
    }

    fn subject(&self, log: &Log) -> anyhow::Result<Subject> {
        self.target.builder()?.study(self.study(log, &[])).survey()?.subjects.pop().context("the spec has no entry")
    }

    /// The shapes with the most calls; or with a spec, among those, the ones whose gears save the most time.
    fn exact(&self, log: &Log, has_spec: bool) -> anyhow::Result<Advice> {
        let (most, calls) = (usize::from(self.gears), log.others + log.shapes.iter().map(|shape| shape.1).sum::<u64>());
        let mut shapes: Vec<&(Shape, u64)> = log.shapes.iter().collect();
        shapes.sort_by_key(|(shape, count)| std::cmp::Reverse((*count, pad::work(shape))));
        shapes.truncate(if has_spec { (4 * most).clamp(32, limits::GEARS) } else { most });
        let mut picked: Vec<_> = if has_spec {
            self.measured(log, &shapes)?
        } else {
            shapes.into_iter().map(|shape| (shape, None)).collect()
        };
        picked.truncate(most);

        let share = |count: u64| format!("{:.1}%", 100.0 * count as f64 / calls as f64);
        let mut summary =
            format!("These gears match {} of {calls} calls.", share(picked.iter().map(|(shape, _)| shape.1).sum()));
        if let Some(saved) = picked.iter().map(|(shape, gain)| Some((*gain)? * shape.1 as f64)).sum::<Option<f64>>() {
            summary += &format!(" They save {} over the fallback.", duration(saved));
        }
        let gear = |((shape, count), gain): (&(Shape, u64), Option<f64>)| {
            let gain = gain.map(|seconds| format!(", each {} quicker", duration(seconds))).unwrap_or_default();
            (shape.clone(), format!("{} of calls{gain}", share(*count)))
        };
        Ok(Advice { gears: picked.into_iter().map(gear).collect(), summary })
    }

    /// Each shape that the entry takes, with the seconds that a gear saves a call. The most saved in all comes first.
    fn measured<'a>(&self, log: &Log, shapes: &[&'a (Shape, u64)]) -> anyhow::Result<Vec<Saving<'a>>> {
        let ((mut harness, survey, _), mut found) =
            (Harness::start(&self.target, self.study(log, shapes), None)?, Vec::new());
        let mut rest = shapes.iter();
        for trial in
            Trial::all(&survey).filter(|it| it.case.gear.is_some() && it.case.dtype == it.subject.cases[0].dtype)
        {
            let Some(&shape) =
                rest.find(|(shape, _)| shape.iter().map(|&size| size as usize).eq(trial.case.sizes.iter().copied()))
            else {
                break;
            };
            if harness.load(trial, &[])?.is_none() {
                continue;
            }
            let (plans, runs) = console::with_progress(&format!("timing {trial}"), || {
                anyhow::Ok((harness.against_fallback("planning", 3)?, harness.against_fallback("time", 10)?))
            })?;
            // On a long call, noise would outweigh all that planning costs.
            let saved =
                |times: &[turns::Times]| times[1].median() * (1.0 - 1.0 / times[0].gain_over(&times[1])).max(0.0);
            found.push((shape, saved(&plans) + if runs[0].beats(&runs[1], 1.02) { saved(&runs) } else { 0.0 }));
        }
        ensure!(!found.is_empty(), "the entry takes none of the commonest shapes in the log");
        found.sort_by(|a, b| (b.1 * b.0.1 as f64).total_cmp(&(a.1 * a.0.1 as f64)));
        Ok(found.into_iter().map(|(shape, saved)| (shape, Some(saved))).collect())
    }

    fn padded(&self, log: &Log) -> anyhow::Result<Advice> {
        let largest: Shape =
            (0..log.dims.len()).map(|dim| log.shapes.iter().map(|shape| shape.0[dim]).max().unwrap_or(0)).collect();
        ensure!(
            pad::work(&largest) <= log::MOST,
            "the largest sizes, {largest:?}, are over the limit of 2^40 elements"
        );
        let gears = pad::best(&log.shapes, self.gears.into());
        let (served, total) = (pad::served(&log.shapes, &gears), |work: &dyn Fn(&Shape) -> u64| {
            log.shapes.iter().map(|(shape, count)| work(shape) as f64 * *count as f64).sum::<f64>()
        });
        let (calls, exact) = (served.iter().sum::<u64>(), total(&|shape| pad::work(shape)));
        let extra = |work: f64| format!("{:.1}%", if work == exact { 0.0 } else { 100.0 * (work / exact - 1.0) });
        let ours = extra(gears.iter().zip(&served).map(|(gear, &calls)| pad::work(gear) as f64 * calls as f64).sum());

        let up = |size: &u64| if *size == 0 { 0 } else { size.next_power_of_two() };
        let mut powers = HashSet::<Shape>::default();
        log.shapes.iter().for_each(|(shape, _)| _ = powers.insert(shape.iter().map(up).collect()));
        let theirs = extra(total(&|shape| shape.iter().map(up).fold(1, u64::saturating_mul)));
        let mut summary =
            format!("Padding {calls} calls up to these {} gears adds {ours} to their work.\n", gears.len());
        summary += &format!("Powers of two would take {} gears, and add {theirs}.", powers.len());
        if log.others > 0 {
            summary += &format!(
                "\n{} more calls had shapes that the monitor had no room for, and that may be larger.",
                log.others
            );
        }
        let remark = |count: u64| format!("{:.1}% of calls", 100.0 * count as f64 / calls as f64);
        Ok(Advice { gears: gears.into_iter().zip(served.into_iter().map(remark)).collect(), summary })
    }
}
