//! A variant applied to the shapes of a call: every value has a shape and a place, every step a kernel and a tiling.

use gearsmith_core::{DType, Hardware, TilingKey};

use super::planner::Planner;
use crate::entry::definition::{Definition, Node, Variant};
use crate::entry::signature::Call;
use crate::error::Result;
use crate::execute::{Launch, Needs, Work};
use crate::{Attribute, Device, TensorSpec};

#[derive(Clone)]
pub(crate) struct Program {
    pub definition: &'static Definition,
    pub device: Device,
    /// The layout of each value. An absent input has none.
    pub values: Vec<Option<TensorSpec>>,
    /// Where each intermediate lies in the workspace, and where the last one ends.
    pub offsets: Vec<usize>,
    pub intermediates: usize,
    pub steps: Vec<Planned>,
    /// What the steps need if every operand has the strides in `values`.
    pub needs: Needs,
    /// Aligned, then unaligned.
    pub keys: [TilingKey; 2],
    /// The attributes of the call that it was made for.
    pub arguments: Vec<Attribute>,
}

#[derive(Clone)]
pub(crate) struct Planned {
    pub node: &'static Node,
    pub work: Work,
    pub launch: Launch,
}

impl Program {
    /// `variants` are the aligned and the unaligned one.
    pub fn new(call: &Call<'_>, dtype: DType, variants: [&'static Variant; 2]) -> Result<Self> {
        let definition = call.definition;
        let mut values = call.inputs.to_vec();
        values.resize(definition.values.len(), None);
        let hardware = Hardware::CPU.with_cores(definition.cores);
        let mut planner =
            Planner { definition, session: call.session, arguments: call.arguments, dtype, values, hardware };

        let mut steps = Vec::with_capacity(definition.nodes.len());
        for (index, node) in definition.nodes.iter().enumerate() {
            let work = planner.work(node, variants.map(|variant| &variant.steps[index])).map_err(|error| {
                if definition.nodes.len() == 1 {
                    error
                } else {
                    error.within(format_args!("node {index} ({})", node.kind))
                }
            })?;
            steps.push(Planned { node, launch: Launch::new(node, &work, &|value| planner.spec(value)), work });
        }

        let path = match &steps[0].work {
            Work::Formula { wiring, kernels, tiling, .. } => {
                kernels[0].schedule.path(&wiring.profile, &tiling.geometry(), &hardware)
            }
            Work::Tiles { .. } => TilingKey::TILE_PATH,
            Work::Cuda(work) => work.tiling.path(work.kernels[0].schedule),
        };
        let keys = variants.map(|Variant { key, .. }| if key.path() == 0 { key.with_path(path) } else { *key });
        let (offsets, intermediates) = planner.place_intermediates();
        let needs = steps.iter().map(|step| step.launch.needs).fold(Needs::NOTHING, Needs::and);
        let (values, arguments) = (planner.values, call.arguments.to_vec());
        Ok(Self {
            definition,
            device: call.session.device(),
            values,
            offsets,
            intermediates,
            steps,
            needs,
            keys,
            arguments,
        })
    }

    /// Whether a call to the same variant would make the same program. Scalars are not part of one.
    #[inline]
    pub fn serves(&self, call: &Call<'_>) -> bool {
        let agree = |(ours, theirs): (&Attribute, &Attribute)| matches!(ours, Attribute::Float(_)) || ours == theirs;
        self.device == call.session.device()
            && self.values.iter().zip(call.inputs).all(|(ours, theirs)| ours == theirs)
            && self.arguments.iter().zip(call.arguments).all(agree)
    }

    /// The layout of a value that is not an absent input.
    pub fn spec(&self, value: usize) -> &TensorSpec {
        self.values[value].as_ref().expect("no step of this variant reaches an absent input")
    }

    pub fn external(&self) -> usize {
        self.definition.inputs + self.definition.outputs
    }

    /// Prepares the steps anew after a change to the strides in `values`.
    pub fn relaunch(&mut self) {
        for index in 0..self.steps.len() {
            let Planned { node, work, .. } = &self.steps[index];
            self.steps[index].launch = Launch::new(node, work, &|value| *self.spec(value));
        }
        self.needs = self.steps.iter().map(|step| step.launch.needs).fold(Needs::NOTHING, Needs::and);
    }
}
