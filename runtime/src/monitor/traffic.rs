//! What a monitor has seen, and its CSV.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Monitor, NO_DIM, Row};

/// The calls of a session so far. `Display` gives the CSV that `gearsmith advise` reads.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// By entry, and then by dims.
    pub shapes: Vec<ShapeTraffic>,
    /// The calls of shapes that first came when the table was full.
    pub other_calls: u64,
}

/// The calls of one entry at one shape.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ShapeTraffic {
    /// Its name.
    pub entry: &'static str,
    /// Each named dim with its size. Those of an input of any shape are called `x[0]` and so on.
    pub dims: Vec<(String, usize)>,
    /// Runs and replays, and plans that were refused for want of a gear.
    pub calls: u64,
    /// Those of them that matched no gear.
    pub misses: u64,
    /// Of the runs that were timed: the first 16, and then one in 16. Work that is queued on a GPU is not.
    pub mean_latency: Option<Duration>,
    /// Likewise.
    pub max_latency: Option<Duration>,
}

impl Monitor {
    pub fn traffic(&self) -> Traffic {
        let rows = self.slots.iter().filter_map(|slot| slot.get()).map(|row| row.read());
        let mut shapes: Vec<ShapeTraffic> = rows.filter(|shape| shape.calls > 0).collect();
        shapes.sort_by(|a, b| (a.entry, &a.dims).cmp(&(b.entry, &b.dims)));
        Traffic { shapes, other_calls: self.others.load(Relaxed) }
    }
}

impl Row {
    fn read(&self) -> ShapeTraffic {
        let (definition, calls, timed) = (self.definition, self.calls.load(Relaxed), self.timed.load(Relaxed));
        let (named, rest) = self.key.split_at(definition.symbols.len());
        let named = definition.symbols.iter().zip(named).map(|(symbol, &size)| (symbol.name.to_owned(), size));
        let open = definition.values[..definition.inputs].iter().filter(|value| value.dims.is_none());
        let open = open.zip(rest.split(|&size| size == NO_DIM)).flat_map(|(value, shape)| {
            shape.iter().enumerate().map(|(axis, &size)| (format!("{}[{axis}]", value.name), size))
        });
        ShapeTraffic {
            entry: definition.name,
            dims: named.filter(|dim| dim.1 != NO_DIM).chain(open).collect(),
            calls,
            misses: if self.is_miss { calls } else { 0 },
            mean_latency: self.total.load(Relaxed).checked_div(timed).map(Duration::from_nanos),
            max_latency: (timed > 0).then(|| Duration::from_nanos(self.most.load(Relaxed))),
        }
    }
}

impl Traffic {
    /// The columns that are no dims.
    #[doc(hidden)]
    pub const COLUMNS: [&str; 6] = ["entry", "count", "misses", "mean_us", "max_us", "log_version"];
    #[doc(hidden)]
    pub const VERSION: u64 = 1;
}

impl fmt::Display for Traffic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut dims: Vec<&str> = Vec::new();
        for (name, _) in self.shapes.iter().flat_map(|shape| &shape.dims) {
            dims.extend((!dims.contains(&&**name)).then_some(&**name));
        }
        let [entry, rest @ ..] = Self::COLUMNS;
        let is_taken = |name: &str| Self::COLUMNS.iter().any(|own| own.eq_ignore_ascii_case(name));
        let names: String = dims.iter().map(|name| cell(name, is_taken(name)) + ",").collect();
        writeln!(f, "{entry},{names}{}", rest.join(","))?;

        for ShapeTraffic { entry, dims: own, calls, misses, mean_latency, max_latency } in &self.shapes {
            let size =
                |name: &&str| own.iter().find(|dim| dim.0 == *name).map_or(",".into(), |dim| format!("{},", dim.1));
            let micros = |time: &Option<Duration>| {
                time.map(|time| format!("{:.2}", time.as_secs_f64() * 1e6)).unwrap_or_default()
            };
            let (entry, sizes) = (cell(entry, false), dims.iter().map(size).collect::<String>());
            writeln!(
                f,
                "{entry},{sizes}{calls},{misses},{},{},{}",
                micros(mean_latency),
                micros(max_latency),
                Self::VERSION
            )?;
        }
        match self.other_calls {
            0 => Ok(()),
            calls => writeln!(f, ",{}{calls},,,,{}", ",".repeat(dims.len()), Self::VERSION),
        }
    }
}

/// A leading `'` marks as a plain name what would be taken for a formula, or for another column.
fn cell(name: &str, is_taken: bool) -> String {
    let mark =
        if is_taken || !name.starts_with(|first: char| first.is_alphabetic() || first == '_') { "'" } else { "" };
    match name.contains([',', ';', '"', '\t', '\r', '\n']) {
        true => format!("\"{mark}{}\"", name.replace('"', "\"\"")),
        false => format!("{mark}{name}"),
    }
}
