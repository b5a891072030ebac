//! Describes a build to the commands that measure it.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use gearsmith_core::contraction::Bits;

use super::{Lowered, Pool, Step, Variant};
use crate::bank::{self, Buffer, Calibrated, Case, Key, Kind, Roundable, Subject, Tuning};
use crate::ir::{Entry, Expr, Value, Weight, precision};
use crate::passes::Memory;

/// `folder` is where the spec's paths start.
pub(crate) fn survey(
    Lowered { pool, entries }: &Lowered,
    Tuning { keys, calibrated, .. }: &Tuning,
    folder: &Path,
) -> Vec<Subject> {
    let mut users = HashMap::<usize, BTreeSet<(usize, Option<usize>)>>::new();
    for (index, (_, variants)) in entries.iter().enumerate() {
        for (variant, kernel) in
            variants.iter().flat_map(|variant| kernels(variant).map(move |kernel| (variant, kernel)))
        {
            users.entry(kernel).or_default().insert((index, variant.gear));
        }
    }
    let subject = |(entry, variants): &(Entry, Vec<Variant>)| {
        let symbols = |input: &Value| input.ty.shape.iter().flatten().filter_map(Expr::as_symbol).collect();
        let nodes = entry.graph.nodes.iter().enumerate().map(|(index, node)| {
            (
                node.labels().first().map_or_else(|| format!("node {index}"), |label| label.name.clone()),
                node.kind.clone(),
            )
        });
        let groups = variants.chunk_by(|a, b| (a.gear, a.dtype) == (b.gear, b.dtype));
        let groups = groups.filter(|group| group[0].gear.is_some() || entry.gears.is_empty());
        Subject {
            name: entry.name.value.clone(),
            key: keys[&entry.name.value].clone(),
            arranged: Key::new(Kind::Graph, &bank::structure(entry), String::new()),
            is_deterministic: entry.options.deterministic(),
            symbols: entry.symbols.iter().map(|symbol| symbol.name.clone()).collect(),
            inputs: entry.graph.inputs().iter().map(symbols).collect(),
            nodes: nodes.collect(),
            calibrated: calibrated.get(&entry.name.value).cloned().map(|own| Calibrated {
                folder: own.folder.map(|own| folder.join(own)),
                samples: own.samples.map(|mut own| {
                    own.inputs.iter_mut().for_each(|(_, path)| *path = folder.join(&path));
                    own
                }),
                weights: roundable(entry),
                ..own
            }),
            cases: groups.filter_map(|group| case(pool, entry, group, &|kernel| users[&kernel].len() == 1)).collect(),
        }
    };
    entries.iter().map(subject).collect()
}

fn roundable(Entry { graph, options, .. }: &Entry) -> Vec<Roundable> {
    let (readers, first) = (graph.readers(), graph.inputs + graph.outputs);
    let of = |(place, (value, weight)): (usize, (&Value, &Weight))| {
        let (data, node) = (weight.data.as_ref()?, &graph.nodes[value.packed_for()?]);
        let is_alone = graph.weights().filter(|(other, _)| other.name == value.name).count() == 1;
        let is_free = is_alone
            && !options.is_too_small(&data.shape)
            && value.format().is_none()
            && !options.keeps_precision(node.labels(), &node.kind);
        let reader = node.op.contraction().filter(|_| is_free && !node.over_ranks && data.can_be_rounded())?;
        let formats = [Bits::Sixteen, Bits::Eight].map(|bits| {
            precision::format(&reader, &data.shape, bits, options.group_size(), options.quantizes_first_layer())
        });
        let (formats, steps) =
            (Vec::from_iter(formats.into_iter().flatten()), readers[first + place].iter().map(|it| it.0).collect());
        (!formats.is_empty()).then(|| Roundable { name: value.name.clone(), place, steps, formats })
    };
    graph.weights().enumerate().filter_map(of).collect()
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
    let memory = Memory::of(entry, variant.gear, variant.backend);
    let buffers = memory.iter().filter(|_| variant.dtype == entry.dtypes[0]).flat_map(|memory| {
        entry.graph.values.iter().enumerate().filter(|(index, _)| memory.bytes[*index] > 0).filter_map(
            |(index, value)| {
                let (offset, steps) = (memory.arena.offsets[index], memory.lifetimes.steps(index)?);
                Some(Buffer { name: value.name.clone(), offset, bytes: memory.bytes[index], steps })
            },
        )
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
        steps: lists.len() * entry.graph.nodes.len(),
        buffers: buffers.collect(),
    })
}
