//! Writes `docs/onnx.md` from the tables of operators and fusions, and keeps it from going stale.

use super::OPSETS;
use super::import::{CONTROL, sequences};
use super::operators::GROUPS;
use crate::options::Fusion;

fn page() -> String {
    let (first, last) = OPSETS.into_inner();
    let mut page = format!(
        "<!-- Generated from codegen/src/frontend/onnx/operators by `GEARSMITH_BLESS=1 cargo test -p gearsmith-codegen page`. -->\n\n\
         # ONNX operators and fusions\n\n\
         A [model](models.md) may use these, of opsets {first} to {last}, on floats of 16 to 64 bits, integers of 8 to 64, and `bool`.\n\
         Its own functions are inlined. An input that sets an axis or a rank must be a constant. Shapes and branches may\n\
         [depend on data](control.md). [ONNX's own tests](testing.md#onnxs-node-tests) say how much that covers.\n\n\
         Steps on `f64`, `i16`, `u16`, `u32` and `u64` are *interpreted*: in full precision, but on one thread and without fusion.\n\
         So are products of integers, and `Mod` of floats. Convolutions, average pools, group norms and recurrent layers refuse `f64`.\n\
         In Rust, its elements are `gearsmith::Double`.\n\n\
         | Group | Operators |\n|---|---|\n"
    );
    for (group, operators) in GROUPS {
        page +=
            &format!("| {group} | {} |\n", operators.iter().map(|operator| operator.0).collect::<Vec<_>>().join(", "));
    }
    page +=
        &format!("| [Control flow](control.md) | {} |\n", [&CONTROL[..], &sequences::OPERATORS].concat().join(", "));
    page += "\n## Refused forms\n\n| Operator | Is refused with |\n|---|---|\n";
    for (name, limit, _) in GROUPS.iter().flat_map(|group| group.1).filter(|operator| !operator.1.is_empty()) {
        page += &format!("| {name} | {limit} |\n");
    }
    page += "\n## Fusions\n\n[Options](models.md#fusion) know them by these names.\n\n| Name | Does, or recognises |\n|---|---|\n";
    page + &Fusion::ALL.map(|(_, name, meaning)| format!("| `{name}` | {meaning} |\n")).concat()
}

#[test]
fn is_current() {
    crate::pages::assert_current("onnx.md", &page());
}
