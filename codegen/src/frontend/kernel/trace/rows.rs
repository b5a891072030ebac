//! Tracing what moves elements within a row or across rows: splits, joins, `gather`, `cumsum` and `sum_rows`.

use gearsmith_core::{DType, Role, limits};
use quote::ToTokens;
use syn::{Expr, Pat};

use super::Tracer;
use super::calls::{callee, is_bare};
use super::inference::IntType;
use super::value::Symbolic;
use crate::ir::dag::{Id, Op, Part, Type};
use crate::ir::operator::Output;

/// The functions of this file, and how many arguments each takes.
pub(super) const FUNCTIONS: &[(&str, usize)] = &[
    ("concat", 2),
    ("cumsum", 1),
    ("deinterleave", 1),
    ("gather", 2),
    ("index", 0),
    ("interleave", 1),
    ("row_index", 0),
    ("split", 1),
    ("sum_rows", 1),
];

impl<'a> Tracer<'a> {
    /// A call of one of the [`FUNCTIONS`], with the right number of arguments.
    pub fn row_function(&mut self, name: &str, call: &'a syn::ExprCall) -> Option<Symbolic> {
        let arguments = &call.args;
        Some(match name {
            "index" | "row_index" => {
                let id = self.dag.add(if name == "index" { Op::Index } else { Op::RowIndex });
                self.typed(id, DType::I64)
            }
            "gather" => {
                let (like, index) = (self.eval(&arguments[0]), self.eval_integer(&arguments[1]));
                let ((row, dtype), (index, _)) = (self.scalar(like.clone(), &arguments[0])?, index?);
                let index = self.guarded(index, 0);
                match self.dag.gather(row, index, &self.taken) {
                    Some(picked) => self.typed_as(picked, dtype, &like),
                    None => self.refuse(
                        &arguments[0],
                        "`gather` reads a `Row` parameter, or what is computed from such element by element",
                        "return this row, and gather from it in the next node of a `[graph.*]`",
                    ),
                }
            }
            "cumsum" => {
                let like = self.eval(&arguments[0]);
                let (terms, dtype) = self.scalar(like.clone(), &arguments[0])?;
                if dtype == DType::Bool {
                    let help = "count them with `cast::<i32>(…)`";
                    return Some(self.refuse(&arguments[0], "conditions cannot be added", help));
                }
                let ty = if dtype.is_float() { Type::Float } else { Type::Int(DType::I64) };
                let terms = self.for_whole_row(terms);
                let total = self.dag.add(Op::Scan(ty, terms));
                self.typed_as(total, dtype, &like)
            }
            "sum_rows" => {
                let terms = self.eval(&arguments[0]);
                Symbolic::Output(Role::PerColumn, vec![Symbolic::Number(self.number(terms, &arguments[0])?)])
            }
            "concat" => {
                let parts = arguments.iter().flat_map(|argument| match self.eval(argument) {
                    Symbolic::Output(Role::Split(_), parts) => parts,
                    whole => vec![whole],
                });
                let parts = parts.collect();
                self.joined(Role::Split, parts, call)
            }
            "interleave" => match &arguments[0] {
                Expr::Array(array) => {
                    let parts = array.elems.iter().map(|part| self.eval(part)).collect();
                    self.joined(Role::Interleaved, parts, call)
                }
                other => self.refuse(other, "`interleave` takes its parts as an array", "write `interleave([a, b])`"),
            },
            _ => {
                let message = format!("`{name}` takes its number of parts from a `let`");
                self.refuse(call, message, format!("write `let (a, b) = {name}(x);`"))
            }
        })
    }

    /// A result of the type of `like`, which may still be that of a literal.
    fn typed_as(&mut self, id: Id, dtype: DType, like: &Symbolic) -> Symbolic {
        match (self.typed(id, dtype), like) {
            (Symbolic::Int(id, _), &Symbolic::Int(_, ty)) => Symbolic::Int(id, ty),
            (other, _) => other,
        }
    }

    fn eval_scalar(&mut self, expression: &'a Expr) -> Option<(Id, DType)> {
        let value = self.eval(expression);
        self.scalar(value, expression)
    }

    fn joined(&mut self, role: fn(u8) -> Role, parts: Vec<Symbolic>, call: &syn::ExprCall) -> Symbolic {
        if !(2..=limits::PARTS).contains(&parts.len()) {
            let message = format!("a row is joined from 2 to {} parts, not {}", limits::PARTS, parts.len());
            return self.refuse(call, message, "return the parts, and join them with a `concat` node of a `[graph.*]`");
        }
        Symbolic::Output(role(parts.len() as u8), parts)
    }

    /// `None` unless this is the call in `let (a, b) = split(x)` or `deinterleave(x)`.
    pub fn split(&mut self, expression: &'a Expr, pattern: &Pat) -> Option<Symbolic> {
        let (Expr::Call(call), Pat::Tuple(parts)) = (expression, pattern) else { return None };
        let name = callee(call)?.to_string();
        let role = [("split", Role::Split as fn(u8) -> Role), ("deinterleave", Role::Interleaved)];
        let (_, role) =
            role.into_iter().find(|(known, _)| *known == name && self.function(known, is_bare(call)).is_none())?;
        let ([argument], count) = (Vec::from_iter(&call.args).try_into().ok()?, parts.elems.len());
        let Some((whole, dtype)) = self.eval_scalar(argument) else { return Some(Symbolic::Poison) };
        if !(2..=limits::PARTS).contains(&count) {
            let message = format!("`{name}` makes 2 to {} parts, not {count}", limits::PARTS);
            return Some(self.refuse(parts, message, "each name takes one part"));
        }
        let Some(load) = self.parameters.iter().find(|(own, _)| *own == whole).map(|(_, load)| load.clone()) else {
            return Some(self.refuse(
                argument,
                "only a `Row` parameter can be split",
                "split first, then compute with the parts",
            ));
        };
        let part = |index| {
            let (input, part) = (load.input().map_or(0, |read| read.0), Part { index, of: role(count as u8) });
            let id = self.dag.add(load.clone().reading(input, Some(part)));
            self.typed(id, dtype)
        };
        Some(Symbolic::Tuple((0..count as u8).map(part).collect()))
    }

    /// The node that an output stores.
    pub fn output(&mut self, value: Symbolic, output: &Output, tokens: &impl ToTokens) -> Option<Id> {
        let name = &output.name.value;
        match (value, output.role) {
            (
                Symbolic::Output(role @ (Role::Split(_) | Role::Interleaved(_)), parts),
                Role::Row | Role::Split(_) | Role::Interleaved(_),
            )
            | (Symbolic::Output(role @ Role::PerColumn, parts), Role::PerColumn) => {
                let parts = parts.into_iter().map(|part| self.element(part, output, tokens)).collect::<Option<_>>()?;
                return Some(self.dag.add(Op::Output(role, parts)));
            }
            (Symbolic::Poison, _) => {}
            (Symbolic::Output(Role::PerColumn, _), _) => {
                self.refuse(tokens, format!("`{name}` is a sum of rows"), "declare it as `PerColumn`");
            }
            (_, Role::PerColumn) => {
                self.refuse(
                    tokens,
                    format!("`{name}` is declared `PerColumn`, but is no sum of rows"),
                    "return `sum_rows(…)`",
                );
            }
            (value, _) => return self.element(value, output, tokens),
        }
        None
    }

    fn element(&mut self, value: Symbolic, output: &Output, tokens: &impl ToTokens) -> Option<Id> {
        let (kind, wanted) = (value.kind(), output.dtype.filter(|dtype| !dtype.is_float()).unwrap_or(DType::F32));
        if let (&Symbolic::Int(_, ty), false) = (&value, matches!(wanted, DType::F32 | DType::Bool)) {
            _ = self.literals.unify(ty, IntType::Known(wanted));
        }
        match value {
            _ if wanted == DType::F32 => self.number(value, tokens),
            _ => self.scalar(value, tokens).and_then(|(id, dtype)| {
                if dtype != wanted {
                    let message = format!("`{}` is declared as `{wanted}`, but this is {kind}", output.name.value);
                    self.refuse(tokens, message, format!("convert it with `cast::<{wanted}>(…)`"));
                }
                (dtype == wanted).then_some(id)
            }),
        }
    }
}
