//! Attention over blocks of keys, so that only the scores of one block exist at a time.
//!
//! A row is one query of one head. A unit is a block of the rows that share a key head, so grouped heads read their
//! keys once. With few rows, it is those and a stretch of the keys, and the stretches are combined in order at the end.

use std::ops::Range;

use gearsmith_core::contraction::{self, Attention, Layout, Path, Undefined};
use gearsmith_core::{DType, Dim};

use super::cache::{WithCache, widen_rows};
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

const MOST_STRETCHES: usize = 32;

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
    /// The keys of a stretch, which depend on nothing but their number; and how many stretches that makes.
    stretch: usize,
    stretches: usize,
}

/// Some keys and their values.
#[derive(Clone, Copy)]
enum Keys {
    Packed(Panels, Panels),
    /// With the keys that come next, to be fetched.
    Rows(Plane, Plane, Plane),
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
        let (rows, most) =
            (heads / key_heads * queries, if call.blocking.path == Path::FewQueries { MOST_STRETCHES } else { 1 });
        let stretch = keys.div_ceil(most).max(1).next_multiple_of(call.blocking.depth as usize);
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
            stretch,
            stretches: keys.div_ceil(stretch).max(1),
        }
    }

    fn has_few_rows(&self) -> bool {
        self.call.blocking.path == Path::FewQueries
    }

    /// Whether the results are cleared before the first block of keys, which otherwise writes them.
    fn starts_at_zero(&self) -> bool {
        self.attention.window.is_some() || self.has_few_rows()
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
        let is_added_later = (self.call.runner.score.is_some() || self.has_few_rows())
            && self.mask.as_ref().is_some_and(|mask| !is_bool(mask));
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
        // SAFETY: `spare` has a float for each key of a block.
        keys.clone().enumerate().for_each(|(index, key)| unsafe { *spare.add(index) = key as i32 as f32 });
        let slot = |start: *mut f32, row, element| Slot { start: start.cast(), row, element, ..Slot::UNUSED };
        let scores = slot(scores.start.cast(), scores.row, 1);
        let slots = [scores, slot(head.as_mut_ptr(), 1, 0), slot(query.as_mut_ptr(), 1, 0), slot(spare, 0, 1), scores];
        let mut block = Block { rows: rows.len(), width: keys.len(), output: score.operands.len() - 1, ..Block::EMPTY };
        block.operands.iter_mut().zip(score.operands).for_each(|(own, &operand)| *own = slots[operand]);
        // SAFETY: each operand has the block's rows and keys, or repeats along them, and a map may write where it has read.
        unsafe { score.kernel.entries.call(self.call.isa, &block) };
    }

    /// Takes some rows, `first` into the unit, through some keys.
    unsafe fn attend(&self, state: State, rows: Range<usize>, first: usize, keys: Range<usize>, cache: Keys) {
        let (isa, contraction::Heads { key_size, value_size, .. }) = (self.call.isa, self.sizes);
        let (mut seen, mut passed, count) = ([0; ROWS], [0; ROWS], rows.len());
        let within = |key: usize| key.clamp(keys.start, keys.end) - keys.start;
        for (row, own) in self.seen(rows.clone()).enumerate().filter(|(_, own)| within(own.start) < within(own.end)) {
            (passed[row], seen[row]) = (within(own.start), within(own.end));
        }
        let Some(columns) = seen.into_iter().max().filter(|&columns| columns > 0) else { return };
        let offsets = |plane: Plane| std::array::from_fn::<_, ROWS, _>(|row| row as isize * plane.row);
        let (State { scores, .. }, queries, results) = (state, state.queries.at(first, 0), state.results.at(first, 0));
        let is_first = keys.start == 0 && !self.starts_at_zero();
        let product = |cache, size: usize, vectors, next: Plane| {
            let is_dense = next.column == 1 && next.row.unsigned_abs() <= 2 * size;
            let ahead =
                (next.start.cast_const(), if is_dense { next.row.unsigned_abs() * next.dtype.size() } else { 0 });
            WithCache { cache, count: columns, size: size.next_multiple_of(LANES), scores, vectors, rows: count, ahead }
        };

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
            match cache {
                Keys::Packed(k, _) => {
                    let (addend, rows) = ((self.mask.is_some() && blocks == 0).then_some(scores), offsets(queries));
                    let (left, right) = (left(queries, &rows[..count], key_size), Right::Ready(k));
                    Sum { left, lines: Loop::ONCE, right, columns, depth: 256, sums: scores, addend, then: None }
                        .run(self.call);
                }
                Keys::Rows(k, v, _) => product(k, key_size, queries, v).run::<false>(isa),
            }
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

            match cache {
                Keys::Packed(_, right) => {
                    let (addend, rows) = ((!is_first).then_some(results), offsets(scores));
                    let (left, panels) = (left(scores, &rows[..count], columns), value_size.div_ceil(LANES));
                    Multiply { left, right, panels, sums: results, addend, prefetch: None }.run(self.call);
                }
                Keys::Rows(_, v, next) => product(v, value_size, results, next).run::<true>(isa),
            }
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
                widen_rows(self.call.isa, self.v.at(key, 0), Plane::floats(spare, 0), [1, value_size]);
                std::slice::from_raw_parts(spare, value_size)
            };
            result.iter_mut().zip(value).for_each(|(sum, element)| *sum += 0.0 * element);
        }
    }

    /// Some keys and values where they lie, or as floats in the buffers. `first` is the row of the first key.
    unsafe fn rows(&self, first: usize, count: usize, k: *mut f32, v: *mut f32) -> Keys {
        let contraction::Heads { batch, key_heads, keys, key_size, value_size, .. } = self.sizes;
        let rows = |matrix: &Matrix, size: usize, buffer| {
            let (own, floats) = (matrix.at(first, 0), Plane::floats(buffer, size.next_multiple_of(LANES)));
            if own.column == 1 && size.is_multiple_of(LANES) {
                return own;
            }
            // SAFETY: the buffer has room for a block, and the keys of a head are one stride apart.
            unsafe { widen_rows(self.call.isa, own, floats, [count, size]) };
            floats
        };
        let next = self.k.at((first + count).min(batch * key_heads * keys - 1), 0);
        let next = if first + count < batch * key_heads * keys { next } else { Plane { row: 0, ..next } };
        Keys::Rows(rows(&self.k, key_size, k), rows(&self.v, value_size, v), next)
    }

    /// The same with the keys transposed into panels.
    unsafe fn pack(&self, first: usize, count: usize, k: *mut f32, v: *mut f32) -> Keys {
        let (isa, contraction::Heads { key_size, value_size, .. }) = (self.call.isa, self.sizes);
        let (keys, values) = (Panels::packed(k.cast(), DType::F32, key_size), self.v.at(first, 0));
        let (mut from, to) = (self.k.at(first, 0), Plane::floats(k, LANES).transposed());
        // SAFETY: `k` has room for the panels of `count` keys and `v` for their rows, and the keys of a head are one
        // stride apart.
        unsafe {
            if from.dtype == DType::I8 {
                let floats = Plane::floats(v, self.pitches()[0]);
                widen_rows(isa, std::mem::replace(&mut from, floats), floats, [count, key_size]);
            }
            let repeat = Repeat { count: count / LANES, from: LANES as isize * from.row, to: keys.panel };
            transfer_each(isa, from, to, [LANES, key_size], repeat);
            let (from, to) = (from.at(repeat.count * LANES, 0), to.offset(repeat.count as isize * repeat.to));
            transfer(isa, from, to, count % LANES, key_size);
        }
        let is_as_packed =
            values.is_floats() && values.row == value_size as isize && values.start.addr() % CACHE_LINE == 0;
        if is_as_packed && value_size.is_multiple_of(LANES) {
            return Keys::Packed(keys, Panels::of(values));
        }
        let to = Plane::floats(v, self.pitches()[1]);
        // SAFETY: `v` has room for `count` rows, and the values of a head are one stride apart.
        unsafe { widen_rows(isa, values, to, [count, value_size]) };
        Keys::Packed(keys, Panels::of(to))
    }

    /// The floats of the results and the statistics of a unit.
    fn kept(&self) -> [usize; 2] {
        let rows = self.most_rows();
        [rows.saturating_mul(self.pitches()[1]), rows.next_multiple_of(LANES) + rows * LANES]
    }

    fn state(&self, unit: usize, [queries, results, statistics, scores, _, _, numbers, partials]: Buffers) -> State {
        let ([query, result, score], [floats, more]) = (self.pitches(), self.kept());
        let own = partials.wrapping_add(unit * (floats + more));
        let (results, greatest) =
            if self.stretches > 1 { (own, own.wrapping_add(floats)) } else { (results, statistics) };
        State {
            queries: Plane::floats(queries, query),
            results: Plane::floats(results, result),
            greatest,
            totals: greatest.wrapping_add(self.most_rows().next_multiple_of(LANES)),
            scores: Plane::floats(scores, score),
            keys: numbers,
        }
    }

    /// Divides the results of some rows by their totals, and writes them.
    ///
    /// # Safety
    /// They have met all keys. `factors` has room for a float for each, and `spare` for a row of values.
    unsafe fn finish(&self, state: State, head: usize, rows: Range<usize>, [factors, spare]: [*mut f32; 2]) {
        let (isa, contraction::Heads { keys, value_size, .. }) = (self.call.isa, self.sizes);
        // SAFETY: the state has these rows, and they lie in the output.
        unsafe {
            let factors = std::slice::from_raw_parts_mut(factors, rows.len());
            for (row, factor) in factors.iter_mut().enumerate() {
                let lanes = &*state.totals.add(row * LANES).cast::<[[f32; 4]; 4]>();
                let total: f32 =
                    (0..4).map(|lane| (lanes[0][lane] + lanes[1][lane]) + (lanes[2][lane] + lanes[3][lane])).sum();
                *factor = 1.0 / total;
                if total > 0.0 {
                    continue;
                }
                let result = std::slice::from_raw_parts_mut(state.results.at(row, 0).start.cast(), self.pitches()[1]);
                *factor = 1.0;
                match self.attention.undefined {
                    _ if keys == 0 => result.fill(0.0),
                    Undefined::ZerosIfUnseen if total == 0.0 => result.fill(0.0),
                    Undefined::ZeroWeightsIfUnseen | Undefined::ZeroWeights if total == 0.0 => {}
                    Undefined::ZeroWeights => self.weigh_by_zero(head, result, spare),
                    Undefined::ZerosIfUnseen | Undefined::ZeroWeightsIfUnseen | Undefined::Nan => result.fill(f32::NAN),
                }
            }
            Scale::<false> { rows: state.results, columns: value_size, factors }.call(isa);
            self.y.write(isa, rows, 0..value_size, state.results);
        }
    }
}

fn left(plane: Plane, rows: &[isize], k: usize) -> Left<'_> {
    Left { start: plane.start.cast(), rows, segments: Loop::ONCE, k }
}

impl Family for Heads<'_> {
    fn units(&self) -> usize {
        self.sizes.batch * self.sizes.key_heads * self.blocks * self.stretches
    }

    fn buffers(&self) -> [usize; BUFFERS] {
        let ([query, result, keys], rows, [results, statistics]) = (self.pitches(), self.most_rows(), self.kept());
        let scores = rows.min(ROWS) * (1 + self.hiding_blocks());
        // The last has the numbers of some keys, or a factor for each row.
        [
            [rows, query],
            [results, 1],
            [statistics, 1],
            [scores, keys],
            [keys, query],
            [keys, result.max(query)],
            [keys.max(rows), 1],
            [0; 2],
        ]
        .map(|sides| Dim::product(&sides))
    }

    fn partials(&self) -> usize {
        if self.stretches > 1 { self.units().saturating_mul(self.kept().iter().sum()) } else { 0 }
    }

    unsafe fn run(&self, units: Units<'_>, buffers @ [_, _, _, _, k, v, numbers, _]: Buffers) {
        let (isa, contraction::Heads { keys, key_size, .. }) = (self.call.isa, self.sizes);
        let scale = self.attention.scale.unwrap_or((1.0 / (key_size as f64).sqrt()) as f32);
        // SAFETY: a unit lies inside the operands, and the buffers have room for one.
        units.for_each(|unit| unsafe {
            let (block, stretch, state) = (unit / self.stretches, unit % self.stretches, self.state(unit, buffers));
            let (head, rows) = (block / self.blocks, self.rows_of(block));
            let factors = std::slice::from_raw_parts_mut(numbers, rows.len());

            if !key_size.is_multiple_of(LANES) {
                state.queries.start.cast::<f32>().write_bytes(0, rows.len() * state.queries.row as usize);
            }
            self.q.read(isa, rows.clone(), 0..key_size, state.queries);
            factors.fill(scale);
            Scale::<false> { rows: state.queries, columns: key_size, factors }.call(isa);
            std::slice::from_raw_parts_mut(state.greatest, rows.len().next_multiple_of(LANES)).fill(Softmax::FLOOR);
            state.totals.write_bytes(0, rows.len() * LANES);
            if self.starts_at_zero() {
                state.results.start.cast::<f32>().write_bytes(0, rows.len() * state.results.row as usize);
            }

            let (first, end) =
                self.seen(rows.clone()).fold((keys, 0), |(first, end), own| (own.start.min(first), own.end.max(end)));
            let own = stretch * self.stretch..end.min((stretch + 1) * self.stretch);
            for some in chunks(own, self.call.blocking.depth as usize).filter(|some| some.end > first) {
                let read = if self.has_few_rows() { Self::rows } else { Self::pack };
                let cache = read(self, head * keys + some.start, some.len(), k, v);
                for these in chunks(rows.clone(), ROWS) {
                    self.attend(state, these.clone(), these.start - rows.start, some.clone(), cache);
                }
            }
            if self.stretches == 1 {
                self.finish(state, head, rows, [numbers, v]);
            }
        });
    }

    /// Adds each stretch to the first, both weighed against the greater of their greatest scores.
    unsafe fn combine(&self, buffers @ [_, _, _, _, _, v, numbers, _]: Buffers) {
        for block in 0..self.units() / self.stretches {
            let (state, rows) = (self.state(block * self.stretches, buffers), self.rows_of(block));
            for (stretch, row) in (1..self.stretches).flat_map(|it| (0..rows.len()).map(move |row| (it, row))) {
                let both = [state, self.state(block * self.stretches + stretch, buffers)];
                // SAFETY: each unit has left its state among the partial results, apart from the others.
                unsafe {
                    let tops = both.map(|it| *it.greatest.add(row));
                    *state.greatest.add(row) = tops[0].max(tops[1]);
                    let [own, other] = tops.map(|top| (top - *state.greatest.add(row)).exp());
                    let results = (both.map(|it| it.results.at(row, 0).start.cast()), state.results.row as usize);
                    for ([to, from], count) in [results, (both.map(|it| it.totals.add(row * LANES)), LANES)] {
                        let terms = std::slice::from_raw_parts::<f32>(from, count);
                        let sums = std::slice::from_raw_parts_mut::<f32>(to, count).iter_mut();
                        sums.zip(terms).for_each(|(sum, term)| *sum = *sum * own + term * other);
                    }
                }
            }
            // SAFETY: the first stretch now has them all.
            unsafe { self.finish(state, block / self.blocks, rows, [numbers, v]) };
        }
    }
}
