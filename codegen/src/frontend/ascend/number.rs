//! Sizes and ranges of sizes.

use crate::source::{Place, Text};
use crate::span::Span;

/// The largest size of a dim, and of a tensor: what a pointer offset can hold.
pub(super) const LARGEST: usize = isize::MAX.unsigned_abs();

/// Reads `7`, `2~16`, or `1~-1` and `1~`, which have no upper end. Both ends are included.
pub(crate) fn parse_range(text: &str) -> Result<(usize, Option<usize>), String> {
    range(Span::new(&Text { value: text.into(), place: Place::Nowhere }))
}

pub(super) fn range(span: Span) -> Result<(usize, Option<usize>), String> {
    let Some((low, high)) = span.split_once('~') else {
        return size(span).map(|size| (size, Some(size)));
    };
    if low.is_empty() {
        return Err(format!("the range `{span}` has no lower end"));
    }
    let min = size(low)?;
    if high.is_empty() || is_open(high) {
        return Ok((min, None));
    }
    let max = size(high)?;
    if max < min { Err(format!("the range `{span}` runs backwards")) } else { Ok((min, Some(max))) }
}

pub(super) fn size(span: Span) -> Result<usize, String> {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let text = span.folded();
    if is_digits(&text) {
        text.parse().ok().filter(|size| *size <= LARGEST).ok_or_else(|| format!("`{span}` is too large for a size"))
    } else if text.is_empty() {
        Err("a number is missing here".into())
    } else if text.strip_prefix('-').is_some_and(is_digits) {
        Err(format!("`{span}` is negative, so it is not a size"))
    } else {
        Err(format!("`{span}` is not a whole number"))
    }
}

/// Whether this is `-1`, which stands for any size.
pub(super) fn is_open(span: Span) -> bool {
    span.strip_prefix('-').is_some_and(|digits| digits.folded() == "1")
}
