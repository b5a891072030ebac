//! Gives each node of a variant its kernels and its tiling.

use std::collections::HashMap;
use std::rc::Rc;

use gearsmith_core::{
    Alignment, Bounds, DType, Geometry, Hardware, Profile, Schedule, Space, Tiling, TilingKey, Tuning,
};

use super::cut::{Cut, cut};
use super::formula::Access;
use super::passes::{Keep, Passes};
use super::pool::{Constants, Kernel, Pool, Tiler, Wiring};
use super::{Goal, Step, Tuned, Variant, bounds};
use crate::Backend;
use crate::bank::Key;
use crate::diagnostics::Diagnostics;
use crate::ir::operator::{AttributeKind, Form};
use crate::ir::{Choice, Entry, Expr, Inferred, Node, Op, Range, Setting, ValueId, dag};
use crate::options::Specialize;

/// One variant of an entry.
pub(super) struct Case<'a> {
    pub backend: Backend,
    pub gear: Option<usize>,
    pub dtype: DType,
    pub choice: usize,
    pub alignment: Alignment,
    pub inferred: &'a Inferred,
    pub ranges: &'a [Range],
}

pub(super) struct Steps<'a> {
    pub entry: &'a Entry,
    pub goal: &'a Goal<'a>,
    pub pool: &'a mut Pool,
    pub hardware: Hardware,
    /// By choice, then node. Only a node in the row form has one.
    pub formulas: Vec<Vec<Option<Rc<Cut>>>>,
    /// The kernel for a node, choice, dtype, schedule and constants.
    kernels: HashMap<(usize, usize, DType, Schedule, Constants), usize>,
    /// What the bank knows the entry's code by, for a choice and a dtype; and what it says of the current variant.
    pub contents: HashMap<(usize, DType), Key>,
    pub tuned: Option<Tuned>,
}

/// What a variant knows of a node's geometry.
pub(super) enum Known {
    Exactly(Geometry),
    /// `is_geared` if the gear bounds every dim that the schedule depends on.
    Within {
        bounds: Bounds,
        is_geared: bool,
    },
}

impl<'a> Steps<'a> {
    /// `open` has the shapes of the fallback for each choice. What may broadcast there is taken to in every gear, so
    /// that gears share kernels.
    pub fn new(
        entry: &'a Entry,
        pool: &'a mut Pool,
        goal: &'a Goal<'a>,
        backend: Backend,
        open: &[Inferred],
    ) -> Result<Self, Diagnostics> {
        let nodes = |(choice, open)| {
            (0..entry.graph.nodes.len()).map(|node| cut(entry, node, (backend, choice), open)).collect()
        };
        let formulas = open.iter().enumerate().map(nodes).collect::<Result<_, _>>()?;
        let hardware = entry.hardware();
        Ok(Self {
            entry,
            goal,
            pool,
            hardware,
            formulas,
            kernels: HashMap::new(),
            contents: HashMap::new(),
            tuned: None,
        })
    }

    /// The first node gives the key its last two digits.
    pub fn variant(&mut self, case: &Case<'_>) -> Variant {
        self.begin_tuning(case);
        let (nodes, in_epilogue) = (&self.entry.graph.nodes, self.entry.graph.in_epilogue());
        let step = |node: usize| match (self.formulas[case.choice][node].clone(), nodes[node].op.contraction()) {
            (Some(cut), _) => self.formula_step(node, &cut, case, in_epilogue[node] && case.backend == Backend::Cpu),
            (None, _) if case.backend == Backend::Cuda => self.gpu_step(node, case),
            (_, Some(contraction)) => (self.contraction_step(node, &contraction, case), TilingKey::CONTRACTION_PATH),
            (None, None) if matches!(nodes[node].op, Op::Move(..)) => (Step::Move, TilingKey::CONTRACTION_PATH),
            (None, None) => (Step::Tile { kernel: self.tile_kernel(&nodes[node], case) }, TilingKey::TILE_PATH),
        };
        let (steps, paths): (Vec<Step>, Vec<u8>) = (0..nodes.len()).map(step).unzip();
        let Case { backend, gear, dtype, choice, alignment, .. } = *case;

        // The choices that the first node does not see follow its own, so that keys stay apart.
        let own =
            Vec::from_iter(nodes[0].op.kernel().iter().flat_map(|first| first.settings_of(AttributeKind::is_choice)));
        let is_seen = |choice: &&Choice| matches!(**choice, Choice::Argument(index) if own.iter().any(|it| it.1 == Setting::Argument(index)));
        let (passed, own) = (self.entry.choices().iter().take_while(is_seen).count(), own.len());
        let digit =
            self.formulas[choice][0].as_ref().map_or(0, |cut| cut.statics.choices) + ((choice >> passed) << own);
        let key = TilingKey::new(gear, alignment, dtype, digit, paths[0]);
        Variant { backend, key, gear, dtype, choice, steps, tuned: self.end_tuning(case) }
    }

    /// Also returns the last digit of the key.
    fn formula_step(&mut self, index: usize, cut: &Cut, case: &Case<'_>, is_fused: bool) -> (Step, u8) {
        let profile = self.profile(&self.entry.graph.nodes[index], cut, case.dtype);
        let wiring = Wiring { wires: cut.wires.clone(), folds: cut.local.folds(&cut.formula), profile };
        let wiring = self.pool.wirings.share(wiring.clone(), || (format!("{}_{}", cut.name, case.dtype), wiring));
        if is_fused {
            return (
                Step::Open { wiring, kernels: vec![self.kernel(index, cut, case, Schedule::Rows, Constants::Open)] },
                0,
            );
        }
        let known = self.known(index, cut, case, profile.reduces);
        match case.backend {
            Backend::Cpu => self.cpu_step(index, cut, case, wiring, known),
            Backend::Cuda => self.cuda_step(cut, case, wiring, known),
        }
    }

    fn known(&self, index: usize, cut: &Cut, case: &Case<'_>, reduces: bool) -> Known {
        let Some(frame) = &case.inferred.frames[index] else {
            let axes = self.entry.graph.nodes[index].op.kernel().and_then(|kernel| kernel.axes());
            let axis_is_last = !matches!(axes, Some((_, AttributeKind::Axis, at)) if at.int() != Some(-1));
            return Known::Within { bounds: bounds::unknown(&cut.wires, reduces, axis_is_last), is_geared: false };
        };
        bounds::exact(frame, &cut.wires, case.inferred, reduces).map(Known::Exactly).unwrap_or_else(|| {
            let (bounds, row) = bounds::between(frame, &cut.wires, case.inferred, reduces, case.ranges);
            let is_open = row.iter().any(|dim| dim.mentions(|symbol| !self.entry.geared.contains(&symbol)));
            Known::Within { bounds, is_geared: case.gear.is_some() && !is_open }
        })
    }

    pub fn tiling_name(&self, case: &Case<'_>) -> String {
        format!("{}_gear{}", self.entry.name.value, case.gear.map_or(0, |gear| gear + 1))
    }

    fn cpu_step(&mut self, index: usize, cut: &Cut, case: &Case<'_>, wiring: usize, known: Known) -> (Step, u8) {
        let (profile, hardware) = (self.pool.wirings[wiring].item.profile, self.hardware);
        match known {
            Known::Exactly(geometry) => self.exact_step(index, cut, case, wiring, geometry),
            Known::Within { bounds, is_geared } => {
                let pinned = Schedule::for_range(&profile, &bounds, case.alignment, &hardware).filter(|_| is_geared);
                let path = pinned.as_ref().map_or(0, |schedules| schedules[0].path(&profile, &bounds.most, &hardware));
                let schedules =
                    pinned.unwrap_or_else(|| Schedule::reachable(&profile, &bounds, case.alignment, &hardware));
                // Rows of a known length gain as much from it whatever their number. A map's rows depend on that too.
                let most = Some(bounds.most).filter(|most| profile.reduces && most.axis == bounds.least.axis);
                let kernel = |schedule| self.kernel(index, cut, case, schedule, self.constants(wiring, schedule, most));
                (Step::Open { wiring, kernels: schedules.into_iter().map(kernel).collect() }, path)
            }
        }
    }

    fn exact_step(
        &mut self,
        index: usize,
        cut: &Cut,
        case: &Case<'_>,
        wiring: usize,
        geometry: Geometry,
    ) -> (Step, u8) {
        let (profile, hardware) = (self.pool.wirings[wiring].item.profile, self.hardware);
        let Geometry { outer, axis, inner, segment } = geometry;
        let problem = || {
            let segments = if segment == axis { String::new() } else { format!(" in segments of {segment}") };
            (format!("[{outer}, {axis}, {inner}]{segments}"), Space::of_formula(&profile, &geometry, &hardware))
        };
        let (schedule, tiling) = match self.tuning(index, case, problem) {
            Some((space, _)) if self.goal.is_searching => {
                let schedule = |start| if let Tuning::Formula(schedule, _) = start { Some(schedule) } else { None };
                let kernel = |it| self.kernel(index, cut, case, it, self.constants(wiring, it, Some(geometry)));
                return (Step::Open { wiring, kernels: space.starts().filter_map(schedule).map(kernel).collect() }, 0);
            }
            Some((_, Tuning::Formula(schedule, tiling))) => (schedule, tiling),
            _ => {
                let schedule = Schedule::choose(&profile, &geometry, case.alignment, &hardware);
                (schedule, Tiling::new(schedule, &profile, &geometry, &hardware))
            }
        };
        let name = self.tiling_name(case);
        let tiling = self.pool.tilings.share((name.clone(), tiling), || (name, tiling));
        let constants = match self.entry.options.specialize() {
            Specialize::Always => Constants::Exact(tiling, case.alignment),
            Specialize::Auto | Specialize::Never => self.constants(wiring, schedule, Some(geometry)),
        };
        let kernel = self.kernel(index, cut, case, schedule, constants);
        (Step::Exact { wiring, kernel, tiling }, schedule.path(&profile, &geometry, &hardware))
    }

    /// The constants worth compiling a kernel for. `rows` is `None` unless their length is known.
    fn constants(&self, wiring: usize, schedule: Schedule, rows: Option<Geometry>) -> Constants {
        let pays = |rows: &Geometry| schedule.gains_from_length(&self.pool.wirings[wiring].item.profile, rows);
        let rows = rows.filter(pays).filter(|_| self.entry.options.specialize() != Specialize::Never);
        rows.map_or(Constants::Open, |rows| Constants::Width(rows.axis))
    }

    fn profile(&self, node: &Node, cut: &Cut, dtype: DType) -> Profile {
        // An input that may be broadcast is taken to be, unless it is the first.
        let moves = |&(index, operand): &(usize, &super::formula::Operand)| {
            !operand.per_row
                && !matches!(operand.access, Access::Gathered | Access::Summed)
                && (index == 0 || operand.access != Access::Broadcast)
        };
        let moved = cut.formula.operands.iter().enumerate().filter(moves).map(|(_, operand)| operand);
        let elementwise = || cut.formula.operands.iter().filter(|operand| !operand.per_row);
        let floats = elementwise().map(|operand| operand.dtype.unwrap_or(dtype)).filter(|dtype| dtype.is_float());
        let smallest = floats.map(DType::size).min();
        Profile {
            inputs: elementwise().filter(|operand| !operand.access.is_store()).count(),
            pack: Alignment::BYTES / smallest.unwrap_or(4),
            reduces: node.op.reduces(),
            kept: cut.local.kept.len(),
            cost: cut.local.cost(&cut.formula),
            traffic: moved.map(|operand| operand.dtype.unwrap_or(dtype).size()).sum(),
            deterministic: self.entry.options.deterministic(),
            only_rows: cut.formula.needs_span(),
            scans: cut.formula.nodes(|op| matches!(op, dag::Op::Scan(..))).count() > 0,
            has_index: cut.formula.nodes(|op| *op == dag::Op::Index).count() > 0,
        }
    }

    fn kernel(&mut self, node: usize, cut: &Cut, case: &Case<'_>, schedule: Schedule, constants: Constants) -> usize {
        let pool = &mut *self.pool;
        *self.kernels.entry((node, case.choice, case.dtype, schedule, constants)).or_insert_with(|| {
            let is_f32 = |&(operand, _): &(usize, _)| {
                let own = cut.formula.operands[operand];
                own.access == Access::Store && own.dtype.unwrap_or(case.dtype) == DType::F32
            };
            let passes = match cut.formula.stores(false).find(is_f32) {
                _ if schedule.keeps_locally() && !cut.formula.needs_span() => cut.local.clone(),
                Some((output, _)) => Passes::new(&cut.formula, Keep::InOutput(output)),
                None => Passes::new(&cut.formula, Keep::Nowhere),
            };
            let suffix = match passes.keep {
                Keep::InOutput(_) => "_keep_in_output",
                Keep::Nowhere if cut.local.keep != Keep::Nowhere => "_recompute",
                Keep::Nowhere | Keep::Locally => "",
            };
            let key = (cut.formula.identity(), passes.clone());
            let formula = pool.formulas.share(key, || (format!("{}{suffix}", cut.name), (cut.formula.clone(), passes)));
            let dtype = cut.formula.is_generic().then_some(case.dtype);
            let instance = match constants {
                Constants::Open => String::new(),
                Constants::Width(axis) => format!("_w{axis}"),
                Constants::Exact(tiling, alignment) => format!("_{}_{alignment}", pool.tilings[tiling].name),
            };
            let kernel = Kernel::Formula { formula, dtype, schedule, constants };
            pool.kernels.share(kernel, || (format!("{}_{}_{schedule}{instance}", cut.name, case.dtype), kernel))
        })
    }

    pub fn tile_kernel(&mut self, node: &Node, case: &Case<'_>) -> usize {
        let (own, pool) = (node.op.kernel().expect("it is in the tile form"), &mut *self.pool);
        let (operator, name) = (&own.operator, &own.operator.name.value);
        let function = pool.tile_functions.share(Rc::as_ptr(operator), || (name.clone(), operator.clone()));
        let shape = |&value: &ValueId| Expr::all_known(case.inferred.shapes[value].as_ref()?);
        let is_present = |value: &ValueId| self.entry.choice(case.choice, Choice::Present(*value)) != Some(false);
        let inputs = own.spread_inputs(&node.inputs).into_iter().map(|value| value.filter(is_present));
        let values = inputs.chain(node.outputs.iter().copied().map(Some));
        let shapes: Option<Vec<_>> = values.map(|value| value.as_ref().map_or(Some(Vec::new()), shape)).collect();
        let label =
            if shapes.is_some() { format!("gear{}", case.gear.map_or(0, |gear| gear + 1)) } else { "any".into() };
        let tiler = Tiler { function, shapes, cores: self.hardware.cores };
        let tiler = pool.tilers.share(tiler.clone(), || (format!("{name}_{label}"), tiler));

        let dtype = matches!(&operator.form, Form::Tile(tile) if tile.is_generic()).then_some(case.dtype);
        let kernel = Kernel::Tile { function, dtype, tiler, alignment: case.alignment };
        pool.kernels.share(kernel, || (format!("{name}_{}_{label}_{}", case.dtype, case.alignment), kernel))
    }
}
