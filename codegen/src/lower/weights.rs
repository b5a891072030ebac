//! What a library needs of its weights file, and the place of each tensor there.
//!
//! The needs follow from names, shapes and formats alone. Equal tensors share their bytes, but only the file knows that.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use gearsmith_core::contraction::{Bits, Spacing, Unfit};
use gearsmith_core::weights_file::{CODE, HEADER, Need};
use gearsmith_core::{Contraction, DType, Packing, contiguous_strides};

use crate::ir::{Constant, Entry, Value, Weight};
use crate::source::{Place, TensorData};

/// A source with more elements is not stored beside what was folded from it, which would double most files.
const MOST_KEPT: usize = 1 << 14;

/// A literal with more bytes goes into the file.
const MOST_IN_CODE: usize = 1 << 15;

#[derive(Default)]
pub(crate) struct Weights {
    /// In the order of the file.
    pub stored: Vec<Stored>,
    pub needs: Vec<Needed>,
    /// By the name of the entry.
    entries: HashMap<String, EntryWeights>,
    offsets: HashMap<(Rc<TensorData>, Packing, DType), usize>,
    /// The first need for each tensor of the user's, in each dtype and format.
    firsts: HashMap<(Identity, DType, String), usize>,
}

/// Entries have the same tensor if they share its memory, or write the same file for the same name.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Identity {
    Memory(*const TensorData),
    Written { file: String, name: String },
}

/// A tensor in the file.
#[derive(Clone)]
pub(crate) struct Stored {
    pub name: String,
    pub place: Place,
    pub data: Rc<TensorData>,
    pub packing: Packing,
    pub dtype: DType,
    pub offset: usize,
    pub is_compressed: bool,
}

/// A [`Need`], and where this build's file has it.
pub(crate) struct Needed {
    entry: String,
    name: String,
    dtype: DType,
    shape: Vec<usize>,
    format: String,
    bytes: usize,
    as_floats: Option<usize>,
    first: Option<usize>,
    pub offset: usize,
}

pub(crate) enum Supply {
    Given,
    /// In the weights file, as the need at this position.
    File(usize),
    /// The importer's own constants change with its version, so the library has them and its file stays usable.
    Code(Vec<u8>),
}

#[derive(Default)]
pub(crate) struct EntryWeights {
    /// For each weight, where it comes from, and its constant if it has one.
    pub weights: Vec<(Supply, Option<usize>)>,
    /// Each with the need that keeps it for folding again, if any.
    pub constants: Vec<(Constant, Option<usize>)>,
}

impl Weights {
    pub fn of(&self, entry: &Entry) -> &EntryWeights {
        &self.entries[&entry.name.value]
    }

    pub(super) fn add(&mut self, entry: &Entry) {
        let (constants, places) = constants(entry);
        let supplies: Vec<_> = entry.graph.weights().map(|(value, weight)| self.supply(entry, value, weight)).collect();
        self.mark_compressed(entry, &supplies);
        let operands: HashSet<usize> =
            constants.iter().flat_map(|it| &it.recipe).flat_map(|it| &it.1).copied().collect();
        let keep = |(index, constant): (usize, Constant)| {
            let Constant { name, data, fixed, .. } = &constant;
            let fact =
                fixed.map(|checksum| format!("{checksum:016x}")).or(constant.stays_finite.then(|| "finite".into()));
            if let Some(fact) = fact.filter(|_| constant.is_stored) {
                self.needs.push(Needed::new(entry, name, data, data.dtype, format!("{CODE}{fact}")));
            }
            let is_small = data.bytes.len() <= MOST_KEPT * data.dtype.size();
            let is_kept = operands.contains(&index) && constant.recipe.is_none() && (is_small || fixed.is_some());
            // A fixed operand may have no name, so its checksum stands for one.
            let key = fixed.map_or(name.clone(), |checksum| format!("#{checksum:016x}"));
            let plain = Packing::plain(&data.shape, &contiguous_strides(&data.shape));
            let kept = is_kept.then(|| self.store(entry, (&key, &entry.name.place), data, plain, data.dtype));
            (constant, kept)
        };
        let constants = constants.into_iter().enumerate().map(keep).collect();
        let weights = supplies.into_iter().zip(places).collect();
        self.entries.insert(entry.name.value.clone(), EntryWeights { weights, constants });
    }

    fn mark_compressed(&mut self, Entry { graph, options, .. }: &Entry, supplies: &[Supply]) {
        for (supply, readers) in supplies.iter().zip(&graph.readers()[graph.inputs + graph.outputs..]) {
            if let Supply::File(need) = *supply
                && readers.iter().any(|&(node, _)| options.compresses(graph.nodes[node].labels()))
            {
                let after = self.stored.partition_point(|stored| stored.offset <= self.needs[need].offset);
                self.stored[after - 1].is_compressed = true;
            }
        }
    }

    /// Whether the runtime must have the feature `compression`.
    pub fn need_compression(&self) -> bool {
        self.stored.iter().any(|it| it.is_compressed || it.packing.stripes().is_some_and(|it| it.format.is_sparse))
    }

    fn supply(&mut self, entry: &Entry, value: &Value, weight: &Weight) -> Supply {
        let Some((data, dtype)) = weight.data.as_ref().zip(value.ty.dtype) else { return Supply::Given };
        let strides = contiguous_strides(&data.shape);
        let reader =
            value.packed_for().map(|node| entry.graph.nodes[node].op.contraction().unwrap_or(Contraction::OF_TABLE));
        let in_panels = |format| reader?.packing(&data.shape, &strides, format);
        let packing = in_panels(value.format()).unwrap_or_else(|| Packing::plain(&data.shape, &strides));
        if weight.is_literal && packing.bytes(dtype) <= MOST_IN_CODE {
            let mut bytes = vec![0; packing.bytes(dtype)];
            // One that does not fit its dtype is reported when the file is packed.
            if data.pack(&packing, dtype, &mut bytes).is_ok() {
                return Supply::Code(bytes);
            }
        }
        let need = self.store(entry, (&value.name, &weight.place), data, packing, dtype);
        self.needs[need].first = Some(self.first(need, data, &weight.place));
        self.needs[need].as_floats = value.format().and(in_panels(None)).map(|floats| floats.bytes(dtype));
        Supply::File(need)
    }

    /// Adds a need, and its tensor unless the file has an equal one.
    fn store(
        &mut self,
        entry: &Entry,
        (name, place): (&str, &Place),
        data: &Rc<TensorData>,
        packing: Packing,
        dtype: DType,
    ) -> usize {
        let (needed, bytes, end) =
            (Needed::new(entry, name, data, dtype, packing.to_string()), packing.bytes(dtype), self.end());
        let offset = *self.offsets.entry((data.clone(), packing.clone(), dtype)).or_insert_with(|| {
            let (name, place, data) = (name.into(), place.clone(), data.clone());
            self.stored.push(Stored { name, place, data, packing, dtype, offset: end, is_compressed: false });
            end
        });
        self.needs.push(Needed { bytes, offset, ..needed });
        self.needs.len() - 1
    }

    fn first(&mut self, need: usize, data: &Rc<TensorData>, place: &Place) -> usize {
        let Needed { name, dtype, format, .. } = &self.needs[need];
        let written = match place {
            Place::Bytes(source, bytes) => source.text.get(bytes.clone()),
            Place::Token(_) | Place::Nowhere => None,
        };
        let written = written.map(|file| Identity::Written { file: file.into(), name: name.clone() });
        let identities = written.into_iter().chain([Identity::Memory(Rc::as_ptr(data))]);
        let keys: Vec<_> = identities.map(|identity| (identity, *dtype, format.clone())).collect();
        let first = keys.iter().find_map(|key| self.firsts.get(key)).copied().unwrap_or(need);
        self.firsts.extend(keys.into_iter().map(|key| (key, first)));
        first
    }

    /// Where the last tensor ends, with its filling.
    pub fn end(&self) -> usize {
        self.stored.last().map_or(HEADER, |last| last.offset + last.packing.bytes(last.dtype).next_multiple_of(HEADER))
    }
}

/// The constants of an entry and of each model that is a node of it, and the place of each weight among them.
fn constants(entry: &Entry) -> (Vec<Constant>, Vec<Option<usize>>) {
    let mut all = entry.constants.to_vec();
    let mut starts = HashMap::from([((Rc::as_ptr(&entry.constants), ""), 0)]);
    let places = entry.graph.weights().map(|(value, weight)| {
        let (table, place) = weight.constant.as_ref()?;
        // A graph puts the name of a node's result before the names of that node's weights.
        let prefix = value.name.strip_suffix(&*table[*place].name).unwrap_or_default();
        let start = *starts.entry((Rc::as_ptr(table), prefix)).or_insert_with(|| {
            let start = all.len();
            all.extend(table.iter().cloned().map(|mut constant| {
                constant.name.insert_str(0, prefix);
                constant.recipe.iter_mut().flat_map(|it| &mut it.1).for_each(|operand| *operand += start);
                constant
            }));
            start
        });
        Some(start + place)
    });
    let places = places.collect();
    (all, places)
}

impl TensorData {
    pub(crate) fn pack(&self, packing: &Packing, dtype: DType, to: &mut [u8]) -> Result<(), Unfit> {
        if let Some((grid, stripes)) =
            self.grid.as_ref().zip(packing.stripes().filter(|it| it.format.bits != Bits::ThirtyTwo))
        {
            let known = |at: isize| grid.at(at as usize);
            let known = |at| Some(Spacing { zero: known(at).zero + stripes.format.bits.zero(), ..known(at) });
            packing.quantize(|at| self.float(at as usize), &known, to);
            return Ok(());
        }
        let size = self.dtype.size();
        let read = |index: isize, count: usize| &self.bytes[index as usize * size..][..count * size];
        packing.pack((self.dtype, read), dtype, to)
    }
}

impl Needed {
    /// One that takes no bytes.
    fn new(entry: &Entry, name: &str, data: &TensorData, dtype: DType, format: String) -> Self {
        let (entry, name, shape) = (entry.name.value.clone(), name.into(), data.shape.clone());
        Self { entry, name, dtype, shape, format, bytes: 0, as_floats: None, first: None, offset: HEADER }
    }

    pub fn need(&self) -> Need<'_> {
        let Self { entry, name, dtype, shape, format, bytes, as_floats, first, .. } = self;
        Need { entry, name, dtype: *dtype, shape, format, bytes: *bytes, as_floats: *as_floats, first: *first }
    }
}
