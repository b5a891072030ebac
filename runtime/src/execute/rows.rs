//! Splits the rows of a step evenly over threads, and calls its kernel on each stretch of them.

use std::ops::Range;
use std::ptr::null_mut;

use gearsmith_core::{Hardware, Schedule, Tiling, share};

use super::launch::Mapped;
use super::{Address, Launch, fill_scalars};
use crate::Session;
use crate::definition::Setting;
use crate::kernel::{Access, Ahead, Block, Kernel, Shared, Slot};
use crate::simd::LANES;
use crate::threads::Threads;

/// All of a step's blocks but their addresses and their size.
#[derive(Clone)]
pub(crate) struct Template {
    pub block: Block,
    /// For each of the block's `ahead`, an operand and the bytes from its rows to those that are fetched.
    fetches: [Option<(usize, isize)>; Ahead::COUNT],
}

impl Template {
    pub const EMPTY: Self = Self { block: Block::EMPTY, fetches: [None; Ahead::COUNT] };

    pub fn new(Launch { operands, .. }: &Launch, schedule: Schedule, tiling: &Tiling) -> Self {
        let Self { mut block, mut fetches } = Self::EMPTY;
        block.output = operands.iter().position(|operand| operand.access == Access::Store).unwrap_or(0);
        (block.length, block.batch) = (tiling.axis as usize, tiling.batch as usize);
        // Rows in registers go too quickly for the very next to arrive in time.
        let distance = if matches!(schedule, Schedule::Registers(_)) { LANES as isize } else { tiling.batch as isize };
        let (mut for_output, mut for_inputs) = (0..1, 1..Ahead::COUNT);
        for (index, &Mapped { dtype, access, element, ref loops, .. }) in operands.iter().enumerate() {
            let (row, packed) = (loops[loops.len() - 1], matches!(access, Access::Part | Access::Broadcast));
            block.operands[index] = Slot { row, element, dtype, packed, ..Slot::UNUSED };
            let place = match access {
                _ if row == 0 || element != 1 => None,
                Access::Store if schedule == Schedule::Streamed => None,
                Access::Store => for_output.next(),
                Access::Dense | Access::Part | Access::Broadcast => for_inputs.next(),
                Access::Gathered => None,
            };
            if let Some(place) = place {
                let (element, row) = (dtype.size() as isize, row * dtype.size() as isize);
                let bytes = row.wrapping_mul(distance);
                let fits = bytes.unsigned_abs() <= Hardware::CPU.local_bytes / 4;
                (block.ahead[place], fetches[place]) =
                    (Ahead { row, element, fits, ..Ahead::NOTHING }, Some((index, bytes)));
            }
        }
        Self { block, fetches }
    }
}

/// A kernel with the one block that it is to be called with.
pub(crate) struct ReadyCall {
    kernel: &'static Kernel,
    block: Block,
}

impl ReadyCall {
    /// # Safety
    /// The operands and the workspace that it was made for are still valid, and are the caller's to use.
    #[inline]
    pub unsafe fn run(&self) {
        // SAFETY: the block covers those operands, and its instruction set is a session's.
        unsafe { self.kernel.entries.call(self.block.isa, &self.block) }
    }
}

/// A formula step with its addresses.
pub(super) struct Step<'a> {
    pub session: &'a Session,
    pub kernel: &'static Kernel,
    pub tiling: &'a Tiling,
    pub launch: &'a Launch,
    pub addresses: &'a [Address],
    pub scalars: (&'a [Setting], &'a [f32]),
    /// Only a formula that needs it has it.
    pub shared: Option<&'a Shared>,
}

impl Step<'_> {
    /// # Safety
    /// The addresses are those of the launch's operands, and the schedule is not tiled.
    #[inline]
    pub unsafe fn run(&self, reduces: bool) {
        let (rows, width) = (self.launch.loops.iter().product::<usize>(), self.launch.width);
        if rows == 0 || (width == 0 && !reduces) {
            return;
        }
        if self.has_one_thread() {
            // SAFETY: these are all the elements of the operands.
            return unsafe { self.run_part(0..rows, 0..width, null_mut()) };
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
            // SAFETY: the shares of the parts are inside the operands, and apart.
            unsafe { self.run_part(rows, elements, null_mut()) };
        });
    }

    /// # Safety
    /// The operands have these rows and elements, and no other thread has them. `sums` has a row for each output that
    /// is summed across them.
    #[inline(always)]
    pub unsafe fn run_part(&self, rows: Range<usize>, elements: Range<usize>, sums: *mut f32) {
        let mut block = self.launch.template.block;
        block.partials = sums;
        self.complete(&mut block);
        let mut row = rows.start;
        while row < rows.end {
            let count = (rows.end - row).min(self.rows_after(row));
            self.aim(&mut block, row..row + count, 0, elements.clone());
            // SAFETY: the block has some of the part's rows.
            unsafe { self.call(&block) };
            row += count;
        }
    }

    /// How many rows the innermost loop has left, from this one on.
    #[inline]
    fn rows_after(&self, row: usize) -> usize {
        match self.launch.loops[..] {
            [only] => only - row,
            [.., last] => last - row % last,
            [] => 1,
        }
    }

    /// Gives a copy of the template what it needs of the call.
    #[inline(always)]
    pub fn complete(&self, block: &mut Block) {
        (block.isa, block.shared) = (self.session.isa(), self.shared.map_or(std::ptr::null(), std::ptr::from_ref));
        fill_scalars(&mut block.scalars, self.scalars);
    }

    /// The step as one call of its kernel, if it is that.
    pub fn as_one_call(&self) -> Option<ReadyCall> {
        let Launch { loops, width, operands, template, .. } = self.launch;
        let (&[rows], mut block) = (&loops[..], template.block) else { return None };
        self.complete(&mut block);
        self.aim(&mut block, 0..rows, 0, 0..*width);
        let is_plain = !self.kernel.schedule.is_tiled() && operands.iter().all(|operand| operand.copied_bytes() == 0);
        (is_plain && rows.min(*width) > 0 && self.has_one_thread()).then_some(ReadyCall { kernel: self.kernel, block })
    }

    #[inline]
    fn has_one_thread(&self) -> bool {
        self.tiling.threads == 1 || self.session.threads() == 1
    }

    /// Points a block at some elements of one segment of some rows, which lie in one turn of the innermost loop.
    #[inline(always)]
    pub fn aim(&self, block: &mut Block, rows: Range<usize>, segment: usize, elements: Range<usize>) {
        let Launch { loops, segments, operands, template: Template { fetches, .. }, .. } = self.launch;
        let is_first = (rows.start, segment, elements.start) == (0, 0, 0);
        for ((slot, operand), &Address(start)) in block.operands.iter_mut().zip(operands).zip(self.addresses) {
            let offset = || {
                let in_row = offset(segments, &operand.segments, segment) + operand.element * elements.start as isize;
                (offset(loops, &operand.loops, rows.start) + in_row) * operand.dtype.size() as isize
            };
            slot.start = if is_first { start } else { start.wrapping_offset(offset()) };
        }
        for (ahead, fetch) in block.ahead.iter_mut().zip(fetches) {
            let Some((operand, bytes)) = *fetch else { continue };
            ahead.start = block.operands[operand].start.wrapping_offset(bytes);
        }
        (block.first_row, block.rows, block.width) = (rows.start, rows.len(), elements.len());
    }

    /// # Safety
    /// The block is one that [`Block`] describes.
    #[inline]
    pub unsafe fn call(&self, block: &Block) {
        // SAFETY: the caller vouches for the block, and a session's instruction set is supported.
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
