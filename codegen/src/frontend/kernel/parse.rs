//! From the tokens under `#[kernel]` to an operator, all of whose variants are known to trace.

use std::rc::Rc;

use gearsmith_core::{Role, limits};
use proc_macro2::TokenStream;

use super::nesting::too_deep;
use super::{attribute, signature, trace};
use crate::diagnostics::Diagnostics;
use crate::ir::dag::{Level, Op};
use crate::ir::operator::{AttributeKind, Form, Input, Operator, RowBody, Statics, Traced};
use crate::places::Places;

/// Each choice and optional operand doubles the variants.
const MOST_CHOICES: usize = 6;

/// Reads a function, or a module that holds one, with the arguments of its `#[kernel]`. `None` comes with an error.
pub(crate) fn parse_kernel(
    arguments: TokenStream,
    item: TokenStream,
    places: &Rc<Places>,
    diagnostics: &mut Diagnostics,
) -> Option<Operator> {
    // Parsing tokens that are nested this deeply would overflow the stack.
    if let Some(token) = too_deep(&arguments).or_else(|| too_deep(&item)) {
        let message = format!("this expression is over the limit of {} deep", limits::DEPTH);
        diagnostics.error(&places.between(token.span(), token.span()), message).help("name its parts with `let`");
        return None;
    }
    let errors = diagnostics.errors().count();
    let item = places.parsed(syn::parse2(item), diagnostics)?;
    let declared = attribute::parse(arguments, places, diagnostics)?;
    let mut operator = signature::read(item, declared, places, diagnostics)?;
    if diagnostics.errors().count() == errors {
        operator.check_limits(diagnostics);
    }
    if diagnostics.errors().count() == errors {
        operator.learn_from_every_variant(diagnostics);
    }
    (diagnostics.errors().count() == errors).then_some(operator)
}

impl Operator {
    fn choices(&self) -> usize {
        self.attributes.iter().filter(|attribute| attribute.kind.is_choice()).count()
    }

    fn check_limits(&self, diagnostics: &mut Diagnostics) {
        let parts = |input: &Input| if let Role::Split(parts) = input.role { parts.into() } else { 1 };
        let optional = self.inputs.iter().filter(|input| input.optional).count();
        for (what, count, limit) in [
            ("tensor operands", self.inputs.iter().map(parts).sum::<usize>() + self.outputs.len(), limits::OPERANDS),
            ("attributes", self.attributes.len(), limits::ATTRIBUTES),
            ("switches and optional operands", self.choices() + optional, MOST_CHOICES),
        ] {
            if count > limit {
                diagnostics
                    .error(&self.name.place, format!("this kernel has {count} {what}, over the limit of {limit}"));
            }
        }
    }

    fn variants(&self) -> Vec<Statics> {
        let (choices, optional) = (self.choices(), self.inputs.iter().filter(|input| input.optional).count());
        let statics = |bits: usize| {
            let mut absent = (0..).map(|bit| bits >> (choices + bit) & 1 == 1);
            let present = self.inputs.iter().map(|input| !input.optional || absent.next() == Some(false)).collect();
            Statics { choices: bits % (1 << choices), present }
        };
        (0..1 << (choices + optional)).map(statics).collect()
    }

    /// Reports the faults of the body, and finds out which inputs it splits and whether it reduces.
    fn learn_from_every_variant(&mut self, diagnostics: &mut Diagnostics) {
        let Form::Row { body: RowBody::Written(body), .. } = &self.form else { return };
        let traced = self.variants().into_iter().map(|statics| trace::run(self, body, &statics, diagnostics));
        let Some(variants) = traced.collect::<Option<Vec<Traced>>>() else { return };

        let mut roles = self.inputs.iter().map(|input| input.role).chain(self.outputs.iter().map(|output| output.role));
        let mut reduces = roles.any(|role| role == Role::PerRow);
        let mut parts = vec![Vec::new(); self.inputs.len()];
        for Traced { dag, outputs } in &variants {
            for id in dag.reachable(outputs.iter().copied()) {
                match dag.nodes[id].op {
                    Op::Element { input, part } => parts[input].push(part.map(|(_, count)| count)),
                    Op::Reduce(..) | Op::Length => reduces = true,
                    _ => {}
                }
            }
        }
        for (input, mut parts) in self.inputs.iter_mut().zip(parts) {
            parts.sort_unstable();
            parts.dedup();
            match parts[..] {
                [] | [None] => {}
                [Some(count)] => input.role = Role::Split(count),
                _ => {
                    let message = format!("`{}` is used in rows of different lengths", input.name.value);
                    diagnostics.error(&input.name.place, message).help("once an input is split, use only its parts");
                }
            }
        }
        for (index, output) in self.outputs.iter().enumerate().filter(|(_, output)| output.role == Role::PerRow) {
            if variants.iter().any(|traced| traced.dag.nodes[traced.outputs[index]].level == Level::Element) {
                let message = format!("`{}` is declared `PerRow`, but has a value per element", output.name.value);
                diagnostics
                    .error(&output.name.place, message)
                    .help("reduce it with `sum`, `mean`, `max` or `min`, or return `Row`");
            }
        }
        self.check_limits(diagnostics);
        self.check_rows(diagnostics);
        if let Form::Row { reduces: known, .. } = &mut self.form {
            *known = reduces;
        }
    }

    fn check_rows(&self, diagnostics: &mut Diagnostics) {
        let Some(split) = self.inputs.iter().find(|input| matches!(input.role, Role::Split(_))) else { return };
        if self.attribute(|kind| matches!(kind, AttributeKind::AxesFrom | AttributeKind::Groups)).is_some() {
            diagnostics
                .error(&split.name.place, format!("`{}` is split, but its rows span several dims", split.name.value))
                .help("a kernel that splits takes its rows along one `Axis`");
        }
    }
}
