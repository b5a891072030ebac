//! A call to an entry with one output, and the ways in which it is run.

use std::collections::BTreeSet;

use fastrand::Rng;
use gearsmith::measure::Trial;
use gearsmith::{DType, Device, Entry, Input, Plan, Result, Session, Tensor, TensorSpec, Weights};
use gearsmith_test_support::{Buffer, Layout, cpu, tensors};

use crate::gpu;
use crate::reference::Array;

pub struct Call {
    pub entry: &'static Entry,
    /// The inputs, then the weights that are given at run time.
    pub operands: Vec<Option<Tensor>>,
    /// The most ‖error‖ / ‖reference‖, unless it is that of the output's dtype.
    pub bound: Option<f64>,
}

/// Draws cases, and remembers which paths they took.
pub struct Draw {
    pub random: Rng,
    tuner: Rng,
    paths: BTreeSet<&'static str>,
}

impl Draw {
    pub fn new(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), tuner: Rng::with_seed(!seed), paths: BTreeSet::new() }
    }

    /// So many rounds, or a quarter of them on an emulator.
    pub fn rounds(count: usize) -> std::ops::Range<usize> {
        0..if cpu::is_quick() { count.div_ceil(4) } else { count }
    }

    /// A size up to `most`: as often small, or next to a multiple of 16, as anywhere.
    pub fn size(&mut self, most: usize) -> usize {
        let any = self.random.usize(1..=most);
        [any, any % 9 + 1, any.next_multiple_of(16) + self.random.usize(..3) - 1][self.random.usize(..3)].min(most)
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    pub fn tensor(&mut self, dtype: DType, shape: &[usize]) -> Tensor {
        tensors::from_fn(dtype, shape, |_| self.random.f32() * 2.0 - 0.9)
    }

    pub fn floats(&mut self, entry: &'static Entry, shapes: &[&[usize]]) -> Call {
        Call::new(entry, shapes.iter().map(|shape| Some(self.tensor(DType::F32, shape))))
    }

    /// Holds a call to its reference on each instruction set and on the GPU. With more threads and other strides, the bits stay.
    #[track_caller]
    pub fn verify(&mut self, call: &Call, expected: &Array) {
        let layouts = [&[Layout::Aligned, Layout::Shifted(3)][..], &Layout::STRIDED].concat();
        for sessions in cpu::instruction_sets() {
            let (plain, plan) = call.run(&sessions.single, &mut || Layout::Aligned);
            call.check(&plain, expected);
            self.paths.extend(plan.kernels().take(1));
            let (strided, _) = call.run(&sessions.threaded, &mut || self.pick(&layouts));
            assert!(tensors::identical(&[plain], &[strided]), "{call}: strides or threads changed the bits");
        }
        #[cfg(unix)]
        call.run_at_page_edges(expected, self.random.bool());
        self.verify_a_tuning(call, expected);
        if let Some(session) = gpu::session_for(call) {
            let (plain, _) = call.run(session, &mut || Layout::Aligned);
            call.check(&plain, expected);
            let (strided, _) = call.run(session, &mut || self.tuner.choice(&layouts).unwrap().clone());
            assert!(tensors::identical(&[plain], &[strided]), "{call}: strides changed the bits on the GPU");
        }
    }

    /// Whatever tuning may choose is right too.
    fn verify_a_tuning(&mut self, call: &Call, expected: &Array) {
        let sessions = self.tuner.choice(cpu::instruction_sets()).unwrap();
        let Some(tuning) = self.tuner.choice(call.plan(&sessions.threaded).unwrap().tunings()) else { return };
        println!("{call} with {tuning}");
        let [alone, threaded] = [&sessions.single, &sessions.threaded]
            .map(|session| call.run_plan(call.plan_with(session, &[(0, &tuning)]).unwrap(), &mut || Layout::Aligned).0);
        call.check(&alone, expected);
        assert!(tensors::identical(&[alone], &[threaded]), "{call}: threads changed the bits of {tuning}");
    }

    #[track_caller]
    pub fn reached(&self, paths: &[&str]) {
        assert!(cpu::is_quick() || self.paths.iter().eq(paths), "the paths that ran are {:?}", self.paths);
    }
}

impl Call {
    pub fn new(entry: &'static Entry, operands: impl IntoIterator<Item = Option<Tensor>>) -> Self {
        let mut operands: Vec<_> = operands.into_iter().collect();
        operands.resize_with(operands.len().max(entry.inputs().len()), || None);
        Self { entry, operands, bound: None }
    }

    /// An operand that is there.
    pub fn array(&self, index: usize) -> Array {
        self.optional(index).unwrap()
    }

    pub fn optional(&self, index: usize) -> Option<Array> {
        self.operands[index].as_ref().map(Array::from)
    }

    /// The elements of an f32 operand.
    pub fn elements(&mut self, index: usize) -> &mut [f32] {
        self.operands[index].as_mut().unwrap().as_mut_slice().unwrap()
    }

    fn inputs(&self) -> &[Option<Tensor>] {
        &self.operands[..self.entry.inputs().len()]
    }

    pub fn plan(&self, session: &Session) -> Result<Plan> {
        self.plan_with(session, &[])
    }

    fn plan_with(&self, session: &Session, tunings: &[(usize, &str)]) -> Result<Plan> {
        let weights = self.entry.weights().zip(self.operands[self.inputs().len()..].iter().flatten().map(Tensor::view));
        let session = session.with_weights(&Weights::pack(self.entry, &weights.collect::<Vec<_>>())?);
        let specs: Vec<_> = self.inputs().iter().map(|input| input.as_ref().map(Tensor::spec)).collect();
        match tunings {
            [] => self.entry.plan(&session, &specs, &[]),
            _ => self.entry.plan_trial(&session, &specs, &[], Trial { tunings, ..Trial::default() }),
        }
    }

    /// Runs between guard values, in a workspace that is full of NaN.
    pub fn run(&self, session: &Session, layout: &mut dyn FnMut() -> Layout) -> (Tensor, Plan) {
        let plan = self.plan(session).unwrap();
        if session.device() == Device::Cpu {
            self.run_plan(plan, layout)
        } else {
            self.run_on(session.device(), plan, layout)
        }
    }

    fn run_on(&self, device: Device, plan: Plan, layout: &mut dyn FnMut() -> Layout) -> (Tensor, Plan) {
        let buffers: Vec<_> =
            self.inputs().iter().map(|input| Some(Buffer::input(input.as_ref()?, &layout()).on(device))).collect();
        let mut inputs: Vec<Input<'_>> = buffers.iter().map(|it| it.as_ref().map(Buffer::view).into()).collect();
        let mut output = Buffer::output(plan.outputs().next().unwrap(), &layout()).on(device);
        plan.run(&mut inputs[..], output.view_mut(), &mut plan.workspace()).unwrap();
        (output.into_tensor().unwrap_or_else(|| panic!("{self}: it wrote outside its output on {device}")), plan)
    }

    fn run_plan(&self, plan: Plan, layout: &mut dyn FnMut() -> Layout) -> (Tensor, Plan) {
        const GUARD: usize = 256;
        let buffers: Vec<_> =
            self.inputs().iter().map(|input| Some(Buffer::input(input.as_ref()?, &layout()))).collect();
        let mut inputs: Vec<Input<'_>> = buffers.iter().map(|it| it.as_ref().map(Buffer::view).into()).collect();
        let mut output = Buffer::output(plan.outputs().next().unwrap(), &layout());
        let specs: Vec<Option<TensorSpec>> = buffers.iter().map(|it| it.as_ref().map(Buffer::spec)).collect();

        let mut workspace = vec![0xFF; plan.workspace_size() + GUARD];
        match plan.run(&mut inputs[..], output.view_mut(), &mut workspace[..plan.workspace_size()]) {
            // A map that runs on its own may need a copy of what has other strides than planned.
            Err(_) if plan.kernels().len() > 1 => plan.run(&mut inputs[..], output.view_mut(), &mut plan.workspace()),
            result => result,
        }
        .unwrap();
        assert_eq!(workspace[plan.workspace_size()..], [0xFF; GUARD], "{self}: it wrote past its workspace");
        (output.into_tensor().unwrap_or_else(|| panic!("{self}: it wrote outside its output, for {specs:?}")), plan)
    }

    /// On the best instruction set.
    pub fn result(&self) -> Tensor {
        self.run(cpu::best(), &mut || Layout::Aligned).0
    }

    #[cfg(unix)]
    fn run_at_page_edges(&self, expected: &Array, at_end: bool) {
        for sessions in cpu::instruction_sets() {
            let (plan, inputs) = (self.plan(&sessions.threaded).unwrap(), self.inputs().iter().map(Option::as_ref));
            self.check(&gearsmith_test_support::Pages::call(&plan, inputs, at_end)[0], expected);
        }
    }

    /// NaN and infinities must be where the reference has them.
    #[track_caller]
    pub fn check(&self, output: &Tensor, expected: &Array) {
        let bound = self.bound.unwrap_or(match output.dtype() {
            DType::F16 => 2e-3,
            DType::BF16 => 1.6e-2,
            _ => 1e-5,
        });
        assert_eq!(output.shape(), expected.shape, "{self}");
        let error = relative_error(output, expected);
        assert!(error <= bound, "{self}: the error is {error:e}, over {bound:e}");
    }
}

pub fn relative_error(output: &Tensor, expected: &Array) -> f64 {
    let (mut error, mut norm) = (0.0, 0.0);
    for (ours, &theirs) in tensors::values(output).into_iter().zip(&expected.data) {
        if ours != theirs && !(ours.is_nan() && theirs.is_nan()) {
            error += (ours - theirs).powi(2);
        }
        norm += if theirs.is_finite() { theirs * theirs } else { 0.0 };
    }
    if error == 0.0 { 0.0 } else { (error / norm).sqrt() }
}

impl std::fmt::Display for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let specs: Vec<_> = self.operands.iter().map(|operand| operand.as_ref().map(Tensor::spec)).collect();
        write!(f, "{} of {specs:?}", self.entry.name())
    }
}

/// The entries of the drawn spec whose names begin so, each with its table.
pub fn drawn(prefix: &str) -> Vec<(&'static Entry, toml::Value)> {
    let spec: toml::Table = gearsmith_contraction_tests::DRAWN.parse().unwrap();
    let entries = gearsmith_contraction_tests::drawn::ENTRIES.iter().filter(|entry| entry.name().starts_with(prefix));
    entries.map(|&entry| (entry, spec["op"][entry.name()].clone())).collect()
}

pub fn sizes(list: &toml::Value) -> Vec<usize> {
    list.as_array().unwrap().iter().map(|size| size.as_integer().unwrap() as usize).collect()
}

impl Draw {
    /// The second operand of a drawn entry, which as a weight has a dtype of its own.
    pub fn second(&mut self, table: &toml::Value, name: &str, dtype: DType) -> Tensor {
        match table.get("weights").map(|weights| &weights[name]) {
            Some(weight) => {
                self.tensor(DType::from_name(weight["dtype"].as_str().unwrap()).unwrap(), &sizes(&weight["shape"]))
            }
            None => self.tensor(dtype, &sizes(&table["inputs"][name])),
        }
    }
}
