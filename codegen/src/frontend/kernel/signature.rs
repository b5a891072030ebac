//! Reads a kernel's operands and attributes from its signature.

use std::rc::Rc;

use gearsmith_core::{DType, Role};
use syn::{Expr, Item, ItemFn, ReturnType, Stmt, Type};

use super::attribute::Declared;
use super::parameters::{Parameters, named_parameters, type_parts};
use super::tile;
use crate::diagnostics::Diagnostics;
use crate::document::Table;
use crate::ir::operator::{Attribute, AttributeKind, Body, Form, Input, Operator, Output, RowBody};
use crate::places::Places;
use crate::source::Text;

const ATTRIBUTE_TYPES: &[(&str, AttributeKind)] = &[
    ("f32", AttributeKind::Scalar),
    ("i8", AttributeKind::Integer(DType::I8)),
    ("u8", AttributeKind::Integer(DType::U8)),
    ("i32", AttributeKind::Integer(DType::I32)),
    ("i64", AttributeKind::Integer(DType::I64)),
    ("bool", AttributeKind::Switch),
    ("Approximate", AttributeKind::Approximate),
    ("Axis", AttributeKind::Axis),
    ("AxesFrom", AttributeKind::AxesFrom),
    ("Groups", AttributeKind::Groups),
    ("KeepDim", AttributeKind::KeepDim),
    ("DType", AttributeKind::DType),
];

const TENSOR_TYPES: &[(&str, Role)] =
    &[("Row", Role::Row), ("PerRow", Role::PerRow), ("Channel", Role::Channel), ("PerColumn", Role::PerColumn)];

pub(super) fn read(
    item: Item,
    declared: Declared,
    places: &Rc<Places>,
    diagnostics: &mut Diagnostics,
) -> Option<Operator> {
    let Declared { mut table, tile } = declared;
    let (name, body) = find_function(item, places, diagnostics)?;
    let (mut parameters, form) = match tile.is_empty() && !tile::takes_a_tile(&body.function) {
        true => (
            row_parameters(&body, &mut table, diagnostics),
            Form::Row { body: RowBody::Written(body), reduces: false, needs_span: false },
        ),
        false => tile::read(body, tile, diagnostics).map(|(parameters, form)| (parameters, Form::Tile(form)))?,
    };

    let defaults = table.take("attrs").and_then(|attrs| attrs.table("`attrs`", diagnostics).cloned());
    for (key, value) in defaults.into_iter().flat_map(|table| table.entries) {
        match parameters.attributes.iter_mut().find(|attribute| attribute.name.value == key.value) {
            Some(attribute) => attribute.default = Some(value),
            None => {
                let known = parameters.attributes.iter().map(|attribute| &*attribute.name.value);
                diagnostics
                    .error(&key.place, format!("`{}` has no attribute `{}`", name.value, key.value))
                    .suggest(&key.value, known);
            }
        }
    }
    let aliases = table.take("alias").map_or_else(Vec::new, |names| names.texts("`alias`", diagnostics));
    let Parameters { inputs, attributes, outputs } = parameters;
    Some(Operator { name, aliases, inputs, attributes, outputs, form, entry: table })
}

/// The kernel is the function itself; or in a module, the function of the module's name, or else its only `pub` one.
fn find_function(item: Item, places: &Rc<Places>, diagnostics: &mut Diagnostics) -> Option<(Text, Body)> {
    let body = |function, siblings| Body { function, siblings, places: places.clone() };
    match item {
        Item::Fn(function) => Some((places.text(&function.sig.ident), body(function, Vec::new()))),
        Item::Mod(syn::ItemMod { ident, content: Some((_, mut items)), .. }) => {
            let matching = |test: &dyn Fn(&ItemFn) -> bool| -> Vec<usize> {
                (0..items.len())
                    .filter(|&index| matches!(&items[index], Item::Fn(function) if test(function)))
                    .collect()
            };
            let public = matching(&|function| !matches!(function.vis, syn::Visibility::Inherited));
            let named = matching(&|function| function.sig.ident == ident);
            let (([index], _) | ([], [index])) = (&named[..], &public[..]) else {
                diagnostics
                    .error(&places.of(&ident), "cannot tell which function of this module is the kernel")
                    .help(format!("name it `{ident}`, or make it the only `pub` function"));
                return None;
            };
            let Item::Fn(function) = items.remove(*index) else { return None };
            Some((places.text(&ident), body(function, items)))
        }
        other => {
            diagnostics
                .error(&places.of(&other), "`#[kernel]` goes on a function, or on an inline module that holds one");
            None
        }
    }
}

fn row_parameters(body: &Body, table: &mut Table, diagnostics: &mut Diagnostics) -> Parameters {
    let (places, signature) = (&*body.places, &body.function.sig);
    if !signature.generics.params.is_empty() {
        diagnostics
            .error(&places.of(&signature.generics), "a row-form kernel has no generic parameters")
            .help("`Row` stands for each dtype in `dtypes(…)`");
    }
    if let Some(token) = &signature.asyncness {
        diagnostics.error(&places.of(token), "a kernel cannot be `async`");
    }

    let errors = diagnostics.errors().count();
    let mut parameters = Parameters::default();
    for (name, ty) in named_parameters(body, diagnostics) {
        let (optional, inner) = match type_parts(ty) {
            Some((outer, Some(inner))) if outer == "Option" => (true, inner),
            _ => (false, ty),
        };
        let written = type_parts(inner).map(|(name, _)| name).unwrap_or_default();
        if let Some((role, dtype)) = tensor_type(inner, places, diagnostics) {
            if role == Role::PerColumn {
                diagnostics
                    .error(&places.of(ty), "only an output is `PerColumn`")
                    .help("an input with the shape of one row is a `Row`, and broadcasts");
            }
            parameters.inputs.push(Input { name, role, dtype, optional });
        } else if let Some(&(_, kind)) = ATTRIBUTE_TYPES.iter().find(|(known, _)| *known == written && !optional) {
            let once = |kind: AttributeKind| {
                (kind.places_rows(), kind == AttributeKind::KeepDim, kind == AttributeKind::DType)
            };
            let same = |other: &&Attribute| once(kind) != (false, false, false) && once(other.kind) == once(kind);
            if let Some(other) = parameters.attributes.iter().find(same) {
                diagnostics
                    .error(&places.of(ty), format!("`{}` already says what `{written}` would", other.name.value));
            }
            parameters.attributes.push(Attribute { name, kind, default: None });
        } else {
            diagnostics
                .error(&places.of(ty), "a kernel cannot take this type")
                .help("tensors are `Row`, `PerRow` or `Channel`, each also in an `Option`")
                .help(
                    "attributes are `f32`, `i8`, `u8`, `i32`, `i64`, `bool`, `Approximate`, `Axis`, `AxesFrom`, `Groups`, `KeepDim` or `DType`",
                );
        }
    }
    let has_rows = parameters.inputs.iter().any(|input| input.role == Role::Row && !input.optional);
    if !has_rows && diagnostics.errors().count() == errors {
        diagnostics.error(&places.of(&signature.ident), "a kernel needs a `Row` parameter to take its shape from");
    }
    parameters.outputs = outputs(body, table, diagnostics);
    parameters
}

fn tensor_type(ty: &Type, places: &Places, diagnostics: &mut Diagnostics) -> Option<(Role, Option<DType>)> {
    let (name, argument) = type_parts(ty)?;
    let &(_, role) = TENSOR_TYPES.iter().find(|(known, _)| *known == name)?;
    let dtype = argument.and_then(|argument| {
        let written = type_parts(argument).map(|(name, _)| name).unwrap_or_default();
        let dtype = DType::OF_KERNELS
            .iter()
            .copied()
            .find(|dtype| dtype.name() == written && (dtype.is_float() || role != Role::PerColumn));
        if dtype.is_none() {
            let message = match role {
                Role::PerColumn => "a sum of rows is stored as `f32`, `f16` or `bf16`",
                _ => "a row is stored as `f32`, `f16`, `bf16`, `i8`, `u8`, `i32`, `i64` or `bool`",
            };
            diagnostics.error(&places.of(argument), message);
        }
        dtype
    });
    Some((role, dtype))
}

/// The outputs are named by `outputs(…)`; or else one is `y`, and several take the names in the final tuple.
fn outputs(body: &Body, table: &mut Table, diagnostics: &mut Diagnostics) -> Vec<Output> {
    let (places, signature) = (&*body.places, &body.function.sig);
    let types: Vec<&Type> = match &signature.output {
        ReturnType::Type(_, ty) => match &**ty {
            Type::Tuple(tuple) => tuple.elems.iter().collect(),
            single => vec![single],
        },
        ReturnType::Default => Vec::new(),
    };
    if types.is_empty() {
        diagnostics
            .error(&places.of(&signature.ident), "this kernel returns nothing")
            .help("return `Row`, `PerRow`, or a tuple of them");
    }
    let given = table.take("outputs").map(|names| (names.texts("`outputs`", diagnostics), names.place));
    if let Some((names, place)) = given.as_ref().filter(|(names, _)| names.len() != types.len()) {
        diagnostics
            .error(place, format!("`outputs` has {} names, but the kernel returns {}", names.len(), types.len()));
    }
    let in_tuple = |index: usize| match body.function.block.stmts.last()? {
        Stmt::Expr(Expr::Tuple(tuple), None) => match tuple.elems.get(index)? {
            Expr::Path(path) => Some(places.text(path.path.get_ident()?).value),
            _ => None,
        },
        _ => None,
    };

    let mut outputs: Vec<Output> = Vec::new();
    for (index, ty) in types.iter().enumerate() {
        let Some((role @ (Role::Row | Role::PerRow | Role::PerColumn), dtype)) = tensor_type(ty, places, diagnostics)
        else {
            diagnostics.error(&places.of(ty), "a kernel cannot return this type").help(
                "return `Row` for a value per element, `PerRow` for one per row, or `PerColumn` for a sum of rows",
            );
            continue;
        };
        let named =
            given.as_ref().and_then(|(names, _)| Some(names.get(index)?.value.clone())).or_else(|| in_tuple(index));
        let unused = |name: &String| outputs.iter().all(|output| output.name.value != *name);
        let value =
            named.filter(unused).unwrap_or_else(|| if types.len() == 1 { "y".into() } else { format!("y{index}") });
        outputs.push(Output { name: Text { value, place: places.of(ty) }, role, dtype });
    }
    outputs
}
