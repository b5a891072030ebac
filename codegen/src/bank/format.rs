//! The text of a bank: TOML, with a table for each machine and a line for each result.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::diagnostics::Diagnostics;
use crate::document::{Table, Value};
use crate::source::{Place, Source};

/// What tuning has found.
#[derive(Clone, Default)]
pub struct Bank {
    /// The machine that builds are for, unless `tuned_for` names another.
    pub target: String,
    /// By the machine that they were measured on.
    pub machines: BTreeMap<String, BTreeMap<Key, Line>>,
}

/// What a line is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub kind: Kind,
    /// A digest of the code, without its names.
    pub content: String,
    pub shape: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// The fusions and the layout of an entry.
    Graph,
    /// The most threads of a gear, and its speed.
    Gear,
    /// The schedule and the tiling of a step.
    Kernel,
    /// The precision of a weight, or the range of what meets it.
    Weight,
}

#[derive(Clone)]
pub struct Line {
    /// For people who read the bank. Builds go by the key.
    pub name: String,
    pub tuning: String,
    /// The default's time over its own.
    pub gain: f64,
    pub micros: f64,
    /// The round at which an unfinished search goes on.
    pub resume: Option<usize>,
    pub(crate) place: Place,
}

impl Key {
    pub(crate) fn new(kind: Kind, content: &str, shape: String) -> Self {
        Self { kind, content: format!("{:016x}", xxhash_rust::xxh64::xxh64(content.as_bytes(), 0)), shape }
    }
}

impl Kind {
    const ALL: [Self; 4] = [Self::Graph, Self::Gear, Self::Kernel, Self::Weight];

    fn list(self) -> &'static str {
        ["graphs", "gears", "kernels", "weights"][self as usize]
    }
}

impl Line {
    /// The tuning that changes nothing.
    pub const DEFAULT: &str = crate::options::UNTUNED;

    pub fn new(name: String, tuning: String, gain: f64, micros: f64, resume: Option<usize>) -> Self {
        Self { name, tuning, gain, micros, resume, place: Place::Nowhere }
    }

    fn parse(kind: Kind, value: &Value, diagnostics: &mut Diagnostics) -> Option<(Key, Self)> {
        const KEYS: [&str; 7] = ["name", "shape", "tuning", "gain", "micros", "content", "resume"];
        let mut table = value.table("a line of a bank", diagnostics)?.clone();
        let [name, shape, tuning, gain, micros, content, resume] = KEYS.map(|key| table.take(key).ok_or(key));
        table.refuse_rest("a line of a bank", KEYS.into_iter(), diagnostics);
        let mut present = |field: Result<Value, &str>| {
            field.map_err(|key| _ = diagnostics.error(&value.place, format!("this line has no `{key}`"))).ok()
        };
        let [name, shape, tuning, gain, micros, content] =
            [name, shape, tuning, gain, micros, content].map(&mut present);
        let [name, shape, tuning, content] =
            [name, shape, tuning, content].map(|field| field?.text("this", diagnostics));
        let [gain, micros] = [gain, micros].map(|field| match field.as_ref()?.kind {
            crate::document::Kind::Float(number) if (0.0..1e12).contains(&number) => Some(number),
            crate::document::Kind::Int(number @ 0..1_000_000_000_000) => Some(number as f64),
            _ => field?.expected("this", "a number from 0 to 1e12", diagnostics),
        });
        let resume = resume.ok().and_then(|field| match field.kind {
            crate::document::Kind::Int(round @ 0..1000) => Some(round as usize),
            _ => field.expected("`resume`", "the number of a round", diagnostics),
        });
        let (key, tuning) = (Key { kind, content: content?.value, shape: shape?.value }, tuning?);
        Some((
            key,
            Self { name: name?.value, tuning: tuning.value, gain: gain?, micros: micros?, resume, place: tuning.place },
        ))
    }
}

impl Bank {
    /// It stands for a machine in the lines that every build follows.
    pub const ANY_MACHINE: &str = "any machine";

    pub(crate) fn parse(source: &Arc<Source>) -> Result<Self, Diagnostics> {
        let mut diagnostics = Diagnostics::default();
        let bank = Table::parse(source, &mut diagnostics).map(|table| Self::read(table, &mut diagnostics));
        match bank {
            Some(Some(bank)) if diagnostics.is_empty() => return Ok(bank),
            Some(None) => {}
            _ => {
                let message = format!("the bank `{}` is damaged", source.name);
                diagnostics.error(&Place::Nowhere, message).help("mend it, restore it, or remove it and tune again");
            }
        }
        Err(diagnostics)
    }

    /// `None` is a bank from a later Gearsmith.
    fn read(mut table: Table, diagnostics: &mut Diagnostics) -> Option<Self> {
        for key in ["version", "target"].into_iter().filter(|key| table.get(key).is_none()) {
            diagnostics.error(&Place::Nowhere, format!("a bank needs `{key}`"));
        }
        table.take_version("bank", diagnostics).then_some(())?;
        let target =
            table.take("target").and_then(|target| target.text("`target`", diagnostics)).map(|text| text.value);
        let mut bank = Self { target: target.unwrap_or_default(), machines: BTreeMap::new() };
        for (machine, lists) in &table.entries {
            let mut lists = lists.table(&format!("`{}`", machine.value), diagnostics).cloned().unwrap_or_default();
            let lines = bank.machines.entry(machine.value.clone()).or_default();
            for (kind, list) in Kind::ALL.into_iter().filter_map(|kind| Some((kind, lists.take(kind.list())?))) {
                // A merge may leave two lines for one key. Each is right, so the later is taken.
                lines.extend(list.items().iter().filter_map(|line| Line::parse(kind, line, diagnostics)));
            }
            lists.refuse_rest("a machine", Kind::ALL.map(Kind::list).into_iter(), diagnostics);
        }
        Some(bank)
    }
}

#[cfg(feature = "driver")]
impl std::fmt::Display for Bank {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let quoted =
            |text: &str| toml_writer::ToTomlValue::to_toml_value(&toml_writer::TomlStringBuilder::new(text).as_basic());
        writeln!(f, "# What `gearsmith tune` has measured. Commit it: builds read it, and never measure.")?;
        writeln!(f, "version = 1\ntarget = {}", quoted(&self.target))?;
        for (machine, lines) in self.machines.iter().filter(|(_, lines)| !lines.is_empty()) {
            writeln!(f, "\n[{}]", quoted(machine))?;
            let mut lines: Vec<_> = lines.iter().collect();
            lines.sort_by_key(|(key, line)| (key.kind, &line.name, key.shape.len(), &key.shape));
            for list in lines.chunk_by(|a, b| a.0.kind == b.0.kind) {
                writeln!(f, "{} = [", list[0].0.kind.list())?;
                for (key, Line { gain, micros, resume, name, tuning, .. }) in list {
                    let [name, shape, tuning, content] =
                        [name, &key.shape, tuning, &key.content].map(|text| quoted(text));
                    let resume = resume.map(|round| format!(", resume = {round}")).unwrap_or_default();
                    write!(f, "    {{ name = {name}, shape = {shape}, tuning = {tuning}, ")?;
                    writeln!(f, "gain = {gain:.2}, micros = {micros:.3}, content = {content}{resume} }},")?;
                }
                writeln!(f, "]")?;
            }
        }
        Ok(())
    }
}
