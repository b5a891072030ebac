//! Runs the body of a row-form kernel on symbols, and records what it computes.
//!
//! Switches and optional operands are known while tracing, so an `if` on one takes a branch; an `if` on data becomes a
//! `select`. Whatever is outside the subset is an error on its own tokens, and tracing goes on to find the next.

mod arithmetic;
mod branches;
mod calls;
mod guards;
mod inference;
mod integers;
mod items;
mod rows;
mod scope;
#[cfg(test)]
mod tests;
mod value;

use std::cell::OnceCell;
use std::rc::Rc;

use gearsmith_core::{DType, Role, limits};
use quote::ToTokens;
use syn::{Expr, Item, ItemFn, Lit, Pat, Stmt};

use super::embedded::prelude;
use super::multiply_add;
use crate::diagnostics::{Diagnostic, Diagnostics};
use crate::ir::dag::{Compare, Dag, Id, Op, Traced, Type, narrow};
use crate::ir::operator::{AttributeKind, Body, Form, Operator, RowBody, Statics};
use crate::places::Places;
use inference::{IntType, Literals};
use scope::{Binding, Scope};
use value::Symbolic;

struct Tracer<'a> {
    dag: Dag,
    scope: Scope<'a>,
    /// For each input that has a value per element, the node that holds it, and what loads it.
    parameters: Vec<(Id, Op)>,
    /// Whether this run takes every branch, and serves only to infer the types of the literals.
    infers: bool,
    literals: Literals,
    /// For each open branch that data chooses, the mask of where it and those around it are taken.
    taken: Vec<Id>,
    has_guards: bool,
    /// The helpers that are being run.
    calls: Vec<&'a ItemFn>,
    prelude: &'a [Item],
    /// The standard operators that a kernel may call, once one does.
    standard: &'a OnceCell<Rc<[Item]>>,
    places: &'a Places,
    diagnostics: &'a mut Diagnostics,
    depth: usize,
    steps: usize,
    statements: usize,
    has_stopped: bool,
}

impl Operator {
    /// The DAG of a row-form kernel. Parsing has seen that every variant traces.
    pub fn trace(&self, statics: &Statics) -> Option<Traced> {
        match &self.form {
            Form::Row { body: RowBody::Traced(traced), .. } => Some(traced.clone()),
            _ => self.trace_as_written(statics).map(|traced| narrow(&traced, None)),
        }
    }

    /// The DAG before any of its integers are narrowed to floats.
    pub fn trace_as_written(&self, statics: &Statics) -> Option<Traced> {
        let Form::Row { body: RowBody::Written(body), .. } = &self.form else { return None };
        let written = run(self, body, statics, &mut Diagnostics::default())?;
        let (dag, outputs) = multiply_add::fuse(&written.dag, &written.outputs);
        Some(Traced { dag, outputs })
    }
}

/// `None` comes with an error.
pub(super) fn run(
    operator: &Operator,
    body: &Body,
    statics: &Statics,
    diagnostics: &mut Diagnostics,
) -> Option<Traced> {
    let (prelude, standard, mut passed_over) = (prelude(), OnceCell::new(), Diagnostics::default());
    let mut first = Tracer { infers: true, ..Tracer::new(body, (&prelude, &standard), &mut passed_over) };
    first.kernel(operator, body, statics);

    let errors = diagnostics.errors().count();
    let mut tracer = Tracer { literals: first.literals, ..Tracer::new(body, (&prelude, &standard), diagnostics) };
    tracer.refuse_conditions(body);
    let outputs = tracer.kernel(operator, body, statics);
    // With all its branches it is over the limits, so the types of some literals may be wrong.
    if first.has_stopped {
        tracer.steps = usize::MAX;
        tracer.is_over_the_limits(&body.function.sig.ident);
    }
    outputs.filter(|_| tracer.diagnostics.errors().count() == errors).map(|outputs| Traced { dag: tracer.dag, outputs })
}

impl<'a> Tracer<'a> {
    fn new(
        body: &'a Body,
        (prelude, standard): (&'a [Item], &'a OnceCell<Rc<[Item]>>),
        diagnostics: &'a mut Diagnostics,
    ) -> Self {
        Self {
            dag: Dag::default(),
            scope: Scope::default(),
            parameters: Vec::new(),
            infers: false,
            literals: Literals::default(),
            taken: Vec::new(),
            has_guards: false,
            calls: Vec::new(),
            prelude,
            standard,
            places: &body.places,
            diagnostics,
            depth: 0,
            steps: 0,
            statements: 0,
            has_stopped: false,
        }
    }

    /// The node that each output stores.
    fn kernel(&mut self, operator: &Operator, body: &'a Body, statics: &Statics) -> Option<Vec<Id>> {
        self.declare(body.siblings.iter());
        self.declare_parameters(operator, statics);

        let ItemFn { block, sig, .. } = &body.function;
        let result = self.block(block);
        let values = if let Symbolic::Tuple(values) = result { values } else { vec![result] };
        let last = block.stmts.last().map_or(sig.ident.to_token_stream(), ToTokens::to_token_stream);
        if values.len() != operator.outputs.len() && !matches!(values[..], [Symbolic::Poison]) {
            let (declared, given) = (operator.outputs.len(), values.len());
            self.error(&last, format!("the kernel declares {declared} outputs, but this has {given}"));
        }
        let stored = values.into_iter().zip(&operator.outputs).map(|(value, output)| self.output(value, output, &last));
        stored.collect::<Vec<_>>().into_iter().collect()
    }

    fn error(&mut self, tokens: &impl ToTokens, message: impl Into<String>) -> &mut Diagnostic {
        self.diagnostics.error(&self.places.of(tokens), message)
    }

    fn refuse(&mut self, tokens: &impl ToTokens, message: impl Into<String>, help: impl Into<String>) -> Symbolic {
        self.error(tokens, message).help(help);
        Symbolic::Poison
    }

    fn declare_parameters(&mut self, operator: &Operator, statics: &Statics) {
        for (index, input) in operator.inputs.iter().enumerate() {
            let load = Op::load(index, input.role, input.dtype.map_or(Type::Float, Type::of));
            let id = self.dag.add(load.clone());
            self.dag.nodes[id].name = Some(input.name.value.clone());
            let number = self.typed(id, input.dtype.unwrap_or(DType::F32));
            let held = self.scalar(number.clone(), &input.name.value).filter(|_| input.role != Role::PerRow);
            self.parameters.extend(held.map(|(held, _)| (held, load)));
            let is_present = self.infers || statics.present[index];
            let value = if input.optional { Symbolic::Optional(is_present.then(|| number.into())) } else { number };
            self.scope.push(input.name.value.clone(), Binding::Variable(value));
        }
        let (mut scalars, mut choices) = (0.., (0..).map(|bit| statics.choices >> bit & 1 == 1));
        for attribute in &operator.attributes {
            let value = match attribute.kind {
                AttributeKind::Scalar => Symbolic::Number(self.dag.add(Op::Scalar(scalars.next().unwrap_or(0)))),
                AttributeKind::Integer(dtype) => {
                    let scalar = self.dag.add(Op::IntScalar(scalars.next().unwrap_or(0)));
                    self.typed(scalar, dtype)
                }
                AttributeKind::Switch => Symbolic::Switch(choices.next() == Some(true)),
                AttributeKind::Approximate => Symbolic::Approximate(choices.next() == Some(true)),
                _ => Symbolic::Shaping,
            };
            self.name(&value, &attribute.name.value);
            self.scope.push(attribute.name.value.clone(), Binding::Variable(value));
        }
    }

    /// The kernel's own last name for a value wins over any that a helper gave it.
    fn name(&mut self, value: &Symbolic, name: &str) {
        if let Symbolic::Number(id) | Symbolic::Int(id, _) | Symbolic::Mask(id) = *value
            && (self.calls.is_empty() || self.dag.nodes[id].name.is_none())
        {
            self.dag.nodes[id].name = Some(name.into());
        }
    }

    fn block(&mut self, block: &'a syn::Block) -> Symbolic {
        // A helper's statements are gone through at each call, whether or not they compute anything.
        self.statements += block.stmts.len();
        if self.is_over_the_limits(block) {
            return Symbolic::Poison;
        }
        let outer = self.scope.len();
        self.declare(block.stmts.iter().filter_map(|it| if let Stmt::Item(item) = it { Some(item) } else { None }));
        let errors = self.diagnostics.errors().count();
        let mut result = None;
        for (index, statement) in block.stmts.iter().enumerate() {
            match statement {
                Stmt::Item(_) => {}
                Stmt::Local(local) => self.local(local),
                Stmt::Expr(expression, None) if index + 1 == block.stmts.len() => result = Some(self.eval(expression)),
                Stmt::Expr(expression, _) => match self.eval(expression) {
                    Symbolic::Poison => {}
                    _ => {
                        _ = self.refuse(
                            statement,
                            "this value is not used",
                            "bind it with `let`, or remove the `;` to return it",
                        )
                    }
                },
                Stmt::Macro(call) => {
                    _ = self.refuse(&call.mac.path, "macros are not part of the row form", "use a helper function")
                }
            }
        }
        self.scope.truncate(outer);
        result.unwrap_or_else(|| match self.diagnostics.errors().count() == errors {
            true => self.refuse(block, "this block has no value", "end it with an expression"),
            false => Symbolic::Poison,
        })
    }

    fn local(&mut self, local: &'a syn::Local) {
        let pattern = if let Pat::Type(typed) = &local.pat { &typed.pat } else { &local.pat };
        let value = match &local.init {
            Some(init) if matches!((&local.pat, &*init.expr), (Pat::Ident(_), Expr::Path(it)) if it.path.is_ident("None")) => {
                self.refuse(local, "this `None` needs its type written here", "write `let absent: Option<i32> = None;`")
            }
            Some(syn::LocalInit { expr, diverge: None, .. }) => {
                self.split(expr, pattern).unwrap_or_else(|| self.eval(expr))
            }
            Some(_) => self.refuse(local, "`let … else` is not part of the row form", "use `if let`, or `unwrap_or`"),
            None => self.refuse(local, "this variable has no value", "give it one here: variables do not change"),
        };
        self.bind(&local.pat, value);
    }

    fn bind_typed(&mut self, typed: &syn::PatType, value: Symbolic) {
        let value = self.annotated(value, &typed.ty);
        self.bind(&typed.pat, value);
    }

    fn bind(&mut self, pattern: &Pat, value: Symbolic) {
        match (pattern, value) {
            (Pat::Wild(_), _) => {}
            (Pat::Paren(inner), value) => self.bind(&inner.pat, value),
            (Pat::Type(typed), value) => self.bind_typed(typed, value),
            (Pat::Ident(name), value) if name.by_ref.is_none() && name.subpat.is_none() => {
                let name = self.places.text(&name.ident).value;
                self.name(&value, &name);
                self.scope.push(name, Binding::Variable(value));
            }
            (Pat::Tuple(tuple), Symbolic::Tuple(values)) if tuple.elems.len() == values.len() => {
                tuple.elems.iter().zip(values).for_each(|(pattern, value)| self.bind(pattern, value));
            }
            (Pat::Tuple(tuple), value) => {
                if !matches!(value, Symbolic::Poison) {
                    self.error(
                        tuple,
                        format!(
                            "this pattern needs a tuple of {}, but the value is {}",
                            tuple.elems.len(),
                            value.kind()
                        ),
                    );
                }
                tuple.elems.iter().for_each(|pattern| self.bind(pattern, Symbolic::Poison));
            }
            _ => {
                _ = self.refuse(
                    pattern,
                    "this pattern is not part of the row form",
                    "bind a name, `_`, or a tuple of them",
                )
            }
        }
    }

    fn eval(&mut self, expression: &'a Expr) -> Symbolic {
        (self.depth, self.steps) = (self.depth + 1, self.steps + 1);
        let value = if self.is_over_the_limits(expression) { Symbolic::Poison } else { self.expression(expression) };
        self.depth -= 1;
        // A user's constant is an `f32` at each step. The prelude's keep their digits, as it also serves models in `f64`.
        if let Symbolic::Number(id) = value
            && let Some(constant) = self.dag.value_of(id)
            && !self.calls.last().is_some_and(|function| self.is_of_prelude(function))
        {
            return Symbolic::Number(self.dag.constant((constant as f32).into()));
        }
        // Each `let` could double a tuple.
        if value.parts() > limits::DEPTH {
            let message = format!("with all that it holds, this value is over the limit of {} parts", limits::DEPTH);
            return self.refuse(expression, message, "keep some of them in variables of their own");
        }
        value
    }

    /// Reports an error the first time that it is true.
    fn is_over_the_limits(&mut self, tokens: &impl ToTokens) -> bool {
        if !self.has_stopped && (self.depth > limits::DEPTH || self.steps.max(self.statements) > limits::NODES) {
            self.has_stopped = true;
            let message = format!(
                "with its helpers, this kernel is over the limit of {} operations, {} deep",
                limits::NODES,
                limits::DEPTH
            );
            self.refuse(tokens, message, "name the parts of a long expression with `let`");
        }
        self.has_stopped
    }

    fn expression(&mut self, expression: &'a Expr) -> Symbolic {
        match expression {
            Expr::Paren(syn::ExprParen { expr, .. }) | Expr::Group(syn::ExprGroup { expr, .. }) => self.eval(expr),
            Expr::Lit(literal) => self.literal(&literal.lit),
            Expr::Path(path) => self.path(&path.path),
            Expr::Unary(unary) => self.unary(unary),
            Expr::Binary(binary) => self.binary(binary),
            Expr::Cast(cast) => self.cast_with_as(cast),
            Expr::Call(call) => self.call(call),
            Expr::MethodCall(call) => self.method(call),
            Expr::If(branches) => self.branches(branches),
            Expr::Match(arms) => self.arms(arms),
            Expr::Block(block) => self.block(&block.block),
            Expr::Tuple(tuple) => Symbolic::Tuple(tuple.elems.iter().map(|element| self.eval(element)).collect()),
            Expr::Field(field) => match (self.eval(&field.base), &field.member) {
                (Symbolic::Tuple(values), syn::Member::Unnamed(at)) if (at.index as usize) < values.len() => {
                    values[at.index as usize].clone()
                }
                (Symbolic::Poison, _) => Symbolic::Poison,
                (other, member) => {
                    self.refuse(member, format!("{} has no such field", other.kind()), "only tuples have fields")
                }
            },
            other => self.outside_the_subset(other),
        }
    }

    fn outside_the_subset(&mut self, expression: &Expr) -> Symbolic {
        const LOOPS: &str = "an expression already applies to each element; reduce with `sum`, `max` or `argmax`, keep a running total with `cumsum`, or use the tile form";
        let (tokens, what, help): (&dyn ToTokens, _, _) = match expression {
            Expr::ForLoop(it) => (&it.for_token, "loops are", LOOPS),
            Expr::While(it) => (&it.while_token, "loops are", LOOPS),
            Expr::Loop(it) => (&it.loop_token, "loops are", LOOPS),
            Expr::Index(_) => {
                (expression, "indexing is", "`gather(x, i)` reads one element of a row, and `split` takes parts of it")
            }
            Expr::Closure(_) => (expression, "closures are", "use a helper function"),
            Expr::Macro(it) => (&it.mac.path, "macros are", "use a helper function"),
            Expr::Assign(it) => (&it.eq_token, "assignment is", SHADOW),
            Expr::Return(it) => {
                (&it.return_token, "`return` is", "end the block with the value, and choose with `if … else`")
            }
            Expr::Array(_) => {
                (expression, "arrays are", "use a tuple; `concat(a, b)` and `interleave([a, b])` join rows")
            }
            Expr::Reference(it) => (&it.and_token, "references are", "a `Row` is `Copy`: pass it as it is"),
            _ => (
                expression,
                "this expression is",
                "it has `let`, arithmetic, comparisons, `if`, tuples and the functions of `gearsmith::lang`",
            ),
        };
        self.refuse(&tokens, format!("{what} not part of the row form"), help)
    }

    fn literal(&mut self, literal: &Lit) -> Symbolic {
        let digits = match literal {
            Lit::Bool(value) => return Symbolic::Switch(value.value),
            Lit::Float(number) if matches!(number.suffix(), "" | "f32") => number.base10_digits(),
            Lit::Int(number) if number.suffix() == "f32" => number.base10_digits(),
            Lit::Int(number) => return self.integer_literal(number, false),
            _ => {
                return self.refuse(
                    literal,
                    "this literal is not part of the row form",
                    "numbers are `f32` or integers, such as `0.5` and `2`",
                );
            }
        };
        Symbolic::Number(self.dag.constant(digits.parse().unwrap_or(f64::NAN)))
    }

    fn number(&mut self, value: Symbolic, tokens: &impl ToTokens) -> Option<Id> {
        let help = match value {
            Symbolic::Number(id) => return Some(id),
            Symbolic::Poison => return None,
            Symbolic::Int(id, IntType::OfLiteral(_)) if self.dag.integer_of(id).is_some() => {
                &format!("write `{}.0`", self.dag.integer_of(id).unwrap_or_default())
            }
            Symbolic::Int(..) | Symbolic::Mask(_) | Symbolic::Switch(_) => "`cast::<f32>(…)` makes a float of it",
            Symbolic::Output(..) => "it can only be returned: compute first, or go on in another node of a `[graph.*]`",
            Symbolic::Optional(_) => "give it a default with `unwrap_or`, or use `if let Some(…)`",
            Symbolic::Shaping => "it says how tensors are read and stored, and has no value in the body",
            Symbolic::Approximate(_) => "`match` on it, or pass it to `gelu`",
            Symbolic::Tuple(_) => "take it apart with `let (a, b) = …`",
        };
        self.refuse(tokens, format!("expected a float, but this is {}", value.kind()), help);
        None
    }

    /// A switch becomes a mask that holds everywhere or nowhere.
    fn mask(&mut self, value: Symbolic, tokens: &impl ToTokens) -> Option<Id> {
        match value {
            Symbolic::Mask(id) => return Some(id),
            Symbolic::Switch(holds) => {
                let zero = self.dag.constant(0.0);
                return Some(self.dag.add(Op::Compare(if holds { Compare::Eq } else { Compare::Ne }, [zero, zero])));
            }
            Symbolic::Poison => {}
            other => {
                _ = self.refuse(
                    tokens,
                    format!("expected a condition, but this is {}", other.kind()),
                    "compare it, as in `x > 0.0`",
                )
            }
        }
        None
    }
}

const SHADOW: &str = "variables do not change: write another `let`, which may reuse the name";
const INSIDE: &str = "put helpers and constants inside the kernel, or put `#[kernel]` on a module that holds them all";
