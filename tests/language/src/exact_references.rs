//! The kernels of `random_exact` as plain Rust over one row.

pub struct Row<'a> {
    pub x: &'a [f32],
    pub b: &'a [u8],
    pub c: &'a [i8],
    pub m: &'a [bool],
    pub w: &'a [i32],
    pub r: i64,
    pub k: i32,
    pub row: i64,
}

/// The bits of the two parts of `y`, of `f` and `z`, and of the terms of `s`.
pub type Reference = fn(Row<'_>) -> [Vec<i64>; 5];

#[allow(unused, clippy::all, reason = "it is generated")]
pub const REFERENCES: &[Reference] = &include!(concat!(env!("OUT_DIR"), "/references.rs"));

trait Bits: Copy {
    fn bits(self) -> i64;
}

macro_rules! bits {
    ($($type:ty: $convert:expr),*) => {$(
        impl Bits for $type {
            fn bits(self) -> i64 {
                $convert(self).into()
            }
        }
    )*};
}
bits!(f32: f32::to_bits, bool: u8::from, u8: u8::from, i8: i8::from, i32: i32::from, i64: i64::from);

/// The place of the first NaN, or else of the first element that none beats.
fn first(row: &[f32], beats: fn(f32, f32) -> bool) -> i64 {
    let best = || (0..row.len()).fold(0, |best, at| if beats(row[at], row[best]) { at } else { best });
    row.iter().position(|it| it.is_nan()).unwrap_or_else(best) as i64
}
