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
