//! The `shapes(…)` and `requires(…)` of a kernel in the tile form.

use gearsmith_core::{DimOp, Term};
use quote::ToTokens;
use syn::{BinOp, Expr, Lit};

use super::parameters::Parameters;
use crate::diagnostics::Diagnostics;
use crate::ir::operator::{Condition, Shape};
use crate::places::Places;
use crate::source::Text;

pub(super) struct ShapeReader<'a> {
    pub places: &'a Places,
    /// The size attributes, and each dim of an input that a name stands for.
    pub names: Vec<(String, Term)>,
    /// For each `name / divisor` so far, the condition that it leaves nothing over.
    pub divisions: Vec<Condition>,
    pub diagnostics: &'a mut Diagnostics,
}

impl ShapeReader<'_> {
    pub fn shapes(
        &mut self,
        written: &[Expr],
        parameters: &Parameters,
        in_place: &[(usize, usize)],
    ) -> Option<(Vec<Shape>, Vec<Shape>)> {
        let operands: Vec<&Text> = parameters
            .inputs
            .iter()
            .map(|input| &input.name)
            .chain(parameters.outputs.iter().map(|output| &output.name))
            .collect();
        let mut arrays = vec![None; operands.len()];
        for expression in written {
            let assigned = if let Expr::Assign(assign) = expression {
                Some((name_of(&assign.left), &*assign.right))
            } else {
                None
            };
            let Some((Some(name), Expr::Array(array))) = assigned else {
                self.diagnostics
                    .error(&self.places.of(expression), "expected an operand and its dims, such as `x = [.., n]`");
                return None;
            };
            match operands.iter().position(|operand| operand.value == name) {
                Some(index) => arrays[index] = Some(array),
                None => {
                    let error = self
                        .diagnostics
                        .error(&self.places.of(expression), format!("the function has no operand `{name}`"));
                    error.suggest(&name, operands.iter().map(|operand| &*operand.value));
                    return None;
                }
            }
        }
        for (input, output) in in_place.iter().map(|&(input, output)| (input, parameters.inputs.len() + output)) {
            let texts = [input, output].map(|operand| arrays[operand].map(|array| array.to_token_stream().to_string()));
            if texts.iter().all(Option::is_some) && texts[0] != texts[1] {
                let message = format!(
                    "`{}` starts as `{}`, so they have one shape",
                    operands[output].value, operands[input].value
                );
                self.diagnostics.error(&operands[input].place, message).help("declare it for only one of them");
                return None;
            }
            [arrays[input], arrays[output]] = [arrays[input].or(arrays[output]); 2];
        }
        if let Some(missing) = arrays.iter().position(Option::is_none).map(|index| operands[index]) {
            let help = format!("add it to the attribute, as in `shapes({} = [.., n])`", missing.value);
            self.diagnostics.error(&missing.place, format!("`{}` has no declared shape", missing.value)).help(help);
            return None;
        }

        let arrays: Vec<&syn::ExprArray> = arrays.into_iter().flatten().collect();
        for (input, array) in
            arrays[..parameters.inputs.len()].iter().enumerate().filter(|it| !parameters.inputs[it.0].optional)
        {
            for (index, name) in array.elems.iter().enumerate().filter_map(|(index, dim)| Some((index, name_of(dim)?)))
            {
                self.names.push((name, Term::Dim { input, from_end: array.elems.len() - index }));
            }
        }
        let mut inputs =
            operands.iter().zip(arrays).map(|(name, array)| self.shape(name, array)).collect::<Option<Vec<_>>>()?;
        let outputs = inputs.split_off(parameters.inputs.len());
        Some((inputs, outputs))
    }

    fn shape(&mut self, name: &Text, array: &syn::ExprArray) -> Option<Shape> {
        let leading = matches!(array.elems.first(), Some(Expr::Range(syn::ExprRange { start: None, end: None, .. })));
        let dims = array.elems.iter().skip(leading.into()).map(|dim| self.terms(dim)).collect::<Option<_>>()?;
        let text = array.elems.iter().map(|dim| dim.to_token_stream().to_string()).collect::<Vec<_>>().join(", ");
        Some(Shape { name: name.value.clone(), text: format!("[{text}]"), leading, dims })
    }

    pub fn requirement(&mut self, expression: &Expr) -> Option<Condition> {
        let outcomes = |op| match op {
            BinOp::Lt(_) => Some([true, false, false]),
            BinOp::Le(_) => Some([true, true, false]),
            BinOp::Eq(_) => Some([false, true, false]),
            BinOp::Ne(_) => Some([true, false, true]),
            BinOp::Ge(_) => Some([false, true, true]),
            BinOp::Gt(_) => Some([false, false, true]),
            _ => None,
        };
        let comparison =
            if let Expr::Binary(binary) = expression { outcomes(binary.op).zip(Some(binary)) } else { None };
        let Some((holds, binary)) = comparison else {
            self.diagnostics
                .error(&self.places.of(expression), "expected a comparison of dims, such as `k <= n` or `n % 2 == 0`");
            return None;
        };
        let sides = [self.terms(&binary.left)?, self.terms(&binary.right)?];
        Some(Condition { text: expression.to_token_stream().to_string(), sides, holds })
    }

    fn division(&mut self, binary: &syn::ExprBinary) -> Option<Vec<Term>> {
        let (whole, divisor) = (self.terms(&binary.left)?, self.terms(&binary.right)?);
        let quotient = [&whole[..], &divisor, &[Term::Apply(DimOp::Div)]].concat();
        let rest = [&whole[..], &quotient, &divisor, &[DimOp::Mul, DimOp::Sub].map(Term::Apply)].concat();
        if let BinOp::Rem(_) = binary.op {
            return Some(rest);
        }
        if let Some(name) = name_of(&binary.left) {
            let text = format!("{name} % {} == 0", binary.right.to_token_stream());
            self.divisions.push(Condition {
                text,
                sides: [rest, vec![Term::Constant(0)]],
                holds: [false, true, false],
            });
        }
        Some(quotient)
    }

    fn terms(&mut self, expression: &Expr) -> Option<Vec<Term>> {
        let applied = match expression {
            Expr::Paren(syn::ExprParen { expr, .. }) | Expr::Group(syn::ExprGroup { expr, .. }) => {
                return self.terms(expr);
            }
            Expr::Lit(syn::ExprLit { lit: Lit::Int(size), .. }) => {
                return self
                    .places
                    .parsed(size.base10_parse(), self.diagnostics)
                    .map(|size| vec![Term::Constant(size)]);
            }
            Expr::Binary(binary) => match binary.op {
                BinOp::Div(_) | BinOp::Rem(_) => return self.division(binary),
                BinOp::Add(_) => Some(DimOp::Add),
                BinOp::Sub(_) => Some(DimOp::Sub),
                BinOp::Mul(_) => Some(DimOp::Mul),
                _ => None,
            }
            .map(|op| (op, &*binary.left, &*binary.right)),
            Expr::Call(call) if call.args.len() == 2 => match name_of(&call.func).as_deref() {
                Some("min") => Some(DimOp::Min),
                Some("max") => Some(DimOp::Max),
                _ => None,
            }
            .map(|op| (op, &call.args[0], &call.args[1])),
            _ => None,
        };
        if let Some((op, left, right)) = applied {
            return Some([self.terms(left)?, self.terms(right)?, vec![Term::Apply(op)]].concat());
        }
        let term = self
            .names
            .iter()
            .find(|(known, _)| Some(known) == name_of(expression).as_ref())
            .map(|&(_, term)| vec![term]);
        if term.is_none() {
            self.diagnostics
                .error(&self.places.of(expression), "cannot tell the size of this dim")
                .help("a dim is a number, a `usize` parameter, a name in a required input's shape, or `+ - * / %`, `min` and `max` of those");
        }
        term
    }
}

pub(super) fn name_of(expression: &Expr) -> Option<String> {
    let Expr::Path(path) = expression else { return None };
    path.path.get_ident().map(|ident| syn::ext::IdentExt::unraw(ident).to_string())
}
