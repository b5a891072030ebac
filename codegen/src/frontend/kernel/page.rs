//! `docs/operators.md`, from the standard operators themselves.

use std::fmt::Write;

use super::standard_operators;
use crate::document::Kind;
use crate::ir::operator::{Attribute, Form, Input, Operator, RowBody};

const INTRODUCTION: &str = "\
# Standard operators

<!-- @generated from codegen/kernels. Run the tests with GEARSMITH_BLESS=1 to write it again. -->

Each is one function in [`codegen/kernels`](../codegen/kernels), written in [the row form](kernels.md). They are listed
as `kind(inputs; attributes) → outputs`, with `?` for an optional input. An entry has the first output unless its
`outputs` says otherwise. Matmul, convolution, pooling, attention and FFN have [a page of their own](contractions.md).

- Inputs broadcast as in NumPy. In an operator that reduces, the first input sets the shape.
- `approximate` is `\"tanh\"` or 1, or else `\"none\"`, `\"erf\"` or 0.
- A gate activates its second half, or with `activate_left` its first. Its second output is that activation.
- `mean` and `rstd` are `f32`, and keep the reduced dims as 1. For groups their shape is `[batch, num_groups]`.
- NaN propagates through all of them. The softmax of a row that is all −∞ is NaN.

| Operator | Also | Computes |
|---|---|---|
";

fn row(operator: &Operator) -> String {
    let input = |input: &Input| format!("{}{}", input.name.value, if input.optional { "?" } else { "" });
    let attribute = |Attribute { name, default, .. }: &Attribute| match default.as_ref().map(|value| &value.kind) {
        Some(Kind::Text(text)) => format!("{}={text:?}", name.value),
        Some(Kind::Int(number)) => format!("{}={number}", name.value),
        Some(Kind::Float(number)) => format!("{}={number:?}", name.value),
        Some(Kind::Bool(value)) => format!("{}={value}", name.value),
        _ => name.value.clone(),
    };
    let lists: [Vec<String>; 2] =
        [operator.inputs.iter().map(input).collect(), operator.attributes.iter().map(attribute).collect()];
    let parameters: Vec<String> = lists.iter().filter(|list| !list.is_empty()).map(|list| list.join(", ")).collect();
    let outputs: Vec<&str> = operator.outputs.iter().map(|output| &*output.name.value).collect();
    let aliases: Vec<String> = operator.aliases.iter().map(|alias| format!("`{}`", alias.value)).collect();
    let Form::Row { body: RowBody::Written(body), .. } = &operator.form else {
        unreachable!("the standard operators are in the row form")
    };
    let docs =
        body.function.attrs.iter().filter_map(|attribute| match &attribute.meta.require_name_value().ok()?.value {
            syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(line), .. }) => Some(line.value()),
            _ => None,
        });
    let (name, docs) = (&operator.name.value, docs.collect::<String>());
    format!("| `{name}({}) → {}` | {} |{docs} |", parameters.join("; "), outputs.join(", "), aliases.join(", "))
}

#[test]
fn the_page_lists_every_standard_operator() {
    let mut page = INTRODUCTION.to_owned();
    standard_operators().iter().for_each(|operator| writeln!(page, "{}", row(operator)).unwrap());
    crate::pages::assert_current("operators.md", &page);
}

#[test]
fn the_runtime_documents_every_function() {
    let Some(lang) = crate::pages::in_checkout("runtime/src/lang.rs") else { return };
    let lang = std::fs::read_to_string(lang).unwrap();
    let prelude = super::embedded::prelude();
    let composed = prelude.iter().filter_map(|item| {
        if let syn::Item::Fn(function) = item { Some(function.sig.ident.to_string()) } else { None }
    });
    for name in super::builtins::FUNCTIONS.iter().map(|function| function.0.to_owned()).chain(composed) {
        assert!(
            lang.contains(&format!("\n    {name}(")) || lang.contains(&format!("pub fn {name}(")),
            "`lang` lacks `{name}`"
        );
    }
}
