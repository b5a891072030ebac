//! MindSpore Lite's bracket notation: `[1~4],[8];[1~4],[8]`, where `;` separates inputs and a range makes many gears.

use std::ops::RangeInclusive;

use gearsmith_core::limits;

use super::gear::{Gear, check_count};
use super::number;
use super::report::{Report, every};
use crate::span::Span;

/// The gears of the first input, which every other input must repeat.
pub(super) fn gears<'a>(list: Span<'a>, report: &mut Report) -> Option<Vec<Gear<'a>>> {
    let mut groups = groups(list);
    let first = expand(groups.next().unwrap_or(list), report);
    for group in groups {
        if let (Some(other), Some(first)) = (expand(group, report), &first)
            && !other.iter().map(|gear| &gear.values).eq(first.iter().map(|gear| &gear.values))
        {
            let help = "give every input the same gears: here `;` separates inputs, and `],[` separates gears";
            report.error(&group.place(), "these gears differ from those of the first input").help(help);
        }
    }
    first
}

/// Each input's part of a gear list. A static input's may be left empty.
pub(super) fn groups(list: Span<'_>) -> impl Iterator<Item = Span<'_>> {
    list.split(';').filter(|group| !group.is_empty())
}

/// What stands in each pair of brackets of `[…],[…]`.
pub(super) fn contents<'a>(list: Span<'a>, report: &mut Report) -> Option<Vec<Span<'a>>> {
    let mut contents = Vec::new();
    let mut rest = list;
    while !rest.is_empty() {
        let pair = rest.strip_prefix('[').and_then(|opened| opened.split_once(']'));
        let Some((inside, after)) = pair.filter(|(inside, _)| !inside.contains('[')) else {
            let message = format!("`{rest}` does not start with a pair of brackets");
            report.error(&rest.place(), message).help("write `[64,64],[96,96]`");
            return None;
        };
        contents.push(inside);
        rest = after.strip_prefix(',').unwrap_or(after);
    }
    Some(contents)
}

fn expand<'a>(group: Span<'a>, report: &mut Report) -> Option<Vec<Gear<'a>>> {
    let read = |span: Span<'a>, report: &mut Report| Some((span, ranges(span, report)?));
    let brackets = every(contents(group, report)?.into_iter().map(|span| read(span, report)))?;
    let count = brackets.iter().try_fold(0, |sum, (_, ranges)| product_size(ranges)?.checked_add(sum));
    check_count(group, count, report)?;
    let gears = brackets.iter().flat_map(|(span, ranges)| product(ranges).into_iter().map(|values| (*span, values)));
    Some(gears.zip(1..).map(|((span, values), number)| Gear { number, span, values }).collect())
}

fn ranges(bracket: Span, report: &mut Report) -> Option<Vec<RangeInclusive<usize>>> {
    let count = bracket.split(',').count();
    if count > limits::RANK {
        let message = format!("these brackets hold {count} values, more than a shape has dims");
        report.error(&bracket.place(), message).help("give each gear its own brackets: `[1],[2]`");
        return None;
    }
    every(bracket.split(',').map(|span| {
        let range = number::range(span).and_then(|(min, max)| match max {
            Some(max) => Ok(min..=max),
            None => Err(format!("the range `{span}` has no upper end, so its gears cannot be listed")),
        });
        let help = "brackets hold sizes such as 8, or ranges such as `1~4`";
        range.map_err(|message| report.error(&span.place(), message).help(help)).ok()
    }))
}

fn product_size(ranges: &[RangeInclusive<usize>]) -> Option<usize> {
    ranges.iter().try_fold(1, |size, range| (range.end() - range.start() + 1).checked_mul(size))
}

/// Every combination, with the first range outermost.
fn product(ranges: &[RangeInclusive<usize>]) -> Vec<Vec<usize>> {
    ranges.iter().fold(vec![Vec::new()], |starts, range| {
        starts.iter().flat_map(|start| range.clone().map(|size| [start.as_slice(), &[size]].concat())).collect()
    })
}
