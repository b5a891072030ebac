//! The program that `tune`, `bench` and `advise` build around a spec's code. It answers each line that it reads with one.
//!
//! This file is compiled twice: into that program, and into the command, so that it is checked. It may depend on
//! `gearsmith` and `crate::requests` alone.

use std::collections::HashMap;
use std::fs;
use std::hint::black_box;
use std::process::ExitCode;

use gearsmith::measure::{self, Trial};
use gearsmith::{
    Attribute, DType, Dimension, Entry, Input, Output, Plan, Session, Tensor, TensorSpec, Weights, Workspace,
};

use crate::requests::{self, Fallible, joined};

struct Server<'a> {
    entries: &'a [&'static Entry],
    /// On all threads, and on one.
    sessions: [Session; 2],
    case: Option<Case>,
}

/// Made-up inputs for an entry. All plans run on the same buffers, since their addresses bear on speed.
struct Case {
    entry: &'static Entry,
    sessions: [Session; 2],
    attributes: Vec<Attribute>,
    specs: Vec<Option<TensorSpec>>,
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
    workspace: Workspace,
    /// The bytes of each output that others are held to.
    reference: Vec<Vec<u8>>,
    plans: HashMap<(String, bool), Plan>,
}

/// The program's `main`. Its argument is the weights file, if there is one.
#[allow(dead_code, reason = "the command only passes this on as text")]
pub fn serve(entries: &[&'static Entry]) -> ExitCode {
    requests::answer_all(Server::new(entries), Server::answer)
}

impl<'a> Server<'a> {
    fn new(entries: &'a [&'static Entry]) -> Fallible<Self> {
        let weights = requests::weights(entries)?;
        let sessions = [Session::new()?, Session::builder().threads(1).build()?];
        Ok(Self { entries, sessions: sessions.map(|session| session.with_weights(&weights)), case: None })
    }

    fn answer(&mut self, request: &str) -> Fallible<String> {
        let (session, (verb, rest)) = (&self.sessions[0], request.split_once(' ').unwrap_or((request, "")));
        Ok(match verb {
            "machine" => format!("{} {}", session.isa(), session.threads()),
            "peak" if rest == "paired" => measure::paired_peak(session)?.to_string(),
            "peak" => measure::peak(session, rest.parse()?)?.to_string(),
            "bandwidth" => measure::bandwidth(session, rest.parse()?)?.to_string(),
            "load" => {
                self.case = None;
                let case = self.case.insert(Case::new(self.entries, &self.sessions, rest)?);
                joined(case.specs.iter().flatten().map(|spec| spec.to_string().replace(' ', "")))
            }
            _ => self.case.as_mut().ok_or("no case is loaded")?.answer(verb, rest)?,
        })
    }
}

impl Case {
    /// From the entry's position, the gear's or `-`, a dtype, and `SYMBOL=SIZE` for some open dims.
    fn new(entries: &[&'static Entry], sessions: &[Session; 2], text: &str) -> Fallible<Self> {
        let [entry, gear, dtype, given @ ..] = &text.split(' ').collect::<Vec<_>>()[..] else {
            return Err("it is no case".into());
        };
        let (entry, dtype) = (entries[entry.parse::<usize>()?], DType::from_name(dtype).ok_or("it is no dtype")?);
        let given = given.iter().filter_map(|word| word.split_once('=')).map(|(a, b)| Ok((a.parse()?, b.parse()?)));
        let (given, weights) = (given.collect::<Fallible<Vec<_>>>()?, made_up_weights(entry)?);
        let sessions = sessions.each_ref().map(|session| session.with_weights(&weights));
        let (specs, attributes) =
            (entry.example(&sessions[0], gear.parse().ok(), dtype, &given)?, entry.parse_attributes([])?);

        let plan = entry.plan_whole(&sessions[0], &specs, &attributes)?;
        let (outputs, inputs) =
            measure::with_inputs(&specs, |inputs| Ok((plan.call(&mut views(&inputs)[..])?, inputs)))?;
        let reference = outputs.iter().map(|output| Ok(output.as_bytes()?.to_vec())).collect::<Fallible<_>>()?;
        let (workspace, plans) = (plan.workspace(), HashMap::new());
        Ok(Self { entry, sessions, attributes, specs, inputs, outputs, workspace, reference, plans })
    }

    /// `rest` is a lane: `all`, `one` or `fallback`, and then `;STEP:TUNING` for any steps.
    fn answer(&mut self, verb: &str, rest: &str) -> Fallible<String> {
        let file = |number: usize| requests::shared_file(&number.to_string());
        match verb {
            "keep" => {
                self.reference.iter().enumerate().try_for_each(|(number, bytes)| fs::write(file(number), bytes))?
            }
            "adopt" => self.reference = (0..self.outputs.len()).map(file).map(fs::read).collect::<Result<_, _>>()?,
            "planning" if rest == "all" => {
                return Ok(measure::turn(|| {
                    self.entry.plan_whole(&self.sessions[0], &self.specs, &self.attributes).map(black_box).map(drop)
                })?
                .to_string());
            }
            "planning" => return Ok(measure::turn(|| self.plan(rest, false).map(black_box).map(drop))?.to_string()),
            _ => return self.run(verb, rest),
        }
        Ok(String::new())
    }

    fn plan(&self, lane: &str, keeps_products_apart: bool) -> gearsmith::Result<Plan> {
        let items = lane.split(';').filter_map(|item| item.split_once(':'));
        let tunings: Vec<_> = items.filter_map(|(step, tuning)| Some((step.parse().ok()?, tuning))).collect();
        let trial = Trial { takes_fallback: lane.starts_with("fallback"), keeps_products_apart, tunings: &tunings };
        let session = &self.sessions[usize::from(lane.starts_with("one"))];
        let plan = self.entry.plan_trial(session, &self.specs, &self.attributes, trial)?;
        if plan.depends_on_data() { plan.for_inputs(&views(&self.inputs), trial) } else { Ok(plan) }
    }

    fn run(&mut self, verb: &str, lane: &str) -> Fallible<String> {
        let key = (lane.to_owned(), matches!(verb, "steps" | "costs"));
        if !self.plans.contains_key(&key) {
            if self.plans.len() >= 64 {
                self.plans.clear();
            }
            self.plans.insert(key.clone(), self.plan(lane, key.1)?);
        }
        let in_place =
            (self.entry.has_state() && verb != "error").then(|| self.plans[&key].clone().appending_in_place());
        let (plan, workspace) = (in_place.as_ref().unwrap_or(&self.plans[&key]), &mut self.workspace);
        if workspace.size() < plan.workspace_size() {
            *workspace = plan.workspace();
        }
        if verb == "error" {
            self.outputs.iter_mut().try_for_each(|output| output.as_bytes_mut().map(|bytes| bytes.fill(0xFF)))?;
        }
        let mut inputs = views(&self.inputs);
        let mut outputs: Vec<Output<'_>> = self.outputs.iter_mut().map(|output| output.view_mut().into()).collect();
        Ok(match verb {
            "time" => measure::turn(|| plan.run(&mut inputs[..], &mut outputs[..], workspace).map(drop))?.to_string(),
            "steps" => joined(measure::turn_of(plan.kernels().len(), |seconds| {
                plan.run_timed(&inputs, &mut outputs, workspace, seconds)
            })?),
            "costs" => joined(plan.costs().iter().map(|it| {
                let counts = [
                    it.operations,
                    it.bytes,
                    it.weights,
                    it.copied,
                    it.bits,
                    it.is_paired.into(),
                    it.units,
                    it.threads,
                ];
                format!("{} {}", it.kernel, joined(counts))
            })),
            "workspace" => plan.workspace_size().to_string(),
            "error" => {
                plan.run(&mut inputs[..], &mut outputs[..], workspace)?;
                let errors = self
                    .outputs
                    .iter()
                    .zip(&self.reference)
                    .map(|(ours, theirs)| Ok(error(ours.dtype(), ours.as_bytes()?, theirs)));
                errors.collect::<Fallible<Vec<f64>>>()?.into_iter().fold(0.0, f64::max).to_string()
            }
            _ => return Err(format!("there is no request `{verb}`").into()),
        })
    }
}

/// For those that the spec gives only a shape.
fn made_up_weights(entry: &'static Entry) -> Fallible<Weights> {
    let mut tensors = Vec::new();
    for (weight, seed) in entry.info().weights.iter().filter(|weight| !entry.stores(weight.name)).zip(100..) {
        let size = |dim: &Dimension| if let Dimension::Fixed(size) = *dim { size } else { 0 };
        let spec = TensorSpec::new(
            weight.dtype.unwrap_or(DType::F32),
            weight.shape.iter().flatten().map(size).collect::<Vec<_>>(),
        )?;
        tensors.push((weight.name, measure::made_up(&spec, seed, 0.1, 0)?));
    }
    Ok(Weights::pack(entry, &tensors.iter().map(|(name, tensor)| (*name, tensor.view())).collect::<Vec<_>>())?)
}

fn views(tensors: &[Tensor]) -> Vec<Input<'_>> {
    tensors.iter().map(|tensor| tensor.view().into()).collect()
}

/// ‖ours − theirs‖ / ‖theirs‖, as a share of the dtype's bound. It is 0 only for the same bits.
fn error(dtype: DType, ours: &[u8], theirs: &[u8]) -> f64 {
    let bound = match dtype {
        _ if ours == theirs => return 0.0,
        DType::F32 => 1e-5,
        DType::F16 => 2e-3,
        DType::BF16 => 1.6e-2,
        _ => return f64::INFINITY,
    };
    let [ours, theirs] =
        [ours, theirs].map(|bytes| bytes.chunks(dtype.size()).map(|it| measure::widen(dtype, it).into()));
    (requests::relative_error(ours.zip(theirs)) / bound).max(f64::MIN_POSITIVE)
}

#[test]
fn an_error_is_measured_against_the_bound_and_a_lost_nan_is_over_it() {
    let of = |ours: [f32; 2], theirs: [f32; 2]| {
        error(DType::F32, ours.map(f32::to_ne_bytes).as_flattened(), theirs.map(f32::to_ne_bytes).as_flattened())
    };
    assert_eq!(of([3.0, f32::NAN], [3.0, f32::NAN]), 0.0);
    assert!((of([3.0, 4.0001], [3.0, 4.0]) - 2.0).abs() < 0.01);
    assert!(of([-0.0, 4.0], [0.0, 4.0]) > 0.0);
    assert_eq!([of([3.0, 4.0], [3.0, f32::NAN]), of([3.0, f32::NAN], [3.0, 4.0])], [f64::INFINITY; 2]);
}
