//! The table of the GPU's cases, and how they stand against their targets.

use crate::markdown::{self, number, ratio, target};
use crate::timing::geometric_mean;

/// The least share of the copy's speed: on large cases with round widths, and on the others.
const OF_COPY: [(bool, f64); 2] = [(true, 0.9), (false, 0.65)];
/// The least speed-up over the faster PyTorch: as a geometric mean, and on each case.
const MEAN: f64 = 1.25;
const EACH: f64 = 0.95;
const HOST_MICROSECONDS: f64 = 5.0;

/// The median microseconds of one case.
pub struct Times {
    pub case: String,
    pub is_large_and_round: bool,
    /// How many sets of buffers a graph goes through.
    pub sets: usize,
    pub ours: f64,
    pub copy: f64,
    pub host: f64,
    /// Eager and compiled.
    pub peers: Option<[f64; 2]>,
}

impl Times {
    fn speed_up(&self) -> Option<f64> {
        self.peers.map(|[eager, compiled]| eager.min(compiled) / self.ours)
    }

    fn row(&self) -> Vec<String> {
        let [eager, compiled] = self.peers.map(|times| times.map(number)).unwrap_or_default();
        let (speed_up, of_copy) = (self.speed_up().map(ratio).unwrap_or_default(), ratio(self.copy / self.ours));
        vec![
            self.case.clone(),
            number(self.ours),
            eager,
            compiled,
            speed_up,
            number(self.copy),
            of_copy,
            number(self.host),
        ]
    }
}

pub fn print(cases: &[Times]) {
    let header = ["Case", "Gearsmith", "PyTorch", "torch.compile", "Faster peer / ours", "Copy", "Copy / ours", "Host"];
    markdown::table(&header, &Vec::from_iter(cases.iter().map(Times::row)));

    for (is_large_and_round, least) in OF_COPY {
        let which = if is_large_and_round { "large cases with round widths" } else { "others" };
        let of_copy = |times: &Times| (times.is_large_and_round == is_large_and_round).then(|| times.copy / times.ours);
        at_least(cases, of_copy, least, &format!("the speed of the copy on the {which}"));
    }
    match cases.iter().map(Times::speed_up).collect::<Option<Vec<_>>>().as_deref().map(geometric_mean) {
        Some(mean) => {
            target(mean >= MEAN, format!("at least {MEAN}× the faster peer as a geometric mean"), ratio(mean))
        }
        None => println!("- **Not judged** against PyTorch, which was skipped"),
    }
    at_least(cases, Times::speed_up, EACH, "the faster peer on each");
    let host = cases.iter().map(|times| times.host).fold(0.0, f64::max);
    target(host < HOST_MICROSECONDS, format!("under {HOST_MICROSECONDS} µs of host time a call"), number(host));
}

fn at_least(cases: &[Times], figure: impl Fn(&Times) -> Option<f64>, least: f64, goal: &str) {
    let figures = cases.iter().filter_map(|times| Some((figure(times)?, &times.case)));
    if let Some((worst, case)) = figures.min_by(|a, b| a.0.total_cmp(&b.0)) {
        target(worst >= least, format!("at least {least}× {goal}"), format!("{} on {case}", ratio(worst)));
    }
}
