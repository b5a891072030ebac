//! What the signatures of both forms share.

use syn::{FnArg, GenericArgument, Pat, PathArguments, Type};

use crate::diagnostics::Diagnostics;
use crate::ir::operator::{Attribute, Body, Input, Output};
use crate::source::Text;

/// A kernel's tensors and attributes, in the order written.
#[derive(Default)]
pub(super) struct Parameters {
    pub inputs: Vec<Input>,
    pub attributes: Vec<Attribute>,
    pub outputs: Vec<Output>,
}

/// The last name of a type's path, and its type argument.
pub(super) fn type_parts(ty: &Type) -> Option<(String, Option<&Type>)> {
    let path = match ty {
        Type::Group(group) => return type_parts(&group.elem),
        Type::Path(path) => &path.path,
        _ => return None,
    };
    Some((path.segments.last()?.ident.to_string(), types_in(path).first().copied()))
}

/// The type arguments of the last name in a path.
pub(super) fn types_in(path: &syn::Path) -> Vec<&Type> {
    let Some(PathArguments::AngleBracketed(all)) = path.segments.last().map(|it| &it.arguments) else {
        return Vec::new();
    };
    all.args.iter().filter_map(|it| if let GenericArgument::Type(ty) = it { Some(ty) } else { None }).collect()
}

/// Each parameter's name and type.
pub(super) fn named_parameters<'a>(body: &'a Body, diagnostics: &mut Diagnostics) -> Vec<(Text, &'a Type)> {
    let mut named: Vec<(Text, &Type)> = Vec::new();
    for parameter in &body.function.sig.inputs {
        let problem = match parameter {
            FnArg::Typed(typed) => match &*typed.pat {
                Pat::Ident(pattern) if named.iter().any(|(name, _)| pattern.ident == name.value) => {
                    "this name is taken by an earlier parameter"
                }
                Pat::Ident(pattern) => {
                    named.push((body.places.text(&pattern.ident), &typed.ty));
                    continue;
                }
                _ => "a kernel's parameter needs a plain name, by which specs and messages refer to it",
            },
            FnArg::Receiver(_) => "a kernel is a free function, and has no `self`",
        };
        diagnostics.error(&body.places.of(parameter), problem);
    }
    named
}
