//! Elementwise steps on integers and booleans.

use gearsmith_core::moves::Integer;

use super::elements::{CHUNK, Line, Number};
use super::loops::Loops;
use crate::error::{Error, Result};
use crate::tensor::Raw;

/// # Safety
/// The inputs may be read and broadcast to the output, which may be written.
pub(super) unsafe fn combine(op: Integer, [a, b]: [Raw; 2], output: &Raw) -> Result<()> {
    // A loop for each operation, so that none decides again at each element.
    macro_rules! loops {
        ($($op:ident)*) => {
            match op {$(
                Integer::$op => |[results, a, b]: [&mut [i64]; 3]| {
                    (0..results.len()).try_for_each(|at| Integer::$op.apply(a[at], b[at]).map(|value| results[at] = value))
                },
            )*}
        };
    }
    let compute: fn([&mut [i64]; 3]) -> Option<()> = loops!(Add Sub Mul Div Rem Mod Pow Min Max Less Equal And Or Xor);
    // SAFETY: the caller's promise.
    unsafe { in_chunks([output, &a, &b], compute) }
}

/// # Safety
/// As for [`combine`].
pub(super) unsafe fn select([condition, a, b]: [Raw; 3], output: &Raw) -> Result<()> {
    let compute = |[results, condition, a, b]: [&mut [i64]; 4]| {
        (0..results.len()).for_each(|at| results[at] = if condition[at] != 0 { a[at] } else { b[at] });
        Some(())
    };
    // SAFETY: the caller's promise.
    unsafe { in_chunks([output, &condition, &a, &b], compute) }
}

/// The output is the first operand.
unsafe fn in_chunks<const N: usize>(operands: [&Raw; N], compute: fn([&mut [i64]; N]) -> Option<()>) -> Result<()> {
    let (mut loops, mut buffers) = (Loops::over(operands[0].spec.shape(), operands, None), [[0; CHUNK]; N]);
    let (length, steps) = loops.pop();
    for starts in loops.positions(operands.map(|raw| raw.start)) {
        for first in (0..length).step_by(CHUNK) {
            let count = CHUNK.min(length - first);
            let line = |operand: usize| Line::new(operands[operand], starts[operand], steps[operand]).from(first);
            // SAFETY: the caller's promise.
            (1..N).for_each(|operand| unsafe { i64::load(line(operand), &mut buffers[operand][..count]) });
            if compute(buffers.each_mut().map(|buffer| &mut buffer[..count])).is_none() {
                return Err(Error::by_zero());
            }
            // SAFETY: the same.
            unsafe { i64::store(line(0), &buffers[0][..count]) };
        }
    }
    Ok(())
}
