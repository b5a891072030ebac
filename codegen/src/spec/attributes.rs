//! The values of an operator's attributes.

use gearsmith_core::DType;

use super::{Kind, Value};
use crate::diagnostics::Diagnostics;
use crate::graph::{Argument, Literal, Setting};
use crate::language::{Attribute, AttributeKind, Operator};
use crate::source::{Place, Text};

/// Settles each attribute: as an argument of the call if `runtime` names it, else from `attrs` or its default.
pub(super) fn settle(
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
        (Switch | KeepDim, &Kind::Bool(value)) => (Some(Literal::Bool(value)), ""),
        (Switch | KeepDim, &Kind::Int(number @ (0 | 1))) => (Some(Literal::Bool(number == 1)), ""),
        (Switch | KeepDim, _) => (None, "`true` or `false`"),
        (Approximate, &Kind::Int(number @ (0 | 1))) => (Some(Literal::Approximate { erf: number == 0 }), ""),
        (Approximate, _) => {
            let known = matches!(&*word, "tanh" | "none" | "erf");
            (known.then(|| Literal::Approximate { erf: word != "tanh" }), "\"tanh\" or 1; or \"none\", \"erf\" or 0")
        }
        (Axis | AxesFrom, _) => (whole(i64::MIN), "a whole number"),
        (Groups, _) => (whole(1), "a whole number from 1"),
        (Size, _) => (whole(0), "a whole number from 0"),
        (AttributeKind::DType, _) => {
            (DType::from_name(&word).filter(|dtype| dtype.is_float()).map(Literal::DType), FLOATS)
        }
    };
    literal.or_else(|| value.expected(&format!("`{}`", attribute.name.value), expected, diagnostics))
}

const FLOATS: &str = "\"f32\", \"f16\" or \"bf16\"";

/// A dtype by name. Unless `any`, a float.
pub(super) fn dtype(value: &Value, any: bool, diagnostics: &mut Diagnostics) -> Option<DType> {
    let named = if let Kind::Text(name) = &value.kind { DType::from_name(name) } else { None };
    let expected = if any { "\"f32\", \"f16\", \"bf16\", \"i32\" or \"i64\"" } else { FLOATS };
    named.filter(|dtype| any || dtype.is_float()).or_else(|| value.expected("a dtype", expected, diagnostics))
}
