//! Gears against the fallback, on a random sample of shapes and on short rows.

use anyhow::Result;
use bench_kernels::sample::{geglu, geglu_fallback, softmax, softmax_fallback};
use bench_kernels::short;
use gearsmith::{DType, Entry, Session};

use crate::Options;
use crate::call::Call;
use crate::cases::Case;
use crate::markdown::{self, number, target};
use crate::timing::{geometric_mean, median};

/// The fallback is to reach this much of a gear's speed, on this share of the shapes.
const REACH: f64 = 0.9;
const SHARE: f64 = 0.85;
/// A gear is slower beyond noise if it takes this much longer in three turns out of four.
const NOISE: f64 = 1.05;

struct Comparison {
    case: String,
    gear: f64,
    fallback: f64,
    /// Per turn, the gear's time over the fallback's.
    reaches: Vec<f64>,
}

pub fn run(options: &Options) -> Result<()> {
    let pairs = [(&geglu::ENTRY, &geglu_fallback::ENTRY), (&softmax::ENTRY, &softmax_fallback::ENTRY)];
    compare_all(options, "fallback", &pairs, print_reach)
}

pub fn short_rows(options: &Options) -> Result<()> {
    let pairs = [
        (&short::softmax::ENTRY, &softmax_fallback::ENTRY),
        (&short::geglu::ENTRY, &geglu_fallback::ENTRY),
        (&short::layer_norm::ENTRY, &short::layer_norm_fallback::ENTRY),
    ];
    compare_all(options, "gears", &pairs, print_gain)
}

/// Each pair is an entry with gears, and the same without.
fn compare_all(
    options: &Options,
    group: &str,
    pairs: &[(&'static Entry, &'static Entry)],
    print: fn(&[Comparison]),
) -> Result<()> {
    for &threads in &options.threads {
        println!("\n## {group}: f32, {}, µs", markdown::threads(threads));
        let session = options.session(threads)?;
        let cases = pairs.iter().flat_map(|&(geared, open)| Case::per_gear(geared).map(move |case| (case, open)));
        print(&cases.map(|(case, open)| compare(options, &session, &case, open)).collect::<Result<Vec<_>>>()?);
    }
    Ok(())
}

fn compare(options: &Options, session: &Session, case: &Case, open: &'static Entry) -> Result<Comparison> {
    let mut call = Call::new(session, case, DType::F32)?;
    let specs: Vec<_> = call.inputs.iter().map(|input| Some(input.spec())).collect();
    let (gear, fallback) = (call.plan.clone(), open.plan(session, &specs, &[])?);
    let (gear, fallback): (Vec<f64>, Vec<f64>) =
        (0..options.turns).map(|_| (call.turn_with(&gear), call.turn_with(&fallback))).unzip();
    let reaches = gear.iter().zip(&fallback).map(|(gear, fallback)| gear / fallback).collect();
    Ok(Comparison { case: case.name.clone(), gear: median(&gear), fallback: median(&fallback), reaches })
}

fn print_gain(comparisons: &[Comparison]) {
    let row = |each: &Comparison| {
        let gain = format!("{:.2}×", 1.0 / median(&each.reaches));
        vec![each.case.clone(), number(each.gear), number(each.fallback), gain]
    };
    markdown::table(&["Case", "Gear", "Fallback", "Gain"], &Vec::from_iter(comparisons.iter().map(row)));
}

fn print_reach(comparisons: &[Comparison]) {
    let percent = |share: f64| format!("{:.0}%", share * 100.0);
    let row = |each: &Comparison| {
        vec![each.case.clone(), number(each.gear), number(each.fallback), percent(median(&each.reaches))]
    };
    markdown::table(&["Case", "Gear", "Fallback", "Fallback's speed"], &Vec::from_iter(comparisons.iter().map(row)));

    let reaches: Vec<f64> = comparisons.iter().map(|each| median(&each.reaches)).collect();
    println!("- Geometric mean: the fallback has {} of a gear's speed", percent(geometric_mean(&reaches)));
    let share = reaches.iter().filter(|&&reach| reach >= REACH).count() as f64 / reaches.len() as f64;
    let goal = format!("the fallback reaches {} of a gear on {} of the shapes", percent(REACH), percent(SHARE));
    target(share >= SHARE, goal, percent(share));

    let is_slower =
        |each: &&Comparison| 4 * each.reaches.iter().filter(|&&reach| reach > NOISE).count() >= 3 * each.reaches.len();
    let slower: Vec<&str> = comparisons.iter().filter(is_slower).map(|each| each.case.as_str()).collect();
    let goal = format!("no gear is {} slower than the fallback in three turns out of four", percent(NOISE - 1.0));
    target(slower.is_empty(), goal, if slower.is_empty() { "none is".into() } else { slower.join(", ") });
}
