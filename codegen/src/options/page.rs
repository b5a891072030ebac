//! Writes `docs/options.md` from the table, and keeps it from going stale.

use super::table::{Entry, Fate, entries};
use super::values::Values;

const INTRODUCTION: &str = "\
<!-- Generated from codegen/src/options by `GEARSMITH_BLESS=1 cargo test -p gearsmith-codegen page`. -->

# Options

An option may stand under `[options]` in a spec or in one of its entries, in a [config file](ascend.md#the-config-file),
or on the command line as `--name=value`. All the names in a row mean the same. In a file, the letter case of names and
choices does not matter. A switch also takes `1`, `on`, `yes`, `0`, `off` and `no`.

A wrong value is an error. An unknown name draws a warning that offers the nearest known one.
";

fn page() -> String {
    let sections = [
        section(
            "Shapes and gears",
            "These make up the [gear notation](ascend.md). In a spec they stand in an entry, under the first name.",
            |fate| fate == Fate::Shapes,
        ),
        section("In effect", "Gearsmith acts on these.", |fate| fate == Fate::Honoured),
        section(
            "For models",
            "These act on a [model](models.md). Where there is none, each draws a warning.",
            |fate| fate == Fate::ForModels,
        ),
        section(
            "MindSpore Lite's quantiser",
            "These are [mapped onto ours](compression.md#the-converters-settings).",
            |fate| fate == Fate::Mapped,
        ),
        section("No effect here", "Each draws a note, which says why or what is done instead.", |fate| {
            fate == Fate::NoEffect
        }),
        section(
            "Refused",
            "Ignoring these would change results, so they stop a build, unless they have a value that is listed.\n`gearsmith gears` only warns.",
            |fate| fate == Fate::Refused,
        ),
    ];
    INTRODUCTION.to_string() + &sections.concat()
}

fn section(title: &str, lead: &str, belongs: fn(Fate) -> bool) -> String {
    let entries: Vec<&Entry> = entries().filter(|entry| belongs(entry.fate)).collect();
    let with_values = entries.iter().any(|entry| !matches!(entry.values, Values::Any));
    let head =
        if with_values { "| Names | Values | Meaning |\n|---|---|---|" } else { "| Names | Meaning |\n|---|---|" };
    let rows: Vec<String> = entries.into_iter().map(|entry| row(entry, with_values)).collect();
    format!("\n## {title}\n\n{lead}\n\n{head}\n{}\n", rows.join("\n"))
}

fn row(entry: &Entry, with_values: bool) -> String {
    let values = match entry.values {
        _ if !with_values => String::new(),
        Values::Any => " |".into(),
        values => format!(" {values} |"),
    };
    format!("| `{}` |{values} {} |", entry.names.join("`, `"), entry.meaning)
}

#[test]
fn is_current() {
    crate::pages::assert_current("options.md", &page());
}
