//! Files of every version of each format still open. They lie in `tests/formats`, and never change.
//!
//! The weights files need a library, and so are opened in `tests/contractions`.

use std::fs;
use std::path::Path;

use gearsmith_codegen::Builder;
use gearsmith_codegen::bank::{Bank, Kind, Study, Switch};

use crate::Folder;

impl Folder {
    fn with_stored(version: &str) -> Self {
        let (folder, stored) = (Self::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/formats"));
        for entry in fs::read_dir(stored.join(version)).unwrap().map(Result::unwrap) {
            folder.write(entry.file_name().to_str().unwrap(), fs::read(entry.path()).unwrap());
        }
        folder
    }
}

#[test]
fn a_spec_of_version_1() {
    let checked = Folder::with_stored("v1").gearsmith("check stored.toml --tuned_for none");
    assert_eq!(checked.prints("stored: 7 entries, 9 gears, ").stderr, "");
}

#[test]
fn a_bank_of_version_1() {
    let folder = Folder::with_stored("v1");
    let (text, bank) = (folder.read("stored.bank"), Bank::open(&folder.path("stored.bank")).unwrap());
    assert_eq!(bank.to_string(), text);
    let lines = |kind| bank.machines[&bank.target].iter().filter(move |(key, _)| key.kind == kind);
    assert_eq!([Kind::Graph, Kind::Gear, Kind::Kernel].map(|kind| lines(kind).count()), [1, 2, 6]);
    lines(Kind::Graph).for_each(|(_, line)| assert_eq!(Switch::parse_all(&line.tuning).unwrap().len(), 2));

    // A digest changes with the generated code, so a kernel's line is found by its shape here.
    let subjects = Builder::new(folder.path("stored.toml")).study(Study::default()).survey().unwrap().subjects;
    let sites: Vec<_> = subjects.iter().flat_map(|subject| &subject.cases).flat_map(|case| &case.sites).collect();
    for (key, line) in lines(Kind::Kernel) {
        let mut alike = sites.iter().filter(|site| site.key.shape == key.shape);
        assert!(alike.any(|site| site.space.parse(&line.tuning).is_ok()), "{}: {}", line.name, line.tuning);
    }
    assert!(!folder.gearsmith("check stored.toml").succeeds().stderr.contains("warning"));
}

#[test]
fn a_traffic_log_of_version_1() {
    let folder = Folder::with_stored("v1");
    let advise = |entry| folder.gearsmith(&format!("advise traffic.csv --op {entry} --gears 3"));
    advise("block").prints("match 94.0% of 50 calls").prints("dynamic_dims=[1,8],[2,9],[4,64]");
    advise("norm").prints("match 90.0% of 30 calls").prints("dynamic_dims=[1,1],[2,40]");
}

#[test]
fn the_weights_of_a_spec_of_version_1_migrate_to_version_2() {
    let (old, new) = (Folder::with_stored("v1"), Folder::with_stored("v2"));
    old.gearsmith("build stored.toml --weights-only --tuned_for none --out migrated").succeeds();
    assert!(fs::read(old.path("migrated/stored.weights")).unwrap() == fs::read(new.path("stored.weights")).unwrap());
}
