//! Splits the rows of a step evenly over threads, and calls its kernel on each stretch of them.

use std::ops::Range;

use gearsmith_core::{Hardware, Schedule, Tiling, limits, share};

use super::{Address, Launch};
use crate::Session;
use crate::kernel::{Access, Ahead, Block, Kernel, Slot};
use crate::simd::LANES;
use crate::threads::Threads;

/// A formula step, ready to run.
pub(super) struct Step<'a> {
    pub session: &'a Session,
    pub kernel: &'a Kernel,
    pub tiling: &'a Tiling,
    pub launch: &'a Launch,
    pub addresses: &'a [Address],
    pub scalars: &'a [f32; limits::ATTRIBUTES],
}

impl Step<'_> {
    /// # Safety
    /// The addresses are those of the launch's operands, and the schedule is not tiled.
    pub unsafe fn run(&self, reduces: bool) {
        let (rows, width) = (self.launch.loops.iter().product::<usize>(), self.launch.width);
        if rows == 0 || (width == 0 && !reduces) {
            return;
        }
        let along_rows = matches!(self.kernel.schedule, Schedule::Narrow | Schedule::Columns);
        self.session.split(self.tiling.threads as usize, &|part, parts| {
            let share = |count: usize, unit: usize| {
                let units = share(count.div_ceil(unit), parts, part);
                count.min(units.start * unit)..count.min(units.end * unit)
            };
            // A map of a few long rows is cut across them, at places that keep the alignment.
            let (rows, elements) = match !reduces && !along_rows && rows < 16 * parts && width > rows {
                true => (0..rows, share(width, Tiling::STRIP)),
                false => (share(rows, if along_rows { LANES } else { 1 }), 0..width),
            };
            let mut row = rows.start;
            while row < rows.end {
                let count = (rows.end - row).min(self.rows_after(row));
                // SAFETY: the block is inside the operands, and no other part has it.
                unsafe { self.call(&self.block(row..row + count, 0, elements.clone())) };
                row += count;
            }
        });
    }

    /// How many rows the innermost loop has left, from this one on.
    fn rows_after(&self, row: usize) -> usize {
        match self.launch.loops[..] {
            [only] => only - row,
            [.., last] => last - row % last,
            [] => 1,
        }
    }

    /// Some elements of one segment of some rows, which lie in one turn of the innermost loop.
    #[inline]
    pub fn block(&self, rows: Range<usize>, segment: usize, elements: Range<usize>) -> Block {
        let mut operands = [Slot::UNUSED; limits::OPERANDS];
        for ((slot, operand), address) in operands.iter_mut().zip(&self.launch.operands).zip(self.addresses) {
            let offset = offset(&self.launch.loops, &operand.loops, rows.start)
                + offset(&self.launch.segments, &operand.segments, segment)
                + operand.element * elements.start as isize;
            *slot = Slot {
                start: address.0.wrapping_offset(offset * operand.dtype.size() as isize),
                row: operand.loops[operand.loops.len() - 1],
                element: operand.element,
                dtype: operand.dtype,
                packed: matches!(operand.access, Access::Part | Access::Broadcast),
            };
        }
        Block {
            output: self.launch.operands.iter().position(|operand| operand.access == Access::Store).unwrap_or(0),
            operands,
            length: self.tiling.axis as usize,
            batch: self.tiling.batch as usize,
            ..Block::of_a_map(self.session.isa(), [rows.len(), elements.len()], *self.scalars, self.ahead(&operands))
        }
    }

    /// An output that is streamed is not fetched.
    #[inline]
    fn ahead(&self, slots: &[Slot]) -> [Ahead; Ahead::COUNT] {
        let mut ahead = Ahead::nothing(self.scalars);
        // Rows in registers go one by one, too quickly for the very next to arrive in time.
        let distance =
            if matches!(self.kernel.schedule, Schedule::Registers(_)) { 8 } else { self.tiling.batch as isize };
        let (for_output, for_inputs) = ahead.split_at_mut(1);
        let (mut for_output, mut for_inputs) = (for_output.iter_mut(), for_inputs.iter_mut());
        for (slot, operand) in
            slots.iter().zip(&self.launch.operands).filter(|(slot, _)| slot.row != 0 && slot.element == 1)
        {
            let next = match operand.access {
                Access::Store if self.kernel.schedule == Schedule::Streamed => continue,
                Access::Store => for_output.next(),
                _ => for_inputs.next(),
            };
            if let Some(next) = next {
                let element = slot.dtype.size() as isize;
                let row = slot.row * element;
                let bytes = row.wrapping_mul(distance);
                let fits = bytes.unsigned_abs() <= Hardware::CPU.local_bytes / 4;
                *next = Ahead { start: slot.start.wrapping_offset(bytes), row, element, fits };
            }
        }
        ahead
    }

    /// # Safety
    /// The block is one that [`Block`] describes.
    pub unsafe fn call(&self, block: &Block) {
        // SAFETY: the caller's promise, and a session's instruction set is supported.
        unsafe { self.kernel.entries.call(block.isa, block) }
    }
}

/// Where turn number `index` of nested loops begins.
#[inline]
fn offset(sizes: &[usize], strides: &[isize], mut index: usize) -> isize {
    let mut offset = 0;
    for (&size, &stride) in sizes.iter().zip(strides).rev() {
        if index < size {
            return offset + index as isize * stride;
        }
        offset += index.checked_rem(size).unwrap_or(0) as isize * stride;
        index = index.checked_div(size).unwrap_or(0);
    }
    offset
}
