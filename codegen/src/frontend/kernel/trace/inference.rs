//! The types of integer literals, which Rust infers from wherever their values go.
//!
//! A body is traced twice. The first time takes every branch, and only learns which integers have one type.

use std::collections::HashMap;

use gearsmith_core::DType;
use quote::ToTokens;

use super::Tracer;
use super::integers::{TYPES, named};
use super::value::Symbolic;
use crate::frontend::kernel::parameters::type_parts;
use crate::ir::dag::Op;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum IntType {
    Known(DType),
    /// That of the literal with this number, which has no suffix.
    OfLiteral(usize),
}

/// A union-find over the types of literals.
#[derive(Default)]
pub(super) struct Literals {
    numbers: HashMap<*const syn::LitInt, usize>,
    same_as: Vec<Option<IntType>>,
}

impl Literals {
    pub fn type_of(&mut self, literal: &syn::LitInt) -> IntType {
        let next = self.numbers.len();
        let number = *self.numbers.entry(literal).or_insert(next);
        self.same_as.resize(self.numbers.len(), None);
        self.root(IntType::OfLiteral(number))
    }

    /// As in Rust, `i32` unless something has said otherwise.
    pub fn dtype(&self, ty: IntType) -> DType {
        if let IntType::Known(dtype) = self.root(ty) { dtype } else { DType::I32 }
    }

    /// Makes two types one. Fails with both if they are known to differ.
    pub fn unify(&mut self, a: IntType, b: IntType) -> Result<IntType, [DType; 2]> {
        let (number, root) = match (self.root(a), self.root(b)) {
            (a, b) if a == b => return Ok(a),
            (IntType::Known(a), IntType::Known(b)) => return Err([a, b]),
            (IntType::OfLiteral(a), IntType::OfLiteral(b)) => (a.max(b), IntType::OfLiteral(a.min(b))),
            (IntType::OfLiteral(number), known) | (known, IntType::OfLiteral(number)) => (number, known),
        };
        self.same_as[number] = Some(root);
        Ok(root)
    }

    fn root(&self, mut ty: IntType) -> IntType {
        while let IntType::OfLiteral(number) = ty
            && let Some(next) = self.same_as[number]
        {
            ty = next;
        }
        ty
    }
}

/// Rust's numbers that the row form lacks.
const OTHER_NUMBERS: [&str; 9] = ["f64", "i16", "i128", "isize", "u16", "u32", "u64", "u128", "usize"];

impl Tracer<'_> {
    /// The one type of two integers.
    pub fn unified(&mut self, a: IntType, b: IntType, tokens: &impl ToTokens) -> Option<IntType> {
        let refuse = |&[own, other]: &[DType; 2]| {
            let message = format!("one side is `{own}`, and the other `{other}`");
            self.diagnostics.error(&self.places.of(tokens), message).help("give them one type with `as` or `cast`");
        };
        self.literals.unify(a, b).inspect_err(refuse).ok()
    }

    /// The value of a branch that is known to be taken. To infer types, the `skipped` one is traced too.
    pub fn or_else(&mut self, taken: Symbolic, skipped: impl FnOnce(&mut Self) -> Symbolic) -> Symbolic {
        if !self.infers {
            return taken;
        }
        let skipped = skipped(self);
        self.alike(taken, skipped)
    }

    /// Gives the integers of two values the same types, and returns whichever says more.
    pub fn alike(&mut self, a: Symbolic, b: Symbolic) -> Symbolic {
        let mut pairs = |a: Vec<_>, b| Vec::from_iter(a.into_iter().zip(b).map(|(a, b)| self.alike(a, b)));
        match (a, b) {
            (Symbolic::Tuple(a), Symbolic::Tuple(b)) => Symbolic::Tuple(pairs(a, b)),
            (Symbolic::Output(role, a), Symbolic::Output(_, b)) => Symbolic::Output(role, pairs(a, b)),
            (Symbolic::Optional(Some(a)), Symbolic::Optional(Some(b))) => {
                Symbolic::Optional(Some(self.alike(*a, *b).into()))
            }
            (Symbolic::Int(id, a), Symbolic::Int(_, b)) => Symbolic::Int(id, self.literals.unify(a, b).unwrap_or(a)),
            (Symbolic::Poison | Symbolic::Optional(None), other) | (other, _) => other,
        }
    }

    /// A written type says what literals are. rustc checks the rest.
    pub fn annotated(&mut self, value: Symbolic, ty: &syn::Type) -> Symbolic {
        match (value, ty, type_parts(ty)) {
            (Symbolic::Tuple(values), syn::Type::Tuple(types), _) if values.len() == types.elems.len() => {
                Symbolic::Tuple(
                    values.into_iter().zip(&types.elems).map(|(value, ty)| self.annotated(value, ty)).collect(),
                )
            }
            (value, syn::Type::Paren(inner), _) => self.annotated(value, &inner.elem),
            (Symbolic::Optional(inner), _, Some((_, Some(of)))) => {
                let inner = inner.map(|inner| *inner).or_else(|| self.infers.then(|| self.any_value(of)));
                Symbolic::Optional(inner.map(|inner| self.annotated(inner, of).into()))
            }
            (value @ Symbolic::Int(..), _, Some((_, Some(inner)))) => self.annotated(value, inner),
            (Symbolic::Int(..) | Symbolic::Number(_), _, Some((name, None))) if OTHER_NUMBERS.contains(&&*name) => {
                self.refuse(ty, format!("the row form has no type `{name}`"), TYPES)
            }
            (value @ Symbolic::Int(id, own), _, Some((name, None))) => match named(&name) {
                Some(dtype) => {
                    self.unified(own, IntType::Known(dtype), ty).map_or(Symbolic::Poison, |ty| Symbolic::Int(id, ty))
                }
                None => value,
            },
            (value, ..) => value,
        }
    }

    /// What stands for the contents of a `None` while types are inferred.
    pub fn any_value(&mut self, ty: &syn::Type) -> Symbolic {
        match (ty, type_parts(ty)) {
            (syn::Type::Tuple(types), _) => Symbolic::Tuple(types.elems.iter().map(|ty| self.any_value(ty)).collect()),
            (_, Some((_, Some(inner)))) => self.any_value(inner),
            (_, parts) => {
                let one = self.dag.add(Op::IntConstant(1));
                self.typed(one, parts.and_then(|(name, _)| named(&name)).unwrap_or(DType::F32))
            }
        }
    }
}
