//! Folds a model's weights again, where a session has replaced a constant that they were folded from; and
//! rounds those that its file has as floats, but the library reads as integers.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gearsmith_core::weights_file::checksum;
use gearsmith_core::widen;

use super::packed::Packed;
use super::{Part, Weights};
use crate::Tensor;
use crate::definition::{Constant, Definition};
use crate::error::{Error, ErrorKind, Result, refuse};

/// For each weight of an entry, its new value if it has to be folded again.
pub(super) type Refolded = Arc<[Option<Arc<Packed>>]>;

/// What a session has replaced among the constants of an entry.
struct Replaced<'a> {
    weights: &'a Weights,
    definition: &'static Definition,
    /// For each constant, the latest replacement of it or of any that it was folded from.
    latest: Vec<Option<Replacement>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Replacement {
    /// Its place among those of the session, which are in the order in which they were made.
    turn: usize,
    constant: usize,
}

pub(super) fn refold(weights: &Weights, definition: &'static Definition) -> Result<Refolded> {
    let mut latest: Vec<Option<Replacement>> = Vec::new();
    for (constant, Constant { recipe, .. }) in definition.constants.iter().enumerate() {
        let own = weights.given(definition, Part::Constant(constant)).map(|(turn, _)| Replacement { turn, constant });
        let inherited = recipe.iter().flat_map(|(_, operands)| *operands).filter_map(|&operand| latest[operand]);
        latest.push(inherited.chain(own).max());
    }
    let replaced = Replaced { weights, definition, latest };
    let rounded = |index: usize| {
        let floats = weights.as_floats(definition, index)?;
        Some(Packed::rounded(definition, index, floats, definition.weights[index].format))
    };
    let weight = |index| replaced.weight(index).transpose().or_else(|| rounded(index)).transpose();
    (0..definition.weights.len()).map(weight).collect()
}

/// Refuses row-major bytes for a constant that the library's code would be wrong for.
pub(super) fn check(constant: &Constant, bytes: &[u8]) -> Result<()> {
    if constant.fixed.is_some_and(|built| built != checksum(bytes)) {
        refuse!(Weights, "it is part of the library's code, so another value takes another build");
    }
    let mut values = bytes.chunks_exact(constant.dtype.size()).map(|element| widen(constant.dtype, element));
    match constant.stays_finite.then(|| values.find(|value| !value.is_finite())).flatten() {
        Some(value) => refuse!(Weights, "it would hold {value}, but the library's code was built for finite values"),
        None => Ok(()),
    }
}

impl Replaced<'_> {
    /// `None` if nothing has changed it, or if the latest change is a value for this very weight.
    fn weight(&self, index: usize) -> Result<Option<Arc<Packed>>> {
        let (definition, constants) = (self.definition, self.definition.constants);
        let Some(root) = definition.weights[index].constant else { return Ok(None) };
        let own = self.weights.given(definition, Part::Weight(index)).map(|(turn, _)| turn);
        let Some(cause) = self.latest[root].filter(|latest| Some(latest.turn) > own) else { return Ok(None) };
        let packed = self.value(root).and_then(|bytes| {
            let mut tensor = Tensor::zeros(constants[root].dtype, constants[root].shape)?;
            tensor.as_bytes_mut()?.copy_from_slice(&bytes);
            Packed::weight(definition, index, tensor.view())
        });
        let (name, cause) = (constants[root].name, constants[cause.constant].name);
        packed.map(Some).map_err(|error| error.within(format_args!("cannot fold the new `{cause}` into `{name}`")))
    }

    fn value(&self, root: usize) -> Result<Cow<'_, [u8]>> {
        let constants = self.definition.constants;
        let recipe = |constant: usize| {
            constants[constant]
                .recipe
                .filter(|_| self.latest[constant].is_none_or(|latest| latest.constant != constant))
        };
        let (mut needed, mut pending) = (BTreeSet::from([root]), vec![root]);
        while let Some(constant) = pending.pop() {
            pending
                .extend(recipe(constant).iter().flat_map(|(_, operands)| *operands).filter(|&&it| needed.insert(it)));
        }
        // Each constant comes after its operands.
        let mut values = BTreeMap::<usize, Cow<'_, [u8]>>::new();
        for constant in needed {
            let value = match recipe(constant) {
                None => self.source(constant)?.into(),
                Some((recipe, operands)) => {
                    let operand = |index: &usize| (constants[*index].dtype, constants[*index].shape, &*values[index]);
                    let (operands, own) = (operands.iter().map(operand).collect::<Vec<_>>(), &constants[constant]);
                    let bytes = recipe.apply(&operands, own.dtype, own.shape);
                    let bytes = bytes.map_err(|cause| Error::new(ErrorKind::Weights, cause))?;
                    check(own, &bytes).map(|()| bytes)?.into()
                }
            };
            values.insert(constant, value);
        }
        Ok(values.remove(&root).expect("the root is among the needed constants"))
    }

    /// A constant as it was given, or else as the file has it.
    fn source(&self, constant: usize) -> Result<&[u8]> {
        if let Some((_, given)) = self.weights.given(self.definition, Part::Constant(constant)) {
            return Ok(given.bytes());
        }
        let Constant { name, kept, .. } = self.definition.constants[constant];
        let kept = kept.map(|(file, need)| self.weights.file(file, name).map(|file| file.tensor(need))).transpose()?;
        match kept.flatten() {
            Some(bytes) => Ok(bytes),
            None => {
                refuse!(Weights, "that takes `{name}`, which the weights file has only as folded; give `{name}` too")
            }
        }
    }
}
