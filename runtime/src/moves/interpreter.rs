//! Runs an [`Interpreted`] step, a chunk of elements at a time.

use gearsmith_core::DType;
use gearsmith_core::moves::{Integer, Interpreted, Real};

use super::elements::{CHUNK, Line, Number, with_number};
use super::loops::Loops;
use super::{MoveCall, transfer};
use crate::error::{Error, Result};
use crate::tensor::Raw;

/// Three inputs, of which the last is repeated if there are fewer, and then the output.
type Operands<'a> = [&'a Raw; 4];

/// # Safety
/// The inputs may be read, and the output, which has the shape that inference gave, written.
pub(super) unsafe fn run(own: Interpreted, call: &MoveCall<'_>) -> Result<()> {
    let [a, b, c] = &[0, 1, 2].map(|position| (call.input)(position.min(own.reads() - 1)));
    let dtypes = [a, b, c].map(|input| input.spec.dtype());
    let widest = dtypes.into_iter().max_by_key(|&dtype| (dtype.is_float(), dtype == DType::U64)).unwrap_or(dtypes[0]);
    let operands = [a, b, c, &call.output];
    // SAFETY: each of these stays within the shapes of the operands.
    unsafe {
        match own {
            Interpreted::Convert => transfer(call.threads, a, &call.output),
            Interpreted::Reinterpret => {
                transfer(call.threads, &Raw { spec: a.spec.with_dtype(call.output.spec.dtype()), ..*a }, &call.output);
            }
            Interpreted::Real(function) => map(operands, |[x, ..]| Some(real(function, x)))?,
            Interpreted::Combine(op) => with_number!(widest, combine(operands, op))?,
            Interpreted::Select => with_number!(widest, select(operands))?,
            Interpreted::Dot => with_number!(widest, dot(operands)),
        }
    }
    Ok(())
}

unsafe fn combine<T: Number>(operands: Operands<'_>, op: Integer) -> Result<()> {
    // SAFETY: the operands are those of `run`.
    unsafe { map(operands, |[a, b, _]| T::combine(op, a, b)) }
}

unsafe fn select<T: Number>(operands: Operands<'_>) -> Result<()> {
    // SAFETY: the operands are those of `run`.
    unsafe { map(operands, |[truth, a, b]: [T; 3]| Some(if truth == T::default() { b } else { a })) }
}

unsafe fn map<T: Number>(operands: Operands<'_>, function: impl Fn([T; 3]) -> Option<T>) -> Result<()> {
    let mut loops = Loops::over(operands[3].spec.shape(), operands, None);
    let ((length, steps), mut chunks) = (loops.pop(), [[T::default(); CHUNK]; 3]);
    for starts in loops.positions(operands.map(|raw| raw.start)) {
        for first in (0..length).step_by(CHUNK) {
            let line = |operand: usize| Line::new(operands[operand], starts[operand], steps[operand]).from(first);
            let count = CHUNK.min(length - first);
            // SAFETY, throughout: the chunk lies within the innermost loop of each operand.
            (0..3).for_each(|input| unsafe { T::load(line(input), &mut chunks[input][..count]) });
            let [own, second, third] = &mut chunks;
            for (a, (&b, &c)) in own[..count].iter_mut().zip(second.iter().zip(&*third)) {
                *a = function([*a, b, c]).ok_or_else(Error::by_zero)?;
            }
            unsafe { T::store(line(3), &chunks[0][..count]) };
        }
    }
    Ok(())
}

unsafe fn dot<T: Number>([a, b, _, output]: Operands<'_>) {
    let [own, other] = [a, b].map(|input| input.spec.shape().last().copied().unwrap_or(1));
    let (length, mut chunks) = (if own == 1 { other } else { own }, [[T::default(); CHUNK]; 2]);
    let add = |sum, (a, b)| T::combine(Integer::Add, sum, T::combine(Integer::Mul, a, b)?);
    for starts in Loops::over(output.spec.shape(), [a, b, output], None).positions([a.start, b.start, output.start]) {
        let mut sum = T::default();
        // SAFETY, throughout: each chunk lies within the last dim of its input, and each position within its tensor.
        for first in (0..length).step_by(CHUNK) {
            let count = CHUNK.min(length - first);
            for ((input, start), chunk) in [a, b].into_iter().zip(starts).zip(&mut chunks) {
                let line = Line::along(input, start, input.spec.shape().len() - 1);
                unsafe { T::load(line.from(first), &mut chunk[..count]) };
            }
            sum = (0..count).map(|at| (chunks[0][at], chunks[1][at])).try_fold(sum, add).unwrap_or_default();
        }
        unsafe { T::store(Line::new(output, starts[2], 0), &[sum]) };
    }
}

fn real(function: Real, x: f64) -> f64 {
    // The standard library links these, but does not offer them.
    unsafe extern "C" {
        safe fn erf(x: f64) -> f64;
        safe fn erfc(x: f64) -> f64;
    }
    match function {
        Real::Neg => -x,
        Real::Sigmoid => x.min(0.0).exp() / (1.0 + (-x.abs()).exp()),
        Real::Erf => erf(x),
        Real::Erfc => erfc(x),
        Real::Abs => x.abs(),
        Real::Sqrt => x.sqrt(),
        Real::Floor => x.floor(),
        Real::Ceil => x.ceil(),
        Real::RoundTiesEven => x.round_ties_even(),
        Real::Exp => x.exp(),
        Real::ExpM1 => x.exp_m1(),
        Real::Ln => x.ln(),
        Real::Ln1p => x.ln_1p(),
        Real::Sin => x.sin(),
        Real::Cos => x.cos(),
        Real::Tan => x.tan(),
        Real::Asin => x.asin(),
        Real::Acos => x.acos(),
        Real::Atan => x.atan(),
        Real::Sinh => x.sinh(),
        Real::Cosh => x.cosh(),
        Real::Tanh => x.tanh(),
        Real::Asinh => x.asinh(),
        Real::Acosh => x.acosh(),
        Real::Atanh => x.atanh(),
    }
}
