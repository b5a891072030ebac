//! What a name means while tracing. It must mean the same to rustc, which checks the same text.

use std::collections::HashMap;
use std::ops::Range;

use syn::{ItemConst, ItemFn};

use super::value::Symbolic;

/// An item comes with how much of the scope it sees.
pub(super) enum Binding<'a> {
    Variable(Symbolic),
    Constant(&'a ItemConst, usize),
    Function(&'a ItemFn, usize),
    /// The whole path that a `use` has given this name.
    Import(Vec<String>),
}

/// The names that are bound, innermost last.
#[derive(Default)]
pub(super) struct Scope<'a> {
    bindings: Vec<(String, Binding<'a>)>,
    positions: HashMap<String, Vec<usize>>,
    /// For each item that is being run, what was bound between its declaration and its use.
    pub hidden: Vec<Range<usize>>,
}

impl<'a> Scope<'a> {
    pub fn len(&self) -> usize {
        self.bindings.len()
    }

    pub fn push(&mut self, name: String, binding: Binding<'a>) {
        self.positions.entry(name.clone()).or_default().push(self.bindings.len());
        self.bindings.push((name, binding));
    }

    pub fn truncate(&mut self, length: usize) {
        for (name, _) in self.bindings.drain(length..) {
            self.positions.get_mut(&name).and_then(Vec::pop);
        }
    }

    /// The visible bindings of a name, innermost first.
    pub fn find(&self, name: &str) -> impl Iterator<Item = &Binding<'a>> {
        let positions = self.positions.get(name).into_iter().flatten().rev();
        positions.filter(|&&position| self.is_visible(position)).map(|&position| &self.bindings[position].1)
    }

    /// The visible names of functions, or those of values.
    pub fn names(&self, of_functions: bool) -> impl Iterator<Item = &str> {
        let visible = (0..self.len()).filter(|&position| self.is_visible(position)).map(|at| &self.bindings[at]);
        visible.filter(move |it| matches!(it.1, Binding::Function(..)) == of_functions).map(|it| &*it.0)
    }

    /// An item sees no variable from outside itself.
    fn is_visible(&self, position: usize) -> bool {
        match self.bindings[position].1 {
            Binding::Variable(_) => self.hidden.last().is_none_or(|outside| position >= outside.end),
            _ => !self.hidden.iter().any(|hidden| hidden.contains(&position)),
        }
    }
}
