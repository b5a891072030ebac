//! A step applied to the strides of its operands: the loops around its kernel, and the copies that it needs.
//!
//! Kernels take any stride between rows, so slices and broadcasts cost nothing. An operand whose strides the schedule
//! cannot take is staged: copied to the scratch before the step, or from it afterwards.

use std::ops::Range;

use arrayvec::ArrayVec;
use gearsmith_core::{Alignment, DType, Dim, Dims, Frame, Role, Schedule, Strides, Tiling};
use gearsmith_core::{contiguous_strides, limits, map_row_start, uniform_from};

use super::rows::Template;
use super::{TileWork, Work, column_sums, tiled};
use crate::TensorSpec;
use crate::definition::{Node, ShapeRule};
use crate::kernel::{Access, Kernel, Wire, Wiring, index_map};
use crate::memory::CACHE_LINE;
use crate::simd::LANES;
use crate::tensor::copy;

#[derive(Clone)]
pub(crate) struct Launch {
    /// The loops over rows, outermost first. A block is a stretch of the last.
    pub loops: Dims,
    /// The loops over the segments of one row.
    pub segments: Dims,
    /// The elements of a segment.
    pub width: usize,
    pub operands: ArrayVec<Mapped, { limits::OPERANDS }>,
    /// For a formula on the CPU.
    pub template: Template,
    /// Where in the scratch the partial results begin.
    pub partials_at: usize,
    pub needs: Needs,
}

/// What steps ask of a run.
#[derive(Clone, Copy)]
pub(crate) struct Needs {
    pub scratch: usize,
    /// Whether aligned operands make every row aligned.
    pub aligned: bool,
}

/// An operand. Offsets and strides count elements.
#[derive(Clone)]
pub(crate) struct Mapped {
    pub value: usize,
    pub dtype: DType,
    pub access: Access,
    /// Where its part begins.
    pub offset: isize,
    pub loops: Strides,
    pub segments: Strides,
    pub element: isize,
    staged: Option<Staged>,
}

#[derive(Clone)]
struct Staged {
    /// The byte in the scratch at which the copy begins.
    at: usize,
    dims: Dims,
    outside: Strides,
    inside: Strides,
}

impl Needs {
    pub const NOTHING: Self = Self { scratch: 0, aligned: true };

    /// The steps of a stream run one after another, so they share the scratch.
    pub fn and(self, other: Self) -> Self {
        Self { scratch: self.scratch.max(other.scratch), aligned: self.aligned && other.aligned }
    }
}

impl Launch {
    /// Allocates nothing, since a run may call it.
    pub fn new(node: &Node, work: &Work, spec: &dyn Fn(usize) -> TensorSpec) -> Self {
        let (loops, segments, operands) = (Dims::new(), Dims::new(), ArrayVec::new());
        let (template, needs) = (Template::EMPTY, Needs::NOTHING);
        let mut launch = Self { loops, segments, width: 0, operands, template, partials_at: 0, needs };
        match work {
            Work::Formula { wiring, kernels, tiling, frame } => {
                launch.map_rows(wiring, kernels[0], tiling, frame, spec);
                launch.template = Template::new(&launch, kernels[0].schedule, tiling);
            }
            Work::Tiles(work) => launch.map_whole(node, work, spec),
            Work::Cuda(work) => launch.map_for_cuda(work, spec),
            Work::GpuOp(_) | Work::Contraction(_) | Work::Move(_) | Work::View { .. } | Work::Skipped => {
                unreachable!("it takes its operands as they lie")
            }
        }
        launch
    }

    /// A tile function takes contiguous tensors.
    fn map_whole(
        &mut self,
        node: &Node,
        TileWork { operands, rows, .. }: &TileWork,
        spec: &dyn Fn(usize) -> TensorSpec,
    ) {
        let (rows, inputs) = (*rows, operands.len() - node.outputs.len());
        for (index, value) in operands.iter().enumerate().filter_map(|(index, &value)| Some((index, value?))) {
            let access = if index < inputs { Access::Dense } else { Access::Store };
            let spec = spec(value);
            let mut operand = Mapped::new(value, spec.dtype(), access);
            if !spec.is_contiguous() {
                let (dims, outside) =
                    (spec.shape().iter().copied().collect(), spec.strides().iter().copied().collect());
                operand.staged = Some(self.reserve(spec.dtype(), dims, outside, contiguous_strides(spec.shape())));
            }
            let is_divided = matches!(&node.shapes, ShapeRule::Patterns { patterns, .. } if patterns.divides(index));
            self.needs.aligned &= !is_divided || rows <= 1 || (spec.bytes() / rows).is_multiple_of(Alignment::BYTES);
            self.operands.push(operand);
        }
    }

    fn map_rows(
        &mut self,
        wiring: &Wiring,
        kernel @ &Kernel { schedule, .. }: &Kernel,
        tiling: &Tiling,
        frame: &Frame,
        spec: &dyn Fn(usize) -> TensorSpec,
    ) {
        let mut maps = ArrayVec::<Strides, { limits::OPERANDS }>::new();
        maps.extend(wiring.operands.iter().map(|wire| index_map(frame, wire, &spec(wire.value))));
        let walk = Walk::new(frame, &maps, wiring.profile.reduces, kernel, tiling);
        self.width = walk.width();

        for (wire, map) in wiring.operands.iter().zip(&mut maps) {
            let spec = spec(wire.value);
            let mut operand = Mapped::new(wire.value, spec.dtype(), wire.access);
            let between_parts = frame.part_stride(wire.role, spec.shape(), spec.strides());
            operand.offset = isize::from(wire.part) * between_parts;
            if wire.role != Role::PerRow {
                let is_empty = walk.domain.contains(&0) && (wire.role != Role::PerColumn || self.width == 0);
                if !walk.takes(map, wire, between_parts) && !is_empty {
                    let (dims, inside) = walk.dense(map, wire);
                    operand.staged =
                        Some(self.reserve(spec.dtype(), dims, std::mem::replace(map, inside.clone()), inside));
                }
                self.needs.aligned &= walk.is_aligned(map, &operand);
            }
            operand.element = walk.element_dim.map_or(1, |dim| map[dim]);
            self.operands.push(operand);
        }

        for (dim, &size) in walk.domain.iter().enumerate().filter(|&(dim, &size)| size != 1 && !walk.run.contains(&dim))
        {
            self.add_loop(size, walk.axes.contains(&dim), maps.iter().map(|map| map[dim]));
        }
        if walk.row_dim.is_none() {
            self.loops.push(1);
            self.operands.iter_mut().for_each(|operand| operand.loops.push(if schedule.is_columnar() { 1 } else { 0 }));
        }
        let partials = match schedule.is_tiled() {
            true => tiled::Grid::new(self, tiling, wiring.folds).bytes(),
            false => column_sums::bytes(self, wiring),
        };
        (self.partials_at, self.needs.scratch) = (self.needs.scratch, self.needs.scratch.saturating_add(partials));
    }

    /// Adds an inner loop, over segments or over rows; or merges it into the one before if every operand allows.
    pub(super) fn add_loop(&mut self, size: usize, over_segments: bool, strides: impl Iterator<Item = isize> + Clone) {
        fn of(operand: &mut Mapped, over_segments: bool) -> &mut Strides {
            if over_segments { &mut operand.segments } else { &mut operand.loops }
        }
        let sizes = if over_segments { &mut self.segments } else { &mut self.loops };
        let follows = |(operand, stride): (&mut Mapped, isize)| {
            of(operand, over_segments).last() == Some(&stride.wrapping_mul(size as isize))
        };
        let merges = self.operands.iter_mut().zip(strides.clone()).all(follows);
        let outer = if merges { sizes.pop().unwrap_or(1) } else { 1 };
        sizes.push(outer * size);
        for (operand, stride) in self.operands.iter_mut().zip(strides) {
            let own = of(operand, over_segments);
            own.truncate(sizes.len() - 1);
            own.push(stride);
        }
    }

    fn reserve(&mut self, dtype: DType, dims: Dims, outside: Strides, inside: Strides) -> Staged {
        let at = self.needs.scratch;
        self.needs.scratch = at.saturating_add((Dim::product(&dims) * dtype.size()).next_multiple_of(CACHE_LINE));
        Staged { at, dims, outside, inside }
    }
}

/// How a schedule goes through the dims of a domain.
struct Walk<'a> {
    domain: &'a [usize],
    schedule: Schedule,
    /// The dims of a row.
    axes: Range<usize>,
    /// Those of them that the kernel walks with one stride. The executor walks the rest, as segments.
    run: Range<usize>,
    /// The dims whose strides the kernel gets. `None` where it takes only one step.
    element_dim: Option<usize>,
    row_dim: Option<usize>,
}

impl<'a> Walk<'a> {
    fn new(frame: &'a Frame, maps: &[Strides], reduces: bool, kernel: &Kernel, tiling: &Tiling) -> Self {
        let (domain, schedule) = (&frame.domain[..], kernel.schedule);
        let suffix = |dims: Range<usize>, fits: &dyn Fn(usize) -> bool| {
            dims.clone().find(|&start| fits(Dim::product(&domain[start..dims.end]))).unwrap_or(dims.end)..dims.end
        };
        let (axes, run) = if reduces {
            (frame.axes.clone(), suffix(frame.axes.clone(), &|length| length as u64 == tiling.segment))
        } else {
            let uniform = maps.iter().map(|map| uniform_from(domain, map, 0..domain.len())).max().unwrap_or(0);
            let run = match (schedule, kernel.axis) {
                (Schedule::Narrow, Some(axis)) => suffix(0..domain.len(), &|length| length == axis),
                (Schedule::Narrow, None) => suffix(map_row_start(domain, maps)..domain.len(), &|length| length < LANES),
                // To copy an operand with another stride is quicker than to take rows of one element.
                _ => uniform..domain.len(),
            };
            (run.clone(), run)
        };
        let moves = |dim: &usize| domain[*dim] != 1;
        let outer = if schedule.is_columnar() { 0..0 } else { 0..axes.start };
        let row_dim = outer.chain(axes.end..domain.len()).rfind(moves);
        Self { domain, schedule, element_dim: run.clone().rfind(moves), row_dim, axes, run }
    }

    fn width(&self) -> usize {
        Dim::product(&self.domain[self.run.clone()])
    }

    /// The dim along the lanes of a vector.
    fn lane_dim(&self) -> Option<usize> {
        if self.schedule.is_columnar() { self.row_dim } else { self.element_dim }
    }

    /// Whether the kernel can reach an operand where it lies.
    fn takes(&self, map: &[isize], &Wire { role, access, .. }: &Wire, between_parts: isize) -> bool {
        let parts = (isize::from(role.parts()), between_parts);
        let uniform = uniform_from(self.domain, map, self.run.clone()) == self.run.start;
        let lane = self.lane_dim().map_or(1, |dim| map[dim]);
        let span = if lane == 0 { 1 } else { self.width() as isize };
        // Narrow rows are loaded several at a time, so nothing but the operand itself may lie between them.
        let gapless = match (self.schedule, self.row_dim.map(|dim| map[dim]), access) {
            (Schedule::Narrow, Some(row), Access::Dense | Access::Store) => row == span,
            (Schedule::Narrow, Some(row), _) => {
                row == 0 || row == span || (access != Access::Store && parts.1 == span && row == span * parts.0)
            }
            _ => true,
        };
        let takes_any = matches!(role, Role::Interleaved(_) | Role::PerColumn) || access == Access::Gathered;
        uniform && gapless && (takes_any || lane == 1 || (lane == 0 && access == Access::Broadcast))
    }

    /// The dims and strides of a copy that the kernel can reach. Rows that a broadcast repeats are copied once.
    fn dense(&self, map: &[isize], wire: &Wire) -> (Dims, Strides) {
        let mut dims: Dims = self.domain.iter().copied().collect();
        let mut strides: Strides = dims.iter().map(|_| 0).collect();
        let (outer, axes, inner) = (0..self.axes.start, self.axes.clone(), self.axes.end..dims.len());
        let order =
            if self.schedule.is_columnar() { outer.chain(axes).chain(inner) } else { outer.chain(inner).chain(axes) };
        let mut stride = 1;
        for dim in order.rev() {
            if (wire.access == Access::Broadcast || wire.role == Role::PerColumn)
                && map[dim] == 0
                && !self.axes.contains(&dim)
            {
                dims[dim] = 1;
            } else {
                strides[dim] = stride;
                stride *= dims[dim] as isize;
            }
        }
        (dims, strides)
    }

    /// Whether each run of lanes begins on a multiple of 16 bytes, given that the operand does.
    fn is_aligned(&self, map: &[isize], operand: &Mapped) -> bool {
        let lanes = if self.schedule.is_columnar() { self.axes.end..self.domain.len() } else { self.run.clone() };
        let lanes = uniform_from(self.domain, map, lanes.clone())..lanes.end;
        let starts = (0..map.len()).filter(|dim| self.domain[*dim] != 1 && !lanes.contains(dim)).map(|dim| map[dim]);
        let offset = operand.staged.is_none().then_some(operand.offset);
        let aligned =
            |elements: isize| (elements.unsigned_abs() * operand.dtype.size()).is_multiple_of(Alignment::BYTES);
        self.lane_dim().is_some_and(|dim| map[dim] == 0) || starts.chain(offset).all(aligned)
    }
}

impl Mapped {
    pub(super) fn new(value: usize, dtype: DType, access: Access) -> Self {
        Self {
            value,
            dtype,
            access,
            offset: 0,
            loops: Strides::new(),
            segments: Strides::new(),
            element: 1,
            staged: None,
        }
    }

    /// The first element of its part of the value at `start`.
    #[inline]
    pub fn first(&self, start: *mut u8) -> *mut u8 {
        start.wrapping_offset(self.offset * self.dtype.size() as isize)
    }

    /// Returns the address that the kernel is to use, after copying a staged input there.
    ///
    /// # Safety
    /// `start` is the value that this was mapped from, and `scratch` has the bytes that the launch needs.
    #[inline]
    pub unsafe fn enter(&self, start: *mut u8, scratch: *mut u8) -> *mut u8 {
        let start = self.first(start);
        let Some(Staged { at, dims, outside, inside }) = &self.staged else { return start };
        if self.access != Access::Store {
            // SAFETY: `outside` has the value's strides, and the launch gave the copy its own room at `at`.
            unsafe { copy(dims, self.dtype.size(), (start, outside), (scratch.add(*at), inside)) };
        }
        scratch.wrapping_add(*at)
    }

    /// Those of its copy in the scratch, if it needs one.
    pub fn copied_bytes(&self) -> usize {
        self.staged.as_ref().map_or(0, |staged| Dim::product(&staged.dims) * self.dtype.size())
    }

    #[inline]
    pub fn is_copied_out(&self) -> bool {
        self.access == Access::Store && self.staged.is_some()
    }

    /// Copies a staged output to where it belongs.
    ///
    /// # Safety
    /// As for [`Mapped::enter`].
    pub unsafe fn leave(&self, start: *mut u8, scratch: *mut u8) {
        if let Some(Staged { at, dims, outside, inside }) = &self.staged {
            // SAFETY: the launch gave the copy its own room at `at`, and `outside` has the output's strides.
            unsafe { copy(dims, self.dtype.size(), (scratch.add(*at), inside), (self.first(start), outside)) };
        }
    }
}
