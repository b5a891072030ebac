//! A step on a GPU. Its kernels follow any strides, so nothing is staged: what is not aligned takes the other kernel.

use std::cmp::Reverse;

use arrayvec::ArrayVec;
use gearsmith_core::{
    Alignment, Dim, Dims, Frame, Geometry, GpuSchedule, GpuTiling, Role, Strides, limits, sort_few, uniform_from,
};

use super::launch::Mapped;
use super::{Address, Launch, Reporter, column_sums};
use crate::TensorSpec;
use crate::cuda::{Function, Gpu, Handle};
use crate::error::{Result, refuse};
use crate::kernel::{Access, CudaKernel, Wiring, index_map};

const DIMS: usize = limits::RANK + 1;

/// `kernels` and `functions` are the aligned and the unaligned one.
#[derive(Clone)]
pub(crate) struct CudaWork {
    pub wiring: &'static Wiring,
    pub kernels: [&'static CudaKernel; 2],
    pub functions: [Function; 2],
    pub tiling: GpuTiling,
    pub frame: Frame,
}

impl Launch {
    /// The loops over a row's elements are the `segments`, and `width` is the whole row.
    pub(super) fn map_for_cuda(&mut self, work: &CudaWork, spec: &dyn Fn(usize) -> TensorSpec) {
        let CudaWork { wiring, kernels: [kernel, _], tiling, frame, .. } = work;
        let mut maps = ArrayVec::<Strides, { limits::OPERANDS }>::new();
        for wire in wiring.operands {
            let spec = spec(wire.value);
            let mut operand = Mapped::new(wire.value, spec.dtype(), wire.access);
            operand.offset = isize::from(wire.part) * frame.part_stride(wire.role, spec.shape(), spec.strides());
            self.operands.push(operand);
            maps.push(index_map(frame, wire, &spec));
        }

        let mut domain = frame.domain.clone();
        if let Some(stored) = wiring.operands.iter().position(|wire| wire.access == Access::Store)
            && !wiring.profile.reduces
            && let strides = &maps[stored]
            && !(0..domain.len()).filter(|&dim| domain[dim] > 1).is_sorted_by_key(|dim| Reverse(strides[dim].abs()))
        {
            // A map may take its dims in any order, and takes that in which it writes.
            let mut order: Dims = (0..domain.len()).collect();
            sort_few(&mut order, |&dim| Reverse(strides[dim].abs()));
            domain = order.iter().map(|&dim| domain[dim]).collect();
            maps.iter_mut().for_each(|map| *map = order.iter().map(|&dim| map[dim]).collect());
        }
        let domain = &domain[..];
        let uniform = || maps.iter().map(|map| uniform_from(domain, map, 0..domain.len())).max().unwrap_or(0);
        let axes = if wiring.profile.reduces { frame.axes.clone() } else { uniform()..domain.len() };
        self.width = Dim::product(&domain[axes.clone()]);
        for (dim, &size) in domain.iter().enumerate().filter(|&(_, &size)| size != 1) {
            self.add_loop(size, axes.contains(&dim), maps.iter().map(|map| map[dim]));
        }
        self.operands.iter_mut().for_each(|operand| operand.element = operand.segments.last().map_or(1, |&last| last));

        let moves_packs = kernel.pack > 1 && self.elementwise(wiring).all(|it| self.moves_packs(it, kernel.pack));
        self.needs.aligned = moves_packs || kernel.schedule == GpuSchedule::Columns;
        if wiring.profile.reduces && tiling.tiles > 1 {
            let reductions: usize = wiring.folds.iter().map(|pass| pass.len()).sum();
            self.needs.scratch =
                Dim::product(&[reductions, tiling.rows as usize, tiling.tiles as usize, size_of::<f32>()]);
        }
        // The terms of what is summed across rows are all stored.
        let terms = [column_sums::outputs(wiring).count(), tiling.rows as usize, self.width, size_of::<f32>()];
        (self.partials_at, self.needs.scratch) =
            (self.needs.scratch, self.needs.scratch.saturating_add(Dim::product(&terms)));
    }

    /// Whether an operand has one stride along a whole row.
    fn is_flat(&self, operand: &Mapped) -> bool {
        uniform_from(&self.segments, &operand.segments, 0..self.segments.len()) == 0
    }

    /// Whether every operand is flat, with a stride that the kernel takes without `Access::Strided`.
    fn is_dense(&self, work: &CudaWork) -> bool {
        let is_taken = |operand: &Mapped| match operand.element {
            _ if work.kernels[0].schedule == GpuSchedule::Columns => true,
            0 => operand.access == Access::Broadcast,
            stride => stride == 1,
        };
        self.elementwise(work.wiring).all(|operand| self.is_flat(operand) && is_taken(operand))
    }

    fn elementwise(&self, wiring: &Wiring) -> impl Iterator<Item = &Mapped> {
        self.operands
            .iter()
            .zip(wiring.operands)
            .filter(|(_, wire)| !matches!(wire.role, Role::PerRow | Role::PerColumn) && wire.access != Access::Gathered)
            .map(|pair| pair.0)
    }

    /// Whether each pack of an operand is one value, or is contiguous and aligned given that the operand is.
    fn moves_packs(&self, operand: &Mapped, pack: usize) -> bool {
        let is_broadcast = operand.access == Access::Broadcast;
        let (is_flat, outer_segments) = (self.is_flat(operand), self.segments.len().saturating_sub(1));
        let is_aligned =
            |elements: &isize| (elements.unsigned_abs() * operand.dtype.size()).is_multiple_of(Alignment::BYTES);
        let mut starts = operand.loops.iter().chain(&operand.segments[..if is_flat { 0 } else { outer_segments }]);
        let are_whole = is_flat || (is_broadcast && self.segments[outer_segments].is_multiple_of(pack));
        are_whole
            && match operand.element {
                0 => is_broadcast,
                stride => stride == 1 && is_aligned(&operand.offset) && starts.all(is_aligned),
            }
    }
}

/// The parameter of every kernel, as `threads.cuh` declares it. A kernel takes only as many slots as it has operands.
#[repr(C)]
pub(super) struct KernelParameter {
    tiling: GpuTiling,
    sizes: [u64; DIMS],
    row_dims: u32,
    element_dims: u32,
    pass: u32,
    is_last: u32,
    is_dense: u32,
    partials: *mut u8,
    terms: *mut u8,
    reporter: Reporter,
    scalars: [f32; limits::ATTRIBUTES],
    integers: [i64; limits::ATTRIBUTES],
    slots: [Slot; limits::OPERANDS],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Slot {
    start: *mut u8,
    element: i64,
    is_flat: u64,
    strides: [i64; DIMS],
}

impl KernelParameter {
    pub fn new(
        work: &CudaWork,
        launch: &Launch,
        addresses: &[Address],
        (scalars, integers): ([f32; limits::ATTRIBUTES], [i64; limits::ATTRIBUTES]),
        partials: *mut u8,
        reporter: Reporter,
    ) -> Self {
        let mut slots =
            [Slot { start: std::ptr::null_mut(), element: 0, is_flat: 0, strides: [0; DIMS] }; limits::OPERANDS];
        for ((slot, operand), address) in slots.iter_mut().zip(&launch.operands).zip(addresses) {
            let strides = innermost_first(&operand.loops, &operand.segments).map(|stride| stride as i64);
            *slot = Slot {
                start: address.0,
                element: operand.element as i64,
                is_flat: launch.is_flat(operand).into(),
                strides,
            };
        }
        // Other strides than those planned for may give a map other rows.
        let tiling = match work.tiling {
            planned if planned.axis == launch.width as u64 => planned,
            _ => {
                let geometry = Geometry::rows(Dim::product(&launch.loops), launch.width);
                GpuTiling::new(work.kernels[0].schedule, &work.wiring.profile, &geometry)
            }
        };
        // An empty dim has no elements to find, and must not be divided by.
        let sizes = innermost_first(&launch.loops, &launch.segments).map(|size| size.max(1) as u64);
        let (row_dims, element_dims) = (launch.loops.len() as u32, launch.segments.len() as u32);
        let is_dense = launch.is_dense(work).into();
        Self {
            tiling,
            sizes,
            row_dims,
            element_dims,
            pass: 0,
            is_last: 1,
            is_dense,
            partials,
            terms: partials.wrapping_add(launch.partials_at),
            reporter,
            scalars,
            integers,
            slots,
        }
    }

    /// # Safety
    /// The addresses are those of the launch's operands on this GPU, and `partials` has its scratch.
    pub unsafe fn launch(mut self, gpu: &dyn Gpu, work: &CudaWork, alignment: usize, stream: Handle) -> Result<()> {
        let GpuTiling { blocks, threads, tiles, .. } = self.tiling;
        // As `Summed` in `operands.cuh` has it.
        let summing = column_sums::outputs(work.wiring).next().map_or(0, |_| self.tiling.axis.div_ceil(8));
        if blocks.max(summing) > GpuTiling::MOST_BLOCKS {
            refuse!(Shape, "these strides need more blocks than a GPU can launch");
        }
        // The blocks of a row cannot wait for each other within a launch, so each reduction ends one.
        let reducing = work.wiring.folds.iter().filter(|pass| !pass.is_empty()).count() as u32;
        let last = if tiles > 1 { reducing } else { 0 };
        for pass in (0..=last).filter(|_| blocks > 0) {
            (self.pass, self.is_last) = (pass, (pass == last).into());
            // SAFETY: `self` is the function's one parameter, and its addresses are valid on this GPU.
            unsafe { gpu.launch(work.functions[alignment], blocks as u32, threads, (&raw const self).cast(), stream) }?;
        }
        if summing > 0 {
            self.pass = u32::MAX;
            // SAFETY: the parameter is that of the launches above, with only its pass changed.
            unsafe {
                gpu.launch(work.functions[alignment], summing as u32, threads, (&raw const self).cast(), stream)
            }?;
        }
        Ok(())
    }
}

/// The dims that number the rows, then those of a row, each from the innermost out.
fn innermost_first<T: Copy + Default>(rows: &[T], elements: &[T]) -> [T; DIMS] {
    let mut all = rows.iter().rev().chain(elements.iter().rev());
    std::array::from_fn(|_| all.next().copied().unwrap_or_default())
}
