//! `check` and `explain`, exit statuses and colour.

use gearsmith_codegen::Builder;

use crate::{Folder, Outcome, SPEC};

#[test]
fn check_sums_up_a_sound_spec() {
    let outcome = Folder::new().gearsmith("check demo.toml");
    assert_eq!(outcome.prints("demo: 1 entry, 1 gear, ").stderr, "");
}

#[test]
fn check_reports_every_problem_at_once() {
    let folder = Folder::new();
    folder.write(
        "demo.toml",
        format!("{}{}", SPEC.replace("softmax", "softmux"), SPEC.replace("scores", "b").replace("gears", "geers")),
    );
    folder.gearsmith("check demo.toml").fails("demo.toml:3:").says("`softmax`").says("geers");
}

#[test]
fn files_that_cannot_be_read_are_named() {
    let folder = Folder::new();
    folder.gearsmith("check absent.toml").fails("error: cannot read `absent.toml`: ");
    folder.write("specs/a.toml", format!("kernels = [\"own.rs\"]{SPEC}"));
    folder.gearsmith("check specs/a.toml").fails("cannot read `specs/own.rs`: ").says("specs/a.toml:1:");
}

#[test]
fn bytes_that_are_not_utf8_matter_only_outside_comments() {
    let spec = "kernels = ['own.rs'] # ?\noptions.op_precision_mode = 'modes.ini'\n[op.a]\nkind = 'twice'\n";
    let files = [
        ("demo.toml", spec),
        ("own.rs", "// ?\n/// ?\n#[kernel]\nfn twice(x: Row) -> Row { /* ? */ x + x }\n"),
        ("modes.ini", "; ?=?\n[ByOpType] # ?\n"),
    ];
    let check = |faulty: &str, line: &str| {
        let folder = Folder::new();
        for (name, text) in files {
            let text = [text, if name == faulty { line } else { "" }].concat();
            folder.write(name, text.bytes().map(|byte| if byte == b'?' { 0xE9 } else { byte }).collect::<Vec<_>>());
        }
        folder.gearsmith("check demo.toml")
    };
    check("", "").succeeds();
    for (name, line, place) in [
        ("demo.toml", "outputs = ['caf?']", "5:16"),
        ("demo.toml", "inputs = { 'x?' = [4] }", "5:14"),
        ("demo.toml", "[op.caf?]", "5:8"),
        ("own.rs", "fn caf?() {}", "5:7"),
        ("own.rs", "#[kernel(alias = \"caf?\")] fn same(x: Row) -> Row { x }", "5:22"),
        ("modes.ini", "[ByNodeName]\ncaf?=high_precision", "4:4"),
    ] {
        check(name, line).fails("error: this is not UTF-8").says(&format!("{name}:{place}\n")).says("text in UTF-8");
    }
}

#[test]
fn explain_lists_the_kernels_that_it_can_show() {
    let folder = Folder::new();
    let explained = folder.gearsmith("explain demo.toml --op scores");
    let mut words = explained.prints("rows=2").stdout.split(|c: char| !c.is_alphanumeric() && c != '_');
    let symbol = words.find(|word| word.contains("softmax_")).unwrap();
    folder.gearsmith(&format!("explain demo.toml --kernel {symbol}")).prints(symbol);
    assert!(Builder::new(folder.path("demo.toml")).snapshot().unwrap().contains(symbol));
    folder.gearsmith("explain demo.toml --op score").fails("did you mean `scores`?");
}

#[test]
fn a_missing_nvrtc_is_explained_and_needed_only_to_generate() {
    let folder = Folder::new();
    let without = |line| Outcome::of(folder.gearsmith_command(line).env("GEARSMITH_NVRTC", "absent"));
    let refused = without("gen demo.toml --out demo --backend cuda");
    refused.fails("GEARSMITH_NVRTC is `absent`, but no NVRTC can be loaded").says("pip install --target DIR");
    assert!(!folder.has("demo"));
    without("explain demo.toml --backend cuda").prints("on cuda");
}

#[test]
fn wrong_usage_is_status_2() {
    let cases = [
        ("gen demo.toml", "--out <DIR>"),
        ("gen demo.toml --out demo --backend tpu", "invalid value 'tpu'"),
        ("run demo.toml --out y --input x.npy", "expected a name, `=` and a value"),
    ];
    for (line, message) in cases {
        assert_eq!(Folder::new().gearsmith(line).says(message).status, Some(2));
    }
}

#[test]
fn messages_are_coloured_only_where_that_is_wanted() {
    let folder = Folder::new();
    assert!(!folder.gearsmith("check absent.toml").stderr.contains('\x1b'));
    Outcome::of(folder.gearsmith_command("check absent.toml").env("CLICOLOR_FORCE", "1")).fails("\x1b[");
}

#[test]
fn kernels_are_compiled_for_the_instruction_sets_that_any_entry_asks_for() {
    let entry = |name, isas| format!("[op.{name}]\nkind = 'relu'\ninputs.x = [64]\nisas = {isas}\n");
    let folder = Folder::new();
    folder.write("demo.toml", entry("a", "'AVX2'") + &entry("b", "['neon']"));
    folder.gearsmith("gen demo.toml --out crate").succeeds();
    let kernels = folder.read("crate/src/kernels.rs");
    assert!(kernels.contains("const ISAS: &[Isa] = &[Isa::Neon, Isa::Avx2];"), "{kernels}");
}
