//! Both sides of a branch that data chooses are computed, yet only the one that is taken may fail.

use std::collections::HashMap;

use gearsmith_core::moves::Integer;

use super::{Dag, Fold, Id, Level, Op};

impl Dag {
    /// The same values wherever the mask `taken` holds. Elsewhere no division or gather fails on the way to them.
    pub fn guarded(&mut self, values: &[Id], taken: Id) -> Vec<Id> {
        let order = self.reachable(values.iter().copied());
        // A reduction or a running total needs the other elements of its row as soon as one takes the branch.
        let mut for_rows = None;
        if self.nodes[taken].level == Level::Element && order.iter().any(|&id| reads_its_row(&self.nodes[id].op)) {
            let indicator = self.indicator(taken);
            let most = self.add(Op::Reduce(Fold::Max, indicator));
            let anywhere = self.truth(most);
            for_rows = Some(self.with_guards(&order, anywhere, None));
        }
        let new = self.with_guards(&order, taken, for_rows.as_ref());
        values.iter().map(|id| new[id]).collect()
    }

    /// The guarded form of each node in `order`. One that reads its whole row has that of `for_rows`.
    fn with_guards(&mut self, order: &[Id], taken: Id, for_rows: Option<&HashMap<Id, Id>>) -> HashMap<Id, Id> {
        let (mut new, condition) = (HashMap::new(), self.boolean(taken));
        for &id in order {
            let mut op = self.nodes[id].op.with_operands(|operand| new[&operand]);
            let risk = match &mut op {
                Op::Integer(Integer::Div | Integer::Rem, [_, by]) if self.may_be_zero(*by) => Some((by, 1)),
                Op::Gather { index, .. } => Some((index, 0)),
                _ => None,
            };
            if let Some((operand, harmless)) = risk {
                let harmless = self.add(Op::IntConstant(harmless));
                *operand = self.add(Op::IntSelect([condition, *operand, harmless]));
            }
            let own = for_rows.filter(|_| reads_its_row(&op)).map_or_else(|| self.add(op), |for_rows| for_rows[&id]);
            self.nodes[own].name = self.nodes[id].name.clone();
            new.insert(id, own);
        }
        new
    }

    pub fn may_be_zero(&self, integer: Id) -> bool {
        self.integer_of(integer).is_none_or(|value| value == 0)
    }
}

fn reads_its_row(op: &Op) -> bool {
    matches!(op, Op::Reduce(..) | Op::Scan(..))
}
