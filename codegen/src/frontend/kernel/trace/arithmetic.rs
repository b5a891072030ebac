//! Tracing Rust's unary and binary operators.

use syn::{BinOp, UnOp};

use super::value::Symbolic;
use super::{SHADOW, Tracer};
use crate::ir::dag::{Binary, Compare, Id, Op, Type, Unary};

impl<'a> Tracer<'a> {
    pub fn unary(&mut self, unary: &'a syn::ExprUnary) -> Symbolic {
        match (&unary.op, self.eval(&unary.expr)) {
            (UnOp::Not(_), Symbolic::Switch(value)) => Symbolic::Switch(!value),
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
        let (left, right) = (self.eval(&binary.left), self.eval(&binary.right));
        let make: fn([Id; 2]) -> Op = match (&binary.op, &left, &right) {
            (BinOp::Eq(_) | BinOp::Ne(_), Symbolic::Approximate(a), Symbolic::Approximate(b))
            | (BinOp::Eq(_) | BinOp::Ne(_), Symbolic::Switch(a), Symbolic::Switch(b)) => {
                return Symbolic::Switch((a == b) == matches!(binary.op, BinOp::Eq(_)));
            }
            (BinOp::And(_) | BinOp::BitAnd(_), ..) => return self.logic(binary, left, right, true),
            (BinOp::Or(_) | BinOp::BitOr(_), ..) => return self.logic(binary, left, right, false),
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
            (BinOp::AddAssign(_) | BinOp::SubAssign(_) | BinOp::MulAssign(_) | BinOp::DivAssign(_), ..) => {
                return self.refuse(&binary.op, "assignment is not part of the row form", SHADOW);
            }
            (other, ..) => {
                let help = "it has `+ - * /`, comparisons, `&&`, `||` and `!`; a power is `powf` or `powi`";
                return self.refuse(other, "this operator is not part of the row form", help);
            }
        };
        let (Some(a), Some(b)) = (self.number(left, &binary.left), self.number(right, &binary.right)) else {
            return Symbolic::Poison;
        };
        let op = make([a, b]);
        (if op.ty() == Type::Mask { Symbolic::Mask } else { Symbolic::Number })(self.dag.add(op))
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
