//! The program that `calibrate` builds around an entry. It answers each line that it reads with one.
//!
//! This file is compiled twice: into that program, and into the command, so that it is checked. It may depend on
//! `gearsmith` and `crate::requests` alone.

use std::collections::HashMap;
use std::fs;
use std::process::ExitCode;

use gearsmith::__private::{Bits, WeightFormat};
use gearsmith::measure::{self, Rounded, Trial, values};
use gearsmith::{DType, Entry, Input, Output, Plan, Session, Tensor};

use crate::requests::{self, Fallible, joined};

struct Program {
    /// In floats, and with the current mix.
    entries: [&'static Entry; 2],
    session: Session,
    /// The inputs that have come for the next sample, by name.
    pending: Vec<(String, Tensor)>,
    samples: Vec<Sample>,
    rounded: HashMap<String, Rounded>,
}

struct Sample {
    inputs: Vec<Option<Tensor>>,
    /// What floats give.
    outputs: Vec<Tensor>,
}

/// The program's `main`. Its argument is the weights file, if there is one.
#[allow(dead_code, reason = "the command only passes this on as text")]
pub fn serve(entries: &[&'static Entry]) -> ExitCode {
    requests::answer_all(Program::new(entries), |program, request| {
        program.answer(&Vec::from_iter(request.split_whitespace())).map(joined)
    })
}

impl Program {
    fn new(entries: &[&'static Entry]) -> Fallible<Self> {
        let (weights, (pending, samples, rounded)) = (requests::weights(entries)?, Default::default());
        Ok(Self {
            entries: [entries[0]; 2],
            session: Session::new()?.with_weights(&weights),
            pending,
            samples,
            rounded,
        })
    }

    fn answer(&mut self, words: &[&str]) -> Fallible<Vec<f64>> {
        match words {
            // Its name and its bytes are in the shared folder.
            ["input", dtype, dims @ ..] => {
                let read = |file| fs::read(requests::shared_file(file));
                let dims = dims.iter().map(|dim| dim.parse()).collect::<Result<Vec<usize>, _>>()?;
                let mut tensor = Tensor::zeros(DType::from_name(dtype).ok_or("it is no dtype")?, dims)?;
                tensor.as_bytes_mut()?.copy_from_slice(&read("bytes")?);
                self.pending.push((String::from_utf8(read("name")?)?, tensor));
            }
            ["sample"] => {
                let (entry, given) = (self.entries[0], std::mem::take(&mut self.pending));
                // A sample has the tensors of any state too.
                let names = entry.definition().values[..entry.definition().inputs].iter().map(|value| value.name);
                let inputs = entry.arrange("input", names, given.iter().map(|(name, it)| (&**name, it)))?;
                let inputs = inputs.iter().map(|it| it.map(|it| it.to(it.device())).transpose());
                let mut sample = Sample { inputs: inputs.collect::<Result<_, _>>()?, outputs: Vec::new() };
                sample.outputs = self.plan(entry, &sample)?.call(&mut sample.views()[..])?;
                let is_nan = |output| values(output).is_ok_and(|values| values.iter().any(|value| value.is_nan()));
                if let Some((name, _)) = entry.outputs().zip(&sample.outputs).find(|(_, output)| is_nan(output)) {
                    return Err(format!("it gives NaN in `{name}` even in floats").into());
                }
                self.samples.push(sample);
            }
            // Each weight is its place, its bits, its group, and whether it is balanced.
            ["mix", weights @ ..] => {
                let all = weights.iter().map(|text| self.rounded(text)).collect::<Fallible<Vec<_>>>()?;
                let definition = Rounded::apply(&all, self.entries[0].definition());
                self.entries[1] = Box::leak(Box::new(Entry::new(definition)));
            }
            // For each of some samples, the error of its worst output.
            ["errors", samples @ ..] => return samples.iter().map(|number| self.error(number.parse()?)).collect(),
            [verb @ ("steps" | "ranges"), number] => {
                let sample = &self.samples[number.parse::<usize>()?];
                let plan = self.plan(self.entries[1], sample)?;
                let (mut results, mut workspace) = (plan.call(&mut sample.views()[..])?, plan.workspace());
                let mut outputs: Vec<Output<'_>> = results.iter_mut().map(|it| it.view_mut().into()).collect();
                let (inputs, steps) = (sample.views(), plan.kernels().len());
                return Ok(match *verb {
                    "steps" => measure::turn_of(steps, |seconds| {
                        plan.run_timed(&inputs, &mut outputs, &mut workspace, seconds)
                    })?,
                    _ => plan.ranges(&inputs, &mut outputs, &mut workspace)?.into_flattened(),
                });
            }
            _ => return Err(format!("there is no request `{}`", words.join(" ")).into()),
        }
        Ok(Vec::new())
    }

    fn plan(&self, entry: &'static Entry, sample: &Sample) -> gearsmith::Result<Plan> {
        let specs: Vec<_> = sample.inputs.iter().map(|input| input.as_ref().map(Tensor::spec)).collect();
        let trial = Trial { takes_fallback: true, keeps_products_apart: true, tunings: &[] };
        entry.plan_trial(&self.session, &specs, &entry.parse_attributes([])?, trial)?.for_inputs(&sample.views(), trial)
    }

    fn rounded(&mut self, text: &str) -> Fallible<Rounded> {
        if !self.rounded.contains_key(text) {
            let numbers = text.split(':').map(str::parse).collect::<Result<Vec<usize>, _>>()?;
            let [weight, bits, group, is_balanced] = numbers[..] else { return Err("it is no weight".into()) };
            let bits = if bits == 16 { Bits::Sixteen } else { Bits::Eight };
            let format = WeightFormat { group, is_balanced: is_balanced != 0, ..WeightFormat::plain(bits) };
            self.rounded
                .insert(text.into(), Rounded::new(self.entries[0].definition(), &self.session, weight, format)?);
        }
        Ok(self.rounded[text])
    }

    fn error(&self, number: usize) -> Fallible<f64> {
        let (sample, mut worst) = (&self.samples[number], 0.0);
        for (ours, theirs) in
            self.plan(self.entries[1], sample)?.call(&mut sample.views()[..])?.iter().zip(&sample.outputs)
        {
            if ours.shape() != theirs.shape() {
                return Ok(f64::INFINITY);
            }
            worst = requests::relative_error(values(ours)?.into_iter().zip(values(theirs)?)).max(worst);
        }
        Ok(worst)
    }
}

impl Sample {
    fn views(&self) -> Vec<Input<'_>> {
        self.inputs.iter().flatten().map(|tensor| tensor.view().into()).collect()
    }
}
