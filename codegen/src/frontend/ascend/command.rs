//! What the command line asks of this module.

use std::path::Path;
use std::sync::Arc;

use super::aipp;
use super::config::{Arguments, Config};
use super::shapes::{ShapedInput, Shapes};
use crate::decode::decode;
use crate::diagnostics::Diagnostics;
use crate::frontend::image::{Dims, Image};
use crate::ir::Expr;
use crate::options::{self, Fate, Options};
use crate::source::{Files, Source, Text};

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

/// Reads the shapes and checks the options. `read` gives the bytes of a file that one of those names.
pub fn list_gears(
    arguments: &Arguments,
    read: &dyn Fn(&Path) -> Result<Vec<u8>, String>,
) -> Result<Listing, Diagnostics> {
    let (mut diagnostics, mut options) = (Diagnostics::default(), Options::default());
    let config = Config::for_listing().with(arguments, &mut diagnostics);
    // What an unreadable line was meant to set would otherwise be reported a second time, as missing.
    let unreadable = diagnostics.has_errors();
    let notation = config.apply(&mut options, &mut diagnostics);
    if unreadable && !notation.has_inputs() {
        return Err(diagnostics);
    }
    let Some(mut shapes) = notation.read(arguments.strict, &mut diagnostics) else { return Err(diagnostics) };
    let folder = arguments.config.as_ref().and_then(|config| Path::new(&config.0).parent()).unwrap_or(Path::new(""));
    let (count, is_nhwc) = (shapes.inputs.len(), notation.written_format().is_some_and(|format| format.0));
    for image in aipp::read(&options, (folder, &mut Reader(read)), arguments.strict, &mut diagnostics) {
        let _ = shapes.take_bytes(&image, count, is_nhwc).map_err(|cause| diagnostics.error(&image.place, cause));
    }
    if diagnostics.has_errors() { Err(diagnostics) } else { Ok(Listing { shapes, diagnostics }) }
}

struct Reader<'a>(&'a dyn Fn(&Path) -> Result<Vec<u8>, String>);

impl Files for Reader<'_> {
    fn text(&mut self, path: &str) -> Result<Arc<Source>, String> {
        decode(path, &self.0(path.as_ref())?).map_err(|errors| errors.errors().map(|error| &*error.message).collect())
    }
}

impl Shapes {
    /// Puts the inputs of an image in place of one of the first `count`.
    fn take_bytes(&mut self, image: &Image, count: usize, is_nhwc: bool) -> Result<(), String> {
        let position = image.find(self.inputs[..count].iter().map(|input| &*input.name.value))?;
        let (own, geared) = (self.inputs[position].clone(), Vec::from_iter(0..self.gears.first().map_or(0, Vec::len)));
        let (name, dims) = (&own.name.value, &mut Dims { symbols: &mut self.symbols, geared: &geared, is_nhwc });
        let fitted = image.fit(name, &own.dims, dims).map_err(|cause| format!("the input `{name}` {cause}"))?;
        let mut inputs = fitted.inputs.into_iter().map(|(ending, dims)| ShapedInput {
            name: Text { value: format!("{name}{ending}"), ..own.name.clone() },
            dims,
            ..own.clone()
        });
        self.inputs.splice(position..=position, inputs.next());
        self.inputs.extend(inputs);
        Ok(())
    }
}

impl Listing {
    /// For each gear, every input's name and shape. There are none if the inputs have ranges.
    pub fn gears(&self) -> impl ExactSizeIterator<Item = impl Iterator<Item = (&str, Vec<usize>)>> {
        let Shapes { inputs, gears, symbols } = &self.shapes;
        gears.iter().map(|gear| inputs.iter().map(|input| (input.name.value.as_str(), input.sizes(gear, symbols))))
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
