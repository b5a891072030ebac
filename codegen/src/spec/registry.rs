//! Which operator a `kind` names.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use super::builtin::{BUILTINS, Builtin};
use crate::diagnostics::{Diagnostics, nearest};
use crate::language::{Form, Operator, operators_in, standard_operators};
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
            match reader.text(&file.value).map(|source| operators_in(&source, None, diagnostics)) {
                Ok(operators) => registry.offer(None, operators.into_iter().map(Rc::new), diagnostics),
                Err(cause) => _ = diagnostics.error(&file.place, cause),
            }
        }
        for package in packages {
            for (module, source) in &package.kernels {
                let path = [&*package.crate_name].into_iter().chain(module.split("::").filter(|name| !name.is_empty()));
                let operators = operators_in(source, Some(&path.map(str::to_owned).collect::<Vec<_>>()), diagnostics);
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

    /// The builtin of this name, unless a kernel has it too.
    pub(super) fn builtin(&self, kind: &str) -> Option<&'static Builtin> {
        let name = kind.trim().to_lowercase();
        BUILTINS.iter().find(|builtin| builtin.names.contains(&&*name)).filter(|_| !self.knows(kind.trim()))
    }

    pub fn standard(&self, kind: &str) -> Option<Rc<Operator>> {
        let offer = self.offers.get(kind)?.iter().find(|offer| offer.package.as_deref() == Some(STANDARD))?;
        Some(offer.operator.clone())
    }

    /// The spec's own kernels come first. Among packages and the standard operators, only `priority` decides.
    pub fn find(
        &self,
        kind: &Text,
        priority: &[String],
        entries: &[&str],
        diagnostics: &mut Diagnostics,
    ) -> Option<Rc<Operator>> {
        let name = kind.value.trim();
        let Some(offers) = self.offers.get(name).or_else(|| self.offers.get(&name.to_lowercase())) else {
            self.report_unknown(kind, entries, diagnostics);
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
                .help("make that crate a dependency, and list the file under its `[package.metadata.gearsmith]`, not under `kernels`");
            return None;
        }
        Some(offer.operator.clone())
    }

    fn report_unknown(&self, kind: &Text, entries: &[&str], diagnostics: &mut Diagnostics) {
        let builtins = BUILTINS.iter().flat_map(|builtin| builtin.names);
        let known = self.offers.keys().map(String::as_str).chain(builtins.chain(entries).copied());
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use crate::library::compile;
    use crate::source::{Files, Source};
    use crate::spec::{Job, Package, Target};

    struct NoFiles;

    impl crate::spec::SpecFiles for NoFiles {}

    impl Files for NoFiles {
        fn text(&mut self, path: &str) -> Result<Arc<Source>, String> {
            Err(format!("there is no `{path}`"))
        }
    }

    /// The formula that `kind` comes to, when each package offers a kernel of that name with a constant of its own.
    fn resolve(kind: &str, packages: &[&str], priority: &str) -> Result<String, String> {
        let package = |(index, name): (usize, &&str)| {
            let source = Source::new("lib.rs", format!("#[kernel] fn {kind}(x: Row) -> Row {{ x * {}.5 }}", index + 1));
            Package { name: (*name).into(), crate_name: name.replace('-', "_"), kernels: vec![(String::new(), source)] }
        };
        let spec = Source::new("spec.toml", format!("{priority}\n[op.a]\nkind = '{kind}'\ninputs.x = [40]"));
        let packages: Vec<_> = packages.iter().enumerate().map(package).collect();
        let arguments = Default::default();
        let job = Job::new(Target::Spec(&spec), "spec", &arguments);
        let library = compile(&job, &packages, &[crate::Backend::Cpu], &mut NoFiles);
        library.map(|library| library.snapshot()).map_err(|errors| errors.to_string())
    }

    #[test]
    fn load_priority_settles_a_clash() {
        assert!(resolve("own", &["a"], "").unwrap().contains("1.5"));
        assert!(resolve("own", &["a", "b-ops"], "").unwrap_err().contains("`own` is offered by `a` and by `b-ops`"));
        assert!(resolve("own", &["a", "b-ops"], "options.load_priority = ['b_ops', 'a']").unwrap().contains("2.5"));
    }

    #[test]
    fn a_package_overrides_a_standard_operator_only_when_told_to() {
        assert!(resolve("relu", &["a"], "").unwrap_err().contains("`relu` is offered by `a` and by `gearsmith`"));
        assert!(resolve("relu", &["a"], "options.load_priority = 'a'").unwrap().contains("1.5"));
        assert!(resolve("relu", &["a"], "options.load_priority = 'gearsmith,a'").unwrap().contains("maximum"));
    }
}
