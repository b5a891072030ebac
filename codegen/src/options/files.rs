//! The files that options name. Each is read into rows, and checked.

use std::path::Path;
use std::sync::Arc;

use super::{Fusion, Options};
use crate::decode::check_decoded;
use crate::diagnostics::Diagnostics;
use crate::source::{Files, Source, Text};
use crate::span::{Span, fold};

#[derive(Clone, Debug)]
pub(super) struct Row {
    pub section: &'static str,
    pub key: Text,
    pub value: Text,
}

type Read = fn(&Arc<Source>, &mut Diagnostics) -> Vec<Row>;

const READERS: [(&str, Read); 9] = [
    ("keep_dtype", |source, diagnostics| names(source, '\n', diagnostics)),
    ("compress_weight_conf", |source, diagnostics| names(source, ';', diagnostics)),
    ("customize_dtypes", dtypes),
    ("stream_label_file", super::streams::read),
    ("fusion_switch_config_file_path", switches),
    ("ge.exec.op_precision_mode", modes),
    ("ge.exec.modify_mixlist", mixlist),
    ("op_name_map", |source, diagnostics| lines(source, Mark::Last(':'), &[""], "`ModelOp:kernel`", diagnostics)),
    ("op_debug_config", debugging),
];

impl Options {
    /// Reads the files that it has not read yet.
    pub fn read_files(&mut self, folder: &Path, files: &mut dyn Files, diagnostics: &mut Diagnostics) {
        for (key, read) in READERS {
            if self.written.contains_key(key) && !self.files.contains_key(key) {
                let rows = self.open(key, folder, files, diagnostics).map(|source| read(&source, diagnostics));
                self.files.insert(key, rows.unwrap_or_default().into());
            }
        }
    }

    /// The file that an option names, if it does.
    pub fn open(
        &self,
        key: &str,
        folder: &Path,
        files: &mut dyn Files,
        diagnostics: &mut Diagnostics,
    ) -> Option<Arc<Source>> {
        let [name, path] = self.written.get(key)?;
        let source = files.text_near(folder, &path.value);
        source.map_err(|cause| _ = diagnostics.error(&path.place, format!("`{}`: {cause}", name.value))).ok()
    }

    pub(super) fn rows(&self, key: &str) -> &[Row] {
        self.files.get(key).map_or(&[], |rows| rows)
    }
}

impl Row {
    pub fn is_on(&self) -> bool {
        self.value.value.eq_ignore_ascii_case("on")
    }

    fn has_value(&self, allowed: [&str; 2], diagnostics: &mut Diagnostics) -> bool {
        let Text { value, place } = &self.value;
        let is_allowed = allowed.iter().any(|word| word.eq_ignore_ascii_case(value));
        if !is_allowed {
            diagnostics.error(place, format!("`{}` cannot be `{value}`", self.key.value)).suggest(value, allowed);
        }
        is_allowed
    }
}

/// What ends a line's key. The side that may hold names of nodes may hold this character too.
#[derive(Clone, Copy)]
pub(super) enum Mark {
    First(char),
    Last(char),
}

/// Lines of a key, a mark and a value, under the given sections, of which the first needs no header.
pub(super) fn lines(
    source: &Arc<Source>,
    mark: Mark,
    sections: &[&'static str],
    form: &str,
    diagnostics: &mut Diagnostics,
) -> Vec<Row> {
    let (file, mut section, mut rows) =
        (Text { value: source.text.clone(), place: source.place(0..source.text.len()) }, sections[0], Vec::new());
    for line in Span::new(&file).split('\n').map(|line| line.split_once('#').map_or(line, |(before, _)| before)) {
        if line.is_empty() || line.strip_prefix(';').is_some() {
            continue;
        }
        if !check_decoded(&line.place(), diagnostics) {
            break;
        }
        let header = line
            .inside('[', ']')
            .and_then(|name| sections.iter().find(|known| known.eq_ignore_ascii_case(name.as_str())));
        let sides = match mark {
            // A list of names has its quotes around each.
            Mark::First(mark) => line.split_once(mark).map(|(key, list)| [key.unquoted(), list]),
            Mark::Last(mark) => line.rsplit_once(mark).map(|(key, value)| [key, value].map(Span::unquoted)),
        };
        match (header, sides) {
            (Some(known), _) => section = known,
            (None, Some([key, value])) if !key.is_empty() && !value.is_empty() => {
                rows.push(Row { section, key: key.to_text(), value: value.to_text() })
            }
            _ => _ = diagnostics.error(&line.place(), format!("this line is not {form}")),
        }
    }
    rows
}

/// Names, with a mark or a line's end between them.
fn names(source: &Arc<Source>, mark: char, diagnostics: &mut Diagnostics) -> Vec<Row> {
    let file = Text { value: source.text.clone(), place: source.place(0..source.text.len()) };
    let lines = Span::new(&file).split('\n').filter(|line| line.strip_prefix('#').is_none());
    let names = lines.flat_map(|line| line.split(mark)).map(Span::unquoted).filter(|name| !name.is_empty());
    let names = names.take_while(|name| check_decoded(&name.place(), diagnostics));
    names.map(|name| Row { section: "", key: name.to_text(), value: name.to_text() }).collect()
}

/// Lines of `node::InputDtype:…` or `OpType::Type:InputDtype:…`.
fn dtypes(source: &Arc<Source>, diagnostics: &mut Diagnostics) -> Vec<Row> {
    let mut rows = names(source, '\n', diagnostics);
    rows.retain_mut(|Row { section, key, value: line }| {
        let Some(end) = ["InputDtype", "OutputDtype"].into_iter().find_map(|word| line.value.find(word)) else {
            diagnostics.error(&line.place, "this line is not `node::InputDtype:…` or `OpType::Type:InputDtype:…`");
            return false;
        };
        let name = line.value[..end].trim_end_matches([':', ' ']);
        (*section, key.value) = name.strip_prefix("OpType::").map_or(("", name.into()), |kind| ("type", kind.into()));
        true
    });
    rows
}

/// The rows of `op_precision_mode`: those by type, in written order, and then those by name, sorted for a binary
/// search.
fn modes(source: &Arc<Source>, diagnostics: &mut Diagnostics) -> Vec<Row> {
    let form = "`[ByOpType]`, `[ByNodeName]` or `name=high_performance`";
    let mut rows = lines(source, Mark::Last('='), &["ByOpType", "ByNodeName"], form, diagnostics);
    rows.retain(|row| row.has_value(["high_precision", "high_performance"], diagnostics));
    rows.iter().filter(|row| row.section == "ByOpType").for_each(|row| check_type(&row.key, diagnostics));
    rows.sort_by_cached_key(|row| (row.section == "ByNodeName").then(|| row.key.value.clone()));
    rows
}

fn switches(source: &Arc<Source>, diagnostics: &mut Diagnostics) -> Vec<Row> {
    let mut rows = match source.text.lines().any(|line| line.trim_start().starts_with('{')) {
        false => lines(source, Mark::Last(':'), &[""], "`Pass:on` or `Pass:off`", diagnostics),
        true => json(source, r#"`{"Switch": {"GraphFusion": {"Pass": "off"}}}`"#, diagnostics, |path| match *path {
            ["Switch", "GraphFusion", pass] => Some(("", pass)),
            ["Switch", "UBFusion", pass] => Some(("UBFusion", pass)),
            _ => None,
        }),
    };
    rows.retain(|row| {
        let (Text { value: pass, place }, is_valid) = (&row.key, row.has_value(["on", "off"], diagnostics));
        let is_ours = row.section.is_empty()
            && (pass.eq_ignore_ascii_case("all") || Fusion::ALL.iter().any(|it| it.0.is_called(pass)));
        if !is_ours {
            let known = Fusion::ALL.iter().map(|it| it.1);
            diagnostics
                .warning(place, format!("Gearsmith has no such pass, so this `{pass}` is ignored"))
                .suggest(pass, known);
        }
        is_valid && is_ours
    });
    rows
}

fn mixlist(source: &Arc<Source>, diagnostics: &mut Diagnostics) -> Vec<Row> {
    let rows = json(
        source,
        r#"`{"black-list": {"to-add": ["Type"]}, "white-list": {"to-remove": []}}`"#,
        diagnostics,
        |path| match *path {
            [list, change @ ("to-add" | "to-remove")] => ["black-list", "white-list", "gray-list"]
                .into_iter()
                .find(|known| *known == list)
                .map(|list| (list, change)),
            _ => None,
        },
    );
    rows.iter().for_each(|row| check_type(&row.value, diagnostics));
    rows
}

/// A list may name types that the model lacks, so only what can be no type at all is known to be a slip.
fn check_type(Text { value, place }: &Text, diagnostics: &mut Diagnostics) {
    if let Some(odd) = value.trim().chars().find(|&c| !c.is_alphanumeric() && c != '_' || fold(c) != c) {
        diagnostics.error(place, format!("`{value}` is no type of node, since it has {odd:?}"));
    }
}

fn debugging(source: &Arc<Source>, diagnostics: &mut Diagnostics) -> Vec<Row> {
    const OF_ASCEND: [&str; 8] =
        ["oom", "dump_bin", "dump_cce", "dump_loc", "ccec_O0", "ccec_g", "check_flag", "sanitizer"];
    let rows = lines(source, Mark::Last('='), &[""], "`op_debug_config=oom`", diagnostics);
    for word in rows.iter().flat_map(|row| Span::new(&row.value).split(',')).filter(|word| !word.is_empty()) {
        if !OF_ASCEND.iter().any(|known| known.eq_ignore_ascii_case(word.as_str())) {
            let warning = diagnostics.warning(&word.place(), format!("`{word}` is unknown, and is ignored"));
            warning.suggest(&word.folded(), OF_ASCEND);
        }
    }
    rows
}

type Classify = for<'a> fn(&[&'a str]) -> Option<(&'static str, &'a str)>;

/// A row for each string in the file, with the section and the key that `classify` gives for the keys above it.
#[cfg(feature = "driver")]
fn json(source: &Arc<Source>, form: &str, diagnostics: &mut Diagnostics, classify: Classify) -> Vec<Row> {
    use serde_json::Value;

    if !check_decoded(&source.place(0..source.text.len()), diagnostics) {
        return Vec::new();
    }
    let root: Value = match serde_json::from_str(&source.text) {
        Ok(root) => root,
        Err(error) => {
            let start =
                source.text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum::<usize>();
            let at = source.text.floor_char_boundary(start + error.column().saturating_sub(1));
            diagnostics.error(&source.place(at..at), format!("this is not valid JSON: {error}"));
            return Vec::new();
        }
    };
    // `serde_json` keeps no places, so a string is shown where it first stands.
    let (mut starts, mut next) = (std::collections::HashMap::new(), 0);
    for piece in source.text.split_inclusive('"') {
        if let Some(inner) = piece.strip_suffix('"').filter(|_| next > 0) {
            starts.entry(inner).or_insert_with(|| next - 1);
        }
        next += piece.len();
    }
    let text = |value: &str| {
        let start = starts.get(value).copied();
        Text { value: value.into(), place: source.place(start.map_or(0..0, |start| start..start + value.len() + 2)) }
    };
    let (mut pending, mut rows) = (vec![(Vec::new(), &root)], Vec::new());
    while let Some((path, value)) = pending.pop() {
        match (value, classify(&path)) {
            (Value::Object(fields), _) => {
                pending.extend(fields.iter().map(|(key, value)| ([&path[..], &[&**key]].concat(), value)))
            }
            (Value::Array(items), _) => pending.extend(items.iter().map(|item| (path.clone(), item))),
            (Value::String(value), Some((section, key))) => {
                rows.push(Row { section, key: text(key), value: text(value) })
            }
            _ => {
                let place = text(path.last().unwrap_or(&"")).place;
                diagnostics
                    .error(&place, format!("`{value}` has no meaning under `{}`", path.join(".")))
                    .help(format!("the form is {form}"));
            }
        }
    }
    rows
}

#[cfg(not(feature = "driver"))]
fn json(source: &Arc<Source>, _: &str, diagnostics: &mut Diagnostics, _: Classify) -> Vec<Row> {
    diagnostics.error(&source.place(0..0), "a macro cannot read JSON").help("use a build script");
    Vec::new()
}
