//! Tracing calls: of helpers, of the prelude, and of built-in functions and methods.

use quote::ToTokens;
use syn::{Expr, FnArg, Item, ItemFn, Lit, UnOp};

use super::scope::Binding;
use super::value::Symbolic;
use super::{INSIDE, Tracer, rows};
use crate::diagnostics::nearest;
use crate::frontend::kernel::builtins::{Builtin, FUNCTIONS};
use crate::frontend::kernel::embedded::{CALLABLE, callable_operators};
use crate::frontend::kernel::parameters::types_in;
use crate::ir::dag::{Compare, Op, powi};

/// What the row form has no function for, and the way that there is.
const ELSEWHERE: &[(&[&str], &str)] = &[
    (
        &["sort", "argsort", "top_k", "topk", "median", "cumprod", "cummax", "scatter"],
        "write it in the tile form, as `examples/top_k` does",
    ),
    (
        &["matmul", "conv2d", "flash_attention", "reshape", "transpose", "slice"],
        "it is a node of a `[graph.*]`, where your kernel can be the next",
    ),
    (&["dot"], "write `sum(a * b)`"),
    (&["roll", "reverse", "flip"], "`gather(x, i)` reads any element, with an `i` made of `index()`"),
    (&["cat", "join", "stack"], "`concat(a, b)` and `interleave([a, b])` join rows"),
    (&["any", "all", "count"], "reduce `cast::<f32>(condition)` with `max`, `min` or `sum`"),
];

/// The function that a call names: `exp`, or `gearsmith::lang::exp`.
pub(super) fn callee(call: &syn::ExprCall) -> Option<&syn::Ident> {
    let Expr::Path(syn::ExprPath { path, .. }) = &*call.func else { return None };
    let in_lang = path.segments.iter().rev().nth(1).is_none_or(|parent| parent.ident == "lang");
    path.segments.last().map(|segment| &segment.ident).filter(|_| in_lang)
}

/// Whether a call has no path before its name, and so may mean a helper of the user's.
pub(super) fn is_bare(call: &syn::ExprCall) -> bool {
    matches!(&*call.func, Expr::Path(it) if it.path.segments.len() == 1)
}

impl<'a> Tracer<'a> {
    pub fn call(&mut self, call: &'a syn::ExprCall) -> Symbolic {
        let Some(ident) = callee(call) else {
            return self.refuse(&call.func, "a kernel cannot call functions outside itself", INSIDE);
        };
        let (name, types) = (self.places.text(ident).value, type_arguments(call));
        if let Some(function) = self.function(&name, is_bare(call)) {
            return self.helper(function, ident, &Vec::from_iter(&call.args), types);
        }
        // The first type of each generic function of the row form is that of its result.
        match (self.call_of_lang(name, ident, call), types.first()) {
            (Symbolic::Optional(Some(inner)), Some(ty)) => Symbolic::Optional(Some(self.annotated(*inner, ty).into())),
            (result, Some(ty)) => self.annotated(result, ty),
            (result, None) => result,
        }
    }

    /// A call of a function that has no body to trace.
    fn call_of_lang(&mut self, name: String, ident: &syn::Ident, call: &'a syn::ExprCall) -> Symbolic {
        let arguments = Vec::from_iter(&call.args);
        if let Some(&(_, count)) = rows::FUNCTIONS.iter().find(|(known, _)| *known == name) {
            return match count == arguments.len() {
                true => self.row_function(&name, call).unwrap_or(Symbolic::Poison),
                false if name == "concat" => {
                    self.refuse(ident, "`concat` joins two rows", "for more, write `concat(a, concat(b, c))`")
                }
                false => self.wrong_count(ident, count, arguments.len()),
            };
        }
        match (&*name, &arguments[..]) {
            ("cast", [from]) => match type_arguments(call).first() {
                Some(ty) => self.cast(from, ty),
                None => {
                    self.refuse(ident, "`cast` needs its type written here", "write `cast::<i32>(x)`, or `x as i32`")
                }
            },
            ("cast", _) => self.wrong_count(ident, 1, arguments.len()),
            ("Some", [inner]) => Symbolic::Optional(Some(self.eval(inner).into())),
            ("select", [condition, holds, fails]) => {
                let [value, holds, fails] = [condition, holds, fails].map(|argument| self.eval(argument));
                self.select(value, condition, holds, fails, ident)
            }
            ("select", _) => self.wrong_count(ident, 3, arguments.len()),
            ("powi", _) => self.powi(ident, None, &arguments),
            ("is_nan", _) => self.is_nan(ident, None, &arguments),
            ("max" | "min", [_, _]) => {
                let help = format!("for two values, write `{name}imum(a, b)` or `a.{name}(b)`");
                self.refuse(ident, format!("`{name}` reduces one row"), help)
            }
            _ => match FUNCTIONS.iter().find(|(known, ..)| *known == name) {
                Some(&(.., builtin)) => self.builtin(builtin, ident, None, &arguments),
                None => {
                    let known = self.names_in_lang();
                    let known = known.iter().map(String::as_str).chain(self.scope.names(true));
                    let near = self.diagnostics.shows_more().then(|| nearest(&name, known)).flatten();
                    let help = near.map_or(format!("`gearsmith::lang` lists its functions; {INSIDE}"), |near| {
                        format!("did you mean `{near}`?")
                    });
                    self.refuse(
                        ident,
                        format!("the row form has no function `{name}`"),
                        elsewhere(&name).unwrap_or(help),
                    )
                }
            },
        }
    }

    pub fn method(&mut self, call: &'a syn::ExprMethodCall) -> Symbolic {
        let (ident, name) = (&call.method, call.method.to_string());
        let arguments: Vec<&Expr> = [&*call.receiver].into_iter().chain(&call.args).collect();
        let receiver = self.eval(&call.receiver);
        if let Symbolic::Int(id, dtype) = receiver {
            return self.integer_method(call, (id, dtype));
        }
        match (&*name, &arguments[..]) {
            ("powi", _) => self.powi(ident, Some(receiver), &arguments),
            ("is_nan", _) => self.is_nan(ident, Some(receiver), &arguments),
            ("unwrap_or", [_, _]) | ("is_some" | "is_none", [_]) => match receiver {
                Symbolic::Optional(inner) if name != "unwrap_or" => {
                    Symbolic::Switch(inner.is_some() == (name == "is_some"))
                }
                Symbolic::Optional(Some(inner)) => self.or_else(*inner, |tracer| tracer.eval(arguments[1])),
                Symbolic::Optional(None) => self.eval(arguments[1]),
                Symbolic::Poison => Symbolic::Poison,
                other => self.refuse(
                    ident,
                    format!("`{name}` needs an `Option`, but this is {}", other.kind()),
                    "declare the operand as `Option<Row>`",
                ),
            },
            ("max" | "min", [_]) => self.refuse(
                ident,
                format!("the method `{name}` compares two values"),
                format!("to reduce a row, write `{name}(x)`"),
            ),
            _ => match FUNCTIONS.iter().find(|(_, method, _)| *method == Some(&*name)) {
                Some(&(.., builtin)) => self.builtin(builtin, ident, Some(receiver), &arguments),
                None => {
                    let is_function = FUNCTIONS.iter().any(|each| each.0 == name)
                        || rows::FUNCTIONS.iter().any(|each| each.0 == name)
                        || self.function(&name, true).is_some();
                    let help = match nearest(&name, FUNCTIONS.iter().filter_map(|each| each.1)) {
                        _ if is_function => format!("it is a function: write `{name}(…)`"),
                        _ if name == "round" => "`round_ties_even` is what vector units do".into(),
                        Some(near) => format!("did you mean `{near}`?"),
                        None => "`gearsmith::lang` lists its functions".into(),
                    };
                    self.refuse(ident, format!("the row form has no method `{name}`"), elsewhere(&name).unwrap_or(help))
                }
            },
        }
    }

    /// The functions of `gearsmith::lang`.
    pub fn names_in_lang(&self) -> Vec<String> {
        let prelude = self.prelude_functions().map(|function| function.sig.ident.to_string());
        let known = FUNCTIONS.iter().map(|each| each.0).chain(rows::FUNCTIONS.iter().map(|each| each.0));
        known.chain(CALLABLE).map(str::to_owned).chain(prelude).collect()
    }

    pub fn is_of_prelude(&self, function: &ItemFn) -> bool {
        self.prelude_functions().any(|each| std::ptr::eq(each, function))
    }

    fn prelude_functions(&self) -> impl Iterator<Item = &'a ItemFn> + use<'a> {
        let standard = self.standard.get().into_iter().flat_map(|items| items.iter());
        self.prelude
            .iter()
            .chain(standard)
            .filter_map(|item| if let Item::Fn(function) = item { Some(function) } else { None })
    }

    /// A function, and how much of the scope it sees. For a bare name the user's helpers come first. The prelude sees none
    /// of them.
    pub fn function(&self, name: &str, is_bare: bool) -> Option<(&'a ItemFn, usize)> {
        if CALLABLE.contains(&name) {
            self.standard.get_or_init(callable_operators);
        }
        let mut visible = self.scope.find(name).take_while(|binding| !matches!(binding, Binding::Import(_)));
        let own = visible.find_map(|binding| match *binding {
            Binding::Function(function, sees) if is_bare => Some((function, sees)),
            _ => None,
        });
        own.or_else(|| Some((self.prelude_functions().find(|function| function.sig.ident == name)?, 0)))
    }

    fn helper(
        &mut self,
        (function, sees): (&'a ItemFn, usize),
        ident: &syn::Ident,
        arguments: &[&'a Expr],
        types: Vec<&syn::Type>,
    ) -> Symbolic {
        if self.calls.iter().any(|&caller| std::ptr::eq(caller, function)) {
            return self.refuse(
                ident,
                format!("`{ident}` calls itself"),
                "helpers are inlined, so they cannot recurse",
            );
        }
        if function.sig.inputs.len() != arguments.len() {
            return self.wrong_count(ident, function.sig.inputs.len(), arguments.len());
        }
        let mut values: Vec<Symbolic> = arguments.iter().map(|argument| self.eval(argument)).collect();
        // The prelude is not the user's text, so a fault in an argument must be found here.
        if self.is_of_prelude(function) {
            for ((value, argument), parameter) in values.iter_mut().zip(arguments).zip(&function.sig.inputs) {
                let is_form = parameter.to_token_stream().to_string().ends_with("Approximate");
                *value = match (is_form, value.clone()) {
                    (false, number) => self.number(number, argument).map_or(Symbolic::Poison, Symbolic::Number),
                    (_, form @ (Symbolic::Approximate(_) | Symbolic::Poison)) => form,
                    (_, other) => self.refuse(
                        argument,
                        format!("expected a form of GELU, but this is {}", other.kind()),
                        "write `Approximate::Tanh` or `Approximate::Erf`",
                    ),
                };
            }
        }

        // Those of one type parameter have one type, which the call may name.
        for (index, generic) in function.sig.generics.type_params().enumerate() {
            let is_its =
                |it: &FnArg| matches!(it, FnArg::Typed(it) if generic.ident == it.ty.to_token_stream().to_string());
            let own = values.iter().zip(&function.sig.inputs).filter(|it| is_its(it.1)).map(|it| it.0.clone());
            if let Some((value, ty)) = own.reduce(|a, b| self.alike(a, b)).zip(types.get(index)) {
                self.annotated(value, ty);
            }
        }

        self.calls.push(function);
        let result = self.within_item(sees, |tracer| {
            for (parameter, value) in function.sig.inputs.iter().zip(values) {
                match parameter {
                    FnArg::Typed(typed) => tracer.bind_typed(typed, value),
                    FnArg::Receiver(it) => _ = tracer.error(it, "a helper is a free function, and has no `self`"),
                }
            }
            let result = tracer.block(&function.block);
            if let syn::ReturnType::Type(_, ty) = &function.sig.output { tracer.annotated(result, ty) } else { result }
        });
        self.calls.pop();
        result
    }

    /// A method has the value of its first argument already.
    fn builtin(
        &mut self,
        builtin: Builtin,
        ident: &syn::Ident,
        mut receiver: Option<Symbolic>,
        arguments: &[&'a Expr],
    ) -> Symbolic {
        if builtin.arity() != arguments.len() {
            return self.wrong_count(ident, builtin.arity(), arguments.len());
        }
        let number = |argument: &&'a Expr| {
            let value = receiver.take().unwrap_or_else(|| self.eval(argument));
            self.number(value, argument).map(|id| if builtin.reduces() { self.for_whole_row(id) } else { id })
        };
        let numbers: Option<Vec<_>> = arguments.iter().map(number).collect::<Vec<_>>().into_iter().collect();
        numbers.map_or(Symbolic::Poison, |numbers| Symbolic::Number(builtin.apply(&mut self.dag, &numbers)))
    }

    fn powi(&mut self, ident: &syn::Ident, receiver: Option<Symbolic>, arguments: &[&'a Expr]) -> Symbolic {
        let [base, exponent] = arguments else { return self.wrong_count(ident, 2, arguments.len()) };
        let Some(exponent) = whole_number(exponent) else {
            return self.refuse(exponent, "`powi` needs a whole number written here", "`powf` takes any exponent");
        };
        let value = receiver.unwrap_or_else(|| self.eval(base));
        self.number(value, base).map_or(Symbolic::Poison, |base| Symbolic::Number(powi(&mut self.dag, base, exponent)))
    }

    fn is_nan(&mut self, ident: &syn::Ident, receiver: Option<Symbolic>, arguments: &[&'a Expr]) -> Symbolic {
        match self.builtin(
            Builtin::Composed(1, |dag, x| dag.add(Op::Compare(Compare::Ne, [x[0], x[0]]))),
            ident,
            receiver,
            arguments,
        ) {
            Symbolic::Number(id) => Symbolic::Mask(id),
            poison => poison,
        }
    }

    fn wrong_count(&mut self, ident: &impl ToTokens, expected: usize, given: usize) -> Symbolic {
        let plural = if expected == 1 { "" } else { "s" };
        self.error(ident, format!("`{}` takes {expected} argument{plural}, but got {given}", ident.to_token_stream()));
        Symbolic::Poison
    }
}

fn elsewhere(name: &str) -> Option<String> {
    ELSEWHERE.iter().find(|(names, _)| names.contains(&name)).map(|&(_, way)| way.into())
}

/// Such as the `T` of `cast::<T>(x)`.
fn type_arguments(call: &syn::ExprCall) -> Vec<&syn::Type> {
    if let Expr::Path(it) = &*call.func { types_in(&it.path) } else { Vec::new() }
}

fn whole_number(expression: &Expr) -> Option<i32> {
    match expression {
        Expr::Lit(syn::ExprLit { lit: Lit::Int(number), .. }) => number.base10_parse().ok(),
        Expr::Unary(syn::ExprUnary { op: UnOp::Neg(_), expr, .. }) => whole_number(expr)?.checked_neg(),
        _ => None,
    }
}
