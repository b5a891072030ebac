//! The error bounds and special values of the transcendental functions.

use gearsmith::simd::{Simd, Vector};

use crate::support::{Random, Triple, edge_pairs, edges, lanes, load, same};

/// Inputs per function and range.
const SAMPLES: usize = 50_000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Function {
    Exp,
    ExpM1,
    Ln,
    Log2,
    Log10,
    Ln1p,
    Tanh,
    Sigmoid,
    Erf,
    Erfc,
    Sin,
    Cos,
    Pow,
}

use Function::*;

const UNARY: [Function; 12] = [Exp, ExpM1, Ln, Log2, Log10, Ln1p, Tanh, Sigmoid, Erf, Erfc, Sin, Cos];

impl Function {
    /// The documented relative error.
    fn bound(self) -> f64 {
        match self {
            Exp => 5e-7,
            Sigmoid => 5.5e-7,
            ExpM1 | Ln => 2.5e-7,
            Ln1p | Tanh | Erf | Sin | Cos => 3e-7,
            Erfc => 2e-6,
            Log2 | Log10 | Pow => 6e-8,
        }
    }

    fn reference(self, x: f64, y: f64) -> f64 {
        match self {
            Exp => libm::exp(x),
            ExpM1 => libm::expm1(x),
            Ln => libm::log(x),
            Log2 => libm::log2(x),
            Log10 => libm::log10(x),
            Ln1p => libm::log1p(x),
            Tanh => libm::tanh(x),
            Sigmoid => 1.0 / (1.0 + libm::exp(-x)),
            Erf => libm::erf(x),
            Erfc => libm::erfc(x),
            Sin => libm::sin(x),
            Cos => libm::cos(x),
            Pow => libm::pow(x, y),
        }
    }

    /// The relative error of `actual`: 0 or ∞ where only a special value is right.
    fn error(self, actual: f32, expected: f64) -> f64 {
        let rounded = expected as f32;
        let difference = (f64::from(actual) - expected).abs();
        let may_flush = matches!(self, Exp | Sigmoid | Erfc);
        // A result within the bound of overflow may fall short of it.
        if (rounded.is_normal() || (rounded.is_infinite() && expected.is_finite())) && actual.is_finite() {
            let near_a_zero = matches!(self, Sin | Cos) && difference < 1e-10 && expected.abs() < 1e-3;
            return if near_a_zero { 0.0 } else { difference / expected.abs() };
        }
        let close = rounded.is_subnormal() && difference <= self.bound() * f64::from(f32::MIN_POSITIVE);
        let flushed = rounded.is_subnormal() && may_flush && actual == 0.0;
        if same(actual, rounded) || close || flushed { 0.0 } else { f64::INFINITY }
    }

    #[inline(always)]
    fn evaluate<V: Vector>(self, proof: V, xs: &[f32], ys: &[f32]) -> Vec<f32> {
        let mut results = Vec::new();
        for (x, y) in xs.chunks(V::LANES).zip(ys.chunks(V::LANES)) {
            let x = load(proof, x);
            results.extend(lanes(match self {
                Exp => x.exp(),
                ExpM1 => x.exp_m1(),
                Ln => x.ln(),
                Log2 => x.scaled_ln(std::f64::consts::LOG2_E),
                Log10 => x.scaled_ln(std::f64::consts::LOG10_E),
                Ln1p => x.ln_1p(),
                Tanh => x.tanh(),
                Sigmoid => x.sigmoid(),
                Erf => x.erf(),
                Erfc => x.erfc(),
                Sin => x.sin(),
                Cos => x.cos(),
                Pow => x.powf(load(proof, y)),
            }));
        }
        results.truncate(xs.len());
        results
    }

    /// The results on each instruction set, on which one register and three must agree.
    fn results(self, xs: &[f32], ys: &[f32]) -> Vec<(gearsmith::simd::Isa, Vec<f32>)> {
        #[inline(always)]
        fn both<S: Simd>(function: Function, simd: S, xs: &[f32], ys: &[f32]) -> Vec<f32> {
            let single = function.evaluate(simd.zero(), xs, ys);
            let joined = function.evaluate(Triple::<S>::repeat(simd.zero()), xs, ys);
            assert!(single.iter().zip(joined).all(|(&a, b)| same(a, b)), "{function:?} changes in a `Join`");
            single
        }
        let mut results = Vec::new();
        each_isa!(|isa, simd| results.push((isa, both(self, simd, xs, ys))));
        results
    }

    fn assert_within_bound(self, xs: &[f32], ys: &[f32]) {
        let expected: Vec<f64> = xs.iter().zip(ys).map(|(&x, &y)| self.reference(x.into(), y.into())).collect();
        for (isa, actual) in self.results(xs, ys) {
            let errors = actual.iter().zip(&expected).map(|(&actual, &expected)| self.error(actual, expected));
            let (i, worst) = errors.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
            let report = format!("{isa}: {self:?}({:e}, {:e}) = {:e}, off by {worst:.2e}", xs[i], ys[i], actual[i]);
            println!("{report}");
            assert!(worst <= self.bound(), "{report}");
        }
    }

    fn assert_exact(self, xs: &[f32], expected: &[f32]) {
        for (isa, actual) in self.results(xs, xs) {
            for ((x, &actual), &expected) in xs.iter().zip(&actual).zip(expected) {
                assert!(same(actual, expected), "{isa}: {self:?}({x:e}) = {actual:e}, not {expected:e}");
            }
        }
    }
}

#[test]
fn unary_functions_meet_their_bounds() {
    let mut random = Random(1);
    let mut xs = edges();
    xs.extend((0..SAMPLES).map(|_| random.any()));
    for radius in [2.0, 10.0, 90.0, 1e4, 1.1e6] {
        xs.extend((0..SAMPLES).map(|_| random.within(radius)));
    }
    xs.extend((1..10_000).map(|n| (f64::from(n) * std::f64::consts::FRAC_PI_2) as f32));
    for function in UNARY {
        function.assert_within_bound(&xs, &xs);
    }
}

#[test]
fn powers_meet_their_bound() {
    let mut random = Random(2);
    let (mut xs, mut ys) = (Vec::new(), Vec::new());
    for _ in 0..SAMPLES {
        // The hardest results are near the ends of the range of floats.
        for x in [random.any().abs(), 1.0 + random.within(0.5), 1.0 + random.within(1e-4)] {
            xs.push(x);
            ys.push(random.within(88.0) / x.ln());
        }
        xs.extend([random.within(10.0), random.any()]);
        ys.extend([random.within(30.0).round(), random.any()]);
    }
    Pow.assert_within_bound(&xs, &ys);
}

#[test]
fn powers_have_the_ieee_special_cases() {
    let (xs, ys) = edge_pairs();
    // A result within the bound of overflow or underflow may fall on either side.
    let clear_of_the_ends = |(x, y): &(f32, f32)| {
        let power = libm::pow(f64::from(*x), f64::from(*y)).abs();
        [f32::MAX, f32::MIN_POSITIVE].iter().all(|&end| power.is_nan() || (power / f64::from(end) - 1.0).abs() > 1e-5)
    };
    let (xs, ys): (Vec<f32>, Vec<f32>) = xs.into_iter().zip(ys).filter(clear_of_the_ends).unzip();
    Pow.assert_within_bound(&xs, &ys);
}

#[test]
fn fixed_points_and_saturation_are_exact() {
    const INF: f32 = f32::INFINITY;
    Exp.assert_exact(&[0.0, -0.0, -1e4, f32::MIN, -INF, 89.0, INF], &[1.0, 1.0, 0.0, 0.0, 0.0, INF, INF]);
    ExpM1.assert_exact(&[-20.0, -INF], &[-1.0, -1.0]);
    Sigmoid.assert_exact(&[0.0, 20.0, 1e4, INF, -89.0, -1e4, -INF], &[0.5, 1.0, 1.0, 1.0, 0.0, 0.0, 0.0]);
    Tanh.assert_exact(&[10.0, INF, -10.0, -INF], &[1.0, 1.0, -1.0, -1.0]);
    Erf.assert_exact(&[4.0, INF, -4.0, -INF], &[1.0, 1.0, -1.0, -1.0]);
    Erfc.assert_exact(&[0.0, 11.0, INF, -4.0, -INF], &[1.0, 0.0, 0.0, 2.0, 2.0]);
    Cos.assert_exact(&[0.0, -0.0], &[1.0, 1.0]);
}

#[test]
fn logarithms_of_powers_of_two_are_correctly_rounded() {
    let xs: Vec<f32> = (-149..128).map(|n| libm::exp2(n.into()) as f32).collect();
    let expected: Vec<f32> = xs.iter().map(|&x| libm::log(x.into()) as f32).collect();
    Ln.assert_exact(&xs, &expected);
}

#[test]
fn powers_and_logarithms_that_a_float_can_hold_are_exact() {
    let (mut cases, is_held) = (Vec::new(), |power: u128| power as f32 as u128 == power);
    for (base, exponent) in (2..4100u128).flat_map(|base| (1..120).map(move |exponent| (base, exponent))) {
        let Some(power) = base.checked_pow(exponent).filter(|&power| is_held(power)) else { continue };
        let (base, power) = (base as f32, power as f32);
        cases.push([-base, exponent as f32, if exponent % 2 == 0 { power } else { -power }]);
        cases.extend(exponent.is_power_of_two().then_some([power, 1.0 / exponent as f32, base]));
    }
    cases.extend((-149..128).map(|n| [2.0, n as f32, libm::exp2(n.into()) as f32]));
    let [xs, ys, powers] = [0, 1, 2].map(|side| Vec::from_iter(cases.iter().map(|case| case[side])));
    for (isa, actual) in Pow.results(&xs, &ys) {
        assert_eq!(cases.iter().zip(actual).find(|(case, power)| case[2] != *power), None, "{isa}");
    }

    let last = cases.len() - 277;
    Log2.assert_exact(&powers[last..], &ys[last..]);
    let tens: Vec<f32> = (0..=10).map(|n| 10u64.pow(n) as f32).collect();
    Log10.assert_exact(&tens, &Vec::from_iter((0..=10u8).map(f32::from)));
}
