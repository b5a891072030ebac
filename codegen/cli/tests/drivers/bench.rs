//! `gearsmith bench`.

use serde_json::Value;

use crate::Folder;

const SPEC: &str = r#"
[graph."<script>up</script>"]
inputs = { a = ["m", 256] }
weights = { b = { shape = [256, 512] } }
gears = { m = [64] }
on_miss = "error"
nodes = [{ kind = "matmul", inputs = ["a", "b"], outputs = ["<h>"] }, { kind = "sum", inputs = ["<h>"], outputs = ["y"] }]
outputs = ["y"]

[op.open]
kind = "relu"
inputs = { x = ["n", 4] }
"#;

#[test]
fn the_figures_the_tables_and_the_page_agree() {
    let folder = Folder::new();
    let outcome = folder.write("demo.toml", SPEC).gearsmith("bench demo.toml --json --html pages/a.html --at n=3");
    let report: Value = serde_json::from_str(&outcome.succeeds().stdout).unwrap();
    let [open, up] = &report["gears"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!((&open["gear"], &open["shapes"], &up["gear"]), (&Value::Null, &"f32[3,4]".into(), &1.into()));
    let product = &up["nodes"][0];
    assert_eq!((&product["flops"], &product["weight_bytes"]), (&(2 * 64 * 256 * 512).into(), &(4 * 256 * 512).into()));
    assert_eq!(product["bytes"], 4 * (64 * 256 + 256 * 512 + 64 * 512));
    for figure in
        [&report["machine"]["peak_flops"], &up["fallback_seconds"], &up["code_bytes"], &product["share_of_peak"]]
    {
        assert!(figure.as_f64().unwrap() > 0.0, "{report}");
    }
    assert_eq!(up["pays"], up["gain"].as_f64().unwrap() >= 1.03);

    let page = folder.read("pages/a.html");
    for part in [
        "<h2>Roofline</h2>",
        "<circle class=",
        "<h3>Memory plan</h3>",
        "&lt;h&gt;: 128 KiB at byte 0",
        "&lt;script&gt;up",
    ] {
        assert!(page.contains(part), "{part} is not in {page}");
    }
    assert!(["<script", "http", "NaN", "null"].iter().all(|part| !page.contains(part)), "{page}");

    folder
        .gearsmith("bench demo.toml")
        .prints("Peak: ")
        .prints("node 0  matmul_blocked")
        .prints("open (fallback, f32), on f32[1,4]");
    folder.gearsmith("bench demo.toml --at k=2").fails("`--at` names `k`, which is no dim of the spec");
    folder.gearsmith("bench demo.toml --html demo.toml").fails("whose name does not end in `.html`");
    std::fs::hard_link(folder.path("demo.toml"), folder.path("spec.html")).unwrap();
    folder.spares("bench demo.toml --html spec.html", "demo.toml");
}

#[test]
fn integers_are_held_to_their_own_peak_even_where_all_dims_are_fixed() {
    let spec = "[op.layer]\nkind = 'matmul'\ninputs.a = [8, 256]\nweights.b.shape = [256, 64]\nquantize = 'int4'";
    let outcome = Folder::new().write("demo.toml", spec).gearsmith("bench demo.toml --json");
    let report: Value = serde_json::from_str(&outcome.succeeds().stdout).unwrap();
    let (node, number) = (&report["gears"][0]["nodes"][0], |value: &Value| value.as_f64().unwrap());
    // Half a byte for each weight, a scale for each 32, and a factor for each term.
    assert_eq!((&node["bits"], &node["weight_bytes"]), (&8.into(), &(256 * 64 / 2 + 8 * 64 * 4 + 256 * 4).into()));
    let share = number(&node["flops"]) / number(&node["seconds"]) / number(&report["machine"]["peak_int8_ops"]);
    assert!((share / number(&node["share_of_peak"]) - 1.0).abs() < 1e-6, "{report}");
}
