//! What the first phase makes: a plan, with the addresses of its tensors.

use super::status::{Failure, Outcome, invalid};
use super::tensor;
use crate::workspace::{self, Scratch, sealed};
use crate::{Attribute, Binding, Device, Entry, Input, Output, Plan, Session, Stream, TilingKey, View, ViewMut};

pub(super) struct Executor {
    pub entry: &'static Entry,
    plan: Plan,
    key: TilingKey,
    inputs: Vec<Option<View<'static>>>,
    outputs: Vec<View<'static>>,
}

/// The caller's workspace, on the plan's device.
struct Borrowed(*mut u8, usize);

impl Scratch for Borrowed {}
impl sealed::Scratch for Borrowed {
    fn reserve(&mut self, device: Device, _: usize, needs: usize) -> crate::Result<*mut u8> {
        workspace::aligned(device, self.0, self.1, needs)
    }
}

impl Executor {
    /// Checks all that a run would. The outputs may be written, and all tensors last for as long as it is used.
    pub unsafe fn new(
        entry: &'static Entry,
        session: &Session,
        inputs: Vec<Option<View<'static>>>,
        attributes: &[Attribute],
        outputs: Vec<View<'static>>,
    ) -> Outcome<Self> {
        let specs: Vec<_> = inputs.iter().map(|input| input.map(|view| view.spec())).collect();
        let mut plan = entry.plan(session, &specs, attributes)?;
        let key = plan.check(&as_inputs(&inputs), &as_outputs(&outputs))?;
        if !outputs.iter().all(|output| output.spec().is_contiguous()) {
            plan = plan.with_outputs(&outputs.iter().map(View::spec).collect::<Vec<_>>())?;
        }
        Ok(Self { entry, plan, key, inputs, outputs })
    }

    pub fn workspace_size(&self) -> u64 {
        self.plan.workspace_size() as u64
    }

    pub fn key(&self) -> TilingKey {
        self.key
    }

    /// Queues the work on a stream, or else does it.
    pub unsafe fn run(&self, workspace: *mut u8, size: u64, stream: Option<&Stream>) -> Outcome {
        if workspace.is_null() && self.workspace_size() > 0 {
            return Err(Failure::null(format_args!("the workspace, which needs {} bytes,", self.workspace_size())));
        }
        let (mut inputs, mut outputs) = (as_inputs(&self.inputs), as_outputs(&self.outputs));
        let size = size.try_into().unwrap_or(usize::MAX);
        match stream {
            // SAFETY: the C program keeps the workspace and the operands until it has synchronised the stream.
            Some(stream) => unsafe { self.plan.launch(stream, &mut inputs[..], &mut outputs[..], workspace, size) }?,
            None => self.plan.run(&mut inputs[..], &mut outputs[..], &mut Borrowed(workspace, size))?,
        };
        Ok(())
    }

    /// Does the work, in a workspace of the session's.
    pub fn call(&self) -> Outcome {
        Ok(self.plan.run_in_spare(&mut as_inputs(&self.inputs), &mut as_outputs(&self.outputs)).map(drop)?)
    }

    /// The same on tensors that differ from its own only in where their first elements are.
    pub unsafe fn call_at(&self, addresses: &[*mut u8]) -> Outcome {
        let (name, count) = (self.entry.name(), self.inputs.iter().flatten().count() + self.outputs.len());
        if addresses.len() != count {
            invalid!("{name}: the executor has {count} tensors, but `count` is {}", addresses.len());
        }
        let mut addresses = addresses.iter().copied();
        let mut moved = |noun, operand, own: &View<'_>| {
            // SAFETY: the C caller keeps each tensor for this call.
            let view = unsafe { tensor::view(own.device(), addresses.next().unwrap_or_default(), 0, own.spec()) };
            view.map_err(|failure| failure.within(format_args!("{name}: {noun} `{operand}`")))
        };
        let input = |(operand, own): (_, &Option<_>)| {
            Ok(own.as_ref().map(|own| moved("input", operand, own)).transpose()?.into())
        };
        let mut inputs = self.entry.inputs().zip(&self.inputs).map(input).collect::<Outcome<Vec<Input<'_>>>>()?;
        let output = |(operand, own)| Ok(ViewMut::of(moved("output", operand, own)?.raw).into());
        let mut outputs = self.entry.outputs().zip(&self.outputs).map(output).collect::<Outcome<Vec<Output<'_>>>>()?;
        Ok(self.plan.run_in_spare(&mut inputs, &mut outputs).map(drop)?)
    }

    pub fn bind(&self) -> Outcome<Binding> {
        // SAFETY: the C program keeps the operands' memory while the executor and its bindings live.
        Ok(unsafe { self.plan.bind_to(&mut as_inputs(&self.inputs)[..], &mut as_outputs(&self.outputs)[..]) }?)
    }
}

fn as_inputs(views: &[Option<View<'static>>]) -> Vec<Input<'static>> {
    views.iter().map(|&view| view.into()).collect()
}

fn as_outputs(views: &[View<'static>]) -> Vec<Output<'static>> {
    views.iter().map(|view| ViewMut::of(view.raw).into()).collect()
}
