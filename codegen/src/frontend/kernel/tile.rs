//! The tile form: a signature of slices, and shapes that the attribute declares.

use gearsmith_core::{DType, Role, Term};
use quote::ToTokens;
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::{Expr, Ident, Token, Type, parenthesized};

use super::parameters::{Parameters, named_parameters, type_parts};
use super::shapes::{ShapeReader, name_of};
use crate::diagnostics::Diagnostics;
use crate::ir::operator::{Argument, Attribute, AttributeKind, Body, Generic, Input, Output, TileForm};
use crate::places::Places;
use crate::source::Text;

/// The arguments of `#[kernel]` that are Rust, not values.
#[derive(Default)]
pub(super) struct TileArguments {
    tiling: Option<syn::Path>,
    shapes: Vec<Expr>,
    requires: Vec<Expr>,
    in_place: Vec<Expr>,
}

impl TileArguments {
    /// Returns whether `key` is one of them.
    pub fn parse(&mut self, key: &Ident, input: ParseStream<'_>) -> syn::Result<bool> {
        let list = match &*key.to_string() {
            "tiling" => {
                input.parse::<Token![=]>()?;
                self.tiling = Some(input.parse()?);
                return Ok(true);
            }
            "shapes" => &mut self.shapes,
            "requires" => &mut self.requires,
            "in_place" => &mut self.in_place,
            _ => return Ok(false),
        };
        let content;
        parenthesized!(content in input);
        list.extend(Punctuated::<Expr, Token![,]>::parse_terminated(&content)?);
        Ok(true)
    }

    pub fn is_empty(&self) -> bool {
        self.tiling.is_none() && self.shapes.is_empty() && self.requires.is_empty() && self.in_place.is_empty()
    }
}

pub(super) fn takes_a_tile(function: &syn::ItemFn) -> bool {
    matches!(function.sig.inputs.first(), Some(syn::FnArg::Typed(first)) if type_parts(&first.ty).is_some_and(|(name, _)| name == "Tile"))
}

pub(super) fn read(
    body: Body,
    declared: TileArguments,
    diagnostics: &mut Diagnostics,
) -> Option<(Parameters, TileForm)> {
    let (places, signature) = (&*body.places, &body.function.sig);
    let named = named_parameters(&body, diagnostics);
    let data = named
        .first()
        .and_then(|(_, ty)| type_parts(ty))
        .filter(|(name, _)| name == "Tile")
        .and_then(|(_, data)| data.cloned());
    let (Some(data), Some(tiling)) = (data, declared.tiling.clone()) else {
        diagnostics
            .error(&places.of(&signature.ident), "a tile-form kernel needs a tile and a tiling function")
            .help("make the first parameter `Tile<YourTiling>`, and add `tiling = your_const_fn` to the attribute");
        return None;
    };
    let errors = diagnostics.errors().count();
    let kind = |parameter: &syn::TypeParam| match is_instruction_set(&parameter.ident, named[0].1) {
        true => Generic::InstructionSet,
        false => Generic::DType,
    };
    let generics = Vec::from_iter(signature.generics.type_params().map(kind));
    if generics.len() != signature.generics.params.len()
        || generics.iter().filter(|&&kind| kind == Generic::DType).count() > 1
    {
        diagnostics
            .error(
                &places.of(&signature.generics),
                "a tile function has at most one generic parameter for the entry's dtype",
            )
            .help(
                "another may be its instruction set, as in `<T: Float, S: InstructionSet>(tile: Tile<Tiling, S>, …)`",
            );
    }
    let generic = signature.generics.type_params().find(|parameter| kind(parameter) == Generic::DType);
    let updates = updates(&declared.in_place, &named[1..], places, diagnostics);
    let (parameters, arguments, in_place) =
        parameters(&body, generic.map(|it| it.ident.to_string()), &named[1..], &updates, diagnostics);
    if diagnostics.errors().count() > errors {
        return None;
    }
    let sizes = parameters.attributes.iter().filter(|attribute| attribute.kind == AttributeKind::Size);
    let names = sizes.enumerate().map(|(index, size)| (size.name.value.clone(), Term::Size(index))).collect();
    let mut reader = ShapeReader { places, names, divisions: Vec::new(), diagnostics };
    let (inputs, outputs) = reader.shapes(&declared.shapes, &parameters, &in_place)?;
    let mut requires = std::mem::take(&mut reader.divisions);
    for requirement in &declared.requires {
        requires.push(reader.requirement(requirement)?);
    }

    let mut form =
        TileForm { body, tiling, data, arguments, inputs, outputs, requires, in_place, generics, module: None };
    let divides = |form: &TileForm, operand| form.with_patterns(|patterns| patterns.divides(operand));
    for index in 0..form.arguments.len() {
        form.arguments[index] = match form.arguments[index] {
            Argument::Rows(input) if !divides(&form, input) => Argument::Whole(input),
            Argument::Output(output) => Argument::Output(form.inputs.len() + output),
            other => other,
        };
    }
    for (operand, Output { name, .. }) in (form.inputs.len()..).zip(&parameters.outputs) {
        if !divides(&form, operand) {
            let message =
                format!("tiles divide the outputs by rows, but `{}` does not begin as the others do", name.value);
            diagnostics.error(&name.place, message).help("begin every output with `..`, or with the same dim");
        }
    }
    Some((parameters, form))
}

/// Whether a type parameter is the `S` of `Tile<Tiling, S>`.
fn is_instruction_set(parameter: &Ident, tile: &Type) -> bool {
    let Type::Path(path) = tile else { return false };
    let Some(syn::PathArguments::AngleBracketed(list)) = path.path.segments.last().map(|last| &last.arguments) else {
        return false;
    };
    let mut types = list.args.iter().filter(|argument| matches!(argument, syn::GenericArgument::Type(_)));
    types.nth(1).is_some_and(|second| *parameter == second.to_token_stream().to_string())
}

/// Each `y = x` of `in_place(…)`: an output, and a name for the input that it starts as.
fn updates(
    written: &[Expr],
    named: &[(Text, &Type)],
    places: &Places,
    diagnostics: &mut Diagnostics,
) -> Vec<(String, Text)> {
    let mut updates: Vec<(String, Text)> = Vec::new();
    for expression in written {
        let pair = if let Expr::Assign(assign) = expression {
            name_of(&assign.left).zip(name_of(&assign.right))
        } else {
            None
        };
        let is_sound = |(output, input): &(String, String)| {
            let is_output = |ty: &Type| matches!(ty, Type::Reference(it) if it.mutability.is_some());
            named.iter().any(|(name, ty)| name.value == *output && is_output(ty))
                && named.iter().all(|(name, _)| name.value != *input)
                && updates.iter().all(|(other, its)| other != output && its.value != *input)
        };
        match pair.filter(is_sound) {
            Some((output, value)) => updates.push((output, Text { value, place: places.of(expression) })),
            None => {
                diagnostics
                    .error(&places.of(expression), "expected an output and a new name for its input, such as `y = x`")
                    .help("the function takes only `y: &mut [T]`, which starts with the values of `x`");
            }
        }
    }
    updates
}

/// Also returns each input that an output starts as, and that output.
fn parameters(
    body: &Body,
    generic: Option<String>,
    named: &[(Text, &Type)],
    updates: &[(String, Text)],
    diagnostics: &mut Diagnostics,
) -> (Parameters, Vec<Argument>, Vec<(usize, usize)>) {
    let signature = &body.function.sig;
    let slice = |ty: &Type| {
        let Type::Reference(reference) = ty else { return None };
        let Type::Slice(slice) = &*reference.elem else { return None };
        let (element, _) = type_parts(&slice.elem)?;
        let dtype = DType::OF_KERNELS.iter().copied().find(|dtype| dtype.name() == element);
        (dtype.is_some() || generic == Some(element)).then_some((reference.mutability.is_some(), dtype))
    };

    let (mut parameters, mut arguments, mut in_place) = (Parameters::default(), Vec::new(), Vec::new());
    for (name, ty) in named.iter().cloned() {
        let (written, inner) = type_parts(ty).unwrap_or_default();
        let (optional, inner) = inner.filter(|_| written == "Option").map_or((false, ty), |inner| (true, inner));
        let kind = match (slice(inner), &*written) {
            (Some((false, dtype)), _) => {
                arguments.push(Argument::Rows(parameters.inputs.len()));
                parameters.inputs.push(Input { name, role: Role::Row, dtype, optional });
                continue;
            }
            (Some((true, dtype)), _) if !optional => {
                if let Some((_, input)) = updates.iter().find(|(output, _)| *output == name.value) {
                    in_place.push((parameters.inputs.len(), parameters.outputs.len()));
                    parameters.inputs.push(Input { name: input.clone(), role: Role::Row, dtype, optional });
                }
                arguments.push(Argument::Output(parameters.outputs.len()));
                parameters.outputs.push(Output { name, role: Role::Row, dtype });
                continue;
            }
            (_, "f32") => AttributeKind::Scalar,
            (_, "usize") => AttributeKind::Size,
            _ => {
                diagnostics
                    .error(&body.places.of(ty), "a tile function cannot take this type")
                    .help("inputs are `&[T]` or `Option<&[T]>`, and outputs `&mut [T]`, of the type parameter or of any dtype; attributes are `f32` or `usize`");
                continue;
            }
        };
        let index = parameters.attributes.iter().filter(|attribute| attribute.kind == kind).count();
        arguments.push(if kind == AttributeKind::Size { Argument::Size(index) } else { Argument::Scalar(index) });
        parameters.attributes.push(Attribute { name, kind, default: None });
    }
    if parameters.inputs.iter().all(|input| input.optional)
        || parameters.outputs.is_empty()
        || !matches!(signature.output, syn::ReturnType::Default)
    {
        diagnostics.error(
            &body.places.of(&signature.ident),
            "a tile function reads at least one `&[T]`, writes at least one `&mut [T]`, and returns nothing",
        );
    }
    (parameters, arguments, in_place)
}
