//! `gearsmith completions`.

use std::io;

use crate::{Folder, Outcome};

#[test]
fn each_shell_gets_the_commands_and_their_flags() {
    for shell in ["bash", "elvish", "fish", "PowerShell", "zsh"] {
        Folder::new().gearsmith(&format!("completions {shell}")).prints("explain").prints("budget");
    }
    let unknown = Folder::new().gearsmith("completions tcsh");
    assert_eq!(unknown.says("possible values: bash, elvish, fish, powershell, zsh").status, Some(2));
}

#[test]
#[cfg(unix)]
fn bash_completes_a_command_a_flag_and_a_value() {
    let folder = Folder::new();
    folder.write("script", &folder.gearsmith("completions bash").succeeds().stdout);
    for (line, completed) in [("exp", "explain"), ("tune --bud", "--budget"), ("gen --backend cu", "cuda")] {
        let ask = format!(
            "source ./script; COMP_WORDS=(gearsmith {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _gearsmith gearsmith ${{COMP_WORDS[COMP_CWORD]}} ${{COMP_WORDS[COMP_CWORD - 1]}}; echo ${{COMPREPLY[@]}}"
        );
        assert_eq!(Outcome::of(folder.command("bash", "-c").arg(ask)).succeeds().stdout.trim(), completed);
    }
}

#[test]
fn a_closed_pipe_is_no_panic() {
    let closed = io::pipe().unwrap().1;
    Outcome::of(Folder::new().gearsmith_command("completions zsh").stdout(closed)).succeeds();
}
