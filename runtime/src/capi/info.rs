//! Reports as text: an entry's [`Info`] and its speeds in JSON.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::time::Duration;

use crate::{Dimension, GearSpeed, Info, TensorInfo};

/// A copy that lasts until this thread's next.
pub(super) fn lend(text: &str) -> *const c_char {
    thread_local!(static LENT: RefCell<CString> = RefCell::default());
    LENT.set(CString::new(text.replace('\0', "\\0")).unwrap_or_default());
    LENT.with_borrow(|text| text.as_ptr())
}

/// Each after the name of its entry.
pub(super) fn speeds(speeds: &[(&str, GearSpeed)]) -> String {
    let object = |(entry, GearSpeed { gear, dtype, time, tuned, is_slow }): &(&str, GearSpeed)| {
        let [time, tuned] = [Some(*time), *tuned]
            .map(|time| time.map_or("null".into(), |time: Duration| time.as_secs_f64().to_string()));
        let start = format!("\"entry\": {}, \"gear\": {gear}, \"dtype\": \"{dtype}\"", string(entry));
        format!("{{{start}, \"seconds\": {time}, \"tuned_seconds\": {tuned}, \"is_slow\": {is_slow}}}")
    };
    format!("[{}]", joined(speeds, object))
}

pub(super) fn json(info: &Info) -> CString {
    let dim = |dim: &Dimension| if let Dimension::Named(name) = dim { string(name) } else { dim.to_string() };
    let tensor = |TensorInfo { name, dtype, shape: dims }: &TensorInfo| {
        let dtype = dtype.map_or("null".into(), |dtype| string(dtype.name()));
        let dims = dims.as_ref().map_or("null".into(), |dims| format!("[{}]", joined(dims, dim)));
        format!("{{\"name\": {}, \"dtype\": {dtype}, \"shape\": {dims}}}", string(name))
    };
    let binding = |&(name, least, most): &(&str, usize, usize)| match most {
        _ if least == most => format!("{}: {least}", string(name)),
        usize::MAX => format!("{}: [{least}, null]", string(name)),
        _ => format!("{}: [{least}, {most}]", string(name)),
    };
    let [inputs, outputs, weights] = [&info.inputs, &info.outputs, &info.weights].map(|list| joined(list, tensor));
    let gears = joined(&info.gears, |gear| format!("{{{}}}", joined(gear, binding)));
    let text =
        format!("{{\"inputs\": [{inputs}], \"outputs\": [{outputs}], \"weights\": [{weights}], \"gears\": [{gears}]}}");
    CString::new(text).expect("strings have their NULs escaped")
}

fn joined<T>(items: &[T], each: impl Fn(&T) -> String) -> String {
    items.iter().map(each).collect::<Vec<_>>().join(", ")
}

fn string(text: &str) -> String {
    let escaped =
        |c: char| if c < ' ' || c == '"' || c == '\\' { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    format!("\"{}\"", text.chars().map(escaped).collect::<String>())
}
