//! A build as `tune`, `bench` and `advise` see it, and how theirs differ from a user's.

use std::path::PathBuf;
use std::rc::Rc;

use gearsmith_core::contraction::WeightFormat;
use gearsmith_core::{DType, OnMiss, Space};

use super::{Key, Switches};
use crate::diagnostics::{Diagnostics, unknown};
use crate::ir::{Entry, Gear, Value};
use crate::options::Samples;

/// How a build for measuring differs. Every entry of one has a fallback.
#[derive(Clone, Debug, Default)]
pub struct Study {
    /// The one entry to build.
    pub only: Option<String>,
    /// For tuning: these stand in place of the bank, and each step has a kernel for every schedule that it could take.
    pub switches: Option<Switches>,
    /// Some dims, and their sizes in the gears that replace those of the entry. Ill-formed ones are left out.
    pub gears: Option<(Vec<String>, Vec<Vec<usize>>)>,
    /// For `calibrate`: it has no gears, and rounds no weight.
    pub is_calibrating: bool,
    /// Whether models take their own inputs, and no camera's bytes.
    pub without_images: bool,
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
    pub calibrated: Option<Calibrated>,
}

/// What `calibrate` needs to know of an entry.
#[derive(Clone)]
pub struct Calibrated {
    /// The key of its weights' lines, with the shape left empty.
    pub key: Key,
    /// Whether `precision_mode` narrows it; whether `quantize` does, if that is set; and `calibration`.
    pub is_lowered: bool,
    pub is_quantized: Option<bool>,
    pub folder: Option<PathBuf>,
    /// The samples that a converter's settings name, which stand in place of that folder.
    pub samples: Option<Samples>,
    pub inputs: Vec<SampledInput>,
    pub weights: Vec<Roundable>,
}

#[derive(Clone)]
pub struct SampledInput {
    pub name: String,
    pub dtype: DType,
    /// In each gear, and then in the fallback. `None` is open.
    pub shapes: Vec<Vec<Option<usize>>>,
}

/// A stored weight that only contractions read, and that could be integers.
#[derive(Clone)]
pub struct Roundable {
    pub name: String,
    /// Its position among the entry's weights.
    pub place: usize,
    pub steps: Vec<usize>,
    /// The widest first.
    pub formats: Vec<WeightFormat>,
}

impl Calibrated {
    /// Takes the options that round weights from an entry.
    pub(crate) fn take(entry: &mut Entry) -> Self {
        let gears = Vec::from_iter((0..entry.gears.len()).map(Some).chain([None]).map(|gear| entry.ranges(gear)));
        let input = |value: &Value| {
            let size = |(least, most)| (least == most).then_some(least);
            let shape = |gear: &Vec<_>| value.ty.shape.iter().flatten().map(|dim| size(dim.range(gear))).collect();
            let (name, dtype) = (value.name.clone(), value.ty.dtype.unwrap_or(entry.dtypes[0]));
            SampledInput { name, dtype, shapes: gears.iter().map(shape).collect() }
        };
        let inputs = entry.graph.inputs().iter().map(input).collect();
        let (key, options) = (super::calibration::key(entry), &mut entry.options);
        options.unset("ge.enableSparseMatrixWeight");
        let samples = options.samples.as_deref().cloned();
        let (is_lowered, is_quantized) =
            (options.weight_dtype().is_some_and(|it| it != DType::F32), options.is_quantized());
        let (is_quantized, folder) = (options.unset("quantize").map(|_| is_quantized), options.unset("calibration"));
        let origins = entry.graph.nodes.iter_mut().filter_map(|node| node.origin.as_mut());
        origins.filter(|_| is_quantized.is_some()).for_each(|origin| Rc::make_mut(origin).bits = None);
        Self { key, is_lowered, is_quantized, folder: folder.map(PathBuf::from), samples, inputs, weights: Vec::new() }
    }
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
    pub sites: Vec<StepGroup>,
    /// Its time in the bank.
    pub tuned_micros: Option<f64>,
    /// What its variants add to the library: the kernels that nothing else needs, and steps.
    pub own_kernels: Vec<String>,
    pub steps: usize,
    /// It has none unless its shapes are fixed.
    pub buffers: Vec<Buffer>,
}

/// The steps of a case that have one kernel and one shape.
#[derive(Clone)]
pub struct StepGroup {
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
        entries.iter_mut().filter(|_| self.is_calibrating).for_each(|entry| entry.gears.clear());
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
            if !is_within || entry.infer(Some(entry.gears.len() - 1), &[]).is_err() {
                entry.gears.pop();
            }
        }
        Ok(())
    }
}
