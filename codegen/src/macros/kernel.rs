//! `#[kernel]`.

use std::cell::RefCell;
use std::rc::Rc;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Attribute, Item, ItemFn, parse_quote};

use crate::diagnostics::Diagnostics;
use crate::emit::{self, Wrapper};
use crate::frontend::kernel::parse_kernel;
use crate::frontend::spec;
use crate::ir::operator::{AttributeKind, Body, Form, Operator, RowBody, TileForm};
use crate::lower::{Goal, lower};
use crate::places::Places;
use crate::source::Place;
use crate::{Backend, passes};

/// The kernel's function and module; or its errors, each on the user's own tokens.
pub fn kernel(arguments: TokenStream, item: TokenStream) -> TokenStream {
    crate::frontend::kernel::enter_a_macro();
    let (places, mut diagnostics) = (Rc::new(Places::Macro(RefCell::default())), Diagnostics::default());
    let code = expand(arguments, item.clone(), &places, &mut diagnostics).filter(|_| !diagnostics.has_errors());
    code.unwrap_or_else(|| {
        let errors = errors(&diagnostics, &places);
        // rustc would only repeat the errors in its own words, but an editor needs the item to go on working.
        quote! {
            #errors
            #[allow(unexpected_cfgs)]
            const _: () = {
                #[cfg(rust_analyzer)]
                const _: () = { use ::gearsmith::lang::*; #item };
            };
        }
    })
}

fn expand(
    arguments: TokenStream,
    item: TokenStream,
    places: &Rc<Places>,
    diagnostics: &mut Diagnostics,
) -> Option<TokenStream> {
    let operator = Rc::new(parse_kernel(arguments, item.clone(), places, diagnostics)?);
    let (attributes, visibility, name) = match syn::parse2(item).ok()? {
        Item::Fn(function) => (function.attrs, function.vis, function.sig.ident),
        Item::Mod(module) => (module.attrs, module.vis, module.ident),
        _ => return None,
    };
    let mut entry = spec::from_attribute(&operator, diagnostics)?;
    passes::optimize(&mut entry);
    let max_kernels = entry.options.max_kernels();
    let goal = Goal { name: "", backends: &[Backend::Cpu], max_kernels, bank: None, is_searching: false };
    let lowered = lower(vec![entry], &goal, diagnostics).map_err(|error| diagnostics.extend(error)).ok()?;

    let definition = emit::definition_names(&lowered).remove(0);
    let Wrapper { function, module, docs } =
        emit::wrapper(&lowered.entries[0].0, &name, &visibility.to_token_stream(), &quote!(tables::#definition));
    let (allow, modules) = (emit::allowances(), emit::modules(&lowered).map(|module| module.tokens()));
    let of_kind = |kinds: &[&str]| -> Vec<&Attribute> {
        attributes.iter().filter(|each| kinds.iter().any(|kind| each.path().is_ident(kind))).collect()
    };
    let (own_docs, conditions, lints) =
        (of_kind(&["doc", "deprecated"]), of_kind(&["cfg"]), of_kind(&["allow", "expect", "warn", "deny"]));
    let source = match &operator.form {
        Form::Row { body: RowBody::Written(body), .. } => row_source(&operator, body),
        Form::Tile(tile) => tile_source(tile),
        Form::Row { .. } => unreachable!("a kernel function has its text"),
    };
    let module_docs = format!("[`{name}()`] in two phases.").replace("r#", "");
    Some(quote! {
        #(#conditions)* #(#own_docs)* #[doc = ""] #(#[doc = #docs])*
        #[allow(dead_code, nonstandard_style, clippy::too_many_arguments, clippy::missing_errors_doc)]
        #function

        #(#conditions)* #(#lints)*
        #[doc = #module_docs]
        #[allow(dead_code, unreachable_pub, private_interfaces, clippy::too_many_arguments, clippy::missing_errors_doc)]
        #visibility mod #name {
            #module
            #source
            #(#[#allow] #modules)*
        }
    })
}

/// The user's function without the attributes that went to the items made of it.
fn bare(body: &Body, name: &str) -> ItemFn {
    let mut function = body.function.clone();
    function.attrs.retain(|attribute| {
        !["doc", "deprecated", "inline", "expect"].iter().any(|kind| attribute.path().is_ident(kind))
    });
    function.sig.ident = syn::Ident::new(name, Span::call_site());
    function
}

/// The formula as the Rust that it is. Nothing calls it, but rustc checks its types, clippy lints it, and an editor
/// can follow each name in it.
fn row_source(operator: &Operator, body: &Body) -> TokenStream {
    let (mut function, siblings) = (bare(body, "__formula"), &body.siblings);
    let shapes_rows = |kind: AttributeKind| !kind.is_scalar() && !kind.is_choice();
    for attribute in operator.attributes.iter().filter(|attribute| shapes_rows(attribute.kind)) {
        let names = body.function.sig.inputs.iter().filter_map(|parameter| match parameter {
            syn::FnArg::Typed(syn::PatType { pat, .. }) if matches!(&**pat, syn::Pat::Ident(name) if body.places.text(&name.ident).value == attribute.name.value) => Some(pat),
            _ => None,
        });
        names.for_each(|name| function.block.stmts.insert(0, parse_quote!(let _ = #name;)));
    }
    quote! {
        mod source {
            use ::gearsmith::lang::*;
            #function
            #(#siblings)*
        }
    }
}

/// The user's items under the names by which generated code, here or in another crate, reaches them.
fn tile_source(tile: &TileForm) -> TokenStream {
    let TileForm { body, tiling, data, .. } = tile;
    let (mut function, siblings) = (bare(body, "__tile"), &body.siblings);
    function.vis = parse_quote!(pub);
    // If the struct lacks the field, the error should point at the struct's name.
    let sized = quote_spanned!(syn::spanned::Spanned::span(data)=> ::gearsmith::__private::sized::<#data>);
    let items = quote! {
        #[allow(unused_imports)]
        use super::super::*;
        #[allow(unused_imports)]
        use ::gearsmith::{Element, Float, Floats, InstructionSet, Mask, Tile};

        #(#siblings)*

        // It is compiled for an instruction set only as far as it is inlined.
        #[doc(hidden)]
        #[inline(always)]
        #function

        #[doc(hidden)]
        pub type __Tiling = #data;

        #[doc(hidden)]
        pub const fn __tiling(shapes: &[&[usize]], hardware: &::gearsmith::Hardware) -> __Tiling {
            #tiling(shapes, hardware)
        }

        #[doc(hidden)]
        #[inline(always)]
        pub fn __sized(tiling: &__Tiling) -> &dyn ::gearsmith::__private::RowsPerTile {
            #sized(tiling)
        }
    };
    // In a module of their own, the user's names are not shadowed by `plan` and the other generated ones.
    quote! {
        #[allow(unused_imports)]
        use super::*;
        mod __source { #items }
        #[doc(hidden)]
        pub use __source::{__Tiling, __sized, __tile, __tiling};
    }
}

fn errors(diagnostics: &Diagnostics, places: &Places) -> TokenStream {
    let error = |diagnostic: &crate::diagnostics::Diagnostic| {
        let (first, last) = match (places, &diagnostic.place) {
            (Places::Macro(spans), &Place::Token(index)) => spans.borrow()[index],
            _ => (Span::call_site(), Span::call_site()),
        };
        let help: String = diagnostic.help.iter().map(|help| format!("\nhelp: {help}")).collect();
        let ends = [first, last].map(|span| quote_spanned!(span=> _));
        syn::Error::new_spanned(quote!(#(#ends)*), format!("{}{help}", diagnostic.message)).to_compile_error()
    };
    diagnostics.errors().map(error).collect()
}
