//! `ConvTranspose`, as a convolution for each phase of the stride, whose channels are then spread over the pixels.
//!
//! Each phase meets only the taps that reach it. Zeros in place of the others would waste work, and make NaN of an
//! infinity.

use gearsmith_core::contraction::{Convolution, Padding, Window};
use gearsmith_core::{Contraction, DType, Dim, DimOp};

use super::indexing::surrounded;
use super::windows::{image, like_the_input, sides, window};
use crate::frontend::onnx::node::{Node, Outcome, Outputs};
use crate::ir::builder::{Built, Tensor};
use crate::ir::{Expr, Int};
use crate::source::TensorData;

/// Neighbouring phases along one side, which one convolution computes.
#[derive(Clone, Copy)]
struct Run {
    phases: usize,
    /// The first tap of the first phase. Each further phase begins with the next tap.
    first: usize,
    /// The taps of each phase, which may be none.
    taps: usize,
    /// How many input pixels the first tap lags behind.
    lag: usize,
}

/// The height or the width.
struct Side {
    /// They cover the stride.
    runs: Vec<Run>,
    /// Between the taps of one phase: in the kernel, and in input pixels.
    step: usize,
    dilation: usize,
    /// The lag of the kernel's last tap, which is how much longer than the input each phase is.
    most_lag: usize,
}

impl Side {
    fn new(kernel: usize, stride: usize, dilation: usize) -> Self {
        let step =
            (1..stride.min(kernel)).find(|taps| (taps * dilation).is_multiple_of(stride)).unwrap_or(stride.min(kernel));
        let mut firsts: Vec<usize> = (0..step).collect();
        firsts.sort_by_key(|first| first * dilation % stride);
        let (mut runs, mut covered) = (Vec::<Run>::new(), 0);
        let gap = |phases| (phases > 0).then_some(Run { phases, first: 0, taps: 0, lag: 0 });
        for first in firsts {
            let (phase, lag, taps) =
                (first * dilation % stride, first * dilation / stride, (kernel - first).div_ceil(step));
            runs.extend(gap(phase - covered));
            match runs.last_mut() {
                Some(run) if (run.first + run.phases, run.taps, run.lag) == (first, taps, lag) => run.phases += 1,
                _ => runs.push(Run { phases: 1, first, taps, lag }),
            }
            covered = phase + 1;
        }
        runs.extend(gap(stride - covered));
        Self { runs, step, dilation: (step * dilation / stride).max(1), most_lag: (kernel - 1) * dilation / stride }
    }

    /// Each tap of a run as a run of its own.
    fn each_tap(&self, run: Run) -> impl Iterator<Item = Run> + Clone {
        (0..run.taps).map(move |tap| Run {
            first: run.first + tap * self.step,
            taps: 1,
            lag: run.lag + tap * self.dilation,
            ..run
        })
    }

    /// The padding before and after the input.
    fn pads(&self, run: Run) -> [usize; 2] {
        [run.lag + (run.taps - 1) * self.dilation, self.most_lag - run.lag]
    }
}

struct Phases<'g> {
    x: Tensor<'g>,
    /// `[groups, channels of a group, filters of a group, height, width]`.
    w: Tensor<'g>,
    groups: usize,
    sides: [Side; 2],
}

impl<'g> Phases<'g> {
    /// The shape `[batch, rows, their phases, columns, their phases, filters]`.
    fn shape(&self, runs: [Run; 2]) -> [Expr; 6] {
        let [rows, columns] =
            [0, 1].map(|side| self.x.shape[2 + side].apply(DimOp::Add, &Expr::constant(self.sides[side].most_lag)));
        let ([down, across], filters) = (runs.map(|run| Expr::constant(run.phases)), &self.w.shape[2]);
        [self.x.shape[0].clone(), rows, down, columns, across, filters.apply(DimOp::Mul, &self.w.shape[0])]
    }

    fn all(&self) -> Built<'g> {
        let joined = |parts: Vec<Tensor<'g>>, axis| parts[0].concat(&parts[1..], axis);
        // Even the padding must not meet a weight that may be infinite, so then each tap is padded after its product.
        let is_finite = self.w.is_finite();
        let block = |runs: [Run; 2]| {
            let [rows, columns] = [0, 1].map(|side| self.sides[side].each_tap(runs[side]));
            let taps = rows.flat_map(|row| columns.clone().map(move |column| [row, column]));
            let sum = match is_finite && runs.iter().all(|run| run.taps > 0) {
                true => Some(self.convolved(runs, true)),
                false => taps.map(|tap| self.convolved(tap, false)).reduce(|a, b| a?.plus(b?)),
            };
            sum.unwrap_or_else(|| self.x.number(0.0).cast(self.x.dtype)?.expand(&self.shape(runs)))
        };
        let line = |&row: &Run| {
            joined(self.sides[1].runs.iter().map(|&column| block([row, column])).collect::<Outcome<_>>()?, 4)
        };
        joined(self.sides[0].runs.iter().map(line).collect::<Outcome<_>>()?, 2)
    }

    fn convolved(&self, runs: [Run; 2], pads_first: bool) -> Built<'g> {
        let (mut w, number) = (self.w, Expr::constant);
        for side in [1, 0] {
            let (Run { phases, first, taps, .. }, step) = (runs[side], self.sides[side].step);
            let picks =
                (0..phases).flat_map(|phase| (0..taps).rev().map(move |tap| (first + phase + tap * step) as i64));
            w = w.gather(3 + side, w.graph.constant(TensorData::of_ints(DType::I64, vec![phases, taps], picks)))?;
        }
        // Weights files have the filters in this order.
        let w = w.permute(&[0, 2, 3, 5, 1, 4, 6])?;
        let w = w.with_dims(0..4, &[Expr::product(&w.shape[..4])])?;
        let [down, across] = [0, 1].map(|side| self.sides[side].pads(runs[side]));
        let window = Window {
            strides: [1; 2],
            dilations: [0, 1].map(|side| if runs[side].taps > 1 { self.sides[side].dilation } else { 1 }),
            padding: Padding::Explicit(if pads_first { [down[0], across[0], down[1], across[1]] } else { [0; 4] }),
            ceil_mode: false,
            channels_last: false,
        };
        let own = Convolution { window, groups: self.groups, kernel: None, direct: false };
        let mut y = self.x.contract(Contraction::Convolution(own), &[Some(w)])?;
        for (axis, pads) in [(2, down), (3, across)].into_iter().filter(|_| !pads_first) {
            y = surrounded(y, axis, pads.map(number).each_ref(), y.number(0.0))?;
        }
        let [_, _, down, _, across, filters] = self.shape(runs);
        y.with_dims(1..2, &[filters, down, across])?.permute(&[0, 4, 2, 5, 3, 1])
    }
}

pub(super) fn convolution<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    /// Each may become a convolution.
    const MOST_TAPS: usize = 4096;
    let (x, w, groups) = (image(node, 0)?, image(node, 1)?, node.count("group", 1)?);
    let (given, zero) = (window(node, false)?, Expr::default());
    node.ignore(&["kernel_shape"]);
    let [channels, each, height, width] = w.fixed_shape().ok_or("its weights must have fixed dims")?[..] else {
        unreachable!("it is an image")
    };
    let (kernel, strides, number) = ([height, width], given.strides, Expr::constant);
    if !(1..=MOST_TAPS).contains(&height.saturating_mul(width)) {
        return Err(format!("its window is {height} by {width}, but must have 1 to {MOST_TAPS} taps"));
    }
    let w = w.reshape(&[groups, channels / groups, each, height, width].map(number))?;
    let both = [0, 1].map(|side| Side::new(kernel[side], strides[side], given.dilations[side]));
    let y = Phases { x, w, groups, sides: both }.all()?;
    let mut y = y.with_dims(1..5, &[&y.shape[1..3], &y.shape[3..5]].map(Expr::product))?.permute(&[0, 3, 1, 2])?;

    let (extra, wanted) =
        (sides::<2>(node, "output_padding", 0)?.unwrap_or_default(), sides::<2>(node, "output_shape", 1)?);
    for side in 0..2 {
        let (axis, int, ranges) = (2 + side, |size: usize| Int::from(size as i64), &node.graph.ranges);
        let spread = Int::from(&x.shape[axis]).times(&int(strides[side]));
        let whole = spread.minus(&int(strides[side])).plus(&int(given.span(side, kernel[side]) + extra[side]));
        let (first, length) = match (given.padding, wanted) {
            (Padding::Explicit(pads), None) => (number(pads[side]), whole.minus(&int(pads[side] + pads[side + 2]))),
            (padding, _) => {
                let length = wanted.map_or(spread, |wanted| int(wanted[side]));
                let excess = whole
                    .minus(&length)
                    .extreme(DimOp::Max, &int(0), ranges)
                    .plus(&int((padding != Padding::SameUpper).into()));
                (excess.over(&number(2)).size(), length)
            }
        };
        let lacking = length.plus(&(&first).into()).minus(&(&y.shape[axis]).into()).size();
        y = surrounded(y, axis, [&zero, &lacking], y.number(0.0))?.slice(
            axis,
            &first,
            &node.graph.size(&length)?,
            1,
        )?;
    }
    like_the_input(node, node.optional(2).map_or(Ok(y), |_| y.plus(node.ranked(2, 1..=1)?.unsqueeze(1, 2)?))?)
}
