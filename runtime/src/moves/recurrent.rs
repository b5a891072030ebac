//! The steps of an LSTM, a GRU or a plain recurrent layer: a product with the last state, and the gates on its sums.
//!
//! [`Algorithm::Recur`](gearsmith_core::moves::Algorithm::Recur) has the shapes. Threads take directions and sequences.

use std::ops::Range;
use std::slice;

use gearsmith_core::moves::Recurrence;
use gearsmith_core::share;

use crate::contraction::each;
use crate::error::{Result, refuse};
use crate::kernel::SimdFn;
use crate::memory::Address;
use crate::simd::{LANES, Register, Simd};
use crate::tensor::Raw;
use crate::threads::Threads;

/// The sequences that go through the weights together, whose sums stay in the first cache.
const ROWS: usize = 8;

/// # Safety
/// The operands are dense and `f32`, with the shapes that inference gave. `work` has `G + 1` floats for each of a state.
pub(super) unsafe fn run(
    (cell, backwards): (Recurrence, bool),
    inputs: &[Raw],
    output: &Raw,
    work: *mut f32,
    threads: &dyn Threads,
) -> Result<()> {
    let &[slots, directions, batch, units] = output.spec.shape() else { unreachable!("it has rank 4") };
    let (steps, state, width) = (slots - 2, directions * batch * units, cell.gates() * units);
    // SAFETY: there is a length for each sequence, and the output ends in room for both states.
    let lengths: &[f32] = unsafe {
        output.start.cast::<f32>().write_bytes(0, steps * state);
        output.start.cast::<f32>().add(steps * state).copy_from_nonoverlapping(inputs[3].start.cast(), 2 * state);
        slice::from_raw_parts(inputs[4].start.cast(), batch)
    };
    if let Some(length) = lengths.iter().find(|&&length| length < 0.0 || length > steps as f32) {
        refuse!(Index, "a sequence cannot have the length {length}, where there are {steps} steps");
    }
    let starts = [inputs[0].start, inputs[1].start, inputs[2].start, output.start, work.cast()].map(Address);
    // Some ten microseconds.
    const PRODUCTS_PER_THREAD: usize = 256 << 10;
    let all = directions * batch;
    threads.split((steps.saturating_mul(state * width) / PRODUCTS_PER_THREAD).clamp(1, all), &|part, parts| {
        let ([sums, weights, vectors, output, work], mut own) =
            (starts.map(|it| it.0.cast::<f32>()), share(all, parts, part));
        while !own.is_empty() {
            let (row, direction, first) = (own.start, own.start / batch, own.start % batch);
            let rows = own.len().min(batch - first).min(ROWS);
            // SAFETY: these are the places of some sequences in one direction, which no other part has.
            unsafe {
                let sequences = Sequences {
                    cell,
                    backwards: backwards || direction == 1,
                    units,
                    lengths: &lengths[first..][..rows],
                    given: (sums.add((first * directions + direction) * width), [all * width, directions * width]),
                    weights: weights.add(direction * units * width),
                    vectors: vectors.add(direction * 4 * units),
                    each_state: (output.add(row * units), state),
                    hidden: output.add(steps * state + row * units),
                    sums: work.add(row * (width + units)),
                };
                sequences.call(threads.isa());
            }
            own.start += rows;
        }
    });
    Ok(())
}

struct Sequences<'a> {
    cell: Recurrence,
    backwards: bool,
    units: usize,
    lengths: &'a [f32],
    /// The sums over the layer's input, with their strides by step and by sequence.
    given: (*const f32, [usize; 2]),
    weights: *const f32,
    vectors: *const f32,
    /// With the stride by step, which is also that from a hidden state to its cell state.
    each_state: (*mut f32, usize),
    hidden: *mut f32,
    /// For each sequence, those of its gates. The states that a GRU has reset come after all.
    sums: *mut f32,
}

// SAFETY, throughout: every pointer has the floats that `run` describes, for these sequences.
impl SimdFn for Sequences<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        let (&Self { cell, units, lengths, hidden, sums, .. }, mut steps) = (self, 0);
        let (rows, width) = (lengths.len(), cell.gates() * units);
        each!(row < rows, steps = steps.max(lengths[row] as usize));
        let reset = sums.wrapping_add(rows * width);
        let resets_first = cell == Recurrence::Gru { resets_after: false };
        each!(step < steps, unsafe {
            sums.write_bytes(0, rows * width);
            each!(phase < 1 + usize::from(resets_first), {
                let (left, columns) = match (resets_first, phase) {
                    (false, _) => (hidden, 0..width),
                    (true, 0) => (hidden, 0..2 * units),
                    (true, _) => (reset, 2 * units..width),
                };
                // Every other step begins with the weights that are still in the cache.
                match S::ACCUMULATORS > 16 {
                    true => self.multiply::<_, 8>(simd.zero(), left, columns, step % 2 == 1),
                    false => self.multiply::<_, 2>(simd.zero(), left, columns, step % 2 == 1),
                }
                each!(
                    row < rows,
                    if step < lengths[row] as usize {
                        let time = if self.backwards { lengths[row] as usize - 1 - step } else { step };
                        let resets = (resets_first && phase == 0).then_some(reset.add(row * units));
                        each!(
                            block < units.div_ceil(LANES),
                            self.gates(simd.zero(), [time, row, block * LANES], resets)
                        );
                    }
                );
            });
        });
    }
}

impl Sequences<'_> {
    /// Adds the products of each sequence's `left` to some columns of its sums, `TERMS` rows of the weights at a time.
    #[inline(always)]
    unsafe fn multiply<R: Register, const TERMS: usize>(
        &self,
        zero: R,
        left: *const f32,
        columns: Range<usize>,
        turned: bool,
    ) {
        let (whole, pairs) = (self.units / TERMS * TERMS, columns.len() / (2 * LANES));
        let rest = columns.start + pairs * 2 * LANES;
        each!(block < whole / TERMS, {
            let term = if turned { whole - (block + 1) * TERMS } else { block * TERMS };
            each!(pair < pairs, unsafe {
                self.tile::<R, TERMS, 2>(zero, left, [term, columns.start + pair * 2 * LANES], LANES)
            });
        });
        each!(term < self.units, {
            let first = if term < whole { rest } else { columns.start };
            each!(block < (columns.end - first).div_ceil(LANES), {
                let column = first + block * LANES;
                unsafe { self.tile::<R, 1, 1>(zero, left, [term, column], LANES.min(columns.end - column)) };
            });
        });
    }

    #[inline(always)]
    unsafe fn tile<R: Register, const TERMS: usize, const REGISTERS: usize>(
        &self,
        zero: R,
        left: *const f32,
        [term, column]: [usize; 2],
        lanes: usize,
    ) {
        let (width, mut weights) = (self.cell.gates() * self.units, [[zero; REGISTERS]; TERMS]);
        unsafe {
            each!(
                i < TERMS,
                each!(j < REGISTERS, {
                    weights[i][j] = load(zero, self.weights.add((term + i) * width + column + j * LANES), lanes);
                })
            );
            each!(row < self.lengths.len(), {
                let (to, mut sums) = (self.sums.add(row * width + column), [zero; REGISTERS]);
                each!(j < REGISTERS, sums[j] = load(zero, to.add(j * LANES), lanes));
                each!(i < TERMS, {
                    let factor = zero.splat(*left.add(row * self.units + term + i));
                    each!(j < REGISTERS, sums[j] = factor.mul_add(weights[i][j], sums[j]));
                });
                each!(j < REGISTERS, store(sums[j], to.add(j * LANES), lanes));
            });
        }
    }

    /// Updates a register of units. With `resets` it only writes there what a GRU's reset gate leaves of the state.
    #[inline(always)]
    unsafe fn gates<R: Register>(&self, zero: R, [time, row, unit]: [usize; 3], resets: Option<*mut f32>) {
        let (&Self { cell, units, given: (given, [by_step, by_row]), each_state, .. }, one) = (self, zero.splat(1.0));
        let (lanes, [mut x, mut sums, mut vectors]) = (LANES.min(units - unit), [[zero; 4]; 3]);
        unsafe {
            each!(gate < 4, {
                let at = gate * units + unit;
                vectors[gate] = load(zero, self.vectors.add(at), lanes);
                if gate < cell.gates() {
                    x[gate] = load(zero, given.add(time * by_step + row * by_row + at), lanes);
                    sums[gate] = load(zero, self.sums.add(row * cell.gates() * units + at), lanes);
                }
            });
            let (hidden, bound) = (self.hidden.add(row * units + unit), vectors[3]);
            let new = match cell {
                Recurrence::Lstm => {
                    let old = load(zero, hidden.add(each_state.1), lanes);
                    let input = clip(vectors[0].mul_add(old, x[0] + sums[0]), bound).sigmoid();
                    let forget = clip(vectors[2].mul_add(old, x[2] + sums[2]), bound).sigmoid();
                    let state = forget.mul_add(old, input * clip(x[3] + sums[3], bound).tanh());
                    store(state, hidden.add(each_state.1), lanes);
                    clip(vectors[1].mul_add(state, x[1] + sums[1]), bound).sigmoid() * state.tanh()
                }
                Recurrence::Gru { resets_after } => {
                    let (old, reset) = (load(zero, hidden, lanes), clip(x[1] + sums[1], bound).sigmoid());
                    if let Some(to) = resets {
                        return store(reset * old, to.add(unit), lanes);
                    }
                    let (update, factor) =
                        (clip(x[0] + sums[0], bound).sigmoid(), if resets_after { reset } else { one });
                    update.mul_add(old, (one - update) * clip(factor.mul_add(sums[2] + vectors[0], x[2]), bound).tanh())
                }
                Recurrence::Rnn { relu: true } => clip(x[0] + sums[0], bound).maximum(zero),
                Recurrence::Rnn { relu: false } => clip(x[0] + sums[0], bound).tanh(),
            };
            store(new, hidden, lanes);
            store(new, each_state.0.add(time * each_state.1 + row * units + unit), lanes);
        }
    }
}

/// It keeps a NaN.
#[inline(always)]
fn clip<R: Register>(sum: R, bound: R) -> R {
    sum.minimum(bound).maximum(-bound)
}

#[inline(always)]
unsafe fn load<R: Register>(zero: R, from: *const f32, lanes: usize) -> R {
    // SAFETY: the caller vouches for so many floats.
    unsafe { if lanes == LANES { zero.load(from) } else { zero.load_short(from, lanes) } }
}

#[inline(always)]
unsafe fn store<R: Register>(value: R, to: *mut f32, lanes: usize) {
    // SAFETY: as in `load`.
    unsafe { if lanes == LANES { value.store(to) } else { value.store_short(to, lanes) } }
}
