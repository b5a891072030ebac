//! Seeded inputs, and safe ways into and out of vectors.

use gearsmith::simd::{Join, Simd, Storage, Vector};

/// Three registers, joined unevenly.
pub type Triple<S> = Join<Join<<S as Simd>::Register, <S as Simd>::Register>, <S as Simd>::Register>;

/// Values at which some operation changes its behaviour, each with both signs.
pub fn edges() -> Vec<f32> {
    let nans = [0x7fc0_0000, 0x7f80_0001, 0x7fff_ffff, 0x7fc0_0081].map(f32::from_bits);
    let small = [0.0, 1e-45, 1e-40, f32::MIN_POSITIVE, 1e-20, 0.49999997, 0.5, 0.99999994, 1.0, 1.5, 2.0, 2.5, 3.0];
    let exponential = [87.33654, 87.33655, 88.0, 88.5, 88.72283, 88.72284, 89.0, 104.0, 1e4];
    let large = [8_388_607.5, 8_388_609.0, 16_777_216.0, 1e20, 2e38, f32::MAX, f32::INFINITY];
    [&nans[..], &small, &exponential, &large].concat().into_iter().flat_map(|x| [x, -x]).collect()
}

/// Every pair of [`edges`], as first and second operands.
pub fn edge_pairs() -> (Vec<f32>, Vec<f32>) {
    let edges = edges();
    edges.iter().flat_map(|&x| edges.iter().map(move |&y| (x, y))).unzip()
}

/// A linear congruential generator.
pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u32 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 32) as u32
    }

    /// Any float, so that all exponents are equally likely.
    pub fn any(&mut self) -> f32 {
        f32::from_bits(self.bits())
    }

    pub fn within(&mut self, radius: f32) -> f32 {
        (f64::from(self.bits() as i32) / f64::from(i32::MAX) * f64::from(radius)) as f32
    }
}

/// Equal to the bit, or both NaN.
pub fn same(a: f32, b: f32) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

/// The start of `elements`, padded with zeros.
#[inline(always)]
pub fn load<V: Vector, T: Storage>(proof: V, elements: &[T]) -> V {
    let mut padded = elements[..V::LANES.min(elements.len())].to_vec();
    padded.resize(V::LANES, T::from_f32(0.0));
    // SAFETY: `padded` has `V::LANES` elements.
    unsafe { proof.load(padded.as_ptr()) }
}

#[inline(always)]
pub fn stored<V: Vector, T: Storage>(vector: V) -> Vec<T> {
    let mut elements = vec![T::from_f32(0.0); V::LANES];
    // SAFETY: `elements` has `V::LANES` elements.
    unsafe { vector.store(elements.as_mut_ptr()) };
    elements
}

#[inline(always)]
pub fn lanes<V: Vector>(vector: V) -> Vec<f32> {
    stored(vector)
}
