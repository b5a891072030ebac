//! Gears as text to paste.

use gearsmith_codegen::bank::Subject;
use toml_writer::ToTomlKey;

use super::pad::Shape;

pub fn json(dims: &[String], gears: &[(Shape, String)]) -> serde_json::Value {
    let gear = |(shape, _): &(Shape, String)| dims.iter().cloned().zip(shape.iter().copied()).collect();
    serde_json::json!({ "gears": gears.iter().map(gear).collect::<Vec<serde_json::Value>>() })
}

/// For a spec, and in Ascend's two notations.
pub fn all(dims: &[String], gears: &[(Shape, String)], subject: Option<&Subject>) -> String {
    let mut text = "# In a spec\ngears = [\n".to_owned();
    for (shape, remark) in gears {
        let sizes: Vec<String> =
            dims.iter().zip(shape).map(|(dim, size)| format!("{} = {size}", dim.to_toml_key())).collect();
        text += &format!("    {{ {} }},  # {remark}\n", sizes.join(", "));
    }
    text += "]\n\n";

    // Ascend has a value for each dynamic dim of each input, in order.
    let column = |subject: &Subject, symbol: usize| dims.iter().position(|dim| *dim == subject.symbols[symbol]);
    let inputs: Option<Vec<Vec<usize>>> = subject.map_or(Some(vec![(0..dims.len()).collect()]), |subject| {
        let dynamic = subject.inputs.iter().filter(|symbols| !symbols.is_empty());
        dynamic.map(|symbols| symbols.iter().map(|&symbol| column(subject, symbol)).collect()).collect()
    });
    let Some(inputs) = inputs else {
        return text + "# Ascend's notations need every dynamic dim, and the log lacks some.";
    };
    let listed = |columns: &[usize], between: &str| {
        let sizes = |(shape, _): &(Shape, String)| {
            columns.iter().map(|&column| shape[column].to_string()).collect::<Vec<_>>().join(",")
        };
        gears.iter().map(sizes).collect::<Vec<_>>().join(between)
    };
    let (flat, names) = (inputs.concat(), |columns: &[usize]| {
        columns.iter().map(|&column| dims[column].escape_debug().to_string()).collect::<Vec<_>>().join(", ")
    });
    text += &format!(
        "# For atc, where the -1s of `input_shape` are {}\n--dynamic_dims=\"{}\"\n\n",
        names(&flat),
        listed(&flat, ";")
    );
    let groups: Vec<String> = inputs.iter().map(|columns| format!("[{}]", listed(columns, "],["))).collect();
    match (groups.iter().all(|group| *group == groups[0]), subject) {
        (true, None) => {
            text + &format!(
                "# Under [ascend_context], once for each dynamic input with `;` between\ndynamic_dims={}",
                groups[0]
            )
        }
        (true, Some(_)) => text + &format!("# Under [ascend_context]\ndynamic_dims={}", groups.join(";")),
        (false, _) => text + "# [ascend_context] needs the same sizes in all dynamic inputs.",
    }
}
