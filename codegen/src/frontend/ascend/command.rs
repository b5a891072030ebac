//! What the command line asks of this module.

use super::config::{Arguments, Config};
use super::shapes::Shapes;
use crate::diagnostics::Diagnostics;
use crate::ir::Expr;
use crate::options::{self, Fate, Options};

/// A key of the option table, as a flag.
pub struct Flag {
    /// The key, then its aliases.
    pub names: &'static [&'static str],
    pub help: &'static str,
    /// Whether it belongs to the gear notation.
    pub describes_shapes: bool,
}

/// The shapes that some [`Arguments`] describe.
pub struct Listing {
    shapes: Shapes,
    /// Warnings and notes.
    pub diagnostics: Diagnostics,
}

/// A flag for every key of the option table.
pub fn flags() -> impl Iterator<Item = Flag> {
    options::entries().map(|entry| Flag {
        names: entry.names,
        help: entry.meaning,
        describes_shapes: entry.fate == Fate::Shapes,
    })
}

/// Reads the shapes and checks the options.
pub fn list_gears(arguments: &Arguments) -> Result<Listing, Diagnostics> {
    let mut diagnostics = Diagnostics::default();
    let config = Config::for_listing().with(arguments, &mut diagnostics);
    // What an unreadable line was meant to set would otherwise be reported a second time, as missing.
    let unreadable = diagnostics.has_errors();
    let notation = config.apply(&mut Options::default(), &mut diagnostics);
    if unreadable && !notation.has_inputs() {
        return Err(diagnostics);
    }
    match notation.read(arguments.strict, &mut diagnostics) {
        Some(shapes) if !diagnostics.has_errors() => Ok(Listing { shapes, diagnostics }),
        _ => Err(diagnostics),
    }
}

impl Listing {
    /// For each gear, every input's name and shape. There are none if the inputs have ranges.
    pub fn gears(&self) -> impl ExactSizeIterator<Item = impl Iterator<Item = (&str, Vec<usize>)>> {
        let Shapes { inputs, gears, .. } = &self.shapes;
        gears.iter().map(|gear| inputs.iter().map(|input| (input.name.value.as_str(), input.sizes(gear).collect())))
    }

    /// Every input's name, and the least and the greatest size of each of its dims.
    pub fn ranges(&self) -> impl Iterator<Item = (&str, Vec<(usize, Option<usize>)>)> {
        let Shapes { inputs, symbols, .. } = &self.shapes;
        let ranges: Vec<_> = symbols.iter().map(|symbol| symbol.bounds).collect();
        let bounds = move |dim: &Expr| match dim.range(&ranges) {
            (least, usize::MAX) => (least, None),
            (least, most) => (least, Some(most)),
        };
        inputs.iter().map(move |input| (input.name.value.as_str(), input.dims.iter().map(&bounds).collect()))
    }
}
