//! An entry's [`Info`] as JSON.

use std::ffi::CString;

use crate::{Dimension, Info, TensorInfo};

pub(super) fn json(info: &Info) -> CString {
    let dim = |dim: &Dimension| if let Dimension::Named(name) = dim { string(name) } else { dim.to_string() };
    let tensor = |TensorInfo { name, dtype, dims }: &TensorInfo| {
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
