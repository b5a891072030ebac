//! The helpers and constants of a kernel, and the names by which its body finds them.

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, UseTree};

use super::integers::named;
use super::scope::Binding;
use super::value::Symbolic;
use super::{INSIDE, Tracer};
use crate::diagnostics::nearest;
use crate::frontend::kernel::builtins::CONSTANTS;
use crate::frontend::kernel::parameters::types_in;
use crate::ir::operator::Body;

/// The [`CONSTANTS`] that are not in `std::f32::consts`.
const OF_THE_TYPE: [&str; 7] = ["EPSILON", "INFINITY", "MAX", "MIN", "MIN_POSITIVE", "NAN", "NEG_INFINITY"];

impl<'a> Tracer<'a> {
    /// Brings the items of one block into scope. Each sees them all, and the items of the blocks around.
    pub fn declare(&mut self, items: impl Iterator<Item = &'a Item> + Clone) {
        for item in items.clone() {
            match item {
                Item::Use(import) if keeps_meanings(&import.tree) => self.import(&import.tree, Vec::new()),
                _ => {}
            }
        }
        let sees = self.scope.len() + items.clone().filter(|item| matches!(item, Item::Fn(_) | Item::Const(_))).count();
        for item in items {
            match item {
                Item::Fn(it) => self.scope.push(self.places.text(&it.sig.ident).value, Binding::Function(it, sees)),
                Item::Const(it) => self.scope.push(self.places.text(&it.ident).value, Binding::Constant(it, sees)),
                Item::Use(import) if keeps_meanings(&import.tree) => {}
                Item::Use(import) => _ = self.refuse(import, "a kernel cannot import or rename items", INSIDE),
                other => {
                    let help = "a kernel may hold helper functions and constants";
                    self.refuse(other, "this item is not part of the row form", help);
                }
            }
        }
    }

    /// Binds the names that a `use` takes from below this path.
    fn import(&mut self, tree: &UseTree, mut path: Vec<String>) {
        match tree {
            UseTree::Path(it) => self.import(&it.tree, [path, vec![it.ident.to_string()]].concat()),
            UseTree::Group(it) => it.items.iter().for_each(|tree| self.import(tree, path.clone())),
            UseTree::Name(it) => {
                path.extend((it.ident != "self").then(|| it.ident.to_string()));
                self.scope.push(path[path.len() - 1].clone(), Binding::Import(path));
            }
            UseTree::Glob(_) => {
                let names = match path.last().map(String::as_str) {
                    Some("lang") => self.names_in_lang(),
                    Some("consts") => CONSTANTS
                        .iter()
                        .map(|it| it.0)
                        .filter(|it| !OF_THE_TYPE.contains(it))
                        .map(String::from)
                        .collect(),
                    _ => Vec::new(),
                };
                for name in names {
                    self.scope.push(name.clone(), Binding::Import([&path[..], &[name]].concat()));
                }
            }
            UseTree::Rename(_) => {}
        }
    }

    /// What a path means: a variable, or a constant of the kernel or of the standard library.
    pub fn path(&mut self, path: &syn::Path) -> Symbolic {
        let mut names = Vec::from_iter(path.segments.iter().map(|segment| self.places.text(&segment.ident).value));
        let is_module = |binding: &&Binding<'_>| names.len() == 1 || matches!(binding, Binding::Import(_));
        let first = self.scope.find(&names[0]).find(is_module);
        if let Some(Binding::Import(whole)) = first {
            names.splice(..1, whole.clone());
        }
        let names = Vec::from_iter(names.iter().map(String::as_str));
        match if let ["std" | "core", rest @ ..] = &names[..] { rest } else { &names } {
            [.., "Approximate", form @ ("Tanh" | "Erf")] => Symbolic::Approximate(*form == "Erf"),
            ["f32", name] | ["f32", "consts", name] => match CONSTANTS.iter().find(|(known, _)| known == name) {
                Some(&(_, value)) => Symbolic::Number(self.dag.constant(value)),
                None => {
                    self.error(path, format!("the row form has no constant `{name}`"))
                        .suggest(name, CONSTANTS.iter().map(|each| each.0));
                    Symbolic::Poison
                }
            },
            [ty, bound @ ("MIN" | "MAX")] if named(ty).is_some() => self.integer_bound(ty, *bound == "MAX"),
            ["consts", name] => {
                let help = format!("for the standard one write `std::f32::consts::{name}`; otherwise {INSIDE}");
                self.refuse(path, "a kernel cannot see items outside itself", help)
            }
            ["None"] => {
                Symbolic::Optional(types_in(path).first().filter(|_| self.infers).map(|ty| self.any_value(ty).into()))
            }
            _ if names.len() == 1 => self.variable(names[0], path),
            _ => self.refuse(path, "a kernel cannot see items outside itself", INSIDE),
        }
    }

    /// Runs `work` with the items that were in scope where an item was declared, and with no variables.
    pub fn within_item(&mut self, sees: usize, work: impl FnOnce(&mut Self) -> Symbolic) -> Symbolic {
        let outer = self.scope.len();
        self.scope.hidden.push(sees..outer);
        let value = work(self);
        self.scope.hidden.pop();
        self.scope.truncate(outer);
        value
    }

    fn variable(&mut self, name: &str, path: &syn::Path) -> Symbolic {
        let found = self.scope.find(name).find(|binding| !matches!(binding, Binding::Function(..)));
        match found {
            Some(Binding::Variable(value)) => value.clone(),
            Some(&Binding::Constant(constant, sees)) => {
                let value = self.within_item(sees, |tracer| tracer.eval(&constant.expr));
                self.annotated(value, &constant.ty)
            }
            _ => {
                let near = self.diagnostics.shows_more().then(|| nearest(name, self.scope.names(false))).flatten();
                let help = near.map_or(INSIDE.into(), |near| format!("did you mean `{near}`?"));
                self.refuse(path, format!("cannot find `{name}` in this kernel"), help)
            }
        }
    }

    /// The generator cannot know which of the user's `cfg`s hold.
    pub fn refuse_conditions(&mut self, Body { function, siblings, .. }: &Body) {
        let mut pending = vec![function.sig.inputs.to_token_stream(), function.block.to_token_stream()];
        pending.extend(siblings.iter().map(ToTokens::to_token_stream));
        while let Some(tokens) = pending.pop() {
            let mut after_hash = false;
            for token in tokens {
                if let TokenTree::Group(group) = &token {
                    if after_hash && is_condition(group.stream()) {
                        let help = "put `#[cfg]` on the whole kernel, or choose with a `bool` attribute";
                        self.refuse(group, "conditional compilation is not part of the row form", help);
                    }
                    pending.push(group.stream());
                }
                let is = |wanted| matches!(&token, TokenTree::Punct(punct) if punct.as_char() == wanted);
                after_hash = is('#') || (after_hash && is('!'));
            }
        }
    }
}

fn is_condition(attribute: TokenStream) -> bool {
    matches!(attribute.into_iter().next(), Some(TokenTree::Ident(name)) if name == "cfg" || name == "cfg_attr")
}

/// Whether an import only shortens the way to `gearsmith`'s items or to the constants of `f32`.
fn keeps_meanings(tree: &UseTree) -> bool {
    let text = tree.to_token_stream().to_string();
    let is_known = ["gearsmith::", "std::f32", "core::f32"].iter().any(|root| text.replace(' ', "").starts_with(root));
    is_known && !text.contains(" as ")
}
