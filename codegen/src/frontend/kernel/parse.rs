//! From the tokens under `#[kernel]` to an operator, all of whose variants are known to trace.

use std::rc::Rc;

use gearsmith_core::{Role, limits};
use proc_macro2::TokenStream;

use super::nesting::too_deep;
use super::{attribute, signature, trace};
use crate::diagnostics::Diagnostics;
use crate::ir::dag::{Level, Op, Traced, narrow};
use crate::ir::operator::{AttributeKind, Form, Operator, RowBody, Statics};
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
        let optional = self.inputs.iter().filter(|input| input.optional).count();
        for (what, count, limit) in [
            ("tensor operands", self.roles().map(|role| usize::from(role.parts())).sum(), limits::OPERANDS),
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

    /// Reports the faults of the body, and finds out which operands it has in parts and whether it reduces.
    fn learn_from_every_variant(&mut self, diagnostics: &mut Diagnostics) {
        let Form::Row { body: RowBody::Written(body), .. } = &self.form else { return };
        let traced = self.variants().into_iter().map(|statics| trace::run(self, body, &statics, diagnostics));
        let Some(variants) = traced.collect::<Option<Vec<Traced>>>() else { return };

        let variants = Vec::from_iter(variants.iter().map(Traced::pruned));
        let ops = || variants.iter().flat_map(|traced| &traced.dag.nodes).map(|node| &node.op);
        let reduces =
            self.roles().any(|role| matches!(role, Role::PerRow | Role::PerColumn)) || ops().any(Op::needs_rows);
        for (index, input) in self.inputs.iter_mut().enumerate() {
            let reads = ops().filter_map(Op::input).filter(|read| read.0 == index);
            match only(reads.map(|(_, part)| part.map(|part| part.of))) {
                Some(role) => input.role = role.unwrap_or(input.role),
                None => {
                    let message = format!("`{}` is used in rows of different lengths", input.name.value);
                    diagnostics.error(&input.name.place, message).help("once an input is split, use only its parts");
                }
            }
        }
        for (index, output) in self.outputs.iter_mut().enumerate() {
            let stored = variants.iter().map(|traced| &traced.dag.nodes[traced.outputs[index]].op);
            match only(stored.map(|op| if let Op::Output(role, _) = *op { Some(role) } else { None })) {
                Some(role) => output.role = role.unwrap_or(output.role),
                None => {
                    let message = format!("`{}` is not always joined in the same way", output.name.value);
                    diagnostics.error(&output.name.place, message).help("write a kernel for each way");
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
        if let Form::Row { reduces: own, needs_span, .. } = &mut self.form {
            (*own, *needs_span) = (reduces, variants.iter().any(|traced| narrow(traced, None).dag.needs_span()));
        }
    }

    fn check_rows(&self, diagnostics: &mut Diagnostics) {
        let names = self.inputs.iter().map(|input| &input.name).chain(self.outputs.iter().map(|output| &output.name));
        let Some((name, _)) = names.zip(self.roles()).find(|(_, role)| role.parts() > 1) else { return };
        if self.attribute(|kind| matches!(kind, AttributeKind::AxesFrom | AttributeKind::Groups)).is_some() {
            diagnostics
                .error(&name.place, format!("`{}` is in parts, but its rows span several dims", name.value))
                .help("a kernel that splits or joins takes its rows along one `Axis`");
        }
    }
}

/// The way in which an operand is cut up, if that is always the same.
fn only(mut ways: impl Iterator<Item = Option<Role>>) -> Option<Option<Role>> {
    let first = ways.next().flatten();
    ways.all(|way| way == first).then_some(first)
}
