//! What users call: for each entry, a function with named arguments, and a module with `plan` and `ENTRY`.

use proc_macro2::{Ident, TokenStream};
use quote::quote;

use crate::ir::operator::AttributeKind;
use crate::ir::{Entry, Value};
use crate::names::{Names, ident};

pub(crate) struct Wrapper {
    pub function: TokenStream,
    /// The items of the module.
    pub module: TokenStream,
    /// Lines for the function's docs.
    pub docs: Vec<String>,
}

/// `definition` is the path of the entry's tables, from inside its module.
pub(crate) fn wrapper(entry: &Entry, name: &Ident, visibility: &TokenStream, definition: &TokenStream) -> Wrapper {
    let ([own_inputs, own_outputs], has_state) = (entry.signature(), !entry.state.is_empty());
    let mut names =
        Names::reserving(&["session", "weights", "ENTRY", "ENTRIES", "state"][..4 + usize::from(has_state)]);
    let mut parameter = |name: &str| ident(&names.identifier(name));
    let inputs: Vec<(Ident, bool)> = own_inputs.iter().map(|value| (parameter(&value.name), value.optional)).collect();
    let arguments: Vec<Ident> = entry.arguments.iter().map(|argument| parameter(&argument.name)).collect();
    let types = entry.arguments.iter().map(|argument| match argument.kind {
        AttributeKind::Scalar => quote!(f32),
        AttributeKind::Integer(dtype) => quote::ToTokens::to_token_stream(&ident(dtype.name())),
        AttributeKind::Size | AttributeKind::Groups => quote!(usize),
        AttributeKind::Axis | AttributeKind::AxesFrom => quote!(i64),
        AttributeKind::Switch | AttributeKind::KeepDim => quote!(bool),
        AttributeKind::Approximate => quote!(::gearsmith::Approximate),
        AttributeKind::DType => quote!(::gearsmith::DType),
    });
    let parameters = |tensor: TokenStream| {
        let input = |(name, optional): &(Ident, bool)| {
            if *optional { quote!(#name: ::core::option::Option<#tensor>) } else { quote!(#name: #tensor) }
        };
        let all =
            inputs.iter().map(input).chain(arguments.iter().zip(types.clone()).map(|(name, ty)| quote!(#name: #ty)));
        quote!(#(#all),*)
    };
    let passed = inputs.iter().map(|(name, optional)| if *optional { quote!(#name) } else { quote!(#name.into()) });
    let tensors = quote!(&[#(#passed),*]);
    let (with_state, passed) = (quote!(call_with(#tensors, state)), quote!(#tensors, &[#(#arguments.into()),*]));

    let outputs: Vec<Ident> = own_outputs.iter().map(|value| parameter(&value.name)).collect();
    let tensors = outputs.iter().map(|_| quote!(::gearsmith::Tensor));
    let (result, returned) = match &outputs[..] {
        [only] => (quote!(#(#tensors)*), quote!(#only)),
        _ => (quote!((#(#tensors),*)), quote!((#(#outputs),*))),
    };
    let (views, specs) = (parameters(quote!(::gearsmith::View<'_>)), parameters(quote!(::gearsmith::TensorSpec)));
    let late: Vec<&String> = entry.graph.weights().filter(|it| it.1.data.is_none()).map(|it| &it.0.name).collect();
    let (takes, call) = match late.is_empty() {
        _ if has_state => {
            let comma = (!inputs.is_empty()).then(|| quote!(,));
            (quote!(#comma state: &mut ::gearsmith::State), with_state)
        }
        true => (quote!(), quote!(call_for(#passed, ::core::option::Option::None))),
        false => {
            (quote!(, weights: &::gearsmith::Weights), quote!(call_for(#passed, ::core::option::Option::Some(weights))))
        }
    };
    let function = quote! {
        #visibility fn #name(#views #takes) -> ::gearsmith::Result<#result> {
            let [#(#outputs),*] = #name::ENTRY.#call?;
            ::gearsmith::Result::Ok(#returned)
        }
    };
    let tensors: Vec<Ident> = late.iter().map(|name| parameter(name)).collect();
    let pack = (!late.is_empty()).then(|| {
        quote! {
            /// Packs the weights that are given at run time, for the function or for `Session::with_weights`.
            pub fn pack(#(#tensors: ::gearsmith::View<'_>),*) -> ::gearsmith::Result<::gearsmith::Weights> {
                ::gearsmith::Weights::pack(&ENTRY, &[#((#late, #tensors)),*])
            }
        }
    });
    let prepare = match has_state {
        true => quote! {
            /// A new state, whose caches hold at most `capacity` tokens.
            pub fn state(session: &::gearsmith::Session, capacity: usize) -> ::gearsmith::Result<::gearsmith::State> {
                ENTRY.state(session, capacity)
            }
        },
        false => quote! {
            /// Checks a call, and finds its gear, key, output shapes and workspace size.
            pub fn plan(session: &::gearsmith::Session, #specs) -> ::gearsmith::Result<::gearsmith::Plan> {
                ENTRY.plan(session, #passed)
            }
        },
    };
    let module = quote! {
        /// The entry itself: its names, gears and keys, and its counts of hits and misses.
        pub static ENTRY: ::gearsmith::Entry = ::gearsmith::Entry::new(&#definition);

        #prepare

        #pack
    };
    Wrapper { function, module, docs: docs(entry) }
}

fn docs(entry: &Entry) -> Vec<String> {
    const MOST: usize = 12;
    let shorten = |mut items: Vec<String>, separator: &str| {
        if items.len() > MOST {
            let more = items.len() - MOST;
            items.splice(MOST.., [format!("and {more} more")]);
        }
        items.join(separator)
    };
    let kinds = entry.graph.nodes.iter().map(|node| code(&node.kind)).collect();
    let dtypes: Vec<&str> = entry.dtypes.iter().map(|dtype| dtype.name()).collect();
    let ([inputs, outputs], operand) = (entry.signature(), |value: &Value| code(&value.describe()));
    let work = if entry.has_model() {
        "a model".into()
    } else {
        format!("{} in {}", shorten(kinds, ", then "), dtypes.join(" or "))
    };
    let mut lines = vec![
        format!(" Runs {work}, and allocates the outputs."),
        String::new(),
        format!(" - Inputs: {}", shorten(inputs.into_iter().map(operand).collect(), ", ")),
        format!(" - Outputs: {}", shorten(outputs.into_iter().map(operand).collect(), ", ")),
    ];
    if entry.graph.weights().next().is_some() {
        lines.push(format!(" - Weights: {}", shorten(entry.graph.weights().map(|it| operand(it.0)).collect(), ", ")));
    }
    if !entry.geared.is_empty() {
        let gears = shorten((0..entry.gears.len()).map(|gear| code(&entry.describe_gear(gear))).collect(), "; ");
        let miss = if entry.has_fallback() { "take the fallback" } else { "are refused" };
        lines.push(format!(" - Gears: {gears}. Other shapes {miss}."));
    }
    lines
}

/// Users' text as inline code, from which it cannot escape into Markdown, HTML or a doctest.
fn code(text: &str) -> String {
    let safe = |character: char| if character == '`' { "'".into() } else { character.escape_debug().to_string() };
    format!("`{}`", text.chars().map(safe).collect::<String>().replace("\\\"", "\"").replace("\\'", "'"))
}
