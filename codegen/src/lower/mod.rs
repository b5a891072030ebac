//! From a graph to its variants: for each gear, dtype, choice and alignment, a step per node.

mod bounds;
mod contraction;
mod cuda;
mod cut;
mod formula;
mod loosen;
mod passes;
mod pool;
mod score;
pub(crate) mod state;
mod steps;
mod survey;
mod tuned;
mod weights;

use std::collections::HashSet;

use gearsmith_core::{Alignment, DType, GpuFusion, TilingKey};

pub(crate) use self::contraction::Runner;
pub(crate) use self::formula::{Access, Formula, Wire};
pub(crate) use self::passes::{Keep, Origin, Pass, Passes, Section, Target, reduction};
pub(crate) use self::pool::{Constants, CudaKernel, Kernel, Named, Pool, Shared, Tiler, Wiring};
pub(crate) use self::score::Score;
use self::steps::{Case, Steps};
pub(crate) use self::survey::survey;
use self::tuned::Tuned;
#[cfg(feature = "driver")]
pub(crate) use self::weights::Stored;
pub(crate) use self::weights::{EntryWeights, Supply};
use crate::Backend;
use crate::bank::Lookup;
use crate::diagnostics::{Diagnostics, Severity};
use crate::ir::{Choice, Entry, Fault, Node};
use crate::options::ISAS;

/// The one list that dispatch tables, symbols, `explain` and snapshots are made from.
pub(crate) struct Lowered {
    pub pool: Pool,
    /// Per entry, its variants: by back end, then gear (the fallback last), then dtype, then choice, then alignment.
    pub entries: Vec<(Entry, Vec<Variant>)>,
}

pub(crate) struct Variant {
    pub backend: Backend,
    pub key: TilingKey,
    pub gear: Option<usize>,
    pub dtype: DType,
    /// A bit for each of the entry's choices.
    pub choice: usize,
    pub steps: Vec<Step>,
    pub tuned: Option<Tuned>,
}

/// The numbers are positions in the [`Pool`].
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    Exact {
        wiring: usize,
        kernel: usize,
        tiling: usize,
    },
    Open {
        wiring: usize,
        kernels: Vec<usize>,
    },
    Tile {
        kernel: usize,
    },
    Cuda {
        wiring: usize,
        kernels: Vec<usize>,
        tiling: Option<usize>,
    },
    /// The next `maps` steps are its epilogue.
    Contract {
        runner: Runner,
        blocking: Option<usize>,
        maps: usize,
    },
    AllReduce {
        runner: Runner,
        blocking: Option<usize>,
    },
    Move,
    /// A contraction or a move, and what runs it.
    OnGpu(&'static str, GpuFusion),
    /// A tile function in a variant for a GPU.
    OnHost {
        kernel: usize,
    },
}

impl Lowered {
    /// The instruction sets that any entry asks for. Entries share their kernels.
    pub fn isas(&self) -> impl Iterator<Item = &'static str> {
        ISAS.into_iter().filter(|isa| self.entries.iter().any(|(entry, _)| entry.options.has_isa(isa)))
    }

    /// The features of the runtime that skip what nothing here reaches.
    #[cfg(feature = "driver")]
    pub fn unreached(&self) -> impl Iterator<Item = String> {
        let mut steps = self.entries.iter().flat_map(|(_, variants)| variants).flat_map(|variant| &variant.steps);
        let contracts = steps.any(|step| matches!(step, Step::Contract { .. } | Step::AllReduce { .. }));
        let isas = ISAS.into_iter().filter(|&isa| !self.isas().any(|own| own == isa));
        isas.chain((!contracts).then_some("contractions")).map(|part| format!("without-{}", part.to_lowercase()))
    }
}

/// What to lower for.
pub(crate) struct Goal<'a> {
    /// The library's name, with which its CUDA symbols begin.
    pub name: &'a str,
    pub backends: &'a [Backend],
    pub max_kernels: usize,
    /// `None` spares the work of finding keys.
    pub bank: Option<&'a Lookup>,
    /// Whether each step that can be tuned is to have a kernel for every schedule that it could take.
    pub is_searching: bool,
}

/// It fails at the first limit that an entry is over. `notes` gains what else there is to say.
pub(crate) fn lower(entries: Vec<Entry>, goal: &Goal<'_>, notes: &mut Diagnostics) -> Result<Lowered, Diagnostics> {
    let mut lowered = Lowered { pool: Pool::default(), entries: Vec::new() };
    goal.backends.iter().for_each(|&backend| note_host_nodes(&entries, backend, notes));
    for entry in entries {
        lowered.pool.weights.add(&entry);
        let variants = goal.backends.iter().map(|&backend| variants(&entry, &mut lowered.pool, backend, goal));
        let variants = variants.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
        lowered.entries.push((entry, variants));
    }
    Ok(lowered)
}

/// Notes which operators run on the host in a call on a GPU, once for each.
fn note_host_nodes(entries: &[Entry], backend: Backend, diagnostics: &mut Diagnostics) {
    let (nodes, mut noted) = (entries.iter().flat_map(|entry| &entry.graph.nodes), HashSet::new());
    let kind = |node: &Node| node.labels().first().map_or(&node.kind, |label| &label.kind).clone();
    for node in nodes.filter(|node| node.is_on_host(backend) && noted.insert(kind(node))) {
        let cause = if node.op.tile().is_some() { "is in the tile form" } else { "has no CUDA kernel" };
        let message = format!("{node} {cause}, so in a call on a GPU it runs on the host");
        diagnostics.report(Severity::Note, &node.place, message).help("`explain` shows what is copied for it");
    }
}

fn variants(entry: &Entry, pool: &mut Pool, backend: Backend, goal: &Goal<'_>) -> Result<Vec<Variant>, Diagnostics> {
    const MOST_STEPS: usize = gearsmith_core::limits::STEPS;
    let (choices, max_kernels) = (entry.choices(), goal.max_kernels);
    let gears: Vec<Option<usize>> =
        (0..entry.gears.len()).map(Some).chain(entry.has_fallback().then_some(None)).collect();
    let count = (gears.len() * entry.dtypes.len() * 2 * entry.graph.nodes.len()) << choices.len();
    if count > MOST_STEPS {
        let message = format!("the variants of this entry have {count} steps, over the limit of {MOST_STEPS}");
        return Err(Diagnostics::at(&entry.name.place, message).help("use fewer gears or dtypes"));
    }

    let shapes = |gear, choice: usize| {
        let is_absent = |(bit, each): (usize, &Choice)| {
            if let Choice::Present(input) = *each { (choice >> bit & 1 == 0).then_some(input) } else { None }
        };
        let absent: Vec<_> = choices.iter().enumerate().filter_map(is_absent).collect();
        let refusal = |Fault { node, cause }| {
            Diagnostics::at(&entry.graph.nodes[node].place, cause).help("this is so when optional inputs are left out")
        };
        entry.infer(gear, &absent).map_err(refusal)
    };
    let for_each_choice =
        |gear| (0..1 << choices.len()).map(|choice| shapes(gear, choice)).collect::<Result<Vec<_>, _>>();
    let mut steps = Steps::new(entry, pool, goal, backend, &for_each_choice(None)?)?;

    let mut variants = Vec::new();
    for gear in gears {
        let (inferred, ranges) = (for_each_choice(gear)?, entry.ranges(gear));
        for &dtype in &entry.dtypes {
            for (choice, inferred) in inferred.iter().enumerate() {
                for alignment in Alignment::BOTH {
                    let case = Case { backend, gear, dtype, choice, alignment, inferred, ranges: &ranges };
                    variants.push(steps.variant(&case));
                }
            }
        }
        if steps.pool.kernel_count() > max_kernels {
            let message = format!("with this entry, the spec is over the limit of {max_kernels} distinct kernels");
            let help = "set `max_kernels` under `[options]` to raise it";
            return Err(Diagnostics::at(&entry.name.place, message).help(help));
        }
    }
    Ok(variants)
}
