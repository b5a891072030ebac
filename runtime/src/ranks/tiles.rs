//! Cuts a product into tiles of rows, so that the sum of one over the ranks travels while the next is computed.

use std::ops::Range;

use arrayvec::ArrayVec;
use gearsmith_core::{Contraction, DType, limits, share};

use super::communicator::{Link, Pending};
use crate::contraction::ContractionCall;
use crate::error::{Result, refuse};
use crate::memory::CACHE_LINE;
use crate::tensor::Raw;
use crate::threads::Threads;
use crate::{TensorSpec, moves};

/// Each tile reads all the weights again, which takes this many rows to hide.
const LEAST_ROWS: usize = 64;
const MOST_TILES: usize = 8;

/// A product and how it is cut.
struct Tiles<'a> {
    call: &'a ContractionCall<'a>,
    /// The dim of the rows in `a` and in the output, counted from the end, unless `a` is a vector.
    dims: Option<[usize; 2]>,
    rows: usize,
    count: usize,
}

impl<'a> Tiles<'a> {
    fn new(call: &'a ContractionCall<'a>) -> Self {
        let Contraction::Product(product) = call.contraction else {
            unreachable!("only a product is summed over ranks")
        };
        let ([a, b], y) = ([0, 1].map(|input| call.inputs[input].spec.shape()), &call.output.spec);
        let dims = (a.len() > 1).then_some([if product.transpose_a { 1 } else { 2 }, b.len().min(2)]);
        let rows = dims.map_or(1, |[dim, _]| a[a.len() - dim]);
        let all_rows = y.len() / if b.len() > 1 { y.shape()[y.shape().len() - 1].max(1) } else { 1 };
        Self { call, dims, rows, count: (all_rows / LEAST_ROWS).min(rows).clamp(1, MOST_TILES) }
    }

    /// A tile's part of an operand, whose rows are at this dim from the end unless it broadcasts along them.
    fn part(&self, raw: &Raw, from_end: Option<usize>, rows: &Range<usize>) -> Raw {
        let dim = from_end.and_then(|from_end| raw.spec.shape().len().checked_sub(from_end));
        dim.filter(|&dim| raw.spec.shape()[dim] == self.rows).map_or(*raw, |dim| raw.slice(dim, rows.clone()))
    }

    /// The tile's part of the output, and its place among the floats of all tiles.
    fn output(&self, tile: usize) -> (Raw, Range<usize>) {
        let rows = share(self.rows, self.count, tile);
        let each = self.call.output.spec.len() / self.rows;
        (self.part(self.call.output, self.dims.map(|dims| dims[1]), &rows), rows.start * each..rows.end * each)
    }

    /// Where a tile lies among all tiles' `floats`.
    fn within(&self, tile: usize, floats: *mut f32) -> Raw {
        let (part, range) = self.output(tile);
        Raw::new(part.spec.without_gaps().with_dtype(DType::F32), floats.wrapping_add(range.start).cast())
    }

    fn with_call<T>(&self, tile: usize, floats: *mut f32, then: impl FnOnce(&ContractionCall<'_>) -> T) -> T {
        let (rows, mut inputs) = (share(self.rows, self.count, tile), ArrayVec::<Raw, 3>::new());
        let dims = [self.dims.map(|dims| dims[0]), None, self.dims.map(|dims| dims[1])];
        inputs.extend(self.call.inputs.iter().zip(dims).map(|(input, dim)| self.part(input, dim, &rows)));
        then(&ContractionCall { inputs: &inputs, output: &self.within(tile, floats), ..*self.call })
    }
}

/// Refuses, on every rank, a sum whose output is not the same on all. `rows` is the dim of a product's tiles,
/// from the end; 0 for a vector's, and 3 for a tensor.
fn agree(link: &mut Link, from: DType, y: &TensorSpec, rows: usize) -> Result<()> {
    const HEAD: usize = 4;
    let mut own = [0; HEAD + limits::RANK];
    let number = |dtype| DType::ALL.iter().position(|&each| each == dtype).unwrap_or_default();
    let head = [number(from), number(y.dtype()), rows, y.shape().len()];
    own.iter_mut().zip(head.iter().chain(y.shape())).for_each(|(word, &value)| *word = value as u64);

    let all = link.gather(own)?;
    let Some(other) = all.iter().position(|words| *words != all[0]) else { return Ok(()) };
    let describe = |words: &[u64; HEAD + limits::RANK]| {
        let [a, y] = [0, 1].map(|at| DType::ALL[words[at] as usize % DType::ALL.len()]);
        let shape: Vec<usize> =
            words[HEAD..].iter().take(words[HEAD - 1] as usize).map(|&size| size as usize).collect();
        TensorSpec::new(y, shape)
            .map(|y| format!("{y} from {} of {a}", ["a vector", "rows", "rows", "a tensor"][words[2] as usize % 4]))
    };
    refuse!(
        Ranks,
        "the ranks disagree: rank 0 computes {}, but rank {other} {}",
        describe(&all[0])?,
        describe(&all[other])?
    )
}

/// # Safety
/// As for [`Ranks::all_reduce`](super::Ranks::all_reduce).
pub(super) unsafe fn all_reduce(link: &mut Link, call: &ContractionCall<'_>, threads: &dyn Threads) -> Result<()> {
    let (tiles, length, loops) = (Tiles::new(call), call.output.spec.len(), call.runner.loops);
    agree(link, call.inputs[0].spec.dtype(), &call.output.spec, tiles.dims.map_or(0, |dims| dims[1]))?;
    if length == 0 {
        return Ok(());
    }
    if (0..tiles.count).any(|tile| i32::try_from(tiles.output(tile).1.len()).is_err()) {
        refuse!(Shape, "{} has more elements than MPI can count", call.output.spec);
    }
    let scratch = |tile| tiles.with_call(tile, std::ptr::null_mut(), |call| (loops.scratch)(&[*call], threads.count()));
    let each = (length * size_of::<f32>()).next_multiple_of(CACHE_LINE);
    let start = link.buffer((0..tiles.count).map(scratch).max().unwrap_or(0).saturating_add(2 * each))?;
    let [own, sums, scratch] = [0, 1, 2].map(|index| start.wrapping_add(index * each).cast::<f32>());

    let mut pending = ArrayVec::<Pending<f32>, MOST_TILES>::new();
    // SAFETY: the tiles lie inside the call's operands, and each has its own stretch of the buffer.
    unsafe {
        for tile in 0..tiles.count {
            tiles.with_call(tile, own, |call| (loops.run)(&[*call], threads, scratch.cast()));
            let floats = tiles.output(tile).1;
            pending.push(link.sum(own.add(floats.start), sums.add(floats.start), floats.len()));
            // MPI begins the next round of a sum only inside one of its calls.
            pending.iter_mut().for_each(|sum| _ = sum.poll());
        }
        link.finish(&mut pending)?;
        (0..tiles.count).for_each(|tile| moves::transfer(threads, &tiles.within(tile, sums), &tiles.output(tile).0));
    }
    Ok(())
}

/// The sum of a tensor that is there already.
///
/// # Safety
/// The first may be read and the second written, and they have one shape.
pub(super) unsafe fn all_at_once(link: &mut Link, [from, to]: [&Raw; 2], threads: &dyn Threads) -> Result<()> {
    agree(link, from.spec.dtype(), &to.spec, 3)?;
    let floats = to.spec.without_gaps().with_dtype(DType::F32);
    if floats.is_empty() {
        return Ok(());
    } else if i32::try_from(floats.len()).is_err() {
        refuse!(Shape, "{} has more elements than MPI can count", to.spec);
    }
    let start = link.buffer(2 * floats.bytes())?;
    let [own, sums] = [0, 1].map(|index| Raw::new(floats, start.wrapping_add(index * floats.bytes())));
    // SAFETY: each has its own stretch of the buffer.
    unsafe {
        moves::transfer(threads, from, &own);
        let pending = link.sum(own.start.cast(), sums.start.cast(), floats.len());
        link.finish(&mut [pending])?;
        moves::transfer(threads, &sums, to);
    }
    Ok(())
}
