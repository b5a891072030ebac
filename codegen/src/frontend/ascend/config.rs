//! Settings from a config file and from flags, and which of them wins.

use std::collections::HashMap;
use std::sync::Arc;

use super::field::Dialect;
use super::ini::{self, Line};
use super::notation::Notation;
use super::report::Report;
use crate::decode::{check_decoded, decode};
use crate::diagnostics::{Diagnostics, Severity, nearest};
use crate::options::{self, Entry, Fate, Options};
use crate::source::{Source, Text};
use crate::span::Span;

/// A config file and flags, as they were given.
#[derive(Clone, Debug, Default)]
pub struct Arguments {
    /// The file's name and contents.
    pub config: Option<(String, Vec<u8>)>,
    /// Keys, without dashes, and values.
    pub flags: Vec<(String, String)>,
    /// The same, for options that replace any others without a word.
    pub changes: Vec<(String, String)>,
    /// Refuses what Ascend's tools would refuse.
    pub strict: bool,
}

#[derive(Clone, Copy)]
struct Section {
    name: &'static str,
    /// Key by key, the highest wins; among equals, the last.
    priority: u8,
    dialect: Dialect,
}

const BEFORE_ANY: Section = Section { name: "", priority: 0, dialect: Dialect::Flags };
const FLAGS: Section = Section { name: "", priority: u8::MAX, dialect: Dialect::Flags };
const SECTIONS: &[Section] = &[
    Section { name: "SplitGraph", priority: 0, dialect: Dialect::Build },
    Section { name: "acl_init_options", priority: 1, dialect: Dialect::Build },
    Section { name: "acl_build_options", priority: 1, dialect: Dialect::Build },
    Section { name: "acl_option_cfg_param", priority: 2, dialect: Dialect::Lite },
    Section { name: "ascend_context", priority: 3, dialect: Dialect::Context },
    Section { name: "ge_global_options", priority: 4, dialect: Dialect::Build },
    Section { name: "ge_session_options", priority: 5, dialect: Dialect::Build },
    Section { name: "ge_graph_options", priority: 6, dialect: Dialect::Graph },
    Section { name: "aoe_global_options", priority: 7, dialect: Dialect::Lite },
    Section { name: "aoe_tuning_options", priority: 7, dialect: Dialect::Lite },
    Section { name: "common_quant_param", priority: 1, dialect: Dialect::Build },
    Section { name: "data_preprocess_param", priority: 1, dialect: Dialect::Build },
    Section { name: "mixed_bit_weight_quant_param", priority: 1, dialect: Dialect::Build },
    Section { name: "weight_quant_param", priority: 1, dialect: Dialect::Build },
    Section { name: "dynamic_quant_param", priority: 1, dialect: Dialect::Build },
    Section { name: "full_quant_param", priority: 1, dialect: Dialect::Build },
];

/// Each unknown key costs a search for the nearest known one, and this many already give more warnings than are shown.
const MOST_UNKNOWN: usize = 500;

struct Setting {
    key: Text,
    value: Text,
    /// `None` for an unknown key.
    entry: Option<&'static Entry>,
    section: Section,
}

/// The winning setting of each key, in the order in which the keys first came.
#[derive(Default)]
pub(crate) struct Config {
    settings: Vec<Setting>,
    index_of: HashMap<&'static str, usize>,
    /// Nothing will be built, so an option that would stop a build is only a warning.
    listing: bool,
}

impl Config {
    pub(super) fn for_listing() -> Self {
        Self { listing: true, ..Self::default() }
    }

    /// With a config file and flags.
    pub fn with(mut self, arguments: &Arguments, diagnostics: &mut Diagnostics) -> Self {
        match arguments.config.as_ref().map(|(name, bytes)| decode(name, bytes)) {
            Some(Ok(source)) => self.read_file(&source, arguments.strict, diagnostics),
            Some(Err(errors)) => diagnostics.extend(errors),
            None => {}
        }
        arguments.flags.iter().for_each(|(key, value)| self.read_flag(key, value, diagnostics));
        self
    }

    pub fn of_changes(arguments: &Arguments, diagnostics: &mut Diagnostics) -> Self {
        Self::default().with(&Arguments { flags: arguments.changes.clone(), ..Arguments::default() }, diagnostics)
    }

    pub fn read_file(&mut self, source: &Arc<Source>, strict: bool, diagnostics: &mut Diagnostics) {
        let file = Text { value: source.text.clone(), place: source.place(0..source.text.len()) };
        let mut current = Some(BEFORE_ANY);
        for line in ini::lines(Span::new(&file)) {
            let is_read = current.is_some() || matches!(line, Line::Section(_));
            if is_read && !line.parts().iter().all(|part| check_decoded(&part.place(), diagnostics)) {
                return;
            }
            let report = &mut Report::new(strict, diagnostics);
            match (line, current) {
                (Line::Section(name), _) => current = section(name, report),
                (Line::Setting { key, value, comment }, Some(section)) => {
                    if let Some(comment) = comment {
                        report
                            .quirk(&comment.place(), "a comment after a value, or read it as a part of that")
                            .help("put it on a line of its own");
                    }
                    // An operator package's `config.ini` has this one key and no sections.
                    if section.name.is_empty() && key.as_str() != "load_priority" {
                        report
                            .quirk(&key.place(), "a key outside any section")
                            .help("put `[acl_build_options]` above it");
                    }
                    self.add(key.to_text(), value.to_text(), section, report);
                }
                (Line::Setting { .. }, None) => {}
                // A skipped section may have a syntax of its own, but a broken header may be meant to end it.
                (Line::Malformed { at, .. }, None) if at.strip_prefix('[').is_none() => {}
                (Line::Malformed { at, cause, help }, _) => _ = report.error(&at.place(), cause).help(help),
            }
        }
    }

    /// Adds `--key=value`, which outranks every section.
    fn read_flag(&mut self, key: &str, value: &str, diagnostics: &mut Diagnostics) {
        // Messages show the flag, and end up in logs.
        let value = if key.ends_with("cryptKey") { "…" } else { value };
        let source = Source::new("<command line>", format!("--{key}={value}"));
        let text = |value: &str, start| Text { value: value.into(), place: source.place(start..start + value.len()) };
        let (key, value) = (text(key, "--".len()), text(value, source.text.len() - value.len()));
        self.add(key, value, FLAGS, &mut Report::new(false, diagnostics));
    }

    /// Sets the options that were read, and returns the notation, which may be empty.
    pub fn apply(self, options: &mut Options, diagnostics: &mut Diagnostics) -> Notation {
        let mut notation = Notation::default();
        for Setting { key, value, entry, section } in self.settings {
            match entry {
                Some(entry) if entry.fate == Fate::Shapes => notation.set_in(section.dialect, entry.key(), value),
                Some(entry) if entry.refuses(&value) && self.listing => {
                    entry.refuse(&key, Severity::Warning, diagnostics)
                }
                _ => options.set(&key, &value, diagnostics),
            }
        }
        notation.limit_gears(options);
        notation
    }

    fn add(&mut self, key: Text, value: Text, section: Section, report: &mut Report) {
        let new = Setting { entry: options::find(&key.value), key, value, section };
        let end = self.settings.len();
        // Several sections of the quantiser have keys of one name, each of which gets its note.
        let counted = new.entry.filter(|entry| entry.fate != Fate::NoEffect || !section.name.ends_with("quant_param"));
        let index = counted.map_or(end, |entry| *self.index_of.entry(entry.key()).or_insert(end));
        match self.settings.get_mut(index) {
            None if counted.is_none() && end >= MOST_UNKNOWN => {}
            None => self.settings.push(new),
            Some(old) if old.section.priority > new.section.priority => report_override(old, &new, report),
            Some(old) => {
                report_override(&new, old, report);
                *old = new;
            }
        }
    }
}

/// The section called `name`, or `None` for one to skip.
fn section(name: Span, report: &mut Report) -> Option<Section> {
    let written = name.folded();
    if let Some(section) = SECTIONS.iter().find(|section| section.name.eq_ignore_ascii_case(&written)) {
        return Some(*section);
    }
    if let Some(meant) = nearest(&written, SECTIONS.iter().map(|section| section.name)) {
        let message = format!("unknown section `[{name}]` is skipped");
        report.say(Severity::Warning, &name.place(), message).help(format!("did you mean `[{meant}]`?"));
    } else {
        report.say(
            Severity::Note,
            &name.place(),
            format!("`[{name}]` is not one of Ascend's sections, and is skipped"),
        );
    }
    None
}

fn report_override(winner: &Setting, loser: &Setting, report: &mut Report) {
    let key = &loser.key;
    if winner.section.priority == loser.section.priority {
        let repeated = winner.section.name == loser.section.name;
        if repeated || winner.value.value != loser.value.value {
            let message = format!("`{}` is set again later, and the last value wins", key.value);
            report.say(Severity::Warning, &key.place, message).help("remove this one");
        }
    } else if winner.value.value != loser.value.value {
        let by = match winner.section.name {
            "" => format!("`--{}`", winner.key.value),
            section => format!("`{}` in `[{section}]`", winner.key.value),
        };
        report.say(Severity::Note, &key.place, format!("`{}` is overridden by {by}", key.value));
    }
}
