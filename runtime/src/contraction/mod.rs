//! Matrix products, convolutions, pooling and attention.
//!
//! A [`Family`] cuts its work into units, which threads share out. All sums of products go through the register tiles
//! of `tile`, and all changes of dtype or layout through `transfer`. A finished block goes to `output`, which runs
//! the maps of the epilogue on it while it is in the cache.
//!
//! The executor vouches for the operands. Everything here stays inside them, given shapes that inference accepted.

#![cfg_attr(feature = "without-contractions", allow(dead_code, reason = "nothing leads here"))]

mod attention;
mod band;
mod cache;
mod chain;
mod convolution;
mod integer;
mod loop_alignment;
mod multiply;
mod output;
mod paired;
mod per_channel;
mod plane;
mod product;
#[cfg(not(feature = "without-contractions"))]
pub mod runners;
mod slide;
mod softmax;
mod sum;
mod tile;
mod transfer;
mod units;
mod winograd;

use std::ops::Range;

use arrayvec::ArrayVec;
use gearsmith_core::contraction::{PANEL, Stripes};
use gearsmith_core::{Blocking, Contraction, DType, Packing, widen};

use crate::Isa;
use crate::kernel::Kernel;
use crate::memory::{Address, CACHE_LINE};
use crate::tensor::Raw;
use crate::threads::Threads;
pub(crate) use band::{Lines, Prologue};
pub(crate) use cache::{SCALE_BYTES, round_row};
use chain::Part;
pub(crate) use chain::chain_bands;
pub use integer::IntegerKernels;
use integer::Spacing;
use output::Tensors;
pub(crate) use output::{Epilogue, Map, Operand};
pub use paired::Broadcasts;
pub(crate) use paired::Pairing;
pub(crate) use plane::Plane;
pub(crate) use product::MOST_JOINED;
use tile::F32_KERNELS;
pub use tile::MicroKernels;
pub(crate) use tile::each;
pub(crate) use transfer::transfer;
use units::{Stretch, Units};

/// Whether this build has them. If not, the planning of them is left out of a library too.
pub(crate) const ARE_BUILT: bool = cfg!(not(feature = "without-contractions"));

/// What a step runs with.
#[derive(Clone, Copy)]
pub struct Runner {
    pub loops: &'static Loops,
    /// The micro-kernels for its right factor, if that has 16 bits.
    pub half: Option<&'static MicroKernels>,
    /// Those for a weight that is stored as integers.
    pub integers: Option<&'static IntegerKernels>,
    pub score: Option<&'static Score>,
}

/// The score function of attention, as a map over a block of scores.
pub struct Score {
    pub kernel: &'static Kernel,
    /// For each of its operands: 0 for the score, 1 the head, 2 the query, 3 the key, and 4 the result.
    pub operands: &'static [usize],
}

/// The loops of one kind of contraction. They take one call, several products that share their `a`, or a chain of
/// convolutions.
pub struct Loops {
    /// The bytes of scratch that the calls need on so many threads, whatever their strides and addresses.
    pub(crate) scratch: fn(&[ContractionCall<'_>], usize) -> usize,
    /// # Safety
    /// The operands are valid, no output overlaps another operand, and the scratch is aligned and has enough
    /// initialised bytes.
    pub(crate) run: unsafe fn(&[ContractionCall<'_>], &dyn Threads, *mut u8),
    lend: for<'a> fn(&'a [ContractionCall<'a>], &'a mut [Tensors], &mut Borrower<'_>),
}

type Borrower<'a> = dyn FnMut(&dyn Family) + 'a;

fn with_family(calls: &[ContractionCall<'_>], borrower: &mut Borrower<'_>) {
    (calls[0].runner.loops.lend)(calls, &mut <[Tensors; MOST_JOINED]>::default(), borrower);
}

/// A contraction and its operands.
#[derive(Clone, Copy)]
pub(crate) struct ContractionCall<'a> {
    pub runner: Runner,
    pub contraction: &'a Contraction,
    pub blocking: &'a Blocking,
    /// Those that are present, but for the scale and the zero point that come with bytes.
    pub inputs: &'a [Raw],
    pub scale_and_zero: &'a [Raw],
    /// Whether input [`Contraction::PACKED`] is.
    pub is_packed: bool,
    /// Its form, if that is one of integers.
    pub stripes: Option<Stripes>,
    /// What is known of it, if it is a weight whose terms are paired.
    pub pairing: Option<&'a Pairing>,
    /// Whether the output has the sums of those as they are. It passes for floats.
    pub is_exact: bool,
    /// With an epilogue, it has only a shape.
    pub output: &'a Raw,
    pub epilogue: &'a Epilogue<'a>,
    /// With one, the first input of a convolution has only a shape.
    pub prologue: Option<&'a dyn Prologue>,
    /// Without one, all of the output is computed.
    pub part: Option<Part>,
    pub isa: Isa,
}

const BUFFERS: usize = 8;

/// The buffers of one thread, each on a cache line.
type Buffers = [*mut f32; BUFFERS];

trait Family {
    /// How many pieces of work there are. Neighbours share operands, and each writes other elements.
    fn units(&self) -> usize;

    /// The floats of each buffer.
    fn buffers(&self) -> [usize; BUFFERS];

    /// # Safety
    /// The call's operands are valid, and the buffers are this thread's.
    unsafe fn run(&self, units: Units<'_>, buffers: Buffers);

    /// The floats in which units leave partial results. If there are any, they are the last buffer of all threads.
    fn partials(&self) -> usize {
        0
    }

    /// # Safety
    /// As for [`Family::run`], and every unit has run.
    unsafe fn combine(&self, _: Buffers) {}
}

/// Lets threads share a family, which holds addresses that they only read or write apart.
struct Shared<'a>(&'a dyn Family);

// SAFETY: threads only read the inputs, and each unit writes other elements of the output.
unsafe impl Sync for Shared<'_> {}

impl ContractionCall<'_> {
    /// Those for a right factor of this dtype.
    fn micro_kernels(&self, dtype: DType) -> &'static MicroKernels {
        let half = || self.runner.half.expect("the generator names those for a factor of 16 bits");
        if dtype == DType::F32 { &F32_KERNELS } else { half() }
    }

    fn integer_kernels(&self) -> &'static IntegerKernels {
        self.runner.integers.expect("the generator names those for a weight of integers")
    }

    /// What the first input stands for, if that has bytes.
    ///
    /// # Safety
    /// The operands are valid.
    unsafe fn spacing(&self) -> Option<Spacing> {
        let [scale, zero] = <&[Raw; 2]>::try_from(self.scale_and_zero).ok()?.map(|raw| {
            // SAFETY: the scale and the zero point are valid tensors of one element each.
            widen(raw.spec.dtype(), unsafe { std::slice::from_raw_parts(raw.start, raw.spec.dtype().size()) })
        });
        Some(Spacing { scale, minus_zero: -i32::from(zero as u8), minus_sum: 0, length: 0.0 })
    }

    fn has_bytes(&self) -> bool {
        !self.scale_and_zero.is_empty()
    }

    /// Filters that come with the call are packed first, at the start of the scratch.
    fn packing(&self) -> Option<(Packing, usize)> {
        let is_wanted = matches!(self.contraction, Contraction::Convolution(_)) && !self.is_packed;
        let filters = &self.inputs.get(Contraction::PACKED).filter(|_| is_wanted)?.spec;
        let packing = self.contraction.packing(filters.shape(), filters.strides(), None)?;
        let bytes = packing.bytes(DType::F32);
        Some((packing, bytes))
    }
}

/// The most threads that the calls are worth.
fn worth(calls: &[ContractionCall<'_>]) -> usize {
    calls.iter().map(|call| call.blocking.threads as usize).sum()
}

/// How many threads share the work.
fn parts(calls: &[ContractionCall<'_>], family: &dyn Family, threads: usize) -> usize {
    threads.min(worth(calls)).min(family.units())
}

/// The units of work of a step, and the most threads that it is worth.
pub(crate) fn units(calls: &[ContractionCall<'_>]) -> [usize; 2] {
    let mut units = 0;
    if !calls[0].output.spec.is_empty() {
        with_family(calls, &mut |family| units = family.units());
    }
    [units, worth(calls)]
}

fn bytes(floats: usize) -> usize {
    floats.saturating_mul(size_of::<f32>()).checked_next_multiple_of(CACHE_LINE).unwrap_or(usize::MAX)
}

fn bytes_per_thread(family: &dyn Family) -> usize {
    family.buffers().map(bytes).into_iter().fold(size_of::<Stretch>(), usize::saturating_add)
}

fn scratch(calls: &[ContractionCall<'_>], threads: usize) -> usize {
    let (call, mut own) = (&calls[0], 0);
    if call.output.spec.is_empty() {
        return 0;
    }
    with_family(calls, &mut |it| {
        own = bytes_per_thread(it).saturating_mul(parts(calls, it, threads)).saturating_add(bytes(it.partials()));
    });
    own.saturating_add(call.packing().map_or(0, |(_, bytes)| bytes))
}

unsafe fn run(calls: &[ContractionCall<'_>], threads: &dyn Threads, scratch: *mut u8) {
    let call = &calls[0];
    if call.output.spec.is_empty() {
        return;
    }
    if let Some((packing, bytes)) = call.packing() {
        let mut inputs: ArrayVec<Raw, 3> = call.inputs.iter().copied().collect();
        let filters = &mut inputs[Contraction::PACKED];
        // SAFETY: the filters can be read, and the scratch begins with `bytes` for them. An `f32` has room for any
        // float.
        unsafe {
            _ = filters.pack(&packing, DType::F32, std::slice::from_raw_parts_mut(scratch, bytes));
            *filters = Raw::new(filters.spec.with_dtype(DType::F32), scratch);
            return run(&[ContractionCall { inputs: &inputs, is_packed: true, ..*call }], threads, scratch.add(bytes));
        }
    }
    with_family(calls, &mut |family| {
        let (parts, count) = (parts(calls, family, threads.count()), family.units());
        // SAFETY: the scratch begins with room for a stretch of each part.
        let stretches = unsafe {
            (0..parts).for_each(|part| scratch.cast::<Stretch>().add(part).write(Stretch::new(count, parts, part)));
            std::slice::from_raw_parts(scratch.cast::<Stretch>(), parts)
        };
        let each = bytes_per_thread(family) - size_of::<Stretch>();
        let (sizes, has_partials) = (family.buffers().map(bytes), family.partials() > 0);
        let shared = (Shared(family), Address(scratch.wrapping_add(size_of_val(stretches))));
        let shared = &shared;
        let buffers = move |part: usize| {
            let (_, Address(scratch)) = shared;
            let mut next = scratch.wrapping_add(part * each);
            let mut buffers: Buffers = sizes.map(|bytes| {
                next = next.wrapping_add(bytes);
                next.wrapping_sub(bytes).cast()
            });
            if has_partials {
                buffers[BUFFERS - 1] = scratch.wrapping_add(parts * each).cast();
            }
            buffers
        };
        // If fewer threads are idle, they take over the stretches of the others.
        threads.split(parts, &move |part, _| {
            let (Shared(family), _) = shared;
            // SAFETY: the operands are valid during `run`, and each part has other units and other buffers.
            unsafe { family.run(Units::new(stretches, part, count), buffers(part)) };
        });
        if has_partials {
            // SAFETY: all parts have ended.
            unsafe { family.combine(buffers(0)) };
        }
    });
}

/// Piece `index` of `length` items in `count` pieces. Any run of pieces has its fair share of the items.
fn piece(length: usize, count: usize, index: usize) -> Range<usize> {
    if count == 1 {
        return 0..length;
    }
    let start = |index: usize| index * (length / count) + index * (length % count) / count;
    start(index)..start(index + 1)
}

/// `range` in pieces of `size`, and a shorter last one.
fn chunks(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(size).map(move |start| start..range.end.min(start + size))
}

/// The columns of strip `index` of `count`, which begins with a panel.
fn strip(columns: usize, count: usize, index: usize) -> Range<usize> {
    let panels = piece(columns.div_ceil(PANEL), count, index);
    panels.start * PANEL..columns.min(panels.end * PANEL)
}
