//! Tracing integers and casts. Each operation is done in 64 bits, and wrapped to its dtype.

use gearsmith_core::DType;
use gearsmith_core::moves::Integer;
use quote::ToTokens;
use syn::{BinOp, Expr, Lit};

use super::Tracer;
use super::inference::IntType;
use super::value::Symbolic;
use crate::frontend::kernel::parameters::type_parts;
use crate::ir::dag::{Id, Op, Type, wrapped};

type Int = (Id, IntType);

/// The methods of integers that take another.
const METHODS: &[(&str, Integer)] = &[
    ("max", Integer::Max),
    ("min", Integer::Min),
    ("wrapping_add", Integer::Add),
    ("wrapping_sub", Integer::Sub),
    ("wrapping_mul", Integer::Mul),
    ("wrapping_div", Integer::Div),
    ("wrapping_rem", Integer::Rem),
];

pub(super) fn named(name: &str) -> Option<DType> {
    [DType::I8, DType::U8, DType::I32, DType::I64].into_iter().find(|dtype| dtype.name() == name)
}

impl<'a> Tracer<'a> {
    /// A number of any type as a value of this dtype.
    pub fn typed(&mut self, id: Id, dtype: DType) -> Symbolic {
        match (dtype, self.dag.add(Op::Cast(Type::of(dtype), id))) {
            (DType::Bool, id) => Symbolic::Mask(self.dag.truth(id)),
            (_, id) if dtype.is_float() => Symbolic::Number(id),
            (_, id) => Symbolic::Int(id, IntType::Known(dtype)),
        }
    }

    /// The reverse: the node that holds a value as memory would, and its dtype.
    pub fn scalar(&mut self, value: Symbolic, tokens: &impl ToTokens) -> Option<(Id, DType)> {
        match value {
            Symbolic::Int(id, ty) => {
                let dtype = self.literals.dtype(ty);
                Some((self.dag.add(Op::Cast(Type::Int(dtype), id)), dtype))
            }
            Symbolic::Mask(_) | Symbolic::Switch(_) => {
                self.mask(value, tokens).map(|mask| (self.dag.boolean(mask), DType::Bool))
            }
            _ => Some((self.number(value, tokens)?, DType::F32)),
        }
    }

    /// The result of an operation, wrapped to its type.
    pub fn wrap(&mut self, op: Op, ty: IntType) -> Symbolic {
        let id = self.dag.add(op);
        Symbolic::Int(self.dag.add(Op::Cast(Type::Int(self.literals.dtype(ty)), id)), ty)
    }

    pub fn integer_literal(&mut self, literal: &syn::LitInt, is_negated: bool) -> Symbolic {
        let (suffix, digits) = (literal.suffix(), literal.base10_digits());
        let Ok(value) = format!("{}{digits}", if is_negated { "-" } else { "" }).parse() else {
            return self.refuse(literal, format!("{digits} does not fit in `i64`"), "that is the widest integer");
        };
        let ty = match named(suffix) {
            Some(dtype) => IntType::Known(dtype),
            None if suffix.is_empty() => self.literals.type_of(literal),
            None => return self.refuse(literal, format!("the row form has no type `{suffix}`"), TYPES),
        };
        let dtype = self.literals.dtype(ty);
        if wrapped(value, dtype) != value && !self.infers {
            let message = format!("{value} does not fit in `{dtype}`");
            return self.refuse(literal, message, "use a wider type, or say one as in `1i64`");
        }
        Symbolic::Int(self.dag.add(Op::IntConstant(value)), ty)
    }

    /// `i32::MAX` and the like.
    pub fn integer_bound(&mut self, name: &str, is_greatest: bool) -> Symbolic {
        let dtype = named(name).unwrap_or(DType::I64);
        let least = if dtype == DType::U8 { 0 } else { i64::MIN >> (64 - 8 * dtype.size()) };
        let id = self.dag.add(Op::IntConstant(if is_greatest { !least } else { least }));
        self.typed(id, dtype)
    }

    /// `x as T`, where a bare integer literal has that type itself, and floats that are all literals are `f64`.
    pub fn cast_with_as(&mut self, cast: &'a syn::ExprCast) -> Symbolic {
        let name = type_parts(&cast.ty).map(|(name, _)| name).unwrap_or_default();
        match (double(&cast.expr), named(&name).and_then(|dtype| Some((dtype, dtype.bounds()?)))) {
            (Some(value), Some((dtype, [least, most]))) => {
                let whole = self.dag.add(Op::IntConstant((value as i128).clamp(least, most) as i64));
                return self.typed(whole, dtype);
            }
            (Some(value), None) if name == "f32" => return Symbolic::Number(self.dag.constant(value)),
            _ => {}
        }
        let mut from = &*cast.expr;
        while let Expr::Paren(syn::ExprParen { expr, .. })
        | Expr::Group(syn::ExprGroup { expr, .. })
        | Expr::Unary(syn::ExprUnary { expr, .. }) = from
        {
            from = expr;
        }
        if let Expr::Lit(syn::ExprLit { lit: Lit::Int(literal), .. }) = from
            && let Some(dtype) = named(&name)
        {
            let own = self.literals.type_of(literal);
            _ = self.literals.unify(own, IntType::Known(dtype));
        }
        self.cast(&cast.expr, &cast.ty)
    }

    pub fn cast(&mut self, from: &'a Expr, ty: &syn::Type) -> Symbolic {
        let (value, name) = (self.eval(from), type_parts(ty).map(|(name, _)| name).unwrap_or_default());
        let Some(dtype) = [DType::F32, DType::Bool].into_iter().find(|dtype| dtype.name() == name).or(named(&name))
        else {
            return self.refuse(ty, "the row form cannot cast to this type", TYPES);
        };
        self.scalar(value, from).map_or(Symbolic::Poison, |(id, _)| self.typed(id, dtype))
    }

    fn integer(&mut self, op: Integer, [a, mut b]: [Id; 2], ty: IntType) -> Symbolic {
        if matches!(op, Integer::Div | Integer::Rem) && self.dag.integer_of(b).is_none_or(|divisor| divisor == 0) {
            b = self.guarded(b, 1);
        }
        self.wrap(Op::Integer(op, [a, b]), ty)
    }

    pub fn with_constant(&mut self, value: i64, op: Integer, id: Id, ty: IntType) -> Symbolic {
        let constant = self.dag.add(Op::IntConstant(value));
        self.integer(op, [constant, id], ty)
    }

    pub fn integer_operator(&mut self, binary: &syn::ExprBinary, a: Int, b: Int) -> Symbolic {
        if let BinOp::Shl(_) | BinOp::Shr(_) = binary.op {
            // As in an optimised Rust program, only the low bits of the distance count.
            let low_bits = self.dag.add(Op::IntConstant(8 * self.literals.dtype(a.1).size() as i64 - 1));
            let distance = self.dag.add(Op::Integer(Integer::And, [b.0, low_bits]));
            return self.integer(
                if matches!(binary.op, BinOp::Shl(_)) { Integer::Shl } else { Integer::Shr },
                [a.0, distance],
                a.1,
            );
        }
        let (Some(dtype), a, b) = (self.unified(a.1, b.1, binary), a.0, b.0) else { return Symbolic::Poison };
        let is_sure = self.taken.is_empty() && !self.infers;
        let (op, sides, is_negated) = match binary.op {
            BinOp::Div(_) | BinOp::Rem(_) if is_sure && self.dag.integer_of(b) == Some(0) => {
                self.error(binary, "this divides by 0");
                return Symbolic::Poison;
            }
            BinOp::Add(_) => return self.integer(Integer::Add, [a, b], dtype),
            BinOp::Sub(_) => return self.integer(Integer::Sub, [a, b], dtype),
            BinOp::Mul(_) => return self.integer(Integer::Mul, [a, b], dtype),
            BinOp::Div(_) => return self.integer(Integer::Div, [a, b], dtype),
            BinOp::Rem(_) => return self.integer(Integer::Rem, [a, b], dtype),
            BinOp::BitAnd(_) => return self.integer(Integer::And, [a, b], dtype),
            BinOp::BitOr(_) => return self.integer(Integer::Or, [a, b], dtype),
            BinOp::BitXor(_) => return self.integer(Integer::Xor, [a, b], dtype),
            BinOp::Lt(_) => (Integer::Less, [a, b], false),
            BinOp::Gt(_) => (Integer::Less, [b, a], false),
            BinOp::Le(_) => (Integer::Less, [b, a], true),
            BinOp::Ge(_) => (Integer::Less, [a, b], true),
            _ => (Integer::Equal, [a, b], matches!(binary.op, BinOp::Ne(_))),
        };
        let mask = self.dag.compared(op, sides);
        Symbolic::Mask(if is_negated { self.dag.add(Op::Not(mask)) } else { mask })
    }

    pub fn integer_method(&mut self, call: &'a syn::ExprMethodCall, receiver: Int) -> Symbolic {
        let name = call.method.to_string();
        let (op, arguments) = (METHODS.iter().find(|(known, _)| *known == name), Vec::from_iter(&call.args));
        match (&*name, op, &arguments[..]) {
            (_, Some(&(_, op)), [other]) => self.with_argument(op, Symbolic::Int(receiver.0, receiver.1), other),
            ("clamp", _, [least, most]) => {
                let raised = self.with_argument(Integer::Max, Symbolic::Int(receiver.0, receiver.1), least);
                self.with_argument(Integer::Min, raised, most)
            }
            ("wrapping_neg", _, []) => self.with_constant(0, Integer::Sub, receiver.0, receiver.1),
            ("abs" | "wrapping_abs", _, []) => {
                let zero = self.dag.add(Op::IntConstant(0));
                let negated = self.dag.add(Op::Integer(Integer::Sub, [zero, receiver.0]));
                self.integer(Integer::Max, [receiver.0, negated], receiver.1)
            }
            _ => {
                let help = "integers have `abs`, `min`, `max`, `clamp` and `wrapping_add` to `wrapping_neg`; for the rest, `cast::<f32>(…)`";
                self.refuse(&call.method, format!("the row form has no such method `{name}` of an integer"), help)
            }
        }
    }

    fn with_argument(&mut self, op: Integer, receiver: Symbolic, argument: &'a Expr) -> Symbolic {
        let (Symbolic::Int(id, dtype), Some(other)) = (receiver, self.eval_integer(argument)) else {
            return Symbolic::Poison;
        };
        self.unified(dtype, other.1, argument).map_or(Symbolic::Poison, |ty| self.integer(op, [id, other.0], ty))
    }

    pub fn eval_integer(&mut self, expression: &'a Expr) -> Option<Int> {
        match self.eval(expression) {
            Symbolic::Int(id, dtype) => return Some((id, dtype)),
            Symbolic::Poison => {}
            other => {
                let message = format!("expected an integer, but this is {}", other.kind());
                self.refuse(expression, message, "`cast::<i64>(…)` makes one of a number");
            }
        }
        None
    }
}

/// The value of arithmetic on float literals that have no suffix.
fn double(expression: &Expr) -> Option<f64> {
    match expression {
        Expr::Lit(syn::ExprLit { lit: Lit::Float(it), .. }) if it.suffix().is_empty() => it.base10_parse().ok(),
        Expr::Paren(syn::ExprParen { expr, .. }) | Expr::Group(syn::ExprGroup { expr, .. }) => double(expr),
        Expr::Unary(syn::ExprUnary { op: syn::UnOp::Neg(_), expr, .. }) => Some(-double(expr)?),
        Expr::Binary(it) => match (it.op, double(&it.left)?, double(&it.right)?) {
            (BinOp::Add(_), a, b) => Some(a + b),
            (BinOp::Sub(_), a, b) => Some(a - b),
            (BinOp::Mul(_), a, b) => Some(a * b),
            (BinOp::Div(_), a, b) => Some(a / b),
            _ => None,
        },
        _ => None,
    }
}

pub(super) const TYPES: &str =
    "it computes with `f32`, `i8`, `u8`, `i32`, `i64` and `bool`; a return type such as `Row<f16>` sets what is stored";
