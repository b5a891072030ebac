//! The two phases of a call: plan once, run as often as you like.

#[cfg(feature = "capi")]
mod ascend;
mod binding;
mod buffers;
mod loops;
mod mismatch;
mod profile;
mod run;
mod stages;

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use gearsmith_core::limits;

use crate::definition::Definition;
use crate::error::{Result, refuse};
use crate::execute::{Planned, Program};
use crate::measure::Trial;
use crate::monitor::Slot;
use crate::signature::names;
use crate::tensor::{Inputs, Outputs};
use crate::weights::{LOADER, Loader, Placed};
use crate::{Attribute, Session, Tensor, TensorSpec, TilingKey, Workspace};
pub use binding::Binding;
pub(crate) use stages::size;

/// A checked call that lacks only its buffers.
///
/// It may be run any number of times, from several threads at once, on any tensors of the planned dtypes and shapes.
#[derive(Clone)]
pub struct Plan {
    session: Session,
    program: Shared,
    /// The attributes of the call as floats. Those that are not scalars are part of the program.
    arguments: [f32; limits::ATTRIBUTES],
    /// Where each weight lies, if there are any. The session keeps them.
    weights: Option<Arc<[Placed]>>,
    linked: Linked,
    /// Where the session's monitor counts its calls.
    slot: Slot,
}

/// The code that only some entries need. A program without such an entry links none of it.
#[derive(Clone, Copy)]
pub(crate) struct Linked {
    pub loader: Option<&'static Loader>,
    stages: Option<&'static stages::Stages>,
}

impl Linked {
    pub const fn of(definition: &Definition) -> Self {
        let (mut linked, mut nodes) = (Self { loader: None, stages: None }, definition.nodes);
        if !definition.weights.is_empty() || !definition.constants.is_empty() {
            linked.loader = Some(&LOADER);
        }
        while let [node, rest @ ..] = nodes {
            if matches!(node.as_move(), Some(own) if own.ends_stage()) {
                linked.stages = Some(&stages::STAGES);
            }
            nodes = rest;
        }
        linked
    }
}

/// A program that the entry keeps for good, or one that may outlive its place there.
#[derive(Clone)]
pub(crate) enum Shared {
    Kept(&'static Program),
    Own(Arc<Program>),
}

impl Deref for Shared {
    type Target = Program;

    fn deref(&self) -> &Program {
        match self {
            Self::Kept(program) => program,
            Self::Own(program) => program,
        }
    }
}

impl Plan {
    #[inline]
    pub(crate) fn new(
        session: &Session,
        program: Shared,
        linked: Linked,
        given: &[Attribute],
        slot: Slot,
        trial: Trial<'_>,
    ) -> Result<Self> {
        let mut arguments = [0.0; limits::ATTRIBUTES];
        arguments.iter_mut().zip(given).for_each(|(argument, given)| *argument = given.float());
        let weights = linked.loader.map(|loader| program.weights_in(session, loader)).transpose()?;
        session.memory_budget().map_or(Ok(()), |budget| program.check_budget(budget))?;
        let plan = Self { session: session.clone(), program, arguments, weights, linked, slot };
        match linked.stages {
            Some(stages) => (stages.settle)(plan, trial),
            None => Ok(plan),
        }
    }

    /// Runs a call under the session's monitor.
    #[inline]
    fn observed<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        let timed = self.session.monitor().and_then(|monitor| Some((monitor, monitor.begin(self.slot)?)));
        call().inspect(|_| timed.into_iter().for_each(|(monitor, began)| monitor.end(self.slot, began)))
    }

    /// Counts a call whose end will not be seen.
    fn count(&self) {
        self.session.monitor().inspect(|monitor| _ = monitor.count(self.slot));
    }

    /// Ties the plan to these inputs, and to outputs and a workspace of its own. Optional inputs that the plan left
    /// out are skipped. For a plan on a GPU, inputs on the host are moved there.
    pub fn bind(&self, inputs: impl IntoIterator<Item = Tensor>) -> Result<Binding> {
        self.within_entry(Binding::owning(self, inputs.into_iter().collect()))
    }

    /// Ties the plan to the caller's buffers, which are on its device.
    ///
    /// # Safety
    /// The buffers outlive the binding, and nothing else uses them while a replay runs.
    pub unsafe fn bind_to<'i, 'o>(&self, inputs: impl Inputs<'i>, outputs: impl Outputs<'o>) -> Result<Binding> {
        self.within_entry(Binding::borrowing(self, inputs.into_list().as_mut(), outputs.into_list().as_mut()))
    }

    #[inline]
    fn within_entry<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| error.within(self.program.definition.name))
    }

    /// The same plan for outputs with these strides, so that [`Plan::workspace_size`] covers any copy that they need.
    pub fn with_outputs(&self, outputs: &[TensorSpec]) -> Result<Self> {
        let first = self.program.definition.inputs;
        let declared = &self.program.definition.values[first..self.program.external()];
        if declared.len() != outputs.len() {
            let (entry, has) = (self.program.definition.name, names("output", declared.iter().map(|value| value.name)));
            refuse!(Argument, "{entry}: it has {has}, but got {}", outputs.len());
        }
        self.with_layouts("output", (first..).zip(outputs.iter().copied()))
    }

    fn with_layouts(&self, noun: &str, layouts: impl Iterator<Item = (usize, TensorSpec)>) -> Result<Self> {
        self.within_entry(self.program.check_finished())?;
        let mut program = Program::clone(&self.program);
        for (value, spec) in layouts {
            buffers::agrees(noun, &program.definition.values[value], program.spec(value), &spec)?;
            program.values[value] = Some(spec);
        }
        program.relaunch();
        self.session.memory_budget().map_or(Ok(()), |budget| program.check_budget(budget))?;
        Ok(Self { program: Shared::Own(program.into()), ..self.clone() })
    }

    /// The dtype and shape of each output. If that [depends on data](Plan::depends_on_data), its open dims are 0.
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = TensorSpec> {
        let declared =
            |value: usize| self.program.definition.values[value].fixed_spec().expect("the build has checked it");
        (self.program.definition.inputs..self.program.external())
            .map(move |value| self.program.values[value].unwrap_or_else(|| declared(value)))
    }

    /// Whether the inputs' elements decide a shape or a branch. Then it runs only through [`Plan::call`] or [`Plan::bind`], which
    /// allocate the outputs.
    pub fn depends_on_data(&self) -> bool {
        self.program.is_unfinished()
    }

    #[cfg(feature = "capi")]
    pub(crate) fn check_finished(&self) -> Result<()> {
        self.within_entry(self.program.check_finished())
    }

    /// The key of the variant that runs if every address is a multiple of 16.
    pub fn key(&self) -> TilingKey {
        self.program.keys[usize::from(!self.program.needs.aligned)]
    }

    /// The symbols of the kernels that [`Plan::key`] stands for, one per step. A step that needs no copy is `view`.
    pub fn kernels(&self) -> impl ExactSizeIterator<Item = &'static str> {
        let alignment = usize::from(!self.program.needs.aligned);
        self.program.steps.iter().map(move |step| step.work.symbol(alignment))
    }

    /// The bytes of workspace that a run needs. It is 0 for one map or row operator on contiguous tensors, unless its
    /// rows are long enough to be reduced in tiles. A contraction needs some for each thread.
    pub fn workspace_size(&self) -> usize {
        self.program.workspace_size()
    }

    /// Allocates a workspace for this plan, on its device.
    pub fn workspace(&self) -> Workspace {
        Workspace::on(self.program.device, self.workspace_size())
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan")
            .field("entry", &self.program.definition.name)
            .field("key", &self.key().value())
            .field("outputs", &self.outputs().collect::<Vec<_>>())
            .field("workspace_size", &self.workspace_size())
            .finish()
    }
}
