//! Cuts a formula into passes at its reductions, and decides what to keep between them and what to recompute.

use std::collections::{BTreeMap, BTreeSet};

use gearsmith_core::limits;

use super::formula::{Access, Formula};
use crate::ir::dag::{Fold, Id, Level, Op, Type};

/// An intermediate that costs this many instructions is kept, if there is room.
const WORTH_KEEPING: usize = 5;

/// Where intermediate rows wait for a later pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Keep {
    /// In registers or the local buffer.
    Locally,
    /// One of them, in this `f32` output, which the last pass overwrites.
    InOutput(usize),
    Nowhere,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Passes {
    pub keep: Keep,
    /// The nodes that are kept, and those that travel as per-row values. A node's position is its slot.
    pub kept: Vec<Id>,
    pub values: Vec<Id>,
    /// Per row, before the first pass and after the last.
    pub start: Section,
    pub finish: Section,
    pub passes: Vec<Pass>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Pass {
    pub element: Section,
    /// The `Reduce` nodes, whose operands `element` computes and whose results `row` starts from.
    pub reductions: Vec<Id>,
    pub row: Section,
    /// Which operands of the next batch of rows it asks the cache for: 0 is the output, and 1 and 2 are inputs.
    pub fetches: Vec<usize>,
}

/// Straight-line code. All that it reads comes before all that it writes, which is what lets a kernel run in place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Section {
    /// In an order in which each comes after its operands.
    pub nodes: Vec<(Id, Origin)>,
    pub writes: Vec<(Id, Target)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Origin {
    Computed,
    Value,
    Kept,
    /// The result of a reduction of the pass that has just ended.
    Total,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Target {
    Value,
    Kept,
    Operand(usize),
}

impl Passes {
    pub fn new(formula: &Formula, keep: Keep) -> Self {
        let mut cutter = Cutter { formula, values: BTreeSet::new(), kept: Vec::new(), first_pass: BTreeMap::new() };
        let room = match keep {
            Keep::Locally => limits::KEPT_ROWS,
            Keep::InOutput(_) => 1,
            Keep::Nowhere => 0,
        };
        let mut passes = cutter.element_sections(room);
        // The output may lie on an input, so no pass may read an input once something is kept there.
        if let (Keep::InOutput(_), Some(kept)) = (keep, cutter.kept.first()) {
            let loads = |pass: &Pass| pass.element.computed().any(|id| formula.dag.nodes[id].op.input().is_some());
            if passes[cutter.first_pass[kept] + 1..].iter().any(loads) {
                return Self::new(formula, Keep::Nowhere);
            }
        }

        let stores = formula.stores(true).map(|(operand, id)| (id, Target::Operand(operand)));
        let finish = cutter.row_section(usize::MAX, stores.collect());
        for (index, pass) in passes.iter_mut().enumerate().rev() {
            pass.row = cutter.values_of_stage(index + 1);
        }
        let start = cutter.values_of_stage(0);
        let keep = if cutter.kept.is_empty() { Keep::Nowhere } else { keep };
        share_fetches(formula, keep, &mut passes);
        Self { keep, kept: cutter.kept, values: cutter.values.into_iter().collect(), start, finish, passes }
    }

    pub fn folds(&self, formula: &Formula) -> Vec<Vec<Fold>> {
        self.passes.iter().map(|pass| pass.reductions.iter().map(|&id| reduction(formula, id).0).collect()).collect()
    }

    /// Vector instructions per element, roughly.
    pub fn cost(&self, formula: &Formula) -> usize {
        self.passes.iter().map(|pass| pass.cost(formula)).sum()
    }
}

impl Pass {
    fn cost(&self, formula: &Formula) -> usize {
        let computed: usize = self.element.computed().map(|id| formula.dag.nodes[id].op.cost()).sum();
        computed + self.reductions.len() + 3 * self.element.writes.len() + 1
    }
}

/// Gives each operand to the pass with the most arithmetic left to hide its fetch behind. The hardware already does so
/// for what a pass reads or writes in order, so a map fetches nothing but what `Streamed` reads ahead.
fn share_fetches(formula: &Formula, keep: Keep, passes: &mut [Pass]) {
    const FETCH: isize = 5;
    let dense = formula
        .operands
        .iter()
        .filter(|operand| !operand.per_row && matches!(operand.access, Access::Dense | Access::Part));
    let (inputs, has_output) = (dense.count().clamp(1, 2), formula.stores(false).next().is_some());
    let mut spare: Vec<isize> = passes.iter().map(|pass| pass.cost(formula) as isize).collect();
    let stores = |pass: &Pass| pass.element.writes.iter().any(|(_, target)| matches!(target, Target::Operand(_)));
    let keeps_in_output = |pass: &Pass| matches!(keep, Keep::InOutput(_)) && !pass.element.writes.is_empty();
    for operand in (1..=inputs).chain(has_output.then_some(0)) {
        // Stores keep the cache busy, so an input goes to a pass in the middle if there is one.
        let is_busy = |index: usize| operand > 0 && passes.len() > 2 && stores(&passes[index]);
        let room = |&index: &usize| spare[index] - if is_busy(index) { FETCH } else { 0 };
        let Some(index) = (0..spare.len()).rev().max_by_key(room) else { return };
        spare[index] -= FETCH;
        let is_in_order =
            if operand == 0 { stores(&passes[index]) || keeps_in_output(&passes[index]) } else { index == 0 };
        passes[index].fetches.extend((!is_in_order).then_some(operand));
    }
}

/// The operation and the operand of a `Reduce` node.
pub(crate) fn reduction(formula: &Formula, id: Id) -> (Fold, Id) {
    let Op::Reduce(fold, term) = formula.dag.nodes[id].op else { unreachable!("a pass lists only reductions") };
    (fold, term)
}

impl Section {
    pub fn computed(&self) -> impl Iterator<Item = Id> {
        self.nodes.iter().filter(|(_, origin)| *origin == Origin::Computed).map(|&(id, _)| id)
    }
}

struct Cutter<'a> {
    formula: &'a Formula,
    values: BTreeSet<Id>,
    kept: Vec<Id>,
    /// The pass that first computes each element-level node.
    first_pass: BTreeMap<Id, usize>,
}

impl Cutter<'_> {
    fn element_sections(&mut self, room: usize) -> Vec<Pass> {
        let (formula, nodes) = (self.formula, &self.formula.dag.nodes);
        let reductions = (0..nodes.len()).filter(|&id| matches!(nodes[id].op, Op::Reduce(..)));
        let stored_in = formula.stores(false).map(|(_, id)| nodes[id].stage + 1);
        let count = reductions.clone().map(|id| nodes[id].stage).chain(stored_in).max().unwrap_or(0);
        let mut passes = vec![Pass::default(); count];
        reductions.for_each(|id| passes[nodes[id].stage - 1].reductions.push(id));

        for (index, pass) in passes.iter_mut().enumerate() {
            let stores = formula.stores(false).filter(|_| index + 1 == count);
            let writes: Vec<_> = stores.map(|(operand, id)| (id, Target::Operand(operand))).collect();
            let terms = pass.reductions.iter().map(|&id| reduction(formula, id).1);
            let roots = terms.chain(writes.iter().map(|&(id, _)| id)).collect();
            let section = Section { nodes: gather(formula, roots, |id| self.origin_in_pass(id, room)), writes };
            for id in section.computed() {
                self.first_pass.entry(id).or_insert(index);
            }
            pass.element = section;
        }
        for &id in &self.kept {
            passes[self.first_pass[&id]].element.writes.push((id, Target::Kept));
        }
        passes
    }

    fn origin_in_pass(&mut self, id: Id, room: usize) -> Origin {
        let node = &self.formula.dag.nodes[id];
        // Only floats have a place between passes.
        if node.op.ty() != Type::Float || matches!(node.op, Op::Constant(_)) {
            return Origin::Computed;
        }
        if node.level == Level::Row {
            self.values.insert(id);
            return Origin::Value;
        }
        if !self.kept.contains(&id)
            && self.kept.len() < room
            && self.first_pass.contains_key(&id)
            && self.is_worth_keeping(id)
        {
            self.kept.push(id);
        }
        if self.kept.contains(&id) { Origin::Kept } else { Origin::Computed }
    }

    fn is_worth_keeping(&self, id: Id) -> bool {
        let nodes = &self.formula.dag.nodes;
        let (mut pending, mut seen, mut cost) = (vec![id], BTreeSet::new(), 0);
        while let Some(id) = pending.pop().filter(|_| cost < WORTH_KEEPING) {
            if nodes[id].level == Level::Element && seen.insert(id) {
                let kept = self.kept.contains(&id);
                cost += if kept { 1 } else { nodes[id].op.cost() };
                pending.extend(nodes[id].op.operands().iter().filter(|_| !kept));
            }
        }
        cost >= WORTH_KEEPING
    }

    /// Computes the per-row values that become known at a stage. Later sections have already asked for theirs.
    fn values_of_stage(&mut self, stage: usize) -> Section {
        let wanted = self.values.iter().filter(|&&id| self.formula.dag.nodes[id].stage == stage);
        self.row_section(stage, wanted.map(|&id| (id, Target::Value)).collect())
    }

    fn row_section(&mut self, stage: usize, writes: Vec<(Id, Target)>) -> Section {
        let formula = self.formula;
        let origin = |id: Id| {
            let node = &formula.dag.nodes[id];
            if node.op.ty() != Type::Float || matches!(node.op, Op::Constant(_) | Op::Scalar(_) | Op::Length) {
                Origin::Computed
            } else if node.stage < stage {
                self.values.insert(id);
                Origin::Value
            } else if matches!(node.op, Op::Reduce(..)) {
                Origin::Total
            } else {
                Origin::Computed
            }
        };
        Section { nodes: gather(formula, writes.iter().map(|&(id, _)| id).collect(), origin), writes }
    }
}

/// The nodes that `roots` need, back to those that come from elsewhere.
fn gather(formula: &Formula, mut pending: BTreeSet<Id>, mut origin: impl FnMut(Id) -> Origin) -> Vec<(Id, Origin)> {
    let mut nodes = Vec::new();
    while let Some(id) = pending.pop_last() {
        let origin = origin(id);
        pending.extend(formula.dag.nodes[id].op.operands().iter().filter(|_| origin == Origin::Computed));
        nodes.push((id, origin));
    }
    nodes.reverse();
    nodes
}
