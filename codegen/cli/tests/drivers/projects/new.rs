//! `gearsmith new`.

use std::fs;

use crate::{Folder, Outcome, checkout};

impl Folder {
    fn names_in(&self, dir: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(dir)).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

#[test]
fn the_crate_passes_its_tests_until_its_kernel_changes() {
    let folder = Folder::new();
    folder.gearsmith("new a/my-ops").prints("started `my-ops` in `a/my-ops`");
    let profile = "[profile.dev.package]\nmy-ops.opt-level = 3\ngearsmith.opt-level = 3\n";
    assert!(folder.read("a/my-ops/Cargo.toml").ends_with(profile));
    assert_eq!(folder.gearsmith("check a/my-ops/ops.toml").succeeds().stderr, "");
    folder.cargo("fmt --check --manifest-path a/my-ops/Cargo.toml").succeeds();

    let line = "test --manifest-path a/my-ops/Cargo.toml";
    let test = || Outcome::of(folder.cargo_command(line).env("INSTA_UPDATE", "no"));
    let passed = test();
    passed.prints("ok. 2 passed").prints("test generated_code ... ok");
    assert!(!passed.stderr.contains("warning"), "{}", passed.stderr);

    folder.write("a/my-ops/ops.toml", folder.read("a/my-ops/ops.toml").replace("[1, 64]", "[1, 32]"));
    let failed = test().stdout;
    assert!(failed.contains("ok. 2 passed") && failed.contains("test generated_code ... FAILED"), "{failed}");
}

#[test]
fn in_a_workspace_it_shares_the_runtime_and_leaves_the_profile_to_the_root() {
    let folder = Folder::new();
    folder.write("Cargo.toml", "[workspace]\nresolver = \"3\"\nmembers = [\"app\"]\n");
    folder.package("app", "app", &format!("[dependencies]\ngearsmith = {{ path = {} }}", checkout("runtime")));
    folder.gearsmith("new ops").prints("members = [\"ops\"]").prints("[profile.dev.package.ops]\n    opt-level = 3");
    assert!(!folder.has("ops/gearsmith") && !folder.read("ops/Cargo.toml").contains("[profile"));

    folder.write("Cargo.toml", folder.read("Cargo.toml").replace("\"app\"", "\"app\", \"ops\""));
    assert_eq!(folder.runtimes("ops"), [checkout("runtime")]);
    folder.gearsmith("new other --name app").fails("is a package named `app` too").says("`--name`");
}

#[test]
fn it_takes_an_empty_folder_but_overwrites_nothing() {
    let folder = Folder::new();
    fs::create_dir(folder.path("empty")).unwrap();
    Outcome::of(folder.gearsmith_command("new .").current_dir(folder.path("empty"))).prints("started `empty`");
    assert_eq!(folder.names_in("empty"), [".gitignore", "Cargo.toml", "gearsmith", "ops.toml", "src", "tests"]);

    folder.write("full/notes.txt", "mine").write("file", "mine");
    folder.gearsmith("new full").fails("cannot start a crate in `full`: it is not empty, but holds `notes.txt`");
    folder.gearsmith("new file").fails("cannot start a crate in `file`: it is a file");
    folder.gearsmith("new file/below").fails("cannot start a crate in `file/below`");
    assert_eq!(folder.names_in(""), ["demo.toml", "empty", "file", "full"]);
    assert_eq!((folder.names_in("full").len(), folder.read("file").as_str()), (1, "mine"));
}

#[test]
#[cfg(unix)]
fn a_failure_midway_leaves_nothing() {
    let folder = Folder::new();
    // Only the larger files are over this limit, and with the signal ignored their writes fail.
    let limited = format!("trap '' XFSZ; ulimit -f 16; exec '{}' new a/ops", env!("CARGO_BIN_EXE_gearsmith"));
    Outcome::of(folder.command("sh", "-c").arg(limited)).fails("File too large");
    assert_eq!(folder.names_in(""), ["demo.toml"]);
}

#[test]
fn a_name_that_cargo_or_rustc_would_refuse_gets_a_better_one() {
    let folder = Folder::new();
    for (name, cause) in [
        ("3d", "begins with a letter"),
        ("my.ops", "ASCII letters, digits"),
        ("算子", "ASCII letters, digits"),
        ("fn", "is not reserved"),
        ("self", "is not reserved"),
        ("std", "is not reserved"),
        ("gearsmith", "it depends on one of that name"),
        ("gearsmith_codegen", "it depends on one of that name"),
        ("insta", "it depends on one of that name"),
    ] {
        let refused = folder.gearsmith(&format!("new {name}"));
        refused.fails(&format!("a crate cannot be called `{name}`: ")).says(cause);
        assert!(!folder.has(name));
        let advice = refused.stderr.rsplit('`').nth(1).unwrap();
        folder.gearsmith(&format!("new {name} {advice}")).prints("started `");
    }
    folder.gearsmith("new N-body").prints("started `N-body`");
    folder.gearsmith("new ops --name=").fails("a crate cannot be called ``");
}
