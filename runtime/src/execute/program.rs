//! A variant applied to the shapes of a call: every value has a shape and a place, every step a kernel and a tiling.

use std::sync::Arc;

use gearsmith_core::{Alignment, Arena, DType, Dims, Hardware, Move, StepAccess, StreamSchedule, TilingKey};

use super::caches::Caches;
use super::later::Later;
use super::planner::Planner;
use super::{Launch, Needs, Work};
use crate::definition::{Definition, Node, Variant};
use crate::error::{Result, refuse};
use crate::memory::CACHE_LINE;
use crate::signature::Call;
use crate::weights::{Concatenation, Loader, Placed};
use crate::workspace::with_slack;
use crate::{Attribute, Device, Session, TensorSpec, moves};

pub(super) const ABSENT: &str = "no step of this variant reaches an absent input";

#[derive(Clone)]
pub(crate) struct Program {
    pub definition: &'static Definition,
    pub device: Device,
    /// The layout of each value. An absent input has none.
    pub values: Vec<Option<TensorSpec>>,
    /// Whether each value is only ever in the block of a contraction.
    pub is_fused_away: Vec<bool>,
    pub concatenations: Vec<Concatenation>,
    /// Where each intermediate lies in the workspace.
    pub arena: Arena,
    /// One per node, up to the first that [ends this stage](Move::ends_stage).
    pub steps: Vec<Planned>,
    /// Those that [run](Planned::runs).
    pub running: Vec<usize>,
    pub stream_schedule: StreamSchedule,
    /// What the steps need if every operand has the strides in `values`.
    pub needs: Needs,
    /// Aligned, then unaligned.
    pub keys: [TilingKey; 2],
    /// The attributes of the call that it was made for.
    pub arguments: Vec<Attribute>,
    /// The threads that it was made for, if its scratch depends on them.
    pub threads: Option<usize>,
    /// Whether its scratch has room for paired products.
    pub pairs: bool,
    dtype: DType,
    pub variants: [&'static Variant; 2],
    pub caches: Caches,
    pub later: Later,
}

#[derive(Clone)]
pub(crate) struct Planned {
    pub node: &'static Node,
    pub work: Work,
    /// Only a kernel that takes certain strides has one.
    pub launch: Option<Box<Launch>>,
    pub needs: Needs,
    /// Whether it runs inside an earlier step: in its epilogue, or as one of its products.
    pub is_fused: bool,
}

impl Planned {
    /// Works out what it needs with these layouts.
    pub(super) fn prepare(&mut self, values: &[Option<TensorSpec>]) {
        let (node, spec) = (self.node, &|value: usize| values[value].expect(ABSENT));
        match &self.work {
            _ if self.is_fused => {}
            Work::Formula { .. } | Work::Tiles(_) | Work::Cuda(_) => {
                let launch = Launch::new(node, &self.work, spec);
                self.needs = launch.needs;
                match &mut self.launch {
                    Some(own) => **own = launch,
                    None => self.launch = Some(launch.into()),
                }
            }
            Work::GpuOp(gpu_op) => self.needs.scratch = gpu_op.scratch(),
            Work::Move(work) => {
                self.needs.scratch = moves::scratch(work.own, &|at| spec(node.inputs[at].0), &spec(node.outputs[0].0));
            }
            Work::View { offset, .. } => self.needs.aligned = offset.unsigned_abs().is_multiple_of(Alignment::BYTES),
            // Its scratch depends on what is fused into it.
            Work::Contraction(_) | Work::Skipped => {}
        }
    }

    /// Whether it launches anything of its own.
    pub fn runs(&self) -> bool {
        !self.is_fused && !matches!(self.work, Work::View { .. } | Work::Skipped)
    }
}

impl Program {
    /// One that has the inputs and the weights, and no steps yet.
    fn start(call: &Call<'_>, session: &Session, dtype: DType, variants: [&'static Variant; 2]) -> Result<Self> {
        let definition = call.definition;
        let mut values = call.inputs.to_vec();
        values.resize(definition.values.len(), None);
        for (spec, weight) in
            values[definition.inputs + definition.outputs..].iter_mut().zip(definition.weight_values())
        {
            let (own, on_gpu) = (weight.fixed_spec()?, weight.on_gpu.filter(|_| session.gpu().is_some()));
            *spec = Some(on_gpu.map_or(own, |dtype| own.with_dtype(dtype)));
        }
        Ok(Self {
            definition,
            device: session.device(),
            is_fused_away: vec![false; values.len()],
            values,
            concatenations: Vec::new(),
            arena: Arena::default(),
            steps: Vec::new(),
            running: Vec::new(),
            stream_schedule: StreamSchedule::default(),
            needs: Needs::NOTHING,
            keys: variants.map(|variant| variant.key),
            arguments: call.arguments.to_vec(),
            threads: None,
            pairs: session.pairs().is_some(),
            dtype,
            variants,
            caches: Caches::default(),
            later: Later::default(),
        })
    }

    /// `variants` are the aligned and the unaligned one. `tunings` replace the choices of some steps.
    pub fn new(
        call: &Call<'_>,
        session: &Session,
        dtype: DType,
        variants: [&'static Variant; 2],
        tunings: &[(usize, &str)],
        joins_products: bool,
    ) -> Result<Self> {
        let (definition, start) = (call.definition, Self::start(call, session, dtype, variants)?);
        let mut program = start.plan(session, &|_| None, tunings, joins_products)?;
        let path = match program.steps.first().map(|step| &step.work) {
            Some(Work::Formula { wiring, kernels, tiling, .. }) => kernels[0].schedule.path(
                &wiring.profile,
                &tiling.geometry(),
                &Hardware::CPU.with_cores(definition.cores),
            ),
            Some(Work::Tiles(_)) => TilingKey::TILE_PATH,
            Some(Work::Cuda(work)) => work.tiling.path(work.kernels[0].schedule),
            _ => TilingKey::CONTRACTION_PATH,
        };
        program.keys = program.keys.map(|key| if key.path() == 0 { key.with_path(path) } else { key });
        Ok(program)
    }

    /// One for a state whose slots have these `rooms`. It goes on past each size from data that is `given`.
    pub fn of_state(
        call: &Call<'_>,
        session: &Session,
        (dtype, variants): (DType, [&'static Variant; 2]),
        rooms: Vec<TensorSpec>,
        given: &dyn Fn(usize) -> Option<Dims>,
    ) -> Result<Self> {
        let start =
            Self { caches: Caches::new(call.definition, rooms), ..Self::start(call, session, dtype, variants)? };
        start.plan(session, &|node| given(node).map(Some), &[], true)
    }

    /// The steps after its own, given the `shapes` that the first of those give.
    pub fn next_stage(&self, session: &Session, shapes: &[Option<Dims>]) -> Result<Self> {
        self.plan(session, &|node| shapes.get(node - self.steps.len()).cloned(), &[], true)
    }

    /// This first stage and those up to a `later` one as one, with the sizes that they had.
    pub fn joined(
        &self,
        later: &Self,
        session: &Session,
        tunings: &[(usize, &str)],
        joins_products: bool,
    ) -> Result<Self> {
        let size = |node: usize| {
            let node = later.steps.get(node)?.node;
            let shape = later.values[node.outputs[0].0].map(|spec| spec.shape().iter().copied().collect());
            (node.as_move() == Some(&Move::Size)).then_some(shape)
        };
        let (is_fused_away, (steps, concatenations, arena)) = (vec![false; self.values.len()], Default::default());
        Self { steps, concatenations, arena, is_fused_away, ..self.clone() }.plan(
            session,
            &size,
            tunings,
            joins_products,
        )
    }

    /// Whether it is a stage from the node `first` on that ends in sizes, and needs the elements of no input for them.
    pub fn only_measures(&self, first: usize) -> bool {
        let Definition { nodes, inputs, .. } = *self.definition;
        let sizes = nodes[self.steps.len()..].iter().take_while(|node| node.as_move() == Some(&Move::Size)).count();
        let is_known = |node: &Node| {
            let read = &node.inputs[..node.as_move().map_or(node.inputs.len(), Move::reads)];
            read.iter().all(|port| port.0 >= inputs) && node.as_move().is_none_or(Move::is_pure)
        };
        sizes > 0 && nodes[first..self.steps.len() + sizes].iter().all(is_known)
    }

    /// `given` has an answer for each node whose shape a stage has found.
    fn plan(
        &self,
        session: &Session,
        given: &dyn Fn(usize) -> Option<Option<Dims>>,
        tunings: &[(usize, &str)],
        joins_products: bool,
    ) -> Result<Self> {
        let &Self { definition, variants, .. } = self;
        let mut program = Self {
            is_fused_away: self.is_fused_away.clone(),
            concatenations: self.concatenations.clone(),
            values: self.values.clone(),
            caches: self.caches.clone(),
            arena: Arena::default(),
            steps: Vec::new(),
            running: Vec::new(),
            stream_schedule: StreamSchedule::default(),
            arguments: self.arguments.clone(),
            later: Later::default(),
            ..*self
        };
        let mut planner = program.planner(session);
        let mut steps = Vec::with_capacity(definition.nodes.len());
        for (index, node) in definition.nodes.iter().enumerate() {
            let tuning = tunings.iter().find(|tuning| tuning.0 == index).map(|tuning| tuning.1);
            let work = match (index >= self.steps.len()).then(|| given(index)) {
                None => Ok(Work::Skipped),
                Some(Some(shape)) => planner.give(node, shape.as_ref()),
                _ if node.as_move().is_some_and(Move::ends_stage) && !planner.is_skipped(node) => break,
                _ => planner.work(index, variants.map(|variant| &variant.steps[index]), tuning),
            };
            let work = work.map_err(|error| definition.at_node(index, error))?;
            let is_fused = node.inputs.iter().any(|port| planner.is_fused_away[port.0]) && index >= self.steps.len();
            let mut step = Planned { node, work, launch: None, needs: Needs::NOTHING, is_fused };
            step.prepare(planner.values);
            steps.push(step);
        }
        (program.threads, program.steps) = ((steps.len() < definition.nodes.len()).then(|| session.threads()), steps);
        program.fuse(session.threads(), joins_products);
        let parts = program.place_parts();
        program.running = (0..program.steps.len()).filter(|&step| program.steps[step].runs()).collect();
        program.stream_schedule = program.order_steps();
        program.arena = program.place_intermediates(self, &parts);
        program.needs = program.needs_of_steps();
        Ok(program)
    }

    pub(super) fn planner<'a>(&'a mut self, session: &'a Session) -> Planner<'a> {
        let (Self { definition, values, caches, is_fused_away, concatenations, arguments, dtype, .. }, mut readers) =
            (self, Vec::new());
        if session.gpu().is_some() {
            readers.resize(values.len(), 0);
            definition.nodes.iter().flat_map(|node| node.inputs).for_each(|port| readers[port.0] += 1);
        }
        let (hardware, dtype) = (Hardware::CPU.with_cores(definition.cores), *dtype);
        Planner {
            definition,
            session,
            arguments,
            dtype,
            values,
            caches,
            hardware,
            readers,
            is_fused_away,
            concatenations,
        }
    }

    /// Whether later stages wait for sizes that follow from data.
    #[inline]
    pub fn is_unfinished(&self) -> bool {
        self.steps.len() < self.definition.nodes.len()
    }

    /// Refuses what needs the shapes of the outputs before the run.
    #[inline]
    pub fn check_finished(&self) -> Result<()> {
        if self.is_unfinished() {
            refuse!(
                Shape,
                "its shapes or branches depend on the data, so only a call that allocates the outputs can run it: \
                 `call` in Rust, `CallAllocating` in C, `run` in Python"
            );
        }
        Ok(())
    }

    fn order_steps(&self) -> StreamSchedule {
        let Definition { streams, scheduling, .. } = *self.definition;
        let values = |ports: &[(usize, _)], work: &Work| match work {
            Work::Skipped => Vec::new(),
            _ => ports.iter().map(|port| port.0).collect(),
        };
        let task = |(index, Planned { node, work, is_fused, .. }): (usize, &Planned)| StepAccess {
            stream: streams.get(index).map_or(0, |&stream| stream.into()),
            on_host: matches!(work, Work::GpuOp(gpu_op) if gpu_op.is_on_host()),
            is_fused: *is_fused,
            reads: values(node.inputs, work),
            writes: values(node.outputs, work),
        };
        StreamSchedule::new(&self.steps.iter().enumerate().map(task).collect::<Vec<_>>(), self.values.len(), scheduling)
    }

    pub(super) fn needs_of_steps(&self) -> Needs {
        self.steps.iter().map(|step| step.needs).fold(Needs::NOTHING, Needs::and)
    }

    /// Whether a call to the same variant would make the same program. Scalars are not part of one.
    #[inline]
    pub fn serves(&self, call: &Call<'_>, session: &Session) -> bool {
        let agree = |(ours, theirs): (&Attribute, &Attribute)| matches!(ours, Attribute::Float(_)) || ours == theirs;
        self.device == session.device()
            && self
                .threads
                .is_none_or(|threads| threads == session.threads() && self.pairs == session.pairs().is_some())
            && self.values.iter().zip(call.inputs).all(|(ours, theirs)| ours == theirs)
            && self.arguments.iter().zip(call.arguments).all(agree)
    }

    /// The layout of a value that is not an absent input.
    #[inline]
    pub fn spec(&self, value: usize) -> &TensorSpec {
        self.values[value].as_ref().expect(ABSENT)
    }

    /// Where each weight lies on its device, for as long as the session lives.
    pub fn weights_in(&self, session: &Session, loader: &Loader) -> Result<Arc<[Placed]>> {
        (loader.place)(
            session.weights(),
            self.definition,
            (&self.values, &self.concatenations),
            self.device,
            session.pairs().map(|way| (session.isa(), way)),
        )
    }

    pub fn external(&self) -> usize {
        self.definition.inputs + self.definition.outputs
    }

    pub fn workspace_size(&self) -> usize {
        with_slack(self.scratch_of(self.stream_schedule.streams, self.needs))
    }

    /// Where in the workspace the scratch of a stream begins. It follows the intermediates and that of earlier streams.
    #[inline]
    pub fn scratch_of(&self, stream: usize, needs: Needs) -> usize {
        let each = needs.scratch.checked_next_multiple_of(CACHE_LINE).unwrap_or(usize::MAX);
        self.arena.bytes.saturating_add(each.saturating_mul(stream))
    }

    /// Refuses a call whose workspace and outputs together are over so many bytes.
    pub fn check_budget(&self, budget: usize) -> Result<()> {
        let outputs = self.values[self.definition.inputs..self.external()].iter().flatten().map(TensorSpec::bytes);
        let (workspace, outputs) = (self.workspace_size(), outputs.fold(0, usize::saturating_add));
        if workspace.saturating_add(outputs) > budget {
            refuse!(
                Memory,
                "it needs {workspace} bytes of workspace and {outputs} of outputs, over the session's `memory_budget` of {budget}"
            );
        }
        Ok(())
    }

    /// Prepares the steps anew after a change to the strides in `values`.
    pub fn relaunch(&mut self) {
        self.steps.iter_mut().filter(|step| step.launch.is_some()).for_each(|step| step.prepare(&self.values));
        self.needs = self.needs_of_steps();
    }
}
