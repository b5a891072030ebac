//! Matrix products: one, or several of one `a`. A unit is one strip of columns of one block of rows.

use std::ops::Range;

use arrayvec::ArrayVec;
use gearsmith_core::contraction::{Bits, Path, Product, Stripes};
use gearsmith_core::{Blocking, Contraction, Dims};

use super::integer::{self, Integers, Rounding, Spacing, Stored};
use super::multiply::{Left, Panels};
use super::output::{Output, STRIP, Tensors};
use super::paired::{Pairing, Scaled};
use super::plane::{Matrix, Plane, broadcast};
use super::sum::{Right, Sum};
use super::tile::{Loop, Strided};
use super::units::Units;
use super::{BUFFERS, Buffers, ContractionCall, Family, piece, strip};
use crate::memory::CACHE_LINE;
use crate::simd::LANES;
use crate::tensor::copy;

/// The most products, or convolutions of a chain, that run as one step.
pub(crate) const MOST_JOINED: usize = 3;

pub(super) struct Products<'a> {
    /// With a row for each of the output.
    a: Matrix,
    /// The matrices of a batch. Those that share their `b` are one.
    matrices: usize,
    rows: usize,
    blocks: usize,
    depth: usize,
    branches: ArrayVec<Branch<'a>, MOST_JOINED>,
    /// The strips of all branches.
    strips: usize,
    /// The strips of a unit. If an epilogue reads an earlier branch's output, a unit has that strip of each branch.
    chained: usize,
}

/// One product, but for its `a`.
struct Branch<'a> {
    call: &'a ContractionCall<'a>,
    bias: Option<Matrix>,
    /// With a row for each matrix of the batch, where its `b` begins. A packed one is measured in whole matrices.
    b: Matrix,
    /// Between the terms of `b`.
    term: isize,
    output: Output<'a>,
    /// With a gate, the columns and strips of one half.
    halves: usize,
    columns: usize,
    strips: usize,
}

/// What a branch needs made of each block of `a`.
#[derive(Clone, Copy)]
enum Form<'a> {
    /// With the weight whose factors they take, if that is balanced.
    Integers(&'a Stripes, Option<*mut u8>),
    Scaled(&'a Pairing),
}

impl Form<'_> {
    fn serves(self, other: Self) -> bool {
        match (self, other) {
            (Self::Integers(a, of_a), Self::Integers(b, of_b)) => (a, of_a) == (b, of_b),
            (Self::Scaled(a), Self::Scaled(b)) => a.length == b.length,
            _ => false,
        }
    }
}

/// The dims of the output that number its matrices, and the product's attributes.
fn batch<'a>(call: &ContractionCall<'a>) -> (&'a [usize], &'a Product) {
    let Contraction::Product(product) = call.contraction else { unreachable!("only products have these loops") };
    let rank = |input: usize| call.inputs[input].spec.shape().len().saturating_sub(2);
    (&call.output.spec.shape()[..rank(0).max(rank(1))], product)
}

fn over_batch(batch: &[usize], own: &[usize], strides: &[isize]) -> impl Iterator<Item = (usize, isize)> {
    batch.iter().copied().zip(broadcast(own, strides, batch.len()))
}

const SCALAR: &str = "inference refuses scalars";

impl<'a> Branch<'a> {
    fn new(call: &'a ContractionCall<'a>, tensors: &'a mut Tensors) -> Self {
        let ((batch, product), b, shape) = (batch(call), &call.inputs[1], call.output.spec.shape());
        let dims = (product.right(b.spec.shape()), product.right(b.spec.strides()));
        let (Some((own, columns, _)), Some((strides, column, &term))) = dims else { unreachable!("{SCALAR}") };
        let in_matrices: Dims<isize> = gearsmith_core::contiguous_strides(own);
        let starts = over_batch(batch, own, if call.is_packed { &in_matrices } else { strides });
        let (along, halves) = (columns.map(|_| shape.len() - 1), product.halves(b.spec.shape()));
        let bias = call.inputs.get(2).map(|bias| {
            Matrix::over(bias, shape, &broadcast(bias.spec.shape(), bias.spec.strides(), shape.len()), along)
        });
        let columns = columns.map_or(1, |&columns| columns) / halves;
        let (b, strips) = (Matrix::new(b, starts, column.map_or(1, |&stride| stride)), call.blocking.strips(columns));
        Self { call, bias, b, term, output: Output::new(call, along, tensors), halves, columns, strips }
    }

    /// Where some columns begin in a packed `b`.
    fn panel(&self, matrix: usize, columns: &Range<usize>, half: usize) -> usize {
        (self.b.offset(matrix) as usize * self.halves + half) * self.columns.div_ceil(LANES) + columns.start / LANES
    }

    fn right(&self, matrix: usize, columns: &Range<usize>, half: usize, depth: usize, buffer: *mut f32) -> Right<'a> {
        if self.call.is_packed {
            let panel = self.panel(matrix, columns, half);
            return match &self.call.stripes {
                Some(stripes) => Right::Stored(Stored { tensor: self.b.first.start, stripes, first: panel }, buffer),
                None => Right::Ready(Panels::packed(self.b.first.start, self.b.first.dtype, depth).at(0, panel)),
            };
        }
        let plane = Plane { row: self.term, ..self.b.at(matrix, half * self.columns + columns.start) };
        let has_panels = plane.column == 1 && columns.len().is_multiple_of(LANES);
        if has_panels && self.call.blocking.path != Path::Blocked {
            Right::Ready(Panels::of(plane))
        } else {
            Right::Loose(plane, buffer)
        }
    }

    /// The form of `b`, if `a` meets it as integers.
    fn integers(&self) -> Option<&'a Stripes> {
        self.call.stripes.as_ref().filter(|stripes| stripes.format.rounds || self.call.has_bytes())
    }

    fn form(&self) -> Option<Form<'a>> {
        let integers = |it: &'a Stripes| Form::Integers(it, it.format.is_balanced.then_some(self.b.first.start));
        self.integers().map(integers).or(self.call.pairing.map(Form::Scaled))
    }
}

impl<'a> Products<'a> {
    /// Several calls have weights for `b`, and outputs with the same rows.
    pub fn new(calls: &'a [ContractionCall<'a>], tensors: &'a mut [Tensors]) -> Self {
        let ((batch, product), [a, b, ..]) = (batch(&calls[0]), calls[0].inputs) else { unreachable!("it has both") };
        let dims = (product.left(a.spec.shape()), product.left(a.spec.strides()));
        let (Some((own, rows, &depth)), Some((strides, row, &term))) = dims else { unreachable!("{SCALAR}") };
        let shares_b = b.spec.shape().iter().rev().skip(2).all(|&size| size == 1);
        let matrices = if shares_b { 1 } else { batch.iter().product() };
        let all_rows = batch.iter().chain(rows).product::<usize>() / matrices;
        let mut products = Self {
            a: Matrix::new(a, over_batch(batch, own, strides).chain(rows.copied().zip(row.copied())), term),
            matrices,
            rows: all_rows,
            blocks: all_rows.div_ceil(calls[0].blocking.rows as usize),
            depth,
            branches: ArrayVec::new(),
            strips: 0,
            chained: if calls.iter().any(|call| call.epilogue.is_chained) { calls.len() } else { 1 },
        };
        products.branches.extend(calls.iter().zip(tensors).map(|(call, tensors)| Branch::new(call, tensors)));
        products.strips = products.branches.iter().map(|branch| branch.strips).sum();
        products
    }

    fn most_rows(&self) -> usize {
        self.rows.div_ceil(self.blocks)
    }

    /// Between the rows of a copy of `a`: an odd number of cache lines, so that the rows fall into different sets.
    fn pitch(&self) -> usize {
        self.depth.next_multiple_of(LANES) | LANES
    }

    /// The branch and the columns of a strip, among those of all blocks.
    fn strip(&self, number: usize) -> (&Branch<'a>, Range<usize>) {
        let (mut branch, mut index) = (0, number % self.strips);
        if self.chained > 1 {
            (branch, index) = (index % self.chained, index / self.chained);
        }
        while let Some(later) = index.checked_sub(self.branches[branch].strips) {
            (branch, index) = (branch + 1, later);
        }
        let branch = &self.branches[branch];
        (branch, strip(branch.columns, branch.strips, index))
    }

    /// Fills `offsets`, and returns what they count from.
    unsafe fn left(&self, rows: Range<usize>, offsets: &mut [isize], buffer: *mut f32) -> *const f32 {
        // Rows that lie a multiple of 2 KiB apart would crowd a few sets of the cache, once for every strip.
        let crowds = self.a.first.row % 512 == 0 && rows.len() > 4 && self.strips > 4;
        let crowds = crowds && self.branches.iter().any(|branch| branch.form().is_none());
        if self.branches[0].call.has_bytes() || (self.a.first.is_floats() && !crowds) {
            self.a.offsets(rows, offsets);
            return self.a.first.start.cast();
        }
        // SAFETY: the buffer has room for a block.
        unsafe { self.a.read(self.branches[0].call.isa, rows, 0..self.depth, Plane::floats(buffer, self.pitch())) };
        offsets.iter_mut().zip(0..).for_each(|(offset, row)| *offset = row * self.pitch() as isize);
        buffer
    }

    /// The same rows as the integers that meet a branch's `b`. They are rounded from `floats`, unless they are bytes.
    /// Their `rows` are left in `offsets`.
    unsafe fn integers(
        &self,
        (Branch { call, b, .. }, stripes): (&Branch<'a>, &Stripes),
        (rows, floats): (Range<usize>, Left<'_>),
        offsets: &mut [isize],
        [buffer, spacings, places]: [*mut f32; 3],
    ) -> Integers<'a> {
        let (pitch, first, spacings) = (integer_pitch(stripes), self.a.first, spacings.cast());
        let (mut start, common) = (buffer.cast::<u8>(), unsafe { call.spacing() });
        offsets.iter_mut().zip(0..).for_each(|(offset, row)| *offset = row * pitch as isize);
        if common.is_none() {
            let (from, factors) = (floats.start, b.first.start.cast_const().cast());
            let rounding =
                Rounding { from, rows: floats.rows, stripes: *stripes, factors, to: (start, pitch), spacings };
            // SAFETY: the buffers have room for a block.
            unsafe { (call.integer_kernels().round)(&rounding, call.isa) };
        } else if first.column == 1 && stripes.run == stripes.padded && first.row % 2048 != 0 {
            start = first.start;
            self.a.offsets(rows, offsets);
        } else {
            for run in self.a.runs(rows.clone()) {
                let (from, to) = (self.a.at(run.start, 0), start.wrapping_add((run.start - rows.start) * pitch));
                // SAFETY: the run lies in `a`, and the buffer has a row for each of the block.
                unsafe {
                    copy(
                        &[run.len(), self.depth],
                        1,
                        (from.start, &[from.row, from.column]),
                        (to, &[pitch as isize, 1]),
                    )
                };
            }
        }
        let strided = Strided { start: spacings.cast_const(), stride: stripes.groups as isize };
        // SAFETY: `places` has the floats that these stripes need.
        let places = unsafe { integer::places(stripes, |_| 0, places) };
        let mut integers = Integers { start, rows: offsets, places, spacings: strided };
        // SAFETY: `spacings` has room for each group of each row.
        common.inspect(|&common| unsafe { integers.space(common, stripes, spacings) });
        Integers { rows: &[], places, start, spacings: integers.spacings }
    }

    /// Those of a block in any branch's form; and of the spacings and the places of integers.
    fn floats_for_forms(&self) -> [usize; 3] {
        let (rows, all) = (self.most_rows(), self.branches.iter().filter_map(Branch::form));
        all.fold([0; 3], |[block, spacings, places], form| match form {
            Form::Integers(stripes, _) => [
                block.max(rows * integer_pitch(stripes) / size_of::<f32>()),
                spacings.max(Spacing::floats(rows * stripes.groups)),
                places.max(integer::floats_for_places(stripes)),
            ],
            Form::Scaled(_) => [block.max(rows * Scaled::pitch(self.depth)), spacings, places],
        })
    }

    fn right(&self, number: usize, half: usize, buffer: *mut f32) -> Right<'a> {
        let (branch, columns) = self.strip(number);
        branch.right(number / self.strips / self.blocks, &columns, half, self.depth, buffer)
    }
}

/// The bytes between rows of integers: an odd number of cache lines.
fn integer_pitch(stripes: &Stripes) -> usize {
    (stripes.depth() << usize::from(stripes.format.bits == Bits::Sixteen)).next_multiple_of(CACHE_LINE) | CACHE_LINE
}

impl Family for Products<'_> {
    fn units(&self) -> usize {
        self.matrices * self.blocks * self.strips / self.chained
    }

    fn buffers(&self) -> [usize; BUFFERS] {
        let most = |floats: &dyn Fn(&Branch<'_>) -> usize| self.branches.iter().map(floats).fold(0, usize::max);
        let is_ready = |call: &ContractionCall<'_>| call.is_packed && call.stripes.is_none();
        let packed = most(&|Branch { call, .. }| if is_ready(call) { 0 } else { call.blocking.depth as usize });
        let (rows, halves, spare) = (self.most_rows(), most(&|it| it.halves), most(&|it| it.output.spare()));
        let floats = if self.branches[0].call.has_bytes() { 0 } else { rows * self.pitch() };
        let [formed, spacings, places] = self.floats_for_forms().map(|floats| floats * self.chained);
        let biases = if formed > 0 { rows } else { 1 };
        [floats, packed * STRIP, halves * rows * STRIP, biases * STRIP, spare, formed, spacings, places]
    }

    unsafe fn run(&self, units: Units<'_>, [a, b, block, biases, spare, formed, spacings, places]: Buffers) {
        let (mut offsets, mut start, mut rows) = ([0; Blocking::MOST_ROWS], std::ptr::null(), 0..0);
        let (mut ready, end) = (None, self.matrices * self.blocks * self.strips);
        // The form that the block is in, and its integers. Chained branches take turns, so each has its own.
        let mut forms: [Option<Form<'_>>; MOST_JOINED] = [None; MOST_JOINED];
        let (mut integer_offsets, mut all_integers) = ([[0; Blocking::MOST_ROWS]; MOST_JOINED], [None; MOST_JOINED]);
        let rooms = self.floats_for_forms();
        // SAFETY, throughout: a strip lies inside the operands, and the buffers have room for one.
        for number in units.flat_map(|unit| unit * self.chained..(unit + 1) * self.chained) {
            let (matrix, index) = (number / self.strips / self.blocks, number / self.strips % self.blocks);
            if ready.replace((matrix, index)) != Some((matrix, index)) {
                let within = piece(self.rows, self.blocks, index);
                rows = matrix * self.rows + within.start..matrix * self.rows + within.end;
                start = unsafe { self.left(rows.clone(), &mut offsets[..rows.len()], a) };
                forms.fill(None);
            }
            let left = Left { start, rows: &offsets[..rows.len()], segments: Loop::ONCE, k: self.depth };
            let (branch @ &Branch { call, halves, .. }, columns) = self.strip(number);
            let (form, turn) = (branch.form(), number % self.chained);
            let buffers = [(formed, 0), (spacings, 1), (places, 2)].map(|(all, at)| all.wrapping_add(turn * rooms[at]));
            let (integers, offsets) = (&mut all_integers[turn], &mut integer_offsets[turn][..rows.len()]);
            let scaled = Scaled::new(buffers[0], self.depth);
            if let Some(form) = form.filter(|&form| !forms[turn].replace(form).is_some_and(|own| own.serves(form))) {
                match form {
                    Form::Integers(stripes, _) => unsafe {
                        *integers = Some(self.integers((branch, stripes), (rows.clone(), left), offsets, buffers));
                    },
                    Form::Scaled(pairing) => unsafe { scaled.fill(call.isa, (left, Loop::ONCE), pairing) },
                }
            }
            let direct = branch.output.direct(&rows, &columns).filter(|_| halves == 1);
            let sums = [0, self.most_rows()].map(|row| direct.unwrap_or(Plane::floats(block, STRIP).at(row, 0)));
            for (half, &sums) in sums[..halves].iter().enumerate() {
                let addend = branch.bias.as_ref().map(|bias| {
                    let columns = columns.start + half * branch.columns..columns.end + half * branch.columns;
                    let (rows, to) = match form {
                        _ if bias.repeats_a_row() => (0..1, Plane::floats(biases, 0)),
                        // The guard may need it again.
                        Some(_) => (rows.clone(), Plane::floats(biases, STRIP)),
                        None => (rows.clone(), sums),
                    };
                    unsafe { bias.read_addend(call.isa, rows, columns, to) };
                    to
                });
                let (next, next_half) = if half + 1 < halves { (number, half + 1) } else { (number + 1, 0) };
                let then = (next < end && branch.integers().is_none()).then(|| self.right(next, next_half, b));
                let (right, depth) =
                    (branch.right(matrix, &columns, half, self.depth, b), call.blocking.depth as usize);
                let sum = Sum { left, lines: Loop::ONCE, right, columns: columns.len(), depth, sums, addend, then };
                match (form, *integers) {
                    (Some(Form::Integers(..)), Some(own)) => unsafe {
                        (call.integer_kernels().sum)(call, &sum, Integers { rows: offsets, ..own })
                    },
                    (Some(Form::Scaled(pairing)), _) => unsafe {
                        pairing.sum(call, &sum, scaled, branch.panel(matrix, &columns, half))
                    },
                    _ => unsafe { sum.run(call) },
                }
            }
            if direct.is_none() {
                unsafe { branch.output.finish(&sums[..halves], branch.columns, rows.clone(), columns, spare) };
            }
        }
    }
}
