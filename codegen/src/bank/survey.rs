//! A build as `tune`, `bench` and `advise` see it, and how theirs differ from a user's.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use gearsmith_core::{DType, OnMiss, Space};

use super::{Key, Kind, Switches};
use crate::ascend::Extent;
use crate::diagnostics::Diagnostics;
use crate::graph::{Entry, Gear, Memory, infer};
use crate::library::unknown;
use crate::lower::{Lowered, Pool, Step, Variant};

/// How a build for measuring differs. Every entry of one has a fallback.
#[derive(Clone, Debug, Default)]
pub struct Study {
    /// The one entry to build.
    pub only: Option<String>,
    /// For tuning: these stand in place of the bank, and each step has a kernel for every schedule that it could take.
    pub switches: Option<Switches>,
    /// Some dims, and their sizes in the gears that replace those of the entry. Ill-formed ones are left out.
    pub gears: Option<(Vec<String>, Vec<Vec<usize>>)>,
}

pub struct Survey {
    pub name: String,
    pub subjects: Vec<Subject>,
    /// The files of operator tuning and of subgraph tuning, and whether `aoe_mode` asks for each.
    pub banks: [PathBuf; 2],
    pub searches: [bool; 2],
}

/// An entry.
pub struct Subject {
    pub name: String,
    /// What the bank knows it by, and what changes whenever tuning changes its graph.
    pub key: Key,
    pub arranged: Key,
    pub is_deterministic: bool,
    pub symbols: Vec<String>,
    /// The symbols of each input.
    pub inputs: Vec<Vec<usize>>,
    /// The name and the operator of each step.
    pub nodes: Vec<(String, String)>,
    pub cases: Vec<Case>,
}

/// A gear in one dtype, with every optional input and the attributes of the spec.
pub struct Case {
    /// `None` is the fallback of an entry without gears.
    pub gear: Option<usize>,
    pub title: String,
    /// The least size of each dim that it binds.
    pub sizes: Vec<usize>,
    pub dtype: DType,
    pub key: Key,
    pub sites: Vec<Site>,
    /// Its time in the bank.
    pub tuned_micros: Option<f64>,
    /// What its variants add to the library: the kernels that nothing else needs, and steps.
    pub own_kernels: Vec<String>,
    pub steps: usize,
    /// If its shapes are fixed.
    pub buffers: Vec<Buffer>,
}

/// The steps of a case that have one kernel and one shape.
#[derive(Clone)]
pub struct Site {
    pub key: Key,
    pub name: String,
    pub steps: Vec<usize>,
    pub space: Space,
}

/// An intermediate in the workspace.
pub struct Buffer {
    pub name: String,
    pub offset: usize,
    pub bytes: usize,
    /// The step that writes it, and the last that reads it.
    pub steps: (usize, usize),
}

impl Study {
    pub(crate) fn apply(&self, entries: &mut Vec<Entry>) -> Result<(), Diagnostics> {
        if let Some(name) = &self.only {
            if entries.iter().all(|entry| entry.name.value != *name) {
                return Err(unknown("entry", name, entries.iter().map(|entry| &*entry.name.value)));
            }
            entries.retain(|entry| entry.name.value == *name);
        }
        entries.iter_mut().for_each(|entry| entry.on_miss = OnMiss::Fallback);
        let Some((dims, gears)) = &self.gears else { return Ok(()) };
        let [entry] = &mut entries[..] else {
            return Err(Diagnostics::of("the spec has several entries; choose one with `--op`"));
        };
        let names = || entry.symbols.iter().map(|symbol| &*symbol.name);
        let symbol = |dim: &String| names().position(|name| name == dim).ok_or_else(|| unknown("dim", dim, names()));
        entry.geared = dims.iter().map(symbol).collect::<Result<_, _>>()?;
        entry.gears.clear();
        for sizes in gears {
            let is_within = |(&symbol, size): (&usize, &usize)| {
                (entry.symbols[symbol].bounds.0..=entry.symbols[symbol].bounds.1).contains(size)
            };
            let is_within = entry.geared.iter().zip(sizes).all(is_within);
            entry.gears.push(Gear {
                ranges: sizes.iter().map(|&size| (size, size)).collect(),
                place: entry.name.place.clone(),
            });
            if !is_within || infer(entry, &entry.ranges(Some(entry.gears.len() - 1)), &[]).is_err() {
                entry.gears.pop();
            }
        }
        Ok(())
    }
}

/// `keys` are those of the entries before tuning changed them.
pub(crate) fn survey(Lowered { pool, entries }: &Lowered, keys: &HashMap<String, Key>) -> Vec<Subject> {
    let mut users = HashMap::<usize, BTreeSet<(usize, Option<usize>)>>::new();
    for (index, (_, variants)) in entries.iter().enumerate() {
        for (variant, kernel) in
            variants.iter().flat_map(|variant| kernels(variant).map(move |kernel| (variant, kernel)))
        {
            users.entry(kernel).or_default().insert((index, variant.gear));
        }
    }
    let subject = |(entry, variants): &(Entry, Vec<Variant>)| {
        let symbols = |dims: &Option<Vec<Extent>>| {
            dims.iter()
                .flatten()
                .filter_map(|dim| if let Extent::Symbol(index) = *dim { Some(index) } else { None })
                .collect()
        };
        let nodes = entry.nodes.iter().enumerate().map(|(index, node)| {
            (
                node.labels().first().map_or_else(|| format!("node {index}"), |label| label.name.clone()),
                node.operator.name.value.clone(),
            )
        });
        let groups = variants.chunk_by(|a, b| (a.gear, a.dtype) == (b.gear, b.dtype));
        let groups = groups.filter(|group| group[0].gear.is_some() || entry.gears.is_empty());
        Subject {
            name: entry.name.value.clone(),
            key: keys[&entry.name.value].clone(),
            arranged: Key::new(Kind::Graph, &super::structure(entry), String::new()),
            is_deterministic: entry.options.deterministic(),
            symbols: entry.symbols.iter().map(|symbol| symbol.name.clone()).collect(),
            inputs: entry.values[..entry.inputs].iter().map(|value| symbols(&value.dims)).collect(),
            nodes: nodes.collect(),
            cases: groups.filter_map(|group| case(pool, entry, group, &|kernel| users[&kernel].len() == 1)).collect(),
        }
    };
    entries.iter().map(subject).collect()
}

fn kernels(variant: &Variant) -> impl Iterator<Item = usize> {
    variant
        .steps
        .iter()
        .flat_map(|step| match step {
            Step::Exact { kernel, .. } | Step::Tile { kernel } => std::slice::from_ref(kernel),
            Step::Open { kernels, .. } => kernels,
            _ => &[],
        })
        .copied()
}

fn case(pool: &Pool, entry: &Entry, variants: &[Variant], is_own: &dyn Fn(usize) -> bool) -> Option<Case> {
    let (variant, tuned) = variants.iter().find_map(|variant| Some((variant, variant.tuned.as_ref()?)))?;
    let own: BTreeSet<usize> = variants.iter().flat_map(kernels).filter(|&kernel| is_own(kernel)).collect();
    let memory = infer(entry, &entry.ranges(variant.gear), &[])
        .ok()
        .and_then(|shapes| Memory::of(entry, &shapes, variant.backend));
    let buffers = memory.iter().filter(|_| variant.dtype == entry.dtypes[0]).flat_map(|memory| {
        entry.values.iter().enumerate().filter(|(index, _)| memory.bytes[*index] > 0).filter_map(|(index, value)| {
            let (offset, steps) = (memory.placement.offsets[index], memory.lifetimes.steps(index)?);
            Some(Buffer { name: value.name.clone(), offset, bytes: memory.bytes[index], steps })
        })
    });
    let lists: std::collections::HashSet<&[Step]> = variants.iter().map(|variant| &variant.steps[..]).collect();
    Some(Case {
        gear: variant.gear,
        title: variant.gear.map_or("fallback".into(), |gear| entry.describe_gear(gear)),
        sizes: variant.gear.iter().flat_map(|&gear| &entry.gears[gear].ranges).map(|range| range.0).collect(),
        dtype: variant.dtype,
        key: tuned.key.clone(),
        sites: tuned.sites.clone(),
        tuned_micros: tuned.micros,
        own_kernels: own.into_iter().map(|kernel| pool.kernels[kernel].name.clone()).collect(),
        steps: lists.len() * entry.nodes.len(),
        buffers: buffers.collect(),
    })
}
