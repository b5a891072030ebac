//! Which inputs and outputs of a model `state` names.

use std::collections::BTreeMap;

use super::Model;
use crate::diagnostics::{Diagnostics, Severity};
use crate::document::{Kind, Value};
use crate::frontend::shapes::Shapes;
use crate::options::Options;
use crate::source::{Place, Text};

/// What exporters call the inputs of a state, and its outputs.
const USUAL: &[&[[&str; 2]]] = &[
    &[["past_key_values.*", "present.*"]],
    &[["past_key_values.*", "present_key_values.*"]],
    &[["past_*", "present_*"]],
    &[["past.*", "present.*"]],
    &[["state", "stateN"]],
    &[["h", "hn"], ["c", "cn"]],
];

/// The slots of a state, by the names of their inputs.
pub(crate) type Mapping<'a> = BTreeMap<String, Slot<'a>>;

#[derive(Default)]
pub(crate) struct Slot<'a> {
    /// False in a model that only fills the state of another.
    has_input: bool,
    /// The output that continues it.
    pub output: Option<&'a str>,
}

/// What `*` stands for in a name.
fn starred<'a>(pattern: &str, name: &'a str) -> Option<&'a str> {
    match pattern.split_once('*') {
        Some((before, after)) => name.strip_prefix(before)?.strip_suffix(after),
        None => (pattern == name).then_some(""),
    }
}

impl Model {
    /// From the spec's `table`, or else from the option.
    pub fn state(
        &self,
        table: Option<&Value>,
        shapes: &Shapes,
        options: &Options,
        place: &Place,
        diagnostics: &mut Diagnostics,
    ) -> Mapping<'_> {
        let (inputs, mut all) = (Vec::from_iter(shapes.inputs.iter().map(|it| &*it.name.value)), Mapping::new());
        let outputs = || self.graph.outputs.iter().map(|output| &*output.name);
        let Some(pairs) = written(table, options, diagnostics) else {
            let is_whole = |pair: &[&str; 2]| {
                let own = self.matches(*pair, &inputs);
                own.values().all(|it| it.has_input) && own.values().any(|it| it.output.is_some())
            };
            if let Some(pairs) = USUAL.iter().find(|pairs| pairs.iter().all(is_whole)) {
                let flag = Vec::from_iter(pairs.iter().map(|[input, output]| format!("{input}={output}"))).join(";");
                let key = Vec::from_iter(pairs.iter().map(|[input, output]| format!("\"{input}\" = \"{output}\"")));
                diagnostics
                    .report(Severity::Note, place, format!("the model seems to have a state, in `{}`", pairs[0][0]))
                    .help(format!("`--state \"{flag}\"` or `state = {{ {} }}` keeps it in place", key.join(", ")))
                    .help("with `state = \"none\"`, each call passes it");
            }
            return all;
        };
        for [input, output] in &pairs {
            let (own, stars) = (self.matches([&input.value, &output.value], &inputs), input.value.matches('*').count());
            if stars > 1 || stars != output.value.matches('*').count() {
                let message = format!("`{}` and `{}` need one `*` each, or none", input.value, output.value);
                diagnostics.error(&input.place, message);
            } else if own.values().all(|it| it.output.is_none()) {
                let message = format!("the model has no output `{}`", output.value);
                diagnostics.error(&output.place, message).suggest(&output.value, outputs());
            } else if own.values().all(|it| !it.has_input) {
                let message = format!("the model has no input `{}`", input.value);
                match stars {
                    0 => diagnostics.error(&input.place, message).suggest(&input.value, inputs.iter().copied()),
                    _ => {
                        diagnostics.warning(&input.place, message).help("so this entry only fills the state of another")
                    }
                };
            }
            for (name, slot) in own {
                let is_taken = slot.output.is_some() && all.values().any(|other| other.output == slot.output);
                if let Some(twice) = slot.output.filter(|_| is_taken).or(all.contains_key(&name).then_some(&name)) {
                    diagnostics.error(&input.place, format!("`{twice}` is in the state already"));
                    break;
                }
                all.insert(name, slot);
            }
        }
        all
    }

    fn matches(&self, [input, output]: [&str; 2], inputs: &[&str]) -> Mapping<'_> {
        let read = inputs.iter().filter(|name| starred(input, name).is_some());
        let mut own: Mapping<'_> = read.map(|&name| (name.into(), Slot { has_input: true, output: None })).collect();
        for name in self.graph.outputs.iter().map(|output| &*output.name) {
            starred(output, name)
                .inspect(|text| own.entry(input.replacen('*', text, 1)).or_default().output = Some(name));
        }
        own
    }
}

fn written(table: Option<&Value>, options: &Options, diagnostics: &mut Diagnostics) -> Option<Vec<[Text; 2]>> {
    if let Some(table) = table {
        let entries = table.table("`state`", diagnostics).map_or(&[][..], |table| &table.entries);
        let pair = |(input, output): &(Text, Value)| {
            if let Kind::Table(_) = output.kind {
                let help = "put it in quotes, as in `\"past.0\" = \"present.0\"`";
                diagnostics.error(&input.place, "TOML reads a name with a dot as a table").help(help);
                return None;
            }
            Some([input.clone(), output.text(&format!("the output that continues `{}`", input.value), diagnostics)?])
        };
        return Some(entries.iter().filter_map(pair).collect());
    }
    let list = options.span("state")?;
    let items = list.split(';').filter(|item| !item.is_empty() && !list.as_str().eq_ignore_ascii_case("none"));
    let pair = |item: crate::span::Span<'_>| {
        let Some((input, output)) = item.split_once('=') else {
            let help = "write the input, `=` and the output, as in `past_key_values.*=present.*`";
            diagnostics.error(&item.place(), format!("`{item}` names no output")).help(help);
            return None;
        };
        Some([input, output].map(|name| name.unquoted().to_text()))
    };
    Some(items.filter_map(pair).collect())
}
