//! The constants of entries: loaded from a library's file, or packed from the caller's tensors.

mod derived;
mod file;
mod packed;
mod refold;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, ptr};

use gearsmith_core::contraction::WeightFormat;

use crate::contraction::{Broadcasts, Pairing};
use crate::definition::{Aligned, Definition, Supply, Weight, WeightsFile};
use crate::error::{Error, Result, refuse};
use crate::memory::Address;
use crate::tensor::Raw;
use crate::{Device, Isa, TensorSpec, View};
pub(crate) use derived::Concatenation;
use derived::Derived;
use file::Contents;
pub(crate) use file::Loaded;
use packed::{Packed, packing};
use refold::{Refolded, check};

/// Weights in the form that kernels read, for [`Session::with_weights`](crate::Session::with_weights).
///
/// Clones share the memory. A library that embeds its weights needs none of this, unless you replace some.
#[derive(Clone, Default)]
pub struct Weights {
    files: Vec<(&'static WeightsFile, Arc<Loaded>)>,
    /// The caller's tensors, the latest last.
    given: Vec<(&'static Definition, Part, Arc<Packed>)>,
    /// What has been folded from those, by the address of the entry's definition. The first plan adds it.
    refolded: Arc<Mutex<HashMap<usize, Refolded>>>,
    /// The concatenations on GPUs of weights that come from different places.
    mixed: Arc<Derived>,
}

/// The code for weights. Only entries that have any refer to it, so that other libraries do not link it.
pub(crate) struct Loader {
    pub read: fn(&WeightsFile, &Path) -> Result<Loaded>,
    pub map: unsafe fn(&WeightsFile, &Path) -> Result<Loaded>,
    pub copy: fn(&WeightsFile, &[u8]) -> Result<Loaded>,
    pub pack: fn(&'static Definition, &[Named<'_>]) -> Result<Weights>,
    pub place: fn(&Weights, &'static Definition, Layouts<'_>, Device, Pairs) -> Places,
}

pub(crate) static LOADER: Loader =
    Loader { read: Loaded::read, map: Loaded::map, copy: Loaded::copy, pack: Weights::packed, place: Weights::place };

type Named<'a> = (&'a str, View<'a>);
/// That of each value, and the values that lie together.
type Layouts<'a> = (&'a [Option<TensorSpec>], &'a [Concatenation]);
/// How a session pairs products, if it does.
type Pairs = Option<(Isa, Broadcasts)>;
type Places = Result<Arc<[Placed]>>;

/// A weight as a step reads it.
pub(crate) struct Placed {
    pub start: Address,
    pub pairing: Option<Arc<Pairing>>,
}

/// What a tensor of the caller's stands for, as an index into a list of the entry's definition.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Weight(usize),
    /// One that others were folded from. It is row-major.
    Constant(usize),
}

impl Weights {
    pub(crate) fn of_file(library: &'static WeightsFile, loaded: Loaded) -> Self {
        Self { files: vec![(library, loaded.into())], ..Self::default() }
    }

    /// Those of an entry's weights that are among the tensors.
    fn packed(definition: &'static Definition, tensors: &[Named<'_>]) -> Result<Self> {
        let find = |name: &str| tensors.iter().find(|(given, _)| *given == name).map(|&(_, view)| view);
        let within = |name| move |error: Error| error.within(format_args!("{}: weight `{name}`", definition.name));
        let (constants, mut given) = (definition.constants, Vec::new());
        for (index, constant) in constants.iter().enumerate().filter(|(_, constant)| constant.is_named) {
            let Some(view) = find(constant.name) else { continue };
            let plain = TensorSpec::new(constant.dtype, constant.shape).and_then(|spec| Packed::plain(&spec, view));
            let plain = plain
                .and_then(|plain| check(constant, plain.bytes()).map(|()| plain))
                .map_err(within(constant.name))?;
            let is_operand = constants.iter().flat_map(|it| it.recipe).any(|(_, operands)| operands.contains(&index));
            if is_operand && constant.fixed.is_none() {
                given.push((definition, Part::Constant(index), plain));
            }
        }
        for (index, value) in definition.weight_values().iter().enumerate() {
            let Some(view) = find(value.name) else { continue };
            // It has just been found equal, and rounding it anew could change its integers.
            let Weight { constant, format, .. } = definition.weights[index];
            if format.is_some() && constant.is_some_and(|constant| constants[constant].fixed.is_some()) {
                continue;
            }
            let packed = Packed::weight(definition, index, view).map_err(within(value.name))?;
            given.push((definition, Part::Weight(index), packed));
        }
        Ok(Self { given, ..Self::default() })
    }

    /// Those of both, where `newer` wins.
    pub(crate) fn and(&self, newer: &Self) -> Self {
        if self.files.is_empty() && self.given.is_empty() {
            return newer.clone();
        }
        let files = self.files.iter().filter(|(own, _)| !newer.files.iter().any(|(other, _)| ptr::eq(*own, *other)));
        let given = self.given.iter().filter(|(definition, part, _)| newer.given(definition, *part).is_none());
        Self {
            files: files.chain(&newer.files).cloned().collect(),
            given: given.chain(&newer.given).cloned().collect(),
            ..Self::default()
        }
    }

    /// Where each weight of an entry lies on a device, for as long as `self` lives. A GPU has it in the given layout.
    fn place(
        &self,
        definition: &'static Definition,
        (layouts, together): Layouts<'_>,
        device: Device,
        pairs: Pairs,
    ) -> Places {
        let (refolded, first) = (self.refolded(definition)?, definition.inputs + definition.outputs);
        let find = |index: usize| match refolded.as_ref().and_then(|refolded| refolded[index].as_ref()) {
            Some(packed) => Ok((packed.bytes(), &packed.derived)),
            None => self.find(definition, index),
        };
        let stored = |&value: &usize| {
            let ((bytes, derived), spec) = (find(value - first)?, definition.values[value].fixed_spec()?);
            Ok(((Raw::new(spec, bytes.as_ptr().cast_mut()), packing(definition, value - first, &spec)), derived))
        };
        let place = |value: usize| {
            if device == Device::Cpu {
                let (bytes, derived) = find(value - first)?;
                // SAFETY: the weight lies there in that packing, and the session's instruction set is supported.
                let pairing = pairs
                    .and_then(|(isa, way)| unsafe { derived.pairing(bytes, &definition.pairable(value)?, isa, way) });
                return Ok(Placed { start: Address(bytes.as_ptr().cast_mut()), pairing });
            }
            let (values, axis, layout) = match together.iter().find(|it| it.values.contains(&value)) {
                Some(Concatenation { values, axis, whole }) => (&values[..], *axis, whole),
                None => (&[value][..], 0, layouts[value].as_ref().expect("every weight has a layout")),
            };
            let (parts, owners): (Vec<_>, Vec<&Derived>) = values.iter().map(stored).collect::<Result<_>>()?;
            let derived = if owners.iter().all(|&it| ptr::eq(it, owners[0])) { owners[0] } else { &self.mixed };
            // SAFETY: each weight lies there in that packing, and lives as long as its copy.
            let found = unsafe { derived.upload(&parts, axis, layout, device) };
            let start =
                found.map_err(|error| error.within(format_args!("weight `{}`", definition.values[value].name)))?;
            Ok(Placed { start, pairing: None })
        };
        (first..first + definition.weights.len()).map(place).collect()
    }

    /// A weight of floats in a format of integers. It is never freed.
    #[cfg_attr(feature = "without-contractions", allow(dead_code, reason = "nothing leads here"))]
    pub(crate) fn leak_as(
        &self,
        definition: &'static Definition,
        index: usize,
        format: WeightFormat,
    ) -> Result<&'static Aligned<[u8]>> {
        let packed = Packed::rounded(definition, index, self.find(definition, index)?.0, Some(format))?;
        let bytes: *const [u8] = Box::leak(Box::new(packed)).bytes();
        // SAFETY: the memory is aligned, has whole lines, and is never freed.
        Ok(unsafe { &*(bytes as *const Aligned<[u8]>) })
    }

    fn refolded(&self, definition: &'static Definition) -> Result<Option<Refolded>> {
        if !self.given.iter().any(|&(own, part, _)| ptr::eq(own, definition) && matches!(part, Part::Constant(_)))
            && (0..definition.weights.len()).all(|index| self.as_floats(definition, index).is_none())
        {
            return Ok(None);
        }
        let (mut all, key) = (self.refolded.lock().unwrap_or_else(PoisonError::into_inner), ptr::from_ref(definition));
        if let Some(refolded) = all.get(&key.addr()) {
            return Ok(Some(refolded.clone()));
        }
        Ok(Some(all.entry(key.addr()).or_insert(refold::refold(self, definition)?).clone()))
    }

    fn find(&self, definition: &'static Definition, index: usize) -> Result<(&[u8], &Derived)> {
        if let Some((_, packed)) = self.given(definition, Part::Weight(index)) {
            return Ok((packed.bytes(), &packed.derived));
        }
        let name = definition.weight_values()[index].name;
        match definition.weights[index].supply {
            Supply::Given => refuse!(
                Weights,
                "weight `{name}` is given at run time, but the session has none; pack it, and add it with `with_weights`"
            ),
            Supply::File(library, need) => {
                let file = self.file(library, name)?;
                Ok((file.tensor(need).expect("a file that opens has all that kernels read"), file.derived))
            }
            Supply::Code(bytes) => Ok((&bytes.0, &derived::OF_EMBEDDED)),
        }
    }

    /// The panels of a weight of integers, if it is to come from a file that has it as floats.
    fn as_floats(&self, definition: &Definition, index: usize) -> Option<&[u8]> {
        let Weight { supply: Supply::File(library, need), format: Some(_), .. } = definition.weights[index] else {
            return None;
        };
        let (_, loaded) = self.files.iter().find(|(own, _)| ptr::eq(*own, library))?;
        loaded.contents(library).floats(need).filter(|_| self.given(definition, Part::Weight(index)).is_none())
    }

    /// A tensor of the caller's, after its place among them.
    fn given(&self, definition: &Definition, part: Part) -> Option<(usize, &Packed)> {
        let turn = self.given.iter().position(|(own, own_part, _)| ptr::eq(*own, definition) && *own_part == part)?;
        Some((turn, &self.given[turn].2))
    }

    /// The file that has the weight of this name.
    fn file(&self, library: &'static WeightsFile, name: &str) -> Result<Contents<'_>> {
        if let Some((_, loaded)) = self.files.iter().find(|(own, _)| ptr::eq(*own, library)) {
            return Ok(loaded.contents(library));
        }
        match Contents::embedded(library)? {
            Some(contents) => Ok(contents),
            None => refuse!(Weights, "weight `{name}` is in `{}`, which the session has not loaded", library.name),
        }
    }
}

impl fmt::Debug for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let given = self.given.iter().map(|&(definition, part, _)| match part {
            Part::Weight(index) => definition.weight_values()[index].name,
            Part::Constant(index) => definition.constants[index].name,
        });
        let names: Vec<&str> = self.files.iter().map(|(library, _)| library.name).chain(given).collect();
        f.debug_tuple("Weights").field(&names).finish()
    }
}
