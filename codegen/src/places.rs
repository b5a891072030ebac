//! From tokens to the places that messages point at.

use std::cell::RefCell;
use std::sync::Arc;

use proc_macro2::Span;
use quote::ToTokens;

use crate::diagnostics::Diagnostics;
use crate::source::{Place, Source, Text};

/// Where a kernel's tokens came from.
pub(crate) enum Places {
    File(Arc<Source>),
    /// A macro's input. [`Place::Token`] is an index of a first and a last span here.
    Macro(RefCell<Vec<(Span, Span)>>),
}

impl Places {
    pub fn of(&self, tokens: &impl ToTokens) -> Place {
        let mut spans = tokens.to_token_stream().into_iter().map(|token| token.span());
        spans.next().map_or(Place::Nowhere, |first| self.between(first, spans.last().unwrap_or(first)))
    }

    pub fn between(&self, first: Span, last: Span) -> Place {
        match self {
            Self::File(source) => source.place(first.byte_range().start..last.byte_range().end),
            Self::Macro(spans) => {
                spans.borrow_mut().push((first, last));
                Place::Token(spans.borrow().len() - 1)
            }
        }
    }

    pub fn text(&self, name: &syn::Ident) -> Text {
        Text { value: syn::ext::IdentExt::unraw(name).to_string(), place: self.of(name) }
    }

    /// Reports the errors of `syn`.
    pub fn parsed<T>(&self, result: syn::Result<T>, diagnostics: &mut Diagnostics) -> Option<T> {
        let report = |error: syn::Error| {
            diagnostics.error(&self.between(error.span(), error.span()), error.to_string());
        };
        result.map_err(|errors| errors.into_iter().for_each(report)).ok()
    }
}
