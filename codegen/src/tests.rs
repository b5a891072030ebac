//! Tests of the pipeline that need its private parts.

use std::sync::Arc;

use crate::compile;
use crate::frontend::registry::Package;
use crate::frontend::spec::{Compilation, SpecFiles, Target};
use crate::ir::Graph;
use crate::source::{Files, Source};

struct NoFiles;

impl SpecFiles for NoFiles {}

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
    let compilation = Compilation::new(Target::Spec(&spec), "spec", &arguments);
    let library = compile(&compilation, &packages, &[crate::Backend::Cpu], &mut NoFiles);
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

#[test]
fn the_verifier_names_what_a_faulty_pass_has_broken() {
    let spec = "[graph.g]\ninputs = { x = [4, 8], w = [8, 2] }\noutputs = ['y']\nnodes = [
        { kind = 'matmul', inputs = ['x', 'w'], outputs = ['h'] },
        { kind = 'softmax', inputs = ['h'], outputs = ['y'] },
    ]";
    let (spec, arguments) = (Source::new("spec.toml", spec), Default::default());
    let library = compile(&Compilation::new(Target::Spec(&spec), "spec", &arguments), &[], &[], &mut NoFiles).unwrap();
    let fault = |pass: fn(&mut Graph)| {
        let mut entry = library.entries().next().unwrap().clone();
        pass(&mut entry.graph);
        entry.verify().unwrap_err()
    };
    assert_eq!(fault(|graph| graph.nodes.reverse()), "node 0 reads a value before that is written");
    assert_eq!(fault(|graph| graph.nodes.push(graph.nodes[1].clone())), "node 2 writes a value again");
    assert_eq!(fault(|graph| graph.nodes.truncate(1)), "no node writes `y`");
    assert_eq!(fault(|graph| graph.nodes[1].inputs.clear()), "node 1 lacks the operands of its operation");
    assert_eq!(fault(|graph| graph.nodes[0].epilogue = 1), "node 0 is not followed by its epilogue");
    assert_eq!(fault(|graph| graph.nodes[1].inputs = vec![graph.nodes[0].inputs[0]]), "`y` has changed its shape");
}
