//! What an entry takes and gives, for callers that learn of it at run time.

use std::fmt;

use gearsmith_core::Listed;

use super::Entry;
use crate::definition::{Constant, Extent, Value};
use crate::error::{Result, refuse};
use crate::signature::span;
use crate::{Binding, DType, Session, Tensor};

/// The tensors and the gears of an entry. `Display` gives a line for each.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Info {
    /// In order.
    pub inputs: Vec<TensorInfo>,
    /// In order.
    pub outputs: Vec<TensorInfo>,
    /// Those that [`Weights::pack`](crate::Weights::pack) can replace.
    pub weights: Vec<TensorInfo>,
    /// For each gear, the least and the most of each dim that it binds, by name.
    pub gears: Vec<Vec<(&'static str, usize, usize)>>,
}

/// An input, an output or a weight.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TensorInfo {
    /// As the spec or the model spells it.
    pub name: &'static str,
    /// `None` if a call picks among [`Entry::dtypes`].
    pub dtype: Option<DType>,
    /// `None` if it takes a call to tell even the rank.
    pub shape: Option<Vec<Dimension>>,
}

/// A dim of a [`TensorInfo`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dimension {
    /// The same in every call.
    Fixed(usize),
    /// A name; in an output, maybe an expression over names.
    Named(&'static str),
}

impl Entry {
    /// Lists its inputs, outputs, weights and gears.
    pub fn info(&self) -> Info {
        let definition = self.definition;
        let dimension = |extent: &Extent| match *extent {
            Extent::Fixed(size) => Dimension::Fixed(size),
            Extent::Symbol(index) => Dimension::Named(definition.symbols[index].name),
            Extent::Computed(text) => Dimension::Named(text),
        };
        let tensor = |value: &Value| TensorInfo {
            name: value.name,
            dtype: value.dtype.or(if let [only] = *definition.dtypes { Some(only) } else { None }),
            shape: value.dims.map(|dims| dims.iter().map(dimension).collect()),
        };
        let gear = |ranges: &&[(usize, usize)]| {
            let names = definition.geared.iter().map(|&symbol| definition.symbols[symbol].name);
            names.zip(*ranges).map(|(name, &(least, most))| (name, least, most)).collect()
        };
        let source = |source: &Constant| TensorInfo {
            name: source.name,
            dtype: Some(source.dtype),
            shape: Some(source.shape.iter().copied().map(Dimension::Fixed).collect()),
        };
        let weights = definition.weight_values().iter().map(tensor).chain(definition.sources().map(source));
        let fixed = definition.constants.iter().filter(|constant| constant.is_named && constant.fixed.is_some());
        let mut left_out: std::collections::HashSet<&str> = fixed.map(|constant| constant.name).collect();
        Info {
            inputs: definition.own_inputs().map(tensor).collect(),
            outputs: definition.own_outputs().map(tensor).collect(),
            weights: weights.filter(|weight| left_out.insert(weight.name)).collect(),
            gears: definition.gears.iter().map(gear).collect(),
        }
    }

    /// Selects the gear for these input shapes ahead of any call, and binds it to inputs of zeros.
    ///
    /// An input with fixed dims may be left out. Fill the inputs through [`Binding::input_mut`], and replay. The dtype
    /// is the first that the entry was built for, and attributes have their values in the spec.
    pub fn resize(&'static self, session: &Session, shapes: &[(&str, &[usize])]) -> Result<Binding> {
        let (definition, given) = (self.definition, self.arrange("input", self.inputs(), shapes.iter().copied())?);
        let tensor = |(value, shape): (&Value, Option<&[usize]>)| {
            let fixed = |dim: &Extent| if let Extent::Fixed(size) = *dim { Some(size) } else { None };
            match shape.map(Vec::from).or_else(|| value.dims?.iter().map(fixed).collect()) {
                _ if shape.is_none() && value.optional => Ok(None),
                Some(shape) => Tensor::zeros(value.dtype.unwrap_or(definition.dtypes[0]), shape).map(Some),
                None => refuse!(Argument, "{}: input `{}` needs a shape", definition.name, value.name),
            }
        };
        let inputs = definition.own_inputs().zip(given).map(tensor).collect::<Result<Vec<_>>>()?;
        let specs: Vec<_> = inputs.iter().map(|input| input.as_ref().map(Tensor::spec)).collect();
        self.plan(session, &specs, &self.parse_attributes([])?)?.bind(inputs.into_iter().flatten())
    }
}

impl fmt::Display for Info {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inputs.iter().try_for_each(|tensor| writeln!(f, "input {tensor}"))?;
        self.outputs.iter().try_for_each(|tensor| writeln!(f, "output {tensor}"))?;
        self.gears.iter().zip(1..).try_for_each(|(gear, number)| {
            let dims = gear.iter().map(|&(name, least, most)| format!("{name}={}", span((least, most))));
            writeln!(
                f,
                "gear {number}: {}",
                if gear.is_empty() { "static".into() } else { dims.collect::<Vec<_>>().join(", ") }
            )
        })
    }
}

/// As `input_ids: i64[batch, 16]`.
impl fmt::Display for TensorInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.dtype.map_or("", DType::name))?;
        self.shape.as_ref().map_or(Ok(()), |dims| Listed(dims).fmt(f))
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => size.fmt(f),
            Self::Named(name) => name.fmt(f),
        }
    }
}
