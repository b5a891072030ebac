//! What tuning may choose for one step. A bank is text that anyone can edit, so nothing outside a [`Space`] is run.

use std::fmt::Write;

use crate::contraction::{PANEL, Path};
use crate::{Blocking, Contraction, Geometry, Hardware, Profile, Schedule, Tiling};

/// How a step runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tuning {
    Formula(Schedule, Tiling),
    Contraction(Blocking),
}

/// A field of a tiling or a blocking.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Knob {
    Threads,
    Lines,
    Panels,
    Rows,
    Depth,
    Tile,
    Batch,
}

/// Every tuning that is right for one kernel and shape.
#[derive(Clone, Debug)]
pub struct Space {
    /// The first begins at the default.
    branches: Vec<Branch>,
    cores: usize,
}

/// A schedule or a path, with the knobs that it heeds beside `Threads`.
#[derive(Clone, Debug)]
struct Branch {
    start: Tuning,
    dials: Vec<Dial>,
}

/// A knob may be any multiple of `unit` from `least` to `most`.
#[derive(Clone, Debug)]
struct Dial {
    knob: Knob,
    unit: usize,
    least: usize,
    most: usize,
    /// The values that are worth a try.
    stops: Vec<usize>,
}

impl Knob {
    pub const ALL: [Self; 7] =
        [Self::Threads, Self::Lines, Self::Panels, Self::Rows, Self::Depth, Self::Tile, Self::Batch];

    fn name(self) -> &'static str {
        ["threads", "lines", "panels", "rows", "depth", "tile", "batch"][self as usize]
    }
}

impl Tuning {
    fn name(&self) -> String {
        match self {
            Self::Formula(schedule, _) => schedule.to_string(),
            Self::Contraction(blocking) => blocking.path.to_string(),
        }
    }

    fn get(&self, knob: Knob) -> usize {
        let fields = match self {
            Self::Formula(_, tiling) => &tiling.fields()[..],
            Self::Contraction(blocking) => &blocking.fields()[..],
        };
        fields.iter().find(|field| field.0 == knob.name()).map_or(0, |field| field.1 as usize)
    }

    fn with(mut self, knob: Knob, value: usize) -> Self {
        match (&mut self, knob) {
            (Self::Formula(_, tiling), Knob::Tile) => tiling.tile = value as u64,
            (Self::Formula(_, Tiling { batch: field, .. }), Knob::Batch)
            | (Self::Formula(_, Tiling { threads: field, .. }), Knob::Threads)
            | (Self::Contraction(Blocking { threads: field, .. }), Knob::Threads)
            | (Self::Contraction(Blocking { lines: field, .. }), Knob::Lines)
            | (Self::Contraction(Blocking { panels: field, .. }), Knob::Panels)
            | (Self::Contraction(Blocking { rows: field, .. }), Knob::Rows)
            | (Self::Contraction(Blocking { depth: field, .. }), Knob::Depth) => *field = value as u32,
            _ => unreachable!("a branch has only its own knobs"),
        }
        self
    }

    /// The same on at most so many threads.
    pub fn capped(self, threads: usize) -> Self {
        self.with(Knob::Threads, self.get(Knob::Threads).min(threads))
    }

    /// What stands in for it where operands are not aligned. It gives the same bits.
    pub fn unaligned(self) -> Self {
        if let Self::Formula(Schedule::Streamed, tiling) = self { Self::Formula(Schedule::Rows, tiling) } else { self }
    }
}

impl Dial {
    fn new(knob: Knob, unit: usize, most: usize, stops: &[usize]) -> Self {
        Self { knob, unit, least: 1, most, stops: stops.iter().map(|&stop| stop.min(most)).collect() }
    }

    /// For the size of the pieces of `length`. Each stop is the least that makes its number of pieces.
    fn cutting(knob: Knob, length: usize, unit: usize, stops: &[usize]) -> Self {
        let even = |&stop: &usize| length.div_ceil(length.div_ceil(stop).max(1)).max(1).next_multiple_of(unit);
        // The parts of a contraction's sum are added one after another, so that too many would leave the error bound.
        let least = if knob == Knob::Depth { length / 160 } else { 1 };
        let (most, stops) = (stops[stops.len() - 1], stops.iter().map(even).filter(|&stop| stop >= least).collect());
        Self { knob, unit, least, most, stops }
    }
}

impl Space {
    /// Of a map or a row operator. A deterministic one keeps the order of its sums.
    pub fn of_formula(profile: &Profile, geometry: &Geometry, hardware: &Hardware) -> Self {
        let Geometry { axis, inner, .. } = *geometry;
        let default = Schedule::choose(profile, geometry, crate::Alignment::Aligned, hardware);
        let is_large = geometry.elements().saturating_mul(profile.traffic) > hardware.cache_bytes / 8;
        let (may_reorder, registers) = (profile.reduces && !profile.deterministic, axis.div_ceil(hardware.lanes));
        let has_rows =
            matches!(default, Schedule::Rows | Schedule::Streamed) || !profile.reduces || (may_reorder && inner == 1);
        let others = [
            (Schedule::Rows, has_rows),
            (Schedule::Streamed, has_rows && is_large && axis >= hardware.lanes),
            (
                Schedule::Registers(registers as u8),
                may_reorder && inner == 1 && axis >= hardware.lanes && registers <= Schedule::REGISTERS,
            ),
            (Schedule::Tiles, may_reorder && inner == 1 && axis >= 4 * Schedule::LEAST_SEGMENT),
            (Schedule::ColumnTiles, may_reorder && inner > 1 && axis > Tiling::STRIP),
        ];
        let is_other = |&(schedule, is_offered): &(Schedule, bool)| {
            is_offered && schedule != default && schedule.fits(profile, axis, hardware)
        };
        let branch = |schedule: Schedule| {
            let tiling = Tiling::new(schedule, profile, geometry, hardware);
            let kept = profile.kept.saturating_mul(axis.next_multiple_of(hardware.lanes));
            let batch = (hardware.local_bytes / 4 / kept.max(1)).clamp(1, hardware.lanes);
            let tiles = |unit, stops: &[usize]| Dial::cutting(Knob::Tile, tiling.segment as usize, unit, stops);
            let dial = match schedule {
                Schedule::Rows | Schedule::Streamed => Some(Dial::new(Knob::Batch, 1, batch, &[1, 2, 4, 8, 16])),
                Schedule::Tiles if may_reorder => Some(tiles(Tiling::STRIP, &[1024, 2048, 4096, 8192, 16384, 32768])),
                Schedule::ColumnTiles => Some(tiles(8, &[32, 64, 128, 256, Schedule::COLUMN_TILE])),
                Schedule::Tiles | Schedule::Narrow | Schedule::Registers(_) | Schedule::Columns => None,
            };
            Branch { start: Tuning::Formula(schedule, tiling), dials: dial.into_iter().collect() }
        };
        let schedules = [default].into_iter().chain(others.into_iter().filter(is_other).map(|other| other.0));
        Self { branches: schedules.map(branch).collect(), cores: hardware.cores }
    }

    /// For shapes that [`Contraction::infer`] took and gave.
    pub fn of_contraction(
        contraction: &Contraction,
        (inputs, output): (&[&[usize]], &[usize]),
        deterministic: bool,
        hardware: &Hardware,
    ) -> Self {
        let default = contraction.blocking(inputs, output, hardware);
        let other = match contraction {
            Contraction::Product(_) if default.path == Path::Blocked => {
                Some(Blocking { path: Path::FewRows, ..default })
            }
            Contraction::Product(_) => Some(Blocking { path: Path::Blocked, ..default }),
            Contraction::Convolution(own) if !deterministic && own.may_use_winograd(inputs[1], output) => {
                Some(Blocking::windowed(own, inputs[1], output, default.path != Path::Winograd, hardware))
            }
            Contraction::Convolution(_) | Contraction::Pooling(_) | Contraction::Attention(_) => None,
        };
        let branch = |blocking: Blocking| {
            let mut dials = dials(contraction, blocking.path, inputs, output);
            // A block of Winograd's that overflows is done again directly, so its extent bears on the bits too.
            dials.retain(|dial| !deterministic || (dial.knob != Knob::Depth && blocking.path != Path::Winograd));
            Branch { start: Tuning::Contraction(blocking), dials }
        };
        Self { branches: [default].into_iter().chain(other).map(branch).collect(), cores: hardware.cores }
    }

    /// What is taken without a bank.
    pub fn default_tuning(&self) -> Tuning {
        self.branches[0].start
    }

    /// Each schedule or path, with the defaults of its knobs.
    pub fn starts(&self) -> impl Iterator<Item = Tuning> {
        self.branches.iter().map(|branch| branch.start)
    }

    fn branch(&self, name: &str) -> Option<&Branch> {
        self.branches.iter().find(|branch| branch.start.name() == name)
    }

    /// The others that are worth a try, on a machine with so many threads: those that differ in one knob, or with
    /// `None` in their schedule or path.
    pub fn neighbours(&self, tuning: Tuning, knob: Option<Knob>, threads: usize) -> Vec<Tuning> {
        let (own, all) = (tuning.get(Knob::Threads), threads.min(self.cores));
        let mut found: Vec<Tuning> = match knob {
            None => {
                let others = self.starts().filter(|start| start.name() != tuning.name());
                others.map(|start| start.with(Knob::Threads, own)).collect()
            }
            // A step that wants all of this machine's threads still gets more on a larger one.
            Some(Knob::Threads) => {
                let fewer = (0..).map(|power| 1 << power).take_while(|&count| count < all);
                let counts = fewer.chain([all.max(self.default_tuning().get(Knob::Threads))]);
                counts
                    .filter(|&count| count.min(all) != own.min(all))
                    .map(|count| tuning.with(Knob::Threads, count))
                    .collect()
            }
            Some(knob) => {
                let dials = self.branch(&tuning.name()).into_iter().flat_map(|branch| &branch.dials);
                let stops = dials.filter(|dial| dial.knob == knob).flat_map(|dial| &dial.stops);
                stops.map(|&stop| tuning.with(knob, stop)).filter(|other| *other != tuning).collect()
            }
        };
        found.dedup();
        found
    }

    /// Every combination that is worth a try, the default first.
    pub fn all(&self, threads: usize) -> Vec<Tuning> {
        Knob::ALL.into_iter().fold(self.starts().collect(), |mut all: Vec<Tuning>, knob| {
            all.extend(all.clone().into_iter().flat_map(|tuning| self.neighbours(tuning, Some(knob), threads)));
            all
        })
    }

    /// As `matmul_blocked panels=3 rows=96 depth=384 threads=2`.
    pub fn describe(&self, tuning: Tuning) -> String {
        let (mut text, branch) = (tuning.name(), self.branch(&tuning.name()));
        for knob in branch.into_iter().flat_map(|branch| &branch.dials).map(|dial| dial.knob).chain([Knob::Threads]) {
            let _ = write!(text, " {}={}", knob.name(), tuning.get(knob));
        }
        text
    }

    /// Reads what [`Space::describe`] writes, or `default`. A knob that is left out has its default.
    pub fn parse(&self, text: &str) -> Result<Tuning, String> {
        let mut words = text.split_whitespace();
        let name = words.next().unwrap_or_default();
        let branch = if name == "default" { self.branches.first() } else { self.branch(name) };
        let Branch { start, dials } = branch.ok_or_else(|| format!("`{name}` cannot run this kernel at this shape"))?;
        words.try_fold(*start, |tuning, word| {
            let setting = word.split_once('=').and_then(|(name, value)| Some((name, value.parse::<usize>().ok()?)));
            let set = setting.filter(|&(_, value)| value > 0).and_then(|(name, value)| {
                if name == Knob::Threads.name() {
                    return Some(tuning.with(Knob::Threads, value.min(self.cores)));
                }
                let Dial { knob, unit, least, most, .. } = *dials.iter().find(|dial| dial.knob.name() == name)?;
                let is_allowed =
                    value == start.get(knob) || ((least..=most).contains(&value) && value.is_multiple_of(unit));
                is_allowed.then(|| tuning.with(knob, value))
            });
            set.ok_or_else(|| format!("`{name}` cannot take `{word}` here"))
        })
    }
}

/// No sum is deeper than 384 terms, beyond which equal terms would leave the error bound.
fn dials(contraction: &Contraction, path: Path, inputs: &[&[usize]], output: &[usize]) -> Vec<Dial> {
    let panels = Dial::new(Knob::Panels, 1, Blocking::MOST_PANELS, &[1, 2, 3, 4]);
    let rows = |all: usize| Dial::cutting(Knob::Rows, all, 1, &[24, 48, 96, 144, Blocking::MOST_ROWS]);
    let window = match contraction {
        Contraction::Product(product) => {
            let depth = product.left(inputs[0]).map_or(1, |(.., &depth)| depth);
            let depth = Dial::cutting(Knob::Depth, depth, 1, &[64, 128, 192, 256, 384]);
            return vec![panels, rows(product.rows(inputs, output)), depth];
        }
        Contraction::Attention(attention) => {
            let sizes = attention.heads(inputs);
            let queries = sizes.queries.saturating_mul(sizes.heads / sizes.key_heads.max(1));
            let rows = Dial::cutting(Knob::Rows, queries, 96, &[96, 192, 384, 576, 1152]);
            return vec![rows, Dial::cutting(Knob::Depth, sizes.keys, PANEL, &[64, 128, 192, 256, 384])];
        }
        Contraction::Convolution(convolution) => &convolution.window,
        Contraction::Pooling(pooling) => &pooling.window,
    };
    let [_, _, height, width] = window.image(output);
    let lines = |unit, stops: &[usize]| Dial::cutting(Knob::Lines, height, unit, stops);
    match path {
        Path::Winograd => {
            let depth = Dial::cutting(Knob::Depth, inputs[1][1], 1, &[32, 64, 128]);
            vec![lines(Blocking::TILE, &[4, 8, 12, 16, 24, 32, 64]), panels, depth]
        }
        Path::Depthwise | Path::Pooling => vec![lines(1, &[4, 8, 16, 32, 64, 256]), panels],
        _ => vec![lines(1, &[1, 2, 4, 8, 16, 32, 64]), panels, rows(height.saturating_mul(width))],
    }
}
