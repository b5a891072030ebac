//! Finds the kernels in a Rust file, without parsing whatever else it holds.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::sync::Arc;
use std::thread::LocalKey;

use gearsmith_core::limits;
use include_dir::{Dir, include_dir};
use proc_macro2::{Delimiter, TokenStream, TokenTree};

use super::nesting::too_deep;
use super::{Form, Operator, Places};
use crate::decode::check_decoded;
use crate::diagnostics::Diagnostics;
use crate::source::Source;

static KERNELS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/kernels");
const PRELUDE: &str = "prelude.rs";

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

/// The functions that every kernel may call.
pub(super) fn prelude() -> Rc<[syn::Item]> {
    thread_local!(static PARSED: OnceCell<Rc<[syn::Item]>> = const { OnceCell::new() });
    kept(&PARSED, || {
        let text = KERNELS.get_file(PRELUDE).and_then(|file| file.contents_utf8()).unwrap_or_default();
        syn::parse_file(text).expect("the prelude is valid Rust").items.into()
    })
}

thread_local!(static EXPANDING: Cell<bool> = const { Cell::new(false) });

/// Says that this thread runs a macro, so that its tokens may be the compiler's.
pub(crate) fn enter_a_macro() {
    EXPANDING.set(true);
}

/// A macro's tokens die with its expansion, so only those made outside one can be kept.
fn kept<T: Clone>(cell: &'static LocalKey<OnceCell<T>>, parse: impl FnOnce() -> T) -> T {
    if EXPANDING.get() { parse() } else { cell.with(|parsed| parsed.get_or_init(parse).clone()) }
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
            let Some(mut operator) = Operator::parse_tokens(arguments, rest, places, diagnostics) else { continue };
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

impl Operator {
    /// [`Operator::parse`], after refusing tokens so deeply nested that parsing them would overflow the stack.
    pub fn parse_tokens(
        arguments: TokenStream,
        item: TokenStream,
        places: &Rc<Places>,
        diagnostics: &mut Diagnostics,
    ) -> Option<Self> {
        if let Some(token) = too_deep(&arguments).or_else(|| too_deep(&item)) {
            diagnostics
                .error(
                    &places.between(token.span(), token.span()),
                    format!("this expression is over the limit of {} deep", limits::DEPTH),
                )
                .help("name its parts with `let`");
            return None;
        }
        let item = places.parsed(syn::parse2(item), diagnostics)?;
        Self::parse(arguments, item, places, diagnostics)
    }
}
