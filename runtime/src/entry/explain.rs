//! What an entry was compiled to, as text.

use std::fmt::Write;

use super::{Entry, gears};
use crate::definition::Step;
use crate::kernel::Kernel;

impl Entry {
    /// For each key of the CPU, the kernel of every step, with what is constant in it and with its tiling.
    ///
    /// Unlike `gearsmith explain` it knows the gears of a `#[kernel]`, and what a tiling function gave. It suits a
    /// snapshot test, and its wording may change between releases.
    pub fn explain(&self) -> String {
        let (definition, mut text) = (self.definition, format!("{}\n", self.name().escape_debug()));
        for variants in definition.variants.chunk_by(|a, b| a.key.gear() == b.key.gear()) {
            let _ = match variants[0].key.gear() {
                Some(gear) => {
                    writeln!(text, "  gear {gear}: {}", gears::describe(definition, definition.gears[gear - 1]))
                }
                None => writeln!(text, "  fallback"),
            };
            for variant in variants {
                let steps: Vec<String> = variant.steps.iter().map(describe).collect();
                let _ = writeln!(text, "    key {:>7}  {}", variant.key.value(), steps.join("; then "));
            }
        }
        text
    }
}

fn describe(step: &Step) -> String {
    let instance = |&Kernel { symbol, axis, .. }: &Kernel| match axis {
        Some(axis) => format!("{symbol} with axis={axis} constant"),
        None => symbol.into(),
    };
    let listed =
        |fields: &[(&str, u64)]| fields.iter().map(|(name, value)| format!(" {name}={value}")).collect::<String>();
    match *step {
        Step::Exact(_, kernel, tiling) => format!("{},{}", instance(kernel), listed(&tiling.fields())),
        Step::Open(_, kernels) => kernels.iter().map(|kernel| instance(kernel)).collect::<Vec<_>>().join(" or "),
        Step::Tile(kernel) | Step::OnHost(_, kernel) => match (kernel.describe_tiling)() {
            Some(tiling) => format!("{}, {tiling}", kernel.symbol),
            None => kernel.symbol.into(),
        },
        Step::Contract(_, Some(blocking), _) | Step::AllReduce(_, Some(blocking)) => {
            format!("{},{}", blocking.path, listed(&blocking.fields()))
        }
        Step::Contract(_, None, _) | Step::AllReduce(_, None) => "contraction".into(),
        Step::Move(_) => "move".into(),
        Step::Cuda(..) | Step::OnGpu(..) => unreachable!("these variants are the CPU's"),
    }
}
