//! Checks a call against what its entry declares.

use gearsmith_core::Listed;

use crate::definition::{Choice, Definition, Extent, Value};
use crate::error::{Result, refuse};
use crate::{Attribute, TensorSpec};

/// The inputs and attributes of a call.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub definition: &'static Definition,
    pub inputs: &'a [Option<TensorSpec>],
    pub arguments: &'a [Attribute],
}

impl Call<'_> {
    /// Checks counts, kinds, dtypes, dims and bounds. Returns the position of the call's dtype among the entry's.
    pub fn check(&self) -> Result<usize> {
        self.check_arguments()?;
        let declared = &self.definition.values[..self.definition.inputs];
        if self.inputs.len() != declared.len() {
            refuse!(
                Argument,
                "it takes {}, but got {}",
                names("input", declared.iter().map(|v| v.name)),
                self.inputs.len()
            );
        }
        let mut dtype = None;
        for (value, input) in declared.iter().zip(self.inputs) {
            match input {
                Some(input) => {
                    self.check_dtype(value, input, &mut dtype)?;
                    self.check_dims(value, input)?;
                }
                None if value.optional => {}
                None => refuse!(Argument, "input `{}` is missing", value.name),
            }
        }
        Ok(dtype.map_or(0, |(_, position)| position))
    }

    fn check_arguments(&self) -> Result<()> {
        let (declared, given) = (self.definition.arguments, self.arguments);
        if given.len() != declared.len() {
            refuse!(Argument, "it takes {}, but got {}", names("attribute", declared.iter().map(|a| a.0)), given.len());
        }
        for ((name, example), given) in declared.iter().zip(given) {
            if std::mem::discriminant(example) != std::mem::discriminant(given) {
                refuse!(Argument, "`{name}` is {}, but must be {}", given.kind(), example.kind());
            }
        }
        Ok(())
    }

    /// `lead` is the first input that has no dtype of its own, and the position of its dtype.
    fn check_dtype(&self, value: &Value, input: &TensorSpec, lead: &mut Option<(&'static str, usize)>) -> Result<()> {
        let (name, given, dtypes) = (value.name, input.dtype(), self.definition.dtypes);
        match (value.dtype, *lead) {
            (Some(own), _) if own != given => refuse!(DType, "`{name}` is {given}, but is declared as {own}"),
            (None, Some((other, position))) if dtypes[position] != given => {
                refuse!(DType, "`{name}` is {given}, but `{other}` is {}, and they must agree", dtypes[position])
            }
            (None, None) => match dtypes.iter().position(|&dtype| dtype == given) {
                Some(position) => *lead = Some((name, position)),
                None => refuse!(DType, "`{name}` is {given}, but the declared dtypes are {}", Listed(dtypes)),
            },
            _ => {}
        }
        Ok(())
    }

    fn check_dims(&self, value: &Value, input: &TensorSpec) -> Result<()> {
        let (Some(dims), name, shape) = (value.dims, value.name, input.shape()) else { return Ok(()) };
        let fits = |(dim, size): (&Extent, &usize)| !matches!(dim, Extent::Fixed(fixed) if fixed != size);
        if dims.len() != shape.len() || !dims.iter().zip(shape).all(fits) {
            refuse!(Shape, "`{name}` has shape {}, but is declared as {}", Listed(shape), self.declared(dims));
        }
        for (axis, (dim, &size)) in dims.iter().zip(shape).enumerate() {
            let Extent::Symbol(index) = *dim else { continue };
            let symbol = &self.definition.symbols[index];
            if !(symbol.bounds.0..=symbol.bounds.1).contains(&size) {
                let bounds = span(symbol.bounds);
                refuse!(Bounds, "dim {axis} of `{name}` is {size}, outside the bounds {bounds} of `{}`", symbol.name);
            }
            if let Some((first, (other, other_axis))) = self.symbol(index).filter(|&(first, _)| first != size) {
                let (symbol, other) = (symbol.name, self.definition.values[other].name);
                refuse!(
                    Shape,
                    "`{symbol}` is {first} in dim {other_axis} of `{other}`, but {size} in dim {axis} of `{name}`"
                );
            }
        }
        Ok(())
    }

    fn declared(&self, dims: &[Extent]) -> String {
        let dim = |dim: &Extent| match *dim {
            Extent::Fixed(size) => size.to_string(),
            Extent::Symbol(index) => self.definition.symbols[index].name.to_owned(),
            Extent::Computed(text) => text.to_owned(),
        };
        Listed(&dims.iter().map(dim).collect::<Vec<_>>()).to_string()
    }

    /// The value of a named dim, and the input and the dim that give it, unless every input that has it is absent.
    #[inline]
    pub fn symbol(&self, index: usize) -> Option<(usize, (usize, usize))> {
        let value =
            |&(input, axis): &(usize, usize)| Some((*self.inputs[input].as_ref()?.shape().get(axis)?, (input, axis)));
        self.definition.symbols[index].at.iter().find_map(value)
    }

    /// The value of each geared dim.
    #[inline]
    pub fn geared(&self) -> impl Iterator<Item = Option<usize>> {
        self.definition.geared.iter().map(|&symbol| Some(self.symbol(symbol)?.0))
    }

    /// Which of the attribute variants it asks for.
    pub fn choice(&self) -> usize {
        let bit = |choice: &Choice| match *choice {
            Choice::Argument(index) => self.arguments[index].int() as usize,
            Choice::Present(input) => self.inputs[input].is_some().into(),
        };
        self.definition.choices.iter().rev().fold(0, |bits, choice| bits * 2 + bit(choice))
    }
}

/// As "2 inputs (x, gamma)".
pub(crate) fn names<'a>(noun: &str, names: impl Iterator<Item = &'a str>) -> String {
    match &names.collect::<Vec<_>>()[..] {
        [] => format!("no {noun}s"),
        [name] => format!("1 {noun} ({name})"),
        names => format!("{} {noun}s ({})", names.len(), names.join(", ")),
    }
}

pub(crate) fn span((least, most): (usize, usize)) -> String {
    match most {
        _ if least == most => least.to_string(),
        usize::MAX => format!("{least}~"),
        _ => format!("{least}~{most}"),
    }
}
