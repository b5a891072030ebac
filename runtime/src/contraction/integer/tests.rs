//! The sums of every set of instructions that this CPU has, and of every shape of tile, against `i64`.

use gearsmith_core::contraction::{Bits, Product, Spacing as Step, WeightFormat};
use gearsmith_core::{Contraction, DType};

use super::multiply::{Multiply, Of};
use super::{Integers, Spacing, Stored, floats_for_places, places};
use crate::contraction::plane::Plane;
use crate::contraction::tile::Strided;
use crate::simd::LANES;
use crate::simd::dot::{Plain, WithDot};
use crate::{Isa, Tensor};

struct Case {
    format: WeightFormat,
    depth: usize,
    /// Row-major, each with its zero point.
    a: (Vec<i32>, i32),
    b: (Vec<i32>, i32),
}

impl Case {
    /// With two or three zeros in every four terms, in each of the ways.
    fn pruned(mut self) -> Self {
        let columns = self.b.0.len() / self.depth;
        for (at, weight) in self.b.0.iter_mut().enumerate() {
            let kept = [0b11, 0b101, 0b1001, 0b110, 0b1010, 0b1100, 0b1000][(at % columns + at / columns / 4) % 7];
            *weight *= kept >> (at / columns % 4) & 1;
        }
        Self { format: WeightFormat { is_sparse: true, ..self.format }, ..self }
    }

    fn check<const BITS: usize, const SPARSE: bool>(&self) {
        let Self { format, depth, a: (ref a, a_zero), b: (ref b, b_zero) } = *self;
        let (rows, columns) = (a.len() / depth, b.len() / depth);
        let product = Contraction::Product(Product { transpose_a: false, transpose_b: false, gated: false });
        let packing = product.packing(&[depth, columns], &[columns as isize, 1], Some(format)).unwrap();
        let mut stored = Tensor::zeros(DType::U8, [packing.bytes(DType::F32)]).unwrap();
        let (stripes, stored) = (packing.stripes().unwrap(), stored.as_bytes_mut().unwrap());
        packing.quantize(|at| (b[at as usize] - b_zero) as f32, &|_| Some(Step { scale: 1.0, zero: b_zero }), stored);

        // The filling of a row may hold anything, unless it was rounded.
        let (size, filling) = (if BITS == 16 { 2 } else { 1 }, if BITS == 8 { 255 } else { 0 });
        let filled =
            a.chunks(depth).flat_map(|row| row.iter().copied().chain((depth..stripes.padded).map(|_| filling)));
        let bytes = Vec::from_iter(filled.flat_map(|value: i32| value.to_le_bytes().into_iter().take(size)));
        let offsets = Vec::from_iter((0..rows).map(|row| (row * stripes.padded * size) as isize));
        let spacing = |row: &[i32]| {
            let minus_sum = row.iter().map(|value| a_zero - value).sum();
            Spacing { scale: 1.0, minus_zero: -a_zero, minus_sum, length: 0.0 }
        };
        let (spacings, mut room) =
            (Vec::from_iter(a.chunks(depth).map(spacing)), vec![0u64; floats_for_places(stripes)]);
        // SAFETY: there is room for them.
        let places = unsafe { places(stripes, |_| 0, room.as_mut_ptr().cast()) };
        let spacings = Strided { start: spacings.as_ptr(), stride: 1 };
        let left = Integers { start: bytes.as_ptr(), rows: &offsets, places, spacings };

        let term = |row: usize, column: usize, k: usize| {
            i64::from(a[row * depth + k] - a_zero) * i64::from(b[k * columns + column] - b_zero)
        };
        let sum = |at: usize| (0..depth).map(|k| term(at / columns, at % columns, k)).sum::<i64>();
        let (expected, pitch) = (Vec::from_iter((0..rows * columns).map(sum)), columns.next_multiple_of(LANES));
        let check = |name: &str, run: &dyn Fn(&Of<'_, BITS, SPARSE>)| {
            let (mut sums, right) = (vec![0i32; rows * pitch], Stored { tensor: stored.as_ptr(), stripes, first: 0 });
            let plane = Plane::floats(sums.as_mut_ptr().cast(), pitch);
            run(&Of(&Multiply { left, right, panels: pitch / LANES, sums: plane, addend: None }));
            let sums = sums.chunks(pitch).flat_map(|row| &row[..columns]).map(|&sum| i64::from(sum));
            assert!(sums.eq(expected.iter().copied()), "{name}: {rows}×{depth}×{columns} of {format}");
        };
        // SAFETY, throughout: the operands have these sizes, and the CPU has what is run.
        check("the tiles of AVX-512", &|it| unsafe { it.with::<Plain<24>>() });
        for &isa in Isa::ALL.iter().filter(|isa| isa.is_supported()) {
            check(isa.name(), &|it| unsafe { it.with_best(isa) });
        }
        #[cfg(target_arch = "x86_64")]
        if Isa::Avx2.is_supported() {
            check("plain AVX2", &|it| unsafe { it.with::<crate::simd::dot_x86::Madd>() });
            if is_x86_feature_detected!("avxvnni") {
                check("AVX-VNNI", &|it| unsafe { it.with::<crate::simd::dot_x86::Vnni256>() });
            }
        }
        #[cfg(target_arch = "aarch64")]
        if std::arch::is_aarch64_feature_detected!("dotprod") {
            check("dotprod alone", &|it| unsafe { it.with::<crate::simd::dot_neon::Dotprod<false>>() });
        }
    }
}

fn format(bits: Bits, has_zeros: bool) -> WeightFormat {
    WeightFormat { has_zeros, ..WeightFormat::plain(bits) }
}

#[test]
fn sums_are_exact_at_ragged_sizes_and_at_the_ends_of_each_range() {
    let mut random = fastrand::Rng::with_seed(16);
    for round in 0..45 {
        let [rows, depth, columns] = [1 + round % 15, random.usize(1..=[40, 500][round % 2]), random.usize(1..=70)];
        let (has_zeros, [a_zero, b_zero]) =
            (round % 3 == 0, [random.i32(0..=255) * i32::from(round % 4 > 1), random.i32(-128..128)]);
        // Each of plain AVX2's ways is for values of another size, so a few large ones stand among small ones.
        let mut values = |count: usize, [least, most]: [i32; 2], extremes: usize| {
            let mut one = |_| match random.usize(..extremes) {
                0 => [least, least + 1, most][random.usize(..3)],
                _ => random.i32(least..=most) / 3,
            };
            Vec::from_iter((0..count).map(&mut one))
        };
        let (counts, extremes) = ([rows * depth, depth * columns], [1, 4, 60][round / 15]);
        let mut case = |bits, has_zeros, [a, b]: [[i32; 2]; 2], zeros: [i32; 2]| Case {
            format: format(bits, has_zeros),
            depth,
            a: (values(counts[0], a, extremes), zeros[0]),
            b: (values(counts[1], b, extremes), zeros[1]),
        };
        case(Bits::Eight, has_zeros, [[0, 255], [-128, 127]], [a_zero, b_zero * i32::from(has_zeros)])
            .check::<8, false>();
        case(Bits::Four, has_zeros, [[-127, 127], [0, 15]], [0, if has_zeros { b_zero & 15 } else { 8 }])
            .check::<4, false>();
        case(Bits::Sixteen, false, [[-32767, 32767], [-120, 120]], [0, 0]).check::<16, false>();
        case(Bits::Eight, false, [[0, 255], [-128, 127]], [a_zero, 0]).pruned().check::<8, true>();
        case(Bits::Sixteen, false, [[-32767, 32767], [-120, 120]], [0, 0]).pruned().check::<16, true>();
    }
}

#[test]
fn the_longest_sums_do_not_overflow() {
    let depth = WeightFormat::MOST_TERMS;
    for (a, b) in [((255, 0), (-128, 127)), ((0, 255), (127, -128)), ((255, 0), (127, -128)), ((255, 0), (-128, 0))] {
        let (a, b) = ((vec![a.0; depth], a.1), (vec![b.0; depth], b.1));
        Case { format: format(Bits::Eight, b.1 != 0), depth, a, b }.check::<8, false>();
    }
}
