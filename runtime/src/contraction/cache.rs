//! The two products of attention for a few queries, which read the keys and the values where they lie, a row at a time.
//!
//! Rows of `i8` are those of a state's cache. Each is followed by its scale, as an `f32`.

use std::marker::PhantomData;

use gearsmith_core::DType;

use super::plane::Plane;
use super::tile::each;
use super::transfer::transfer;
use crate::Isa;
use crate::kernel::{SimdFn, with_storage};
use crate::memory::CACHE_LINE;
use crate::simd::{Fold, LANES, Register, Simd, Storage, Vector, prefetch};

pub(crate) const SCALE_BYTES: usize = size_of::<f32>();

/// Rounds a row of floats to bytes and their scale. One that is not finite becomes NaN.
///
/// # Safety
/// The row has so many elements, and `to` has room for them and the scale.
pub(crate) unsafe fn round_row(isa: Isa, row: Plane, size: usize, to: *mut u8) {
    const WHOLE: f32 = 12_582_912.0;
    let each_part = |then: &mut dyn FnMut(usize, &[f32])| {
        for part in super::chunks(0..size, 256) {
            let mut floats = [0.0; 256];
            // SAFETY: the part is in the row, and fits the array.
            unsafe { transfer(isa, row.at(0, part.start), Plane::floats(floats.as_mut_ptr(), 0), 1, part.len()) };
            then(part.start, &floats[..part.len()]);
        }
    };
    // As bits, NaN is greater than any number.
    let mut most = 0;
    each_part(&mut |_, floats| most = floats.iter().fold(most, |most, it| it.abs().to_bits().max(most)));
    let most = f32::from_bits(most);
    let scale = if most.is_finite() { (most / 127.0).max(f32::MIN_POSITIVE) } else { f32::NAN };
    // SAFETY: `to` is a row of the cache, which has `size` bytes ahead of its scale.
    let bytes = unsafe { std::slice::from_raw_parts_mut(to.cast::<std::mem::MaybeUninit<u8>>(), size) };
    each_part(&mut |first, floats| {
        bytes[first..]
            .iter_mut()
            .zip(floats)
            .for_each(|(byte, it)| _ = byte.write((it / scale + WHOLE).to_bits() as u8));
    });
    // SAFETY: the room for the scale follows the bytes.
    unsafe { to.add(size).cast::<f32>().write_unaligned(scale) };
}

/// Copies rows to floats, and fills each up with zeros to whole registers.
///
/// # Safety
/// Both have so many rows, and those of `to` have that room.
pub(super) unsafe fn widen_rows(isa: Isa, from: Plane, to: Plane, [count, size]: [usize; 2]) {
    // SAFETY, throughout: each row is in both planes.
    unsafe { to.pad(count, size) };
    if from.dtype != DType::I8 {
        return unsafe { transfer(isa, from, to, count, size) };
    }
    for row in 0..count {
        let floats = unsafe { std::slice::from_raw_parts_mut(to.at(row, 0).start.cast(), size) };
        let bytes = from.at(row, 0).start.cast::<i8>();
        let (scale, bytes) = unsafe { (scale_of(bytes, size), std::slice::from_raw_parts(bytes, size)) };
        floats.iter_mut().zip(bytes).for_each(|(float, &byte)| *float = f32::from(byte) * scale);
    }
}

#[inline(always)]
unsafe fn scale_of<T: Storage>(row: *const T, size: usize) -> f32 {
    unsafe { row.add(size).cast::<f32>().read_unaligned() }
}

/// One of the products. Both planes of floats have a row for each query, in whole registers.
#[derive(Clone, Copy)]
pub(super) struct WithCache {
    /// The keys or the values: so many rows of `size` neighbouring elements, which are whole registers.
    pub cache: Plane,
    pub count: usize,
    pub size: usize,
    /// With a column for each row of the cache.
    pub scores: Plane,
    /// The queries or the results, with a column for each element.
    pub vectors: Plane,
    pub rows: usize,
    /// The bytes to fetch meanwhile: where they begin, and how many for each row of the cache.
    pub ahead: (*const u8, usize),
}

impl WithCache {
    /// `scores = vectors × cacheᵀ`, or with `MIXES`, `vectors += scores × cache`.
    ///
    /// # Safety
    /// The planes have those rows and columns.
    pub unsafe fn run<const MIXES: bool>(&self, isa: Isa) {
        // SAFETY, throughout: each arm has the dtype of the cache.
        match self.cache.dtype {
            DType::I8 => unsafe { Of::<i8, MIXES>(self, PhantomData).call(isa) },
            dtype => with_storage!(dtype, T => unsafe { Of::<T, MIXES>(self, PhantomData).call(isa) }),
        }
    }
}

struct Of<'a, T, const MIXES: bool>(&'a WithCache, PhantomData<T>);

// SAFETY, throughout: rows past the last of the cache are that one again, and all other accesses are inside the planes.
impl<T: Storage, const MIXES: bool> SimdFn for Of<'_, T, MIXES> {
    /// All queries meet 16 rows while those are in the first cache.
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        let WithCache { cache, count, size, scores, vectors, rows, ahead: (mut ahead, bytes) } = *self.0;
        let (zero, lines) = (simd.zero(), (bytes * LANES).div_ceil(CACHE_LINE * rows));
        each!(batch < count.div_ceil(LANES), unsafe {
            let (first, mut starts, mut scales) =
                (batch * LANES, [cache.start.cast_const().cast::<T>(); LANES], [1.0; LANES]);
            let (mut line, count) = (ahead, LANES.min(count - first));
            each!(key < LANES, {
                starts[key] = starts[key].offset((first + key.min(count - 1)) as isize * cache.row);
                if T::IS_I8 {
                    scales[key] = scale_of(starts[key], size);
                }
            });
            each!(row < rows, {
                each!(_line < lines, {
                    prefetch(line);
                    line = line.wrapping_add(CACHE_LINE);
                });
                let scores = scores.start.cast::<f32>().offset(row as isize * scores.row).add(first);
                let vector = vectors.start.cast::<f32>().offset(row as isize * vectors.row);
                if MIXES {
                    let mut weights = [0.0; LANES];
                    (zero.load(scores) * zero.load(scales.as_ptr())).store(weights.as_mut_ptr());
                    let mut at = 0;
                    while at + 4 * LANES <= size {
                        Self::mix::<_, 4>(zero, &starts, &weights[..count], vector, at);
                        at += 4 * LANES;
                    }
                    while at < size {
                        Self::mix::<_, 1>(zero, &starts, &weights[..count], vector, at);
                        at += LANES;
                    }
                } else {
                    (Self::dots(zero, &starts, vector, size) * zero.load(scales.as_ptr())).store(scores);
                }
            });
            ahead = ahead.wrapping_add(bytes * LANES);
        });
    }
}

impl<T: Storage, const MIXES: bool> Of<'_, T, MIXES> {
    #[inline(always)]
    unsafe fn dots<R: Register>(zero: R, keys: &[*const T; LANES], query: *const f32, size: usize) -> R {
        let mut all = [zero; LANES];
        each!(quarter < LANES / 4, {
            let mut sums = [zero; 4];
            each!(register < size / LANES, unsafe {
                let (at, query) = (register * LANES, zero.load(query.add(register * LANES)));
                each!(key < 4, sums[key] = query.mul_add(zero.load(keys[4 * quarter + key].add(at)), sums[key]));
            });
            each!(key < 4, all[4 * quarter + key] = sums[key]);
        });
        R::fold_each(all, Fold::Sum)
    }

    #[inline(always)]
    unsafe fn mix<R: Register, const WIDTH: usize>(
        zero: R,
        values: &[*const T; LANES],
        weights: &[f32],
        result: *mut f32,
        at: usize,
    ) {
        let mut sums = [zero; WIDTH];
        each!(key < weights.len(), unsafe {
            let (weight, value) = (zero.splat(weights[key]), values[key].add(at));
            each!(index < WIDTH, sums[index] = weight.mul_add(zero.load(value.add(index * LANES)), sums[index]));
        });
        each!(index < WIDTH, unsafe {
            let to = result.add(at + index * LANES);
            (zero.load(to) + sums[index]).store(to);
        });
    }
}
