//! The C interface and the aclnn layer.

use std::env;
use std::path::Path;
use std::process::Command;

use super::{WARNINGS, has, has_gcc, skip};
use crate::{Folder, Outcome};

const STATIC_NEEDS: &str = "-lpthread -ldl -lm";

impl Folder {
    /// Runs a program of the folder's, and then again under a check for leaks and for misuse of memory.
    fn passes_cleanly(&self, program: &str) {
        self.execute(program).prints("all passed");
        if has("valgrind", &["--version"], &format!("the leak check of {program}")) {
            let valgrind = "valgrind --error-exitcode=9 --leak-check=full";
            self.execute(&format!("{valgrind} {program}")).prints("all passed");
        }
    }
}

#[test]
fn a_c_program_uses_two_shared_libraries_after_a_move() {
    if has_gcc("the C program") {
        let folder = Folder::with_libraries();
        folder.fixtures(&["calls.c", "check.h"]);
        folder.execute(&format!("gcc -std=c99 {WARNINGS} calls.c -Ilib -Llib -lodd -lgeglu -lm -o calls")).succeeds();
        folder.passes_cleanly("./calls");
    }
}

#[test]
fn a_c_program_loads_and_packs_weights() {
    if has_gcc("weights from C") {
        let folder = Folder::with_libraries();
        folder.fixtures(&["weights.c", "check.h"]);
        folder.execute(&format!("gcc -std=c99 {WARNINGS} weights.c -Ilib -Llib -llayers -lm -o weights")).succeeds();
        folder.passes_cleanly("./weights");
    }
}

#[test]
fn two_static_libraries_share_a_program() {
    if has_gcc("the static libraries") {
        let folder = Folder::with_libraries();
        folder.fixtures(&["calls.c", "check.h"]);
        folder.execute(&format!("gcc calls.c -Ilib lib/libodd.a lib/libgeglu.a {STATIC_NEEDS} -o calls")).succeeds();
        std::fs::remove_dir_all(folder.path("lib")).unwrap();
        folder.execute("./calls").prints("all passed");
    }
}

#[test]
fn cmake_and_pkg_config_find_the_libraries_after_a_move() {
    const PROJECT: &str = "cmake_minimum_required(VERSION 3.16)\nproject(calls C)\n\
        find_package(odd CONFIG REQUIRED PATHS lib)\nfind_package(geglu CONFIG REQUIRED PATHS lib)\n\
        add_executable(calls calls.c)\ntarget_link_libraries(calls odd::odd geglu::static)\n";
    if has_gcc("build systems") && ["cmake", "pkg-config"].iter().all(|tool| has(tool, &["--version"], tool)) {
        let folder = Folder::with_libraries();
        folder.fixtures(&["calls.c", "check.h"]).write("CMakeLists.txt", PROJECT);
        folder.execute("cmake -B made").succeeds();
        folder.execute("cmake --build made").succeeds();
        folder.execute("./made/calls").prints("all passed");

        let flags = folder.execute("pkg-config --cflags --libs lib/odd.pc lib/geglu.pc").stdout;
        folder.execute(&format!("gcc calls.c {} -lm -o calls", flags.trim())).succeeds();
        folder.execute("./calls").prints("all passed");
    }
}

#[test]
fn host_code_for_cann_runs_without_an_npu() {
    if has_gcc("the aclnn program") {
        let folder = Folder::with_libraries();
        folder.fixtures(&["cann.cpp", "check.h"]);
        folder.execute(&format!("g++ -std=c++11 {WARNINGS} cann.cpp -Ilib -Llib -lgeglu -o cann")).succeeds();
        folder.passes_cleanly("./cann");
    }
}

#[test]
fn an_aclnn_call_goes_to_the_entry_with_its_attributes() {
    if has_gcc("aclnn over a spec") {
        let folder = Folder::with_fixtures(&["fixed.toml", "fixed.c", "check.h"]);
        folder.gearsmith("build fixed.toml --aclnn --name gates --out lib").succeeds();
        folder.execute(&format!("gcc -std=c99 {WARNINGS} fixed.c -Ilib -Llib -lgates -lm -o fixed")).succeeds();
        folder.execute("./fixed").prints("all passed");
    }
}

#[test]
fn the_geglu_library_is_under_1_4_megabytes() {
    if has_gcc("the library's size") {
        let folder = Folder::with_libraries();
        let size = folder.path("lib/libgeglu.so").metadata().unwrap().len();
        assert!(size < 1_400_000, "it has {size} bytes");
    }
}

/// `GEARSMITH_TEST_CROSS_RUSTC` may name another compiler than the usual one, for its aarch64 library.
#[test]
fn a_library_for_aarch64_runs_under_qemu() {
    let (what, folder) = ("the build for aarch64", Folder::with_fixtures(&["calls.c", "check.h", "odd.toml"]));
    let rustc = env::var_os("GEARSMITH_TEST_CROSS_RUSTC").or(env::var_os("RUSTC")).unwrap_or("rustc".into());
    let std = Outcome::of(Command::new(&rustc).args(["--print=target-libdir", "--target=aarch64-unknown-linux-gnu"]));
    if !Path::new(std.stdout.trim()).is_dir() {
        return skip(&format!("{what}: Rust's library for it is missing"));
    }
    if ["aarch64-linux-gnu-gcc", "qemu-aarch64"].iter().all(|tool| has(tool, &["--version"], what)) {
        folder.write("odd.toml", folder.read("odd.toml") + "\n[options]\n\"ge.host_env_cpu\" = \"aarch64\"");
        // The other tests on NEON run optimised kernels. This one is about targets and linkers.
        let settings = [("RUSTC", rustc), ("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0".into())];
        for line in ["build odd.toml --out lib", "build --aclnn --target aarch64 --out lib"] {
            Outcome::of(folder.gearsmith_command(line).envs(settings.clone())).succeeds();
        }
        folder.execute("aarch64-linux-gnu-gcc calls.c -Ilib -Llib -lodd -lgeglu -lm -o calls").succeeds();
        folder.execute("qemu-aarch64 -L /usr/aarch64-linux-gnu ./calls").prints("all passed");
    }
}
