//! A call to an entry, and the checks that every call must pass.

use std::error::Error;
use std::fmt;

use gearsmith::measure::Trial;
use gearsmith::{Attribute, DType, Device, Input, Output, Plan, Session, Stream, Tensor, TensorSpec, TilingKey};

use crate::bounds::first_violation;
use crate::machine::{self, Sessions};
use crate::reference::{self, Exact};
use crate::tensors::{self, identical};
use crate::{Buffer, Layout, Subject};

pub struct Case {
    pub subject: &'static Subject,
    pub inputs: Vec<Tensor>,
    /// The attributes that differ from the spec's.
    pub passed: Vec<(&'static str, Attribute)>,
    /// That of its first step, which then runs in the fallback.
    pub tuning: Option<String>,
}

/// What a run did.
pub struct Outcome {
    pub key: TilingKey,
    pub plan: Plan,
    pub outputs: Vec<Tensor>,
}

impl Case {
    /// A call with random inputs of these shapes.
    pub fn new(entry: &str, dtype: DType, shapes: &[impl AsRef<[usize]>]) -> Self {
        let subject = Subject::named(entry);
        let mut inputs = Vec::new();
        for (shape, dtype) in shapes.iter().map(AsRef::as_ref).zip(subject.dtypes(dtype)) {
            let seed = shape.iter().fold(inputs.len() as u64, |seed, &dim| seed.wrapping_mul(1_000_003) ^ dim as u64);
            inputs.push(tensors::random(dtype, shape, seed));
        }
        Self { subject, inputs, passed: Vec::new(), tuning: None }
    }

    /// Passes a runtime attribute.
    pub fn with(mut self, name: &'static str, value: impl Into<Attribute>) -> Self {
        assert!(self.subject.entry.attributes().any(|(known, _)| known == name), "{self} takes no `{name}`");
        self.passed.retain(|passed| passed.0 != name);
        self.passed.push((name, value.into()));
        self
    }

    /// Replaces each element of an input by a function of its index and its value.
    pub fn edit(mut self, input: usize, edit: impl Fn(usize, f32) -> f32) -> Self {
        let (old, values) = (&self.inputs[input], tensors::values(&self.inputs[input]));
        self.inputs[input] = tensors::from_fn(old.dtype(), old.shape(), |index| edit(index, values[index] as f32));
        self
    }

    pub fn plan(&self, session: &Session) -> Plan {
        self.plan_for(session, self.inputs.iter().map(Tensor::spec))
    }

    /// Plans for inputs with other strides.
    pub fn plan_for(&self, session: &Session, inputs: impl Iterator<Item = TensorSpec>) -> Plan {
        let entry = self.subject.entry;
        let value = |(name, default)| self.passed.iter().find(|passed| passed.0 == name).map_or(default, |it| it.1);
        let attributes: Vec<Attribute> = entry.attributes().map(value).collect();
        let inputs: Vec<_> = inputs.map(Some).collect();
        let plan = match &self.tuning {
            None => entry.plan(session, &inputs, &attributes),
            Some(own) => entry.plan_trial(
                session,
                &inputs,
                &attributes,
                Trial { takes_fallback: true, tunings: &[(0, own)], ..Trial::default() },
            ),
        };
        plan.unwrap_or_else(|error| panic!("{self}: {error}"))
    }

    /// Runs with all inputs in one layout and all outputs in another.
    pub fn run(&self, session: &Session, inputs: &Layout, outputs: &Layout) -> Outcome {
        self.run_each(session, &vec![inputs.clone(); self.inputs.len()], std::slice::from_ref(outputs))
    }

    /// Runs with a layout for each operand; those of the outputs repeat. Checks that nothing else was written, and
    /// that the workspace, which has exactly the planned size, need not be clean.
    pub fn run_each(&self, session: &Session, input_layouts: &[Layout], output_layouts: &[Layout]) -> Outcome {
        let place = || format!("{self} on {session:?}, from {input_layouts:?} to {output_layouts:?}");
        let input = |(x, at)| Buffer::input(x, at).on(session.device());
        let inputs: Vec<Buffer> = self.inputs.iter().zip(input_layouts).map(input).collect();
        let mut plan = self.plan_for(session, inputs.iter().map(Buffer::spec));
        let output = |(spec, at)| Buffer::output(spec, at).on(session.device());
        let mut outputs: Vec<Buffer> = plan.outputs().zip(output_layouts.iter().cycle()).map(output).collect();
        if !outputs.iter().all(|output| output.spec().is_contiguous()) {
            plan = plan.with_outputs(&outputs.iter().map(Buffer::spec).collect::<Vec<_>>()).unwrap();
        }

        let key = run_in_guarded_workspace(
            session,
            &plan,
            &mut inputs.iter().map(|input| Input::from(input.view())).collect::<Vec<_>>(),
            &mut outputs.iter_mut().map(|output| Output::from(output.view_mut())).collect::<Vec<_>>(),
        );
        let key = key.unwrap_or_else(|error| panic!("{}: {error}", place()));

        let read = |buffers: Vec<Buffer>| buffers.into_iter().map(Buffer::into_tensor).collect::<Option<Vec<_>>>();
        assert!(read(inputs).is_some_and(|after| identical(&after, &self.inputs)), "{}: wrote to an input", place());
        Outcome { key, plan, outputs: read(outputs).unwrap_or_else(|| panic!("{}: wrote beside an output", place())) }
    }

    /// Checks that outputs are within the error bounds.
    pub fn check(&self, outputs: &[Tensor]) {
        self.check_against(&self.exact(), outputs, "its run");
    }

    /// On every instruction set and on the GPU, checks that an aligned run on one thread is within the error bounds,
    /// and that threads, other alignments and padded rows leave its bits as they are. Returns the keys of the CPU.
    pub fn verify(&self) -> Vec<TilingKey> {
        // The stand-in and emulators are slow, and `variants` takes them through the other layouts.
        let layouts = self.usual_layouts();
        self.verify_everywhere(if machine::is_quick() { &[] } else { &layouts }, &layouts[..1])
    }

    /// The layouts of the inputs and outputs that [`Case::verify`] tries.
    fn usual_layouts(&self) -> Vec<(Layout, Layout)> {
        const SMALL: usize = 1 << 17;
        let all = [
            (Layout::Shifted(1), Layout::Shifted(3)),
            // Aligned for the tiling key, but not to a cache line.
            (Layout::Shifted(8), Layout::Shifted(8)),
            (Layout::Aligned, Layout::Shifted(1)),
            (Layout::Padded, Layout::Padded),
        ];
        all[..if self.inputs[0].spec().len() <= SMALL { 4 } else { 2 }].to_vec()
    }

    /// [`Case::verify`], with these layouts.
    pub fn verify_in(&self, layouts: &[(Layout, Layout)]) -> Vec<TilingKey> {
        self.verify_everywhere(layouts, layouts)
    }

    fn verify_everywhere(&self, on_cpu: &[(Layout, Layout)], on_gpu: &[(Layout, Layout)]) -> Vec<TilingKey> {
        let exact = self.exact();
        if let Some((_, gpu)) = machine::gpu() {
            self.verify_against(&exact, std::slice::from_ref(gpu), on_gpu);
        }
        self.verify_against(&exact, machine::instruction_sets(), on_cpu)
    }

    /// [`Case::verify`] on these sessions of one device, in all the usual layouts. Returns the keys that ran on each.
    pub fn verify_on(&self, all: &[Sessions]) -> Vec<TilingKey> {
        self.verify_against(&self.exact(), all, &self.usual_layouts())
    }

    fn verify_against(&self, exact: &[Exact], all: &[Sessions], layouts: &[(Layout, Layout)]) -> Vec<TilingKey> {
        let verify = |Sessions { single, threaded }: &Sessions| {
            let plain = self.run(single, &Layout::Aligned, &Layout::Aligned);
            self.check_against(exact, &plain.outputs, &format!("key {} on {single:?}", plain.key));
            assert_eq!(plain.key, plain.plan.key(), "{self}: the plan named another key");
            let key_in = |(from, to): &(Layout, Layout)| {
                let Outcome { key, outputs, .. } = self.run(threaded, from, to);
                let same = identical(&outputs, &plain.outputs);
                assert!(same, "{self}: key {key} on {threaded:?} gives other bits, from {from:?} to {to:?}");
                key
            };
            [plain.key].into_iter().chain(layouts.iter().map(key_in)).collect::<Vec<_>>()
        };
        let mut keys: Vec<Vec<TilingKey>> = all.iter().map(verify).collect();
        keys.dedup();
        assert_eq!(keys.len(), 1, "{self}: the instruction sets took different keys: {keys:?}");
        keys.remove(0)
    }

    fn exact(&self) -> Vec<Exact> {
        reference::evaluate(self.subject, &self.inputs, &self.passed)
    }

    fn check_against(&self, exact: &[Exact], outputs: &[Tensor], run: &str) {
        assert_eq!(outputs.len(), exact.len(), "{self}: the number of outputs");
        for (output, exact) in outputs.iter().zip(exact) {
            if let Some(violation) = first_violation(output, exact) {
                panic!("{self}, {run}: `{}` {violation}", exact.name);
            }
        }
    }
}

fn run_in_guarded_workspace(
    session: &Session,
    plan: &Plan,
    inputs: &mut [Input<'_>],
    outputs: &mut [Output<'_>],
) -> Result<TilingKey, Box<dyn Error>> {
    const GUARD: [u8; 129] = [0x7B; 129];
    let size = plan.workspace_size();
    let mut bytes = [&GUARD[..], &vec![0xFF; size], &GUARD].concat();
    let key = if session.device() == Device::Cpu {
        plan.run(inputs, outputs, &mut bytes[GUARD.len()..][..size])?
    } else {
        let mut words = Tensor::zeros(DType::F32, [bytes.len().div_ceil(4)])?;
        words.as_bytes_mut()?[..bytes.len()].copy_from_slice(&bytes);
        let (words, stream) = (words.to(session.device())?, Stream::new(session)?);
        // SAFETY: everything is borrowed until the stream has been synchronised.
        let key =
            unsafe { plan.launch(&stream, inputs, outputs, words.as_ptr().cast_mut().wrapping_add(GUARD.len()), size) };
        stream.synchronize()?;
        bytes = words.to(Device::Cpu)?.as_bytes()?[..bytes.len()].to_vec();
        key?
    };
    if bytes.starts_with(&GUARD) && bytes.ends_with(&GUARD) { Ok(key) } else { Err("left its workspace".into()) }
}

/// As `softmax(f32[3, 77], dim=1)`.
impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inputs = self.inputs.iter().map(|input| input.spec().to_string());
        let arguments: Vec<_> = inputs
            .chain(self.passed.iter().map(|(name, at)| format!("{name}={at}")))
            .chain(self.tuning.clone())
            .collect();
        write!(f, "{}({})", self.subject.entry.name(), arguments.join(", "))
    }
}
