//! A gear as it was written in any notation, and how many there may be.

use gearsmith_core::limits;

use super::report::Report;
use crate::span::Span;

pub(super) struct Gear<'a> {
    /// Its position in the list, from 1.
    pub number: usize,
    pub span: Span<'a>,
    pub values: Vec<usize>,
}

/// Refuses more gears than an entry can have. A `count` of `None` has overflowed.
pub(super) fn check_count(list: Span, count: Option<usize>, report: &mut Report) -> Option<()> {
    if count.is_some_and(|count| count <= limits::GEARS) {
        return Some(());
    }
    let count = count.map_or("too many".into(), |count| count.to_string());
    let message = format!("this makes {count} gears, but the limit is {}", limits::GEARS);
    report.error(&list.place(), message).help("keep the commonest shapes, and leave the others to the fallback");
    None
}
