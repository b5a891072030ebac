//! How each tensor of a model is stored, under `precision_mode` and its lists.

use std::collections::{HashMap, HashSet};

use gearsmith_core::moves::{Interpreted, Rearrangement};
use gearsmith_core::{Contraction, DType, Move, Role};

use crate::ir::Op;
use crate::ir::builder::Tensor;
use crate::options::Options;

/// The dtype in memory of each tensor, by id. `order` has each tensor after its inputs.
pub(super) fn storage(order: &[Tensor<'_>], options: &Options) -> HashMap<usize, DType> {
    let (mode, mut stored) = (options.weight_dtype(), HashMap::<usize, DType>::new());
    let has_halves = order.iter().map(|x| x.dtype).chain(mode).any(|dtype| dtype.size() == 2);
    let wide = if has_halves { must_stay_wide(order) } else { HashSet::new() };
    let mut for_readers = HashMap::new();
    for (reader, (position, input)) in
        order.iter().flat_map(|&reader| reader.inputs.iter().enumerate().map(move |read| (reader, read)))
    {
        let is_table = match reader.op {
            Op::Contract(Contraction::Product(_) | Contraction::Convolution(_)) => position == Contraction::PACKED,
            Op::Move(Move::Gather(_), _) => position == 0,
            _ => false,
        };
        let lowered = || options.lowered(&reader.labels, &reader.op.name());
        // A constant is lowered if it is some reader's table, and all such readers allow that. A view of an input is
        // lowered if only convolutions read it, which would else be in `f32`.
        let wanted = match input.view() {
            Some((_, inner)) if matches!(inner.op, Op::Input(_)) => {
                let convolves = matches!(reader.op, Op::Contract(Contraction::Convolution(_))) && position == 0;
                Some(lowered()[1].filter(|_| convolves))
            }
            _ => (is_table && input.data().is_some()).then(|| lowered()[0]),
        };
        if let Some(wanted) = wanted {
            for_readers
                .entry(input.id)
                .and_modify(|dtype: &mut Option<DType>| *dtype = dtype.and(wanted))
                .or_insert(wanted);
        }
    }
    for &x in order {
        let lowered = || match &x.op {
            Op::Constant(_) => for_readers.get(&x.id).copied().flatten().filter(|&dtype| fits(x, dtype)),
            op => options.lowered(&x.labels, &op.name())[1].filter(|_| !wide.contains(&x.id)),
        };
        let dtype = match (&x.op, x.view()) {
            _ if !x.dtype.is_float() || !x.dtype.has_kernels() || matches!(x.op, Op::Input(_)) => x.dtype,
            // What reads these takes their bytes.
            (Op::Move(Move::Copy | Move::Held { .. } | Move::Interpreted(Interpreted::Reinterpret), _), _) => x.dtype,
            _ if mode == Some(DType::F32) || x.op.tile().is_some() => DType::F32,
            (Op::Constant(_), _) | (_, Some((Rearrangement::Cast, _))) => lowered().unwrap_or(x.dtype),
            _ if wide.contains(&x.id) => DType::F32,
            (_, Some((_, inner))) => {
                for_readers.get(&x.id).copied().flatten().filter(|_| x.dtype == DType::F32).unwrap_or(stored[&inner.id])
            }
            _ => lowered().unwrap_or(x.dtype),
        };
        stored.insert(x.id, dtype);
    }
    stored
}

fn fits(constant: Tensor<'_>, dtype: DType) -> bool {
    dtype != DType::F16 || constant.is_within(|value| value.abs() <= 65504.0 || !value.is_finite())
}

/// Masks, statistics and what they are made from, and whatever only follows from integers and shapes.
fn must_stay_wide(order: &[Tensor<'_>]) -> HashSet<usize> {
    let (mut activations, mut large, mut wide) = (HashSet::new(), HashSet::new(), HashSet::new());
    for &x in order {
        let has = |set: &HashSet<usize>| x.inputs.iter().any(|input| set.contains(&input.id));
        let (is_statistic, is_tile) = (x.op.output_role(0) == Role::PerRow, x.op.tile().is_some());
        let is_bounded = matches!(x.op, Op::Kernel(_) | Op::Contract(_)) && !x.op.is_plain_map();
        let is_source = match &x.op {
            Op::Input(_) | Op::Contract(_) => true,
            Op::Move(Move::Gather(_), _) => x.inputs[0].data().is_some(),
            _ => false,
        };
        if x.dtype.is_float() && (is_source || has(&activations)) {
            activations.insert(x.id);
        }
        if is_statistic || (x.data().is_some() && !fits(x, DType::F16)) || (has(&large) && !is_bounded) {
            large.insert(x.id);
        }
        if large.contains(&x.id) || !activations.contains(&x.id) || is_tile {
            wide.insert(x.id);
        }
        let mask = x.inputs.get(3).filter(|_| matches!(x.op, Op::Contract(Contraction::Attention(_))));
        wide.extend(x.inputs.iter().filter(|_| is_statistic || is_tile).chain(mask).map(|input| input.id));
    }
    wide
}
