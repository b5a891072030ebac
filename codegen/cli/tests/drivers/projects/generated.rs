//! A generated crate builds where it lands.

use crate::{Folder, SPEC, checkout};

const PINNED: &str = concat!("version = \"=", env!("CARGO_PKG_VERSION"), "\"");

/// Calls the entry of [`SPEC`] in each of these crates, on one tensor.
fn main_calling(runtime: &str, crates: &[&str]) -> String {
    let call = |name| format!("print!(\"{{:?}}\", {name}::scores(x).unwrap().as_slice::<f32>().unwrap()[0]);");
    let calls: String = crates.iter().map(call).collect();
    format!("fn main() {{ let x = {runtime}::View::new(&[1.0f32; 8], [2, 4]).unwrap(); {calls} }}")
}

impl Folder {
    /// The folders of the packages named `gearsmith`, as Cargo resolves this manifest.
    #[track_caller]
    pub fn runtimes(&self, dir: &str) -> Vec<String> {
        let outcome = self.cargo(&format!("metadata --format-version=1 --manifest-path {dir}/Cargo.toml"));
        let metadata = cargo_metadata::MetadataCommand::parse(&outcome.succeeds().stdout).unwrap();
        let runtimes = metadata.packages.iter().filter(|package| package.name == "gearsmith");
        runtimes.map(|package| format!("'{}'", package.manifest_path.parent().unwrap())).collect()
    }

    fn workspace(&self, more: &str) -> &Self {
        self.write("Cargo.toml", format!("[workspace]\nresolver = \"3\"\nmembers = [\"app\", \"crates/*\"]\n{more}"))
    }
}

#[test]
fn a_crate_builds_alone_and_as_a_path_dependency() {
    let folder = Folder::new();
    folder.write("alone.toml", SPEC).gearsmith("gen alone.toml --out alone").prints("alone = { path = \"alone\" }");
    let built = folder.cargo("build --manifest-path alone/Cargo.toml");
    assert!(!built.succeeds().stderr.contains("warning"), "{}", built.stderr);
    assert!(folder.read("alone/Cargo.toml").contains(PINNED));
    assert!(!folder.read("alone/Cargo.lock").contains("gearsmith-codegen"));

    folder.package("user", "user", "[dependencies]\nalone = { path = \"../alone\" }\n");
    folder.write("user/src/main.rs", main_calling("alone::gearsmith", &["alone"]));
    folder.cargo("run --manifest-path user/Cargo.toml").prints("0.25");

    // A second copy of the runtime does not collide with the first.
    folder.gearsmith("gen demo.toml --out demo").succeeds();
    folder.write("user/Cargo.toml", folder.read("user/Cargo.toml") + "demo = { path = \"../demo\" }\n");
    assert_eq!(folder.runtimes("user").len(), 2);
}

#[test]
fn two_crates_and_a_direct_dependency_share_one_runtime() {
    let folder = Folder::new();
    folder.workspace("").write("first.toml", SPEC).write("second.toml", SPEC);
    let first = folder.gearsmith("gen second.toml --out crates/second");
    first.prints("second = { path = \"crates/second\" }").prints("[profile.dev.package.second]\n    opt-level = 3");
    first.prints("gearsmith = { path = \"crates/second/gearsmith/runtime\" }");
    folder.gearsmith("gen first.toml --out crates/first").succeeds();
    assert!(!folder.has("crates/first/gearsmith"));

    let dependencies = r#"[dependencies]
        first = { path = "../crates/first" }
        second = { path = "../crates/second" }
        gearsmith = { path = "../crates/second/gearsmith/runtime" }"#;
    let kernel = "#[gearsmith::kernel(input_shape = \"x:2,4\")] fn scores(x: Row) -> Row { x + x }";
    folder.package("app", "app", dependencies);
    folder.write("app/src/main.rs", main_calling("gearsmith", &["first", "second", "self"]) + kernel);
    folder.cargo("run -p app").prints("0.250.252.0");

    folder.cargo("fmt --all").succeeds();
    for name in ["first", "second"] {
        folder.gearsmith(&format!("gen {name}.toml --out crates/{name} --check")).succeeds();
    }
}

#[test]
fn a_workspace_keeps_its_source_of_the_runtime() {
    let path = format!("{{ path = {} }}", checkout("runtime"));
    let cases = [
        (String::new(), format!("gearsmith = {path}")),
        (format!("[workspace.dependencies]\ngearsmith = {path}"), "gearsmith.workspace = true".into()),
        (format!("[patch.crates-io]\ngearsmith = {path}"), "gearsmith = \"0.1\"".into()),
        (String::new(), format!("gearsmith-codegen = {{ path = {} }}", checkout("codegen"))),
    ];
    for (root, dependency) in cases {
        let folder = Folder::new();
        folder.workspace(&root).package("app", "app", &format!("[dependencies]\n{dependency}"));
        folder.gearsmith("gen demo.toml --out crates/demo").succeeds();
        assert_eq!(folder.runtimes("crates/demo"), [checkout("runtime")], "{dependency}");
        let manifest = folder.read("crates/demo/Cargo.toml");
        assert!(manifest.contains(PINNED), "{manifest}");
        assert_eq!(manifest.contains("\"default\""), root.starts_with("[workspace"), "{manifest}");
    }
}

#[test]
fn a_copy_gives_way_to_a_git_source() {
    let folder = Folder::new();
    folder.write("w/Cargo.toml", "[workspace]\n").package("w/app", "app", "");
    let line = "gen demo.toml --out w/demo";
    folder.gearsmith(line).prints("members = [\"demo\"]");
    assert!(folder.has("w/demo/gearsmith"));

    let source = "git = \"file:///absent/gearsmith\", tag = \"v1\"";
    folder.package("w/app", "app", &format!("[dependencies]\nrenamed = {{ package = \"gearsmith\", {source} }}"));
    folder.gearsmith(line).succeeds();
    assert!(
        folder
            .read("w/demo/Cargo.toml")
            .contains(&format!("gearsmith = {{ {source}, {PINNED}, default-features = false"))
    );
    assert!(!folder.has("w/demo/gearsmith"));
}

#[test]
fn an_outdated_copy_is_pointed_out() {
    let folder = Folder::new();
    folder.workspace("").write("later.toml", SPEC).gearsmith("gen demo.toml --out crates/demo").succeeds();
    let (line, warning) = ("gen later.toml --out crates/later", "the copy of Gearsmith in `crates/demo` differs");
    assert!(!folder.gearsmith(line).succeeds().stderr.contains(warning));
    folder.write("crates/demo/gearsmith/runtime/src/lib.rs", "// @generated by Gearsmith\n");
    folder.gearsmith(line).succeeds().says(warning);
}

#[test]
fn a_runtime_named_by_version_asks_for_a_patch() {
    let folder = Folder::new();
    folder.write("w/Cargo.toml", "[workspace]\nmembers = [\"app\", \"demo\"]\n");
    folder.package("w/app", "app", "[dependencies]\ngearsmith = \"0.1\"");
    let patch = "gearsmith = { path = \"demo/gearsmith/runtime\" }";
    folder.gearsmith("gen demo.toml --out w/demo").prints(&format!("[patch.crates-io]\n    {patch}"));

    folder.write("w/Cargo.toml", folder.read("w/Cargo.toml") + "[patch.crates-io]\n" + patch);
    assert_eq!(folder.runtimes("w").len(), 1);
    folder.gearsmith("gen demo.toml --out w/demo --check").succeeds();
}

#[test]
fn a_lone_package_can_hold_a_crate() {
    let folder = Folder::new();
    folder.package("app", "app", "[dependencies]\ndemo = { path = \"kernels\" }");
    let outcome = folder.gearsmith("gen demo.toml --out app/kernels");
    assert!(!outcome.prints("Add to `app/Cargo.toml`").stdout.contains("members"));
    assert_eq!(folder.runtimes("app"), folder.runtimes("app/kernels"));

    folder.write("app.toml", SPEC).gearsmith("gen app.toml --out app/more").fails("is a package named `app` too");
}

#[test]
fn an_excluded_folder_and_a_build_folder_stand_alone() {
    let folder = Folder::new();
    folder.write("Cargo.toml", "[workspace]\nexclude = [\"apart\"]\n").write("target/CACHEDIR.TAG", "");
    for dir in ["apart/demo", "target/demo"] {
        folder.gearsmith(&format!("gen demo.toml --out {dir}")).succeeds();
        assert_eq!(folder.runtimes(dir).len(), 1);
    }
}
