//! Calls whose shapes or branches follow from data. A program ends where it needs a size that a step has computed, and
//! the next stage is planned when that is known. A loop goes back to the stage that it began after.

use gearsmith_core::{Dims, Move, limits};

use super::buffers::Buffers;
use super::loops::Held;
use super::{Plan, Shared};
use crate::definition::Node;
use crate::error::Result;
use crate::execute::{External, Program, Run};
use crate::measure::Trial;
use crate::tensor::{Input, Raw};
use crate::workspace::with_slack;
use crate::{Device, Session, Tensor, Workspace};

/// The way into this module.
pub(super) struct Stages {
    pub settle: fn(Plan, Trial<'_>) -> Result<Plan>,
    pub call: fn(&Plan, &[Input<'_>], &mut [Tensor]) -> Result<()>,
}

pub(super) static STAGES: Stages =
    Stages { settle: Plan::settle, call: |plan, inputs, outputs| plan.call_in_stages(inputs, outputs).map(drop) };

impl Plan {
    /// Runs the stages that only compute sizes from the shapes of the inputs, so that no call needs to stop for those.
    fn settle(self, trial: Trial<'_>) -> Result<Self> {
        if !self.program.only_measures(0) {
            return Ok(self);
        }
        let (mut operands, mut outputs) = (vec![None; self.program.external()], self.no_outputs());
        let walk = self.session.spares().lend(self.program.device, 1, |workspace| {
            // SAFETY: these stages read no input.
            unsafe { self.run_stages(&mut operands, true, &mut outputs, workspace, Program::only_measures) }
        })?;
        self.joined(walk, trial)
    }

    /// With the sizes and branches that these inputs lead to, so that it can be measured on them step by step.
    #[doc(hidden)]
    pub fn for_inputs(self, inputs: &[Input<'_>], trial: Trial<'_>) -> Result<Self> {
        if !self.depends_on_data() {
            return Ok(self);
        }
        let walk = self.within_entry(self.call_in_stages(inputs, &mut self.no_outputs()))?;
        self.joined(walk, trial)
    }

    fn joined(self, Walk { program: last, mut shapes, .. }: Walk, trial: Trial<'_>) -> Result<Self> {
        // No stage is known by a last size without a shape.
        shapes.push(None);
        let joined = || self.program.joined(&last, &self.session, trial.tunings, !trial.keeps_products_apart);
        let program = self.program.later.get(&shapes, joined)?;
        let weights = self.linked.loader.map(|loader| program.weights_in(&self.session, loader)).transpose()?;
        self.session.memory_budget().map_or(Ok(()), |budget| program.check_budget(budget))?;
        Ok(Self { program: Shared::Own(program), weights, ..self })
    }

    fn call_in_stages(&self, inputs: &[Input<'_>], outputs: &mut [Tensor]) -> Result<Walk> {
        let (buffers, device) = (Buffers { program: &self.program, inputs, outputs: &[] }, self.program.device);
        let (mut as_planned, mut operands, mut copies) = (buffers.check_inputs()?, Vec::new(), Vec::new());
        buffers.check_devices(true)?;
        for mut raw in inputs.iter().map(|input| input.0.raw) {
            if let Some(on_host) = raw.as_mut().filter(|raw| raw.device != device) {
                // SAFETY: the copy writes every element, from an input that is borrowed.
                let copy = unsafe { Tensor::uninit(device, &on_host.spec.without_gaps()) }?;
                unsafe { on_host.copy_to(&copy.raw()) }?;
                (*on_host, as_planned) = (copy.raw(), false);
                copies.push(copy);
            }
            operands.push(raw);
        }
        operands.resize(self.program.external(), None);
        let walk = self.session.spares().lend(device, self.workspace_size().max(1), |workspace| {
            // SAFETY: the inputs were checked, and they and their copies outlive the run.
            self.observed(|| unsafe { self.run_stages(&mut operands, as_planned, outputs, workspace, |_, _| true) })
        })?;
        if device != Device::Cpu && inputs.iter().all(|input| input.device() == Device::Cpu) {
            outputs.iter_mut().try_for_each(|output| output.to(Device::Cpu).map(|on_host| *output = on_host))?;
        }
        Ok(walk)
    }

    /// Goes on for as long as `runs` holds of a stage and its first node.
    ///
    /// # Safety
    /// `operands` has the inputs that those stages read: valid, of the plan's shapes, and on its device.
    unsafe fn run_stages(
        &self,
        operands: &mut [Option<Raw>],
        as_planned: bool,
        outputs: &mut [Tensor],
        workspace: &mut Workspace,
        runs: fn(&Program, usize) -> bool,
    ) -> Result<Walk> {
        let (definition, device, mut weights) = (self.program.definition, self.program.device, self.weights.clone());
        let mut walk = Walk { program: self.program.clone(), shapes: Vec::new(), loops: Vec::new(), ended: None };
        let (mut first, mut kept) = (0, 0);
        while runs(&walk.program, first) {
            let program = walk.program.clone();
            for (output, value) in outputs.iter_mut().zip(definition.inputs..) {
                if let (None, Some(spec)) = (operands[value], &program.values[value]) {
                    // SAFETY: this stage writes every element.
                    *output = unsafe { Tensor::uninit(device, spec) }?;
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
        Ok(walk)
    }
}

/// How far a call has come.
struct Walk {
    program: Shared,
    /// Those that the stages up to it began with.
    shapes: Vec<Option<Dims>>,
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

impl Walk {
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
                let dim = |size: i64| size.clamp(0, limits::LONGEST as i64) as usize;
                for node in all[next..].iter().take_while(|node| node.as_move() == Some(&Move::Size)) {
                    let size = integer(node, 0)?;
                    self.shapes.push(Some([0, dim(size), dim(size.saturating_neg())].into_iter().collect()));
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

/// Its one `i64`, or 0 if there is none.
unsafe fn integer(from: Option<Raw>) -> Result<i64> {
    let (Some(from), mut integer) = (from, 0i64) else { return Ok(0) };
    // SAFETY: both have one `i64`.
    unsafe { from.copy_to(&Raw::new(from.spec.without_gaps(), (&raw mut integer).cast())) }.map(|()| integer)
}
