//! The inputs of a model, with the shapes that a spec or a config gives some of them.

use std::collections::{BTreeSet, HashMap, HashSet};

use gearsmith_core::{DType, Dim, Listed, limits};

use super::Model;
use super::proto::{Dimension, ValueInfo};
use crate::diagnostics::Diagnostics;
use crate::frontend::shapes::{Input, Shapes};
use crate::ir::{Expr, Gear, Range, Symbol};
use crate::options::Options;
use crate::source::{Place, Text};

impl Model {
    /// The inputs that have no initializer, and those that have one but are `given` a shape.
    fn inputs(&self, given: &[Input]) -> Vec<&ValueInfo> {
        let stored: HashSet<&String> = self.graph.initializers.iter().map(|tensor| &tensor.name).collect();
        let is_given = |name: &String| given.iter().any(|input| !input.positional && input.name.value == *name);
        self.graph.inputs.iter().filter(|input| !stored.contains(&input.name) || is_given(&input.name)).collect()
    }

    /// All its inputs in its own order. A dim that is `given` replaces the model's, and stands for every other dim of
    /// that name too. `None` comes with an error.
    pub fn bind(
        &self,
        given: Shapes,
        options: &Options,
        place: &Place,
        diagnostics: &mut Diagnostics,
    ) -> Option<Shapes> {
        let (own, errors) = (self.inputs(&given.inputs), diagnostics.errors().count());
        let matched = match_inputs(&own, &given.inputs, options, diagnostics);
        let mut binder =
            Binder { given: &given, shapes: Shapes::default(), of_given: HashMap::new(), named: HashMap::new() };
        let mut inputs: Vec<Option<Input>> = own.iter().map(|_| None).collect();
        // What is given comes first, so that the other inputs can follow it.
        for index in (0..own.len())
            .filter(|&index| matched[index].is_some())
            .chain((0..own.len()).filter(|&index| matched[index].is_none()))
        {
            let place = matched[index].map_or(place, |input| &input.name.place);
            match binder.input(own[index], matched[index], place) {
                Ok(input) => inputs[index] = Some(input),
                Err(cause) => _ = diagnostics.error(place, format!("the model's input `{}` {cause}", own[index].name)),
            }
        }
        let Binder { mut shapes, of_given, named, .. } = binder;
        let dims = self.graph.outputs.iter().filter_map(|output| output.tensor().ok()?.1).flatten();
        let names = BTreeSet::from_iter(
            dims.map(|dim| &*dim.name).filter(|name| !name.is_empty() && !named.contains_key(name)),
        );
        shapes.of_outputs =
            names.into_iter().map(|name| Symbol { name: name.into(), bounds: (0, usize::MAX) }).collect();
        (shapes.inputs, shapes.channels_last) = (inputs.into_iter().flatten().collect(), given.channels_last);

        let mut columns: Vec<(usize, usize)> = given
            .geared
            .iter()
            .enumerate()
            .filter_map(|(column, old)| Some((of_given.get(old)?.as_symbol()?, column)))
            .collect();
        columns.sort_unstable();
        columns.dedup_by_key(|(symbol, _)| *symbol);
        shapes.geared = columns.iter().map(|&(symbol, _)| symbol).collect();
        let gear = |gear: &Gear| Gear {
            ranges: columns.iter().map(|&(_, column)| gear.ranges[column]).collect(),
            place: gear.place.clone(),
        };
        shapes.gears = match (shapes.symbols.is_empty(), columns.is_empty()) {
            (true, _) => vec![Gear { ranges: Vec::new(), place: place.clone() }],
            (false, true) => Vec::new(),
            (false, false) => given.gears.iter().map(gear).collect(),
        };
        (diagnostics.errors().count() == errors).then_some(shapes)
    }
}

/// For each of the model's inputs, what is given for it.
fn match_inputs<'a>(
    own: &[&ValueInfo],
    given: &'a [Input],
    options: &Options,
    diagnostics: &mut Diagnostics,
) -> Vec<Option<&'a Input>> {
    let mut matched = vec![None; own.len()];
    let positions: HashMap<_, _> = own.iter().enumerate().rev().map(|(at, input)| (&input.name, at)).collect();
    for (position, input) in given.iter().enumerate() {
        let (Text { value: name, place }, known) = (&input.name, own.iter().map(|input| &*input.name));
        let named = positions.get(name).copied().filter(|_| !input.positional);
        match named
            .or((input.positional || options.binds_by_position()).then_some(position))
            .and_then(|index| matched.get_mut(index))
        {
            Some(Some(_)) => {
                _ = diagnostics.error(place, format!("`{name}` stands for an input that is given already"))
            }
            Some(slot) => *slot = Some(input),
            None => _ = diagnostics.error(place, format!("the model has no input `{name}`")).suggest(name, known),
        }
    }
    matched
}

struct Binder<'a> {
    given: &'a Shapes,
    shapes: Shapes,
    /// The new symbol for each that was given.
    of_given: HashMap<usize, Expr>,
    /// What each name of the model's stands for, and the given symbol that it came from.
    named: HashMap<&'a str, (Expr, Option<usize>)>,
}

impl<'a> Binder<'a> {
    /// An error is worded to follow the input's name.
    fn input(&mut self, own: &'a ValueInfo, given: Option<&Input>, place: &Place) -> Result<Input, String> {
        let (dtype, dims) = own.tensor()?;
        if let Some(other) = given
            .and_then(|input| input.dtype)
            .filter(|&other| other != dtype && !(DType::is_float(other) && dtype.is_float()))
        {
            return Err(format!("is {dtype}, not {other}"));
        }
        let shape = match (given.and_then(|input| input.dims.as_deref()), dims) {
            _ if given.is_some_and(|input| input.optional) => return Err("cannot be optional".into()),
            (Some(given), Some(dims)) if given.len() != dims.len() => {
                let text = |dim: &Dimension| dim.size.map_or_else(|| dim.name.clone(), |size| size.to_string());
                return Err(format!(
                    "has shape {}, but is given {} dims",
                    Listed(&dims.iter().map(text).collect::<Vec<_>>()),
                    given.len()
                ));
            }
            (Some(given), _) => given
                .iter()
                .enumerate()
                .map(|(axis, dim)| self.given(dim, dims.map_or("", |dims| name(&dims[axis]))))
                .collect(),
            (None, Some(dims)) if dims.len() > limits::RANK => {
                return Err(format!("has rank {}, over the limit of {}", dims.len(), limits::RANK));
            }
            (None, Some(dims)) => {
                dims.iter().enumerate().map(|(axis, dim)| self.own(dim, &format!("{}[{axis}]", own.name))).collect()
            }
            (None, None) => return Err("has no shape; give it one in `input_shape` or `inputs`".into()),
        };
        let name = Text { value: own.name.clone(), place: place.clone() };
        Ok(Input::new(name, Some(shape), given.and_then(|input| input.dtype).or(Some(dtype))))
    }

    fn symbol(&mut self, name: &str, bounds: Range) -> Expr {
        self.shapes.symbols.push(Symbol { name: name.into(), bounds });
        Expr::symbol(self.shapes.symbols.len() - 1, name)
    }

    /// Two given dims with one name in the model are one, unless the gears or the bounds tell them apart.
    fn given(&mut self, dim: &Expr, name: &'a str) -> Expr {
        let Some(old) = dim.as_symbol() else {
            self.named.entry(name).or_insert((dim.clone(), None));
            return dim.clone();
        };
        let given = self.given;
        let traits = |symbol: usize| {
            let column = given.geared.iter().position(|&own| own == symbol);
            (
                given.symbols[symbol].bounds,
                column.map(|column| given.gears.iter().map(|gear| gear.ranges[column]).collect::<Vec<_>>()),
            )
        };
        let Symbol { name: written, bounds } = &given.symbols[old];
        let is_nameless = written.contains('[') && !name.is_empty();
        let new = match (self.of_given.get(&old), self.named.get(name)) {
            (Some(new), _) => new.clone(),
            (_, Some((new, Some(other)))) if is_nameless && traits(*other) == traits(old) => new.clone(),
            (_, None) if is_nameless => self.symbol(name, *bounds),
            _ => self.symbol(written, *bounds),
        };
        self.of_given.insert(old, new.clone());
        self.named.entry(name).or_insert((new.clone(), Some(old)));
        new
    }

    fn own(&mut self, dim: &'a Dimension, position: &str) -> Expr {
        match (dim.size.and_then(|size| size.try_into().ok()), name(dim), self.named.get(name(dim))) {
            (Some(size), ..) => Expr::constant(size),
            (None, "", _) => self.symbol(position, (0, usize::MAX)),
            (None, _, Some((named, _))) => named.clone(),
            (None, name, None) => {
                let new = self.symbol(name, (0, usize::MAX));
                self.named.insert(name, (new.clone(), None));
                new
            }
        }
    }
}

/// The name of a dim. It is empty if it only says that the dim is open.
fn name(dim: &Dimension) -> &str {
    if ["?", "-1", "None"].contains(&&*dim.name) { "" } else { &dim.name }
}
