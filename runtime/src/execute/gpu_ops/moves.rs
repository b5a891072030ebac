//! The moves on a GPU. They give what those of the CPU give, bit for bit.

use gearsmith_core::Move;
use gearsmith_core::moves::{Indexing, Rearrangement};

use super::mover::{Mover, Moving, Op};
use super::stage::{Room, Stage};
use crate::error::Result;
use crate::execute::{GpuCall, GpuNode, GpuOp, Reporter};
use crate::moves::along::identity;
use crate::moves::indexed::Picking;
use crate::moves::loops::{Loops, step};
use crate::tensor::Raw;

pub(super) struct MoveOp {
    own: &'static Move,
    sizes: Vec<usize>,
    mover: Mover,
    /// The output of a reshape, which can be seen in any shape where it is contiguous.
    reshaped: Option<Stage>,
    room: Room,
}

impl MoveOp {
    pub fn new(gpu_node: &mut GpuNode<'_>, own: &'static Move, sizes: Vec<usize>) -> Result<Self> {
        let (mut room, output) = (Room::default(), gpu_node.output());
        let reshapes = matches!(own, Move::View(Rearrangement::Reshape | Rearrangement::Unsqueeze(_)));
        let reshaped = reshapes.then(|| room.stage(gpu_node, output, gpu_node.spec(output).without_gaps()));
        Ok(Self { own, sizes, mover: Mover::new(gpu_node)?, reshaped, room })
    }

    unsafe fn rearrange(&self, call: &GpuCall<'_>, view: Rearrangement) -> Result<()> {
        let (from, to) = (call.input(0), call.output());
        // SAFETY: `from` and `to` are the call's operands or views of them, and the stage lies in its scratch.
        match (from.seen(view, &self.sizes, to.spec.shape()), self.reshaped) {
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
                (0..parts).map(input).try_fold(0, place).map(drop)
            }
            Move::Gather(indexing) => launch(picking(Op::Gather, indexing, [&input(0), &input(1), &output])),
            Move::Scatter(indexing) => {
                launch(Moving::over(Op::Copy, [&output, &input(0)], None))?;
                launch(picking(Op::Scatter, indexing, [&output, &input(1), &input(2)]))
            }
            Move::Sizes => self.sizes.chunks(2 * Moving::NUMBERS).enumerate().try_for_each(|(index, pairs)| {
                let first = index * Moving::NUMBERS;
                let mut moving = Moving::over(Op::List, [&output.slice(0, first..first + pairs.len() / 2)], None);
                let differences = pairs.chunks(2).map(|pair| pair[0].wrapping_sub(pair[1]) as i64);
                moving.numbers.iter_mut().zip(differences).for_each(|(number, value)| *number = value);
                launch(moving)
            }),
            Move::Require(_) => Ok(()),
            Move::Count => launch(Moving::over(Op::Count, [&output], None)),
            Move::Scan { axis, op, running } => {
                let first = identity(op, output.spec.dtype());
                let mut moving = along(Op::Scan, [&output, &input(0)], axis, &[first, running.into()]);
                moving.detail = op as u32;
                launch(moving)
            }
            Move::Top { axis, largest, last } => {
                let (from, count) = (input(0), output.spec.shape()[axis] as i64);
                let mut moving = along(Op::Top, [&output, &from], axis, &[count, largest.into(), last.into()]);
                moving.counts[0] *= from.spec.shape()[axis] as u64;
                launch(moving)
            }
        }
    }
}

/// Over the lines along an axis. The numbers are their length, the steps along them, and then `more`.
fn along(op: Op, [to, from]: [&Raw; 2], axis: usize, more: &[i64]) -> Moving {
    let mut moving = Moving::over(op, [to, from], Some(axis));
    let line = [from.spec.shape()[axis] as i64, step(to, axis) as i64, step(from, axis) as i64];
    moving.numbers.iter_mut().zip(line.iter().chain(more)).for_each(|(number, value)| *number = *value);
    moving
}

/// In a scatter, one thread has all the updates that could meet, so that the last wins.
fn picking(op: Op, indexing: Indexing, [data, indexes, picked]: [&Raw; 3]) -> Moving {
    let Picking { indexed, between, dims, .. } = Picking::new(indexing, data, indexes, picked);
    let loops = |are_own: bool| {
        let is_own = |may_meet: bool| may_meet && matches!(op, Op::Scatter);
        Loops::new(dims.iter().filter(|dim| is_own(dim.1) == are_own).map(|dim| dim.0))
    };
    let mut moving = Moving::new(op, [data, indexes, picked], &loops(false), &loops(true));
    let each = indexed.clone().flat_map(|dim| [data.spec.shape()[dim] as i64, step(data, dim) as i64]);
    let numbers = [indexed.start as i64, between as i64].into_iter().chain(each);
    moving.numbers.iter_mut().zip(numbers).for_each(|(number, value)| *number = value);
    moving.detail = indexed.len() as u32;
    moving
}
