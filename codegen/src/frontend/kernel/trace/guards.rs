//! Both sides of a branch that data chooses are computed, yet only the one that is taken may fail.

use super::Tracer;
use super::value::Symbolic;
use crate::ir::dag::{Fold, Id, Level, Op};

impl Tracer<'_> {
    /// Traces what Rust would run only where a condition has this outcome.
    pub fn in_branch(
        &mut self,
        condition: &Symbolic,
        outcome: bool,
        work: impl FnOnce(&mut Self) -> Symbolic,
    ) -> Symbolic {
        let &Symbolic::Mask(mask) = condition else { return work(self) };
        let own = if outcome { mask } else { self.dag.add(Op::Not(mask)) };
        let all = self.taken.last().map_or(own, |&outer| self.dag.add(Op::And([outer, own])));
        // Only guards read the twin, so they can be changed without touching what the body does with its condition.
        self.taken.push(self.dag.twin(all));
        let value = work(self);
        self.taken.pop();
        value
    }

    /// An integer, but `harmless` wherever the branch is not taken.
    pub fn guarded(&mut self, value: Id, harmless: i64) -> Id {
        let Some(&taken) = self.taken.last() else { return value };
        let (condition, harmless) = (self.dag.boolean(taken), self.dag.add(Op::IntConstant(harmless)));
        self.has_guards = true;
        self.dag.add(Op::IntSelect([condition, value, harmless]))
    }

    /// The terms of a reduction or a running total, which are all needed as soon as one element takes the branch.
    pub fn for_whole_row(&mut self, terms: Id) -> Id {
        let varies = |taken: &&Id| self.has_guards && self.dag.nodes[**taken].level == Level::Element;
        let Some(&taken) = self.taken.last().filter(varies) else { return terms };
        let indicator = self.dag.indicator(taken);
        let most = self.dag.add(Op::Reduce(Fold::Max, indicator));
        let (anywhere, before) = (self.dag.truth(most), self.dag.nodes.len());
        let terms = self.dag.replaced(terms, &self.taken, anywhere);
        self.steps += self.dag.nodes.len() - before;
        terms
    }
}
