//! What is fused, and the effect of each option, as `explain` shows it.

use std::fs;

use crate::{DECODER, ENCODER, Folder, ROTARY, UNET, assert_has};

const FUSED: &str =
    "gather add matmul &matmul &matmul cast_sub_mul flash_attention matmul add_layer_norm matmul +gelu matmul";

#[test]
fn written_out_operators_are_recognised() {
    assert_eq!(Folder::new(ENCODER).kinds(""), FUSED);
    assert_eq!(
        Folder::new(DECODER).kinds(""),
        "rms_norm matmul concat concat add less_equal cast_select flash_attention matmul +swiglu matmul +add"
    );
    assert_eq!(
        Folder::new(UNET).kinds(""),
        "conv2d +relu conv2d group_norm_silu cast_add_max_min gather cast_add_max_min gather concat conv2d +gelu"
    );
}

#[test]
fn a_rotary_embedding_is_one_kernel_after_the_products_of_its_input() {
    let folder = Folder::new(ROTARY);
    assert_eq!(folder.kinds(""), "matmul &matmul &matmul mul_add mul mul_sub concat neg concat concat");
    assert!(folder.kinds("custom_fusion_pattern = 'RotaryEmbedding:disable'").contains("neg concat mul_add"));
}

/// A weights file that was written without the fusion has the table so.
#[test]
fn a_rotary_embedding_reads_a_constant_table_as_the_model_has_it() {
    let folder = Folder::new(&ROTARY.replace("input cos f32 batch 1 tokens 8", "weight cos 8"));
    assert!(folder.kinds("").starts_with("matmul &matmul &matmul mul_add "));
    assert_has(&folder.explain(""), &["weight cos: f32[8], row-major"]);
}

#[test]
fn a_product_stays_behind_what_its_epilogue_reads() {
    let products = "input x f32 4 8; weight v 8 8; weight w 8 8; a = MatMul x v; b = MatMul x w; s = MatMul a w";
    let kinds = |rest: &str| Folder::new(&format!("{products}; {rest}; output y f32")).kinds("");
    assert_eq!(kinds("r = Relu b; y = Concat s r axis=0"), "matmul &matmul +relu matmul concat");
    assert_eq!(kinds("y = Mul a b"), "matmul &matmul +mul");
    assert_eq!(kinds("y = Mul s b"), "matmul matmul matmul +mul");
}

#[test]
fn a_constant_that_is_nearly_that_of_gelu_is_left_alone() {
    assert!(!Folder::new(&ENCODER.replace("1.4142135", "1.4143")).kinds("").contains("gelu"));
}

#[test]
fn plugin_custom_ops_lists_the_fusions() {
    let folder = Folder::new(ENCODER);
    let has = |list: &str| {
        let kinds = folder.kinds(&format!("plugin_custom_ops = '{list}'"));
        ["flash_attention", "layer_norm", "add_layer_norm", "+gelu"].map(|kind| kinds.contains(kind))
    };
    assert_eq!(
        ["None", "All", "FFN", "LayerNormV3,AddLayerNorm"].map(has),
        [[false; 4], [true, true, false, false], [false, false, false, true], [false, true, true, false]]
    );
    assert!(!Folder::new(UNET).kinds("plugin_custom_ops = 'None'").contains("group_norm_silu add_div"));
    let decoder = Folder::new(DECODER);
    assert!(!decoder.kinds("plugin_custom_ops = 'FFN,BatchMatmulToMatmul'").contains("swiglu"));
    assert!(decoder.kinds("plugin_custom_ops = 'FFN,GeGluV2'").contains("matmul swiglu"));
}

#[test]
fn a_pattern_turns_a_fusion_off_for_some_nodes_or_on_for_them_alone() {
    let folder = Folder::new(ENCODER);
    let fuses =
        |pattern: &str| folder.kinds(&format!("custom_fusion_pattern = 'FlashAttention:{pattern}'")).contains("flash");
    assert_eq!(
        ["weights_node:disable", "up_node:disable", "scores_node:enable", "up_node:enable"].map(fuses),
        [false, true, true, false]
    );
    assert_has(&folder.error("custom_fusion_pattern = 'Gelu:nowhere:disable'"), &["the model has no node `nowhere`"]);
}

#[test]
fn a_switch_file_has_lines_or_json() {
    let (folder, key) = (Folder::new(UNET), "fusion_switch_file = 'switches'");
    let kinds = folder.write("switches", "# No folding.\r\nFoldBatchNorm : off\r\nFoldBias:off\r\n").kinds(key);
    assert!(kinds.starts_with("conv2d +mul_add_relu conv2d"), "{kinds}");
    let kinds = folder.write("switches", r#"{"Switch": {"GraphFusion": {"ALL": "off", "Gelu": "on"}}}"#).kinds(key);
    assert!(kinds.starts_with("conv2d mul add relu conv2d") && kinds.ends_with("conv2d gelu"), "{kinds}");
    assert_has(&folder.write("switches", "Gelo:off").warnings(key), &["no such pass", "did you mean `Gelu`?"]);
    assert_has(&folder.write("switches", "Gelu:no\nSilu").error(key), &["`Gelu` cannot be `no`", "switches:2:1"]);
    assert_has(&folder.write("switches", "{\n\"Switch\": [,]}").error(key), &["not valid JSON", "switches:2:"]);
}

#[test]
fn op_attrs_shape_the_attention() {
    let (folder, gears) = (Folder::new(ENCODER), "gears = { tokens = [16, 64] }\nop_attrs = 'FlashAttention:");
    let attention = |attribute: &str| {
        folder
            .explain(&format!("{gears}{attribute}'"))
            .lines()
            .find(|line| line.contains("flash_attention("))
            .map(String::from)
    };
    assert_has(&folder.warnings(&format!("{gears}seq_treshold:64'")), &["seq_treshold:64` is unknown, and is ignored"]);
    assert_eq!([64, 65].map(|least| attention(&format!("seq_threshold:{least}")).is_some()), [true, false]);
    for (layout, shape) in
        [("BNSD", "[batch, 4, tokens, 8]"), ("BNSD_BSND", "[batch, tokens, 4, 8]"), ("BSH", "[batch, tokens, 32]")]
    {
        assert_has(&attention(&format!("input_layout:{layout}")).unwrap(), &[shape]);
    }
    assert_eq!(
        [0, 1].map(|mode| attention(&format!("inner_precise:{mode}")).unwrap().contains("high_performance")),
        [false, true]
    );
}

#[test]
fn images_stay_in_nhwc_unless_told_not_to() {
    let explained = ["", "prefer_nhwc = false"].map(|keys| Folder::new(UNET).explain(keys));
    assert_eq!(explained.each_ref().map(|text| text.contains("f32[batch, height, width, 8]")), [true, false]);
    // The ends, and the group norm.
    assert_eq!(explained.map(|text| text.matches("transpose(").count()), [4, 0]);
}

#[test]
fn the_looser_math_goes_by_type_and_by_node() {
    let folder = Folder::new(ENCODER);
    let loose = |keys: &str| {
        let explained = folder.explain(keys);
        ["gelu(", "flash_attention("]
            .map(|kind| explained.lines().any(|line| line.contains(kind) && line.ends_with("high_performance")))
    };
    assert_eq!(loose("op_select_impl_mode = 'high_performance'"), [true; 2]);
    assert_eq!(loose("op_select_impl_mode = 'high_performance'\noptypelist_for_implmode = 'SoftmaxV2'"), [false, true]);
    folder.write(
        "modes.ini",
        "[ByOpType]\nGelu=high_performance\nSoftmax=high_performance\n[ByNodeName]\nerf_node=high_precision\n",
    );
    assert_eq!(loose("op_precision_mode = 'modes.ini'"), [false, true]);
}

#[test]
fn precision_modes_and_their_lists_set_how_tensors_are_stored() {
    let folder = Folder::new(ENCODER);
    let narrow = |mode: &str, lists: &str| {
        let explained = folder
            .write("lists.json", lists)
            .explain(&format!("precision_mode = '{mode}'\nmodify_mixlist = 'lists.json'"));
        ["weight wq", "weight words", "-> q1", "-> normed", "weight gamma", "-> bias"]
            .map(|name| explained.split(&format!("{name}: ")).nth(1).unwrap().lines().next().unwrap())
            .map(|rest| u8::from(rest.starts_with("f16") || rest.contains("(f16 on a GPU)")))
    };
    assert_eq!(narrow("enforce_origin", "{}"), [0; 6]);
    assert_eq!(narrow("enforce_fp16", "{}"), [1, 1, 1, 1, 0, 0]);
    assert_eq!(narrow("enforce_fp16", r#"{"black-list": {"to-add": ["MatMulV2"]}}"#), [0, 1, 0, 1, 0, 0]);
    assert_eq!(narrow("preferred_optimal", "{}"), [1, 0, 0, 0, 0, 0]);
    assert_eq!(
        narrow("preferred_optimal", r#"{"white-list": {"to-add": ["LayerNorm"], "to-remove": ["MatMul"]}}"#),
        [0, 0, 0, 1, 0, 0]
    );
}

#[test]
fn memory_options_change_the_plan() {
    let folder = Folder::new(ENCODER);
    let bytes = |keys: &str| {
        let explained = folder
            .write("debug.cfg", "op_debug_config=ccec_g,oom")
            .explain(&format!("input_shape = 'ids:1,16'\n{keys}"));
        explained.split("memory plan: ").nth(1).unwrap().split(' ').next().unwrap().parse::<usize>().unwrap()
    };
    let [shared, guarded, by_file, apart] =
        ["", "op_debug_level = 1", "op_debug_config = 'debug.cfg'", "disable_reuse_memory = true"].map(bytes);
    assert!(shared < guarded && guarded == by_file && guarded < apart, "{shared} {guarded} {by_file} {apart}");
}

#[test]
fn a_slip_in_an_options_file_is_not_passed_over_in_silence() {
    let folder = Folder::new("input x f32 4; y = Relu x; output y f32");
    for (option, text, message) in [
        ("modify_mixlist", r#"{"black-list": {"to-add": ["MatMul."]}}"#, "`MatMul.` is no type of node"),
        ("op_precision_mode", "Ｒelu=high_performance", "no type of node, since it has 'Ｒ'"),
        ("fusion_switch_file", "// Ours\n{\"Switch\": {}}", "this is not valid JSON"),
    ] {
        assert_has(&folder.write("file", text).error(&format!("{option} = 'file'")), &[message]);
    }
    let warnings = folder.write("file", "op_debug_config=ccec_g,oom.").warnings("op_debug_config = 'file'");
    assert_has(&warnings, &["`oom.` is unknown", "did you mean `oom`?"]);
}

#[test]
fn entries_share_their_weights() {
    let explained = Folder::new(ENCODER).explain("provider = 'ge'\n[model.other]\nonnx = 'm.onnx'");
    let lines: Vec<&str> = explained.lines().filter(|line| line.contains("weight wq")).collect();
    assert_eq!(lines, [lines[0]; 2]);
}

#[test]
fn a_config_gives_gears_that_a_call_must_match() {
    let folder = Folder::new(ENCODER);
    let config = "[acl_build_options]\ninput_format=ND\ninput_shape=\"a:1,-1;b:1,-1\"\nge.dynamicDims=\"8,8;16,16\"\n";
    assert_has(
        &folder.write("config.ini", config).error("config = 'config.ini'"),
        &["the model has no input `a`", "config.ini:3"],
    );
    let explained =
        folder.write("config.ini", format!("{config}ge.dynamicNodeType=1")).explain("config = 'config.ini'");
    assert!(explained.contains("gear 2: tokens=16") && !explained.contains("fallback"), "{explained}");
    assert_has(&folder.explain("config = 'config.ini'\n'ge.compileHybridMode' = 1"), &["gear 1", "fallback"]);
    assert!(
        !folder
            .explain("config = 'config.ini'\n'ge.shape_generalized_build_mode' = 'shape_generalized'")
            .contains("gear")
    );
}

#[test]
fn the_passes_are_logged_and_dumped() {
    let folder = Folder::new(ENCODER);
    let [quiet, info, debug] =
        ["null", "info", "debug"].map(|level| folder.warnings(&format!("log = '{level}'\ndebug_dir = 'dump'")));
    assert!(
        quiet.is_empty()
            && info.contains("m: Gelu made 1 changes")
            && !info.contains("erf_node")
            && debug.contains("`erf_node`")
    );
    let read = |name: &str| fs::read_to_string(folder.0.path().join("dump").join(name)).unwrap();
    assert_eq!(["m_00_Import.txt", "m_05_Gelu.txt"].map(|name| read(name).contains(" erf(")), [true, false]);
}

#[test]
fn an_option_for_models_draws_a_warning_where_there_is_none() {
    let folder = Folder::new("");
    folder.write("op.toml", "options.output_type = 'FP16'\n[op.a]\nkind = 'relu'");
    let report = gearsmith_codegen::Builder::new(folder.0.path().join("op.toml")).check().unwrap();
    assert_has(&report.warnings().to_string(), &["`output_type` has no effect, since there is no model"]);
}

#[test]
fn a_mapped_reduction_that_drops_its_dim_is_not_taken_for_one_that_keeps_it() {
    let explain = |model: &str, keys: &str| {
        let folder = Folder::new(model);
        folder
            .write("map.txt", "Most:reduce_max\nAverage:reduce_mean")
            .explain(&format!("op_name_map = 'map.txt'\n{keys}"))
    };
    let folded = explain("input x f32 1; weight k 2 3; m = own::Most k keepdim=0; y = Add x m; output y f32", "");
    assert_has(&folded, &["reduce_max("]);

    let norm = "input x f32 4 4; q = Mul x x; m = own::Average q keepdim=0 dim=1; s = Add m 0.001; r = Sqrt s
        y = Div x r; output y f32";
    assert!(!explain(norm, "").contains("rms_norm"));
    assert_has(&explain(&norm.replace("keepdim=0", "keepdim=1"), ""), &["rms_norm"]);

    let last = explain("input x f32 1 4 4 3; y = own::Average x keepdim=0 dim=-1; output y f32", "last_token = 'y'");
    assert_has(&last, &["y: f32[1, 1, 4]"]);
}
