//! Gives a node of a variant its kernels and its tiling on a GPU.

use gearsmith_core::contraction::Attention;
use gearsmith_core::{
    Alignment, Contraction, DType, Dim, Geometry, GpuBuiltin, GpuFusion, GpuSchedule, GpuTiling, Move, Role, TilingKey,
};

use super::cut::Cut;
use super::passes::{Keep, Passes};
use super::steps::{Case, Known, Steps};
use super::{CudaKernel, Step};
use crate::Backend;
use crate::ir::dag::{self, Binary, Id};
use crate::ir::{Choice, Node, Op, ValueId};

impl Steps<'_> {
    /// For a node that is no formula. Also returns the last digit of the key.
    pub fn gpu_step(&mut self, index: usize, case: &Case<'_>) -> (Step, u8) {
        let node = &self.entry.graph.nodes[index];
        self.pool.builtins.insert((GpuBuiltin::Move, None));
        let runner = match &node.op {
            _ if node.op.tile().is_some() => {
                return (Step::OnHost { kernel: self.tile_kernel(node, case) }, TilingKey::TILE_PATH);
            }
            Op::Input(_) | Op::Constant(_) | Op::Known(_) | Op::Map(_) | Op::Kernel(_) => {
                unreachable!("it is a formula")
            }
            Op::Move(own, _) => {
                let builtin = match own {
                    Move::Scan { .. } | Move::Top { .. } => GpuBuiltin::Lines,
                    Move::Pixels { .. } => GpuBuiltin::Pixels,
                    _ => GpuBuiltin::Move,
                };
                self.pool.builtins.insert((builtin, None));
                own.symbol()
            }
            Op::Contract(Contraction::Product(_)) => "cuBLASLt",
            Op::Contract(Contraction::Convolution(_)) => "cuDNN",
            Op::Contract(Contraction::Pooling(_)) => {
                self.pool.builtins.insert((GpuBuiltin::Pooling, None));
                "pooling"
            }
            Op::Contract(Contraction::Attention(attention)) => self.attention(node, attention, case),
        };
        let fusion = self.score(node).map(GpuFusion::Score).or_else(|| self.fusion(index, case));
        (Step::OnGpu(runner, fusion.unwrap_or(GpuFusion::None)), TilingKey::CONTRACTION_PATH)
    }

    fn fusion(&self, index: usize, case: &Case<'_>) -> Option<GpuFusion> {
        let (node, later) = self.entry.graph.nodes[index..].split_first()?;
        let has_library = matches!(node.op, Op::Contract(Contraction::Product(_) | Contraction::Convolution(_)));
        if node.epilogue == 0 || !has_library {
            let joined = later.iter().take_while(|it| it.is_joined && it.epilogue == 0).count();
            return (has_library && joined > 0 && !node.is_joined).then_some(GpuFusion::Products(joined));
        }
        let cut = self.formulas[case.choice][index + 1].as_ref()?;
        let (&[result], dag) = (&cut.formula.results[..], &cut.formula.dag) else { return None };
        let is_zero = |id: Id| dag.value_of(id).is_some_and(|value| value.to_bits() == 0);
        // cuBLASLt does not say that its ReLU keeps a NaN.
        let has_relu = matches!(node.op, Op::Contract(Contraction::Convolution(_)));
        let (sum, relu) = match dag.nodes[result].op {
            dag::Op::Binary(Binary::Maximum, [x, zero] | [zero, x]) if has_relu && is_zero(zero) => (x, true),
            _ => (result, false),
        };
        let whole = |id: Id| match dag.nodes[id].op {
            dag::Op::Element { input, .. } if cut.formula.operands[input].dtype.is_none_or(DType::is_float) => {
                Some(cut.wires[input]).filter(|it| it.role == Role::Row).map(|it| it.value)
            }
            _ => None,
        };
        let addend = match dag.nodes[sum].op {
            dag::Op::Binary(Binary::Add, [own, other] | [other, own]) if whole(own) == Some(node.outputs[0]) => {
                let other = whole(other).filter(|&other| other != node.outputs[0])?;
                Some(later[0].inputs.iter().position(|&input| input == other)?)
            }
            _ if whole(sum) == Some(node.outputs[0]) => None,
            _ => return None,
        };
        Some(GpuFusion::Epilogue { addend, relu })
    }

    /// Adds each built-in kernel that the node's head sizes may call for.
    fn attention(&mut self, node: &Node, attention: &Attention, case: &Case<'_>) -> &'static str {
        let inputs = [0, 1, 2].map(|position| node.inputs[position]);
        let is_present = |&&value: &&ValueId| self.entry.choice(case.choice, Choice::Present(value)) != Some(false);
        let dtype = |&value: &ValueId| self.entry.graph.values[value].dtype_on(Backend::Cuda).unwrap_or(case.dtype);
        let dtypes: Vec<_> = node.inputs.iter().filter(is_present).map(dtype).collect();
        let shapes: Option<Vec<&[_]>> = inputs.iter().map(|&value| case.inferred.shapes[value].as_deref()).collect();
        let heads = shapes.map(|shapes| attention.heads(&shapes));
        let sizes = match heads.and_then(|heads| heads.key_size.known().zip(heads.value_size.known())) {
            Some(sizes) => vec![sizes.into()],
            None => GpuBuiltin::HEAD_SIZES.map(|size| [size; 2]).into(),
        };
        let builtins: Vec<_> = sizes.into_iter().map(|sizes| GpuBuiltin::attention(&dtypes, sizes)).collect();
        let (score, all) = (self.score(node), builtins.iter().chain([&GpuBuiltin::Attention]));
        self.pool.builtins.extend(all.map(|&builtin| (builtin, score)).chain([(GpuBuiltin::AttentionMerge, None)]));
        if builtins[0] == GpuBuiltin::Attention { "attention" } else { "attention, on tensor cores" }
    }

    /// Also returns the last digit of the key.
    pub fn cuda_step(&mut self, cut: &Cut, case: &Case<'_>, wiring: usize, known: Known) -> (Step, u8) {
        let profile = self.pool.wirings[wiring].item.profile;
        let exactly = |geometry: &Geometry| {
            let schedule = GpuSchedule::choose(&profile, geometry);
            (schedule, schedule.pack(&profile, geometry))
        };
        let (schedules, most, tiling, is_exact) = match known {
            Known::Exactly(geometry) => {
                let only = exactly(&geometry);
                (vec![only], geometry, Some(GpuTiling::new(only.0, &profile, &geometry)), true)
            }
            // Only the rows' length and layout decide, so a gear that leaves their number open has one kernel too.
            Known::Within { bounds, .. } if profile.reduces && bounds.has_one_row_shape() => {
                (vec![exactly(&bounds.most)], bounds.most, None, true)
            }
            Known::Within { bounds, .. } => (GpuSchedule::reachable(&profile, &bounds), bounds.most, None, false),
        };

        let (path, name) = (tiling.map_or(0, |tiling| tiling.path(schedules[0].0)), self.tiling_name(case));
        let tiling = tiling.map(|tiling| self.pool.cuda_tilings.share(tiling, || (name, tiling)));
        // The compiler keeps an intermediate wherever a row is in registers, as it sees the passes unrolled.
        let passes = || (cut.name.clone(), (cut.formula.clone(), Passes::new(&cut.formula, Keep::Nowhere)));
        let formula = self.pool.cuda_formulas.share(cut.formula.identity(), passes);
        let (dtype, narrow) = (cut.formula.is_generic().then_some(case.dtype), GpuTiling::is_narrow(&most));

        let kernels = schedules.into_iter().map(|(schedule, pack)| {
            let tight = is_exact && schedule.has_whole_warps();
            let aligned = CudaKernel { formula, dtype, schedule, pack, tight, aligned: pack > 1, narrow };
            let kernel = if case.alignment == Alignment::Aligned { aligned } else { unaligned(aligned) };
            let name = || (format!("{}_{}_{}_{}", self.goal.name, cut.name, case.dtype, traits(&kernel)), kernel);
            self.pool.cuda_kernels.share(kernel, name)
        });
        (Step::Cuda { wiring, kernels: kernels.collect(), tiling }, path)
    }
}

fn unaligned(kernel: CudaKernel) -> CudaKernel {
    match kernel.schedule {
        _ if kernel.pack == 1 => kernel,
        // Neighbouring threads had better take neighbouring elements, where that reorders no sum.
        GpuSchedule::Map(_) => CudaKernel { pack: 1, aligned: false, ..kernel },
        // This holds nothing in registers, so one kernel serves all widths.
        schedule => CudaKernel { schedule: schedule.widest(), tight: false, aligned: false, ..kernel },
    }
}

/// The end of a kernel's symbol.
fn traits(&CudaKernel { schedule, pack, tight, aligned, narrow, .. }: &CudaKernel) -> String {
    let access = match (aligned, pack) {
        (true, _) => "aligned",
        (false, 1) => "single",
        (false, _) => "unaligned",
    };
    format!("{schedule}{}_{access}_{}", if tight { "_tight" } else { "" }, if narrow { "i32" } else { "i64" })
}
