//! Gear lists in the flat notation, and the rules that hold for gears in any notation.

use std::collections::HashMap;

use super::field::{Dialect, Field};
use super::gear::{Gear, check_count};
use super::report::{Report, every};
use super::{brackets, number};
use crate::span::{Span, fold};

const LARGEST_BATCH: usize = 2048;

/// The kinds of gear list, which differ in the dims that their values go to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Dims,
    Batch,
    Image,
    Brackets,
}

pub(super) struct GearList<'a> {
    pub field: Field<'a>,
    pub kind: Kind,
    /// Those that could be read.
    pub gears: Vec<Gear<'a>>,
}

/// Reads a gear list, of which Ascend's tools would take `ascend_limit` gears.
pub(super) fn parse<'a>(field: Field<'a>, ascend_limit: usize, report: &mut Report) -> Option<GearList<'a>> {
    let kind = match field.key {
        "dynamic_batch_size" => Kind::Batch,
        "dynamic_image_size" => Kind::Image,
        _ if field.value.contains('[') => Kind::Brackets,
        _ => Kind::Dims,
    };
    check_spelling(field, kind, report);
    let list = field.value.strip_suffix(';').unwrap_or(field.value);
    if list.is_empty() {
        report.error(&field.value.place(), format!("`{}` lists no gears", field.key)).help("add some, or remove it");
        return None;
    }
    let gears = match kind {
        Kind::Brackets => brackets::gears(list, report)?.into_iter().map(Some).collect(),
        Kind::Dims | Kind::Image => flat(list, list.split(';').collect(), report)?,
        Kind::Batch => {
            let sizes = list.strip_suffix(',').unwrap_or(list).split(';').flat_map(|part| part.split(','));
            flat(list, sizes.collect(), report)?
        }
    };
    check_ascend_count(list, gears.len(), ascend_limit, report);
    let gears: Vec<Gear> = gears.into_iter().flatten().collect();
    check_duplicates(&gears, report);
    if kind == Kind::Batch {
        check_batch_sizes(&gears, report);
    }
    Some(GearList { field, kind, gears })
}

fn flat<'a>(list: Span<'a>, gears: Vec<Span<'a>>, report: &mut Report) -> Option<Vec<Option<Gear<'a>>>> {
    check_count(list, Some(gears.len()), report)?;
    let gear = |(span, number): (Span<'a>, usize)| {
        Some(Gear { number, span, values: every(span.split(',').map(|span| value(span, report)))? })
    };
    Some(gears.into_iter().zip(1..).map(gear).collect())
}

fn value(span: Span, report: &mut Report) -> Option<usize> {
    if span.contains('~') {
        let help = "list each size, or drop the gears and write the range in `input_shape`";
        report.error(&span.place(), format!("`{span}` is a range, but a gear has exact sizes")).help(help);
        return None;
    }
    let help = "a gear list holds sizes such as 64, separated by `,` and `;`";
    number::size(span).map_err(|message| report.error(&span.place(), message).help(help)).ok()
}

fn check_duplicates(gears: &[Gear], report: &mut Report) {
    let mut seen = HashMap::new();
    for gear in gears {
        let first = *seen.entry(&gear.values).or_insert(gear.number);
        if first != gear.number {
            let message = format!("gear {} is a duplicate of gear {first}", gear.number);
            report.error(&gear.span.place(), message).help("list each gear once");
        }
    }
}

fn check_ascend_count(list: Span, count: usize, limit: usize, report: &mut Report) {
    if count == 1 {
        report.quirk(&list.place(), "a list with only one gear").help("add a second, or write the shape without -1");
    } else if count > limit {
        let help = "drop some; an Ascend 950, named by `ge.socVersion`, takes 256";
        report.quirk(&list.place(), format!("more than {limit} gears, and this list has {count}")).help(help);
    }
}

fn check_batch_sizes(gears: &[Gear], report: &mut Report) {
    for gear in gears.iter().filter(|gear| gear.values.iter().any(|size| !(1..=LARGEST_BATCH).contains(size))) {
        let what = format!("a batch size outside 1 to {LARGEST_BATCH}");
        report.quirk(&gear.span.place(), what).help("give these gears as `dynamic_dims`");
    }
}

fn check_spelling(Field { key, value, dialect }: Field, kind: Kind, report: &mut Report) {
    match (kind, dialect) {
        (Kind::Brackets, Dialect::Context) => {}
        (Kind::Brackets, _) => {
            report.quirk(&value.place(), "gears in brackets outside `[ascend_context]`").help("write `64,64;96,96`");
        }
        (Kind::Dims, Dialect::Context) => {
            report
                .quirk(&value.place(), "gears without brackets in `[ascend_context]`")
                .help("write `[64,64],[96,96]`");
        }
        (Kind::Batch | Kind::Image, Dialect::Graph) => {
            report.quirk(&value.place(), format!("`{key}` in `[ge_graph_options]`")).help("use `ge.dynamicDims`");
        }
        _ => {}
    }
    if kind != Kind::Brackets
        && let Some((_, place)) = value.find(|c| fold(c).is_whitespace())
    {
        report.quirk(&place, "white space in a gear list").help("remove it");
    }
    if kind == Kind::Batch
        && let Some((_, place)) = value.strip_suffix(';').unwrap_or(value).find(|c| fold(c) == ';')
    {
        report.quirk(&place, "`;` between batch sizes").help("separate them with `,`");
    }
}
