//! What one build takes from its banks, and what it says of the lines that it passes over.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};

use super::{Bank, Key, Kind, Line, Switch, Switches, graph_key};
use crate::diagnostics::{Diagnostics, Severity};
use crate::ir::Entry;
use crate::source::{Files, Place};

/// The lines that are for one build.
#[derive(Default)]
pub(crate) struct Lookup {
    pub(super) lines: BTreeMap<Key, Line>,
    asked: RefCell<HashSet<Key>>,
    /// Notes, and warnings of lines that cannot be followed.
    said: RefCell<Diagnostics>,
}

impl Lookup {
    pub fn load(paths: &[String; 2], entries: &[Entry], files: &mut dyn Files) -> Result<Self, Diagnostics> {
        let (mut lookup, wanted) = (Self::default(), entries.iter().find_map(|entry| entry.options.tuned_for()));
        let is_untuned = wanted.is_some_and(|wanted| wanted.as_str().eq_ignore_ascii_case("none"));
        let mut has_machine = is_untuned;
        for path in &paths[usize::from(paths[0] == paths[1])..] {
            let Some(source) = files.has(path).then(|| files.text(path)).transpose().map_err(Diagnostics::of)? else {
                continue;
            };
            let Bank { target, mut machines } = Bank::parse(&source)?;
            lookup.lines.extend(machines.remove(Bank::ANY_MACHINE).into_iter().flatten());
            machines.retain(|_, _| !is_untuned);
            let named = wanted.map(|wanted| wanted.as_str().to_lowercase());
            let is_meant = |machine: &&String| {
                named.as_ref().map_or(**machine == target, |part| machine.to_lowercase().contains(part))
            };
            let meant = machines.keys().find(is_meant).cloned().and_then(|machine| machines.remove(&machine));
            has_machine |= meant.is_some();
            lookup.lines.extend(meant.into_iter().flatten());
            for (machine, lines) in machines.iter().filter(|_| wanted.is_none()) {
                let message = format!(
                    "`{}` has {} from another machine, which this build passes over",
                    source.name,
                    counted(lines.len())
                );
                let note = lookup.said.get_mut().report(Severity::Note, &Place::Nowhere, message);
                note.help(format!("this build is for `{target}`; set `tuned_for` to that or to `{machine}`"));
            }
        }
        if let Some(wanted) = wanted.filter(|_| !has_machine) {
            lookup
                .said
                .get_mut()
                .warning(&wanted.place(), format!("no bank has a machine `{wanted}`, so this build is not tuned"));
        }
        Ok(lookup)
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn line(&self, key: &Key) -> Option<&Line> {
        self.lines.get(key)
    }

    /// What `parse` makes of the tuning for a key, if there is one and it can be followed.
    pub fn tuning<T>(&self, key: &Key, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        let (line, is_first) = (self.lines.get(key)?, self.asked.borrow_mut().insert(key.clone()));
        let warn = |cause: &String| {
            _ = is_first.then(|| {
                _ = self.said.borrow_mut().warning(&line.place, format!("this tuning is passed over: {cause}"))
            })
        };
        parse(&line.tuning).inspect_err(warn).ok()
    }

    pub fn switches(&self, entries: &[Entry]) -> Switches {
        let of = |entry: &Entry| Some((entry.name.value.clone(), self.tuning(&graph_key(entry), Switch::parse_all)?));
        entries.iter().filter_map(of).filter(|(_, switches)| !switches.is_empty()).collect()
    }

    /// What there is to say once the build has asked for all that it has.
    pub fn into_notes(self) -> Diagnostics {
        let (asked, mut notes) = (self.asked.into_inner(), self.said.into_inner());
        let unasked = self.lines.iter().filter(|(key, _)| !asked.contains(key));
        let (weights, stale): (Vec<_>, Vec<_>) = unasked.partition(|(key, _)| key.kind == Kind::Weight);
        if let Some((_, line)) = weights.first() {
            let message =
                format!("`{}` has changed since it was calibrated, so this build passes over that", line.name);
            notes.warning(&line.place, message).help("run `gearsmith calibrate` again");
        }
        if let [(_, first), ..] = stale[..] {
            let message = format!(
                "the bank has {} for code or shapes that have changed, which this build passes over",
                counted(stale.len())
            );
            notes
                .report(Severity::Note, &first.place, message)
                .help("`gearsmith tune --prune` tunes what is new, and removes what is stale");
        }
        notes
    }
}

fn counted(lines: usize) -> String {
    format!("{lines} {}", if lines == 1 { "result" } else { "results" })
}
