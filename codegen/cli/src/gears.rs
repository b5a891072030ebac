//! `gearsmith gears`: lists the gears that a config or flags describe.

use std::io::{self, Write};

use clap::{ArgGroup, Args};
use gearsmith_codegen::ascend::{Listing, list_gears};
use serde_json::Value;

use crate::console;
use crate::flags::{AscendFlags, Unused, read_source};

/// List the gears that a config file or Ascend's flags describe
#[derive(Args)]
#[command(
    group = ArgGroup::new("shapes").args(AscendFlags::shape_ids()).required(true).multiple(true),
    override_usage = "gearsmith gears (--config FILE | --input_shape VALUE [FLAGS]) [--strict] [--json]",
    after_help = "Flags may be spelt with - or _. Every option in docs/options.md is a flag too.",
    mut_arg("model", |model| model.hide(true)),
)]
pub struct Gears {
    #[command(flatten)]
    flags: AscendFlags,

    #[command(flatten)]
    _unused: Unused,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Gears {
    pub fn run(self) -> anyhow::Result<()> {
        let listing = list_gears(&self.flags.load()?, &|path| read_source(path).map_err(|error| format!("{error:#}")))?;
        console::warn(&listing.diagnostics);
        console::print_with(|out| if self.json { write_json(&listing, out) } else { write_text(&listing, out) })
    }
}

fn write_text(listing: &Listing, out: &mut impl Write) -> io::Result<()> {
    let width = listing.gears().len().to_string().len();
    for (gear, number) in listing.gears().zip(1..) {
        let inputs: Vec<String> = gear.map(|(name, sizes)| format!("{name} {sizes:?}")).collect();
        writeln!(out, "gear {number:width$}: {}", inputs.join("  "))?;
    }
    if listing.gears().len() == 0 {
        writeln!(out, "no gears; the fallback takes these ranges:")?;
        for (name, dims) in listing.ranges() {
            writeln!(out, "{name} [{}]", dims.into_iter().map(range).collect::<Vec<_>>().join(", "))?;
        }
    }
    Ok(())
}

fn range(bounds: (usize, Option<usize>)) -> String {
    match bounds {
        (min, Some(max)) if min == max => min.to_string(),
        (min, Some(max)) => format!("{min}~{max}"),
        (min, None) => format!("{min}~"),
    }
}

/// One gear a line, so that people can read it too.
fn write_json(listing: &Listing, out: &mut impl Write) -> io::Result<()> {
    if listing.gears().len() == 0 {
        let ranges: Value = listing.ranges().map(|(name, dims)| (name, serde_json::json!(dims))).collect();
        return writeln!(out, "{{\"ranges\": {ranges}}}");
    }
    write!(out, "{{\"gears\": [")?;
    for (index, gear) in listing.gears().enumerate() {
        write!(out, "{}\n  {}", if index == 0 { "" } else { "," }, gear.collect::<Value>())?;
    }
    writeln!(out, "\n]}}")
}
