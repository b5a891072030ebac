//! An entry's inputs, in either notation, over one list of named dims.

mod gears;

use std::collections::HashMap;

use gearsmith_core::{DType, Dim, OnMiss, limits};

use super::attributes;
use crate::diagnostics::Diagnostics;
use crate::document::{Kind, Table, Value};
use crate::frontend::ascend::{self, Notation};
use crate::ir::{self, Entry, Expr, Gear, Graph, Symbol, Weight};
use crate::options::Options;
use crate::source::Text;

pub(crate) const KEYS: &[&str] = &["inputs", "gears", "bounds"];

#[derive(Default)]
pub(crate) struct Shapes {
    pub inputs: Vec<Input>,
    pub symbols: Vec<Symbol>,
    /// The dims that only the outputs of a model name, for `bounds` to limit.
    pub of_outputs: Vec<Symbol>,
    pub geared: Vec<usize>,
    pub gears: Vec<Gear>,
    /// Whether `input_format` is NHWC, or `framework` implies that.
    pub channels_last: bool,
}

pub(crate) struct Input {
    pub name: Text,
    /// Whether it was nameless, and binds by position.
    pub positional: bool,
    /// `None` takes any shape.
    pub dims: Option<Vec<Expr>>,
    pub dtype: Option<DType>,
    pub optional: bool,
    pub weight: Option<Weight>,
}

impl Input {
    pub fn new(name: Text, dims: Option<Vec<Expr>>, dtype: Option<DType>) -> Self {
        Self { name, positional: false, dims, dtype, optional: false, weight: None }
    }

    pub fn value(&self) -> ir::Value {
        let declared = ir::Value::declared(&self.name.value, self.dtype, self.dims.clone());
        ir::Value { optional: self.optional, weight: self.weight.clone(), ..declared }
    }
}

/// Whether the table says anything about shapes.
pub(crate) fn given(table: &Table) -> bool {
    KEYS.iter().chain(Notation::KEYS).any(|key| table.get(key).is_some())
}

/// Takes the keys that describe shapes. `None` comes with an error.
pub(crate) fn take(table: &mut Table, options: &Options, diagnostics: &mut Diagnostics) -> Option<Shapes> {
    take_with(table, (&mut Notation::default(), false), options, diagnostics, |shapes, _| Some(shapes))
}

/// The same on top of what a config has given, and whether that is read strictly. `complete` may add inputs and dims
/// before the named gears are read.
pub(crate) fn take_with(
    table: &mut Table,
    (notation, strict): (&mut Notation, bool),
    options: &Options,
    diagnostics: &mut Diagnostics,
    complete: impl FnOnce(Shapes, &mut Diagnostics) -> Option<Shapes>,
) -> Option<Shapes> {
    let errors = diagnostics.errors().count();

    let mut first = (!notation.is_empty()).then(|| (&"input_shape", notation.gear_place()));
    for key in Notation::KEYS {
        if let Some(text) = table.take(key).and_then(|value| value.spelled(&format!("`{key}`"), diagnostics)) {
            first.get_or_insert((key, text.place.clone()));
            notation.set(key, text);
        }
    }
    let [inputs, named_gears, bounds] = ["inputs", "gears", "bounds"].map(|key| table.take(key));

    let shapes = match (first, &inputs, &named_gears) {
        (Some((key, place)), Some(_), _) | (Some((key, place)), _, Some(_)) => {
            diagnostics
                .error(&place, format!("`{key}` is Ascend's notation, and does not mix with `inputs` and `gears`"))
                .help("write `input_shape` with `dynamic_dims`, or `inputs` with `gears`");
            return None;
        }
        (Some(_), ..) if !notation.is_empty() => {
            notation.limit_gears(options);
            from_notation(notation.read(strict, diagnostics)?, notation)
        }
        (_, Some(inputs), _) => named(inputs.table("`inputs`", diagnostics)?, diagnostics),
        _ => Shapes::default(),
    };
    let channels_last = notation.is_nhwc(diagnostics)?;
    let mut shapes = complete(shapes, diagnostics)?;
    if let Some(named_gears) = &named_gears {
        gears::read(named_gears, &mut shapes, diagnostics);
    }
    if let Some(bounds) = &bounds {
        gears::read_bounds(bounds, &mut shapes, diagnostics);
    }
    gears::check(&shapes, diagnostics);
    if options.generalized() {
        (shapes.geared, shapes.gears) = Default::default();
    }
    (diagnostics.errors().count() == errors).then_some(Shapes { channels_last, ..shapes })
}

fn from_notation(ascend::Shapes { inputs, symbols, gears }: ascend::Shapes, notation: &Notation) -> Shapes {
    let input =
        |ascend::ShapedInput { name, positional, dims }| Input { positional, ..Input::new(name, Some(dims), None) };
    let gear = |values: Vec<usize>| Gear {
        ranges: values.iter().map(|&value| (value, value)).collect(),
        place: notation.gear_place(),
    };
    Shapes {
        of_outputs: Vec::new(),
        geared: if gears.is_empty() { Vec::new() } else { (0..symbols.len()).collect() },
        inputs: inputs.into_iter().map(input).collect(),
        symbols,
        gears: gears.into_iter().map(gear).collect(),
        channels_last: false,
    }
}

fn named(inputs: &Table, diagnostics: &mut Diagnostics) -> Shapes {
    let (mut shapes, mut symbols) = (Shapes::default(), HashMap::new());
    for (name, value) in &inputs.entries {
        let mut input = Input::new(name.clone(), None, None);
        let mut shape = Some(value.clone());
        if let Kind::Table(table) = &value.kind {
            let mut table = table.clone();
            shape = table.take("shape");
            input.dtype =
                table.take("dtype").and_then(|dtype| attributes::dtype(&dtype, DType::OF_KERNELS, diagnostics));
            input.optional = match table.take("optional") {
                None => false,
                Some(Value { kind: Kind::Bool(optional), .. }) => optional,
                Some(other) => other.expected("`optional`", "`true` or `false`", diagnostics).unwrap_or(false),
            };
            table.refuse_rest("an input", ["shape", "dtype", "optional"].into_iter(), diagnostics);
        }
        match shape.as_ref().map(|shape| (shape, &shape.kind)) {
            None => {}
            Some((_, Kind::Text(any))) if any.trim().eq_ignore_ascii_case("any") => {}
            Some((shape, Kind::List(dims))) if dims.len() > limits::RANK => {
                let message = format!("`{}` has rank {}, over the limit of {}", name.value, dims.len(), limits::RANK);
                diagnostics.error(&shape.place, message);
            }
            Some((_, Kind::List(dims))) => {
                let dim = |(axis, dim)| shapes.dim(dim, format!("{}[{axis}]", name.value), &mut symbols, diagnostics);
                input.dims = Some(dims.iter().enumerate().filter_map(dim).collect());
            }
            Some((shape, _)) => {
                _ = shape.expected::<()>(
                    &format!("the shape of `{}`", name.value),
                    "a list of dims, or \"any\"",
                    diagnostics,
                )
            }
        }
        shapes.inputs.push(input);
    }
    if shapes.symbols.is_empty() && shapes.inputs.iter().all(|input| input.dims.is_some()) {
        shapes
            .gears
            .extend(shapes.inputs.first().map(|input| Gear { ranges: Vec::new(), place: input.name.place.clone() }));
    }
    shapes
}

impl Shapes {
    /// A graph with these inputs, and as yet no nodes.
    pub fn graph(&self) -> Graph {
        Graph { values: self.inputs.iter().map(Input::value).collect(), inputs: self.inputs.len(), ..Graph::default() }
    }

    /// An entry with these dims and gears.
    pub fn entry(&self, name: &Text, graph: Graph, dtypes: Vec<DType>, options: Options) -> Entry {
        Entry {
            constants: Default::default(),
            name: name.clone(),
            dtypes,
            graph,
            symbols: self.symbols.clone(),
            geared: self.geared.clone(),
            gears: self.gears.clone(),
            arguments: Vec::new(),
            // With no gears there is nothing to miss.
            on_miss: options.on_miss().filter(|_| !self.gears.is_empty()).unwrap_or(OnMiss::Fallback),
            options,
            dumps: Vec::new(),
            stream_labels: Vec::new(),
            state: Vec::new(),
            model_nodes: Default::default(),
        }
    }

    /// A number, a name, or a nameless open dim: `-1` or a range.
    fn dim(
        &mut self,
        dim: &Value,
        position: String,
        symbols: &mut HashMap<String, usize>,
        diagnostics: &mut Diagnostics,
    ) -> Option<Expr> {
        let (name, bounds) = match &dim.kind {
            Kind::Int(-1) => (position, (0, usize::MAX)),
            Kind::Text(name) if name.trim().starts_with(|first: char| first.is_alphabetic() || first == '_') => {
                if name.contains(['*', '+', '/']) {
                    diagnostics
                        .error(&dim.place, "a dim is a number or a name, not an expression")
                        .help("give it a name of its own");
                }
                (name.trim().to_owned(), (0, usize::MAX))
            }
            _ => match gears::range(dim, "a dim", "a whole number, a name, a range or -1", diagnostics)? {
                (least, most) if least == most => return Some(Expr::constant(least)),
                bounds => (position, bounds),
            },
        };
        let index = *symbols.entry(name.clone()).or_insert(self.symbols.len());
        if index == self.symbols.len() {
            self.symbols.push(Symbol { name: name.clone(), bounds });
        }
        Some(Expr::symbol(index, &name))
    }
}
