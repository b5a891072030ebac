//! The two phases of a call: plan once, run as often as you like.

mod binding;
mod buffers;
mod program;

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use gearsmith_core::limits;

use crate::entry::signature::names;
use crate::error::{Result, refuse};
use crate::execute::{self, Work};
use crate::tensor::{Input, Inputs, Output, Outputs, Raw, ViewMut};
use crate::workspace::{Scratch, sealed, with_slack};
use crate::{Attribute, Session, Tensor, TensorSpec, TilingKey, Workspace};
pub use binding::Binding;
use buffers::Buffers;
pub(crate) use program::{Planned, Program};

/// A checked call that lacks only its buffers.
///
/// It may be run any number of times, from several threads at once, on any tensors of the planned dtypes and shapes.
#[derive(Clone)]
pub struct Plan {
    session: Session,
    program: Shared,
    /// The attributes of the call as floats. Those that are not scalars are part of the program.
    arguments: [f32; limits::ATTRIBUTES],
}

/// A program that the entry keeps, or one made for this plan.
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
    pub(crate) fn new(session: &Session, program: Shared, given: &[Attribute]) -> Self {
        let mut arguments = [0.0; limits::ATTRIBUTES];
        arguments.iter_mut().zip(given).for_each(|(argument, given)| *argument = given.float());
        Self { session: session.clone(), program, arguments }
    }

    /// Runs on the caller's buffers, allocating nothing, and returns the key of the variant that ran.
    ///
    /// Alignment is judged here, from the addresses. The strides may differ from those planned for, at the cost of
    /// a fraction of a microsecond a step.
    pub fn run<'i, 'o>(
        &self,
        inputs: impl Inputs<'i>,
        outputs: impl Outputs<'o>,
        workspace: &mut (impl Scratch + ?Sized),
    ) -> Result<TilingKey> {
        let mut reserve = |planned, needs| sealed::Scratch::reserve(workspace, planned, needs);
        self.run_on(inputs.into_list().as_mut(), outputs.into_list().as_mut(), &mut reserve)
    }

    /// Not generic, so that it is compiled, and optimised, with this crate.
    fn run_on(
        &self,
        inputs: &[Input<'_>],
        outputs: &[Output<'_>],
        reserve: &mut dyn FnMut(usize, usize) -> Result<*mut u8>,
    ) -> Result<TilingKey> {
        let program = &*self.program;
        let buffers = Buffers { program, inputs, outputs };
        let mut checked_run = || {
            let run = execute::Run::new(program, &self.session, &self.arguments, buffers.check()?, |value| {
                buffers.raw(value)
            });
            let workspace = reserve(self.workspace_size(), with_slack(run.workspace_bytes()))?;
            // SAFETY: the buffers are borrowed for this call and were checked, and the workspace is long enough.
            Ok(unsafe { run.execute(workspace) })
        };
        checked_run().map_err(|error: crate::Error| error.within(program.definition.name))
    }

    /// Allocates the outputs and a workspace, and runs.
    pub fn call<'i>(&self, inputs: impl Inputs<'i>) -> Result<Vec<Tensor>> {
        self.call_on(inputs.into_list().as_mut())
    }

    fn call_on(&self, inputs: &mut [Input<'_>]) -> Result<Vec<Tensor>> {
        // SAFETY: the tensors are returned only after a run has written every element.
        let allocate = |spec: TensorSpec| unsafe { Tensor::uninit(TensorSpec::new(spec.dtype(), spec.shape())?) };
        let tensors = self.outputs().map(allocate).collect::<Result<Vec<_>>>()?;
        let output = |tensor: &Tensor| ViewMut::of(Raw { initialised: false, ..tensor.raw() }).into();
        let mut outputs: Vec<Output<'_>> = tensors.iter().map(output).collect();
        self.run(inputs, &mut outputs[..], &mut self.workspace())?;
        Ok(tensors)
    }

    /// Ties the plan to these inputs, and to outputs and a workspace of its own. Optional inputs that the plan left
    /// out are skipped.
    pub fn bind(&self, inputs: impl IntoIterator<Item = Tensor>) -> Result<Binding> {
        Binding::new(self, inputs.into_iter().collect()).map_err(|error| error.within(self.program.definition.name))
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
        let mut program = Program::clone(&self.program);
        for (value, spec) in layouts {
            buffers::agrees(noun, &program.definition.values[value], program.spec(value), &spec)?;
            program.values[value] = Some(spec);
        }
        program.relaunch();
        Ok(Self { program: Shared::Own(program.into()), ..self.clone() })
    }

    /// The dtype and shape of each output.
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = TensorSpec> {
        (self.program.definition.inputs..self.program.external()).map(|value| *self.program.spec(value))
    }

    /// The key of the variant that runs if every address is a multiple of 16.
    pub fn key(&self) -> TilingKey {
        self.program.keys[usize::from(!self.program.needs.aligned)]
    }

    /// The symbols of the kernels that [`Plan::key`] stands for, one per step.
    pub fn kernels(&self) -> impl ExactSizeIterator<Item = &'static str> {
        let alignment = usize::from(!self.program.needs.aligned);
        self.program.steps.iter().map(move |step| match &step.work {
            Work::Formula { kernels, .. } => kernels[alignment].symbol,
            Work::Tiles { kernels, .. } => kernels[alignment].symbol,
        })
    }

    /// The bytes of workspace that a run needs. It is 0 for one operator on contiguous tensors, unless its rows are
    /// long enough to be reduced in tiles.
    pub fn workspace_size(&self) -> usize {
        with_slack(self.program.intermediates.saturating_add(self.program.needs.scratch))
    }

    /// Allocates a workspace for this plan.
    pub fn workspace(&self) -> Workspace {
        Workspace::new(self.workspace_size())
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
