//! Which operator a `kind` names.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use crate::diagnostics::{Diagnostics, nearest};
use crate::frontend::kernel::{operators_in, standard_operators};
use crate::ir::operator::{Form, Operator};
use crate::source::{Files, Source, Text};

/// A crate that offers kernels.
pub(crate) struct Package {
    /// As Cargo spells it.
    pub name: String,
    pub crate_name: String,
    /// Each file, with its module's path in that crate.
    pub kernels: Vec<(String, Arc<Source>)>,
}

/// The name under which `load_priority` knows the standard operators.
const STANDARD: &str = "gearsmith";

#[derive(Default)]
pub(crate) struct Registry {
    offers: BTreeMap<String, Vec<Offer>>,
    /// Whether a kernel file had faults, so that a missing name may be one of its kernels.
    incomplete: bool,
}

struct Offer {
    /// `None` for a file that the spec lists.
    package: Option<String>,
    operator: Rc<Operator>,
}

impl Registry {
    pub fn new(files: &[Text], reader: &mut dyn Files, packages: &[Package], diagnostics: &mut Diagnostics) -> Self {
        let (mut registry, errors) = (Self::default(), diagnostics.errors().count());
        for file in files {
            let module = reader.module(&file.value).map(|module| path_of("crate", &module));
            match reader.text(&file.value).map(|source| operators_in(&source, module.as_deref(), diagnostics)) {
                Ok(operators) => registry.offer(None, operators.into_iter().map(Rc::new), diagnostics),
                Err(cause) => _ = diagnostics.error(&file.place, cause),
            }
        }
        for package in packages {
            for (module, source) in &package.kernels {
                let operators = operators_in(source, Some(&path_of(&package.crate_name, module)), diagnostics);
                registry.offer(Some(&package.name), operators.into_iter().map(Rc::new), diagnostics);
            }
        }
        registry.offer(Some(STANDARD), standard_operators().iter().cloned(), diagnostics);
        registry.incomplete = diagnostics.errors().count() > errors;
        registry
    }

    fn offer(
        &mut self,
        package: Option<&str>,
        operators: impl Iterator<Item = Rc<Operator>>,
        diagnostics: &mut Diagnostics,
    ) {
        for operator in operators {
            for name in [&operator.name].into_iter().chain(&operator.aliases) {
                let offers = self.offers.entry(name.value.clone()).or_default();
                if offers.iter().any(|offer| offer.package.as_deref() == package) {
                    diagnostics.error(&name.place, format!("there is already a kernel named `{}`", name.value));
                }
                offers.push(Offer { package: package.map(str::to_owned), operator: operator.clone() });
            }
        }
    }

    pub fn knows(&self, kind: &str) -> bool {
        self.offers.contains_key(kind)
    }

    pub fn standard(&self, kind: &str) -> Option<Rc<Operator>> {
        let offer = self.offers.get(kind)?.iter().find(|offer| offer.package.as_deref() == Some(STANDARD))?;
        Some(offer.operator.clone())
    }

    /// The spec's own kernels come first. Among packages and the standard operators, only `priority` decides.
    /// `others` are more names to suggest.
    pub fn find(
        &self,
        kind: &Text,
        priority: &[String],
        others: &[&str],
        diagnostics: &mut Diagnostics,
    ) -> Option<Rc<Operator>> {
        let name = kind.value.trim();
        let Some(offers) = self.offers.get(name).or_else(|| self.offers.get(&name.to_lowercase())) else {
            self.report_unknown(kind, others, diagnostics);
            return None;
        };
        let same = |a: &str, b: &str| a.replace('-', "_") == b.replace('-', "_");
        let offered_by =
            |wanted: &String| offers.iter().find(|offer| offer.package.as_ref().is_some_and(|name| same(name, wanted)));
        let own = offers.iter().find(|offer| offer.package.is_none() || offers.len() == 1);
        let Some(offer) = own.or_else(|| priority.iter().find_map(offered_by)) else {
            let packages: Vec<&str> = offers.iter().filter_map(|offer| offer.package.as_deref()).collect();
            diagnostics
                .error(&kind.place, format!("`{name}` is offered by `{}`", packages.join("` and by `")))
                .help(format!("say which wins, with `load_priority = [\"{}\"]` under `[options]`", packages[0]));
            return None;
        };
        if matches!(&offer.operator.form, Form::Tile(tile) if tile.module.is_none()) {
            diagnostics
                .error(&kind.place, format!("`{name}` is in the tile form, so generated code must call into its crate"))
                .help("with `include_spec!` or a build script, keep the file under `src/`, as a module of the same crate")
                .help("else make its crate a dependency, and list the file under that one's `[package.metadata.gearsmith]`");
            return None;
        }
        Some(offer.operator.clone())
    }

    fn report_unknown(&self, kind: &Text, others: &[&str], diagnostics: &mut Diagnostics) {
        let known = self.offers.keys().map(String::as_str).chain(others.iter().copied());
        let help = || match nearest(&kind.value, known) {
            _ if self.incomplete => "it may be a kernel with one of the faults above".into(),
            Some(near) => format!("did you mean `{near}`?"),
            None => {
                "docs/operators.md lists the standard ones; your own come from `kernels = [\"src/kernels.rs\"]`".into()
            }
        };
        diagnostics.error(&kind.place, format!("unknown operator `{}`", kind.value)).help_with(|| Some(help()));
    }
}

fn path_of(root: &str, module: &str) -> Vec<String> {
    [root].into_iter().chain(module.split("::").filter(|name| !name.is_empty())).map(str::to_owned).collect()
}
