//! How the operands of a call differ from those that were bound.

use gearsmith_core::Listed;

use crate::View;
use crate::definition::Definition;
use crate::error::{Result, refuse};
use crate::signature::names;
use crate::tensor::Raw;

/// `bound` has the inputs and outputs by value.
pub(super) fn find(definition: &Definition, bound: &[Option<Raw>], given: &[(&str, View<'_>)]) -> Result<()> {
    let named = |count: usize| {
        bound[..count].iter().zip(definition.values).filter_map(|(raw, it)| Some((it.name, raw.as_ref()?)))
    };
    let listed = |noun, count| names(noun, named(count).map(|(name, _)| name));
    let Some(count) = [definition.inputs, bound.len()].into_iter().find(|&count| named(count).count() == given.len())
    else {
        refuse!(
            Signature,
            "the count differs: it was bound with {}, but got {}",
            listed("input", definition.inputs),
            given.len()
        );
    };
    for (index, (name, view)) in given.iter().enumerate() {
        let earlier = given[..index].iter().filter(|(other, _)| other == name).count();
        match named(count).filter(|(own, _)| own == name).nth(earlier) {
            Some((_, raw)) => compare(name, raw, &view.raw)?,
            None => {
                refuse!(Signature, "the names differ: it was bound with {}, but got `{name}`", listed("operand", count))
            }
        }
    }
    Ok(())
}

fn compare(name: &str, bound: &Raw, given: &Raw) -> Result<()> {
    let (ours, theirs) = (&bound.spec, &given.spec);
    let (what, was, is) = if ours.dtype() != theirs.dtype() {
        ("dtype", ours.dtype().to_string(), theirs.dtype().to_string())
    } else if ours.shape() != theirs.shape() {
        ("shape", Listed(ours.shape()).to_string(), Listed(theirs.shape()).to_string())
    } else if ours != theirs {
        ("strides", Listed(ours.strides()).to_string(), Listed(theirs.strides()).to_string())
    } else if bound.device != given.device {
        ("device", bound.device.to_string(), given.device.to_string())
    } else if bound.start != given.start && !ours.is_empty() {
        ("address", format!("{:p}", bound.start), format!("{:p}", given.start))
    } else {
        return Ok(());
    };
    refuse!(Signature, "`{name}` was bound with {what} {was}, but has {is}")
}
