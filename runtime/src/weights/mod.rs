//! The constants of entries: loaded from a library's file, or packed from the caller's tensors.

mod uploads;

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, ptr, slice};

use gearsmith_core::{Listed, Packing};
use memmap2::Mmap;

use crate::definition::{Definition, ShapeRule, Value, WeightsFile};
use crate::error::{Error, ErrorKind, Result, refuse};
use crate::memory::{Address, Memory};
use crate::tensor::Raw;
use crate::{Device, TensorSpec, View};
use uploads::Uploads;

/// Weights in the form that kernels read, for [`Session::with_weights`](crate::Session::with_weights).
///
/// Clones share the memory. A library that embeds its weights needs none of this, unless you replace some.
#[derive(Clone, Default)]
pub struct Weights(Vec<(Held, Arc<Bytes>)>);

/// A weight or a file of them, and the copies that GPUs have of those.
struct Bytes {
    home: Home,
    uploads: Uploads,
}

enum Home {
    Own(Memory),
    Mapped(Mmap),
}

#[derive(Clone, Copy)]
enum Held {
    File(&'static WeightsFile),
    One(&'static Definition, usize),
}

impl Weights {
    pub(crate) fn mapped(expected: &'static WeightsFile, path: &Path) -> Result<Self> {
        const CHECKED_WHOLE: usize = 16 << 20;
        let file = File::open(path).map_err(unreadable)?;
        if file.metadata().map_err(unreadable)?.is_dir() {
            refuse!(Weights, "it is a folder");
        }
        // SAFETY: the caller keeps the file as it is, as for a library's own code.
        let bytes = unsafe { Mmap::map(&file) }.map_err(unreadable)?;
        let checked = match bytes.len() {
            ..=CHECKED_WHOLE => expected.header.check(&bytes),
            length => expected.header.check_start(&bytes, length as u64),
        };
        checked.map_err(|cause| Error::new(ErrorKind::Weights, cause))?;
        Ok(Self(vec![(Held::File(expected), Bytes::new(Home::Mapped(bytes)))]))
    }

    pub(crate) fn copied(expected: &'static WeightsFile, bytes: &[u8]) -> Result<Self> {
        expected.header.check(bytes).map_err(|cause| Error::new(ErrorKind::Weights, cause))?;
        let memory = filled(bytes.len(), |own| {
            own.copy_from_slice(bytes);
            Ok(())
        });
        Ok(Self(vec![(Held::File(expected), memory?)]))
    }

    /// Those of an entry's weights that are among the tensors.
    pub(crate) fn packed(definition: &'static Definition, tensors: &[(&str, View<'_>)]) -> Result<Self> {
        let pack = |(index, &Value { name, .. }): (usize, &Value)| {
            let &(_, view) = tensors.iter().find(|(given, _)| *given == name)?;
            let within = |error: Error| error.within(format_args!("{}: weight `{name}`", definition.name));
            Some(pack(definition, index, view).map(|bytes| (Held::One(definition, index), bytes)).map_err(within))
        };
        definition.weight_values().iter().enumerate().filter_map(pack).collect::<Result<_>>().map(Self)
    }

    /// Those of both, where `newer` wins.
    pub(crate) fn and(&self, newer: &Self) -> Self {
        let kept = self.0.iter().filter(|(held, _)| !newer.0.iter().any(|(other, _)| held.is(other)));
        Self(kept.chain(&newer.0).cloned().collect())
    }

    /// Where a weight of an entry lies on a device, for as long as `self` lives. A GPU has it in this layout.
    pub(crate) fn address(
        &self,
        definition: &'static Definition,
        index: usize,
        layout: &TensorSpec,
        device: Device,
    ) -> Result<Address> {
        let ((start, uploads), value) = (self.find(definition, index)?, &definition.weight_values()[index]);
        if device == Device::Cpu {
            return Ok(Address(start));
        }
        let stored = value.of_a_weight()?;
        // SAFETY: the weight lies there, for as long as its uploads live.
        let found =
            unsafe { uploads.get(Raw::new(stored, start), &packing(definition, index, &stored), layout, device) };
        found.map_err(|error| error.within(format_args!("weight `{}`", value.name)))
    }

    fn find(&self, definition: &'static Definition, index: usize) -> Result<(*mut u8, &Uploads)> {
        static OF_EMBEDDED: Uploads = Uploads::new();
        let held = |wanted: Held| {
            self.0.iter().find(|(held, _)| held.is(&wanted)).map(|(_, bytes)| (bytes.start(), &bytes.uploads))
        };
        let name = definition.weight_values()[index].name;
        match (held(Held::One(definition, index)), definition.weights[index].stored) {
            (Some(found), _) => Ok(found),
            (None, None) => refuse!(
                Weights,
                "weight `{name}` is given at run time, but the session has none; pack it, and add it with `with_weights`"
            ),
            (None, Some((file, offset))) => {
                match held(Held::File(file)).or(file.embedded.map(|it| (it.0.as_ptr().cast_mut(), &OF_EMBEDDED))) {
                    Some((start, uploads)) => Ok((start.wrapping_add(offset), uploads)),
                    None => refuse!(Weights, "weight `{name}` is in `{}`, which the session has not loaded", file.name),
                }
            }
        }
    }
}

impl Bytes {
    fn new(home: Home) -> Arc<Self> {
        Self { home, uploads: Uploads::new() }.into()
    }

    fn start(&self) -> *mut u8 {
        match &self.home {
            Home::Own(memory) => memory.start(),
            Home::Mapped(file) => file.as_ptr().cast_mut(),
        }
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

fn pack(definition: &Definition, index: usize, view: View<'_>) -> Result<Arc<Bytes>> {
    let (declared, given) = (definition.weight_values()[index].of_a_weight()?, view.spec());
    if given.shape() != declared.shape() {
        refuse!(Shape, "it has shape {}, but is declared as {}", Listed(given.shape()), Listed(declared.shape()));
    }
    if given.dtype() != declared.dtype() && !(given.dtype().is_float() && declared.dtype().is_float()) {
        let expected = if declared.dtype().is_float() { "a float" } else { declared.dtype().name() };
        refuse!(DType, "it is {}, but must be {expected}", given.dtype());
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

fn filled(length: usize, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Arc<Bytes>> {
    let memory = Memory::zeroed(Device::Cpu, length)?;
    // SAFETY: the bytes are initialised, and nothing else has them yet.
    fill(unsafe { slice::from_raw_parts_mut(memory.start(), length) }).map(|()| Bytes::new(Home::Own(memory)))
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
