//! Finds the kernels in a Rust file, without parsing whatever else it holds.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use gearsmith_core::limits;
use proc_macro2::{Delimiter, TokenStream, TokenTree};

use super::embedded::{KERNELS, PRELUDE, kept};
use super::parse::parse_kernel;
use crate::decode::check_decoded;
use crate::diagnostics::Diagnostics;
use crate::ir::operator::{Form, Operator};
use crate::places::Places;
use crate::source::Source;

/// The operators in `kernels/`.
pub(crate) fn standard_operators() -> Rc<[Rc<Operator>]> {
    thread_local!(static PARSED: OnceCell<Rc<[Rc<Operator>]>> = const { OnceCell::new() });
    kept(&PARSED, || {
        let mut files: Vec<_> = KERNELS.files().filter(|file| !file.path().ends_with(PRELUDE)).collect();
        files.sort_by_key(|file| file.path());
        let source = |file: &include_dir::File<'_>| {
            let name = format!("gearsmith/kernels/{}", file.path().display());
            Source::new(name, file.contents_utf8().unwrap_or_default())
        };
        let mut faults = Diagnostics::default();
        let all = files.into_iter().flat_map(|file| operators_in(&source(file), None, &mut faults));
        let all = all.map(Rc::new).collect();
        assert!(faults.is_empty(), "the standard operators have faults:\n{faults}");
        all
    })
}

/// The kernels of a file. `module` is its path in a crate that generated code can link to.
pub(crate) fn operators_in(
    source: &Arc<Source>,
    module: Option<&[String]>,
    diagnostics: &mut Diagnostics,
) -> Vec<Operator> {
    let places = Rc::new(Places::File(source.clone()));
    let mut operators = Vec::new();
    match source.text.parse::<TokenStream>() {
        Ok(tokens) => scan(tokens, module.map(<[String]>::to_vec), 0, &places, &mut operators, diagnostics),
        Err(error) => {
            // The lexer's place is empty, and lies before the character that stopped it.
            let start = error.span().byte_range().start;
            if check_decoded(&source.place(start..source.text.ceil_char_boundary(start + 1)), diagnostics) {
                let message = "this is not valid Rust: a delimiter or a literal is not closed";
                diagnostics.error(&places.between(error.span(), error.span()), message);
            }
        }
    }
    operators
}

fn scan(
    tokens: TokenStream,
    module: Option<Vec<String>>,
    depth: usize,
    places: &Rc<Places>,
    operators: &mut Vec<Operator>,
    diagnostics: &mut Diagnostics,
) {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let ends_item = |token: &TokenTree| match token {
        TokenTree::Group(group) => group.delimiter() == Delimiter::Brace,
        other => is_punct(other, ';'),
    };
    for item in tokens.split_inclusive(ends_item) {
        let marked = item.windows(2).enumerate().find_map(|(index, pair)| Some((index, kernel_arguments(pair)?)));
        if let Some((index, arguments)) = marked {
            // Inner attributes and docs of the file come before the item's own.
            let start = item[..index].iter().rposition(|token| is_punct(token, '!')).map_or(0, |bang| bang + 2);
            let rest = item[start.min(index)..index].iter().chain(&item[index + 2..]).cloned().collect();
            let Some(mut operator) = parse_kernel(arguments, rest, places, diagnostics) else { continue };
            if let (Form::Tile(tile), Some(module)) = (&mut operator.form, &module) {
                tile.module = Some([module, &[operator.name.value.clone()][..]].concat());
            }
            operators.push(operator);
        } else if let [.., TokenTree::Ident(keyword), TokenTree::Ident(name), TokenTree::Group(body)] = item
            && keyword == "mod"
            && depth < limits::DEPTH
            && !item.iter().any(is_for_tests)
        {
            let inner = module.as_ref().map(|outer| [outer, &[places.text(name).value][..]].concat());
            scan(body.stream(), inner, depth + 1, places, operators, diagnostics);
        }
    }
}

fn is_punct(token: &TokenTree, character: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == character)
}

/// Whether it is `[cfg(test)]`.
fn is_for_tests(token: &TokenTree) -> bool {
    let inside = |token: &TokenTree| match token {
        TokenTree::Group(group) => group.stream().into_iter().collect(),
        _ => Vec::new(),
    };
    matches!(&inside(token)[..], [TokenTree::Ident(name), condition]
        if name == "cfg" && matches!(&inside(condition)[..], [TokenTree::Ident(name)] if name == "test"))
}

/// The arguments, if these two tokens are `#[kernel(…)]` or `#[any::path::kernel(…)]`.
fn kernel_arguments(pair: &[TokenTree]) -> Option<TokenStream> {
    let [hash, TokenTree::Group(attribute)] = pair else { return None };
    let (path, arguments) = match &attribute.stream().into_iter().collect::<Vec<_>>()[..] {
        [.., TokenTree::Ident(name), TokenTree::Group(arguments)] => (name.clone(), arguments.stream()),
        [.., TokenTree::Ident(name)] => (name.clone(), TokenStream::new()),
        _ => return None,
    };
    (is_punct(hash, '#') && path == "kernel").then_some(arguments)
}
