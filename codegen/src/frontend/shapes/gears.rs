//! Gears and bounds over named dims.

use std::collections::HashMap;

use gearsmith_core::limits;

use super::Shapes;
use crate::diagnostics::Diagnostics;
use crate::document::{Kind, Table, Value};
use crate::frontend::ascend::parse_range;
use crate::ir::{Gear, Range, describe_range};
use crate::source::Text;

/// A number, or a string such as "2~16".
pub(super) fn range(value: &Value, what: &str, expected: &str, diagnostics: &mut Diagnostics) -> Option<Range> {
    match &value.kind {
        &Kind::Int(size @ 0..=0x7fff_ffff_ffff_ffff) => usize::try_from(size).ok().map(|size| (size, size)),
        Kind::Text(text) => match parse_range(text) {
            Ok((least, most)) => return Some((least, most.unwrap_or(usize::MAX))),
            Err(cause) => {
                diagnostics.error(&value.place, cause);
                return None;
            }
        },
        _ => None,
    }
    .or_else(|| value.expected(what, expected, diagnostics))
}

fn size_or_range(value: &Value, diagnostics: &mut Diagnostics) -> Option<Range> {
    range(value, "a size", "a whole number from 0, or a range such as \"2~16\"", diagnostics)
}

/// The symbol that each key of a table names.
fn symbols(table: &Table, shapes: &Shapes, diagnostics: &mut Diagnostics) -> Vec<Option<usize>> {
    let known = shapes.symbols.iter().map(|symbol| &*symbol.name);
    let positions: HashMap<&str, usize> = known.clone().enumerate().rev().map(|(at, name)| (name, at)).collect();
    let find = |(Text { value: name, place }, _): &(Text, Value)| {
        let found = positions.get(&**name).copied();
        if found.is_none() {
            diagnostics.error(place, format!("no input has a dim named `{name}`")).suggest(name, known.clone());
        }
        found
    };
    table.entries.iter().map(find).collect()
}

/// A table is the product of its lists. A list is its tables, one after another.
pub(super) fn read(value: &Value, shapes: &mut Shapes, diagnostics: &mut Diagnostics) {
    let tables: Vec<(&Value, &Table)> =
        value.items().iter().filter_map(|item| Some((item, item.table("a gear", diagnostics)?))).collect();
    let product = |table: &Table| {
        table.entries.iter().fold(1usize, |count, (_, sizes)| count.saturating_mul(sizes.items().len()))
    };
    let count = tables.iter().fold(0usize, |count, (_, table)| count.saturating_add(product(table)));
    if count > limits::GEARS {
        diagnostics
            .error(&value.place, format!("these are {count} gears, over the limit of {} an entry", limits::GEARS))
            .help("a range such as \"17~512\" is one gear, and other shapes still run through the fallback");
        return;
    }
    if tables.iter().all(|(_, table)| table.entries.is_empty()) {
        return;
    }
    let (_, first) = tables[0];
    let symbols = symbols(first, shapes, diagnostics);

    let mut gears = Vec::new();
    for (item, table) in &tables {
        let names = |table: &Table| {
            let names = Vec::from_iter(table.entries.iter().map(|(name, _)| format!("`{}`", name.value)));
            if names.is_empty() { "nothing".into() } else { names.join(", ") }
        };
        let by_name: HashMap<_, _> = table.entries.iter().map(|(name, sizes)| (&name.value, sizes)).collect();
        let lists = first.entries.iter().map(|(name, _)| by_name.get(&name.value)).collect::<Option<Vec<_>>>();
        let Some(lists) = lists.filter(|lists| lists.len() == table.entries.len()) else {
            diagnostics
                .error(&item.place, format!("this gear binds {}, but the first binds {}", names(table), names(first)))
                .help("every gear binds the same dims; the range \"0~\" takes any size");
            continue;
        };
        if let Some(empty) = lists.iter().find(|sizes| sizes.items().is_empty()) {
            diagnostics
                .error(&empty.place, "this list is empty, so it makes no gear")
                .help("a dim that `gears` leaves out stays open");
            continue;
        }
        let mut partial = vec![Gear { ranges: Vec::new(), place: item.place.clone() }];
        for sizes in &lists {
            let sizes: Vec<_> =
                sizes.items().iter().filter_map(|size| Some((size_or_range(size, diagnostics)?, size))).collect();
            let longer = |(mut gear, (range, size)): (Gear, &(Range, &Value))| {
                gear.ranges.push(*range);
                if lists.len() == 1 { Gear { place: size.place.clone(), ..gear } } else { gear }
            };
            let with_each = |gear| std::iter::repeat_n(gear, sizes.len()).zip(&sizes).map(longer);
            partial = partial.into_iter().flat_map(with_each).collect();
        }
        gears.extend(partial);
    }
    if let Some(geared) = symbols.into_iter().collect() {
        (shapes.geared, shapes.gears) = (geared, gears);
    }
}

pub(super) fn read_bounds(value: &Value, shapes: &mut Shapes, diagnostics: &mut Diagnostics) {
    let Some(table) = value.table("`bounds`", diagnostics) else { return };
    let of_inputs = shapes.symbols.len();
    shapes.symbols.append(&mut shapes.of_outputs);
    for (symbol, (_, range)) in symbols(table, shapes, diagnostics).into_iter().zip(&table.entries) {
        if let (Some(index), Some(bounds)) = (symbol, size_or_range(range, diagnostics)) {
            shapes.symbols[index].bounds = bounds;
        }
    }
    shapes.of_outputs = shapes.symbols.split_off(of_inputs);
}

/// Reports gears that no call could reach.
pub(super) fn check(shapes: &Shapes, diagnostics: &mut Diagnostics) {
    let within = |inner: &Range, outer: &Range| outer.0 <= inner.0 && inner.1 <= outer.1;
    for (index, gear) in shapes.gears.iter().enumerate() {
        let number = index + 1;
        for (symbol, range) in shapes.geared.iter().map(|&symbol| &shapes.symbols[symbol]).zip(&gear.ranges) {
            // A range without an end stops at the bounds.
            if !within(&(range.0, if range.1 == usize::MAX { range.0 } else { range.1 }), &symbol.bounds) {
                let (name, range, bounds) = (&symbol.name, describe_range(*range), describe_range(symbol.bounds));
                diagnostics
                    .error(&gear.place, format!("gear {number} has `{name}` = {range}, outside its bounds {bounds}"));
            }
        }
        let covers =
            |earlier: &Gear| gear.ranges.iter().zip(&earlier.ranges).all(|(ours, theirs)| within(ours, theirs));
        if let Some(earlier) = shapes.gears[..index].iter().position(covers) {
            let (verb, help) = match shapes.gears[earlier].ranges == gear.ranges {
                true => ("repeats", "remove one of them"),
                false => ("lies within", "the first gear that matches is taken, so put the narrower one first"),
            };
            diagnostics.error(&gear.place, format!("gear {number} {verb} gear {}", earlier + 1)).help(help);
        }
    }
}
