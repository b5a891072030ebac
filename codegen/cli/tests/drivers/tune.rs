//! `gearsmith tune`, from end to end. Which tuning wins is up to the machine.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::Folder;

const SPEC: &str = r#"
[graph.gate]
inputs = { x = ["rows", 300] }
gears = { rows = [8, 24, 40] }
nodes = [{ kind = "relu", inputs = ["x"], outputs = ["h"] }, { kind = "abs", inputs = ["h"], outputs = ["y"] }]
outputs = ["y"]
"#;

fn with_spec() -> Folder {
    let folder = Folder::new();
    folder.write("demo.toml", SPEC);
    folder
}

#[test]
fn it_goes_on_after_its_budget_and_after_a_kill_and_builds_read_what_it_wrote() {
    let (folder, tune) = (with_spec(), "tune demo.toml --job_type 2");
    folder
        .gearsmith(&format!("{tune} --budget 0s"))
        .prints("0 of 3 gears tuned now; the bank is unchanged\nthe time is up");
    assert!(!folder.has("demo.bank"));

    let mut child = folder.gearsmith_command(tune).stderr(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with("[1/3] gate (rows=8, f32): ")));
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(!folder.gearsmith(tune).prints(" before; ").stderr.contains("[1/3]"));

    let bank = folder.read("demo.bank");
    assert_eq!((bank.matches("name = ").count(), bank.contains("graphs")), (6, false), "{bank}");
    folder.gearsmith(tune).prints("0 of 3 gears tuned now, 3 before; the bank is unchanged");
    assert_eq!(folder.gearsmith("check demo.toml").succeeds().stderr, "");

    folder
        .write("demo.toml", SPEC.replace("8, 24, 40", "8, 24"))
        .gearsmith("check demo.toml")
        .says("2 results for code or shapes");
    folder.gearsmith(&format!("{tune} --prune")).prints("2 before; written to `demo.bank`");
    assert_eq!(folder.gearsmith("check demo.toml").succeeds().stderr, "");

    // What is stale here may be in use on a machine whose graph is tuned otherwise.
    let theirs = bank.split_once("\n[\"").unwrap().1;
    folder.write("demo.bank", format!("{bank}\n[\"Another {theirs}"));
    folder.gearsmith(&format!("{tune} --prune")).prints("written to `demo.bank`");
    assert_eq!(folder.read("demo.bank").matches("name = ").count(), 4 + 6);
}

#[test]
fn two_tuners_at_once_share_a_bank_and_each_kind_has_its_own() {
    let folder = with_spec();
    let tune = |threads: &str| {
        let mut command = folder.gearsmith_command("tune demo.toml --op_bank_path ops --mdl_bank_path graphs");
        crate::Outcome::of(command.env("GEARSMITH_THREADS", threads))
            .prints("3 of 3 gears tuned now")
            .says("gate with Maps=off: ");
    };
    std::thread::scope(|scope| ["1", "2"].into_iter().for_each(|threads| _ = scope.spawn(move || tune(threads))));
    let [operators, graphs] = ["ops", "graphs"].map(|own| folder.read(&format!("{own}/demo.bank")));
    let lists = |bank: &str| ["graphs = [", "gears = [", "kernels = ["].map(|list| bank.matches(list).count());
    assert_eq!([lists(&operators), lists(&graphs)], [[0, 0, 2], [2, 2, 0]], "{operators}{graphs}");
    assert!(!graphs.contains("resume"), "{graphs}");
}

#[test]
fn what_cannot_be_tuned_is_said() {
    let folder = with_spec();
    std::fs::hard_link(folder.path("demo.toml"), folder.path("demo.bank")).unwrap();
    folder.gearsmith("tune demo.toml").fails("the bank `demo.bank` is damaged");
    assert_eq!(folder.read("demo.toml"), SPEC);
    std::fs::remove_file(folder.path("demo.bank")).unwrap();
    folder.gearsmith("tune demo.toml --op gates").fails("did you mean `gate`?");
    assert_eq!(folder.gearsmith("tune demo.toml --budget soon").says("as in `90s`").status, Some(2));
    folder
        .write("demo.toml", "op.a = { kind = 'relu', inputs.x = ['n'] }")
        .gearsmith("tune demo.toml")
        .fails("there are no gears to tune");
}
