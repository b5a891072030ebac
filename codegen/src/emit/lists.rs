//! Formats long lists a batch at a time, since tokens and their syntax tree take fifty times the memory of their text.

use std::collections::HashMap;

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use super::Item;

const BATCH: usize = 256;

/// The lines that have been formatted, by the name that stands for them among the tokens.
#[derive(Default)]
pub(super) struct Lists(HashMap<String, String>);

impl Lists {
    /// A slice whose elements are indented `depth` times. They are no bare literals, which would share lines.
    pub fn slice(&mut self, depth: usize, elements: impl Iterator<Item = TokenStream>) -> TokenStream {
        // The name is too long for a line, so the formatter breaks its list as it would the whole one.
        let (name, mut lines, mut batch) = (format_ident!("_{}", format!("{:0100}", self.0.len())), None, Vec::new());
        for element in elements {
            if batch.len() == BATCH {
                let nested = (0..depth).fold(quote!(#(#batch,)* #name), |inner, _| quote!([#inner]));
                let text = Item::Tokens(quote!(const _: _ = #nested;)).text();
                let all = Vec::from_iter(text.split_inclusive('\n'));
                lines.get_or_insert_with(String::new).extend(all[depth..all.len() - depth - 1].iter().copied());
                batch.clear();
            }
            batch.push(element);
        }
        let Some(lines) = lines else { return quote!(&[#(#batch),*]) };
        self.0.insert(format!("{name},"), lines);
        quote!(&[#name, #(#batch),*])
    }

    /// The item that has these slices among its `tokens`.
    pub fn item(self, tokens: TokenStream) -> Item {
        if self.0.is_empty() {
            return Item::Tokens(tokens);
        }
        let text = Item::Tokens(tokens).text();
        Item::Lines(
            text.split_inclusive('\n').map(|line| self.0.get(line.trim()).map_or(line, String::as_str)).collect(),
        )
    }
}

#[test]
fn batches_give_the_text_of_the_whole() {
    for count in [0, 1, BATCH, BATCH + 1, 3 * BATCH, 3 * BATCH + 70] {
        // Their lengths lie on both sides of the margin.
        let elements = (0..count).map(|index| "x".repeat(index % 101)).map(|name| quote!(Value::of(#name, None)));
        let statics = |inner, outer| quote!(static A: T = T { inner: #inner, last: 1 }; static B: T = #outer;);
        let (mut lists, all) = (Lists::default(), elements.clone());
        let (batched, whole) =
            (statics(lists.slice(2, elements.clone()), lists.slice(1, elements)), quote!(&[#(#all),*]));
        assert_eq!(lists.item(batched).text(), Item::Tokens(statics(whole.clone(), whole)).text(), "{count}");
    }
}
