//! The cases that peers are timed on, and the targets for them.

use bench_kernels::cases::{add_layer_norm, geglu, group_norm_silu, layer_norm, rms_norm, softmax};
use fused::softcap_rms;
use gearsmith::{Attribute, DType, Entry};

use crate::Options;
use crate::peer::Library;

pub struct Group {
    pub name: &'static str,
    pub cases: Vec<Case>,
    pub peers: &'static [Library],
    /// The dtypes that have targets.
    pub judged: &'static [DType],
    /// The least speed-up over the fastest peer: as a geometric mean, and on each case.
    pub mean: Option<f64>,
    pub each: Option<f64>,
    /// The most that a case may take in f32 on one thread, in copies of its input.
    pub copies: &'static [(&'static str, f64)],
    /// The least share of the FMA peak that a case reaches.
    pub of_peak: &'static [(&'static str, f64)],
}

/// One call.
pub struct Case {
    pub name: String,
    pub entry: &'static Entry,
    /// Those of the inputs, then of the weights.
    pub shapes: Vec<Vec<usize>>,
    pub attributes: Vec<Attribute>,
    /// What the peers know the operator by, and what they pass it.
    pub operator: &'static str,
    pub parameters: serde_json::Value,
    /// The multiply-adds of a contraction as it is defined; else 0.
    pub products: usize,
}

/// The groups, each with the cases that the filter leaves.
pub fn selected(options: &Options) -> Vec<Group> {
    let mut groups: Vec<_> = [rows(), norms(), fused()].into_iter().chain(crate::contractions::groups()).collect();
    for Group { name, cases, .. } in &mut groups {
        cases.retain(|case| options.selects(name, &case.name));
    }
    groups.retain(|group| !group.cases.is_empty());
    groups
}

fn rows() -> Group {
    Group {
        name: "rows",
        cases: [&geglu::ENTRY, &softmax::ENTRY].into_iter().flat_map(Case::per_gear).collect(),
        peers: Library::ALL,
        judged: &[DType::F32, DType::BF16],
        mean: Some(3.0),
        each: Some(1.1),
        of_peak: &[],
        copies: &[("geglu 4096×2560", 1.1), ("softmax 4096×10", 7.0)],
    }
}

fn norms() -> Group {
    let entries = [&layer_norm::ENTRY, &rms_norm::ENTRY, &add_layer_norm::ENTRY, &group_norm_silu::ENTRY];
    Group {
        name: "norms",
        cases: entries.into_iter().flat_map(Case::per_gear).collect(),
        peers: Library::ALL,
        judged: &[DType::F32],
        mean: Some(1.8),
        each: Some(1.0),
        of_peak: &[],
        copies: &[],
    }
}

fn fused() -> Group {
    let (cap, epsilon) = (Attribute::Float(30.0), Attribute::Float(1e-6));
    Group {
        name: "fused",
        cases: vec![Case { attributes: vec![cap, epsilon], ..Case::new(&softcap_rms::ENTRY, &[128, 2304]) }],
        peers: &[Library::TorchCompile],
        judged: &[DType::F32],
        mean: None,
        each: Some(2.0),
        of_peak: &[],
        copies: &[],
    }
}

impl Case {
    /// `gamma` and `beta` are as long as dim 1, and every other input has this shape.
    pub fn new(entry: &'static Entry, shape: &[usize]) -> Self {
        let shape_of = |input| if matches!(input, "gamma" | "beta") { vec![shape[1]] } else { shape.to_vec() };
        let (operator, dims) = (entry.name(), shape.iter().map(usize::to_string).collect::<Vec<_>>());
        let (name, shapes) = (format!("{operator} {}", dims.join("×")), entry.inputs().map(shape_of).collect());
        Self { name, entry, shapes, attributes: Vec::new(), operator, parameters: serde_json::json!({}), products: 0 }
    }

    /// A case for each gear of an entry whose gears bind every dim of its first input.
    pub fn per_gear(entry: &'static Entry) -> impl Iterator<Item = Self> {
        let dim = |binding: &str| binding.split_once('=').and_then(|(_, size)| size.parse().ok());
        entry.gears().map(move |gear| {
            let shape: Option<Vec<usize>> = gear.split(", ").map(dim).collect();
            Self::new(entry, &shape.expect("the benchmarks have only exact gears"))
        })
    }
}
