//! A formula as Rust: one function per pass, generic over the vector type. The runtime has the loops.

use std::collections::HashMap;

use gearsmith_core::DType;
use proc_macro2::{Ident, TokenStream};
use quote::quote;

use super::literals::{float, number, storage, variant};
use super::{Item, Module};
use crate::ir::dag::{Binary, Compare, Id, Op, Type, Unary};
use crate::lower::{Access, Formula, Keep, Named, Origin, Pass, Passes, Pool, Section, Target, reduction};
use crate::names::{Names, ident, type_ident};

pub(super) fn module(pool: &Pool) -> Module {
    let imports = Item::Tokens(quote!(
        use ::gearsmith::__private::*;
    ));
    let items =
        [imports].into_iter().chain((0..pool.formulas.all().len()).flat_map(|index| items(pool, index))).collect();
    Module { name: "formulas", docs: "The math of each kernel, cut into passes at its reductions.", items }
}

/// Formulas share a scope with the runtime's names, so theirs have a suffix.
pub(super) fn type_name(pool: &Pool, index: usize) -> Ident {
    type_ident(&format!("{}_formula", pool.formulas[index].name))
}

pub(crate) fn items(pool: &Pool, index: usize) -> Vec<Item> {
    let (Named { item: (formula, passes), .. }, name) = (&pool.formulas[index], type_name(pool, index));
    let (definition, generics, ty) = match formula.is_generic() {
        true => (quote!(pub struct #name<T>(PhantomData<T>);), quote!(<T: Storage>), quote!(#name<T>)),
        false => (quote!(pub struct #name;), quote!(), quote!(#name)),
    };
    let writer = Writer { formula, passes };
    let (inputs, values) = (number(formula.inputs()), number(passes.values.len()));
    let kept = (passes.keep == Keep::Locally)
        .then(|| number(passes.kept.len()))
        .map(|kept| quote!(const KEPT: usize = #kept;));
    let reduces = passes.passes.iter().any(|pass| !pass.reductions.is_empty());
    let traits = [("REDUCES", reduces), ("BY_REGISTER", writer.goes_by_register())];
    let traits = traits.into_iter().filter(|&(_, holds)| holds).map(|(name, _)| ident(name));
    let [start, finish] = [("start", &passes.start), ("finish", &passes.finish)].map(|(name, section)| {
        let (name, (body, _)) = (ident(name), writer.section(section, None, &[]));
        (!section.writes.is_empty()).then(|| quote!(#[inline(always)] fn #name<L: PerRow>(at: &mut L) { #body }))
    });
    let shape = |(index, pass): (usize, &Pass)| {
        let (index, count) = (number(index), number(pass.reductions.len()));
        quote!(#index, #count)
    };
    let shapes: Vec<TokenStream> = passes.passes.iter().enumerate().map(shape).collect();

    let mut items = vec![definition];
    items.push(quote! {
        impl #generics Formula<#inputs, #values> for #ty {
            #kept
            #(const #traits: bool = true;)*
            #start
            #[inline(always)]
            fn passes(driver: &mut impl Driver) { #(driver.pass::<Self, #shapes>();)* }
            #finish
        }
    });
    items.extend(passes.passes.iter().zip(&shapes).map(|(pass, shape)| {
        let body = writer.pass(pass);
        quote!(impl #generics Pass<#shape> for #ty { #body })
    }));
    items.into_iter().map(Item::Tokens).collect()
}

struct Writer<'a> {
    formula: &'a Formula,
    passes: &'a Passes,
}

/// How tightly an expression binds, so that it gets parentheses only where it needs them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Binds {
    Or,
    And,
    Sum,
    Product,
    Prefix,
    Atom,
}

#[derive(Clone)]
struct Code {
    tokens: TokenStream,
    binds: Binds,
    /// The operations in it. A long expression gets a variable.
    size: usize,
}

impl Code {
    fn at_least(&self, binds: Binds) -> TokenStream {
        let tokens = &self.tokens;
        if self.binds >= binds { quote!(#tokens) } else { quote!((#tokens)) }
    }
}

impl Writer<'_> {
    /// Whether a pass has something that takes only one register of elements.
    fn goes_by_register(&self) -> bool {
        let mut computed =
            self.passes.passes.iter().flat_map(|pass| pass.element.computed()).map(|id| &self.formula.dag.nodes[id].op);
        let mut accesses = self.formula.operands.iter().map(|operand| operand.access);
        computed.any(|op| op.needs_span() && *op != Op::Index)
            || accesses.any(|access| matches!(access, Access::Interleaved(..) | Access::StoreInterleaved(..)))
    }

    fn pass(&self, pass: &Pass) -> TokenStream {
        let (folds, terms): (Vec<_>, Vec<_>) = pass.reductions.iter().map(|&id| reduction(self.formula, id)).unzip();
        let (folds, count) = (folds.iter().map(|fold| variant("Fold", fold)), number(terms.len()));
        let reads: Vec<_> = pass
            .element
            .nodes
            .iter()
            .filter(|(_, origin)| *origin == Origin::Value)
            .map(|&(id, _)| self.slot(id))
            .collect();
        let reads = (!reads.is_empty()).then(|| quote!(const READS: &[usize] = &[#(#reads),*];));
        let fetches = pass.fetches.iter().copied().map(number);
        let fetches = (!pass.fetches.is_empty()).then(|| quote!(const FETCHES: &[usize] = &[#(#fetches),*];));
        let uses_kept =
            self.passes.keep == Keep::Locally && pass.element.nodes.iter().any(|(_, origin)| *origin == Origin::Kept);
        let uses_kept = uses_kept.then(|| {
            quote!(
                const USES_KEPT: bool = true;
            )
        });
        let (element, terms) = self.section(&pass.element, None, &terms);
        let row = (!pass.row.writes.is_empty()).then(|| {
            let (body, totals) = self.section(&pass.row, Some(&pass.reductions), &pass.reductions);
            quote!(#[inline(always)] fn row<L: PerRow>(at: &mut L, [#(#totals),*]: [L::V; #count]) { #body })
        });
        quote! {
            const FOLDS: [Fold; #count] = [#(#folds),*];
            #reads
            #fetches
            #uses_kept
            #[inline(always)]
            fn element<L: Lanes>(at: &mut L) -> [L::V; #count] { #element [#(#terms),*] }
            #row
        }
    }

    /// The statements of a section, and a variable for each of `results`. `totals` arrive as parameters.
    fn section(&self, section: &Section, totals: Option<&[Id]>, results: &[Id]) -> (TokenStream, Vec<TokenStream>) {
        let nodes = &self.formula.dag.nodes;
        // A name with a capital could be one of the runtime's constants, and so become a pattern.
        let mut names = Names::reserving(&["at"]);
        let mut variable = |id: Id| {
            let unnamed = if let Op::Reduce(fold, _) = nodes[id].op {
                format!("{fold:?}").replace("Quick", "")
            } else {
                "t".into()
            };
            let name = ident(&names.identifier(&nodes[id].name.as_ref().unwrap_or(&unnamed).to_lowercase()));
            Code { tokens: quote!(#name), binds: Binds::Atom, size: 0 }
        };
        let mut codes: HashMap<Id, Code> = totals.unwrap_or_default().iter().map(|&id| (id, variable(id))).collect();

        // What is written or returned gets a variable too, so that all reads come before the first write.
        let mut uses = HashMap::<Id, usize>::new();
        let operands = section
            .nodes
            .iter()
            .filter(|(_, origin)| *origin == Origin::Computed)
            .flat_map(|&(id, _)| nodes[id].op.operands());
        operands.for_each(|&id| *uses.entry(id).or_default() += 1);
        uses.extend(section.writes.iter().map(|&(id, _)| id).chain(results.iter().copied()).map(|id| (id, usize::MAX)));

        let mut statements = Vec::new();
        for &(id, origin) in section.nodes.iter().filter(|(_, origin)| *origin != Origin::Total) {
            let mut code = self.expression(id, origin, &codes);
            let is_plain =
                matches!(nodes[id].op, Op::Constant(_) | Op::IntConstant(_) | Op::Length) && uses[&id] != usize::MAX;
            if !is_plain && (uses[&id] > 1 || nodes[id].name.is_some() || origin != Origin::Computed || code.size > 3) {
                let value = std::mem::replace(&mut code, variable(id)).tokens;
                let name = &code.tokens;
                statements.push(quote!(let #name = #value;));
            }
            codes.insert(id, code);
        }
        statements.extend(section.writes.iter().map(|&(id, target)| self.write(id, target, &codes)));
        (quote!(#(#statements)*), results.iter().map(|id| codes[id].tokens.clone()).collect())
    }

    fn write(&self, id: Id, target: Target, codes: &HashMap<Id, Code>) -> TokenStream {
        let value = &codes[&id].tokens;
        match (target, self.passes.keep) {
            (Target::Value, _) => {
                let slot = self.slot(id);
                quote!(at.set(#slot, #value);)
            }
            (Target::Operand(operand), _) | (Target::Kept, Keep::InOutput(operand)) => self.store(operand, id, codes),
            (Target::Kept, _) => {
                let slot = position(&self.passes.kept, id);
                quote!(at.keep(#slot, #value);)
            }
        }
    }

    fn store(&self, operand: usize, id: Id, codes: &HashMap<Id, Code>) -> TokenStream {
        let (formula, value, index) = (self.formula, &codes[&id].tokens, number(operand));
        let (is_float, ty) = (formula.dag.ty(id) == Type::Float, self.storage(operand, formula.dag.ty(id)));
        match formula.operands[operand].access {
            Access::Summed => {
                let slot = number(formula.sum_number(operand));
                quote!(at.span().add_to_column(#slot, #value);)
            }
            _ if !is_float => quote!(at.span().store::<#ty>(#index, #value);),
            Access::StoreInterleaved(0, count) => {
                let parts = formula.results[operand - formula.inputs()..][..count.into()]
                    .iter()
                    .map(|part| &codes[part].tokens);
                let count = number(count.into());
                quote!(at.span().store_interleaved::<#ty, _, #count>(#index, [#(#parts),*]);)
            }
            Access::StoreInterleaved(..) => quote!(),
            _ => quote!(at.store::<#ty>(#index, #value);),
        }
    }

    fn expression(&self, id: Id, origin: Origin, codes: &HashMap<Id, Code>) -> Code {
        let op = &self.formula.dag.nodes[id].op;
        let atom = |tokens| Code { tokens, binds: Binds::Atom, size: 0 };
        match (origin, self.passes.keep) {
            (Origin::Value | Origin::Total, _) => {
                let slot = self.slot(id);
                atom(quote!(at.value(#slot)))
            }
            (Origin::Kept, Keep::InOutput(operand)) => atom(self.load(operand)),
            (Origin::Kept, _) => {
                let slot = position(&self.passes.kept, id);
                atom(quote!(at.kept(#slot)))
            }
            (Origin::Computed, _) => {
                let operands: Vec<&Code> = op.operands().iter().map(|id| &codes[id]).collect();
                let (tokens, binds) = self.primitive(id, op, &operands);
                Code { tokens, binds, size: 1 + operands.iter().map(|code| code.size).sum::<usize>() }
            }
        }
    }

    fn primitive(&self, id: Id, op: &Op, operands: &[&Code]) -> (TokenStream, Binds) {
        let method = |name: &str| {
            let (receiver, name, rest) =
                (operands[0].at_least(Binds::Atom), ident(name), operands[1..].iter().map(|code| &code.tokens));
            (quote!(#receiver.#name(#(#rest),*)), Binds::Atom)
        };
        let prefix = |operator: TokenStream| {
            let operand = operands[0].at_least(Binds::Atom);
            (quote!(#operator #operand), Binds::Prefix)
        };
        // The right side keeps its parentheses at equal rank, since floats do not associate.
        let infix = |operator: TokenStream, binds: Binds| {
            let (left, right) = (operands[0].at_least(binds), &operands[1].tokens);
            (
                if operands[1].binds > binds {
                    quote!(#left #operator #right)
                } else {
                    quote!(#left #operator (#right))
                },
                binds,
            )
        };
        let atom = |tokens| (tokens, Binds::Atom);
        match *op {
            Op::Constant(bits) => {
                let value = float(f64::from_bits(bits) as f32);
                atom(quote!(at.constant(#value)))
            }
            Op::Scalar(index) => {
                let index = number(index);
                atom(quote!(at.scalar(#index)))
            }
            Op::Length => atom(quote!(at.length())),
            Op::Element { input, .. } | Op::PerRow { input } => atom(self.load(input)),
            Op::Unary(Unary::Neg, _) => prefix(quote!(-)),
            Op::Unary(Unary::Abs, _) => method("abs"),
            Op::Unary(Unary::Sqrt, _) => method("sqrt"),
            Op::Unary(Unary::Floor, _) => method("floor"),
            Op::Unary(Unary::Ceil, _) => method("ceil"),
            Op::Unary(Unary::Trunc, _) => method("trunc"),
            Op::Unary(Unary::RoundTiesEven, _) => method("round_ties_even"),
            Op::Unary(Unary::Within(bounds), _) => {
                let (receiver, [least, most]) = (operands[0].at_least(Binds::Atom), bounds.map(|it| float(it as f32)));
                atom(quote!(#receiver.within(at.constant(#least), at.constant(#most))))
            }
            Op::Unary(Unary::Exp, _) => method("exp"),
            Op::Unary(Unary::QuickExp, _) => method("quick_exp"),
            Op::Unary(Unary::ExpM1, _) => method("exp_m1"),
            Op::Unary(Unary::Ln, _) => method("ln"),
            Op::Unary(Unary::Log(base), _) => {
                let (receiver, factor) = (operands[0].at_least(Binds::Atom), base.factor());
                atom(quote!(#receiver.scaled_ln(#factor)))
            }
            Op::Unary(Unary::Ln1p, _) => method("ln_1p"),
            Op::Unary(Unary::Tanh, _) => method("tanh"),
            Op::Unary(Unary::Sigmoid, _) => method("sigmoid"),
            Op::Unary(Unary::Erf, _) => method("erf"),
            Op::Unary(Unary::Erfc, _) => method("erfc"),
            Op::Unary(Unary::Sin, _) => method("sin"),
            Op::Unary(Unary::Cos, _) => method("cos"),
            Op::Binary(Binary::Add, _) => infix(quote!(+), Binds::Sum),
            Op::Binary(Binary::Sub, _) => infix(quote!(-), Binds::Sum),
            Op::Binary(Binary::Mul, _) => infix(quote!(*), Binds::Product),
            Op::Binary(Binary::Div, _) => infix(quote!(/), Binds::Product),
            Op::Binary(Binary::Maximum, _) => method("maximum"),
            Op::Binary(Binary::Minimum, _) => method("minimum"),
            Op::Binary(Binary::Pow, _) => method("powf"),
            Op::Binary(Binary::CopySign, _) => method("copysign"),
            Op::MulAdd(_) => method("mul_add"),
            Op::Compare(Compare::Lt, _) => method("lt"),
            Op::Compare(Compare::Le, _) => method("le"),
            Op::Compare(Compare::Eq, _) => method("eq"),
            Op::Compare(Compare::Ne, _) => method("ne"),
            Op::And(_) => infix(quote!(&), Binds::And),
            Op::Or(_) => infix(quote!(|), Binds::Or),
            Op::Not(_) => prefix(quote!(!)),
            Op::Select(_) => {
                let operands = operands.iter().map(|code| &code.tokens);
                atom(quote!(L::V::select(#(#operands),*)))
            }
            Op::IntElement { input, .. } | Op::IntPerRow { input, .. } => {
                let (ty, input) = (self.storage(input, op.ty()), number(input));
                atom(quote!(at.span().load::<#ty>(#input)))
            }
            Op::IntConstant(value) => {
                let value = proc_macro2::Literal::i64_unsuffixed(value);
                atom(quote!(Ints::splat(#value)))
            }
            Op::IntScalar(index) => {
                let index = number(index);
                atom(quote!(at.span().scalar(#index)))
            }
            Op::Index => atom(quote!(at.span().index(at.constant(0.0)))),
            Op::RowIndex => atom(quote!(at.span().row_index())),
            Op::Gather { input, ty, .. } => {
                let (stored, input, index) = (self.storage(input, ty), number(input), &operands[0].tokens);
                atom(match ty {
                    Type::Int(_) => quote!(at.span().gather_ints::<#stored>(#input, #index)),
                    Type::Float | Type::Mask => {
                        quote!(at.span().gather::<#stored, _>(at.constant(0.0), #input, #index))
                    }
                })
            }
            Op::Scan(ty, _) => {
                let slot = position(&Vec::from_iter(self.formula.nodes(|op| matches!(op, Op::Scan(..)))), id);
                let (method, terms) =
                    (ident(if ty == Type::Float { "scan" } else { "scan_ints" }), &operands[0].tokens);
                atom(quote!(at.span().#method(#slot, #terms)))
            }
            Op::Integer(op, _) => {
                let (op, operands) = (variant("Integer", op), operands.iter().map(|code| &code.tokens));
                atom(quote!(at.span().apply(#op, #(#operands),*)))
            }
            Op::IntSelect(_) => method("select"),
            Op::Cast(to, id) => {
                let value = operands[0].at_least(Binds::Atom);
                let Type::Int(dtype) = to else { return atom(quote!(#value.to_floats(at.constant(0.0)))) };
                let (ty, is_float) = (ident(storage(dtype)), self.formula.dag.nodes[id].op.ty() == Type::Float);
                atom(if is_float { quote!(Ints::of_floats::<#ty, _>(#value)) } else { quote!(#value.wrap::<#ty>()) })
            }
            Op::Reduce(..) | Op::Output(..) => unreachable!("the loops compute reductions, and outputs are in parts"),
        }
    }

    fn load(&self, operand: usize) -> TokenStream {
        let (ty, index) = (self.storage(operand, Type::Float), number(operand));
        match self.formula.operands[operand].access {
            Access::Part => quote!(at.load_part::<#ty>(#index)),
            Access::Broadcast => quote!(at.load_broadcast::<#ty>(#index)),
            Access::Interleaved(part, count) => {
                let [part, count] = [part, count].map(|it| number(it.into()));
                quote!(at.span().load_interleaved::<#ty, _, #part, #count>(at.constant(0.0), #index))
            }
            _ => quote!(at.load::<#ty>(#index)),
        }
    }

    /// To a float, a boolean is a byte.
    fn storage(&self, operand: usize, held: Type) -> Ident {
        let as_held = |dtype| if (dtype, held) == (DType::Bool, Type::Float) { DType::U8 } else { dtype };
        ident(self.formula.operands[operand].dtype.map(as_held).map_or("T", storage))
    }

    fn slot(&self, id: Id) -> TokenStream {
        position(&self.passes.values, id)
    }
}

fn position(slots: &[Id], id: Id) -> TokenStream {
    number(slots.iter().position(|&each| each == id).expect("the passes gave it a slot"))
}
