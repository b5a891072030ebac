//! Identifiers for users' names, which may be any text. Two names never get the same one.

use std::collections::{HashMap, HashSet};

use proc_macro2::{Ident, Span};

/// Words that not even `r#` makes an identifier, and the prelude's that would turn a binding into a pattern.
const UNUSABLE: &[&str] = &["_", "crate", "self", "Self", "super", "Some", "None", "Ok", "Err"];

/// The identifiers of one scope.
#[derive(Default)]
pub(crate) struct Names {
    taken: HashSet<String>,
    /// The number to try next after each stem, so that many equal names take linear time.
    next: HashMap<String, usize>,
}

impl Names {
    pub fn reserving(names: &[&str]) -> Self {
        Self { taken: names.iter().map(|&name| name.into()).collect(), next: HashMap::new() }
    }

    /// Stays as close to `name` as Rust allows. Other scripts pass through.
    pub fn identifier(&mut self, name: &str) -> String {
        // Rust compares identifiers in composed form.
        let composed = unicode_normalization::UnicodeNormalization::nfc(name);
        let stem: String = composed.map(|c| if unicode_ident::is_xid_continue(c) { c } else { '_' }).collect();
        let starts_well = stem.starts_with(|first| first == '_' || unicode_ident::is_xid_start(first));
        let stem = if starts_well { stem } else { format!("_{stem}") };
        self.unique(if UNUSABLE.contains(&&*stem) { stem + "_" } else { stem })
    }

    /// Lower-case ASCII words, which every language and linker takes, and which stay apart in any letter case.
    pub fn symbol(&mut self, name: &str) -> String {
        let words: Vec<&str> =
            name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let stem = words.join("_").to_ascii_lowercase();
        let is_plain = stem.starts_with(|first: char| first.is_ascii_alphabetic()) && !is_keyword(&stem);
        self.unique(if is_plain { stem } else { format!("n_{stem}").trim_end_matches('_').into() })
    }

    fn unique(&mut self, stem: String) -> String {
        let mut name = stem.clone();
        while !self.taken.insert(name.clone()) {
            let number = self.next.entry(stem.clone()).or_insert(1);
            *number += 1;
            name = format!("{stem}_{number}");
        }
        name
    }
}

fn is_keyword(name: &str) -> bool {
    name == "gen" || syn::parse_str::<Ident>(name).is_err()
}

/// The token for a name from [`Names`].
pub(crate) fn ident(name: &str) -> Ident {
    if is_keyword(name) { Ident::new_raw(name, Span::call_site()) } else { Ident::new(name, Span::call_site()) }
}

/// A symbol as a type's name. An underscore before a digit stays, so that different symbols stay apart.
pub(crate) fn type_ident(symbol: &str) -> Ident {
    let word = |word: &str| match word.split_at(1) {
        (first, _) if first.starts_with(|c: char| c.is_ascii_digit()) => format!("_{word}"),
        (first, rest) => first.to_ascii_uppercase() + rest,
    };
    ident(&symbol.split('_').map(word).collect::<String>())
}

/// A name that Cargo and rustc take for a crate, a library and a module.
pub(crate) fn crate_name(written: &str) -> String {
    const TAKEN: &[&str] = &["alloc", "core", "gearsmith", "proc_macro", "std", "test", "arrayvec", "smallvec", "half"];
    let is_plain = written.starts_with(|first: char| first.is_ascii_alphabetic())
        && written.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    let plain = written.replace('-', "_");
    let is_free =
        is_plain && !TAKEN.contains(&&*plain) && !is_keyword(&plain.trim_end_matches('_').to_ascii_lowercase());
    if is_free { plain } else { Names::reserving(TAKEN).symbol(written) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_becomes_an_identifier_of_its_own() {
        let written = ["a-b", "a:b", "a_b", "a_b_2", "type", "self", "", "_", "65", "门控", "e\u{301}", "é", "\"*/\n"];
        let (mut names, mut symbols) = (Names::default(), Names::default());
        let identifiers = written.map(|name| ident(&names.identifier(name)).to_string());
        assert_eq!(
            identifiers,
            ["a_b", "a_b_2", "a_b_3", "a_b_2_2", "r#type", "self_", "__", "___2", "_65", "门控", "é", "é_2", "____"]
        );
        let types: HashSet<String> = written.iter().map(|name| type_ident(&symbols.symbol(name)).to_string()).collect();
        assert_eq!(types.len(), written.len());
    }
}
