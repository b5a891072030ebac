//! Finds the gear of a call, with one lookup for each geared dim.

use std::iter;

use gearsmith_core::limits;

use crate::definition::Definition;
use crate::signature::span;

/// A bit per gear.
type Set = [u64; limits::GEARS / 64];

const SMALL: usize = 8192;

pub(super) struct GearIndex {
    all: Set,
    symbols: Vec<Intervals>,
}

/// The values of one symbol, cut wherever a gear begins or ends.
struct Intervals {
    starts: Vec<usize>,
    gears: Vec<Set>,
    /// The interval of each small value, since a search is a chain of dependent loads.
    small: Vec<u16>,
}

impl GearIndex {
    pub fn new(definition: &Definition) -> Self {
        let gears = definition.gears;
        let set = |includes: &dyn Fn(usize) -> bool| {
            let mut set = Set::default();
            (0..gears.len()).filter(|&gear| includes(gear)).for_each(|gear| set[gear / 64] |= 1 << (gear % 64));
            set
        };
        let intervals = |symbol: usize| {
            let edges = gears.iter().flat_map(|gear| [gear[symbol].0, gear[symbol].1.saturating_add(1)]);
            let mut starts: Vec<usize> = edges.chain([0]).collect();
            starts.sort_unstable();
            starts.dedup();
            let covering = |start| set(&|gear| (gears[gear][symbol].0..=gears[gear][symbol].1).contains(start));
            let small = (0..starts[starts.len() - 1].min(SMALL)).map(|value| search(&starts, value) as u16).collect();
            Intervals { gears: starts.iter().map(covering).collect(), small, starts }
        };
        Self { all: set(&|_| true), symbols: (0..definition.geared.len()).map(intervals).collect() }
    }

    /// The first gear that has these values of the geared symbols. A symbol of an absent input matches any.
    #[inline]
    pub fn find(&self, values: impl Iterator<Item = Option<usize>>) -> Option<usize> {
        let mut set = self.all;
        for (Intervals { starts, gears, small }, value) in self.symbols.iter().zip(values) {
            let Some(value) = value else { continue };
            let covering = &gears[small.get(value).map_or_else(|| search(starts, value), |&interval| interval.into())];
            set.iter_mut().zip(covering).for_each(|(word, other)| *word &= other);
        }
        let word = set.iter().position(|&word| word != 0)?;
        Some(word * 64 + set[word].trailing_zeros() as usize)
    }
}

fn search(starts: &[usize], value: usize) -> usize {
    starts.partition_point(|&start| start <= value) - 1
}

/// A gear as `batch=1, seq=2~16`.
pub(super) fn describe(definition: &Definition, gear: &[(usize, usize)]) -> String {
    let binding =
        |(&symbol, &range): (&usize, &(usize, usize))| format!("{}={}", definition.symbols[symbol].name, span(range));
    definition.geared.iter().zip(gear).map(binding).collect::<Vec<_>>().join(", ")
}

/// Says that no gear has these values, and which come nearest, by ratio.
pub(super) fn miss(definition: &Definition, values: &[usize]) -> String {
    let distance = |gear: &[(usize, usize)]| -> f64 {
        let ratio = |(&(least, most), &value): (&(usize, usize), &usize)| {
            ((value.clamp(least, most) as f64 + 1.0) / (value as f64 + 1.0)).ln().abs()
        };
        gear.iter().zip(values).map(ratio).sum()
    };
    let mut others = definition.gears.to_vec();
    let take_nearest = || {
        let (index, _) = others.iter().map(|gear| distance(gear)).enumerate().min_by(|a, b| a.1.total_cmp(&b.1))?;
        Some(describe(definition, others.remove(index)))
    };
    let nearest: Vec<String> = iter::from_fn(take_nearest).take(3).collect();
    let asked: Vec<_> = values.iter().map(|&value| (value, value)).collect();
    format!("no gear matches {}; the nearest are {}", describe(definition, &asked), nearest.join("; "))
}
