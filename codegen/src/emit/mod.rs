//! Writes source text. That of Rust has four modules: the interface, the tables, the kernels, and the formulas.

mod api;
#[cfg(feature = "driver")]
pub(crate) mod cuda;
mod formula;
mod kernels;
mod lists;
mod literals;
mod tables;
mod tile;

use proc_macro2::TokenStream;
use quote::quote;

pub(crate) use self::api::{Wrapper, wrapper};
#[cfg(feature = "driver")]
pub(crate) use self::kernels::source as kernel_source;
pub(crate) use self::tables::names as definition_names;
use crate::lower::Lowered;
use crate::names::{Names, ident};

/// What the interface cannot use as names.
pub(crate) const RESERVED: &[&str] =
    &["formulas", "kernels", "tables", "device_code", "weights_file", "gearsmith", "ENTRIES"];

/// Users' names follow no convention, and users' lints are not meant for generated code.
pub(crate) fn allowances() -> TokenStream {
    quote!(allow(
        nonstandard_style,
        unused,
        uncommon_codepoints,
        confusable_idents,
        mixed_script_confusables,
        clippy::all,
        clippy::pedantic,
        clippy::nursery
    ))
}

pub(crate) enum Item {
    Tokens(TokenStream),
    /// What is formatted already, and calls of macros, which the formatter would mangle.
    Lines(String),
}

/// A private module of the generated code.
pub(crate) struct Module {
    pub name: &'static str,
    pub docs: &'static str,
    pub items: Vec<Item>,
}

pub(crate) fn modules(lowered: &Lowered) -> [Module; 3] {
    [formula::module(&lowered.pool), kernels::module(lowered), tables::module(lowered)]
}

/// The public items of a spec: a function and a module per entry, and the list of all.
pub(crate) fn interface(lowered: &Lowered) -> Vec<Item> {
    let mut names = Names::reserving(RESERVED);
    // A name that needs no change has the first claim on its identifier.
    let needs_change = |name: &str| Names::reserving(RESERVED).identifier(name) != name;
    let mut order: Vec<usize> = (0..lowered.entries.len()).collect();
    order.sort_by_key(|&index| needs_change(&lowered.entries[index].0.name.value));
    let mut idents: Vec<_> =
        order.iter().map(|&index| (index, ident(&names.identifier(&lowered.entries[index].0.name.value)))).collect();
    idents.sort_by_key(|&(index, _)| index);

    let mut items = Vec::new();
    for (((entry, _), (_, name)), table) in lowered.entries.iter().zip(&idents).zip(tables::names(lowered)) {
        let Wrapper { function, module, docs } = wrapper(entry, name, &quote!(pub), &quote!(super::tables::#table));
        let module_docs = format!(" [`{name}()`] in two phases.").replace("r#", "");
        items.push(Item::Tokens(quote!(#(#[doc = #docs])* #function)));
        items.push(Item::Tokens(quote!(#[doc = #module_docs] pub mod #name { #module })));
    }
    let names = idents.iter().map(|(_, name)| name);
    items.push(Item::Tokens(quote! {
        /// Every entry: operators, then models, then graphs, each in written order.
        pub static ENTRIES: &[&::gearsmith::Entry] = &[#(&#names::ENTRY),*];
    }));
    items
}

impl Item {
    pub fn text(&self) -> String {
        match self {
            Self::Tokens(tokens) => {
                prettyplease::unparse(&syn::parse2(tokens.clone()).expect("generated code is valid Rust"))
            }
            Self::Lines(lines) => lines.clone(),
        }
    }

    fn tokens(&self) -> TokenStream {
        match self {
            Self::Tokens(tokens) => tokens.clone(),
            Self::Lines(lines) => lines.parse().expect("generated code is valid Rust"),
        }
    }
}

pub(crate) fn text(items: &[Item]) -> String {
    items.iter().map(Item::text).filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
}

impl Module {
    /// As the body of a file.
    pub fn text(&self) -> String {
        format!("//! {}\n\n{}", self.docs, text(&self.items))
    }

    pub fn tokens(&self) -> TokenStream {
        let (name, items) = (ident(self.name), self.items.iter().map(Item::tokens));
        quote!(mod #name { #(#items)* })
    }
}
