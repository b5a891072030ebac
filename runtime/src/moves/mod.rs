//! The loops of the moves. They take operands of any dtype and strides where they lie.
//!
//! The executor vouches for the operands. Everything here stays inside them, given shapes that inference accepted.

mod algorithms;
mod along;
mod elements;
pub(crate) mod indexed;
mod interpreter;
pub(crate) mod loops;
mod pixels;
mod recurrent;
mod transfer;

use std::sync::atomic::AtomicU64;

use gearsmith_core::Move;
use gearsmith_core::contraction::WeightFormat;
use gearsmith_core::moves::Rearrangement;

use crate::TensorSpec;
use crate::contraction::Prologue;
use crate::error::Result;
use crate::tensor::Raw;
use crate::threads::Threads;
use elements::{CHUNK, Line};
pub(crate) use elements::{Number, find_overflow, floats};
use pixels::Pixels;
pub(crate) use transfer::{BYTES_PER_THREAD, transfer, transfer_to_cache};

/// The way into this module. Only generated code names it, so a program without moves links none of it.
pub struct Mover {
    /// # Safety
    /// The operands are valid, the output overlaps none, and the scratch is aligned and has [`scratch`] bytes.
    pub(crate) run: unsafe fn(&MoveCall<'_>, *mut u8) -> Result<()>,
    /// Lends [`Move::Pixels`] to the convolution that it runs inside. Its inputs are valid.
    pub(crate) lend: unsafe fn(&MoveCall<'_>, &mut Borrower<'_>) -> Result<()>,
}

type Borrower<'a> = dyn FnMut(&dyn Prologue) + 'a;

pub static MOVER: Mover = Mover {
    run,
    // SAFETY: the inputs are valid during the call.
    lend: |call, to| unsafe { Pixels::new(call) }.map(|pixels| to(&pixels)),
};

/// A move and its operands.
pub(crate) struct MoveCall<'a> {
    pub own: &'a Move,
    pub sizes: &'a [usize],
    /// By position.
    pub input: &'a dyn Fn(usize) -> Raw,
    /// That of the first input, if it is a table of integers.
    pub format: Option<WeightFormat>,
    pub output: Raw,
    pub threads: &'a dyn Threads,
    /// The key of the session's next random numbers.
    pub draws: &'a AtomicU64,
}

/// The bytes of scratch that a move needs, given its inputs by position.
pub(crate) fn scratch(own: &Move, input: &dyn Fn(usize) -> TensorSpec, output: &TensorSpec) -> usize {
    match *own {
        Move::Top { axis, .. } => input(0).shape()[axis] * size_of::<along::Ranked>(),
        Move::Algorithm(own) => algorithms::scratch(own, input, output),
        _ => 0,
    }
}

unsafe fn run(call: &MoveCall<'_>, scratch: *mut u8) -> Result<()> {
    let MoveCall { own, sizes, input, format, output, threads, .. } = *call;
    if output.spec.is_empty() {
        return Ok(());
    }
    // A concatenation or a scatter has a size only if its first input lies in its output already.
    let is_in_place = !sizes.is_empty();
    // SAFETY, throughout: the operands have the shapes that inference gave this move, and the scratch has the bytes it
    // asked for.
    match *own {
        Move::View(view) => unsafe { rearrange(call, view) },
        Move::Concat { axis, parts } => {
            let mut first = 0;
            for (position, part) in (0..parts).map(input).enumerate() {
                let end = first + part.spec.shape()[axis];
                let place = output.slice(axis, first..end);
                if (position > 0 || !is_in_place) && part.start != place.start {
                    unsafe { transfer_to_cache(threads, &part, &place) };
                }
                first = end;
            }
        }
        Move::Gather(indexing) => {
            return match format {
                Some(format) => unsafe { indexed::look_up(format, &input(0), &input(1), &output) },
                None => unsafe { indexed::gather(threads, indexing, &input(0), &input(1), &output) },
            };
        }
        Move::Scatter(indexing) => unsafe {
            if !is_in_place {
                transfer(threads, &input(0), &output);
            }
            return indexed::scatter(indexing, &output, &input(1), &input(2));
        },
        Move::Accumulate { indexing, op } => unsafe {
            transfer(threads, &input(0), &output);
            return indexed::accumulate((indexing, op), &output, &input(1), &input(2));
        },
        Move::Algorithm(own) => return unsafe { algorithms::run(own, call, scratch) },
        Move::Interpreted(own) => return unsafe { interpreter::run(own, call) },
        // The plan has made the position of the input its size.
        Move::Branch | Move::Either => unsafe { transfer(threads, &input(sizes[0]), &output) },
        Move::Sizes => unsafe { list(&output, |index| sizes[2 * index].wrapping_sub(sizes[2 * index + 1]) as i64) },
        Move::Require(_) | Move::Size | Move::Enter { .. } | Move::Held { .. } | Move::Again { .. } => {}
        Move::Pixels { .. } => unsafe { Pixels::new(call)?.store(&output, threads) },
        Move::Copy | Move::AllReduce => unsafe { transfer(threads, &input(0), &output) },
        Move::Count => unsafe { list(&output, |index| index as i64) },
        Move::Scan { axis, op, running } => unsafe { along::scan(&input(0), axis, op, running, &output) },
        Move::Top { axis, largest, last } => unsafe { along::top(&input(0), axis, [largest, last], &output, scratch) },
    }
    Ok(())
}

unsafe fn rearrange(call: &MoveCall<'_>, view: Rearrangement) {
    let (from, to) = ((call.input)(0), call.output);
    // SAFETY: a view stays inside the input, and the output lies apart from it.
    unsafe {
        if let Some(from) = from.seen(view, call.sizes, to.spec.shape()) {
            transfer(call.threads, &from, &to);
        } else if let Some(to) = to.seen(Rearrangement::Reshape, &[], from.spec.shape()) {
            transfer(call.threads, &from, &to);
        } else {
            transfer::one_by_one(&from, &to);
        }
    }
}

/// Fills a vector.
unsafe fn list(output: &Raw, value: impl Fn(usize) -> i64) {
    let (line, length) = (Line::along(output, output.start, 0), output.spec.len());
    for first in (0..length).step_by(CHUNK) {
        let mut values = [0; CHUNK];
        let values = &mut values[..CHUNK.min(length - first)];
        values.iter_mut().zip(first..).for_each(|(slot, index)| *slot = value(index));
        // SAFETY: the chunk lies within the vector.
        unsafe { i64::store(line.from(first), values) };
    }
}
