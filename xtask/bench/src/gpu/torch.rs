//! Has PyTorch time the cases. Its scripts are embedded, so that this program needs no checkout.

use std::fs;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};

use super::Times;
use crate::cases::Case;
use crate::peer::python;

const SCRIPTS: [(&str, &str); 3] = [
    ("on_gpu.py", include_str!("../../../peers/on_gpu.py")),
    ("formulas.py", include_str!("../../../peers/formulas.py")),
    ("attributes.py", include_str!("../../../peers/attributes.py")),
];

/// Fills in the peers' times, and returns the version.
pub fn time(id: u16, turns: u16, cases: &[Case], times: &mut [Times]) -> Result<String> {
    let folder = tempfile::tempdir()?;
    SCRIPTS.iter().try_for_each(|(name, text)| fs::write(folder.path().join(name), text))?;
    let describe = |(case, times): (&Case, &Times)| {
        let inputs: Map<_, _> =
            case.entry.inputs().zip(&case.shapes).map(|(name, shape)| (name.into(), json!(shape))).collect();
        json!({ "operator": case.entry.name(), "inputs": inputs, "sets": times.sets })
    };
    let request =
        json!({ "device": id, "turns": turns, "cases": Vec::from_iter(cases.iter().zip(&*times).map(describe)) });
    let mut command = Command::new(python());
    command.arg(folder.path().join(SCRIPTS[0].0)).arg(request.to_string()).stderr(Stdio::inherit());
    let output = command.output().with_context(|| format!("cannot start {}", python().display()))?;
    ensure!(output.status.success(), "its script failed");

    let answer: Value = serde_json::from_str(String::from_utf8(output.stdout)?.lines().last().unwrap_or_default())?;
    for (index, times) in times.iter_mut().enumerate() {
        times.peers = serde_json::from_value(answer["times"][index].clone())?;
    }
    Ok(answer["version"].as_str().unwrap_or_default().into())
}
