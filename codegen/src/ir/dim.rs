//! Dims as expressions over names, in a normal form, so that equal dims are seen to be equal.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::rc::Rc;

use gearsmith_core::{Dim, DimOp, Term};

/// The least and the most, where `usize::MAX` is no bound.
pub(crate) type Range = (usize, usize);

pub(crate) fn describe_range((least, most): Range) -> String {
    match most {
        _ if least == most => least.to_string(),
        usize::MAX => format!("{least}~"),
        _ => format!("{least}~{most}"),
    }
}

/// A polynomial: products of atoms, each with a coefficient above 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Expr(BTreeMap<Vec<Atom>, usize>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Atom {
    Symbol(usize, Rc<str>),
    /// A quotient or a difference that does not come out even, or a dim scaled by a float.
    Apply(DimOp, Rc<Expr>, Rc<Expr>),
    /// The least, the greatest, or what they broadcast to.
    Extreme(DimOp, BTreeSet<Expr>),
    /// Stands for a size from data, or an expression too large to be worth keeping. Each is different.
    Unknown(usize),
}

impl Expr {
    pub fn symbol(index: usize, name: &str) -> Self {
        Self::atom(Atom::Symbol(index, name.into()))
    }

    pub fn constants(sizes: &[usize]) -> Vec<Self> {
        sizes.iter().copied().map(Self::constant).collect()
    }

    /// The dims as numbers, if all are known.
    pub fn all_known<T: FromIterator<usize>>(dims: &[Self]) -> Option<T> {
        dims.iter().map(Self::known).collect()
    }

    /// Whether two shapes are known to differ, in rank or in a dim.
    pub fn shapes_differ(a: &[Self], b: &[Self]) -> bool {
        a.len() != b.len() || a.iter().zip(b).any(|(a, b)| a.differs(b))
    }

    fn atom(atom: Atom) -> Self {
        Self([(vec![atom], 1)].into())
    }

    /// The same, unless a long chain of nodes has made it unwieldy. `id` tells it from other such dims.
    pub fn or_unknown(self, id: usize) -> Self {
        if self.atoms() > 64 { Self::unknown(id) } else { self }
    }

    pub fn unknown(id: usize) -> Self {
        Self::atom(Atom::Unknown(id))
    }

    /// A measure of its size.
    pub fn atoms(&self) -> usize {
        let mut atoms = 0;
        self.visit(&mut |_| atoms += 1);
        atoms
    }

    /// How many products it adds up, and 1 for none.
    pub fn terms(&self) -> usize {
        self.0.len().max(1)
    }

    /// As a number, if these ranges leave it only one.
    pub fn pinned(&self, ranges: &[Range]) -> Self {
        let (least, most) = self.range(ranges);
        if least == most { Self::constant(least) } else { self.clone() }
    }

    /// The symbol that it is.
    pub fn as_symbol(&self) -> Option<usize> {
        if let Atom::Symbol(index, _) = self.as_atom()? { Some(*index) } else { None }
    }

    fn as_atom(&self) -> Option<&Atom> {
        match self.0.iter().next().map(|(atoms, factor)| (&atoms[..], factor, self.0.len())) {
            Some(([atom], 1, 1)) => Some(atom),
            _ => None,
        }
    }

    /// Both, less the terms that they share.
    pub fn cancel(&self, other: &Self) -> [Self; 2] {
        [(self, other), (other, self)].map(|(own, other)| {
            Self::sum(
                own.0.iter().map(|(atoms, factor)| {
                    (atoms.clone(), factor.saturating_sub(other.0.get(atoms).map_or(0, |it| *it)))
                }),
            )
        })
    }

    /// The polynomial that gives this one when multiplied by `divisor`, if there is one.
    pub fn exact_quotient(&self, divisor: &Self) -> Option<Self> {
        let lead = |of: &Self| of.0.clone().into_iter().max_by(|a, b| (a.0.len(), &a.0).cmp(&(b.0.len(), &b.0)));
        let ((taken, by), mut rest, mut quotient) = (lead(divisor)?, self.clone(), Self::default());
        while let Some((mut atoms, factor)) = lead(&rest) {
            for atom in &taken {
                atoms.remove(atoms.iter().position(|own| own == atom)?);
            }
            let term = Self::sum([(atoms, factor / by)].into_iter());
            let [left, lacking] = rest.cancel(&term.apply(DimOp::Mul, divisor));
            if factor % by != 0 || !lacking.0.is_empty() {
                return None;
            }
            (rest, quotient) = (left, quotient.apply(DimOp::Add, &term));
        }
        Some(quotient)
    }

    /// In postfix order, with the term that `symbol` gives for each.
    pub fn postfix(&self, symbol: &dyn Fn(usize) -> Term) -> Vec<Term> {
        fn joined(op: DimOp, parts: impl Iterator<Item = Vec<Term>>) -> Vec<Term> {
            let join = |mut terms: Vec<Term>, next: Vec<Term>| {
                terms.extend(next.into_iter().chain([Term::Apply(op)]));
                terms
            };
            parts.reduce(join).unwrap_or_else(|| vec![Term::Constant(0)])
        }
        let of_atom = |atom: &Atom| match atom {
            Atom::Symbol(index, _) => vec![symbol(*index)],
            Atom::Apply(op, a, b) => joined(*op, [a, b].into_iter().map(|side| side.postfix(symbol))),
            Atom::Extreme(op, all) => joined(*op, all.iter().map(|side| side.postfix(symbol))),
            Atom::Unknown(_) => unreachable!("the sizes of a move are kept whole"),
        };
        let product = |(atoms, &factor): (&Vec<Atom>, &usize)| {
            let factor = (factor != 1 || atoms.is_empty()).then(|| vec![Term::Constant(factor)]);
            joined(DimOp::Mul, factor.into_iter().chain(atoms.iter().map(of_atom)))
        };
        joined(DimOp::Add, self.0.iter().map(product))
    }

    /// With another number for each symbol, in the same order.
    pub fn renumbered(&self, new: &dyn Fn(usize) -> usize) -> Self {
        let atom = |atom: &Atom| match atom {
            Atom::Symbol(index, name) => Atom::Symbol(new(*index), name.clone()),
            Atom::Apply(op, a, b) => Atom::Apply(*op, a.renumbered(new).into(), b.renumbered(new).into()),
            Atom::Extreme(op, all) => Atom::Extreme(*op, all.iter().map(|side| side.renumbered(new)).collect()),
            Atom::Unknown(id) => Atom::Unknown(*id),
        };
        Self::sum(self.0.iter().map(|(atoms, &factor)| (atoms.iter().map(atom).collect(), factor)))
    }

    /// Each symbol in it, as often as it is there.
    pub fn symbols(&self) -> Vec<usize> {
        let mut symbols = Vec::new();
        self.visit(&mut |atom| symbols.extend(if let Atom::Symbol(index, _) = atom { Some(index) } else { None }));
        symbols
    }

    /// Whether it is seen to be 0 wherever `other` is.
    pub fn vanishes_with(&self, other: &Self) -> bool {
        let has_factors = |factors: &Vec<Atom>| self.0.keys().all(|own| factors.iter().all(|it| own.contains(it)));
        other.0.keys().any(has_factors) || self.exact_quotient(other).is_some()
    }

    /// Whether it depends on a symbol for which `test` holds.
    pub fn mentions(&self, test: impl Fn(usize) -> bool) -> bool {
        let mut found = false;
        self.visit(&mut |atom| {
            found |= matches!(*atom, Atom::Symbol(index, _) if test(index)) || matches!(atom, Atom::Unknown(_))
        });
        found
    }

    fn visit(&self, each: &mut dyn FnMut(&Atom)) {
        for atom in self.0.keys().flatten() {
            each(atom);
            match atom {
                Atom::Symbol(..) | Atom::Unknown(_) => {}
                Atom::Apply(_, a, b) => [a, b].iter().for_each(|side| side.visit(each)),
                Atom::Extreme(_, all) => all.iter().for_each(|side| side.visit(each)),
            }
        }
    }

    /// Bounds on its value, given those of the symbols. One that follows from data has none.
    pub fn range(&self, symbols: &[Range]) -> Range {
        let both = |op, a: Range, b: Range| (a.0.apply(op, &b.0), a.1.apply(op, &b.1));
        let of_atom = |atom: &Atom| match atom {
            Atom::Symbol(index, _) => symbols.get(*index).copied().unwrap_or((0, gearsmith_core::limits::LONGEST)),
            Atom::Unknown(_) => (0, usize::MAX),
            Atom::Apply(DimOp::Scale, a, b) => both(DimOp::Scale, a.range(symbols), b.range(symbols)),
            Atom::Apply(op, a, b) => {
                let (a, b) = (a.range(symbols), b.range(symbols));
                let least_divisor = if *op == DimOp::Div { b.0.max(1) } else { b.0 };
                (if b.0 == 0 && *op == DimOp::Div { 0 } else { a.0.apply(*op, &b.1) }, a.1.apply(*op, &least_divisor))
            }
            Atom::Extreme(op, all) => {
                all.iter().map(|side| side.range(symbols)).reduce(|a, b| both(*op, a, b)).unwrap_or_default()
            }
        };
        let term = |(atoms, &factor): (&Vec<Atom>, &usize)| {
            atoms.iter().map(of_atom).fold((factor, factor), |a, b| both(DimOp::Mul, a, b))
        };
        self.0.iter().map(term).fold((0, 0), |a, b| both(DimOp::Add, a, b))
    }

    fn sum(terms: impl Iterator<Item = (Vec<Atom>, usize)>) -> Self {
        let mut sum = Self::default();
        for (atoms, factor) in terms.filter(|(_, factor)| *factor > 0) {
            let total = sum.0.entry(atoms).or_default();
            *total = total.saturating_add(factor);
        }
        sum
    }

    /// `(a/b + c)/d` as `(a + b·c)/(b·d)`, so that the sides of an image stay short however often they are halved.
    fn nested_quotient(&self, divisor: usize) -> Option<Self> {
        let added = Self::constant(self.0.get(&[][..]).copied().unwrap_or(0));
        let [quotient, _] = self.cancel(&added);
        let Atom::Apply(DimOp::Div, a, b) = quotient.as_atom()? else { return None };
        let both = b.known()?.checked_mul(divisor).filter(|both| (1..1 << 24).contains(both))?;
        Some(a.apply(DimOp::Add, &added.apply(DimOp::Mul, b)).apply(DimOp::Div, &Self::constant(both)))
    }

    /// What it is the least or the greatest of.
    fn sides(&self, op: DimOp) -> BTreeSet<Self> {
        match self.as_atom() {
            Some(Atom::Extreme(inner, all)) if *inner == op => all.clone(),
            _ => [self.clone()].into(),
        }
    }
}

impl Dim for Expr {
    fn constant(size: usize) -> Self {
        Self::sum([(Vec::new(), size)].into_iter())
    }

    fn known(&self) -> Option<usize> {
        self.0.keys().all(Vec::is_empty).then(|| self.0.values().sum())
    }

    fn apply(&self, op: DimOp, other: &Self) -> Self {
        match (op, self.known(), other.known()) {
            (_, Some(a), Some(b)) => Self::constant(a.apply(op, &b)),
            (DimOp::Add, ..) => Self::sum(self.0.clone().into_iter().chain(other.0.clone())),
            (DimOp::Mul, ..) => Self::sum(self.0.iter().flat_map(|(a, m)| {
                other.0.iter().map(move |(b, n)| {
                    let mut atoms = [&a[..], b].concat();
                    atoms.sort();
                    (atoms, m.saturating_mul(*n))
                })
            })),
            (DimOp::Div, _, Some(divisor @ 1..)) => {
                let (even, odd): (BTreeMap<_, _>, _) =
                    self.0.clone().into_iter().partition(|(_, factor)| factor % divisor == 0);
                let odd = match Self(odd) {
                    odd if odd.known().is_some() => odd.apply(op, other),
                    odd => odd
                        .nested_quotient(divisor)
                        .unwrap_or_else(|| Self::atom(Atom::Apply(op, odd.into(), other.clone().into()))),
                };
                Self::sum(even.into_iter().map(|(atoms, factor)| (atoms, factor / divisor)).chain(odd.0))
            }
            (DimOp::Div | DimOp::Scale, ..) => Self::atom(Atom::Apply(op, self.clone().into(), other.clone().into())),
            (DimOp::Sub, ..) => match self.cancel(other) {
                [left, taken] if left.0.is_empty() || taken.0.is_empty() => left,
                [left, taken] => Self::atom(Atom::Apply(op, left.into(), taken.into())),
            },
            (DimOp::Min | DimOp::Max | DimOp::Broadcast, ..) => {
                // The greatest of `a` and the least of `a` and `b` is `a`. So is their broadcast, if `b` is not 0.
                let (all, opposite) =
                    (&self.sides(op) | &other.sides(op), if op == DimOp::Min { DimOp::Max } else { DimOp::Min });
                let is_absorbed = |side: &Self| {
                    let inner = side.sides(opposite);
                    let keeps_zero = |a: &Self| op != DimOp::Broadcast || inner.iter().all(|b| a.vanishes_with(b));
                    inner.iter().any(|a| a != side && all.contains(a) && keeps_zero(a))
                };
                let mut kept: BTreeSet<Self> = all.iter().filter(|side| !is_absorbed(side)).cloned().collect();
                if kept.len() == 1 { kept.pop_first().unwrap_or_default() } else { Self::atom(Atom::Extreme(op, kept)) }
            }
        }
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let term = |(atoms, &factor): (&Vec<Atom>, &usize)| {
            let factor = (factor != 1 || atoms.is_empty()).then(|| factor.to_string());
            factor.into_iter().chain(atoms.iter().map(Atom::to_string)).collect::<Vec<_>>().join("*")
        };
        if self.0.is_empty() {
            f.write_str("0")
        } else {
            f.write_str(&self.0.iter().rev().map(term).collect::<Vec<_>>().join(" + "))
        }
    }
}

impl fmt::Display for Atom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Symbol(_, name) => f.write_str(name),
            Self::Unknown(_) => f.write_str("?"),
            Self::Apply(DimOp::Scale, a, bits) => {
                write!(f, "floor(({a})*{})", f32::from_bits(bits.known().unwrap_or(0) as u32))
            }
            Self::Apply(DimOp::Div, a, b) if a.0.len() == 1 && b.known().is_some() => write!(f, "{a}/{b}"),
            Self::Apply(DimOp::Div, a, b) if b.known().is_some() => write!(f, "({a})/{b}"),
            Self::Apply(op, a, b) => write!(f, "(({a}) {} ({b}))", if *op == DimOp::Div { '/' } else { '-' }),
            Self::Extreme(op, all) => {
                let sides: Vec<String> = all.iter().map(Expr::to_string).collect();
                write!(f, "{}({})", format!("{op:?}").to_lowercase(), sides.join(", "))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OPS: [DimOp; 7] = [DimOp::Add, DimOp::Sub, DimOp::Mul, DimOp::Div, DimOp::Min, DimOp::Max, DimOp::Broadcast];

    #[test]
    fn equal_dims_have_one_form() {
        let (n, m, two) = (Expr::symbol(0, "n"), Expr::symbol(1, "m"), Expr::constant(2));
        let doubled = n.apply(DimOp::Add, &m).apply(DimOp::Mul, &two);
        assert_eq!(doubled.to_string(), "2*m + 2*n");
        assert_eq!(doubled.apply(DimOp::Div, &two), m.apply(DimOp::Add, &n));
        let greatest = n.apply(DimOp::Max, &m);
        assert_eq!(greatest.apply(DimOp::Max, &n), greatest);
        assert_eq!(n.apply(DimOp::Div, &two).to_string(), "n/2");
    }

    #[test]
    fn a_product_is_divided_by_its_factors_alone() {
        let (n, m) = (Expr::symbol(0, "n"), Expr::symbol(1, "m"));
        let (sum, twice) = (n.apply(DimOp::Add, &m), n.apply(DimOp::Mul, &Expr::constant(2)));
        let product = sum.apply(DimOp::Mul, &twice);
        assert_eq!(
            [&sum, &twice, &m].map(|divisor| product.exact_quotient(divisor)),
            [Some(twice.clone()), Some(sum.clone()), None]
        );
        assert_eq!(sum.apply(DimOp::Sub, &n), m);
    }

    #[test]
    fn a_range_holds_every_value() {
        let ranges = [(0, 5), (2, 7)];
        for (first, second) in OPS.into_iter().flat_map(|first| OPS.map(|second| (first, second))) {
            let (n, m) = (Expr::symbol(0, "n"), Expr::symbol(1, "m"));
            let (least, most) = m.apply(first, &Expr::constant(3)).apply(second, &n).range(&ranges);
            for (n, m) in (0..=5usize).flat_map(|n| (2..=7usize).map(move |m| (n, m))) {
                let value = m.apply(first, &3).apply(second, &n);
                assert!((least..=most).contains(&value), "{first:?}, {second:?}: {value} outside {least}..={most}");
            }
        }
    }
}
