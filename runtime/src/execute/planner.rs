//! Goes through the nodes of a call: infers their shapes, and picks their kernels.

use arrayvec::ArrayVec;
use gearsmith_core::moves::Rearrangement;
use gearsmith_core::{
    Alignment, Axes, Blocking, Contraction, DType, Dims, Frame, Geometry, Hardware, Operand, Role, Schedule,
};
use gearsmith_core::{Dim, Few, Move, Space, Term, Tiling, Tuning, limits};

use super::caches::Caches;
use super::{ContractionWork, GpuWork, MoveWork, TileWork, Work};
use crate::contraction::ARE_BUILT;
use crate::definition::{Definition, Node, Setting, ShapeRule, Step};
use crate::error::{Error, ErrorKind, Result, refuse};
use crate::kernel::{Kernel, Wiring, index_map};
use crate::tile::TileKernel;
use crate::weights::Concatenation;
use crate::{Attribute, Session, TensorSpec};

pub(super) struct Planner<'a> {
    pub definition: &'static Definition,
    pub session: &'a Session,
    pub arguments: &'a [Attribute],
    pub dtype: DType,
    pub values: &'a mut Vec<Option<TensorSpec>>,
    pub caches: &'a mut Caches,
    pub hardware: Hardware,
    /// How many nodes read each value. It is empty on the CPU.
    pub readers: Vec<usize>,
    /// Whether each value is only ever inside a call of a GPU's library.
    pub is_fused_away: &'a mut [bool],
    pub concatenations: &'a mut Vec<Concatenation>,
}

impl Planner<'_> {
    pub fn spec(&self, value: usize) -> TensorSpec {
        self.values[value].expect("nodes come after those that they read")
    }

    /// A cache may be stored as another.
    pub fn declared_dtype(&self, value: usize) -> DType {
        let declared = &self.definition.values[value];
        declared.on_gpu.filter(|_| self.session.gpu().is_some()).or(declared.dtype).unwrap_or(self.dtype)
    }

    pub fn define(&mut self, value: usize, shape: &[usize]) -> Result<()> {
        let (declared, spec) = (&self.definition.values[value], TensorSpec::new(self.declared_dtype(value), shape));
        let spec = if declared.channels_last { spec.map(TensorSpec::channels_last) } else { spec };
        self.values[value] = Some(spec.map_err(|error| error.within(format_args!("`{}`", declared.name)))?);
        Ok(())
    }

    pub fn work(&mut self, index: usize, steps: [&'static Step; 2], tuning: Option<&str>) -> Result<Work> {
        let node = &self.definition.nodes[index];
        match (&node.shapes, steps) {
            _ if self.is_skipped(node) => Ok(Work::Skipped),
            (_, [Step::OnHost(..) | Step::Cuda(..) | Step::OnGpu(..), _]) if self.session.gpu().is_none() => {
                unreachable!("only a session on a GPU takes their variants")
            }
            (ShapeRule::Patterns { .. }, [Step::Tile(aligned), Step::Tile(unaligned)]) => {
                self.tile_work(node, [aligned, unaligned]).map(Work::Tiles)
            }
            (ShapeRule::Patterns { .. }, [Step::OnHost(code, aligned), Step::OnHost(_, unaligned)]) => {
                let work = self.tile_work(node, [aligned, unaligned])?;
                self.gpu_op(node, code, GpuWork::Tiles(work), None)
            }
            (_, [&Step::Exact(wiring, aligned, &tiling), &Step::Exact(_, unaligned, _)]) => {
                Ok(Work::Formula { wiring, kernels: [aligned, unaligned], tiling, frame: self.frame(node, wiring)? })
            }
            (_, [&Step::Open(wiring, aligned), &Step::Open(_, unaligned)]) => {
                let frame = self.frame(node, wiring)?;
                let geometry = self.geometry(&frame, wiring)?;
                if let Some(text) = tuning {
                    let tuning = tuned(&Space::of_formula(&wiring.profile, &geometry, &self.hardware), text)?;
                    let ((first, tiling), (second, _)) =
                        (built(aligned, tuning)?, built(unaligned, tuning.unaligned())?);
                    return Ok(Work::Formula { wiring, kernels: [first, second], tiling, frame });
                }
                let pick = |kernels, alignment| self.pick(kernels, wiring, &geometry, alignment);
                let kernels = [pick(aligned, Alignment::Aligned)?, pick(unaligned, Alignment::Unaligned)?];
                let tiling = Tiling::new(kernels[0].schedule, &wiring.profile, &geometry, &self.hardware);
                Ok(Work::Formula { wiring, kernels, tiling, frame })
            }
            (_, [&Step::Cuda(wiring, aligned, tiling), &Step::Cuda(_, unaligned, _)]) => {
                self.cuda_work(node, wiring, [aligned, unaligned], tiling).map(Work::Cuda)
            }
            (ShapeRule::Contraction(contraction), [&Step::Contract(&runner, blocking, maps), _]) if ARE_BUILT => {
                let blocking = self.blocking(node, contraction, blocking, tuning)?;
                runner.score.map_or(Ok(()), |_| self.check_scored(node, contraction))?;
                let work =
                    ContractionWork { runner, contraction, blocking, maps, is_chained: false, over_ranks: false };
                Ok(Work::Contraction(work))
            }
            (ShapeRule::Contraction(contraction), [&Step::AllReduce(&runner, blocking), _]) if ARE_BUILT => {
                let blocking = self.blocking(node, contraction, blocking, tuning)?;
                Ok(Work::Contraction(ContractionWork {
                    runner,
                    contraction,
                    blocking,
                    maps: 0,
                    is_chained: false,
                    over_ranks: true,
                }))
            }
            (ShapeRule::Contraction(contraction), [&Step::OnGpu(code, fusion), _]) => {
                self.gpu_contraction(index, contraction, code, fusion)
            }
            (ShapeRule::Move(own, sizes), [&Step::Move(mover), _]) => {
                self.move_work(node, own, sizes, |_, sizes| Ok(Work::Move(MoveWork { mover, own, sizes })))
            }
            (ShapeRule::Move(own, sizes), [Step::OnGpu(code, _), _]) => {
                self.move_work(node, own, sizes, |planner, sizes| {
                    planner.gpu_op(node, code, GpuWork::Move(own, sizes.into_vec()), None)
                })
            }
            _ => unreachable!("the generator gives both alignments the same kind of step"),
        }
    }

    /// Whether a node reads from a branch that is not taken.
    pub fn is_skipped(&self, node: &Node) -> bool {
        let is_lacking =
            |port: &(usize, Role)| self.definition.is_intermediate(port.0) && self.values[port.0].is_none();
        match node.shapes {
            ShapeRule::Move(Move::Either, _) => node.inputs.iter().all(is_lacking),
            ShapeRule::Move(Move::Again { .. }, _) => is_lacking(&node.inputs[0]),
            _ => node.inputs.iter().any(is_lacking),
        }
    }

    /// Gives the output of a node that a stage begins with its shape. Without one, the node's sizes say it.
    pub fn give(&mut self, node: &Node, shape: Option<&Dims>) -> Result<Work> {
        if let (ShapeRule::Move(_, sizes), false) = (&node.shapes, self.is_skipped(node)) {
            let sizes = Move::sizes(sizes, &self.operands(node)).map_err(of_shapes)?;
            self.define(node.outputs[0].0, shape.map_or(&sizes, |shape| shape))?;
        }
        Ok(Work::Skipped)
    }

    /// A view from one intermediate to another is no work, if strides can say it.
    fn move_work(
        &mut self,
        node: &Node,
        own: &Move,
        sizes: &[&[Term]],
        otherwise: impl FnOnce(&mut Self, Few) -> Result<Work>,
    ) -> Result<Work> {
        let (inputs, output) = (self.operands(node), node.outputs[0].0);
        let sizes = Move::sizes(sizes, &inputs).map_err(of_shapes)?;
        let (shape, mut sizes, viewed) = match *own {
            Move::Branch if sizes[0] == 0 => return Ok(Work::Skipped),
            Move::Branch | Move::Either => {
                let position = usize::from(self.values[node.inputs[0].0].is_none());
                (
                    inputs[0].shape.iter().copied().collect(),
                    Few::from_elem(position, 1),
                    Some((Rearrangement::Cast, position)),
                )
            }
            _ => {
                let viewed = if let Move::View(view) = *own { Some((view, 0)) } else { None };
                (own.infer(&inputs, &sizes).map_err(of_shapes)?, sizes, viewed)
            }
        };
        drop(inputs);
        self.define(output, &shape)?;
        let viewed = viewed.map(|(view, position)| (view, node.inputs[position].0));
        if let Some(view) = self.place_in_cache(node, viewed, &mut sizes)? {
            return Ok(view);
        }
        if let Some((view, input)) = viewed
            && [input, output].into_iter().all(|value| self.definition.is_intermediate(value))
            && self.caches.home(input).is_none()
            && let Some((spec, offset)) = self.spec(input).rearranged(view, &sizes, &shape)
            && spec.dtype() == self.spec(output).dtype()
        {
            self.values[output] = Some(spec);
            return Ok(Work::View { of: input, offset });
        }
        otherwise(self, sizes)
    }

    fn blocking(
        &mut self,
        node: &Node,
        contraction: &Contraction,
        of_gear: Option<&Blocking>,
        tuning: Option<&str>,
    ) -> Result<Blocking> {
        let output = self.contract(node, contraction)?;
        let shapes = || self.operands(node).iter().map(|input| input.shape).collect::<Few<_>>();
        let space = || Space::of_contraction(contraction, (&shapes(), &output), false, &self.hardware);
        Ok(match tuning.map(|text| tuned(&space(), text)).transpose()? {
            Some(Tuning::Contraction(blocking)) => blocking,
            _ => of_gear.copied().unwrap_or_else(|| contraction.blocking(&shapes(), &output, &self.hardware)),
        })
    }

    /// The inputs of a node that are present.
    fn operands(&self, node: &Node) -> Few<Operand<'_, usize>> {
        let operand = |&(value, role): &(usize, Role)| {
            Some(Operand {
                name: self.definition.values[value].name,
                role,
                shape: self.values[value].as_ref()?.shape(),
            })
        };
        node.inputs.iter().filter_map(operand).collect()
    }

    pub fn contract(&mut self, node: &Node, contraction: &Contraction) -> Result<Dims> {
        let shape = contraction.infer(&self.operands(node)).map_err(of_shapes)?;
        self.define(node.outputs[0].0, &shape).map(|()| shape)
    }

    pub fn check_scored(&self, node: &Node, contraction: &Contraction) -> Result<()> {
        let (Contraction::Attention(attention), inputs) = (contraction, self.operands(node)) else { return Ok(()) };
        attention.heads(&[0, 1, 2].map(|input| inputs[input].shape)).check_scored().map_err(of_shapes)
    }

    /// Infers the frame of a map or row node, and with it the shapes of the outputs.
    pub fn frame(&mut self, node: &Node, wiring: &Wiring) -> Result<Frame> {
        let ShapeRule::Frame { reduces, axes, keep_dims } = &node.shapes else { unreachable!("a formula has a frame") };
        let (attribute, axes) =
            axes.map_or(("", Axes::Any), |(name, make, at)| (name, make(at.get(self.arguments).int())));
        let frame = Frame::infer(&self.operands(node), axes, attribute, *reduces).map_err(of_shapes)?;
        let (length, most) = (Dim::product(&frame.domain[frame.axes.clone()]), limits::INDEXED);
        if wiring.profile.has_index && length > most {
            refuse!(Shape, "rows of {length} elements are over the limit of {most} for a kernel that numbers them");
        }
        for &(value, role) in node.outputs {
            self.define(value, &frame.output_shape(role, keep_dims.get(self.arguments).int() != 0))?;
        }
        Ok(frame)
    }

    /// Goes by shapes alone, so that strides never change the order of a reduction.
    pub fn geometry(&self, frame: &Frame, wiring: &Wiring) -> Result<Geometry> {
        let mut maps = ArrayVec::<_, { limits::OPERANDS }>::new();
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

    fn tile_work(&mut self, node: &Node, kernels: [&'static TileKernel; 2]) -> Result<TileWork> {
        let ShapeRule::Patterns { patterns, sizes, given } = &node.shapes else {
            unreachable!("the tile form has patterns")
        };
        let size = |(name, setting): &(&str, Setting)| match setting.get(self.arguments).int() {
            value @ ..0 => refuse!(Argument, "`{name}` is {value}, but a size cannot be negative"),
            value => Ok(value as usize),
        };
        let sizes = sizes.iter().map(size).collect::<Result<Vec<_>>>()?;
        let input = |position| {
            Some(node.inputs[given.binary_search(&position).ok()?].0).filter(|&it| self.values[it].is_some())
        };
        let mut operands = Vec::from_iter((0..patterns.inputs.len()).map(input));
        let shapes = Vec::from_iter(operands.iter().map(|&value| Some(self.values[value?].as_ref()?.shape())));
        let outputs: Vec<Dims> = patterns.infer(&shapes, &sizes).map_err(of_shapes)?;
        node.outputs.iter().zip(&outputs).try_for_each(|(port, shape)| self.define(port.0, shape))?;
        operands.extend(node.outputs.iter().map(|port| Some(port.0)));
        let (rows, shapes) = (patterns.rows(&outputs[0]), TileWork::shapes(&operands, self.values));
        let threads = (kernels[0].count_tiles)(&shapes, rows, &self.hardware).min(self.hardware.cores);
        Ok(TileWork { kernels, operands: operands.clone(), rows, threads })
    }
}

fn of_shapes(cause: String) -> Error {
    Error::new(ErrorKind::Shape, cause)
}

fn tuned(space: &Space, text: &str) -> Result<Tuning> {
    space.parse(text).map_err(|cause| Error::new(ErrorKind::Argument, cause))
}

/// The kernel and the tiling of a tuning.
fn built(kernels: &[&'static Kernel], tuning: Tuning) -> Result<(&'static Kernel, Tiling)> {
    let Tuning::Formula(schedule, tiling) = tuning else { unreachable!("it is from the space of a formula") };
    match kernels.iter().find(|kernel| kernel.schedule == schedule) {
        Some(kernel) => Ok((kernel, tiling)),
        None => refuse!(Argument, "no kernel was built for the schedule `{schedule}`"),
    }
}
