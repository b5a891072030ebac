//! Calls whose shapes or branches follow from data. A program ends where it needs a size that a step has computed, and
//! the next stage is planned when that is known. A loop goes back to the stage that it began after.

use gearsmith_core::{Dims, Move, limits};

use super::buffers::Buffers;
use super::loops::Held;
use super::{Plan, Shared};
use crate::definition::Node;
use crate::error::Result;
use crate::execute::{External, Program, Run, Shapes};
use crate::measure::Trial;
use crate::tensor::{Input, Raw};
use crate::workspace::with_slack;
use crate::{Device, Session, Tensor, Workspace};

/// The way into this module.
pub(super) struct Stages {
    pub settle: fn(Plan, Trial<'_>) -> Result<Plan>,
    pub call: fn(&Plan, &[Input<'_>], &mut [Tensor]) -> Result<()>,
    /// # Safety
    /// The operands have valid inputs of the plan's shapes, on its device.
    pub run: unsafe fn(&Plan, Bound<'_>) -> Result<()>,
}

pub(super) static STAGES: Stages = Stages {
    settle: Plan::settle,
    call: |plan, inputs, outputs| plan.call_in_stages(inputs, outputs, &mut Vec::new()).map(drop),
    // SAFETY: a binding passes the inputs that it has checked and keeps alive.
    run: |plan, bound| plan.observed(|| unsafe { plan.run_stages(bound, |_, _| true) }).map(drop),
};

/// The buffers of a call. A binding keeps them, so that it allocates only for sizes that are new.
pub(super) struct Bound<'a> {
    /// The inputs, and then a place for each output.
    pub operands: &'a mut [Option<Raw>],
    /// After an error they may be uninitialised, and are only to be dropped.
    pub outputs: &'a mut [Tensor],
    /// It gets those that the stages began with.
    pub shapes: &'a mut Shapes,
}

impl Plan {
    /// Runs the stages that only compute sizes from the shapes of the inputs, so that no call needs to stop for those.
    fn settle(self, trial: Trial<'_>) -> Result<Self> {
        if !self.program.only_measures(0) {
            return Ok(self);
        }
        let (operands, shapes) = (&mut vec![None; self.program.external()], &mut Vec::new());
        // SAFETY: these stages read no input.
        let last = unsafe {
            self.run_stages(Bound { operands, outputs: &mut self.no_outputs(), shapes }, Program::only_measures)
        }?;
        self.joined(&last, shapes, trial)
    }

    /// With the sizes and branches that these inputs lead to, so that it can be measured on them step by step.
    #[doc(hidden)]
    pub fn for_inputs(self, inputs: &[Input<'_>], trial: Trial<'_>) -> Result<Self> {
        if !self.depends_on_data() {
            return Ok(self);
        }
        let shapes = &mut Vec::new();
        let last = self.within_entry(self.call_in_stages(inputs, &mut self.no_outputs(), shapes))?;
        self.joined(&last, shapes, trial)
    }

    fn joined(self, last: &Program, shapes: &mut Shapes, trial: Trial<'_>) -> Result<Self> {
        // No stage is known by a last size without a shape.
        shapes.push(None);
        let joined = || self.program.joined(last, &self.session, trial.tunings, !trial.keeps_products_apart);
        let program = self.program.later.get(shapes, joined)?;
        let weights = self.linked.loader.map(|loader| program.weights_in(&self.session, loader)).transpose()?;
        self.session.memory_budget().map_or(Ok(()), |budget| program.check_budget(budget))?;
        Ok(Self { program: Shared::Own(program), weights, ..self })
    }

    fn call_in_stages(&self, inputs: &[Input<'_>], outputs: &mut [Tensor], shapes: &mut Shapes) -> Result<Shared> {
        let (buffers, device) = (Buffers { program: &self.program, inputs, outputs: &[] }, self.program.device);
        let (mut operands, mut copies) = (Vec::new(), Vec::new());
        buffers.check_inputs().and_then(|_| buffers.check_devices(true))?;
        for input in inputs {
            // SAFETY: `inputs` borrows the elements for the whole call.
            operands.push(input.0.raw.map(|raw| unsafe { raw.brought_to(device, &mut copies) }).transpose()?);
        }
        operands.resize(self.program.external(), None);
        // SAFETY: the inputs were checked, and they and their copies outlive the run.
        let last = self
            .observed(|| unsafe { self.run_stages(Bound { operands: &mut operands, outputs, shapes }, |_, _| true) })?;
        if device != Device::Cpu && inputs.iter().all(|input| input.device() == Device::Cpu) {
            outputs.iter_mut().try_for_each(|output| output.to(Device::Cpu).map(|on_host| *output = on_host))?;
        }
        Ok(last)
    }

    /// Goes on for as long as `runs` holds of a stage and its first node. Returns the last that it has planned.
    ///
    /// # Safety
    /// The operands have the inputs that those stages read: valid, of the plan's shapes, and on its device.
    unsafe fn run_stages(&self, bound: Bound<'_>, runs: fn(&Program, usize) -> bool) -> Result<Shared> {
        let (spares, size) = (self.session.spares(), self.workspace_size().max(1));
        // SAFETY: the caller vouches for the inputs, and the workspace is lent with the plan's size.
        spares.lend(self.program.device, size, |workspace| unsafe { self.walk(bound, workspace, runs) })
    }

    unsafe fn walk(
        &self,
        Bound { operands, outputs, shapes }: Bound<'_>,
        workspace: &mut Workspace,
        runs: fn(&Program, usize) -> bool,
    ) -> Result<Shared> {
        let (definition, device, mut weights) = (self.program.definition, self.program.device, self.weights.clone());
        let mut inputs = operands[..definition.inputs].iter().zip(&self.program.values);
        let as_planned = inputs.all(|(raw, planned)| raw.is_none_or(|raw| Some(raw.spec) == *planned));
        operands[definition.inputs..].fill(None);
        shapes.clear();
        let mut walk = Walk { program: self.program.clone(), shapes, loops: Vec::new(), ended: None };
        let (mut first, mut kept) = (0, 0);
        while runs(&walk.program, first) {
            let program = walk.program.clone();
            for (output, value) in outputs.iter_mut().zip(definition.inputs..) {
                if let (None, Some(spec)) = (operands[value], &program.values[value]) {
                    // SAFETY: this stage writes every element.
                    unsafe { output.refit(device, spec) }?;
                    operands[value] = Some(output.raw());
                }
            }
            let constants = (&self.arguments[..], weights.as_deref().unwrap_or_default());
            let run = Run::new(&program, &self.session, constants, as_planned, External::Listed(operands));
            let start = workspace.grow(device, kept, with_slack(run.workspace_bytes()))?;
            let find = |value: usize| run.find(value, start);
            // SAFETY: the operands are as planned, and the workspace still has what the earlier stages left in it. The
            // stage has room for what a loop holds, and writes what the next one begins with.
            let known = unsafe {
                walk.restore(&definition.nodes[first..program.steps.len()], &find)?;
                run.execute(start)?;
                if !program.is_unfinished() {
                    break;
                }
                walk.read(&find, &self.session).map_err(|error| definition.at_node(program.steps.len(), error))?
            };

            let Walk { program: before, shapes, .. } = &walk;
            let next = self.program.later.get(shapes, || before.next_stage(&self.session, &shapes[known..]))?;
            self.session.memory_budget().map_or(Ok(()), |budget| next.check_budget(budget))?;
            // A GPU's steps choose how their weights lie.
            if let Some(loader) = self.linked.loader.filter(|_| device != Device::Cpu) {
                weights = Some(next.weights_in(&self.session, loader)?);
            }
            (first, kept) = (before.steps.len(), before.arena.bytes);
            walk.program = Shared::Own(next);
        }
        Ok(walk.program)
    }
}

/// How far a call has come.
struct Walk<'a> {
    program: Shared,
    /// Those that the stages up to it began with.
    shapes: &'a mut Shapes,
    /// The innermost last.
    loops: Vec<Loop>,
    /// What the last loop that ended held.
    ended: Option<Held>,
}

struct Loop {
    /// The stage before it, and the number of its shapes.
    before: (Shared, usize),
    held: Held,
}

/// Where each value of the current stage lies.
type Find<'a> = dyn Fn(usize) -> Option<Raw> + 'a;

impl Walk<'_> {
    /// Writes what a loop holds, if the `nodes` of a stage begin with that.
    unsafe fn restore(&mut self, nodes: &[Node], find: &Find<'_>) -> Result<()> {
        let ended = self.ended.take();
        let Some(held) = ended.as_ref().or(self.loops.last().map(|own| &own.held)) else { return Ok(()) };
        // SAFETY: each of these values was planned with the shape of its slot.
        slots(nodes).try_for_each(|(slot, value)| find(value).map_or(Ok(()), |to| unsafe { held.copy_to(slot, &to) }))
    }

    /// Adds the shapes that the next stage begins with, and returns how many came before them. For another turn of a
    /// loop, it first goes back to where that began.
    ///
    /// # Safety
    /// The current stage has run.
    unsafe fn read(&mut self, find: &Find<'_>, session: &Session) -> Result<usize> {
        let (all, next) = (self.program.definition.nodes, self.program.steps.len());
        let (node, mut known) = (&all[next], self.shapes.len());
        let values = |first: usize, count: usize| {
            Vec::from_iter(node.inputs[first..][..count].iter().filter_map(|port| find(port.0)))
        };
        // SAFETY, throughout: the stage has written each input of the node, unless that is in a branch that was not taken.
        let integer = |node: &Node, position: usize| unsafe { integer(find(node.inputs[position].0)) };
        let (mut own, goes_on) = match node.as_move() {
            Some(&Move::Enter { carried, .. }) => {
                let mut own = Loop { before: (self.program.clone(), known), held: Held::default() };
                unsafe { own.held.take(&values(1, carried), 0, session) }?;
                (own, integer(node, 0)? != 0)
            }
            Some(&Move::Again { gathered, .. }) => {
                let mut own = self.loops.pop().expect("its loop has begun");
                let Some(&Move::Enter { carried, .. }) = all[own.before.0.steps.len()].as_move() else {
                    unreachable!("a loop begins so")
                };
                if find(node.inputs[1].0).is_some() {
                    unsafe { own.held.take(&values(2, carried + gathered), gathered, session) }?;
                }
                (own, integer(node, 1)? != 0)
            }
            _ => {
                for node in all[next..].iter().take_while(|node| node.as_move() == Some(&Move::Size)) {
                    self.shapes.push(Some(unsafe { size(find(node.inputs[0].0)) }?));
                }
                return Ok(known);
            }
        };
        if goes_on {
            own.held.begin_turn(session)?;
            (self.program, known) = own.before.clone();
            self.shapes.truncate(known);
        }
        let (next, is_entered) = (self.program.steps.len(), known == own.before.1);
        self.shapes.push(is_entered.then(|| [0, goes_on.into()].into_iter().collect()));
        self.shapes.extend(slots(&all[next..]).map(|(slot, _)| own.held.shape(slot)));
        if is_entered {
            self.loops.push(own)
        } else {
            self.ended = Some(own.held)
        }
        Ok(known)
    }
}

/// The slots that follow the first of these nodes, each with its value.
fn slots(nodes: &[Node]) -> impl Iterator<Item = (usize, usize)> {
    nodes.iter().skip(1).map_while(|node| match node.as_move()? {
        &Move::Held { slot, .. } => Some((slot, node.outputs[0].0)),
        _ => None,
    })
}

/// The shape that a [`Move::Size`] gives for its input.
pub(crate) unsafe fn size(from: Option<Raw>) -> Result<Dims> {
    let dim = |size: i64| size.clamp(0, limits::LONGEST as i64) as usize;
    // SAFETY: the caller vouches for the input.
    unsafe { integer(from) }.map(|size| [0, dim(size), dim(size.saturating_neg())].into_iter().collect())
}

/// Its one `i64`, or 0 if there is none.
unsafe fn integer(from: Option<Raw>) -> Result<i64> {
    let (Some(from), mut integer) = (from, 0i64) else { return Ok(0) };
    // SAFETY: `from` is a single `i64`, and so is the local that it is copied to.
    unsafe { from.copy_to(&Raw::new(from.spec.without_gaps(), (&raw mut integer).cast())) }.map(|()| integer)
}
