//! The manual's programs in C and Python, with the commands that it gives for them.

use super::python::interpreter;
use super::{has, has_gcc};
use crate::manual::{blocks, commands};
use crate::{Folder, Outcome};

fn with_library() -> Folder {
    let folder = Folder::new();
    folder.write("demo.toml", &blocks("c.md", "toml")[0]).gearsmith("build demo.toml --out lib").succeeds();
    folder
}

#[test]
fn its_c_program_prints_what_it_says() {
    if has_gcc("the manual's C program") {
        let folder = with_library();
        folder.write("main.c", &blocks("c.md", "c")[0]);
        let commands = commands("c.md");
        let [_, links @ .., (run, output)] = &commands[..] else { panic!("{commands:?}") };
        assert_eq!(links.len(), 2);
        for (link, _) in links {
            Outcome::of(folder.command("sh", "-c").arg(link)).succeeds();
            assert_eq!(&Outcome::of(folder.command("sh", "-c").arg(run)).succeeds().stdout, output);
        }
    }
}

#[test]
fn its_python_program_runs_and_replays() {
    if has(interpreter(), &["-c", "import numpy"], "the manual's Python program") {
        let folder = with_library();
        let outcome = folder.write("main.py", &blocks("python.md", "python")[1]).python("main.py");
        // The softmax of zeros, and then the share of a 1 among them: e / (e + 3).
        outcome.prints("[[0.25 0.25 0.25 0.25]").prints("[[0.47536");
    }
}
