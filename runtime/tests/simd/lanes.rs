//! The exact operations: those on each lane, and those across lanes.

use std::array;

use gearsmith::simd::{Fold, Isa, LANES, Register, Simd, Vector};

use crate::support::{Random, Triple, edge_pairs, lanes, load, same};

const FOLDS: [Fold; 3] = [Fold::Sum, Fold::Max, Fold::Min];

fn scalar_fold(a: f32, b: f32, fold: Fold) -> f32 {
    match fold {
        Fold::Sum => a + b,
        _ if a.is_nan() || b.is_nan() => f32::NAN,
        Fold::Max | Fold::QuickMax => a.max(b),
        Fold::Min => a.min(b),
    }
}

/// The documented order of `fold_lanes`.
fn tree_fold(values: &[f32], fold: Fold) -> f32 {
    let (front, back) = values.split_at(values.len() / 2);
    let folded: Vec<f32> = front.iter().zip(back).map(|(&a, &b)| scalar_fold(a, b, fold)).collect();
    if folded.is_empty() { values[0] } else { tree_fold(&folded, fold) }
}

#[inline(always)]
fn check_lanewise<V: Vector>(isa: Isa, proof: V) {
    let (xs, ys) = edge_pairs();
    for (xs, ys) in xs.chunks(V::LANES).zip(ys.chunks(V::LANES)) {
        let (a, b) = (load(proof, xs), load(proof, ys));
        let (zero, one) = (a.splat(0.0), a.splat(1.0));
        let check = |name: &str, actual: Vec<f32>, expected: fn(f32, f32) -> f32| {
            for ((&x, &y), actual) in xs.iter().zip(ys).zip(actual) {
                assert!(same(actual, expected(x, y)), "{isa}: {name} of {x:e} and {y:e} gave {actual:e}");
            }
        };
        check("add", lanes(a + b), |x, y| x + y);
        check("sub", lanes(a - b), |x, y| x - y);
        check("mul", lanes(a * b), |x, y| x * y);
        check("div", lanes(a / b), |x, y| x / y);
        check("neg", lanes(-a), |x, _| -x);
        check("mul_add", lanes(a.mul_add(-one, b)), |x, y| y - x);
        check("abs", lanes(a.abs()), |x, _| x.abs());
        check("copysign", lanes(a.copysign(b)), f32::copysign);
        check("sqrt", lanes(a.sqrt()), |x, _| x.sqrt());
        check("floor", lanes(a.floor()), |x, _| x.floor());
        check("ceil", lanes(a.ceil()), |x, _| x.ceil());
        check("trunc", lanes(a.trunc()), |x, _| x.trunc());
        check("round_ties_even", lanes(a.round_ties_even()), |x, _| x.round_ties_even());
        // Adding 0 removes the sign of a zero, which these leave open.
        check("maximum", lanes(a.maximum(b) + zero), |x, y| scalar_fold(x, y, Fold::Max) + 0.0);
        check("minimum", lanes(a.minimum(b) + zero), |x, y| scalar_fold(x, y, Fold::Min) + 0.0);
        check("lt", lanes(V::select(a.lt(b), one, zero)), |x, y| f32::from(x < y));
        check("le", lanes(V::select(a.le(b), one, zero)), |x, y| f32::from(x <= y));
        check("eq", lanes(V::select(a.eq(b), one, zero)), |x, y| f32::from(x == y));
        check("ne", lanes(V::select(a.ne(b), one, zero)), |x, y| f32::from(x != y));
        let mask = (a.lt(zero) & b.lt(one)) | !a.ne(b);
        check("masks", lanes(V::select(mask, one, zero)), |x, y| f32::from((x < 0.0 && y < 1.0) || x == y));
        for fold in FOLDS {
            check("identity", lanes(a.fold(a.splat(fold.identity()), fold) + zero), |x, _| x + 0.0);
        }
    }
}

#[test]
fn lanewise_operations_match_scalar_ones() {
    #[inline(always)]
    fn check<S: Simd>(isa: Isa, simd: S) {
        check_lanewise(isa, Triple::<S>::repeat(simd.zero()));
    }
    each_isa!(|isa, simd| check(isa, simd));
}

#[test]
fn lookup_reaches_every_lane_from_every_lane() {
    let values: [f32; LANES] = array::from_fn(|lane| 0.1 + lane as f32);
    each_isa!(|isa, simd| for shift in 0..LANES {
        let register = load(simd.zero(), &values);
        let indices: [u8; LANES] = array::from_fn(|lane| ((5 * lane + shift) % LANES) as u8);
        let found = register.lookup(register.indices(&indices));
        let expected = indices.map(|index| values[usize::from(index)]);
        assert_eq!(lanes(found), expected, "{isa}");
        assert_eq!(found.first(), expected[0], "{isa}");
    });
}

#[inline(always)]
fn check_spread<R: Register>(isa: Isa, proof: R, halves: [u8; 2]) {
    let values: [f32; LANES] = array::from_fn(|lane| 0.1 + lane as f32);
    let indices: [u8; LANES] = array::from_fn(|lane| halves[lane / 8] + (3 * lane + lane / 8) as u8 % 8);
    // SAFETY: there are 16 values.
    let found = unsafe { proof.spread(values.as_ptr(), &indices) };
    assert_eq!(lanes(found), indices.map(|index| values[usize::from(index)]), "{isa}");
}

#[test]
fn spread_takes_each_half_from_either_half() {
    each_isa!(|isa, simd| for halves in [[0, 0], [0, 8], [8, 0], [8, 8]] {
        check_spread(isa, simd.zero(), halves);
    });
}

#[inline(always)]
fn check_folds<R: Register>(isa: Isa, proof: R, values: &[[f32; LANES]; LANES], fold: Fold) {
    let rows = values.map(|row| load(proof, &row));
    for (row, each) in lanes(R::fold_each(rows, fold)).into_iter().enumerate() {
        let context = format!("{isa}: {fold:?} of {:?} gave {each:e}", values[row]);
        assert!(lanes(rows[row].fold_lanes(fold)).iter().all(|&alone| same(alone, each)), "{context}");
        assert!(same(each + 0.0, tree_fold(&values[row], fold) + 0.0), "{context}");
    }
}

#[test]
fn fold_each_equals_fold_lanes_to_the_bit() {
    let mut random = Random(4);
    for place in 0..LANES * LANES {
        // Zeros of both signs show whether operands are ever swapped.
        let radius = if place % 3 == 0 { 0.0 } else { 100.0 };
        let mut values: [[f32; LANES]; LANES] = array::from_fn(|_| array::from_fn(|_| random.within(radius)));
        values[place / LANES][place % LANES] = f32::NAN;
        for fold in FOLDS {
            each_isa!(|isa, simd| check_folds(isa, simd.zero(), &values, fold));
        }
    }
}

#[test]
fn joins_repeat_and_fold_their_registers() {
    #[inline(always)]
    fn check<S: Simd>(isa: Isa, simd: S, values: &[f32]) {
        let repeated = Triple::<S>::repeat(load(simd.zero(), values));
        assert_eq!(lanes(repeated), values[..LANES].repeat(3), "{isa}");
        for fold in FOLDS {
            let expected: [f32; LANES] =
                array::from_fn(|i| scalar_fold(scalar_fold(values[i], values[i + 16], fold), values[i + 32], fold));
            assert_eq!(lanes(load(repeated, values).fold_registers(fold)), expected, "{isa}: {fold:?}");
        }
    }
    let mut random = Random(5);
    let values: [f32; 3 * LANES] = array::from_fn(|_| random.within(100.0));
    each_isa!(|isa, simd| check(isa, simd, &values));
}
