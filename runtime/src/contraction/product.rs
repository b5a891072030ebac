//! Matrix products. A unit is one strip of columns of one block of rows.

use std::ops::Range;

use gearsmith_core::contraction::{Path, Product};
use gearsmith_core::{Blocking, Dims};

use super::multiply::{Left, Panels};
use super::output::{Output, STRIP};
use super::plane::{Matrix, Plane, broadcast};
use super::sum::{Right, Sum};
use super::units::Units;
use super::{BUFFERS, Buffers, Call, Family, piece, strip};
use crate::simd::LANES;

pub(super) struct Products<'a> {
    call: &'a Call<'a>,
    /// With a row for each of the output.
    a: Matrix,
    bias: Option<Matrix>,
    /// With a row for each product, where its `b` begins. A packed one is measured in whole matrices.
    b: Matrix,
    /// Between the terms of `b`.
    term: isize,
    output: Output<'a>,
    /// Products that share their `b` are one.
    products: usize,
    rows: usize,
    blocks: usize,
    depth: usize,
    /// With a gate, the columns and strips of one half.
    halves: usize,
    columns: usize,
    strips: usize,
}

impl<'a> Products<'a> {
    pub fn new(call: &'a Call<'a>, product: &Product) -> Self {
        let (a, b, shape) = (&call.inputs[0], &call.inputs[1], call.output.spec.shape());
        let dims = (product.left(a.spec.shape()), product.left(a.spec.strides()));
        let (Some((a_batch, rows, &depth)), Some((a_strides, row, &a_term))) = dims else { unreachable!("{SCALAR}") };
        let dims = (product.right(b.spec.shape()), product.right(b.spec.strides()));
        let (Some((b_batch, columns, _)), Some((b_strides, column, &term))) = dims else { unreachable!("{SCALAR}") };

        let batch = &shape[..a_batch.len().max(b_batch.len())];
        let over_batch = |own, strides| batch.iter().copied().zip(broadcast(own, strides, batch.len()));
        let in_matrices: Dims<isize> = gearsmith_core::contiguous_strides(b_batch);
        let along = columns.map(|_| shape.len() - 1);
        let bias = call.inputs.get(2).map(|bias| {
            Matrix::over(bias, shape, &broadcast(bias.spec.shape(), bias.spec.strides(), shape.len()), along)
        });
        let products = if b_batch.iter().all(|&size| size == 1) { 1 } else { batch.iter().product() };
        let all_rows = batch.iter().chain(rows).product::<usize>() / products;
        let columns = columns.map_or(1, |&columns| columns) / product.halves(b.spec.shape());
        Self {
            call,
            a: Matrix::new(a, over_batch(a_batch, a_strides).chain(rows.copied().zip(row.copied())), a_term),
            bias,
            b: Matrix::new(
                b,
                over_batch(b_batch, if call.is_packed { &in_matrices } else { b_strides }),
                column.map_or(1, |&stride| stride),
            ),
            term,
            output: Output::new(call, along),
            products,
            rows: all_rows,
            blocks: all_rows.div_ceil(call.blocking.rows as usize),
            depth,
            halves: product.halves(b.spec.shape()),
            columns,
            strips: call.blocking.strips(columns),
        }
    }

    fn most_rows(&self) -> usize {
        self.rows.div_ceil(self.blocks)
    }

    /// Between the rows of a copy of `a`: an odd number of cache lines, so that the rows fall into different sets.
    fn pitch(&self) -> usize {
        self.depth.next_multiple_of(LANES) | LANES
    }

    fn strip(&self, unit: usize) -> Range<usize> {
        strip(self.columns, self.strips, unit % self.strips)
    }

    /// Fills `offsets`, and returns what they count from.
    unsafe fn left(&self, rows: Range<usize>, offsets: &mut [isize], buffer: *mut f32) -> *const f32 {
        // Rows that lie a multiple of 2 KiB apart would crowd a few sets of the cache, once for every strip.
        let crowds = self.a.first.row % 512 == 0 && rows.len() > 4 && self.strips > 4;
        if self.a.first.is_floats() && !crowds {
            for run in self.a.runs(rows.clone()) {
                let first = self.a.offset(run.start);
                let offsets = offsets[run.start - rows.start..][..run.len()].iter_mut();
                offsets.zip(0..).for_each(|(offset, row)| *offset = first + row * self.a.first.row);
            }
            return self.a.first.start.cast();
        }
        // SAFETY: the buffer has room for a block.
        unsafe { self.a.read(self.call.isa, rows, 0..self.depth, Plane::floats(buffer, self.pitch())) };
        offsets.iter_mut().zip(0..).for_each(|(offset, row)| *offset = row * self.pitch() as isize);
        buffer
    }

    fn right(&self, unit: usize, half: usize, buffer: *mut f32) -> Right {
        let (product, columns) = (unit / self.strips / self.blocks, self.strip(unit));
        if self.call.is_packed {
            let group = self.b.offset(product) as usize * self.halves + half;
            let panel = group * self.columns.div_ceil(LANES) + columns.start / LANES;
            return Right::Ready(Panels::packed(self.b.first.start, self.b.first.dtype, self.depth).at(0, panel));
        }
        let plane = Plane { row: self.term, ..self.b.at(product, half * self.columns + columns.start) };
        let has_panels = plane.column == 1 && columns.len().is_multiple_of(LANES);
        if has_panels && self.call.blocking.path != Path::Blocked {
            Right::Ready(Panels::of(plane))
        } else {
            Right::Loose(plane, buffer)
        }
    }
}

const SCALAR: &str = "inference refuses scalars";

impl Family for Products<'_> {
    fn units(&self) -> usize {
        self.products * self.blocks * self.strips
    }

    fn buffers(&self) -> [usize; BUFFERS] {
        let (rows, packed) = (self.most_rows(), if self.call.is_packed { 0 } else { self.call.blocking.depth });
        [rows * self.pitch(), packed as usize * STRIP, self.halves * rows * STRIP, STRIP, self.output.spare(), 0]
    }

    unsafe fn run(&self, units: Units<'_>, [a, b, block, biases, spare, _]: Buffers) {
        let Call { isa, blocking, .. } = *self.call;
        let (mut offsets, mut start, mut rows) = ([0; Blocking::MOST_ROWS], std::ptr::null(), 0..0);
        let mut ready = None;
        // SAFETY, throughout: a unit lies inside the operands, and the buffers have room for one.
        for unit in units {
            if ready.replace(unit / self.strips) != Some(unit / self.strips) {
                let (product, block) = (unit / self.strips / self.blocks, unit / self.strips % self.blocks);
                let within = piece(self.rows, self.blocks, block);
                rows = product * self.rows + within.start..product * self.rows + within.end;
                start = unsafe { self.left(rows.clone(), &mut offsets[..rows.len()], a) };
            }
            let left = Left { start, rows: &offsets[..rows.len()], segments: (1, 0), terms: self.depth };
            let columns = self.strip(unit);
            let direct = self.output.direct(&rows, &columns).filter(|_| self.halves == 1);
            let sums = [0, self.most_rows()].map(|row| direct.unwrap_or(Plane::floats(block, STRIP).at(row, 0)));
            for (half, &sums) in sums[..self.halves].iter().enumerate() {
                let addend = self.bias.as_ref().map(|bias| {
                    let columns = columns.start + half * self.columns..columns.end + half * self.columns;
                    let (rows, to) =
                        if bias.repeats_a_row() { (0..1, Plane::floats(biases, 0)) } else { (rows.clone(), sums) };
                    unsafe { bias.read(isa, rows, columns, to) };
                    to
                });
                let (next, next_half) = if half + 1 < self.halves { (unit, half + 1) } else { (unit + 1, 0) };
                let then = (next < self.units()).then(|| self.right(next, next_half, b));
                let (right, depth) = (self.right(unit, half, b), blocking.depth as usize);
                unsafe {
                    Sum { left, lines: (1, 0), right, columns: columns.len(), depth, sums, addend, then }.run(isa)
                };
            }
            if direct.is_none() {
                unsafe { self.output.finish(&sums[..self.halves], self.columns, rows.clone(), columns, spare) };
            }
        }
    }
}
