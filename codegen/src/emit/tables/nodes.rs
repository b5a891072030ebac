//! A node with its operands and its shape rule.

use gearsmith_core::{Role, Term};
use proc_macro2::TokenStream;
use quote::quote;

use crate::emit::literals::{number, option, range, setting, variant};
use crate::ir::operator::{AttributeKind, Condition, Shape, TileForm};
use crate::ir::{Node, Op, ValueId};

pub(super) fn node(node: &Node) -> TokenStream {
    let port = |(value, role): (ValueId, Role)| {
        let (value, role) = (number(value.0), variant("Role", role));
        quote!((#value, #role))
    };
    let (inputs, outputs) = (node.operands().map(port), node.results().map(port));
    let settings =
        |test: fn(AttributeKind) -> bool| node.op.kernel().into_iter().flat_map(move |it| it.settings_of(test));
    let scalars = settings(AttributeKind::is_scalar).map(|(_, value)| setting(value));
    let shapes = match (&node.op, node.op.tile()) {
        (Op::Kernel(kernel), None) => {
            let axes = option(kernel.axes().map(|(name, kind, at)| {
                let meaning = match kind {
                    AttributeKind::AxesFrom => quote!(From),
                    AttributeKind::Groups => quote!(Groups),
                    _ if kernel.of_image => quote!(OfImage),
                    _ => quote!(One),
                };
                let at = setting(at);
                quote!((#name, Axes::#meaning, #at))
            }));
            let (reduces, keep_dims) = (node.op.reduces(), setting(kernel.keep_dims()));
            quote!(ShapeRule::Frame { reduces: #reduces, axes: #axes, keep_dims: #keep_dims })
        }
        (Op::Contract(own), _) => {
            let own = variant("Contraction", own);
            quote!(ShapeRule::Contraction(#own))
        }
        (Op::Move(own, _), _) => {
            let (own, sizes) = (variant("Move", own), node.sizes().into_iter().map(|size| terms(&size)));
            quote!(ShapeRule::Move(#own, &[#(#sizes),*]))
        }
        (_, Some(tile)) => {
            let sizes = settings(|kind| kind == AttributeKind::Size)
                .map(|(name, value)| (name, setting(value)))
                .map(|(name, value)| quote!((#name, #value)));
            let (patterns, given) =
                (patterns(tile), node.op.kernel().into_iter().flat_map(|it| &it.inputs).copied().map(number));
            quote!(ShapeRule::Patterns { patterns: #patterns, sizes: &[#(#sizes),*], given: &[#(#given),*] })
        }
        (Op::Input(_) | Op::Constant(_) | Op::Known(_) | Op::Map(_), _) => {
            unreachable!("the passes leave no such node")
        }
    };
    let (kind, name) = (&node.kind, node.labels().first().map_or("", |label| &label.name));
    quote!(Node { kind: #kind, name: #name, inputs: &[#(#inputs),*], outputs: &[#(#outputs),*], scalars: &[#(#scalars),*], shapes: #shapes })
}

fn terms(terms: &[Term]) -> TokenStream {
    let terms = terms.iter().map(|term| variant("Term", term));
    quote!(&[#(#terms),*])
}

fn patterns(tile: &TileForm) -> TokenStream {
    let pattern = |Shape { name, text, leading, dims }: &Shape| {
        let dims = dims.iter().map(|dim| terms(dim));
        quote!(Pattern { name: #name, text: #text, leading: #leading, dims: &[#(#dims),*] })
    };
    let requires = tile.requires.iter().map(|Condition { text, sides, holds }| {
        let sides = sides.iter().map(|side| terms(side));
        quote!(Requirement { text: #text, sides: [#(#sides),*], holds: [#(#holds),*] })
    });
    let in_place = tile.in_place.iter().copied().map(range);
    let (inputs, outputs) = (tile.inputs.iter().map(pattern), tile.outputs.iter().map(pattern));
    quote!(Patterns { inputs: &[#(#inputs),*], outputs: &[#(#outputs),*], requires: &[#(#requires),*], in_place: &[#(#in_place),*] })
}
