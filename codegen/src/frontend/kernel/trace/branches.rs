//! Tracing `if`, `match` and `select`.

use quote::ToTokens;
use syn::{Expr, Lit, Pat};

use super::Tracer;
use super::value::Symbolic;
use crate::ir::dag::{Id, Op};

impl<'a> Tracer<'a> {
    pub fn branches(&mut self, branches: &'a syn::ExprIf) -> Symbolic {
        let Some((_, otherwise)) = &branches.else_branch else {
            return self.refuse(&branches.if_token, "this `if` has no `else`", "every element needs a value");
        };
        let outer = self.scope.len();
        let condition = match &*branches.cond {
            Expr::Let(test) => {
                let value = self.eval(&test.expr);
                self.matches(&test.pat, &value).map_or(Symbolic::Poison, Symbolic::Switch)
            }
            other => self.eval(other),
        };
        let value = match condition {
            Symbolic::Switch(holds) if holds || self.infers => {
                let taken = self.block(&branches.then_branch);
                self.scope.truncate(outer);
                self.or_else(taken, |tracer| tracer.eval(otherwise))
            }
            Symbolic::Switch(_) => {
                // A pattern that fails may have bound some of its names already.
                self.scope.truncate(outer);
                self.eval(otherwise)
            }
            Symbolic::Poison => Symbolic::Poison,
            condition => {
                let holds = self.in_branch(&condition, true, |tracer| tracer.block(&branches.then_branch));
                let fails = self.in_branch(&condition, false, |tracer| tracer.eval(otherwise));
                self.select(condition, &branches.cond, holds, fails, &branches.if_token)
            }
        };
        self.scope.truncate(outer);
        value
    }

    pub fn arms(&mut self, arms: &'a syn::ExprMatch) -> Symbolic {
        let (value, outer) = (self.eval(&arms.expr), self.scope.len());
        let mut result = None;
        for arm in &arms.arms {
            let own = match self.matches(&arm.pat, &value) {
                Some(fits) => (fits || self.infers).then(|| self.eval(&arm.body)),
                None => Some(Symbolic::Poison),
            };
            self.scope.truncate(outer);
            result = result.into_iter().chain(own).reduce(|earlier, own| self.alike(earlier, own));
            if result.is_some() && !self.infers {
                break;
            }
        }
        result.unwrap_or_else(|| {
            self.refuse(&arms.match_token, "this `match` does not cover every case", "add the missing arm, or `_`")
        })
    }

    /// Whether a value that is known while tracing fits a pattern, whose names are then bound. `None` after an error.
    fn matches(&mut self, pattern: &Pat, value: &Symbolic) -> Option<bool> {
        let last = |path: &syn::Path| path.segments.last().map(|segment| segment.ident.to_string()).unwrap_or_default();
        match (pattern, value) {
            (_, Symbolic::Poison) => None,
            (Pat::Wild(_), _) => Some(true),
            (Pat::Lit(syn::ExprLit { lit: Lit::Bool(literal), .. }), Symbolic::Switch(value)) => {
                Some(literal.value == *value)
            }
            (Pat::Path(form), Symbolic::Approximate(erf)) if matches!(&*last(&form.path), "Tanh" | "Erf") => {
                Some((last(&form.path) == "Erf") == *erf)
            }
            (Pat::Ident(none), Symbolic::Optional(inner)) if none.ident == "None" => Some(inner.is_none()),
            (Pat::TupleStruct(some), Symbolic::Optional(inner))
                if last(&some.path) == "Some" && some.elems.len() == 1 =>
            {
                Some(inner.clone().map(|inner| self.bind(&some.elems[0], *inner)).is_some())
            }
            (Pat::Tuple(tuple), Symbolic::Tuple(values)) if tuple.elems.len() == values.len() => tuple
                .elems
                .iter()
                .zip(values)
                .try_fold(true, |all, (pattern, value)| Some(self.matches(pattern, value)? && all)),
            _ => {
                let help =
                    "patterns test a `bool` attribute, an `Approximate` or an `Option`; for data, use `if` or `select`";
                self.refuse(pattern, format!("this pattern cannot test {}", value.kind()), help);
                None
            }
        }
    }

    pub fn select(
        &mut self,
        condition: Symbolic,
        written: &Expr,
        holds: Symbolic,
        fails: Symbolic,
        whole: &impl ToTokens,
    ) -> Symbolic {
        match condition {
            Symbolic::Switch(true) => self.or_else(holds, |_| fails),
            Symbolic::Switch(false) => self.or_else(fails, |_| holds),
            other => self.mask(other, written).map_or(Symbolic::Poison, |mask| self.blend(mask, holds, fails, whole)),
        }
    }

    fn blend(&mut self, mask: Id, holds: Symbolic, fails: Symbolic, whole: &impl ToTokens) -> Symbolic {
        match (holds, fails) {
            (Symbolic::Poison, _) | (_, Symbolic::Poison) => Symbolic::Poison,
            (Symbolic::Number(a), Symbolic::Number(b)) => Symbolic::Number(self.dag.add(Op::Select([mask, a, b]))),
            (Symbolic::Int(a, own), Symbolic::Int(b, other)) => {
                let condition = self.dag.boolean(mask);
                let ty = self.unified(own, other, whole);
                ty.map_or(Symbolic::Poison, |ty| self.wrap(Op::IntSelect([condition, a, b]), ty))
            }
            (a @ (Symbolic::Mask(_) | Symbolic::Switch(_)), b @ (Symbolic::Mask(_) | Symbolic::Switch(_))) => {
                let sides = self.mask(a, whole).zip(self.mask(b, whole));
                sides.map_or(Symbolic::Poison, |(a, b)| Symbolic::Mask(self.choose(mask, a, b)))
            }
            (Symbolic::Output(role, a), Symbolic::Output(other, b)) if role == other && role.parts() > 1 => {
                Symbolic::Output(role, a.into_iter().zip(b).map(|(a, b)| self.blend(mask, a, b, whole)).collect())
            }
            (Symbolic::Tuple(a), Symbolic::Tuple(b)) if a.len() == b.len() => {
                Symbolic::Tuple(a.into_iter().zip(b).map(|(a, b)| self.blend(mask, a, b, whole)).collect())
            }
            (a, b) => {
                let message = format!("data cannot choose between {} and {}", a.kind(), b.kind());
                self.refuse(whole, message, "both sides are numbers or conditions of one type, or tuples of them")
            }
        }
    }
}
