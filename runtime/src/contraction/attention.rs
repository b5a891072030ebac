//! Attention over blocks of keys, so that only the scores of one block exist at a time.
//!
//! A row is one query of one head. A unit is a block of the rows that share a key head, so grouped heads read their
//! keys once.

use std::ops::Range;

use gearsmith_core::contraction::{self, Attention, Layout, Path, Undefined};
use gearsmith_core::{DType, Dim};

use super::multiply::{Left, Multiply, Panels};
use super::plane::{Matrix, Plane, broadcast};
use super::softmax::{Hide, Softmax, Weigh};
use super::sum::{Right, Sum};
use super::tile::Loop;
use super::transfer::{Repeat, Scale, transfer, transfer_each};
use super::units::Units;
use super::{BUFFERS, Buffers, ContractionCall, Family, Score, chunks, piece};
use crate::kernel::{Block, SimdFn, Slot};
use crate::memory::CACHE_LINE;
use crate::simd::LANES;
use crate::tensor::Raw;

/// The rows that meet a block of keys together: whole register tiles, and whole batches of the softmax.
const ROWS: usize = 96;

pub(super) struct Heads<'a> {
    call: &'a ContractionCall<'a>,
    attention: &'a Attention,
    sizes: contraction::Heads,
    q: Matrix,
    k: Matrix,
    v: Matrix,
    mask: Option<Matrix>,
    /// The booleans that say which keys are seen, if they are not the mask itself.
    seen: Option<Matrix>,
    y: Matrix,
    /// Those of one key head.
    rows: usize,
    blocks: usize,
}

/// What a unit keeps while it goes through the keys.
#[derive(Clone, Copy)]
struct State {
    queries: Plane,
    results: Plane,
    greatest: *mut f32,
    totals: *mut f32,
    scores: Plane,
    /// The numbers of a block of keys, for a score function.
    keys: *mut f32,
}

impl<'a> Heads<'a> {
    pub fn new(call: &'a ContractionCall<'a>, attention: &'a Attention) -> Self {
        let sizes = attention.heads(&[0, 1, 2].map(|input| call.inputs[input].spec.shape()));
        let contraction::Heads { batch, heads, key_heads, queries, keys, key_size, value_size } = sizes;
        let matrix = |raw: &Raw, layout: Layout, heads, length, size| {
            let [image, head, row, column] = layout.strides(raw.spec.strides(), size);
            Matrix::new(raw, [(batch, image), (heads, head), (length, row)], column)
        };
        let [mask, seen] = [3, 4].map(|position| {
            let mask = call.inputs.get(position)?;
            let strides = broadcast(mask.spec.shape(), mask.spec.strides(), 4);
            Some(Matrix::over(mask, &[batch, heads, queries, keys], &strides, Some(3)))
        });
        let rows = heads / key_heads * queries;
        Self {
            call,
            attention,
            sizes,
            q: matrix(&call.inputs[0], attention.input, heads, queries, key_size),
            k: matrix(&call.inputs[1], attention.input, key_heads, keys, key_size),
            v: matrix(&call.inputs[2], attention.input, key_heads, keys, value_size),
            mask,
            seen,
            y: matrix(call.output, attention.output, heads, queries, value_size),
            rows,
            blocks: rows.div_ceil((call.blocking.rows as usize).next_multiple_of(ROWS)),
        }
    }

    fn most_rows(&self) -> usize {
        self.rows.min(self.rows.div_ceil(ROWS).div_ceil(self.blocks) * ROWS)
    }

    /// Blocks come from both ends in turn, since with `causal` the later ones are more work. They begin at multiples
    /// of [`ROWS`], so that the same rows meet the same keys however many blocks there are.
    fn rows_of(&self, unit: usize) -> Range<usize> {
        let (first, turn) = (unit / self.blocks * self.rows, unit % self.blocks);
        let block = if turn.is_multiple_of(2) { turn / 2 } else { self.blocks - 1 - turn / 2 };
        let groups = piece(self.rows.div_ceil(ROWS), self.blocks, block);
        first + groups.start * ROWS..first + self.rows.min(groups.end * ROWS)
    }

    /// Between the rows of the queries, of the results and of the scores.
    fn pitches(&self) -> [usize; 3] {
        let keys = self.sizes.keys.min(self.call.blocking.depth as usize);
        [self.sizes.key_size, self.sizes.value_size, keys].map(|size| size.next_multiple_of(LANES))
    }

    /// How many blocks like that of the scores it takes to hide keys.
    fn hiding_blocks(&self) -> usize {
        let is_bool = |mask: &Matrix| mask.first.dtype == DType::Bool;
        let is_added_later = self.call.runner.score.is_some() && self.mask.as_ref().is_some_and(|mask| !is_bool(mask));
        if self.seen.is_some() || is_added_later { 2 } else { self.mask.as_ref().is_some_and(is_bool).into() }
    }

    /// The keys that each of some rows sees.
    fn seen(&self, rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let queries = self.sizes.queries;
        (rows.start % queries..queries)
            .chain((0..queries).cycle())
            .take(rows.len())
            .map(|query| self.attention.seen(query, &self.sizes))
    }

    /// Runs the score function over the scores of some rows and keys.
    ///
    /// # Safety
    /// `scores` has them, and `spare` has room for a row of them.
    unsafe fn rescore(&self, score: &Score, scores: Plane, rows: &Range<usize>, keys: &Range<usize>, spare: *mut f32) {
        let contraction::Heads { heads, queries, .. } = self.sizes;
        let (mut head, mut query) = ([0.0; ROWS], [0.0; ROWS]);
        for (index, row) in rows.clone().enumerate() {
            head[index] = (row / queries % heads) as f32;
            query[index] = (row % queries + self.sizes.keys) as f32 - queries as f32;
        }
        // SAFETY: `spare` has room for these.
        keys.clone().enumerate().for_each(|(index, key)| unsafe { *spare.add(index) = key as i32 as f32 });
        let slot = |start: *mut f32, row, element| Slot { start: start.cast(), row, element, ..Slot::UNUSED };
        let scores = slot(scores.start.cast(), scores.row, 1);
        let slots = [scores, slot(head.as_mut_ptr(), 1, 0), slot(query.as_mut_ptr(), 1, 0), slot(spare, 0, 1), scores];
        let mut block = Block { rows: rows.len(), width: keys.len(), output: score.operands.len() - 1, ..Block::EMPTY };
        block.operands.iter_mut().zip(score.operands).for_each(|(own, &operand)| *own = slots[operand]);
        // SAFETY: each operand has the block's rows and keys, or repeats along them, and a map may write where it has read.
        unsafe { score.kernel.entries.call(self.call.isa, &block) };
    }

    /// Takes some rows, `first` into the unit, through some keys, which are packed.
    unsafe fn attend(&self, state: State, rows: Range<usize>, first: usize, keys: Range<usize>, k: Panels, v: Panels) {
        let (isa, contraction::Heads { key_size, value_size, .. }) = (self.call.isa, self.sizes);
        let (mut seen, mut passed, count) = ([0; ROWS], [0; ROWS], rows.len());
        let within = |key: usize| key.clamp(keys.start, keys.end) - keys.start;
        for (row, own) in self.seen(rows.clone()).enumerate().filter(|(_, own)| within(own.start) < within(own.end)) {
            (passed[row], seen[row]) = (within(own.start), within(own.end));
        }
        let Some(columns) = seen.into_iter().max().filter(|&columns| columns > 0) else { return };
        let offsets = |plane: Plane| std::array::from_fn::<_, ROWS, _>(|row| row as isize * plane.row);
        let (State { scores, .. }, queries, results) = (state, state.queries.at(first, 0), state.results.at(first, 0));
        let (query_rows, score_rows) = (offsets(queries), offsets(scores));
        let left = |plane: Plane, rows, k| Left { start: plane.start.cast(), rows, segments: Loop::ONCE, k };
        let is_first = keys.start == 0 && self.attention.window.is_none();

        // SAFETY: the rows and the keys lie in the call's operands, and the scores and the state in this thread's
        // buffers.
        unsafe {
            let (blocks, keys) = (self.hiding_blocks(), keys.start..keys.start + columns);
            let [mask, hidden] = [blocks.min(1), blocks].map(|block| scores.at(block * count, 0));
            self.mask.iter().for_each(|own| own.read(isa, rows.clone(), keys.clone(), mask));
            match &self.seen {
                Some(own) => own.read(isa, rows.clone(), keys.clone(), hidden),
                None if blocks == 2 => hidden.start.cast::<f32>().write_bytes(0, count * hidden.row as usize),
                None => {}
            }
            let addend = (self.mask.is_some() && blocks == 0).then_some(scores);
            let (queries, right) = (left(queries, &query_rows[..count], key_size), Right::Ready(k));
            Sum { left: queries, lines: Loop::ONCE, right, columns, depth: 256, sums: scores, addend, then: None }
                .run(self.call);
            self.call.runner.score.inspect(|score| self.rescore(score, scores, &rows, &keys, state.keys));
            if blocks > 0 {
                Hide { scores, mask, hidden, rows: count, keys: columns }.call(isa);
            }
            for (row, &passed) in passed[..count].iter().enumerate() {
                std::slice::from_raw_parts_mut(scores.at(row, 0).start.cast(), passed).fill(f32::NEG_INFINITY);
            }

            let softmax = Softmax {
                scores,
                seen: &seen[..count],
                keys: columns,
                greatest: state.greatest.add(first),
                totals: state.totals.add(first * LANES),
                results: (results, if is_first { 0 } else { value_size }),
            };
            if self.attention.quick {
                Weigh::<true>(softmax).call(isa)
            } else {
                Weigh::<false>(softmax).call(isa)
            }

            let (weights, panels) = (left(scores, &score_rows[..count], columns), value_size.div_ceil(LANES));
            let addend = (!is_first).then_some(results);
            Multiply { left: weights, right: v, panels, sums: results, addend, prefetch: None }.run(self.call);
        }
    }

    /// Writes the sum of a head's values with weights of 0, which is NaN where one of them is not finite.
    ///
    /// # Safety
    /// `result` and `spare` each have room for a row of values.
    #[cold]
    unsafe fn weigh_by_zero(&self, head: usize, result: &mut [f32], spare: *mut f32) {
        let contraction::Heads { keys, value_size, .. } = self.sizes;
        result.fill(0.0);
        for key in head * keys..(head + 1) * keys {
            // SAFETY: the key is one of this head's, and `spare` has room for its value.
            let value = unsafe {
                self.v.read(self.call.isa, key..key + 1, 0..value_size, Plane::floats(spare, 0));
                std::slice::from_raw_parts(spare, value_size)
            };
            result.iter_mut().zip(value).for_each(|(sum, element)| *sum += 0.0 * element);
        }
    }

    /// The keys transposed into panels, and the values with a row each. `first` is the row of the first key.
    unsafe fn pack(&self, first: usize, count: usize, k: *mut f32, v: *mut f32) -> (Panels, Panels) {
        let (isa, contraction::Heads { key_size, value_size, .. }) = (self.call.isa, self.sizes);
        let (keys, values) = (Panels::packed(k.cast(), DType::F32, key_size), self.v.at(first, 0));
        let (from, to) = (self.k.at(first, 0), Plane::floats(k, LANES).transposed());
        let repeat = Repeat { count: count / LANES, from: LANES as isize * from.row, to: keys.panel };
        // SAFETY: `k` has room for the panels of `count` keys, and the keys of a head are one stride apart.
        unsafe {
            transfer_each(isa, from, to, [LANES, key_size], repeat);
            let (from, to) = (from.at(repeat.count * LANES, 0), to.offset(repeat.count as isize * repeat.to));
            transfer(isa, from, to, count % LANES, key_size);
        }
        let is_as_packed =
            values.is_floats() && values.row == value_size as isize && values.start.addr() % CACHE_LINE == 0;
        let is_read_once = self.call.blocking.path == Path::FewQueries && values.column == 1;
        if (is_as_packed || is_read_once) && value_size.is_multiple_of(LANES) {
            return (keys, Panels::of(values));
        }
        let to = Plane::floats(v, self.pitches()[1]);
        // SAFETY: `v` has room for `count` rows, and the values of a head are one stride apart.
        unsafe { transfer(isa, values, to, count, value_size) };
        (keys, Panels::of(to))
    }
}

impl Family for Heads<'_> {
    fn units(&self) -> usize {
        self.sizes.batch * self.sizes.key_heads * self.blocks
    }

    fn buffers(&self) -> [usize; BUFFERS] {
        let ([query, result, keys], rows) = (self.pitches(), self.most_rows());
        let statistics = rows.next_multiple_of(LANES) * (2 + LANES);
        let scores = rows.min(ROWS) * (1 + self.hiding_blocks());
        let numbers = [keys, self.call.runner.score.is_some().into()];
        [[rows, query], [rows, result], [statistics, 1], [scores, keys], [keys, query], [keys, result], numbers, [0; 2]]
            .map(|sides| Dim::product(&sides))
    }

    unsafe fn run(&self, units: Units<'_>, [queries, results, statistics, scores, k, v, numbers, _]: Buffers) {
        let (isa, contraction::Heads { keys, key_size, value_size, .. }) = (self.call.isa, self.sizes);
        let ([query, result, score], most) = (self.pitches(), self.most_rows().next_multiple_of(LANES));
        let state = State {
            queries: Plane::floats(queries, query),
            results: Plane::floats(results, result),
            greatest: statistics,
            totals: statistics.wrapping_add(most),
            scores: Plane::floats(scores, score),
            keys: numbers,
        };
        let scale = self.attention.scale.unwrap_or((1.0 / (key_size as f64).sqrt()) as f32);
        // SAFETY: a unit lies inside the operands, and the buffers have room for one.
        units.for_each(|unit| unsafe {
            let (head, rows) = (unit / self.blocks, self.rows_of(unit));
            let factors = std::slice::from_raw_parts_mut(state.totals.add(most * LANES), rows.len());

            self.q.read(isa, rows.clone(), 0..key_size, state.queries);
            factors.fill(scale);
            Scale::<false> { rows: state.queries, columns: key_size, factors }.call(isa);
            std::slice::from_raw_parts_mut(state.greatest, most).fill(Softmax::FLOOR);
            state.totals.write_bytes(0, most * LANES);

            if self.attention.window.is_some() {
                results.write_bytes(0, rows.len() * result);
            }
            let (first, end) =
                self.seen(rows.clone()).fold((keys, 0), |(first, end), own| (own.start.min(first), own.end.max(end)));
            for some in chunks(0..end, self.call.blocking.depth as usize).filter(|some| some.end > first) {
                let (k, v) = self.pack(head * keys + some.start, some.len(), k, v);
                for these in chunks(rows.clone(), ROWS) {
                    self.attend(state, these.clone(), these.start - rows.start, some.clone(), k, v);
                }
            }

            for (row, factor) in factors.iter_mut().enumerate() {
                let lanes = &*state.totals.add(row * LANES).cast::<[[f32; 4]; 4]>();
                let total: f32 =
                    (0..4).map(|lane| (lanes[0][lane] + lanes[1][lane]) + (lanes[2][lane] + lanes[3][lane])).sum();
                *factor = 1.0 / total;
                if total > 0.0 {
                    continue;
                }
                let result = std::slice::from_raw_parts_mut(state.results.at(row, 0).start.cast::<f32>(), result);
                *factor = 1.0;
                match self.attention.undefined {
                    _ if keys == 0 => result.fill(0.0),
                    Undefined::ZerosIfUnseen if total == 0.0 => result.fill(0.0),
                    Undefined::ZeroWeightsIfUnseen | Undefined::ZeroWeights if total == 0.0 => {}
                    Undefined::ZeroWeights => self.weigh_by_zero(head, result, v),
                    Undefined::ZerosIfUnseen | Undefined::ZeroWeightsIfUnseen | Undefined::Nan => result.fill(f32::NAN),
                }
            }
            Scale::<false> { rows: state.results, columns: value_size, factors }.call(isa);
            self.y.write(isa, rows, 0..value_size, state.results);
        });
    }
}
