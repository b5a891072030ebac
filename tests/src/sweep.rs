//! The calls that take an entry through all its variants, at sizes around each tile edge.

use std::collections::BTreeSet;

use gearsmith::{Approximate, Attribute, DType, Device, ErrorKind, Plan, TensorSpec};

use crate::machine::{best, is_quick};
use crate::reference::{Along, Operator, find};
use crate::{Case, Subject};

/// `[rows, width, inner]`: `rows × inner` rows of `width` elements, or of two halves that wide.
pub type Size = [usize; 3];

type Shapes = Vec<Vec<usize>>;

/// A size for each path, with a partial vector, batch or tile at its end.
pub const PATHS: [Size; 9] = [
    [70, 1, 1],
    [70, 5, 1],
    [5, 16, 1],
    [5, 77, 1],
    [19, 300, 1],
    [3, 4001, 1],
    [3, 20000, 1],
    [2, 7, 20],
    [2, 1100, 20],
];

/// Every case for an entry in one dtype: its gears, the edges of a device's tiles that it admits, and each with every choice of
/// attributes.
pub fn cases(subject: &'static Subject, dtype: DType, device: Device) -> impl Iterator<Item = Case> {
    let sizes = match device {
        Device::Cpu => cpu_edges().into_iter().chain(streamed(subject, dtype)).collect(),
        _ => gpu_edges(subject),
    };
    let edges = sizes.into_iter().map(|size| shapes(subject, size));
    let all: BTreeSet<Shapes> = gears(subject).chain(edges).collect();
    all.into_iter().flat_map(move |shapes| {
        let choices = plan(subject, dtype, &shapes).map(|_| choices(subject)).unwrap_or_default();
        let with = |case: Case, (name, value)| case.with(name, value);
        choices.into_iter().map(move |choice| choice.into_iter().fold(case(subject, dtype, &shapes), with))
    })
}

/// The call of this size to an entry.
pub fn sized(entry: &str, dtype: DType, size: Size) -> Case {
    let subject = Subject::named(entry);
    case(subject, dtype, &shapes(subject, size))
}

/// A case for each path that an entry has: one of [`PATHS`], or one of its gears.
pub fn paths(entry: &str, dtype: DType) -> impl Iterator<Item = Case> + use<> {
    let subject = Subject::named(entry);
    let all: BTreeSet<Shapes> = gears(subject).chain(PATHS.map(|size| shapes(subject, size))).collect();
    let admitted = all.into_iter().filter(move |shapes| plan(subject, dtype, shapes).is_some());
    admitted.map(move |shapes| case(subject, dtype, &shapes))
}

fn around(edges: &[usize]) -> Vec<usize> {
    edges.iter().flat_map(|edge| edge - 1..=edge + 1).collect()
}

fn extend(sizes: &mut Vec<Size>, rows: &[usize], widths: &[usize], inners: &[usize]) {
    for (&rows, &width) in rows.iter().flat_map(|rows| widths.iter().map(move |width| (rows, width))) {
        sizes.extend(inners.iter().map(|&inner| [rows, width, inner]));
    }
}

fn gpu_edges(subject: &Subject) -> Vec<Size> {
    let mut sizes = PATHS.to_vec();
    let mut product = |rows: &[usize], widths: &[usize], inners: &[usize]| extend(&mut sizes, rows, widths, inners);
    // A row is read in packs only if it has a whole number of them.
    let in_packs = |edges: &[usize]| edges.iter().flat_map(|edge| [edge - 8, edge + 8]).chain(around(edges)).collect();
    let widths: [Vec<usize>; 2] = [in_packs(&[16, 32, 64, 128, 256, 512, 1024]), in_packs(&[2048, 8192, 32768])];
    product(&[1, 129], &Vec::from_iter(1..=9), &[1]);
    product(&[1, 5], &widths[0], &[1]);
    product(&[2], &widths[1], &[1]);
    product(&[1, 3], &[1, 7, 65], &[2, 7, 8, 33, 257]);
    product(&[1], &around(&[512]), &[3, 40]);
    sizes.extend([[1, 100_001, 1], [9, 2100, 9]]);
    // A map large enough for two packs a thread.
    sizes.extend(matches!(&*subject.nodes[0].kind, "geglu" | "add").then_some([130, 8072, 1]));
    sizes
}

fn cpu_edges() -> Vec<Size> {
    let mut sizes = PATHS.to_vec();
    let mut product = |rows: &[usize], widths: &[usize], inners: &[usize]| extend(&mut sizes, rows, widths, inners);
    let batches = around(&[2, 16, 64, 128]);
    // Each narrow width has shuffles of its own.
    product(&batches, &Vec::from_iter(1..=17), &[1]);
    product(&[1, 3], &around(&[24, 32, 48, 64, 80, 96, 112, 128, 144, 256, 512, 1024]), &[1]);
    product(&batches, &[40, 129, 136], &[1]);
    product(&[2], &around(&[2048, 4096, 8192, 16384]), &[1]);
    product(&[1, 3], &[1, 2, 7, 16], &[&[2, 8][..], &around(&[16, 32, 64, 128])].concat());
    product(&[1], &around(&[512, 1024]), &[3, 16, 65]);
    // Enough work for several threads.
    sizes.extend([[20001, 8, 1], [2001, 72, 1], [401, 392, 1], [1, 300_008, 1], [5, 100, 328], [1, 9001, 24]]);
    if is_quick() {
        sizes.retain(|&size| size.iter().product::<usize>() < 10_000 || PATHS.contains(&size));
    }
    sizes
}

/// About the least size at which an entry's stores go past the cache, with rows that end on part of a vector.
fn streamed(subject: &Subject, dtype: DType) -> Option<Size> {
    let streams = |plan: Plan| plan.kernels().any(|symbol| symbol.contains("streamed"));
    let mut sizes = (1..64).map(|step| [step * 128 + 1, 4104, 1]).filter(|_| !is_quick());
    sizes.find(|&size| plan(subject, dtype, &shapes(subject, size)).is_some_and(streams))
}

/// Both ends of each gear, with few and with many rows if it leaves them open.
fn gears(subject: &Subject) -> impl Iterator<Item = Shapes> {
    subject.entry.gears().flat_map(move |gear| {
        [(0, 1), (1, 19)].map(|(end, open)| {
            let bindings: Vec<(&str, &str)> = gear.split(", ").filter_map(|binding| binding.split_once('=')).collect();
            // A dim of `input_shape` has a name that the spec does not spell, and is its gears' only one.
            let is_unspelled = |dim: &str| !dim.chars().all(|letter| letter.is_ascii_lowercase());
            let size = |name: &str| {
                let range = bindings.iter().find(|(dim, _)| *dim == name || is_unspelled(dim))?.1;
                range.split('~').cycle().nth(end)?.parse().ok()
            };
            subject.shapes(&|name| size(name).unwrap_or(open), &[open, 2])
        })
    })
}

fn shapes(subject: &Subject, [rows, width, inner]: Size) -> Shapes {
    let halves = matches!(find(&subject.nodes[0].kind), Some(Operator::Rows(Along::Halves, _)));
    let width = if halves { 2 * width } else { width };
    let size = |name: &str| match name {
        "width" => width,
        "inner" => inner,
        _ => rows,
    };
    subject.shapes(&size, &[rows, width, inner][..if inner == 1 { 2 } else { 3 }])
}

/// Every combination of the runtime attributes that have two values.
fn choices(subject: &Subject) -> Vec<Vec<(&'static str, Attribute)>> {
    subject.entry.attributes().fold(vec![Vec::new()], |combinations, (name, example)| {
        let values: [Attribute; 2] = match example {
            Attribute::Bool(_) => [false.into(), true.into()],
            Attribute::Approximate(_) => [Approximate::Tanh.into(), Approximate::Erf.into()],
            _ => return combinations,
        };
        combinations.iter().flat_map(|rest| values.map(|value| [rest, &[(name, value)][..]].concat())).collect()
    })
}

fn case(subject: &Subject, dtype: DType, shapes: &Shapes) -> Case {
    let case = Case::new(subject.entry.name(), dtype, shapes);
    if subject.entry.attributes().any(|(name, _)| name == "dim") { case.with("dim", 1i64) } else { case }
}

/// `None` if the entry's bounds or gears rule these shapes out.
fn plan(subject: &Subject, dtype: DType, shapes: &Shapes) -> Option<Plan> {
    let specs: Vec<_> =
        subject.dtypes(dtype).zip(shapes).map(|(dtype, shape)| TensorSpec::new(dtype, shape).ok()).collect();
    let attribute = |(name, default)| if name == "dim" { Attribute::Int(1) } else { default };
    match subject.entry.plan(best(), &specs, &subject.entry.attributes().map(attribute).collect::<Vec<_>>()) {
        Err(error) if matches!(error.kind(), ErrorKind::Bounds | ErrorKind::NoGear) => None,
        planned => Some(planned.unwrap()),
    }
}
