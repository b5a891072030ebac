//! A tensor of the caller's, checked and copied into the form in which it is used.

use std::slice;
use std::sync::Arc;

use gearsmith_core::contraction::{Unfit, WeightFormat};
use gearsmith_core::{Contraction, Listed, Packing};

use super::derived::Derived;
use crate::contraction::Pairing;
use crate::definition::{Definition, ShapeRule};
use crate::error::{Result, refuse};
use crate::memory::Memory;
use crate::{DType, Device, Tensor, TensorSpec, View};

/// A tensor on the host, and what is made of it.
pub(super) struct Packed {
    memory: Memory,
    pub derived: Derived,
}

impl Packed {
    /// In the form that the kernels read of one of an entry's weights.
    pub fn weight(definition: &Definition, index: usize, view: View<'_>) -> Result<Arc<Self>> {
        let declared = definition.weight_values()[index].fixed_spec()?;
        Self::new(&declared, view, |given| packing(definition, index, given))
    }

    /// In a format of integers, from the panels that such a weight has in its dtype.
    pub fn rounded(
        definition: &Definition,
        index: usize,
        floats: &[u8],
        format: Option<WeightFormat>,
    ) -> Result<Arc<Self>> {
        let declared = definition.weight_values()[index].fixed_spec()?;
        let mut tensor = Tensor::zeros(declared.dtype(), declared.shape())?;
        packing_as(definition, index, &declared, None).unpack(declared.dtype(), floats, tensor.as_bytes_mut()?);
        Self::new(&declared, tensor.view(), |given| packing_as(definition, index, given, format))
    }

    /// Row-major.
    pub fn plain(declared: &TensorSpec, view: View<'_>) -> Result<Arc<Self>> {
        Self::new(declared, view, |given| Packing::plain(given.shape(), given.strides()))
    }

    fn new(declared: &TensorSpec, view: View<'_>, packing: impl Fn(&TensorSpec) -> Packing) -> Result<Arc<Self>> {
        let (given, dtype) = (view.spec(), declared.dtype());
        if given.shape() != declared.shape() {
            refuse!(Shape, "it has shape {}, but is declared as {}", Listed(given.shape()), Listed(declared.shape()));
        }
        if given.dtype() != dtype && !(given.dtype().is_float() && dtype.is_float()) {
            let expected = if dtype.is_float() { "a float" } else { dtype.name() };
            refuse!(DType, "it is {}, but must be {expected}", given.dtype());
        }
        if view.device() != Device::Cpu {
            refuse!(Device, "it is on {}, but must be on the host", view.device());
        }
        let packing = packing(&given);
        let memory = Memory::zeroed(Device::Cpu, packing.bytes(dtype))?;
        // SAFETY: the memory is initialised, and nothing else has it yet.
        let bytes = unsafe { slice::from_raw_parts_mut(memory.start(), memory.len()) };
        // SAFETY: the view borrows its elements, and the packing is for its shape and strides.
        match unsafe { view.raw.pack(&packing, dtype, bytes) } {
            Ok(()) => Ok(Self { memory, derived: Derived::new() }.into()),
            Err(cause @ Unfit::TooLarge(..)) => refuse!(DType, "it {cause}"),
            Err(cause @ Unfit::Dense) => refuse!(Weights, "it {cause}"),
        }
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: `new` initialised the memory, and nothing writes to it afterwards.
        unsafe { slice::from_raw_parts(self.memory.start(), self.memory.len()) }
    }
}

/// The way from a tensor with this layout to the stored form of one of an entry's weights.
pub(super) fn packing(definition: &Definition, index: usize, given: &TensorSpec) -> Packing {
    packing_as(definition, index, given, definition.weights[index].format)
}

fn packing_as(definition: &Definition, index: usize, given: &TensorSpec, format: Option<WeightFormat>) -> Packing {
    let reader = definition.weights[index].packed_for.map(|node| match definition.nodes[node].shapes {
        ShapeRule::Contraction(contraction) => contraction,
        _ => Contraction::OF_TABLE,
    });
    let in_panels = reader.and_then(|reader| reader.packing(given.shape(), given.strides(), format));
    in_panels.unwrap_or_else(|| Packing::plain(given.shape(), given.strides()))
}

impl Definition {
    /// The packing of a value, if it is a weight whose products may be paired.
    pub(crate) fn pairable(&self, value: usize) -> Option<Packing> {
        let weight = self.weight(value).filter(|weight| weight.format.is_none())?;
        let ShapeRule::Contraction(reader) = self.nodes[weight.packed_for?].shapes else { return None };
        let spec = self.values[value].fixed_spec().ok().filter(|spec| spec.dtype() == DType::F32)?;
        reader.packing(spec.shape(), spec.strides(), None).filter(Pairing::pays)
    }
}
