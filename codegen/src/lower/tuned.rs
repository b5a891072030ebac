//! Asks the bank about each step whose shapes a gear fixes.

use gearsmith_core::{Alignment, DType, Space, Tuning};

use super::Score;
use super::steps::{Case, Steps};
use crate::Backend;
use crate::bank::{self, Key, Kind, Line, StepGroup};
use crate::ir::{Choice, Entry, Layout, ValueId};

/// A variant's key in the bank, its steps that can be tuned, and what the bank says of it.
pub(crate) struct Tuned {
    pub key: Key,
    pub sites: Vec<StepGroup>,
    pub micros: Option<f64>,
    most_threads: usize,
}

impl Entry {
    /// The choice of a call that has every optional input, and the attributes of the spec.
    fn usual_choice(&self) -> usize {
        let is_on = |choice: &Choice| match *choice {
            Choice::Argument(index) => self.arguments[index].value.is_some_and(|value| value.bit()),
            Choice::Present(_) => true,
        };
        self.choices().iter().rev().fold(0, |bits, choice| bits * 2 + usize::from(is_on(choice)))
    }
}

impl Steps<'_> {
    /// Begins a variant, if the build has a bank or is for measuring.
    pub fn begin_tuning(&mut self, case: &Case<'_>) {
        let Some(bank) = self.goal.bank.filter(|_| case.backend == Backend::Cpu) else { return };
        let entry = self.entry;
        let mut contents = std::mem::take(&mut self.contents);
        let whole = contents.entry((case.choice, case.dtype)).or_insert_with(|| {
            let kernels: String = (0..entry.graph.nodes.len()).map(|node| self.content(node, case)).collect();
            Key::new(Kind::Gear, &(bank::structure(entry) + &kernels), String::new())
        });
        let gear = case.gear.map_or("fallback".into(), |gear| entry.describe_gear(gear));
        let key = Key { shape: format!("{gear}, {}", case.dtype), ..whole.clone() };
        let threads = |text: &str| match text.trim() {
            Line::DEFAULT => Ok(usize::MAX),
            text => text
                .strip_prefix("threads=")
                .and_then(|count| count.parse().ok())
                .filter(|&count| count > 0)
                .ok_or("a gear takes only `threads=N`".into()),
        };
        let (most_threads, micros) =
            (bank.tuning(&key, threads).unwrap_or(usize::MAX), bank.line(&key).map(|line| line.micros));
        (self.contents, self.tuned) = (contents, Some(Tuned { key, sites: Vec::new(), micros, most_threads }));
    }

    /// Ends the variant. Of the variants of a gear and a dtype, only the one that is measured keeps anything.
    pub fn end_tuning(&mut self, case: &Case<'_>) -> Option<Tuned> {
        self.tuned.take().filter(|_| case.alignment == Alignment::Aligned && case.choice == self.entry.usual_choice())
    }

    /// The space of a step and the tuning that it is to have, if the build has a bank or is for measuring.
    pub fn tuning(
        &mut self,
        node: usize,
        case: &Case<'_>,
        problem: impl FnOnce() -> (String, Space),
    ) -> Option<(Space, Tuning)> {
        let (bank, most_threads) = (self.goal.bank?, self.tuned.as_ref()?.most_threads);
        let ((shape, space), entry) = (problem(), self.entry);
        let nodes = node..=node + entry.graph.nodes[node].epilogue;
        let key = Key::new(Kind::Kernel, &nodes.map(|node| self.content(node, case)).collect::<String>(), shape);
        let tuning = bank.tuning(&key, |text| space.parse(text)).unwrap_or(space.default_tuning()).capped(most_threads);

        let sites = &mut self.tuned.as_mut()?.sites;
        match sites.iter_mut().find(|site| site.key == key) {
            Some(site) => site.steps.push(node),
            None => {
                let name = format!("{}: {} {}", entry.name.value, entry.graph.nodes[node].kind, case.dtype);
                sites.push(StepGroup { key, name, steps: vec![node], space: space.clone() });
            }
        }
        Some((space, if case.alignment == Alignment::Aligned { tuning } else { tuning.unaligned() }))
    }

    /// The code of a node and the types that it works on.
    fn content(&self, index: usize, case: &Case<'_>) -> String {
        let (entry, node) = (self.entry, &self.entry.graph.nodes[index]);
        let stored = |&value: &ValueId| -> (DType, bool, bool) {
            let value = &entry.graph.values[value];
            (value.ty.dtype.unwrap_or(case.dtype), value.weight.is_some(), value.ty.layout == Layout::ChannelsLast)
        };
        let operands: Vec<_> = node.reads().iter().chain(&node.outputs).map(stored).collect();
        let formula = self.formulas[case.choice][index].as_ref().map(|cut| cut.formula.identity());
        let contraction = node.op.contraction().map_or("None".into(), |own| format!("Some({})", bank::described(&own)));
        let score = Score::of(node).map_or(String::new(), |score| format!(" {:?}", score.formula.identity()));
        format!("{formula:?} {contraction}{score} {operands:?} {}\n", entry.options.deterministic())
    }
}
