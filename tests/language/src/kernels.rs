//! Kernels that use each feature of `#[kernel]`.

use gearsmith::{Hardware, kernel, tiling_data};

/// Operands of two dtypes, a scalar argument, and gears in Ascend's notation.
#[kernel(input_shape = "x:-1,40;gamma:40", dynamic_dims = "1;8", dtypes(f32, bf16))]
pub fn scaled_rms(x: Row, gamma: Row<f32>, epsilon: f32) -> Row {
    x * rsqrt(mean(x * x) + epsilon) * gamma
}

/// An optional operand, a switch, a per-row input, and outputs of three kinds.
#[kernel(inputs(x = [rows, 20], bias = [20], scale = [rows, 1]), gears(rows = [3]), attrs(limit = 2.5))]
pub fn shifted(x: Row, bias: Option<Row>, scale: PerRow, flip: bool, limit: f32) -> (Row, PerRow, Row<f16>) {
    let x = if let Some(bias) = bias { x + bias } else { x };
    let y = if flip { -x } else { x } * scale;
    let over = sum(select(y > limit, 1.0, 0.0)) / len(x);
    (y, over, y.min(limit))
}

/// A module of helpers and constants, and a row in three parts along any axis.
#[kernel(inputs(x = [2, 6, 3]), attrs(dim = 1))]
pub mod gated {
    const HALF: f32 = 0.5;

    pub fn gated(x: Row, dim: Axis, form: Approximate) -> Row {
        let (a, b, c) = split(x);
        blend(a, gelu(b, form), c)
    }

    fn blend(a: Row, b: Row, weight: Row) -> Row {
        let weight = sigmoid(weight * HALF);
        a * weight + b * (1.0 - weight)
    }
}

/// The functions that neither the standard operators nor the random kernels use.
#[kernel(inputs(x = [50]), outputs(powers, logarithms, rounded, rest))]
pub fn uncommon(x: Row) -> (Row, Row, Row, Row) {
    let positive = abs(x) + 1.0;
    (
        exp2(x) + pow(positive, 1.5) + powf(x, 3.0) + powi(positive, -2) + x.exp2(),
        log2(positive) + log10(positive) + log(positive) + positive.ln_1p(),
        trunc(x) + floor(x) + ceil(x) + round_ties_even(x) + copysign(2.0, x),
        mul_add(x, erfc(x), minimum(x, cos(x))) + select(is_nan(sqrt(x)), f32::MIN_POSITIVE, std::f32::consts::PI),
    )
}

/// Each half of `p` may be one number for a whole row.
#[kernel(inputs(x = [2, 16], p = [2, 2]))]
pub fn film(x: Row, p: Row) -> Row {
    let (scale, shift) = split(p);
    x * scale + shift
}

/// A gear's dim is in optional operands alone.
#[kernel(inputs(x = [2, 3], a = [n], b = [n]), gears(n = [1, 3]), on_miss = "error")]
pub fn biased(x: Row, a: Option<Row>, b: Option<Row>) -> Row {
    x + a.unwrap_or(0.0) + b.unwrap_or(0.0)
}

/// Names that mean something else where they are used, or to generated code.
pub mod names {
    #![allow(non_snake_case, dead_code)]

    use super::Whole;

    fn Ok() {}
    struct Option;

    /// Computes `6x + 5`.
    #[gearsmith::kernel(inputs(x = [2]))]
    pub mod scoped {
        const SCALE: f32 = 2.0;
        const TRIPLED: f32 = 3.0 * SCALE;

        pub fn scoped(x: Row) -> Row {
            const SCALE: f32 = 5.0;
            fn inner(x: Row) -> Row {
                -x
            }
            formula(x) + SCALE + inner(x * 0.0)
        }

        fn formula(x: Row) -> Row {
            inner(x) * TRIPLED / SCALE
        }

        fn inner(x: Row) -> Row {
            x * SCALE
        }
    }

    const ENTRY: f32 = 2.0;

    const fn plan(shapes: &[&[usize]], _: &gearsmith::Hardware) -> Whole {
        Whole { rows_per_tile: shapes[0][0] as u32 }
    }

    /// Computes `2x`.
    #[gearsmith::kernel(tiling = plan, shapes(x = [n], y = [n]))]
    pub fn doubled(_tile: Tile<Whole>, x: &[f32], y: &mut [f32]) {
        y.iter_mut().zip(x).for_each(|(y, x)| *y = ENTRY * x);
    }
}

const fn two_rows(_: &[&[usize]], _: &Hardware) -> Whole {
    Whole { rows_per_tile: 2 }
}

/// Counts the values 0 to 3 in each row. It adds to some elements of its output, and never writes the others.
#[kernel(tiling = two_rows, shapes(x = [m, n], counts = [m, 4]))]
pub fn histogram(tile: Tile<Whole>, x: &[f32], counts: &mut [i32]) {
    for (x, counts) in x.chunks(x.len() / tile.rows().len()).zip(counts.chunks_mut(4)) {
        x.iter().for_each(|&value| counts[value as usize] += 1);
    }
}

#[tiling_data]
pub struct Whole {
    rows_per_tile: u32,
}

#[tiling_data]
#[derive(Debug, PartialEq)]
pub struct Inner {
    pub flag: u8,
    pub scale: f32,
}

#[tiling_data]
#[derive(Debug, PartialEq)]
pub struct ScanTiling {
    pub rows_per_tile: u16,
    pub inner: Inner,
    pub shape: [u32; 3],
    pub offset: i64,
    pub last: u8,
}

const fn scan_tiling(shapes: &[&[usize]], hardware: &Hardware) -> ScanTiling {
    let shape = [shapes[0][0] as u32, shapes[0][1] as u32, hardware.cores as u32];
    ScanTiling { rows_per_tile: 2, inner: Inner { flag: 1, scale: 0.5 }, shape, offset: -1, last: 7 }
}

/// A running sum of weighted elements. Each row of `seen` says what its tile saw. A negative element panics.
#[kernel(
    tiling = scan_tiling,
    shapes(x = [m, n], weights = [n], y = [m, n], seen = [m, 2 + 2]),
    inputs(x = [rows, 4], weights = [4]),
    gears(rows = [6]),
    cores = 3,
)]
pub fn scan(tile: Tile<ScanTiling>, x: &[f32], weights: &[f32], start: f32, y: &mut [f32], seen: &mut [i32]) {
    let [rows, width, cores] = tile.tiling().shape;
    for (x, y) in x.chunks(width as usize).zip(y.chunks_mut(width as usize)) {
        let mut sum = start;
        for ((x, weight), y) in x.iter().zip(weights).zip(y) {
            assert!(*x >= 0.0, "a negative element");
            sum += x * weight;
            *y = sum;
        }
    }
    for seen in seen.chunks_mut(4) {
        seen.copy_from_slice(&[tile.rows().start as i32, rows as i32, cores as i32, tile.is_aligned().into()]);
    }
}
