//! Published configurations with their expected gears. They are kept beside the repository, not in it.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use serde_json::Value;

use crate::{Gears, config};

#[test]
fn published_configurations() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/cases/gears.json");
    // The test harness would swallow `eprintln!`, and a pass that ran nothing must show.
    let report = |line: String| writeln!(io::stderr(), "{line}").unwrap();
    let cases: Vec<Value> = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return report(format!("skipped the published configurations: there is no {}", path.display()));
        }
        bytes => serde_json::from_slice(&bytes.unwrap()).unwrap(),
    };
    assert!(!cases.is_empty());
    cases.iter().for_each(check);
    report(format!("ran {} published configurations", cases.len()));
}

fn check(case: &Value) {
    println!("{}", case["id"]);
    let gears = match case["flags"].as_object() {
        Some(flags) => {
            let arguments = flags.iter().map(|(key, value)| format!("--{key}={}", value.as_str().unwrap()));
            Gears { arguments: arguments.collect(), config: None }
        }
        None => config(case["config"].as_str().unwrap()),
    };
    // An expected error is described in the file's own words, so its message cannot be compared.
    if case["expect"].get("error").is_some() {
        gears.fails("");
    } else if case["strict"] == "refused" {
        assert_eq!(gears.is_quirk(""), case["expect"]);
    } else {
        assert_eq!(gears.run(&[]).json(), case["expect"]);
        assert_eq!(gears.run(&["--strict"]).json(), case["expect"]);
    }
}
