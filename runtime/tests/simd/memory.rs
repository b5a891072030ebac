//! Loads, stores and the conversions that they make.

use gearsmith::simd::{Bf16, F16, Isa, LANES, Simd, Storage, Vector};

use crate::support::{Random, Triple, edges, lanes, load, same, stored};

/// A 16-bit type, with the conversions of `half` as its reference.
trait Narrow: Storage {
    fn new(bits: u16) -> Self;
    fn widened(self) -> f32;
    fn rounded(value: f32) -> Self;
}

macro_rules! narrow {
    ($T:ident, $Reference:ty) => {
        impl Narrow for $T {
            fn new(bits: u16) -> Self {
                $T(bits)
            }

            fn widened(self) -> f32 {
                <$Reference>::from_bits(self.0).to_f32_const()
            }

            fn rounded(value: f32) -> Self {
                $T(<$Reference>::from_f32_const(value).to_bits())
            }
        }
    };
}

narrow!(F16, half::f16);
narrow!(Bf16, half::bf16);

fn check_widening<T: Narrow>() {
    let all: Vec<T> = (0..=u16::MAX).map(T::new).collect();
    assert!(all.iter().all(|x| same(x.to_f32(), x.widened())));
    each_isa!(|isa, simd| for chunk in all.chunks(LANES) {
        for (actual, x) in lanes(load(simd.zero(), chunk)).into_iter().zip(chunk) {
            assert!(same(actual, x.widened()), "{isa}: {} {:e} became {actual:e}", T::DTYPE, x.widened());
        }
    });
}

#[test]
fn every_narrow_value_widens_exactly() {
    check_widening::<F16>();
    check_widening::<Bf16>();
}

fn check_rounding<T: Narrow>() {
    let mut random = Random(3);
    let mut xs = edges();
    xs.extend([65_520f32.next_down(), 65_520.0, f32::from_bits(0x7f7f_7fff), f32::from_bits(0x7f7f_8000)]);
    for bits in 0..=u16::MAX {
        let (value, next) = (T::new(bits).widened(), T::new(bits.wrapping_add(1)).widened());
        let tie = value + (next - value) / 2.0;
        xs.extend([value, tie.next_down(), tie, tie.next_up(), random.any()]);
    }
    let right = |x: f32, actual: T| same(actual.widened(), T::rounded(x).widened());
    assert!(xs.iter().all(|&x| right(x, T::from_f32(x))));
    each_isa!(|isa, simd| for chunk in xs.chunks(LANES) {
        for (actual, &x) in stored::<_, T>(load(simd.zero(), chunk)).into_iter().zip(chunk) {
            assert!(right(x, actual), "{isa}: {x:e} became {} {:e}", T::DTYPE, actual.widened());
        }
    });
}

#[test]
fn stores_round_to_nearest_even() {
    check_rounding::<F16>();
    check_rounding::<Bf16>();
}

const GUARD: f32 = -7.0;

/// 1 to `count`, which every type holds exactly, from `start` on among `filler`.
fn counting(start: usize, count: usize, length: usize, filler: f32) -> Vec<f32> {
    (0..length).map(|i| if (start..start + count).contains(&i) { (i - start + 1) as f32 } else { filler }).collect()
}

fn narrowed<T: Storage>(values: &[f32]) -> Vec<T> {
    values.iter().map(|&x| T::from_f32(x)).collect()
}

fn widened<T: Storage>(elements: &[T]) -> Vec<f32> {
    elements.iter().map(|x| x.to_f32()).collect()
}

#[inline(always)]
fn check_short<V: Vector, T: Storage>(isa: Isa, proof: V) {
    let full = load(proof, &counting(0, V::LANES, V::LANES, 0.0));
    for count in V::LANES - LANES..=V::LANES {
        let context = format!("{isa}: {count} of {} {}", V::LANES, T::DTYPE);
        assert_eq!(lanes(full.fill_from(count, GUARD)), counting(0, count, V::LANES, GUARD), "{context}");
        for start in 0..3 {
            let guarded = counting(start, count, V::LANES + 4, GUARD);
            let source = narrowed::<T>(&guarded);
            let mut target = vec![T::from_f32(GUARD); guarded.len()];
            // SAFETY: both buffers have more than `count` elements after `start`.
            let loaded = unsafe {
                full.store_short(target.as_mut_ptr().add(start), count);
                proof.load_short(source.as_ptr().add(start), count)
            };
            assert_eq!(lanes(loaded), counting(0, count, V::LANES, 0.0), "{context}");
            assert_eq!(widened(&target), guarded, "{context}");
        }
    }
}

#[inline(always)]
fn check_stream<S: Simd, T: Storage>(isa: Isa, simd: S) {
    const COUNT: usize = 3 * LANES;
    let vector = load(Triple::<S>::repeat(simd.zero()), &counting(0, COUNT, COUNT, 0.0));
    for offset in [0, 16, 32, 48] {
        let mut target = vec![T::from_f32(GUARD); 4 * COUNT];
        let start = target.as_ptr().align_offset(64) + offset / size_of::<T>();
        // SAFETY: `start` is aligned to 16 bytes and leaves room for `COUNT` elements, and the fence follows.
        unsafe { vector.stream(target.as_mut_ptr().add(start)) };
        simd.fence();
        assert_eq!(widened(&target), counting(start, COUNT, target.len(), GUARD), "{isa}: {}", T::DTYPE);
    }
}

#[test]
fn short_accesses_touch_only_their_elements() {
    #[inline(always)]
    fn check<S: Simd, T: Storage>(isa: Isa, simd: S) {
        check_short::<_, T>(isa, simd.zero());
        check_short::<_, T>(isa, Triple::<S>::repeat(simd.zero()));
    }
    each_isa!(|isa, simd| check::<_, f32>(isa, simd));
    each_isa!(|isa, simd| check::<_, F16>(isa, simd));
    each_isa!(|isa, simd| check::<_, Bf16>(isa, simd));
}

#[cfg(unix)]
#[test]
fn short_accesses_do_not_fault_beside_a_protected_page() {
    #[inline(always)]
    fn check<V: Vector, T: Storage>(isa: Isa, proof: V) {
        let mut pages = gearsmith_test_support::Pages::new(1).unwrap();
        let memory = pages.elements::<u8>().as_mut_ptr_range();
        for count in V::LANES - LANES..=V::LANES {
            let values = counting(0, count, V::LANES, 0.0);
            for first in [memory.start.cast::<T>(), memory.end.cast::<T>().wrapping_sub(count)] {
                // SAFETY: the pages have `count` elements from `first` on.
                let loaded = unsafe {
                    load(proof, &values).store_short(first, count);
                    proof.load_short(first, count)
                };
                assert_eq!(lanes(loaded), values, "{isa}: {count} of {}", T::DTYPE);
            }
        }
    }
    each_isa!(|isa, simd| check::<_, f32>(isa, simd.zero()));
    each_isa!(|isa, simd| check::<_, F16>(isa, simd.zero()));
    each_isa!(|isa, simd| check::<_, Bf16>(isa, simd.zero()));
}

#[test]
fn streams_need_only_16_byte_alignment() {
    each_isa!(|isa, simd| check_stream::<_, f32>(isa, simd));
    each_isa!(|isa, simd| check_stream::<_, F16>(isa, simd));
    each_isa!(|isa, simd| check_stream::<_, Bf16>(isa, simd));
}
