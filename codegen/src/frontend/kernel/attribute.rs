//! The arguments of `#[kernel(…)]`. They become the same values that a spec's TOML does, so one reader serves both.

use proc_macro2::TokenStream;
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Ident, Lit, Token, bracketed, parenthesized, token};

use super::tile::TileArguments;
use crate::diagnostics::Diagnostics;
use crate::document::{Kind, Table, Value};
use crate::places::Places;

pub(super) struct Declared {
    pub table: Table,
    pub tile: TileArguments,
}

pub(super) fn parse(tokens: TokenStream, places: &Places, diagnostics: &mut Diagnostics) -> Option<Declared> {
    let arguments = |input: ParseStream<'_>| {
        let mut declared = Declared { table: Table::default(), tile: TileArguments::default() };
        separated(input, |input| {
            let key = Ident::parse_any(input)?;
            if !declared.tile.parse(&key, input)? {
                declared.table.add(places, &key, after_key(&key, input, places)?)?;
            }
            Ok(())
        })?;
        Ok(declared)
    };
    places.parsed(arguments.parse2(tokens), diagnostics).filter(|declared| declared.table.check_decoded(diagnostics))
}

impl Table {
    fn add(&mut self, places: &Places, key: &Ident, value: Value) -> syn::Result<()> {
        let name = places.text(key);
        if self.get(&name.value).is_some() {
            return Err(syn::Error::new(key.span(), format!("`{key}` is given twice")));
        }
        self.entries.push((name, value));
        Ok(())
    }
}

fn separated(input: ParseStream<'_>, mut item: impl FnMut(ParseStream<'_>) -> syn::Result<()>) -> syn::Result<()> {
    while !input.is_empty() {
        item(input)?;
        if !input.is_empty() {
            input.parse::<Token![,]>()?;
        }
    }
    Ok(())
}

/// `= value`, `(…)`, or nothing, which means `true`.
fn after_key(key: &Ident, input: ParseStream<'_>, places: &Places) -> syn::Result<Value> {
    if input.is_empty() || input.peek(Token![,]) {
        return Ok(Value { kind: Kind::Bool(true), place: places.of(key) });
    }
    if !input.peek(token::Paren) {
        input.parse::<Token![=]>()?;
    }
    value(input, places)
}

fn value(input: ParseStream<'_>, places: &Places) -> syn::Result<Value> {
    let (first, content);
    let kind = if input.peek(token::Bracket) {
        first = bracketed!(content in input).span.join();
        list(&content, places)?
    } else if input.peek(token::Paren) {
        first = parenthesized!(content in input).span.join();
        let keyed = content.peek(Ident::peek_any) && (content.peek2(Token![=]) || content.peek2(token::Paren));
        if keyed { table(&content, places)? } else { list(&content, places)? }
    } else {
        return scalar(input, places);
    };
    Ok(Value { kind, place: places.between(first, first) })
}

fn list(input: ParseStream<'_>, places: &Places) -> syn::Result<Kind> {
    let mut items = Vec::new();
    separated(input, |input| value(input, places).map(|item| items.push(item)))?;
    Ok(Kind::List(items))
}

fn table(input: ParseStream<'_>, places: &Places) -> syn::Result<Kind> {
    let mut table = Table::default();
    separated(input, |input| {
        let key = Ident::parse_any(input)?;
        table.add(places, &key, after_key(&key, input, places)?)
    })?;
    Ok(Kind::Table(table))
}

fn scalar(input: ParseStream<'_>, places: &Places) -> syn::Result<Value> {
    let first = input.span();
    let sign = if input.parse::<Option<Token![-]>>()?.is_some() { -1 } else { 1 };
    let last = input.span();
    let unexpected = || syn::Error::new(last, "expected a number, a string, a name, `[…]` or `(…)`");
    let kind = match input.parse::<Lit>() {
        Ok(Lit::Int(number)) => Kind::Int(sign * number.base10_parse::<i128>()?),
        Ok(Lit::Float(number)) => Kind::Float(sign as f64 * number.base10_parse::<f64>()?),
        Ok(Lit::Str(text)) if sign == 1 => Kind::Text(text.value()),
        Ok(Lit::Bool(value)) if sign == 1 => Kind::Bool(value.value),
        Ok(_) => return Err(unexpected()),
        Err(_) => match Ident::parse_any(input).map_err(|_| unexpected())?.unraw().to_string() {
            name if name == "inf" => Kind::Float(sign as f64 * f64::INFINITY),
            name if sign == 1 => Kind::Text(name),
            _ => return Err(unexpected()),
        },
    };
    Ok(Value { kind, place: places.between(first, last) })
}
