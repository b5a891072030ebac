//! Where a finished block goes: through the maps of the epilogue, or else straight to the output.

use std::ops::Range;

use arrayvec::ArrayVec;
use gearsmith_core::{Blocking, Frame, Role, limits};

use super::plane::{Matrix, Plane};
use super::transfer::transfer;
use super::{ContractionCall, chunks};
use crate::Isa;
use crate::kernel::{Access, Block, Kernel, Slot, Wire, index_map};
use crate::simd::LANES;
use crate::tensor::{Raw, copy};

/// The most columns of a block.
pub(super) const STRIP: usize = Blocking::MOST_PANELS * LANES;

/// A block in a buffer, with rows of whole panels.
pub(super) fn block_for(buffer: *mut f32, columns: &Range<usize>) -> Plane {
    Plane::floats(buffer, columns.len().next_multiple_of(LANES))
}

/// The maps that follow a contraction, each on what the one before left in the block.
#[derive(Clone, Default)]
pub(crate) struct Epilogue<'a> {
    pub maps: ArrayVec<Map<'a>, { limits::EPILOGUE }>,
    /// Those of all maps, in order. Each map's outputs follow its inputs, so the last is the result.
    pub operands: ArrayVec<Operand, { limits::OPERANDS }>,
    /// Whether one of them is the output of an earlier product of the same step, which has the same strips.
    pub is_chained: bool,
}

#[derive(Clone)]
pub(crate) struct Map<'a> {
    /// Its schedule is `Rows`.
    pub kernel: &'static Kernel,
    pub wires: &'static [Wire],
    pub frame: &'a Frame,
    pub scalars: [f32; limits::ATTRIBUTES],
}

#[derive(Clone, Copy)]
pub(crate) enum Operand {
    /// The block itself; or with a gate, one of its halves.
    Block,
    Tensor(Raw),
}

/// Room for the matrices of an [`Output`], which is apart from it so that they are never moved.
pub(super) type Tensors = ArrayVec<Option<Matrix>, { limits::OPERANDS }>;

pub(super) struct Output<'a> {
    isa: Isa,
    maps: &'a [Map<'a>],
    /// For each operand of the maps that is a tensor; without maps, for the output.
    tensors: &'a [Option<Matrix>],
    /// Whether the maps go along the rows, since that is how their last output lies.
    is_planar: bool,
    /// The most rows that go through the maps at once.
    rows: usize,
}

impl<'a> Output<'a> {
    /// `columns` is the dim of the output along which a block has its columns. The others number its rows.
    pub fn new(call: &ContractionCall<'a>, columns: Option<usize>, tensors: &'a mut Tensors) -> Self {
        let (Epilogue { maps, operands, .. }, spec) = (call.epilogue, &call.output.spec);
        let wires = maps.iter().flat_map(|map| map.wires.iter().map(|wire| (map.frame, wire)));
        let tensor = |((frame, wire), operand): ((&Frame, &Wire), &Operand)| {
            let Operand::Tensor(raw) = operand else { return None };
            let mut matrix = Matrix::over(raw, &frame.domain, &index_map(frame, wire, &raw.spec), columns);
            if let Role::Split(_) = wire.role {
                let stride = frame.part_stride(wire.role, raw.spec.shape(), raw.spec.strides());
                matrix.first = matrix.first.offset(isize::from(wire.part) * stride);
            }
            Some(matrix)
        };
        match maps.is_empty() {
            true => tensors.push(Some(Matrix::over(call.output, spec.shape(), spec.strides(), columns))),
            false => tensors.extend(wires.zip(operands).map(tensor)),
        }
        let is_planar = matches!(tensors.last(), Some(Some(last)) if last.first.column != 1 && last.first.row == 1);
        let rows = spec.len() / columns.map_or(1, |dim| spec.shape()[dim]);
        Self { isa: call.isa, maps, tensors, is_planar, rows: rows.min(Blocking::MOST_ROWS).next_multiple_of(LANES) }
    }

    /// The floats that [`Output::finish`] may need: for two halves transposed, and for a copy of each operand.
    pub fn spare(&self) -> usize {
        self.maps.iter().map(|map| (2 + map.wires.len()) * self.rows * STRIP).max().unwrap_or(0)
    }

    /// Where a block can be summed so that it needs no finishing, if anywhere.
    pub fn direct(&self, rows: &Range<usize>, columns: &Range<usize>) -> Option<Plane> {
        let output = self.tensors[0].as_ref().filter(|output| self.maps.is_empty() && output.first.is_floats())?;
        let fits = columns.len().is_multiple_of(LANES) && output.run(rows) == rows.len();
        fits.then(|| output.at(rows.start, columns.start))
    }

    /// Takes the sums of a block, which it may overwrite. With a gate there are two, and `half` columns between them.
    ///
    /// # Safety
    /// The block lies in the output and is this thread's, as is `spare`.
    pub unsafe fn finish(
        &self,
        sums: &[Plane],
        half: usize,
        rows: Range<usize>,
        columns: Range<usize>,
        spare: *mut f32,
    ) {
        if let (Some(output), []) = (&self.tensors[0], self.maps) {
            for (index, &sums) in sums.iter().enumerate() {
                let columns = columns.start + index * half..columns.end + index * half;
                // SAFETY: the block lies in the output, and no other thread has it.
                unsafe { output.write(self.isa, rows.clone(), columns, sums) };
            }
            return;
        }
        let (room, all) = (self.rows * STRIP, rows);
        for mut rows in chunks(all.clone(), self.rows) {
            let mut halves = [0, sums.len() - 1].map(|index| sums[index].at(rows.start - all.start, 0));
            for (index, half) in halves.iter_mut().enumerate().take(if self.is_planar { sums.len() } else { 0 }) {
                let planes = Plane::floats(spare.wrapping_add(index * room), self.rows).transposed();
                // SAFETY: `spare` has `room` floats for each half.
                unsafe { transfer(self.isa, std::mem::replace(half, planes), planes, rows.len(), columns.len()) };
            }
            while !rows.is_empty() {
                let count = self.tensors.iter().flatten().map(|tensor| tensor.run(&rows)).min().unwrap_or(rows.len());
                let mut tensors = self.tensors;
                for map in self.maps {
                    let own = tensors.split_off(..map.wires.len()).expect("each wire has an operand");
                    let spare = spare.wrapping_add(2 * room);
                    // SAFETY: the block lies in each tensor, which has one stride between these rows.
                    unsafe { self.apply(map, own, halves, rows.start..rows.start + count, &columns, spare) };
                }
                rows.start += count;
                halves = halves.map(|half| half.at(count, 0));
            }
        }
    }

    unsafe fn apply(
        &self,
        map: &Map<'_>,
        tensors: &[Option<Matrix>],
        halves: [Plane; 2],
        rows: Range<usize>,
        columns: &Range<usize>,
        spare: *mut f32,
    ) {
        let dims = if self.is_planar { [columns.len(), rows.len()] } else { [rows.len(), columns.len()] };
        let mut block = Block { isa: self.isa, rows: dims[0], width: dims[1], scalars: map.scalars, ..Block::EMPTY };
        // SAFETY: one plane is the block within its tensor, and the other is that operand's room in `spare`.
        let between = |from: Plane, to: Plane| unsafe {
            copy(&dims, from.dtype.size(), (from.start, &[from.row, from.column]), (to.start, &[to.row, to.column]));
        };
        let mut copies = ArrayVec::<_, { limits::OPERANDS }>::new();
        for (index, (wire, tensor)) in map.wires.iter().zip(tensors).enumerate() {
            let plane =
                tensor.as_ref().map_or_else(|| halves[usize::from(wire.part)], |it| it.at(rows.start, columns.start));
            let mut plane = if self.is_planar { plane.transposed() } else { plane };
            if plane.column != 1 && dims[1] > 1 && (plane.column, wire.access) != (0, Access::Broadcast) {
                let staged = Plane {
                    dtype: plane.dtype,
                    ..Plane::floats(spare.wrapping_add(index * self.rows * STRIP), dims[1])
                };
                match wire.access {
                    Access::Store => copies.push((staged, plane)),
                    _ => between(plane, staged),
                }
                plane = staged;
            }
            let Plane { start, dtype, row, column: element } = plane;
            block.operands[index] = Slot { start, row, element, dtype, packed: false };
        }
        block.output = map.wires.len() - 1;
        // A narrow row does not repay its loop, so rows without gaps go as one.
        let is_flat = |slot: &Slot| [(dims[1] as isize, 1), (0, 0)].contains(&(slot.row, slot.element));
        if block.operands[..map.wires.len()].iter().all(is_flat) {
            (block.rows, block.width) = (1, dims[0] * dims[1]);
        }
        // SAFETY: each operand now has the strides that `Rows` needs, and a map may write where it has read.
        unsafe { map.kernel.entries.call(self.isa, &block) };
        copies.into_iter().for_each(|(staged, plane)| between(staged, plane));
    }
}
