//! The constants of entries: loaded from a library's file, or packed from the caller's tensors.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::{fmt, ptr, slice};

use gearsmith_core::weights_file::Header;
use gearsmith_core::{Listed, Packing};

use crate::entry::definition::{Definition, ShapeRule, Weight, WeightsFile};
use crate::error::{Error, ErrorKind, Result, refuse};
use crate::execute::Address;
use crate::memory::Memory;
use crate::{Device, Entry, TensorSpec, View};

/// Weights in the form that kernels read, for [`Session::with_weights`](crate::Session::with_weights).
///
/// Clones share the memory. A library that embeds its weights needs none of this, unless you replace some.
#[derive(Clone, Default)]
pub struct Weights(Vec<(Held, Arc<Memory>)>);

#[derive(Clone, Copy)]
enum Held {
    File(&'static WeightsFile),
    One(&'static Definition, usize),
}

impl Weights {
    /// Reads the weights file of the library that has these entries. A file that is truncated, damaged or another
    /// library's is an error.
    pub fn open(entries: &[&'static Entry], path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let read = || {
            let file = File::open(path).map_err(unreadable)?;
            Self::read(entries, file.metadata().map_err(unreadable)?.len(), &mut &file)
        };
        read().map_err(|error| error.within(format_args!("cannot load the weights in `{}`", path.display())))
    }

    /// The same from the bytes of such a file, which are copied.
    pub fn from_bytes(entries: &[&'static Entry], mut bytes: &[u8]) -> Result<Self> {
        Self::read(entries, bytes.len() as u64, &mut bytes).map_err(|error| error.within("cannot load the weights"))
    }

    fn read(entries: &[&'static Entry], length: u64, reader: &mut dyn Read) -> Result<Self> {
        let mut weights = entries.iter().flat_map(|entry| entry.definition().weights);
        let Some((file, _)) = weights.find_map(|weight| weight.stored) else {
            refuse!(Weights, "this library was built with no weights file");
        };
        let (mut start, refusal) = (Vec::new(), |cause| Error::new(ErrorKind::Weights, cause));
        reader.take(Header::BYTES as u64).read_to_end(&mut start).map_err(unreadable)?;
        file.header.check_start(&start, length).map_err(refusal)?;
        let memory = filled(length.try_into().unwrap_or(usize::MAX), |bytes| {
            start.chain(reader).read_exact(bytes).map_err(unreadable)?;
            file.header.check(bytes).map_err(refusal)
        })?;
        Ok(Self(vec![(Held::File(file), memory)]))
    }

    /// Packs weights of an entry, by name, from tensors of any float dtype and any strides.
    ///
    /// These are the weights that the spec gives only a shape, or replacements for those that it reads from files. Pack
    /// once for each layer, and one entry serves them all.
    pub fn pack(entry: &'static Entry, tensors: &[(&str, View<'_>)]) -> Result<Self> {
        let (definition, given) =
            (entry.definition(), entry.arrange("weight", entry.weights(), tensors.iter().copied())?);
        let pack = |(index, view): (usize, View<'_>)| {
            let within = |error: Error| {
                error.within(format_args!("{}: weight `{}`", entry.name(), definition.weight_values()[index].name))
            };
            Ok((Held::One(definition, index), pack(definition, index, view).map_err(within)?))
        };
        given
            .into_iter()
            .enumerate()
            .filter_map(|(index, view)| Some((index, view?)))
            .map(pack)
            .collect::<Result<_>>()
            .map(Self)
    }

    /// Those of both, where `newer` wins.
    pub(crate) fn and(&self, newer: &Self) -> Self {
        let kept = self.0.iter().filter(|(held, _)| !newer.0.iter().any(|(other, _)| held.is(other)));
        Self(kept.chain(&newer.0).cloned().collect())
    }

    /// Where each weight of an entry lies, for as long as `self` lives.
    pub(crate) fn addresses(&self, definition: &'static Definition) -> Result<Arc<[Address]>> {
        let find = |wanted: Held| self.0.iter().find(|(held, _)| held.is(&wanted)).map(|(_, memory)| memory.start());
        let address = |(index, weight): (usize, &Weight)| {
            let name = definition.weight_values()[index].name;
            match (find(Held::One(definition, index)), weight.stored) {
                (Some(start), _) => Ok(Address(start)),
                (None, None) => refuse!(
                    Weights,
                    "weight `{name}` is given at run time, but the session has none; pack it, and add it with `with_weights`"
                ),
                (None, Some((file, offset))) => match find(Held::File(file))
                    .or(file.embedded.map(|bytes| bytes.0.as_ptr().cast_mut()))
                {
                    Some(start) => Ok(Address(start.wrapping_add(offset))),
                    None => refuse!(Weights, "weight `{name}` is in `{}`, which the session has not loaded", file.name),
                },
            }
        };
        definition.weights.iter().enumerate().map(address).collect()
    }
}

impl Held {
    fn is(&self, other: &Self) -> bool {
        match (*self, *other) {
            (Self::File(ours), Self::File(theirs)) => ptr::eq(ours, theirs),
            (Self::One(ours, index), Self::One(theirs, other)) => ptr::eq(ours, theirs) && index == other,
            _ => false,
        }
    }
}

fn pack(definition: &Definition, index: usize, view: View<'_>) -> Result<Arc<Memory>> {
    let (declared, given) = (definition.weight_values()[index].of_a_weight()?, view.spec());
    if given.shape() != declared.shape() {
        refuse!(Shape, "it has shape {}, but is declared as {}", Listed(given.shape()), Listed(declared.shape()));
    }
    if !given.dtype().is_float() {
        refuse!(DType, "it is {}, but must be a float", given.dtype());
    }
    if view.device() != Device::Cpu {
        refuse!(Device, "it is on {}, but must be on the host", view.device());
    }
    let (packing, dtype) = (packing(definition, index, &given), declared.dtype());
    // SAFETY: the view is borrowed, and the packing is for its strides.
    filled(packing.bytes(dtype), |bytes| match unsafe { view.raw.pack(&packing, dtype, bytes) } {
        Ok(()) => Ok(()),
        Err(value) => refuse!(DType, "it holds {value:e}, which is too large for {dtype}"),
    })
}

fn packing(definition: &Definition, index: usize, given: &TensorSpec) -> Packing {
    let in_panels = definition.weights[index].packed_for.and_then(|node| match &definition.nodes[node].shapes {
        ShapeRule::Contraction(contraction) => contraction.packing(given.shape(), given.strides()),
        _ => None,
    });
    in_panels.unwrap_or_else(|| Packing::plain(given.shape(), given.strides()))
}

fn filled(length: usize, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Arc<Memory>> {
    let memory = Memory::for_weights(length)?;
    // SAFETY: the bytes are initialised, and nothing else has them yet.
    fill(unsafe { slice::from_raw_parts_mut(memory.start(), length) }).map(|()| memory.into())
}

fn unreadable(error: io::Error) -> Error {
    Error::new(ErrorKind::Weights, error)
}

impl fmt::Debug for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |(held, _): &(Held, _)| match *held {
            Held::File(file) => file.name,
            Held::One(definition, index) => definition.weight_values()[index].name,
        };
        f.debug_tuple("Weights").field(&self.0.iter().map(name).collect::<Vec<_>>()).finish()
    }
}
