//! Judges from tokens alone how deep a syntax tree could get. `syn` parses, prints and drops a tree by recursion.

use gearsmith_core::limits;
use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Any token may add a level, and `.abs()` takes three for one. The tracer has the exact limit.
const MOST_TOKENS: usize = 4 * limits::DEPTH;

/// A token under too many groups, or after too many others of the same expression or type.
pub(super) fn too_deep(tokens: &TokenStream) -> Option<TokenTree> {
    let mut pending = vec![(tokens.clone(), 0, 0)];
    while let Some((tokens, groups, outer)) = pending.pop() {
        // A comma between `<` and `>`, or among a closure's parameters, does not end what came before those.
        let (mut count, mut after_comma) = (outer, outer);
        let (mut follows_block, mut follows_hash) = (false, false);
        for token in tokens {
            let mark = if let TokenTree::Punct(punct) = &token { punct.as_char() } else { ' ' };
            let begins = matches!(&token, TokenTree::Ident(word) if word != "else" && word != "as" && word != "in");
            if mark == ';' || (follows_block && (begins || mark == '#')) {
                (count, after_comma) = (outer, outer);
            }
            match mark {
                ',' => count = after_comma,
                '<' | '|' => (count, after_comma) = (count + 1, count + 1),
                // Attributes form a list, and each line of docs is one.
                _ if mark == '#' || (follows_hash && matches!(token, TokenTree::Group(_))) => {}
                '!' if follows_hash => {}
                _ => count += 1,
            }
            if groups > limits::DEPTH || count > MOST_TOKENS {
                return Some(token);
            }
            follows_hash = mark == '#' || (follows_hash && mark == '!');
            follows_block = matches!(&token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace);
            if let TokenTree::Group(group) = token {
                pending.push((group.stream(), groups + 1, count));
            }
        }
    }
    None
}
