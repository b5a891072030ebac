//! Tracing integers and casts. Each operation is done in 64 bits, and wrapped to its dtype.

use gearsmith_core::DType;
use gearsmith_core::moves::Integer;
use quote::ToTokens;
use syn::{BinOp, Expr};

use super::Tracer;
use super::value::Symbolic;
use crate::frontend::kernel::parameters::type_parts;
use crate::ir::dag::{Id, Op, Type, wrapped};

/// A node, and its dtype if anything has said that.
type Int = (Id, Option<DType>);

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
            (_, id) => Symbolic::Int(id, Some(dtype)),
        }
    }

    /// The reverse: the node that holds a value as memory would, and its dtype.
    pub fn scalar(&mut self, value: Symbolic, tokens: &impl ToTokens) -> Option<(Id, DType)> {
        match value {
            Symbolic::Int(id, dtype) => {
                Some((self.settled((id, dtype), DType::I32, tokens)?, dtype.unwrap_or(DType::I32)))
            }
            Symbolic::Mask(_) | Symbolic::Switch(_) => {
                self.mask(value, tokens).map(|mask| (self.dag.boolean(mask), DType::Bool))
            }
            _ => Some((self.number(value, tokens)?, DType::F32)),
        }
    }

    /// Gives an integer this dtype if it has none. A constant that does not fit is an error.
    pub fn settled(&mut self, (id, own): Int, dtype: DType, tokens: &impl ToTokens) -> Option<Id> {
        if let Some(value) = self.dag.integer_of(id).filter(|&value| own.is_none() && wrapped(value, dtype) != value) {
            self.refuse(
                tokens,
                format!("{value} does not fit in `{dtype}`"),
                "use a wider type, or say one as in `1i64`",
            );
            return None;
        }
        Some(self.dag.add(Op::Cast(Type::Int(own.unwrap_or(dtype)), id)))
    }

    /// A written type says what literals are. rustc checks the rest.
    pub fn annotated(&mut self, value: Symbolic, ty: &syn::Type) -> Symbolic {
        match (value, ty, type_parts(ty)) {
            (Symbolic::Tuple(values), syn::Type::Tuple(types), _) if values.len() == types.elems.len() => {
                Symbolic::Tuple(
                    values.into_iter().zip(&types.elems).map(|(value, ty)| self.annotated(value, ty)).collect(),
                )
            }
            (value @ Symbolic::Int(_, None), _, Some((_, Some(inner)))) => self.annotated(value, inner),
            (value @ Symbolic::Int(id, None), _, Some((name, None))) => named(&name).map_or(value, |dtype| {
                self.settled((id, None), dtype, ty).map_or(Symbolic::Poison, |id| Symbolic::Int(id, Some(dtype)))
            }),
            (value, ..) => value,
        }
    }

    pub fn integer_literal(&mut self, literal: &syn::LitInt, is_negated: bool) -> Symbolic {
        let (suffix, digits) = (literal.suffix(), literal.base10_digits());
        let Ok(value) = format!("{}{digits}", if is_negated { "-" } else { "" }).parse() else {
            return self.refuse(literal, format!("{digits} does not fit in `i64`"), "that is the widest integer");
        };
        let id = self.dag.add(Op::IntConstant(value));
        match named(suffix) {
            Some(dtype) => {
                self.settled((id, None), dtype, literal).map_or(Symbolic::Poison, |id| Symbolic::Int(id, Some(dtype)))
            }
            None if suffix.is_empty() => Symbolic::Int(id, None),
            None => self.refuse(literal, format!("the row form has no type `{suffix}`"), TYPES),
        }
    }

    /// `i32::MAX` and the like.
    pub fn integer_bound(&mut self, name: &str, is_greatest: bool) -> Symbolic {
        let dtype = named(name).unwrap_or(DType::I64);
        let least = if dtype == DType::U8 { 0 } else { i64::MIN >> (64 - 8 * dtype.size()) };
        let id = self.dag.add(Op::IntConstant(if is_greatest { !least } else { least }));
        self.typed(id, dtype)
    }

    /// `x as T` and `cast::<T>(x)`.
    pub fn cast(&mut self, from: &'a Expr, ty: &syn::Type) -> Symbolic {
        let (value, name) = (self.eval(from), type_parts(ty).map(|(name, _)| name).unwrap_or_default());
        let Some(dtype) = [DType::F32, DType::Bool].into_iter().find(|dtype| dtype.name() == name).or(named(&name))
        else {
            return self.refuse(ty, "the row form cannot cast to this type", TYPES);
        };
        let id = match value {
            Symbolic::Int(id, None) if self.dag.integer_of(id).is_some() => Some(id),
            _ => self.scalar(value, from).map(|(id, _)| id),
        };
        id.map_or(Symbolic::Poison, |id| self.typed(id, dtype))
    }

    fn integer(&mut self, op: Integer, [a, mut b]: [Id; 2], dtype: Option<DType>) -> Symbolic {
        if matches!(op, Integer::Div | Integer::Rem) && self.dag.integer_of(b).is_none() {
            b = self.unless_skipped(b, 1, |dag| dag.truth(b));
        }
        let id = self.dag.add(Op::Integer(op, [a, b]));
        dtype.map_or(Symbolic::Int(id, None), |dtype| self.typed(id, dtype))
    }

    pub fn with_constant(&mut self, value: i64, op: Integer, id: Id, dtype: Option<DType>) -> Symbolic {
        let constant = self.dag.add(Op::IntConstant(value));
        self.integer(op, [constant, id], dtype)
    }

    /// Two integers with one dtype.
    pub fn unified(&mut self, a: Int, b: Int, tokens: &impl ToTokens) -> Option<([Id; 2], Option<DType>)> {
        match (a.1, b.1) {
            (None, None) => Some(([a.0, b.0], None)),
            (Some(own), Some(other)) if own != other => {
                self.refuse(
                    tokens,
                    format!("one side is `{own}`, and the other `{other}`"),
                    "give them one type with `as` or `cast`",
                );
                None
            }
            (Some(dtype), _) | (_, Some(dtype)) => {
                Some(([self.settled(a, dtype, tokens)?, self.settled(b, dtype, tokens)?], Some(dtype)))
            }
        }
    }

    pub fn integer_operator(&mut self, binary: &syn::ExprBinary, a: Int, b: Int) -> Symbolic {
        if let BinOp::Shl(_) | BinOp::Shr(_) = binary.op {
            // As in an optimised Rust program, only the low bits of the distance count.
            let low_bits = self.dag.add(Op::IntConstant(8 * a.1.unwrap_or(DType::I64).size() as i64 - 1));
            let distance = self.dag.add(Op::Integer(Integer::And, [b.0, low_bits]));
            return self.integer(
                if matches!(binary.op, BinOp::Shl(_)) { Integer::Shl } else { Integer::Shr },
                [a.0, distance],
                a.1,
            );
        }
        let Some(([a, b], dtype)) = self.unified(a, b, binary) else { return Symbolic::Poison };
        let (op, sides, is_negated) = match binary.op {
            BinOp::Div(_) | BinOp::Rem(_) if self.dag.integer_of(b) == Some(0) => {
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
        let Some((operands, dtype)) = self.unified((id, dtype), other, argument) else { return Symbolic::Poison };
        self.integer(op, operands, dtype)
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

const TYPES: &str =
    "it computes with `f32`, `i8`, `u8`, `i32`, `i64` and `bool`; a return type such as `Row<f16>` sets what is stored";
