//! From a graph to its variants: for each gear, dtype, choice and alignment, a step per node.

mod bounds;
mod contraction;
mod cuda;
mod formula;
mod loosen;
mod passes;
mod pool;
mod steps;
mod survey;
mod tuned;
mod weights;

use std::collections::HashSet;

use gearsmith_core::{Alignment, DType, TilingKey};

pub(crate) use self::contraction::Runner;
pub(crate) use self::formula::{Access, Formula, Wire};
pub(crate) use self::passes::{Keep, Origin, Pass, Passes, Section, Target, reduction};
pub(crate) use self::pool::{Constants, CudaKernel, Kernel, Named, Pool, Shared, Tiler, Wiring};
use self::steps::{Case, Steps};
pub(crate) use self::survey::survey;
use self::tuned::Tuned;
#[cfg(feature = "driver")]
pub(crate) use self::weights::Stored;
pub(crate) use self::weights::{EntryWeights, Supply};
use crate::Backend;
use crate::bank::Lookup;
use crate::diagnostics::{Diagnostics, Severity};
use crate::graph::{Choice, Entry, arrange, infer};
use crate::options::ISAS;
use crate::source::Place;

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
    OnGpu(&'static str),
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

/// `None` comes with an error.
pub(crate) fn lower(entries: Vec<Entry>, goal: &Goal<'_>, diagnostics: &mut Diagnostics) -> Option<Lowered> {
    let mut lowered = Lowered { pool: Pool::default(), entries: Vec::new() };
    goal.backends.iter().for_each(|&backend| note_host_nodes(&entries, backend, diagnostics));
    for entry in entries.into_iter().map(arrange) {
        lowered.pool.weights.add(&entry);
        let backends = goal.backends.iter().copied();
        match backends.map(|backend| variants(&entry, &mut lowered.pool, backend, goal)).collect::<Result<Vec<_>, _>>()
        {
            Ok(variants) => lowered.entries.push((entry, variants.into_iter().flatten().collect())),
            Err(Refusal { place, message, help }) => {
                diagnostics.error(&place, message).help(help);
                return None;
            }
        }
    }
    Some(lowered)
}

/// Once for each kernel.
fn note_host_nodes(entries: &[Entry], backend: Backend, diagnostics: &mut Diagnostics) {
    let (nodes, mut noted) = (entries.iter().flat_map(|entry| &entry.nodes), HashSet::new());
    for node in nodes.filter(|node| node.is_on_host(backend) && noted.insert(&node.operator.name.value)) {
        let message = format!("{} is in the tile form, so in a call on a GPU it runs on the host", node.describe());
        diagnostics.report(Severity::Note, &node.place, message).help("`explain` shows what is copied for it");
    }
}

/// A limit that an entry is over.
struct Refusal {
    place: Place,
    message: String,
    help: &'static str,
}

fn variants(entry: &Entry, pool: &mut Pool, backend: Backend, goal: &Goal<'_>) -> Result<Vec<Variant>, Refusal> {
    const MOST_STEPS: usize = gearsmith_core::limits::STEPS;
    let (choices, max_kernels) = (entry.choices(), goal.max_kernels);
    let gears: Vec<Option<usize>> =
        (0..entry.gears.len()).map(Some).chain(entry.has_fallback().then_some(None)).collect();
    let count = (gears.len() * entry.dtypes.len() * 2 * entry.nodes.len()) << choices.len();
    if count > MOST_STEPS {
        let message = format!("the variants of this entry have {count} steps, over the limit of {MOST_STEPS}");
        return Err(Refusal { place: entry.name.place.clone(), message, help: "use fewer gears or dtypes" });
    }

    let shapes = |gear, choice: usize| {
        let is_absent = |(bit, each): (usize, &Choice)| {
            if let Choice::Present(input) = *each { (choice >> bit & 1 == 0).then_some(input) } else { None }
        };
        let absent: Vec<usize> = choices.iter().enumerate().filter_map(is_absent).collect();
        let refusal = |(node, message): (usize, String)| Refusal {
            place: entry.nodes[node].place.clone(),
            message,
            help: "this is so when optional inputs are left out",
        };
        infer(entry, &entry.ranges(gear), &absent).map_err(refusal)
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
                    variants.push(steps.variant(&Case {
                        backend,
                        gear,
                        dtype,
                        choice,
                        alignment,
                        inferred,
                        ranges: &ranges,
                    }));
                }
            }
        }
        if steps.pool.kernel_count() > max_kernels {
            let message = format!("with this entry, the spec is over the limit of {max_kernels} distinct kernels");
            return Err(Refusal {
                place: entry.name.place.clone(),
                message,
                help: "set `max_kernels` under `[options]` to raise it",
            });
        }
    }
    Ok(variants)
}
