//! `cargo-zigbuild`, which links with zig against a glibc that is older than this machine's.

use std::env;
use std::ffi::OsString;
use std::process::Command;

pub struct Zig {
    /// As 2 and this.
    pub glibc: u32,
    path: OsString,
}

impl Zig {
    /// pip puts it beside this command, and zig into the Python there, though that environment may not be active.
    pub fn find(glibc: u32) -> Option<Self> {
        let own = env::current_exe().ok()?.parent()?.to_owned();
        let path = env::join_paths([own].into_iter().chain(env::split_paths(&env::var_os("PATH")?))).ok()?;
        let zig = Self { glibc, path };
        zig.cargo().args(["zig", "cc", "--", "--version"]).output().ok()?.status.success().then_some(zig)
    }

    /// It takes Cargo's arguments.
    pub fn cargo(&self) -> Command {
        let mut cargo = Command::new("cargo-zigbuild");
        cargo.env("PATH", &self.path);
        cargo
    }
}
