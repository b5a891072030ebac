//! Values as tokens.

use std::fmt::Debug;

use gearsmith_core::DType;
use proc_macro2::{Literal, TokenStream};
use quote::{ToTokens, quote};

use crate::ir::{self, Range, Setting};

pub(super) fn number(value: usize) -> TokenStream {
    if value == usize::MAX { quote!(usize::MAX) } else { Literal::usize_unsuffixed(value).into_token_stream() }
}

pub(super) fn range((least, most): Range) -> TokenStream {
    let (least, most) = (number(least), number(most));
    quote!((#least, #most))
}

pub(super) fn float(value: f32) -> TokenStream {
    match value {
        f32::INFINITY => quote!(f32::INFINITY),
        f32::NEG_INFINITY => quote!(f32::NEG_INFINITY),
        _ if value.is_nan() => quote!(f32::NAN),
        _ => parsed(&format!("{value:?}")),
    }
}

/// What stands before each enum inside one of the core's values, and the name that `Debug` leaves out there.
#[rustfmt::skip]
const INNER_ENUMS: &[(&str, &str)] = &[
    ("View(", "Rearrangement"), ("Gather(", "Indexing"), ("Scatter(", "Indexing"), ("Require(", "Condition"),
    ("Integer(", "Integer"), ("op: ", "Integer"), ("Apply(", "DimOp"), ("Map(", "Arithmetic"), ("padding: ", "Padding"),
    ("statistic: ", "Statistic"), ("input: ", "Layout"), ("output: ", "Layout"), ("undefined: ", "Undefined"),
    ("indexing: ", "Indexing"), ("Algorithm(", "Algorithm"), ("cell: ", "Recurrence"),
    ("Interpreted(", "Interpreted"), ("Combine(", "Integer"), ("Real(", "Real"),
];

/// A variant of an enum that the runtime has under the same names. It holds no text of the user's.
pub(super) fn variant(type_name: &str, value: impl Debug) -> TokenStream {
    let mut text = format!("{type_name}::");
    for letter in format!("{value:?}").chars() {
        let inner =
            letter.is_uppercase().then(|| INNER_ENUMS.iter().find(|(before, _)| text.ends_with(before))).flatten();
        text.extend(inner.into_iter().flat_map(|(_, name)| [name, "::"]));
        text.push(letter);
    }
    parsed(&text)
}

/// A struct of the core that holds only numbers and booleans.
pub(super) fn plain(value: impl Debug) -> TokenStream {
    parsed(&format!("{value:?}"))
}

fn parsed(text: &str) -> TokenStream {
    text.parse().expect("a number or a variant is valid Rust")
}

pub(super) fn option(value: Option<TokenStream>) -> TokenStream {
    value.map_or(quote!(None), |value| quote!(Some(#value)))
}

/// The runtime's type for a dtype in memory.
pub(super) fn storage(dtype: DType) -> &'static str {
    match dtype {
        DType::F16 => "F16",
        DType::BF16 => "Bf16",
        DType::Bool => "Bool",
        other => other.name(),
    }
}

pub(super) fn attribute(literal: ir::Literal) -> TokenStream {
    match literal {
        ir::Literal::Int(value) => parsed(&format!("Attribute::Int({value})")),
        ir::Literal::Float(value) => {
            let value = float(value);
            quote!(Attribute::Float(#value))
        }
        ir::Literal::Bool(value) => quote!(Attribute::Bool(#value)),
        ir::Literal::Approximate { erf: true } => quote!(Attribute::Approximate(Approximate::Erf)),
        ir::Literal::Approximate { erf: false } => quote!(Attribute::Approximate(Approximate::Tanh)),
        ir::Literal::DType(_) => unreachable!("a dtype is settled at build time"),
    }
}

pub(super) fn setting(setting: Setting) -> TokenStream {
    match setting {
        Setting::Fixed(literal) => {
            let value = attribute(literal);
            quote!(Setting::Fixed(#value))
        }
        Setting::Argument(_) => variant("Setting", setting),
    }
}
