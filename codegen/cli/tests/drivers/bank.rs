//! What a build takes from a bank.

use std::thread;

use gearsmith_codegen::Builder;
use gearsmith_codegen::bank::{Bank, Key, Line, Study, Subject};

use crate::Folder;

const SPEC: &str = r#"
[op.scores]
kind = "softmax"
inputs = { x = ["rows", 96] }
gears = { rows = [4096] }
on_miss = "error"

[graph.up]
inputs = { a = [128, 256], b = [256, 64] }
nodes = [{ kind = "matmul", inputs = ["a", "b"], outputs = ["h"] }, { kind = "relu", inputs = ["h"], outputs = ["y"] }]
outputs = ["y"]
"#;

impl Folder {
    fn subjects(&self) -> Vec<Subject> {
        Builder::new(self.path("demo.toml")).study(Study::default()).survey().unwrap().subjects
    }

    fn bank_line(&self, file: &str, machine: &str, key: &Key, tuning: &str) -> &Self {
        let add = |bank: &mut Bank| {
            let line = Line::new("a \"name\"\n".into(), tuning.into(), 1.1, 0.001, None);
            bank.machines.entry(machine.into()).or_default().insert(key.clone(), line);
            bank.target = if bank.target.is_empty() { machine.into() } else { bank.target.clone() };
        };
        Bank::update(&self.path(file), add).unwrap();
        self
    }
}

fn with_spec() -> (Folder, Vec<Subject>) {
    let folder = Folder::new();
    let subjects = folder.write("demo.toml", SPEC).subjects();
    (folder, subjects)
}

fn kernel(subject: &Subject) -> &Key {
    &subject.cases[0].sites[0].key
}

#[test]
fn each_kind_of_line_changes_the_build() {
    let (folder, subjects) = with_spec();
    folder.gearsmith("explain demo.toml").prints("Registers(6)").prints("with the epilogue relu");
    folder.bank_line("demo.bank", "here", kernel(&subjects[0]), "rows batch=4 threads=7");
    folder.bank_line("demo.bank", "here", kernel(&subjects[1]), "matmul_few_rows rows=32 depth=128");
    folder.bank_line("demo.bank", "here", &subjects[1].cases[0].key, "threads=3");
    let outcome = folder.gearsmith("explain demo.toml");
    outcome
        .prints("batch=4 threads=7")
        .prints("Rows with axis=96 constant: softmax_f32_rows_w96")
        .prints("rows=32 panels=3 depth=128 lines=1 threads=3");
    assert_eq!(folder.gearsmith("gen demo.toml --out crate").succeeds().stderr, "");
    assert!(folder.read("crate/src/tables.rs").contains("tuned: &[(0, DType::F32, 1)]"));

    // The product is another kernel without its epilogue.
    folder.bank_line("demo.bank", "here", &subjects[1].key, "Epilogue=off");
    folder.gearsmith("explain demo.toml").prints("matmul_blocked, tiling 1; then Rows relu");
    folder
        .gearsmith("check demo.toml")
        .succeeds()
        .says("note: the bank has 2 results for code or shapes that have changed");
    folder.gearsmith("explain demo.toml --custom_fusion_pattern Epilogue:enable").prints("with the epilogue relu");
    folder.gearsmith("explain demo.toml --tuned_for none").prints("Registers(6)").prints("with the epilogue relu");
}

#[test]
fn a_line_follows_the_code_and_the_shape_but_not_the_name() {
    let (folder, subjects) = with_spec();
    folder.bank_line("demo.bank", "here", kernel(&subjects[0]), "rows batch=4");
    folder
        .write("demo.toml", SPEC.replace("scores", "other").replace("rows", "n"))
        .gearsmith("explain demo.toml")
        .prints("batch=4");
    for (old, new) in [
        ("4096", "4097"),
        ("softmax", "log_softmax"),
        ("on_miss", "deterministic = true\non_miss"),
        ("on_miss", "dtypes = ['f16']\non_miss"),
    ] {
        let explained = folder.write("demo.toml", SPEC.replace(old, new)).gearsmith("explain demo.toml");
        assert!(!explained.succeeds().stdout.contains("batch=4"));
        folder
            .gearsmith("check demo.toml")
            .succeeds()
            .says("1 result for code or shapes that have changed")
            .says("demo.bank:7:");
    }
    folder.write("demo.toml", SPEC).bank_line("demo.bank", "here", kernel(&subjects[0]), "rows batch=900");
    folder
        .gearsmith("check demo.toml")
        .succeeds()
        .says("warning: this tuning is passed over: `rows` cannot take `batch=900` here");
}

#[test]
fn another_machines_lines_are_passed_over_unless_they_are_asked_for() {
    let (folder, subjects) = with_spec();
    folder.bank_line("demo.bank", "Laptop, avx2", kernel(&subjects[0]), "rows batch=4");
    folder.bank_line("demo.bank", "Server, avx512", kernel(&subjects[0]), "rows batch=2");
    folder.gearsmith("explain demo.toml").prints("batch=4");
    folder
        .gearsmith("check demo.toml")
        .succeeds()
        .says("note: `demo.bank` has 1 result from another machine")
        .says("`Server, avx512`");
    folder.gearsmith("explain demo.toml --tuned_for server").prints("batch=2");
    assert_eq!(folder.gearsmith("check demo.toml --tuned_for server").succeeds().stderr, "");
    folder.gearsmith("check demo.toml --tuned_for phone").succeeds().says("no bank has a machine `phone`");
}

#[test]
fn options_and_the_environment_say_where_it_is() {
    let (folder, subjects) = with_spec();
    folder.bank_line("kept/demo.bank", "here", kernel(&subjects[0]), "rows batch=4");
    folder.gearsmith("explain demo.toml").prints("Registers(6)");
    for flag in ["--op_bank_path kept", "--ge.mdl_bank_path kept", "--TUNE_BANK_PATH kept"] {
        folder.gearsmith(&format!("explain demo.toml {flag}")).prints("batch=4");
    }
    crate::Outcome::of(folder.gearsmith_command("explain demo.toml").env("TUNE_BANK_PATH", "kept")).prints("batch=4");
}

#[test]
fn a_damaged_bank_is_an_error_and_stays_as_it_is() {
    let (folder, subjects) = with_spec();
    let whole = folder.bank_line("demo.bank", "here", kernel(&subjects[0]), "rows").read("demo.bank");
    for (text, message) in [
        (whole[..whole.len() - 30].to_owned(), "this is not valid TOML"),
        (String::new(), "a bank needs `version`"),
        (whole.replace("gain", "gian"), "did you mean `gain`?"),
        (whole.replace("0.001", "-1"), "this must be a number from 0 to 1e12, not -1"),
        (whole.replace("kernels", "kernel"), "a machine has no key `kernel`"),
        (
            whole.replace("version = 1", "version = 2"),
            "this bank is of version 2, but this Gearsmith reads only version 1",
        ),
    ] {
        for command in ["check", "tune"] {
            folder.write("demo.bank", &text).gearsmith(&format!("{command} demo.toml")).fails(message);
        }
        let refusal = Bank::update(&folder.path("demo.bank"), |_| {}).err().unwrap().to_string();
        assert!(refusal.contains(message), "{refusal}");
        assert_eq!(folder.read("demo.bank"), text);
    }
}

#[test]
fn writers_at_once_lose_nothing() {
    let (folder, subjects) = with_spec();
    let (folder, key) = (&folder, kernel(&subjects[0]));
    thread::scope(|scope| {
        for writer in 0..4 {
            scope.spawn(move || {
                (0..10).for_each(|line| {
                    _ = folder.bank_line(
                        "demo.bank",
                        "here",
                        &Key { shape: format!("{writer} {line}"), ..key.clone() },
                        "rows",
                    )
                })
            });
        }
    });
    assert_eq!(Bank::open(&folder.path("demo.bank")).unwrap().machines["here"].len(), 40);
}
