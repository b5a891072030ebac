//! Tracing Rust's unary and binary operators.

use gearsmith_core::moves::Integer;
use syn::{BinOp, Expr, Lit, UnOp};

use super::value::Symbolic;
use super::{SHADOW, Tracer};
use crate::ir::dag::{Binary, Compare, Id, Op, Type, Unary};

impl<'a> Tracer<'a> {
    pub fn unary(&mut self, unary: &'a syn::ExprUnary) -> Symbolic {
        if let (UnOp::Neg(_), Expr::Lit(syn::ExprLit { lit: Lit::Int(number), .. })) = (&unary.op, &*unary.expr)
            && number.suffix() != "f32"
        {
            return self.integer_literal(number, true);
        }
        match (&unary.op, self.eval(&unary.expr)) {
            (UnOp::Not(_), Symbolic::Switch(value)) => Symbolic::Switch(!value),
            (UnOp::Not(_), Symbolic::Int(id, dtype)) => self.with_constant(-1, Integer::Xor, id, dtype),
            (UnOp::Neg(_), Symbolic::Int(id, dtype)) => self.with_constant(0, Integer::Sub, id, dtype),
            (UnOp::Not(_), value) => {
                self.mask(value, &unary.expr).map_or(Symbolic::Poison, |id| Symbolic::Mask(self.dag.add(Op::Not(id))))
            }
            (UnOp::Neg(_), value) => self
                .number(value, &unary.expr)
                .map_or(Symbolic::Poison, |id| Symbolic::Number(self.dag.add(Op::Unary(Unary::Neg, id)))),
            (other, _) => {
                self.refuse(other, "references are not part of the row form", "a `Row` is `Copy`: use it as it is")
            }
        }
    }

    pub fn binary(&mut self, binary: &'a syn::ExprBinary) -> Symbolic {
        use Symbolic::{Approximate, Int, Mask, Number, Poison, Switch};
        let left = self.eval(&binary.left);
        let right = match binary.op {
            BinOp::And(_) if matches!(left, Switch(false)) && !self.infers => return left,
            BinOp::Or(_) if matches!(left, Switch(true)) && !self.infers => return left,
            BinOp::And(_) | BinOp::Or(_) => {
                self.in_branch(&left, matches!(binary.op, BinOp::And(_)), |it| it.eval(&binary.right))
            }
            _ => self.eval(&binary.right),
        };
        let is_equal = matches!(binary.op, BinOp::Eq(_));
        let make: fn([Id; 2]) -> Op = match (&binary.op, &left, &right) {
            (op, ..) if assigns(op) => return self.refuse(op, "assignment is not part of the row form", SHADOW),
            (_, Poison, _) | (_, _, Poison) => return Poison,
            (BinOp::And(_), ..) | (BinOp::BitAnd(_), Mask(_) | Switch(_), _) => {
                return self.logic(binary, left, right, true);
            }
            (BinOp::Or(_), ..) | (BinOp::BitOr(_), Mask(_) | Switch(_), _) => {
                return self.logic(binary, left, right, false);
            }
            (_, &Int(a, own), &Int(b, other)) => return self.integer_operator(binary, (a, own), (b, other)),
            (BinOp::Eq(_) | BinOp::Ne(_), Approximate(a), Approximate(b))
            | (BinOp::Eq(_) | BinOp::Ne(_) | BinOp::BitXor(_), Switch(a), Switch(b)) => {
                return Switch((a == b) == is_equal);
            }
            (BinOp::Eq(_) | BinOp::Ne(_) | BinOp::BitXor(_), Mask(_) | Switch(_), _) => {
                let (Some(a), Some(b)) = (self.mask(left, &binary.left), self.mask(right, &binary.right)) else {
                    return Poison;
                };
                let opposite = self.dag.add(Op::Not(b));
                return Mask(if is_equal { self.choose(a, b, opposite) } else { self.choose(a, opposite, b) });
            }
            (BinOp::Add(_), ..) => |ids| Op::Binary(Binary::Add, ids),
            (BinOp::Sub(_), ..) => |ids| Op::Binary(Binary::Sub, ids),
            (BinOp::Mul(_), ..) => |ids| Op::Binary(Binary::Mul, ids),
            (BinOp::Div(_), ..) => |ids| Op::Binary(Binary::Div, ids),
            (BinOp::Lt(_), ..) => |ids| Op::Compare(Compare::Lt, ids),
            (BinOp::Le(_), ..) => |ids| Op::Compare(Compare::Le, ids),
            (BinOp::Gt(_), ..) => |[a, b]| Op::Compare(Compare::Lt, [b, a]),
            (BinOp::Ge(_), ..) => |[a, b]| Op::Compare(Compare::Le, [b, a]),
            (BinOp::Eq(_), ..) => |ids| Op::Compare(Compare::Eq, ids),
            (BinOp::Ne(_), ..) => |ids| Op::Compare(Compare::Ne, ids),
            (other, ..) => {
                let help = "floats have `+ - * /` and comparisons; a power is `powf` or `powi`, and a remainder `a - b * trunc(a / b)`";
                return self.refuse(other, "this operator is for integers", help);
            }
        };
        let (Some(a), Some(b)) = (self.number(left, &binary.left), self.number(right, &binary.right)) else {
            return Poison;
        };
        let op = make([a, b]);
        (if op.ty() == Type::Mask { Mask } else { Number })(self.dag.add(op))
    }

    /// One of two masks, by a third.
    pub fn choose(&mut self, mask: Id, holds: Id, fails: Id) -> Id {
        let opposite = self.dag.add(Op::Not(mask));
        let sides = [[mask, holds], [opposite, fails]].map(|both| self.dag.add(Op::And(both)));
        self.dag.add(Op::Or(sides))
    }

    fn logic(&mut self, binary: &syn::ExprBinary, left: Symbolic, right: Symbolic, and: bool) -> Symbolic {
        match (left, right) {
            (Symbolic::Switch(known), other @ (Symbolic::Switch(_) | Symbolic::Mask(_)))
            | (other @ Symbolic::Mask(_), Symbolic::Switch(known)) => {
                if known == and {
                    other
                } else {
                    Symbolic::Switch(known)
                }
            }
            (left, right) => match (self.mask(left, &binary.left), self.mask(right, &binary.right)) {
                (Some(a), Some(b)) => Symbolic::Mask(self.dag.add(if and { Op::And([a, b]) } else { Op::Or([a, b]) })),
                _ => Symbolic::Poison,
            },
        }
    }
}

fn assigns(op: &BinOp) -> bool {
    let text = quote::ToTokens::to_token_stream(op).to_string();
    text.ends_with('=') && !["==", "!=", "<=", ">="].contains(&&*text)
}
