//! The results of one group in one dtype, and how they stand against its targets.

use gearsmith::{DType, TilingKey};

use crate::cases::Group;
use crate::markdown::{self, number, percent, ratio, target};
use crate::peer::{Library, Turn};
use crate::timing::{geometric_mean, median};

/// Below this many microseconds, a peer's time says more about Python than about its kernel.
const SHORT: f64 = 20.0;

pub struct Standings<'a> {
    pub group: &'a Group,
    pub dtype: DType,
    pub threads: usize,
    pub peers: Vec<Library>,
    pub cases: Vec<Times>,
}

/// The median microseconds of one case.
pub struct Times {
    pub case: String,
    pub key: TilingKey,
    pub ours: f64,
    /// A copy of the input; or for a contraction, its multiply-adds at the FMA peak.
    pub limit: f64,
    pub peers: Vec<Turn>,
}

impl Times {
    fn fastest(&self, time: fn(&Turn) -> f64) -> f64 {
        self.peers.iter().map(time).fold(f64::INFINITY, f64::min)
    }

    fn speed_up(&self) -> f64 {
        self.fastest(net) / self.ours
    }
}

fn net(turn: &Turn) -> f64 {
    turn.whole - turn.empty
}

impl Standings<'_> {
    pub fn print(&self) {
        println!("\n### {}: {}, {}, µs", self.group.name, self.dtype, markdown::threads(self.threads));
        let (short, counted): (Vec<_>, Vec<_>) = self.cases.iter().partition(|times| times.fastest(net) < SHORT);
        if !self.peers.is_empty() && !counted.is_empty() {
            println!("\nEach peer's empty call is subtracted: {}.", self.empty_calls());
        }
        self.table(&counted, net);
        if !short.is_empty() {
            println!("\nA peer does these in under {SHORT} µs, so they count for no target. Nothing is subtracted.");
            self.table(&short, |turn| turn.whole);
        }
        self.against_peers(&counted);
        self.against_limits();
    }

    fn empty_calls(&self) -> String {
        let describe = |(index, library): (usize, &Library)| {
            let times: Vec<f64> = self.cases.iter().map(|times| times.peers[index].empty).collect();
            format!("{} {}", library.name(), number(median(&times)))
        };
        self.peers.iter().enumerate().map(describe).collect::<Vec<_>>().join(", ")
    }

    fn table(&self, cases: &[&Times], time: fn(&Turn) -> f64) {
        let has_peers = !self.peers.is_empty();
        let mut header = vec!["Case", "Key", "Gearsmith"];
        header.extend(self.peers.iter().map(|library| library.name()));
        header.extend(has_peers.then_some("Fastest peer / ours"));
        let multiplies = self.group.cases[0].products > 0;
        header.extend(if multiplies { ["At FMA peak", "Share of peak"] } else { ["Copy, 1 thread", "Ours / copy"] });
        let row = |times: &&Times| {
            let mut row = vec![times.case.clone(), times.key.to_string(), number(times.ours)];
            row.extend(times.peers.iter().map(time).map(number));
            row.extend(has_peers.then(|| ratio(times.fastest(time) / times.ours)));
            let against = if multiplies { percent(times.limit / times.ours) } else { ratio(times.ours / times.limit) };
            row.extend([number(times.limit), against]);
            row
        };
        if !cases.is_empty() {
            markdown::table(&header, &cases.iter().map(row).collect::<Vec<_>>());
        }
    }

    fn against_peers(&self, cases: &[&Times]) {
        let worst = cases.iter().min_by(|a, b| a.speed_up().total_cmp(&b.speed_up()));
        let Some(worst) = worst.filter(|_| !self.peers.is_empty()) else { return };
        let mean = geometric_mean(&cases.iter().map(|times| times.speed_up()).collect::<Vec<_>>());
        println!("- Geometric mean over the {} counted: {} the fastest peer", cases.len(), ratio(mean));

        let missing = |library: &&Library| library.takes(self.dtype) && !self.peers.contains(library);
        if !self.group.judged.contains(&self.dtype) {
            println!("- This group has no target in {}", self.dtype);
        } else if let Some(library) = self.group.peers.iter().find(missing) {
            println!("- **Not judged**, since {} was skipped", library.name());
        } else {
            if let Some(least) = self.group.mean {
                target(mean >= least, format!("at least {least}× the fastest peer as a geometric mean"), ratio(mean));
            }
            if let Some(least) = self.group.each {
                let measured = format!("{} on {}", ratio(worst.speed_up()), worst.case);
                target(worst.speed_up() >= least, format!("at least {least}× the fastest peer on each"), measured);
            }
        }
    }

    fn against_limits(&self) {
        for &(case, least) in self.group.of_peak {
            if let Some(share) = self.cases.iter().find(|times| times.case == case).map(|it| it.limit / it.ours) {
                target(share >= least, format!("{case} at {} of the FMA peak", percent(least)), percent(share));
            }
        }
        for &(case, most) in self.group.copies.iter().filter(|_| self.dtype == DType::F32 && self.threads == 1) {
            if let Some(times) = self.cases.iter().find(|times| times.case == case) {
                let copies = times.ours / times.limit;
                target(copies <= most, format!("{case} in at most {most}× the copy"), ratio(copies));
            }
        }
    }
}
