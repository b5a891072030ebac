//! A variant applied to the shapes of a call: every value has a shape and a place, every step a kernel and a tiling.

use gearsmith_core::{Alignment, Axes, Buffer, DType, Dims, Frame, Geometry, Hardware, Operand, Role, Schedule};
use gearsmith_core::{Patterns, Tiling, TilingKey, place};

use crate::entry::definition::{Definition, Node, Setting, ShapeRule, Step, Variant, Wiring};
use crate::entry::signature::Call;
use crate::error::{Error, ErrorKind, Result, refuse};
use crate::execute::{Launch, Needs, Work, index_map};
use crate::kernel::Kernel;
use crate::memory::CACHE_LINE;
use crate::{Attribute, TensorSpec};

#[derive(Clone)]
pub(crate) struct Program {
    pub definition: &'static Definition,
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
        let mut planner = Planner { definition, arguments: call.arguments, dtype, values, hardware };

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
        };
        let keys = variants.map(|Variant { key, .. }| if key.path() == 0 { key.with_path(path) } else { *key });
        let (offsets, intermediates) = planner.place_intermediates();
        let needs = steps.iter().map(|step| step.launch.needs).fold(Needs::NOTHING, Needs::and);
        let (values, arguments) = (planner.values, call.arguments.to_vec());
        Ok(Self { definition, values, offsets, intermediates, steps, needs, keys, arguments })
    }

    /// Whether a call to the same variant would make the same program. Scalars are not part of one.
    #[inline]
    pub fn serves(&self, call: &Call<'_>) -> bool {
        let agree = |(ours, theirs): (&Attribute, &Attribute)| matches!(ours, Attribute::Float(_)) || ours == theirs;
        self.values.iter().zip(call.inputs).all(|(ours, theirs)| ours == theirs)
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

struct Planner<'a> {
    definition: &'static Definition,
    arguments: &'a [Attribute],
    dtype: DType,
    values: Vec<Option<TensorSpec>>,
    hardware: Hardware,
}

impl Planner<'_> {
    fn spec(&self, value: usize) -> TensorSpec {
        self.values[value].expect("nodes come after those that they read")
    }

    fn define(&mut self, value: usize, shape: &[usize]) -> Result<()> {
        let declared = &self.definition.values[value];
        let spec = TensorSpec::new(declared.dtype.unwrap_or(self.dtype), shape);
        self.values[value] = Some(spec.map_err(|error| error.within(format_args!("`{}`", declared.name)))?);
        Ok(())
    }

    fn work(&mut self, node: &'static Node, steps: [&'static Step; 2]) -> Result<Work> {
        match (&node.shapes, steps) {
            (ShapeRule::Patterns { patterns, sizes }, [Step::Tile(aligned), Step::Tile(unaligned)]) => {
                let rows = self.tile_rows(node, patterns, sizes)?;
                let specs: Vec<_> = node.inputs.iter().chain(node.outputs).map(|port| self.spec(port.0)).collect();
                let tiles = aligned.tiles(&specs, rows, &self.hardware);
                Ok(Work::Tiles { kernels: [aligned, unaligned], rows, threads: tiles.min(self.hardware.cores) })
            }
            (_, [&Step::Exact(wiring, aligned, &tiling), &Step::Exact(_, unaligned, _)]) => {
                Ok(Work::Formula { wiring, kernels: [aligned, unaligned], tiling, frame: self.frame(node)? })
            }
            (_, [&Step::Open(wiring, aligned), &Step::Open(_, unaligned)]) => {
                let frame = self.frame(node)?;
                let geometry = self.geometry(&frame, wiring)?;
                let pick = |kernels, alignment| self.pick(kernels, wiring, &geometry, alignment);
                let kernels = [pick(aligned, Alignment::Aligned)?, pick(unaligned, Alignment::Unaligned)?];
                let tiling = Tiling::new(kernels[0].schedule, &wiring.profile, &geometry, &self.hardware);
                Ok(Work::Formula { wiring, kernels, tiling, frame })
            }
            _ => unreachable!("the generator gives both alignments the same kind of step"),
        }
    }

    /// Infers the frame of a map or row node, and with it the shapes of the outputs.
    fn frame(&mut self, node: &Node) -> Result<Frame> {
        let ShapeRule::Frame { reduces, axes, keep_dims } = &node.shapes else { unreachable!("a formula has a frame") };
        let (attribute, axes) =
            axes.map_or(("", Axes::Any), |(name, make, at)| (name, make(at.get(self.arguments).int())));
        let operand = |&(value, role): &(usize, Role)| {
            Some(Operand {
                name: self.definition.values[value].name,
                role,
                shape: self.values[value].as_ref()?.shape(),
            })
        };
        let inputs: Vec<_> = node.inputs.iter().filter_map(operand).collect();
        let frame =
            Frame::infer(&inputs, axes, attribute, *reduces).map_err(|cause| Error::new(ErrorKind::Shape, cause))?;
        for &(value, role) in node.outputs {
            self.define(value, &frame.output_shape(role, keep_dims.get(self.arguments).int() != 0))?;
        }
        Ok(frame)
    }

    /// Goes by shapes alone, so that strides never change the order of a reduction.
    fn geometry(&self, frame: &Frame, wiring: &Wiring) -> Result<Geometry> {
        let mut maps = Vec::with_capacity(wiring.operands.len());
        for wire in wiring.operands {
            let spec = self.spec(wire.value);
            maps.push(index_map(frame, wire, &TensorSpec::new(spec.dtype(), spec.shape())?));
        }
        Ok(Geometry::of(frame, &maps, wiring.profile.reduces))
    }

    fn pick(
        &self,
        kernels: &[&'static Kernel],
        Wiring { profile, .. }: &Wiring,
        geometry: &Geometry,
        alignment: Alignment,
    ) -> Result<&'static Kernel> {
        let best = Schedule::choose(profile, geometry, alignment, &self.hardware);
        let fitting = kernels.iter().filter(|kernel| kernel.schedule.fits(profile, geometry.axis, &self.hardware));
        match fitting.min_by_key(|kernel| (kernel.schedule != best, kernel.schedule != Schedule::Rows)) {
            Some(kernel) => Ok(kernel),
            None => refuse!(Shape, "no kernel was built for rows of {} elements", geometry.axis),
        }
    }

    /// Infers the output shapes of a tile-form node, and returns the rows that its tiles divide.
    fn tile_rows(&mut self, node: &Node, patterns: &Patterns<'_>, sizes: &[(&str, Setting)]) -> Result<usize> {
        let size = |(name, setting): &(&str, Setting)| match setting.get(self.arguments).int() {
            value @ ..0 => refuse!(Argument, "`{name}` is {value}, but a size cannot be negative"),
            value => Ok(value as usize),
        };
        let sizes = sizes.iter().map(size).collect::<Result<Vec<_>>>()?;
        let inputs: Vec<TensorSpec> = node.inputs.iter().map(|port| self.spec(port.0)).collect();
        let shapes: Vec<&[usize]> = inputs.iter().map(TensorSpec::shape).collect();
        let outputs: Vec<Dims> =
            patterns.infer(&shapes, &sizes).map_err(|cause| Error::new(ErrorKind::Shape, cause))?;
        node.outputs.iter().zip(&outputs).try_for_each(|(port, shape)| self.define(port.0, shape))?;
        Ok(patterns.rows(&outputs[0]))
    }

    fn place_intermediates(&self) -> (Vec<usize>, usize) {
        let Definition { inputs, outputs, nodes, reuse_memory, .. } = *self.definition;
        let external = inputs + outputs;
        let buffer = |value| Buffer { bytes: self.spec(value).bytes(), first: usize::MAX, last: 0 };
        let mut buffers: Vec<Buffer> = (external..self.values.len()).map(buffer).collect();
        for (step, node) in nodes.iter().enumerate() {
            for index in node.inputs.iter().chain(node.outputs).filter_map(|port| port.0.checked_sub(external)) {
                buffers[index].first = buffers[index].first.min(step);
                buffers[index].last = if reuse_memory { step } else { usize::MAX };
            }
        }
        place(&buffers, CACHE_LINE)
    }
}
