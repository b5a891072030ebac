//! This machine's lines in the banks, which are also what lets a search go on where it stopped.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use gearsmith_codegen::bank::{Bank, Key, Kind, Line, Survey};

use crate::console;

pub struct Journal {
    machine: String,
    /// The banks of operator tuning and of subgraph tuning.
    files: [PathBuf; 2],
    /// Which of them gets a new line about a gear.
    for_gears: usize,
    /// Each with its file.
    lines: BTreeMap<Key, (usize, Line)>,
    /// Whether to search again what is finished, and what this run has recorded.
    again: bool,
    fresh: HashSet<Key>,
    /// The files that this run has written, and whether one of them is new.
    pub written: BTreeSet<PathBuf>,
    pub has_created: bool,
}

impl Journal {
    pub fn open(survey: &Survey, machine: String, again: bool) -> anyhow::Result<Self> {
        let mut lines = BTreeMap::new();
        for (file, path) in survey.banks.iter().enumerate() {
            let own = Bank::open(path)?.machines.remove(&machine).unwrap_or_default();
            lines.extend(own.into_iter().map(|(key, line)| (key, (file, line))));
        }
        let (files, for_gears) = (survey.banks.clone(), survey.searches[1].into());
        let (fresh, written, has_created) = Default::default();
        Ok(Self { machine, files, for_gears, lines, again, fresh, written, has_created })
    }

    pub fn line(&self, key: &Key) -> Option<&Line> {
        self.lines.get(key).map(|(_, line)| line)
    }

    pub fn is_fresh(&self, key: &Key) -> bool {
        self.fresh.contains(key)
    }

    /// The round at which the search for a key begins, unless it is finished.
    pub fn next_round(&self, key: &Key) -> Option<usize> {
        self.line(key).filter(|_| !self.again || self.fresh.contains(key)).map_or(Some(0), |line| line.resume)
    }

    pub fn record(&mut self, new: Vec<(Key, Line)>) -> anyhow::Result<()> {
        let mut by_file = BTreeMap::<PathBuf, Vec<(Key, Line)>>::new();
        for (key, line) in new {
            let by_kind = if key.kind == Kind::Gear { self.for_gears } else { (key.kind == Kind::Graph).into() };
            let file = self.lines.get(&key).map_or(by_kind, |known| known.0);
            self.lines.insert(key.clone(), (file, line.clone()));
            self.fresh.insert(key.clone());
            by_file.entry(self.files[file].clone()).or_default().push((key, line));
        }
        for (path, lines) in by_file {
            self.has_created |= !path.exists();
            Bank::update(&path, |bank| {
                bank.machines.entry(self.machine.clone()).or_default().extend(lines);
                if bank.target.is_empty() {
                    bank.target.clone_from(&self.machine);
                }
            })?;
            self.written.insert(path);
        }
        Ok(())
    }

    /// Makes this machine the target of the banks that have lines of it. With `live`, removes its lines for other keys.
    /// Those of other machines stay: their graphs may be tuned otherwise, and so have other kernels.
    pub fn close(&mut self, live: Option<&HashSet<&Key>>) -> anyhow::Result<()> {
        let is_stale = |key: &Key| key.kind != Kind::Weight && live.is_some_and(|live| !live.contains(key));
        let is_foreign = |bank: &Bank| bank.target != self.machine && bank.machines.contains_key(&self.machine);
        for path in &self.files {
            let bank = Bank::open(path)?;
            if !is_foreign(&bank) && !bank.machines.get(&self.machine).is_some_and(|own| own.keys().any(is_stale)) {
                continue;
            }
            Bank::update(path, |bank| {
                if is_foreign(bank) {
                    let before = std::mem::replace(&mut bank.target, self.machine.clone());
                    console::say(format_args!(
                        "note: builds are now for this machine, not for `{before}`, unless `tuned_for` says so"
                    ));
                }
                bank.machines.entry(self.machine.clone()).and_modify(|own| own.retain(|key, _| !is_stale(key)));
            })?;
            self.written.insert(path.clone());
        }
        Ok(())
    }
}
