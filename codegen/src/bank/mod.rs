//! Tuning banks: what a build takes from them, and what the commands that measure need to know of a build.

pub(crate) mod calibration;
mod format;
mod survey;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Write;
use std::path::Path;

use gearsmith_core::{Contraction, Listed};

pub use self::format::{Bank, Key, Kind, Line};
pub use self::survey::{Buffer, Calibrated, Case, Roundable, SampledInput, StepGroup, Study, Subject, Survey};
use crate::diagnostics::{Diagnostics, Severity};
use crate::ir::{Entry, Expr, Layout, Op};
pub use crate::options::{Pictures, Precision, SampleForm, Samples, Switch};
use crate::source::{Files, Place};

/// What tuning has changed in each entry, by name.
pub type Switches = HashMap<String, Vec<Switch>>;

/// What a bank changes in how a spec is read.
pub(crate) type Banked<'a> = (&'a Switches, &'a calibration::Calibrations);

/// The lines that are for one build.
#[derive(Default)]
pub(crate) struct Lookup {
    lines: BTreeMap<Key, Line>,
    asked: RefCell<HashSet<Key>>,
    /// Notes, and warnings of lines that cannot be followed.
    said: RefCell<Diagnostics>,
}

/// What a build has to do with its banks.
pub(crate) struct Tuning {
    pub paths: [String; 2],
    /// What the banks know each entry by. It is empty if they are, unless the build is for measuring.
    pub keys: HashMap<String, Key>,
    pub lookup: Lookup,
    /// In a build for `calibrate`, by the name of the entry.
    pub calibrated: HashMap<String, Calibrated>,
}

/// It names the folder of the banks where no option does.
pub(crate) const VARIABLE: &str = "TUNE_BANK_PATH";

/// For the drivers.
pub(crate) fn folder_from_environment() -> Option<String> {
    Some(std::path::absolute(std::env::var_os(VARIABLE)?).ok()?.to_string_lossy().into_owned())
}

/// The files of operator tuning and of subgraph tuning, from the spec's folder. The first entry to name a folder decides.
pub(crate) fn paths(name: &str, folder: Option<&str>, entries: &[Entry]) -> [String; 2] {
    ["ge.op_bank_path", "ge.mdl_bank_path"].map(|key| {
        let folder = entries.iter().find_map(|entry| entry.options.bank_folder(key)).or(folder);
        Path::new(folder.unwrap_or_default()).join(format!("{}.bank", name)).to_string_lossy().into_owned()
    })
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

/// A contraction in the text that banks store the digest of. What attention may leave out is not mentioned then.
pub(crate) fn described(contraction: &Contraction) -> String {
    format!("{contraction:?}").replace(", window: None", "").replace(", cap: None", "")
}

/// How an entry's nodes are connected, and what they are. Banks store its digest, so the text is part of their format.
pub(crate) fn structure(entry: &Entry) -> String {
    let mut text = format!("{:?} {:?}", entry.options.weight_dtype(), entry.options.deterministic());
    for value in &entry.graph.values {
        let dim = |dim: &Expr| dim.as_symbol().map_or_else(|| format!("Fixed({dim})"), |it| format!("Symbol({it})"));
        let dims =
            value.declared_shape().map(|dims| format!("Some({})", Listed(&Vec::from_iter(dims.iter().map(dim)))));
        let (dims, is_nhwc) = (dims.as_deref().unwrap_or("None"), value.ty.layout == Layout::ChannelsLast);
        let _ = write!(text, "\n{:?} {dims} {is_nhwc}", value.ty.dtype);
    }
    for node in &entry.graph.nodes {
        let [mut inputs, mut outputs] =
            [node.reads(), node.outputs.clone()].map(|all| Vec::from_iter(all.into_iter().map(Some)));
        let (mut settings, mut details, mut seen) = (&[][..], String::new(), HashSet::new());
        match &node.op {
            Op::Kernel(own) => {
                (inputs, outputs, settings) =
                    (own.spread_inputs(&node.inputs), own.spread_outputs(&node.outputs), &own.settings);
            }
            Op::Contract(own) => {
                let slots = match own {
                    Contraction::Pooling(_) => 1,
                    Contraction::Product(_) | Contraction::Convolution(_) => 3,
                    Contraction::Attention(_) => 4 + usize::from(node.origin.is_some()),
                };
                inputs.resize(slots, None);
                details = format!(" {}", described(own));
            }
            Op::Move(own, _) => details = format!(" {own:?} {:?}", node.sizes()),
            _ => inputs.retain(|&input| seen.insert(input)),
        }
        let _ = write!(text, "\n{} {inputs:?} {outputs:?} {settings:?} {}{details}", node.kind, node.epilogue);
    }
    text
}

/// Of an entry that tuning has not changed.
pub(crate) fn graph_key(entry: &Entry) -> Key {
    let gears: Vec<_> = entry.gears.iter().map(|gear| &gear.ranges).collect();
    let content = format!("{} {gears:?} {:?}", structure(entry), entry.dtypes);
    Key::new(Kind::Graph, &content, format!("gears: {}", gears.len()))
}
