//! What is refused at build time.

use std::fs;

use gearsmith_test_onnx::Model;

use crate::{DECODER, ENCODER, Folder, UNET, assert_has};

#[test]
fn one_report_has_every_unsupported_node_and_every_ill_formed_gear() {
    let model = "input x f32 n 6; input size i64 2
        a = Adam x; b = Adam a; c = Squeeze x; d = Unsqueeze x size; e = acme::Thing x; f = Relu x gain=2; g = Reshape x [-1,4]
        output b f32; output c f32; output d f32; output e f32; output f f32; output g f32";
    let report = Folder::new(model).error("gears = { n = [1, 2, 3] }");
    assert_has(
        &report,
        &[
            "nodes `a_node`, `b_node` (Adam): this operator is not supported",
            "node `c_node` (Squeeze): it names no axes, so its rank depends on which dims of [n, 6] are 1",
            "node `d_node` (Unsqueeze): its input `size` must be a constant",
            "node `e_node` (Thing): this operator of `acme` is not supported; `op_name_map`",
            "node `f_node` (Relu): its attribute `gain` is not supported",
            "gear 1 (n=1), node `g_node` (Reshape): `x` has shape [1, 6], which cannot be reshaped to [1, 4]",
            "gear 3 (n=3)",
        ],
    );
    assert!(!report.contains("gear 2"), "{report}");
}

#[test]
fn no_attribute_or_input_is_passed_over() {
    for (nodes, cause) in [
        ("y = LeakyRelu x alpha=2", "its attribute `alpha` must be of type FLOAT"),
        ("y = Softmax x axis=1.0", "its attribute `axis` must be of type INT"),
        ("y = ReduceMax x axes=1", "its attribute `axes` must be of type INTS"),
        ("i = Cast x to=7; y = ReduceL2 i gain=2", "its attribute `gain` is not supported"),
        ("opset 9; y = Clip x 0.0 1.0", "its input 1 is not supported in opset 9"),
        ("y = Einsum x x equation=abc", "its input 1 is not supported"),
        (
            "weight t 8 4; y = com.microsoft::RotaryEmbedding x [0] t t rotary_embedding_dim=4",
            "`rotary_embedding_dim` is 4, so its tables must have half as many columns",
        ),
        ("y = com.microsoft::DynamicQuantizeLSTM x x x _ _ _ _ _ 1.0 0 1.0 0", "where only rank 1 to 3 is supported"),
    ] {
        assert_has(&Folder::new(&format!("input x f32 1 2 8; {nodes}; output y f32")).error(""), &[cause]);
    }
}

#[test]
fn shapes_are_folded_as_floats_would_give_them_or_not_at_all() {
    let resized = Folder::new("input x f32 10 9; y = Resize x _ [0.7,0.33333334]; output y f32");
    assert_has(&resized.explain(""), &["y: f32[7, 3]"]);

    let thirds = "input x f32 n; dims = Shape x; real = Cast dims to=1; third = Div real 41.0; whole = Mul third 41.0
        size = Cast whole to=7; y = Reshape x size; output y f32";
    assert_has(&Folder::new(thirds).explain(""), &["  size("]);
}

#[test]
fn a_shape_whose_dims_are_too_long_to_multiply_out_is_refused() {
    let inputs: String = (0..60).map(|part| format!("input x{part} f32 n{part}\n")).collect();
    let parts: String = (0..60).map(|part| format!(" x{part}")).collect();
    let nodes = format!("all = Concat{parts} axis=0; column = Unsqueeze all [1]; y = Add column all; output y f32");
    assert_has(
        &Folder::new(&(inputs + &nodes)).error(""),
        &["node `y_node` (Add): its shape is too long an expression"],
    );
}

#[test]
fn inputs_must_fit_the_model() {
    let folder = Folder::new(UNET);
    for (keys, message) in [
        ("input_shape = 'imgae:1,3,8,8'", "did you mean `image`?"),
        ("input_shape = 'image:3,8,8'", "`image` has shape [batch, 3, height, width], but is given 3 dims"),
        ("input_shape = 'image:1,4,8,8'", "node `first_node` (Conv): `image` has 4 channels"),
        (
            "input_shape = 'image:1,3,8,8'\ninput_format = 'NHWC'",
            "`input_format` is NHWC, but the model takes `image` as NCHW",
        ),
        ("input_format = 'NHCW'", "`NHCW` is not a value of `input_format`"),
        ("gears = [{}, { batch = [1] }]", "this gear binds `batch`, but the first binds nothing"),
        ("gears = { heigth = [8] }", "did you mean `height`?"),
        (
            "gears = { batch = [1], height = [7], width = [8] }",
            "gear 1 (batch=1, height=7, width=8), node `joined_node` (Concat)",
        ),
        ("out_nodes = 'skip_node:1'", "the model has no node or tensor `skip_node:1`"),
        ("output_type = 'skip_node:0:FP16'", "`skip` is no output"),
    ] {
        assert_has(&folder.error(keys), &[message]);
    }
    assert_has(&Folder::new("input x string 2; y = Identity x; output y string").error(""), &["input `x` is string"]);
    let wide = Folder::new("input x f32 1 4; y = LRN x size=16777215; output y f32").error("");
    assert_has(&wide, &["its `size` is 16777215, over the limit of 4096"]);
    let convolved = Folder::new("input x f64 1 1 3 3; y = Conv x x; output y f64").error("");
    assert_has(&convolved, &["node `y_node` (Conv): it does not support f64"]);
}

#[test]
fn external_data_must_lie_in_the_models_folder() {
    let (folder, mut model) = (Folder::new(""), Model::parse("input x f32 2; weight w 2; y = Add x w; output y f32"));
    let (inner, outside) = (folder.0.path().join("inner"), folder.0.path().join("secret"));
    fs::create_dir(&inner).unwrap();
    folder
        .write("secret", [0; 8])
        .write("inner/data", [0; 8])
        .write("inner/short", [0; 4])
        .write("inner/spec.toml", "model.m.onnx = 'm.onnx'");
    let mut check = |location: &str| {
        model.external = Some(location.into());
        folder.write("inner/m.onnx", model.encode());
        gearsmith_codegen::Builder::new(inner.join("spec.toml"))
            .check()
            .err()
            .map(|errors| errors.to_string())
            .unwrap_or_default()
    };
    assert_eq!(check("./data"), "");
    assert_has(&check("short"), &["`w` has 4 bytes, but f32[2] takes 8"]);
    assert_has(&check("missing"), &["cannot read `missing`"]);
    assert_has(&check("../secret"), &["`../secret` lies outside the model's folder"]);
    assert_has(&check(outside.to_str().unwrap()), &["lies outside the model's folder"]);
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&outside, inner.join("link")).unwrap();
        assert_has(&check("link"), &["`link` lies outside the model's folder"]);
    }
}

#[test]
fn a_damaged_model_never_causes_a_panic() {
    let (folder, mut random, mut refused) = (Folder::new(""), fastrand::Rng::with_seed(11), 0);
    let whole = Model::parse(ENCODER).encode();
    assert_has(
        &folder.write("m.onnx", &whole[..whole.len() / 2]).error(""),
        &["it is not an ONNX model, or it is truncated"],
    );

    // One word takes the place of another, so that most files still parse and reach the operators.
    let rounds = std::env::var("GEARSMITH_TEST_ROUNDS").map_or(45, |rounds| rounds.parse().unwrap());
    for text in [ENCODER, DECODER, UNET].into_iter().cycle().take(rounds) {
        let mut nodes: Vec<Vec<&str>> = text
            .lines()
            .skip(1)
            .flat_map(|line| line.split(';'))
            .map(|node| node.split_whitespace().collect())
            .collect();
        let [from, to] = [(); 2].map(|()| {
            random
                .choice((0..nodes.len()).filter(|&node| nodes[node].get(1) == Some(&"=")).collect::<Vec<_>>())
                .unwrap()
        });
        let place = random.usize(2..nodes[from].len().min(nodes[to].len()));
        nodes[to][place] = nodes[from][place];
        folder.write(
            "m.onnx",
            Model::parse(&nodes.iter().map(|words| words.join(" ")).collect::<Vec<_>>().join("\n")).encode(),
        );
        refused += usize::from(folder.builder("").check().is_err());
    }
    assert!((rounds / 4..rounds).contains(&refused), "{refused}");
}

#[test]
fn a_constant_that_doubles_is_not_folded_without_end() {
    let nodes: String = (0..70).map(|at| format!("c{} = Concat c{at} c{at} axis=0\n", at + 1)).collect();
    let model = format!("input x f32 1; weight c0 8\n{nodes}y = Add x c70; output y f32");
    assert_has(&Folder::new(&model).error(""), &["(Concat): its result has shape", "more than memory can hold"]);
}

#[test]
fn dims_are_not_multiplied_out_without_end() {
    let inputs: String = (0..20).map(|at| format!("input x{at} f32 n{at}\n")).collect();
    let parts: String = (0..20).map(|at| format!(" x{at}")).collect();
    let sum = format!("{inputs}all = Concat{parts} axis=0; length = Shape all");
    for (nodes, cause) in [
        ("dims = Tile length [8]", "too long an expression"),
        ("some = Tile length [7]; dims = Concat some [-1] axis=0", "too long an expression"),
    ] {
        assert_has(&Folder::new(&format!("{sum}; {nodes}; y = Reshape x0 dims; output y f32")).error(""), &[cause]);
    }
    let product =
        format!("{sum}; many = Tile length [1000]; dims = ReduceProd many; y = Reshape x0 dims; output y f32");
    assert_has(&Folder::new(&product).explain(""), &["  size("]);
}

#[test]
fn an_input_that_nothing_reads_must_fit_in_memory_too() {
    let folder = Folder::new("input x f32 4; input idle f32 n 4294967296; y = Relu x; output y f32");
    assert_has(&folder.error("gears.n = 4294967296"), &["`idle` has shape [4294967296, 4294967296], more than memory"]);
}

#[test]
fn a_gear_that_does_not_fit_is_told_in_the_models_layout() {
    let folder = Folder::new(
        "input x f32 1 16 h 6; weight w 16 16 1 1; a = Conv x w; b = Conv a w strides=[2,1]; c = Concat a b axis=1
         y = Conv c v; weight v 16 32 1 1; output y f32",
    );
    assert_has(
        &folder.error("gears.h = [4]"),
        &["`a` [1, 16, 4, 6] and `b` [1, 16, 2, 6] cannot be joined along dim 1"],
    );
}

/// The model is the one node of the graph `g`.
fn as_a_node(keys: &str, inputs: &str, names: &str) -> String {
    format!(
        "{keys}\n[graph.g]\n{inputs}\nnodes = [{{ kind = 'm', inputs = [{names}], outputs = ['y'] }}]\noutputs = ['y']"
    )
}

#[test]
fn a_model_that_is_a_node_keeps_what_it_needs_of_its_shapes() {
    let pool = "input x f32 1 2 4 4; y = GlobalAveragePool x; output y f32";
    for (model, keys, inputs, cause) in [
        (pool, "", "inputs.x = [1, 2, 8, 8]", "`x` has a dim of 8, where the entry that reads it takes 4"),
        (pool, "", "inputs.x = [1, 2, 'h', 4]\ngears.h = [4, 5]", "gear 2 (h=5)"),
        ("input x f32 n 6; y = Softmax x; output y f32", "", "inputs.x = [2, 4, 6]", "`x` has rank 3"),
        ("input x f32 n; y = Slice x [0] [8]; output y f32", "bounds.n = '1~8'", "inputs.x = [12]", "takes 8"),
        ("input x f32 n; y,z = Split x [2,3]; output y f32", "", "inputs.x = [9]", "its parts come to 5"),
    ] {
        assert_has(&Folder::new(model).error(&as_a_node(keys, inputs, "'x'")), &[cause]);
    }
    let two = Folder::new("input x f32 n; input z f32 n; s = Shape z; y = Expand x s; output y f32");
    assert_has(&two.error(&as_a_node("", "inputs = { x = [1], z = [5] }", "'x', 'z'")), &["`z` has a dim of 5"]);

    // What the build can prove takes no step, and the rest is left to each plan.
    let explain = |keys, inputs| Folder::new(pool).builder(&as_a_node(keys, inputs, "'x'")).explain(Some("g")).unwrap();
    assert!(!explain("inputs.x = [1, 2, 'h', 'w']", "inputs.x = [1, 2, 'side', 8]").contains("require"));
    assert_has(&explain("", "inputs.x = 'any'"), &["require"]);
}
