//! The operators whose loops are in the runtime, as tokens.

use gearsmith_core::contraction::{Attention, Convolution, Pooling, Product, Window};
use gearsmith_core::{Contraction, Move};
use proc_macro2::TokenStream;
use quote::quote;

use super::literals::{float, number, option, variant};

pub(super) fn contraction(contraction: &Contraction) -> TokenStream {
    match *contraction {
        Contraction::Product(Product { transpose_a, transpose_b, gated }) => {
            quote!(Contraction::Product(Product { transpose_a: #transpose_a, transpose_b: #transpose_b, gated: #gated }))
        }
        Contraction::Convolution(Convolution { window: own, groups, kernel, direct }) => {
            let (own, groups, kernel) = (window(own), number(groups), option(kernel.map(pair)));
            quote!(Contraction::Convolution(Convolution { window: #own, groups: #groups, kernel: #kernel, direct: #direct }))
        }
        Contraction::Pooling(Pooling { window: own, kernel, statistic }) => {
            let (own, kernel, statistic) = (window(own), pair(kernel), variant("Statistic", statistic));
            quote!(Contraction::Pooling(Pooling { window: #own, kernel: #kernel, statistic: #statistic }))
        }
        Contraction::Attention(Attention { input, output, heads, scale, causal, quick, undefined }) => {
            let undefined = variant("Undefined", undefined);
            let [input, output] = [input, output].map(|layout| variant("Layout", layout));
            let (heads, scale) = (option(heads.map(number)), option(scale.map(float)));
            quote! {
                Contraction::Attention(Attention {
                    input: #input, output: #output, heads: #heads, scale: #scale, causal: #causal, quick: #quick,
                    undefined: #undefined,
                })
            }
        }
    }
}

pub(super) fn moving(own: &Move) -> TokenStream {
    let holding = |name: &str, inner: TokenStream| {
        let name = crate::names::ident(name);
        quote!(Move::#name(#inner))
    };
    match *own {
        Move::View(view) => holding("View", variant("Rearrangement", view)),
        Move::Gather(indexing) => holding("Gather", variant("Indexing", indexing)),
        Move::Scatter(indexing) => holding("Scatter", variant("Indexing", indexing)),
        Move::Integer(op) => holding("Integer", variant("Integer", op)),
        Move::Require(condition) => holding("Require", variant("Condition", condition)),
        Move::Scan { axis, op, running } => {
            let (axis, op) = (number(axis), variant("Integer", op));
            quote!(Move::Scan { axis: #axis, op: #op, running: #running })
        }
        Move::Concat { .. } | Move::Sizes | Move::Count | Move::Select | Move::Top { .. } => variant("Move", own),
    }
}

fn window(Window { strides, dilations, padding, ceil_mode, channels_last }: Window) -> TokenStream {
    let (strides, dilations, padding) = (pair(strides), pair(dilations), variant("Padding", padding));
    quote! {
        Window {
            strides: #strides, dilations: #dilations, padding: #padding, ceil_mode: #ceil_mode,
            channels_last: #channels_last,
        }
    }
}

fn pair(sizes: [usize; 2]) -> TokenStream {
    let sizes = sizes.map(number);
    quote!([#(#sizes),*])
}
