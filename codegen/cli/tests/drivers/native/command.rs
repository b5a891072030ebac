//! What `gearsmith build` refuses, and what it leaves alone.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};

use crate::weights::floats;
use crate::{Folder, Outcome};

#[test]
fn faults_are_found_before_anything_is_written() {
    let folder = Folder::new();
    folder.write("nul.toml", "[op.\"a\\u0000b\"]\nkind = \"relu\"\ninputs = { x = [4] }");
    for (arguments, message) in [
        ("demo.toml --aclnn", "no entry of the spec can serve `aclnnGeGlu`"),
        ("demo.toml --name 2nd", "a library cannot be called `2nd`; `n_2nd` would do"),
        ("demo.toml --target nonsense", "cannot build for `nonsense`"),
        // Rustc knows this target, but rustup has no library for it.
        ("demo.toml --target x86_64-unknown-haiku", "is missing; run `rustup target add x86_64-unknown-haiku`"),
        ("nul.toml", "the name \"a\\0b\" has a NUL"),
        ("absent.toml", "cannot read `absent.toml`"),
    ] {
        folder.gearsmith(&format!("build {arguments} --out lib")).fails(message);
        assert!(!folder.has("lib"));
    }
    assert_eq!(folder.gearsmith("build --out lib").says("<SPEC>").status, Some(2));
}

#[test]
fn only_its_own_files_are_replaced() {
    let (folder, shared) = (Folder::with_libraries(), format!("lib/{DLL_PREFIX}odd{DLL_SUFFIX}"));
    let build = || Outcome::of(&mut folder.users_command("build odd.toml --out lib"));
    build().prints("up to date in `lib`");

    std::fs::remove_file(folder.path("lib/odd.h")).unwrap();
    folder.write(&shared, "mine");
    build().fails("Gearsmith did not write it");
    assert_eq!((folder.read(&shared).as_str(), folder.has("lib/odd.h")), ("mine", false));
}

#[test]
fn retrained_weights_need_no_compiler_and_leave_the_library_alone() {
    let folder = Folder::with_libraries();
    let files = |dir: &str| {
        let names =
            [&*format!("{DLL_PREFIX}layers{DLL_SUFFIX}"), "layers.h", "layers.py", "layers.weights"].map(String::from);
        names.map(|name| std::fs::read(folder.path(&format!("{dir}/{name}"))).unwrap_or_default())
    };
    let without_rust =
        |line: &str| Outcome::of(folder.gearsmith_command(line).env("CARGO", "absent").env("RUSTC", "absent"));
    let before = files("lib");
    folder.write("up.npy", floats("(3, 2)", &[1.0; 6]));
    without_rust("build layers.toml --out lib").prints("written to `lib`");
    let after = files("lib");
    assert!(after[..3] == before[..3] && after[3] != before[3]);

    without_rust("build layers.toml --weights-only --out alone").prints("written to `alone`: layers.weights\n");
    assert_eq!(files("alone"), [Vec::new(), Vec::new(), Vec::new(), after[3].clone()]);
    without_rust("build odd.toml --weights-only --out alone").fails("`odd` has no weights file");

    folder.write("other/layers.toml", folder.read("layers.toml")).write("other/up.npy", floats("(3, 2)", &[2.0; 6]));
    without_rust("build other/layers.toml --out lib").fails("`layers` in `lib` was made from `layers.toml`");
    assert!(files("lib") == after);
}

#[test]
fn the_spec_says_how_the_cache_is_used() {
    let folder = Folder::with_libraries();
    let without_cargo = |option: &str, keeps_cache: bool| {
        folder.write("again.toml", format!("name = \"odd\"\noptions = {{ {option} }}\n{}", folder.read("odd.toml")));
        let mut command = folder.users_command("build again.toml --out lib");
        if !keeps_cache {
            command.env_remove("GEARSMITH_CACHE");
        }
        Outcome::of(command.env("CARGO", "absent"))
    };
    without_cargo("op_compiler_cache_mode = \"enable\"", true).prints("up to date");
    without_cargo("op_compiler_cache_mode = \"force\"", true).fails("cannot run `cargo`").says("cache`");
    let bypassed = without_cargo("op_compiler_cache_mode = \"disable\"", true);
    assert!(!bypassed.fails("cannot run `cargo`").stderr.contains("cache`"));
    without_cargo("op_compiler_cache_dir = \"kept\"", false).fails("cannot run `cargo`").says("kept`");
}
