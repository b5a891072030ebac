//! The values of an operator's attributes.

use gearsmith_core::DType;

use crate::diagnostics::Diagnostics;
use crate::document::{Kind, Value};
use crate::ir::dag::wrapped;
use crate::ir::operator::{Attribute, AttributeKind, Operator};
use crate::ir::{Argument, Literal, Setting};
use crate::source::{Place, Text};

/// Settles each attribute: as an argument of the call if `runtime` names it, else from `attrs` or its default.
pub(crate) fn settle(
    operator: &Operator,
    attrs: Option<&Value>,
    runtime: &[Text],
    place: &Place,
    diagnostics: &mut Diagnostics,
) -> Option<(Vec<Setting>, Vec<Argument>)> {
    let errors = diagnostics.errors().count();
    let given = attrs.and_then(|attrs| attrs.table("`attrs`", diagnostics)).map_or(&[][..], |table| &table.entries);
    let is = |attribute: &Attribute, key: &Text| {
        attribute.name.value == key.value || attribute.name.value == key.value.to_lowercase()
    };
    for key in given.iter().map(|(key, _)| key).chain(runtime) {
        if !operator.attributes.iter().any(|attribute| is(attribute, key)) {
            let known = operator.attributes.iter().map(|attribute| &*attribute.name.value);
            let message = format!("`{}` has no attribute `{}`", operator.name.value, key.value);
            diagnostics.error(&key.place, message).suggest(&key.value, known);
        }
    }

    let (mut settings, mut arguments) = (Vec::new(), Vec::new());
    for attribute in &operator.attributes {
        let name = &attribute.name.value;
        let written =
            given.iter().find(|(key, _)| is(attribute, key)).map(|(_, value)| value).or(attribute.default.as_ref());
        let value = written.map(|value| literal(attribute, value, diagnostics));
        match (runtime.iter().find(|key| is(attribute, key)), value) {
            (Some(key), _) if attribute.kind == AttributeKind::DType => {
                diagnostics
                    .error(&key.place, format!("`{name}` sets a dtype, so it must be known at build time"))
                    .help("give it in `attrs`");
            }
            (Some(_), value) => {
                settings.push(Setting::Argument(arguments.len()));
                arguments.push(Argument { name: name.clone(), kind: attribute.kind, value: value.flatten() });
            }
            (None, Some(value)) => settings.extend(value.map(Setting::Fixed)),
            (None, None) => {
                let message = format!("`{}` needs a value for `{name}`", operator.name.value);
                diagnostics
                    .error(place, message)
                    .help("give it in `attrs`, or list it in `runtime_attrs` to pass it with each call");
            }
        }
    }
    (diagnostics.errors().count() == errors).then_some((settings, arguments))
}

fn literal(attribute: &Attribute, value: &Value, diagnostics: &mut Diagnostics) -> Option<Literal> {
    use AttributeKind::{Approximate, AxesFrom, Axis, Groups, KeepDim, Scalar, Size, Switch};
    let what = format!("`{}`", attribute.name.value);
    let word = if let Kind::Text(text) = &value.kind { text.trim().to_lowercase() } else { String::new() };
    let whole = |least: i64| match value.kind {
        Kind::Int(number) => i64::try_from(number).ok().filter(|&number| number >= least).map(Literal::Int),
        _ => None,
    };
    let (literal, expected) = match (attribute.kind, &value.kind) {
        (Scalar, &Kind::Int(number)) => (Some(Literal::Float(number as f32)), ""),
        (Scalar, &Kind::Float(number)) if number.is_infinite() || (number as f32).is_finite() => {
            (Some(Literal::Float(number as f32)), "")
        }
        (Scalar, _) => (None, "a number that `f32` can hold"),
        (Switch | KeepDim, _) => (value.switch().map(Literal::Bool), "`true` or `false`"),
        (Approximate, &Kind::Int(number @ (0 | 1))) => (Some(Literal::Approximate { erf: number == 0 }), ""),
        (Approximate, _) => {
            let known = matches!(&*word, "tanh" | "none" | "erf");
            (known.then(|| Literal::Approximate { erf: word != "tanh" }), "\"tanh\" or 1; or \"none\", \"erf\" or 0")
        }
        (AttributeKind::Integer(dtype), _) => {
            let fits = |literal: &Literal| matches!(*literal, Literal::Int(number) if wrapped(number, dtype) == number);
            (whole(i64::MIN).filter(fits), &*format!("a whole number that `{dtype}` can hold"))
        }
        (Axis | AxesFrom, _) => (whole(i64::MIN), "a whole number"),
        (Groups, _) => (whole(1), "a whole number from 1"),
        (Size, _) => (whole(0), "a whole number from 0"),
        (AttributeKind::DType, _) => return named_dtype(value, &what, &FLOATS, diagnostics).map(Literal::DType),
    };
    literal.or_else(|| value.expected(&what, expected, diagnostics))
}

pub(super) const FLOATS: [DType; 3] = [DType::F32, DType::F16, DType::BF16];

/// One of some dtypes, by name.
pub(super) fn dtype(value: &Value, allowed: &[DType], diagnostics: &mut Diagnostics) -> Option<DType> {
    named_dtype(value, "a dtype", allowed, diagnostics)
}

fn named_dtype(value: &Value, what: &str, allowed: &[DType], diagnostics: &mut Diagnostics) -> Option<DType> {
    let named = if let Kind::Text(name) = &value.kind { DType::from_name(name) } else { None };
    let names: Vec<String> = allowed.iter().map(|dtype| format!("\"{dtype}\"")).collect();
    let expected = format!("{} or {}", names[..names.len() - 1].join(", "), names[names.len() - 1]);
    named.filter(|dtype| allowed.contains(dtype)).or_else(|| value.expected(what, &expected, diagnostics))
}
