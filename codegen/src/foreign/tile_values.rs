//! The bytes of a tiling struct as C++ literals, for the Ascend tiling export.

use gearsmith_templates::{TilingField, TilingMember, TilingStruct};

use super::stems;

/// What a gear has beside the fields, and the parameter of its `Fill`.
const OF_A_GEAR: [&str; 5] = ["dims", "dtype", "tiling_key", "block_dim", "data"];

/// Each number or array in a struct, with its offset; and the size of the struct.
pub(super) fn members(data: &TilingStruct, nested: &[TilingStruct]) -> (Vec<(TilingMember, usize)>, usize) {
    let mut all = Vec::new();
    let size = flatten(data, nested, "", 0, &mut all);
    let names = stems(OF_A_GEAR.into_iter().chain(all.iter().map(|(member, _)| &*member.name)));
    all.iter_mut().zip(names.into_iter().skip(OF_A_GEAR.len())).for_each(|((member, _), name)| member.name = name);
    (all, size)
}

/// Returns where it ends.
fn flatten(
    own: &TilingStruct,
    nested: &[TilingStruct],
    path: &str,
    mut at: usize,
    all: &mut Vec<(TilingMember, usize)>,
) -> usize {
    for field in &own.fields {
        let name = format!("{path}{}", field.name);
        if let Some(inner) = nested.iter().find(|inner| inner.name == field.element) {
            at = flatten(inner, nested, &format!("{name}."), at.next_multiple_of(8), all);
        } else {
            at = at.next_multiple_of(width(field));
            all.push((TilingMember { name, field: field.clone(), path: path.into() }, at));
            at = at.saturating_add(width(field).saturating_mul(field.length.unwrap_or(1))).min(isize::MAX as usize);
        }
    }
    at.next_multiple_of(8)
}

fn width(field: &TilingField) -> usize {
    let bits = field.element.trim_matches(|c: char| !c.is_ascii_digit()).parse();
    bits.unwrap_or(if field.element == "float" { 32 } else { 64 }) / 8
}

/// `bytes` begin with the field.
pub(super) fn literal(field: &TilingField, bytes: &[u8]) -> String {
    let number = |bytes: &[u8]| {
        let (bits, spare) = (bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)), 64 - 8 * bytes.len());
        let float = |value: f64, text: String| match value {
            _ if value.is_nan() => "__builtin_nan(\"\")".into(),
            _ if value.is_infinite() => format!("{}__builtin_inf()", if value < 0.0 { "-" } else { "" }),
            _ => text,
        };
        match (&*field.element, bits.cast_signed() << spare >> spare) {
            ("float", _) => float(f32::from_bits(bits as u32).into(), format!("{:?}f", f32::from_bits(bits as u32))),
            ("double", _) => float(f64::from_bits(bits), format!("{:?}", f64::from_bits(bits))),
            ("int64_t", i64::MIN) => "INT64_MIN".into(),
            (element, signed) if element.starts_with("int") => signed.to_string(),
            _ => format!("{bits}{}", if bits > i64::MAX as u64 { "u" } else { "" }),
        }
    };
    let numbers = Vec::from_iter(bytes.chunks(width(field)).take(field.length.unwrap_or(1)).map(number)).join(", ");
    if field.length.is_some() { format!("{{{numbers}}}") } else { numbers }
}
