//! What `bench` finds, as `--json` prints it.

use serde::Serialize;

#[derive(Serialize)]
pub struct Report {
    pub version: u32,
    pub name: String,
    pub machine: Machine,
    pub gears: Vec<Gear>,
}

/// On all threads. A multiply-add counts as two operations.
#[derive(Serialize)]
pub struct Machine {
    pub name: String,
    pub threads: usize,
    pub peak_flops: f64,
    /// Of paired products, or 0 if this CPU has none.
    pub peak_paired_flops: f64,
    pub peak_int16_ops: f64,
    pub peak_int8_ops: f64,
    /// From the smallest data to the largest.
    pub bandwidths: Vec<Bandwidth>,
}

#[derive(Serialize)]
pub struct Bandwidth {
    pub bytes: usize,
    pub bytes_per_second: f64,
}

#[derive(Default, Serialize)]
pub struct Gear {
    pub entry: String,
    /// From 1. `None` is the fallback of an entry without gears.
    pub gear: Option<usize>,
    pub dims: String,
    pub dtype: &'static str,
    /// Of the inputs that it was timed on.
    pub shapes: String,
    pub seconds: f64,
    pub plan_seconds: f64,
    pub fallback_seconds: f64,
    pub fallback_plan_seconds: f64,
    pub tuned_seconds: Option<f64>,
    pub workspace_bytes: usize,
    /// Its tables, and the kernels that nothing else needs.
    pub code_bytes: usize,
    /// The fallback's time for a plan and a run, over its own.
    pub gain: f64,
    pub pays: bool,
    /// Predicted from the time, the units and the barrier of each step.
    pub speed_up_on_16_cores: f64,
    pub bound: Bound,
    pub suggestions: Vec<String>,
    pub nodes: Vec<NodeTiming>,
}

#[derive(Default, Serialize)]
pub struct NodeTiming {
    pub step: usize,
    pub name: String,
    pub operator: String,
    pub kernel: String,
    pub seconds: f64,
    pub one_thread_seconds: f64,
    pub flops: usize,
    /// The bits of the integers that it multiplies, or 32 for floats. Its share is of their peak.
    pub bits: usize,
    /// Whether its share is of the peak of paired products.
    pub paired: bool,
    /// Its units of work on 16 cores, and the most threads that it is worth.
    pub units: usize,
    pub most_threads: usize,
    /// All that it reads and writes; and of that, the weights and what is only copied into another layout.
    pub bytes: usize,
    pub weight_bytes: usize,
    pub copied_bytes: usize,
    pub share_of_peak: f64,
    pub share_of_bandwidth: f64,
    pub bound: Bound,
}

/// What limits a node, or most of a gear.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Bound {
    Arithmetic,
    Memory,
    Imbalance,
    Layout,
    #[default]
    Dispatch,
}

impl Bound {
    pub const ALL: [Self; 5] = [Self::Arithmetic, Self::Memory, Self::Imbalance, Self::Layout, Self::Dispatch];

    pub fn name(self) -> &'static str {
        ["arithmetic", "memory", "imbalance", "layout", "dispatch"][self as usize]
    }
}

impl Machine {
    /// That of a node's arithmetic.
    pub fn peak(&self, node: &NodeTiming) -> f64 {
        match node.bits {
            _ if node.paired => self.peak_paired_flops,
            8 => self.peak_int8_ops,
            16 => self.peak_int16_ops,
            _ => self.peak_flops,
        }
    }

    /// For data of this size, as measured at the next smaller one.
    pub fn bandwidth(&self, bytes: usize) -> f64 {
        self.bandwidths.iter().rfind(|step| step.bytes <= bytes).unwrap_or(&self.bandwidths[0]).bytes_per_second
    }
}

impl Gear {
    pub fn title(&self) -> String {
        format!("{} ({}, {})", self.entry, self.dims, self.dtype)
    }

    pub fn slowest_first(&self) -> Vec<&NodeTiming> {
        let mut nodes = Vec::from_iter(&self.nodes);
        nodes.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        nodes
    }

    /// The mean over its nodes, each weighted by its time.
    pub fn mean(&self, of: impl Fn(&NodeTiming) -> f64) -> f64 {
        let total = self.nodes.iter().map(|node| node.seconds).sum::<f64>().max(f64::MIN_POSITIVE);
        self.nodes.iter().fold(0.0, |sum, node| sum + of(node) * node.seconds) / total
    }

    /// The share of its time that goes to nodes with this bound.
    pub fn share(&self, bound: Bound) -> f64 {
        self.mean(|node| f64::from(node.bound == bound))
    }
}
