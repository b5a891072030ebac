//! What follows from the chip that `ge.socVersion` names.

use gearsmith_core::{AscendHardware, DType};

use super::report::Report;
use crate::diagnostics::Diagnostics;
use crate::ir::operator::AttributeKind;
use crate::ir::{Entry, Literal, Node, Setting};
use crate::options::is_of_family;
use crate::source::Place;

/// The start of a chip's name, its cores that do vector work, and the KiB of each one's local buffer.
const CHIPS: &[(&str, u32, u32)] = &[
    ("310", 2, 256),
    ("310P", 8, 256),
    ("910", 32, 256),
    ("910A", 32, 256),
    ("910B1", 48, 192),
    ("910B2", 48, 192),
    ("910B3", 40, 192),
    ("910B4", 40, 192),
];

/// The description of a chip; or the default one, with a warning if the chip is unknown.
pub(crate) fn hardware(chip: Option<&str>, diagnostics: &mut Diagnostics) -> AscendHardware {
    let Some(chip) = chip else { return AscendHardware::DEFAULT };
    if let Some(&(_, cores, kib)) = CHIPS.iter().find(|(family, ..)| is_of_family(chip, family)) {
        return AscendHardware { cores, local_bytes: kib << 10, ..AscendHardware::DEFAULT };
    }
    let known: Vec<&str> = CHIPS.iter().map(|(family, ..)| *family).collect();
    diagnostics
        .warning(&Place::Nowhere, format!("Gearsmith has no description of `{chip}`, and starts from the default one"))
        .help(format!("it knows the Ascend {}; give `--cores` and `--local-bytes` for another", known.join(", ")));
    AscendHardware::DEFAULT
}

/// Warns of what an entry has that its chip lacks.
pub(crate) fn check_chip(entry: &Entry, diagnostics: &mut Diagnostics) {
    if !entry.options.is_chip("310P") {
        return;
    }
    let mut report = Report::new(false, diagnostics);
    if entry.dtypes.contains(&DType::BF16) || entry.graph.values.iter().any(|value| value.ty.dtype == Some(DType::BF16))
    {
        report.quirk(&entry.name.place, "bf16 on a 310P");
    }
    let is_erf_gate = |node: &&Node| {
        let form = node.op.kernel().and_then(|kernel| kernel.setting(AttributeKind::Approximate));
        node.kind == "geglu" && form == Some(Setting::Fixed(Literal::Approximate { erf: true }))
    };
    for node in entry.graph.nodes.iter().filter(is_erf_gate) {
        report.quirk(&node.place, "the erf form of GeGLU on a 310P").help("use `approximate = \"tanh\"`");
    }
}
