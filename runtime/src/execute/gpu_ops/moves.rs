//! The moves on a GPU. They give the bits of the CPU, but for the order in which a long line of floats is summed.

use gearsmith_core::moves::{Indexing, Integer, Rearrangement};
use gearsmith_core::{Alignment, GpuBuiltin, Move};

use super::builtin::Builtin;
use super::mover::{Mover, Moving, Op};
use super::stage::{Room, Stage};
use crate::error::Result;
use crate::execute::{GpuCall, GpuNode, GpuOp, Reporter};
use crate::moves::Number;
use crate::moves::indexed::Picking;
use crate::moves::loops::{Loops, step};
use crate::tensor::Raw;

pub(super) struct MoveOp {
    own: &'static Move,
    sizes: Vec<usize>,
    mover: Mover,
    /// The kernel of a scan or a ranking.
    lines: Option<Builtin>,
    /// The output without gaps: a reshape can then see it in any shape, and a scatter can number its elements.
    dense: Option<Stage>,
    /// Where a scatter has a claim for each of those.
    claims: usize,
    room: Room,
}

impl MoveOp {
    pub fn new(gpu_node: &mut GpuNode<'_>, own: &'static Move, sizes: Vec<usize>) -> Result<Self> {
        let (mut room, output, scatters) = (Room::default(), gpu_node.output(), matches!(own, Move::Scatter(_)));
        let (spec, reshapes) =
            (gpu_node.spec(output), matches!(own, Move::View(Rearrangement::Reshape | Rearrangement::Unsqueeze(_))));
        let dense = (reshapes || scatters).then(|| room.stage(gpu_node, output, spec.without_gaps()));
        let claims = room.take(if scatters { spec.len().saturating_mul(size_of::<u64>()) } else { 0 });
        let lines =
            matches!(own, Move::Scan { .. } | Move::Top { .. }).then(|| Builtin::new(gpu_node, GpuBuiltin::Lines));
        Ok(Self { own, sizes, mover: Mover::new(gpu_node)?, lines: lines.transpose()?, dense, claims, room })
    }

    /// Launches a move over lines. A block takes each long one, unless they are many or `least` threads are too many.
    unsafe fn along(&self, call: &GpuCall<'_>, mut moving: Moving, least: usize) -> Result<()> {
        const MANY: u64 = 1 << 16;
        let (length, ranks) = (moving.numbers[0] as usize, matches!(moving.op, Op::Top));
        let lanes = (length / 4).min(GpuBuiltin::LINE_THREADS) / 32 * 32;
        moving.is_by_blocks = (lanes >= least.max(1) && (ranks || moving.count < MANY)).into();
        let [threads, each] = match moving.is_by_blocks {
            0 => {
                moving.count *= if ranks { length as u64 } else { 1 };
                [Builtin::threads_for(moving.count as usize), GpuBuiltin::THREADS]
            }
            _ => [moving.count.min(MANY) as usize * lanes, lanes],
        };
        moving.threads = threads as u64;
        let lines = self.lines.expect("a move along lines has their kernel");
        // SAFETY: `Moving` is the parameter of this kernel, and has only the call's operands.
        unsafe { lines.launch(&moving, [threads, each], call.stream) }
    }

    unsafe fn rearrange(&self, call: &GpuCall<'_>, view: Rearrangement) -> Result<()> {
        let (from, to) = (call.input(0), call.output());
        // SAFETY: `from` and `to` are the call's operands or views of them, and the stage lies in its scratch.
        match (from.seen(view, &self.sizes, to.spec.shape()), self.dense) {
            (Some(from), _) => unsafe { self.mover.fill(&to, Some(&from), call.stream) },
            (None, Some(stage)) => unsafe {
                let spec = from.spec.without_gaps().with_dtype(to.spec.dtype());
                self.mover.fill(&Raw { spec, ..stage.place(call) }, Some(&from), call.stream)?;
                stage.leave(&self.mover, call)
            },
            (None, None) => unreachable!("only a reshape can fail to be a view"),
        }
    }
}

impl GpuOp for MoveOp {
    fn symbol(&self) -> &'static str {
        self.own.symbol()
    }

    fn scratch(&self) -> usize {
        self.room.0
    }

    fn can_fail(&self) -> bool {
        matches!(self.own, Move::Gather(_) | Move::Scatter(_))
    }

    unsafe fn queue(&self, call: &GpuCall<'_>) -> Result<()> {
        let (output, input) = (call.output(), |position| call.input(position));
        if output.spec.is_empty() {
            return Ok(());
        }
        // SAFETY, throughout: each move covers only the call's operands, which are valid until the stream has run it.
        let launch = |mut moving: Moving| {
            moving.reporter = Reporter::new(call.fault, call.index);
            unsafe { self.mover.launch(moving, call.stream) }
        };
        match *self.own {
            Move::View(view) => unsafe { self.rearrange(call, view) },
            Move::Concat { axis, parts } => {
                let place = |first: usize, part: Raw| {
                    let end = first + part.spec.shape()[axis];
                    launch(Moving::over(Op::Copy, [&output.slice(axis, first..end), &part], None)).map(|()| end)
                };
                let kept = self.sizes.len();
                (kept..parts).map(input).try_fold(kept * input(0).spec.shape()[axis], place).map(drop)
            }
            Move::Gather(indexing) => {
                let (moving, _) = picking(Op::Gather, indexing, [&input(0), &input(1), &output]);
                let mut steps = moving.numbers[3..].iter().step_by(2);
                launch(if steps.all(|step| step % Alignment::BYTES as i64 == 0) { moving.in_packs(2) } else { moving })
            }
            Move::Scatter(indexing) => {
                let stage = self.dense.expect("a scatter has its output without gaps");
                let data = stage.place(call);
                launch(Moving::over(Op::Copy, [&data, &input(0)], None))?;
                // Of the updates that point to one element, the last wins.
                let (mut moving, may_meet) = picking(Op::Scatter, indexing, [&data, &input(1), &input(2)]);
                for op in [Op::Unclaim, Op::Claim].into_iter().filter(|_| may_meet).chain([Op::Scatter]) {
                    moving.claims = if may_meet { call.scratch.wrapping_add(self.claims) } else { moving.claims };
                    moving.op = op;
                    launch(moving)?;
                }
                unsafe { stage.leave(&self.mover, call) }
            }
            Move::Sizes => self.sizes.chunks(2 * Moving::NUMBERS).enumerate().try_for_each(|(index, pairs)| {
                let first = index * Moving::NUMBERS;
                let mut moving = Moving::over(Op::List, [&output.slice(0, first..first + pairs.len() / 2)], None);
                let differences = pairs.chunks(2).map(|pair| pair[0].wrapping_sub(pair[1]) as i64);
                moving.numbers.iter_mut().zip(differences).for_each(|(number, value)| *number = value);
                launch(moving)
            }),
            Move::Require(_) | Move::Size | Move::Enter { .. } | Move::Held { .. } | Move::Again { .. } => Ok(()),
            Move::Pixels { .. } => unreachable!("it has a kernel of its own"),
            Move::Branch | Move::Either => launch(Moving::over(Op::Copy, [&output, &input(self.sizes[0])], None)),
            Move::Accumulate { .. } | Move::Algorithm(_) | Move::Interpreted(_) => {
                unreachable!("it is no work for a GPU")
            }
            // A session on a GPU has one rank.
            Move::Copy | Move::AllReduce => launch(Moving::over(Op::Copy, [&output, &input(0)], None)),
            Move::Count => launch(Moving::over(Op::Count, [&output], None)),
            Move::Scan { axis, op, running } => {
                let first = i64::identity(op, output.spec.dtype());
                let mut moving = lines(Op::Scan, [&output, &input(0)], axis, &[first, running.into()]);
                moving.detail = op as u32;
                // A part of a product could overflow where the whole does not.
                let keeps_order = op == Integer::Mul && input(0).spec.dtype().is_float();
                unsafe { self.along(call, moving, if keeps_order { usize::MAX } else { 1 }) }
            }
            Move::Top { axis, largest, last } => {
                let count = output.spec.shape()[axis];
                let moving = lines(Op::Top, [&output, &input(0)], axis, &[count as i64, largest.into(), last.into()]);
                unsafe { self.along(call, moving, count) }
            }
        }
    }
}

/// Over the lines along an axis. The numbers are their length, the steps along them, and then `more`.
fn lines(op: Op, [to, from]: [&Raw; 2], axis: usize, more: &[i64]) -> Moving {
    let mut moving = Moving::over(op, [to, from], Some(axis));
    let line = [from.spec.shape()[axis] as i64, step(to, axis) as i64, step(from, axis) as i64];
    moving.numbers.iter_mut().zip(line.iter().chain(more)).for_each(|(number, value)| *number = *value);
    moving
}

/// Over the picked elements in their order. Also returns whether two of them could point to the same place.
fn picking(op: Op, indexing: Indexing, [data, indexes, picked]: [&Raw; 3]) -> (Moving, bool) {
    let Picking { indexed, between, dims, .. } = Picking::new(indexing, data, indexes, picked);
    let mut moving = Moving::new(op, [data, indexes, picked], &Loops::new(dims.iter().map(|dim| dim.0)));
    let each = indexed.clone().flat_map(|dim| [data.spec.shape()[dim] as i64, step(data, dim) as i64]);
    let numbers = [indexed.start as i64, between as i64].into_iter().chain(each);
    moving.numbers.iter_mut().zip(numbers).for_each(|(number, value)| *number = value);
    moving.detail = indexed.len() as u32;
    (moving, dims.iter().any(|&((size, _), may_meet)| may_meet && size > 1))
}
