//! The steps of contractions, and the places of weights in their file.

use std::rc::Rc;

use gearsmith_core::weights_file::Header;
use gearsmith_core::{Contraction, DType, Listed, Packing, Space, Tuning, contiguous_strides};

use super::steps::{Case, Steps};
use super::{Pool, Step, Stored, bounds};
use crate::graph::{Entry, Value};
use crate::source::TensorData;

impl Steps<'_> {
    /// It has a blocking if the gear fixes every shape.
    pub fn contraction_step(&mut self, index: usize, contraction: &Contraction, case: &Case<'_>) -> Step {
        let (node, hardware, deterministic) =
            (&self.entry.nodes[index], self.hardware, self.entry.options.deterministic());
        let shape = |value: &Option<usize>| bounds::known(case.inferred.shapes[(*value)?].as_ref()?);
        let required = node.inputs.iter().zip(&node.operator.inputs).filter(|(_, input)| !input.optional);
        let inputs: Option<Vec<_>> = required.map(|(value, _)| shape(value)).collect();
        let blocking = inputs.zip(shape(&node.outputs[0])).map(|(inputs, output)| {
            let inputs: Vec<&[usize]> = inputs.iter().map(|shape| &shape[..]).collect();
            let problem = || {
                let shapes: Vec<String> = inputs.iter().map(|shape| Listed(shape).to_string()).collect();
                (shapes.join(" "), Space::of_contraction(contraction, (&inputs, &output), deterministic, &hardware))
            };
            let blocking = match self.tuning(index, case, problem) {
                Some((_, Tuning::Contraction(blocking))) => blocking,
                _ => contraction.blocking(&inputs, &output, &hardware),
            };
            let name = self.tiling_name(case);
            self.pool.blockings.share(blocking, || (name, blocking))
        });
        if node.over_ranks { Step::AllReduce { blocking } } else { Step::Contract { blocking, maps: node.epilogue } }
    }
}

impl Pool {
    /// Gives each weight that comes from a file its place. Entries share those that are stored alike.
    pub(super) fn store_weights(&mut self, entry: &Entry) {
        for stored in entry.weights().filter_map(|(value, _)| Stored::of(entry, value)) {
            let offset = self.stored.all().last().map_or(Header::BYTES, |last| last.item.end());
            self.stored.share(stored.key(), || (stored.name.clone(), Stored { offset, ..stored }));
        }
    }

    /// Where a weight lies in the file, unless it is given at run time.
    pub fn offset_of(&self, entry: &Entry, value: &Value) -> Option<usize> {
        Some(self.stored.find(&Stored::of(entry, value)?.key())?.offset)
    }
}

impl Stored {
    fn of(entry: &Entry, value: &Value) -> Option<Self> {
        let weight = value.weight.as_ref()?;
        let data = weight.data.clone()?;
        let strides = contiguous_strides(&data.shape);
        let in_panels =
            weight.packed_for.and_then(|node| entry.nodes[node].contraction()?.packing(&data.shape, &strides));
        let packing = in_panels.unwrap_or_else(|| Packing::plain(&data.shape, &strides));
        Some(Self {
            name: value.name.clone(),
            place: weight.place.clone(),
            data,
            packing,
            dtype: value.dtype?,
            offset: 0,
        })
    }

    fn key(&self) -> (Rc<TensorData>, Packing, DType) {
        (self.data.clone(), self.packing.clone(), self.dtype)
    }

    /// Where the next may begin.
    pub fn end(&self) -> usize {
        self.offset + self.packing.bytes(self.dtype).next_multiple_of(Header::BYTES)
    }
}
