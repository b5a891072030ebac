//! `gearsmith calibrate`: from samples to the fastest mix within an error budget, or to static scales.

mod converters;
mod program;
mod samples;
mod search;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::Args;
use gearsmith::Tensor;
use gearsmith_codegen::bank::{Bank, Calibrated, Key, Line, Precision, Roundable, Study, Subject};

use crate::flags::Unused;
use crate::generate::Target;
use crate::measure::{AFTER_HELP, Harness, duration, turns};
use crate::requests::joined;
use crate::{console, files};
use search::Choice;

/// Find the fastest mix of int8, int16 and f32 within an error budget, or the scales for `calibration`
#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct Calibrate {
    #[command(flatten)]
    target: Target,

    /// The entry, unless there is only one
    #[arg(long, value_name = "ENTRY")]
    op: Option<String>,

    /// A .npz or .safetensors file for each sample, with its inputs by name [default: the option `calibration`]
    #[arg(long, value_name = "FOLDER")]
    samples: Option<PathBuf>,

    /// The most ‖error‖/‖output‖ of any output
    #[arg(long, value_name = "E", value_parser = budget)]
    max_error: Option<f64>,

    #[command(flatten)]
    _unused: Unused,
}

/// Every third is kept out of the search, and the rest must tell how errors spread.
const LEAST_SAMPLES: usize = 6;
/// The samples that the error of one weight is measured on.
const FOR_EACH_WEIGHT: usize = 6;

/// A running program that has its samples.
struct Calibrator<'a> {
    harness: Harness,
    subject: &'a Subject,
    samples: usize,
    /// The sample with the most elements.
    largest: usize,
}

impl Calibrate {
    pub fn run(self) -> anyhow::Result<()> {
        // A faulty sample should not have to wait for the build.
        let mut study = Study { only: self.op.clone(), is_calibrating: true, ..Study::default() };
        let mut survey = self.target.builder()?.study(study.clone()).survey()?;
        let [subject] = &survey.subjects[..] else { bail!("the spec has several entries; choose one with `--op`") };
        let Calibrated { key, samples, .. } =
            subject.calibrated.clone().context("the survey is not for calibration")?;
        let of_converter = samples.filter(|_| self.samples.is_none());
        if of_converter.is_some() {
            study.without_images = true;
            survey = self.target.builder()?.study(study.clone()).survey()?;
        }
        let subject = &survey.subjects[0];
        let calibrated = subject.calibrated.as_ref().context("the survey is not for calibration")?;
        let name = subject.name.escape_debug();
        match (self.max_error, calibrated.is_quantized, &calibrated.folder) {
            _ if calibrated.is_lowered => bail!("`calibrate` begins with f32; remove `precision_mode`"),
            (Some(_), Some(_), _) => bail!("`quantize` would outrank the mix; remove it, or `--max-error`"),
            (None, Some(true), Some(_)) | (Some(_), ..) => {}
            (None, ..) => bail!("give `--max-error` for a mix, or set `quantize` and `calibration` for static scales"),
        }
        ensure!(!calibrated.weights.is_empty(), "`{name}` stores no weight that could be rounded");
        let folder = self.samples.as_ref().or(calibrated.folder.as_ref()).context("give `--samples`")?;
        let samples = match &of_converter {
            Some(own) => converters::list(own, &calibrated.inputs)?,
            None => samples::list(folder)?,
        };
        ensure!(
            self.max_error.is_none() || samples.len() >= LEAST_SAMPLES,
            "a mix needs {LEAST_SAMPLES} samples or more, but `{}` has {}",
            folder.display(),
            samples.len()
        );
        samples.iter().try_for_each(|sample| sample.with_tensors(|_| Ok(())))?;

        let shared = files::temporary_folder()?;
        let (harness, _, warnings) = Harness::of(include_str!("program.rs"), &self.target, study, Some(shared.path()))?;
        console::warn(&warnings);
        let (mut calibrator, mut most) = (Calibrator { harness, subject, samples: 0, largest: 0 }, 0);
        for sample in &samples {
            let elements = sample.with_tensors(|tensors| calibrator.add(tensors, shared.path()))?;
            if elements > most {
                (most, calibrator.largest) = (elements, calibrator.samples - 1);
            }
        }
        let (lines, report) = match self.max_error {
            Some(budget) => calibrator.mix(&calibrated.weights, budget)?,
            None => console::with_progress("finding the ranges", || calibrator.ranges(&calibrated.weights))?,
        };

        let (bank, keyed) = (&survey.banks[1], calibrated.weights.iter().zip(lines));
        let keyed = keyed.map(|(weight, line)| (Key { shape: weight.name.clone(), ..key.clone() }, line));
        Bank::update(bank, |bank| {
            let lines = bank.machines.entry(Bank::ANY_MACHINE.into()).or_default();
            lines.retain(|own, line| line.name != subject.name && own.content != key.content);
            lines.extend(keyed);
        })?;
        console::print(format_args!("{report}\nWritten to `{}`, which builds now follow.", bank.display()))
    }
}

impl Calibrator<'_> {
    /// Passes a sample to the program, and returns how many elements it has.
    fn add(&mut self, tensors: &[(String, Tensor)], shared: &Path) -> anyhow::Result<usize> {
        for (name, tensor) in tensors {
            fs::write(shared.join("name"), name)?;
            fs::write(shared.join("bytes"), tensor.as_bytes()?)?;
            let dims = joined(tensor.shape());
            self.harness.list::<f64>("input", &format!("{} {dims}", tensor.dtype()))?;
        }
        self.harness.list::<f64>("sample", "")?;
        self.samples += 1;
        Ok(tensors.iter().map(|(_, tensor)| tensor.spec().len()).sum())
    }

    fn line(&self, precision: Precision, gain: f64, seconds: f64) -> Line {
        Line::new(self.subject.name.clone(), precision.to_string(), gain, seconds * 1e6, None)
    }

    fn ranges(&mut self, weights: &[Roundable]) -> anyhow::Result<(Vec<Line>, String)> {
        let mut ranges = vec![[0f32; 2]; weights.len()];
        for sample in 0..self.samples {
            let steps: Vec<f32> = self.harness.list("ranges", &sample.to_string())?;
            for (weight, range) in weights.iter().zip(&mut ranges) {
                for &[least, most] in weight.steps.iter().map(|&step| &steps.as_chunks().0[step]) {
                    *range = [range[0].min(least), range[1].max(most)];
                    let node = self.subject.nodes[weight.steps[0]].0.escape_debug();
                    ensure!(
                        (range[1] - range[0]).is_finite(),
                        "on sample {}, what meets `{node}` is not finite",
                        sample + 1
                    );
                }
            }
        }
        let row = |(weight, range): (&Roundable, &[f32; 2])| {
            vec![
                self.subject.nodes[weight.steps[0]].0.clone(),
                format!("{:.3e}", range[0]),
                format!("{:.3e}", range[1]),
            ]
        };
        let table = console::table(
            &[("node", false), ("least", true), ("most", true)],
            weights.iter().zip(&ranges).map(row),
            "",
        );
        Ok((ranges.into_iter().map(|range| self.line(Precision::Range(range), 1.0, 0.0)).collect(), table))
    }

    fn set(&mut self, weights: &[Roundable], formats: impl Iterator<Item = Option<usize>>) -> anyhow::Result<()> {
        let word = |(weight, format): (&Roundable, Option<usize>)| {
            let format = weight.formats.get(format?)?;
            Some(format!("{}:{}:{}:{}", weight.place, format.bits.count(), format.group, u8::from(format.is_balanced)))
        };
        self.harness.list::<f64>("mix", &joined(weights.iter().zip(formats).filter_map(word))).map(drop)
    }

    fn errors(&mut self, samples: &[usize]) -> anyhow::Result<Vec<f64>> {
        self.harness.list("errors", &joined(samples))
    }

    /// The median seconds of each step, in each of some mixes.
    fn race(&mut self, weights: &[Roundable], mixes: &[Vec<Option<usize>>]) -> anyhow::Result<Vec<Vec<f64>>> {
        let turn = |mix: usize| {
            self.set(weights, mixes[mix].iter().copied())?;
            self.harness.list("steps", &self.largest.to_string())
        };
        let times = console::with_progress("timing", || turns::race(mixes.len(), 9, turn))?;
        Ok(times.iter().map(|steps| steps.iter().map(turns::Times::median).collect()).collect())
    }

    fn choices(&mut self, weights: &[Roundable], samples: &[usize]) -> anyhow::Result<Vec<Vec<Choice>>> {
        let formats = [None, Some(0), Some(1)];
        let (times, mut all) = (self.race(weights, &formats.map(|format| vec![format; weights.len()]))?, Vec::new());
        for (index, weight) in weights.iter().enumerate() {
            console::say(format_args!("  measuring weight {} of {}", index + 1, weights.len()));
            let mut choices = Vec::new();
            for (&format, times) in formats.iter().zip(&times).take(1 + weight.formats.len()) {
                self.set(weights, (0..weights.len()).map(|other| format.filter(|_| other == index)))?;
                let errors = if format.is_some() { self.errors(samples)? } else { vec![0.0] };
                let error = (errors.iter().map(|error| error * error).sum::<f64>() / errors.len() as f64).sqrt();
                choices.push(Choice { format, seconds: weight.steps.iter().map(|&step| times[step]).sum(), error });
            }
            choices.retain(|choice| choice.error.is_finite());
            all.push(choices);
        }
        Ok(all)
    }

    fn mix(&mut self, weights: &[Roundable], budget: f64) -> anyhow::Result<(Vec<Line>, String)> {
        let (unseen, seen): (Vec<usize>, Vec<usize>) = (0..self.samples).partition(|sample| sample % 3 == 2);
        let some = Vec::from_iter(seen.iter().copied().step_by(seen.len().div_ceil(FOR_EACH_WEIGHT)));
        let ladder = search::ladder(&self.choices(weights, &some)?);
        let formats = |mix: usize| ladder[mix].iter().map(|choice| choice.format);
        let mut errors =
            |mix: usize, samples: &[usize]| self.set(weights, formats(mix)).and_then(|()| self.errors(samples));
        let worst = |errors: Vec<f64>| errors.into_iter().fold(0.0, f64::max);
        let mut found = search::last(ladder.len(), |mix| {
            let bound = search::bound(&errors(mix, &seen)?);
            console::say(format_args!("  mix {mix} of {}: within {bound:.1e}", ladder.len() - 1));
            anyhow::Ok(bound <= budget)
        })?;
        while worst(errors(found, &unseen)?) > budget && found > 0 {
            found -= 1;
        }
        let [on_seen, on_unseen] = [worst(errors(found, &seen)?), worst(errors(found, &unseen)?)];

        let times = self.race(weights, &[0, found].map(|mix| formats(mix).collect()))?;
        let (mut lines, mut rows, [before, after]) =
            (Vec::new(), Vec::new(), [0, 1].map(|mix| times[mix].iter().sum::<f64>()));
        for (weight, choice) in weights.iter().zip(&ladder[found]) {
            let precision = Precision::Mixed(choice.format.map(|format| weight.formats[format].bits));
            let [before, after] =
                [0, 1].map(|mix| weight.steps.iter().map(|&step| times[mix][step]).sum::<f64>().max(1e-9));
            let node = self.subject.nodes[weight.steps[0]].0.clone();
            rows.push(vec![
                node,
                precision.to_string(),
                format!("{:.1e}", choice.error),
                duration(after),
                duration(before),
            ]);
            lines.push(self.line(precision, before / after, after));
        }
        let columns = [("node", false), ("precision", false), ("error", true), ("time", true), ("in f32", true)];
        let report = format!(
            "{}\nAn error is that of the outputs when only that node is lowered.\n\
             The mix takes {}, and f32 {}: {:.2}× as fast.\n\
             Its worst error is {on_seen:.1e} on the {} samples of the search, and {on_unseen:.1e} on the {} others.",
            console::table(&columns, rows.into_iter(), ""),
            duration(after),
            duration(before),
            before / after,
            seen.len(),
            unseen.len()
        );
        Ok((lines, report))
    }
}

fn budget(text: &str) -> anyhow::Result<f64> {
    let budget = text.trim().parse().ok().filter(|budget| 0.0 < *budget && *budget < 1.0);
    budget.context("expected a share above 0 and below 1, such as 0.02")
}
