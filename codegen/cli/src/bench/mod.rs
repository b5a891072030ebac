//! `gearsmith bench`: each gear against the fallback and against the machine, and what to do about it.

mod diagnosis;
mod page;
mod report;
mod scaling;
mod text;

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::Args;
use gearsmith_codegen::bank::Study;
use object::{Object, ObjectSymbol};

use crate::generate::Target;
use crate::measure::{AFTER_HELP, GEAR, Harness, ONE_THREAD, Trial, turns};
use crate::{console, files};
use report::{Bandwidth, Gear, Machine, NodeTiming, Report};

/// Time each gear and node, and say what limits it and what to do
#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct Bench {
    #[command(flatten)]
    target: Target,

    /// Time this entry only
    #[arg(long, value_name = "ENTRY")]
    op: Option<String>,

    /// Sizes for the dims that gears leave open
    #[arg(long, value_name = "DIM=SIZE,…", value_delimiter = ',', value_parser = size)]
    at: Vec<(String, usize)>,

    /// Print every figure as JSON
    #[arg(long)]
    json: bool,

    /// Also write one self-contained page, with charts
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "bench.html")]
    html: Option<PathBuf>,
}

const TURNS: usize = 7;

impl Bench {
    pub fn run(self) -> anyhow::Result<()> {
        let (study, is_page) = (Study { only: self.op.clone(), ..Study::default() }, |path: &&PathBuf| {
            path.extension().is_some_and(|ending| ["html", "htm"].iter().any(|own| ending.eq_ignore_ascii_case(own)))
        });
        if let Some(path) = self.html.as_ref().filter(|path| !is_page(path)) {
            bail!("`--html` would write to `{}`, whose name does not end in `.html`", path.display());
        }
        let (mut harness, survey, warnings) = Harness::start(&self.target, study, None)?;
        console::warn(&warnings);
        self.html.iter().try_for_each(|page| harness.inputs.protect(page))?;
        for (name, _) in &self.at {
            ensure!(
                survey.subjects.iter().any(|subject| subject.symbols.contains(name)),
                "`--at` names `{name}`, which is no dim of the spec"
            );
        }
        let machine = console::with_progress("measuring the machine", || machine(&mut harness))?;
        let (sizes, mut gears) = (symbol_sizes(&harness.program), Vec::new());
        for trial in Trial::all(&survey) {
            if let Some(shapes) = harness.load(trial, &self.at)? {
                let mut gear =
                    console::with_progress(&format!("timing {trial}"), || gear(&mut harness, trial, shapes, &sizes))?;
                diagnosis::diagnose(&mut gear, &machine, trial.case);
                gears.push((gear, trial.case));
            }
        }
        ensure!(!gears.is_empty(), "there is nothing to time");

        let (gears, cases): (Vec<_>, Vec<_>) = gears.into_iter().unzip();
        let report = Report { version: 1, name: survey.name.clone(), machine, gears };
        if let Some(path) = &self.html {
            files::write_whole(path, |file| Ok(write!(file, "{}", page::of(&report, &cases))?))?;
            console::say(format_args!("the page is in `{}`", path.display()));
        }
        console::print(if self.json { serde_json::to_string_pretty(&report)? } else { text::of(&report) })
    }
}

fn machine(harness: &mut Harness) -> anyhow::Result<Machine> {
    let (own, mut peaks) = (harness.machine()?, [0.0; 4]);
    for _ in 0..TURNS {
        for (peak, bits) in peaks.iter_mut().zip(["32", "paired", "16", "8"]) {
            *peak = (2.0 * harness.number("peak", bits)?).max(*peak);
        }
    }
    let [peak_flops, peak_paired_flops, peak_int16_ops, peak_int8_ops] = peaks;
    let bandwidth =
        |bytes: usize| Ok(Bandwidth { bytes, bytes_per_second: harness.number("bandwidth", &bytes.to_string())? });
    let bandwidths = (14..=28).map(|power| 1 << power).map(bandwidth).collect::<anyhow::Result<_>>()?;
    Ok(Machine {
        name: own.to_string(),
        threads: own.threads,
        peak_flops,
        peak_paired_flops,
        peak_int16_ops,
        peak_int8_ops,
        bandwidths,
    })
}

fn gear(
    harness: &mut Harness,
    Trial { subject, case, .. }: Trial<'_>,
    shapes: String,
    sizes: &HashMap<String, usize>,
) -> anyhow::Result<Gear> {
    let (runs, plans) = (harness.against_fallback("time", TURNS)?, harness.against_fallback("planning", 3)?);
    let steps = turns::race(2, 3, |lane| harness.list("steps", [GEAR, ONE_THREAD][lane]))?;
    let (costs, mut nodes) = (harness.list::<String>("costs", GEAR)?, Vec::new());
    for (step, ((name, operator), cost)) in subject.nodes.iter().zip(costs.chunks(9)).enumerate() {
        let [operations, bytes, weight_bytes, copied_bytes, bits, paired, units, most_threads] =
            std::array::from_fn(|field| cost[1 + field].parse::<usize>().unwrap_or(0));
        let [seconds, one_thread_seconds] = [0, 1].map(|lane| steps[lane][step].median());
        let (name, operator, kernel) = (name.clone(), operator.clone(), cost[0].clone());
        let node = NodeTiming {
            step,
            name,
            operator,
            kernel,
            seconds,
            one_thread_seconds,
            flops: 2 * operations,
            bits,
            paired: paired > 0,
            units,
            most_threads,
            bytes,
            weight_bytes,
            copied_bytes,
            ..NodeTiming::default()
        };
        // A view does nothing, and an epilogue is part of its contraction.
        nodes.extend((seconds > 0.0).then_some(node));
    }
    let of_kernel = |kernel: &String| {
        let path = format!("{}{kernel}6KERNEL", kernel.len());
        sizes.iter().filter(|(symbol, _)| symbol.contains(&path)).map(|(_, bytes)| bytes).sum::<usize>()
    };
    let seconds = runs[0].median();
    Ok(Gear {
        entry: subject.name.clone(),
        gear: case.gear.map(|gear| gear + 1),
        dims: case.title.clone(),
        dtype: case.dtype.name(),
        shapes,
        seconds,
        plan_seconds: plans[0].median(),
        fallback_seconds: seconds * runs[0].gain_over(&runs[1]),
        fallback_plan_seconds: plans[1].median(),
        tuned_seconds: case.tuned_micros.map(|micros| micros / 1e6),
        workspace_bytes: harness.number("workspace", GEAR)? as usize,
        code_bytes: case.own_kernels.iter().map(of_kernel).sum::<usize>()
            + case.steps * size_of::<gearsmith::__private::Step>(),
        nodes,
        ..Gear::default()
    })
}

/// Of the functions that are kernels. Only ELF records sizes; elsewhere there are none.
fn symbol_sizes(program: &Path) -> HashMap<String, usize> {
    let bytes = fs::read(program).unwrap_or_default();
    let Ok(file) = object::File::parse(&bytes[..]) else { return HashMap::new() };
    let sizes = file.symbols().filter_map(|symbol| {
        Some((symbol.name().ok().filter(|name| name.contains("6KERNEL"))?.into(), symbol.size() as usize))
    });
    sizes.collect()
}

/// Reads `NAME=SIZE`.
fn size(text: &str) -> anyhow::Result<(String, usize)> {
    let (name, size) = text.rsplit_once('=').context("expected the name of a dim, `=` and its size")?;
    ensure!(!name.is_empty(), "the dim has no name");
    Ok((name.into(), size.trim().parse()?))
}
