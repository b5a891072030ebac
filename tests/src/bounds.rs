//! The error that map and row operators may have.

use gearsmith::{DType, Tensor, bf16, f16};

use crate::reference::Exact;
use crate::tensors::values;

/// Describes the first element of `output` that is outside its bound, if any is.
pub fn first_violation(output: &Tensor, exact: &Exact) -> Option<String> {
    if output.shape() != exact.shape {
        return Some(format!("has shape {:?}, but should have {:?}", output.shape(), exact.shape));
    }
    let (dtype, got) = (output.dtype(), values(output));
    let wrong =
        (0..got.len()).find(|&index| !is_within(dtype, got[index], exact.values[index], exact.scales[index]))?;
    let (got, value) = (got[wrong], exact.values[wrong]);
    Some(format!("is {got:e} at {wrong}, but should be {value:e} ± {:.1e}", bound(dtype, value, exact.scales[wrong])))
}

fn is_within(dtype: DType, got: f64, exact: f64, scale: f64) -> bool {
    if got.is_finite() && exact.is_finite() {
        return (got - exact).abs() <= bound(dtype, exact, scale);
    }
    // A finite result is right to overflow if it lies beyond the dtype's largest value.
    let overflows = exact.abs() > largest(dtype) && got == f64::INFINITY.copysign(exact);
    overflows || (got.is_nan() && exact.is_nan())
}

/// `1e-5·|exact| + 1e-6·scale` in f32, and one unit in the last place plus `1e-6·scale` in f16 and bf16.
fn bound(dtype: DType, exact: f64, scale: f64) -> f64 {
    let binade = f64::from_bits(exact.to_bits() & f64::INFINITY.to_bits());
    let relative = match dtype {
        DType::F16 => binade.max(const { f16::MIN_POSITIVE.to_f64_const() }) / 1024.0,
        DType::BF16 => binade.max(const { bf16::MIN_POSITIVE.to_f64_const() }) / 128.0,
        _ => 1e-5 * exact.abs(),
    };
    relative + 1e-6 * scale
}

fn largest(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => f16::MAX.into(),
        DType::BF16 => bf16::MAX.into(),
        _ => f32::MAX.into(),
    }
}
