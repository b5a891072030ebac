//! The limit of the cache, and `gearsmith cache`.

use std::fs::File;
use std::time::{Duration, SystemTime};

use crate::{Folder, Outcome};

const OLD: &str = "cache/programs/library_000000000000000a";
const NEWER: &str = "cache/programs/program_000000000000000b";
const NEWEST: &str = "cache/cuda/000000000000000c.rs";
const THEIRS: [&str; 2] = ["cache/sources/notes.txt", "cache/target/mine"];

impl Folder {
    /// A cache of its own with three items of 10 MiB, in a folder that also has files of the user's.
    fn with_cache() -> Self {
        let folder = Self::new();
        for (name, days) in [(&*format!("{OLD}/used"), 3), (&format!("{NEWER}/used"), 2), (NEWEST, 1)] {
            let file = File::options().write(true).open(folder.write(name, "").path(name)).unwrap();
            file.set_len(10 << 20).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(days * 86_400)).unwrap();
        }
        THEIRS.iter().for_each(|name| _ = folder.write(name, "mine"));
        folder
    }

    /// Without Cargo a build fails, but only after it has used the cache.
    fn limited(&self, line: &str, limit: &str) -> Outcome {
        let mut command = self.gearsmith_command(line);
        command.env("GEARSMITH_CACHE", self.path("cache")).env("GEARSMITH_CACHE_LIMIT", limit);
        Outcome::of(command.env("CARGO", "absent"))
    }
}

#[test]
fn the_least_recently_used_go_first_and_only_when_no_other_command_is_at_work() {
    let (folder, build) = (Folder::with_cache(), "build demo.toml --out lib");
    let left = || [OLD, NEWER, NEWEST].map(|name| folder.has(name));
    folder.limited(build, "1GiB").fails("cannot run `cargo`");
    assert_eq!(left(), [true; 3]);

    let other_command = File::open(folder.path("cache/users.lock")).unwrap();
    other_command.lock_shared().unwrap();
    folder.limited(build, "0").fails("cannot run `cargo`");
    assert_eq!(left(), [true; 3]);
    other_command.unlock().unwrap();

    folder.limited(build, "29MiB").fails("cannot run `cargo`");
    assert_eq!(left(), [false, true, true]);
    folder.limited(build, "9MiB").fails("cannot run `cargo`");
    assert_eq!(left(), [false; 3]);
    folder.limited("cache", "").prints("\nruntime ").prints("\nlibrary ");
    folder.limited(build, "lots").fails("GEARSMITH_CACHE_LIMIT is `lots`, but must be a number of bytes");
}

#[test]
fn it_is_shown_and_cleared_and_users_files_stay() {
    let folder = Folder::with_cache();
    let shown = folder.limited("cache show", "");
    let lines: Vec<&str> = shown.prints("cache` holds 30.0 MiB of at most 2.0 GiB").stdout.lines().skip(1).collect();
    assert_eq!(lines[2], "library       10.0 MiB  used     3 d ago  programs/library_000000000000000a");
    folder.limited("cache clear", "").prints("removed 30.0 MiB from ");
    assert_eq!(folder.gearsmith("cache --dir cache").prints("holds 0 B").stdout.lines().count(), 1);
    assert_eq!(THEIRS.map(|name| folder.read(name)), ["mine"; 2]);
    folder.gearsmith("cache clear --dir absent").prints("removed 0 B");
    assert!(!folder.has("absent"));
}
