//! The config file: its syntax, its sections and its options.

use serde_json::{Value, json};

use crate::config;

const FLAT: &str = include_str!("fixtures/flat.ini");
const BRACKETS: &str = include_str!("fixtures/brackets.ini");

fn flat_gears() -> Value {
    let gear = |frames: usize| json!({"audio": [1, frames, 40], "length": [1], "mask": [1, frames / 4]});
    json!({"gears": [gear(100), gear(400), gear(200)]})
}

#[test]
fn as_people_save_it() {
    let utf16: Vec<u8> = FLAT.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [Vec<u8>; 9] = [
        FLAT.into(),
        format!("\u{FEFF}{}", FLAT.replace('\n', "\r\n")).into(),
        FLAT.replace('\n', "\n\t# why\n; because\n").into(),
        FLAT.replace('=', "\t= ").into(),
        FLAT.replace('"', "'").into(),
        FLAT.replace("=\"", "＝“").replace('"', "”").into(),
        FLAT.replace("acl_build_options", " ACL_Build_Options ").replace("ge.dynamicDims", "GE.DYNAMICDIMS").into(),
        [b"# \xB6\xAF\xCC\xAC\n", &FLAT.as_bytes()[FLAT.find('[').unwrap()..]].concat(),
        [b"\xFF\xFE", utf16.as_slice()].concat(),
    ];
    for file in files {
        config(file).gives(flat_gears());
    }
    let commented: [Vec<u8>; 4] = [
        FLAT.replace('\n', " # why\n\t").into(),
        FLAT.replace("\"\n", "\" ; why\n").into(),
        FLAT.replace('"', "").replace('\n', "#why\n").into(),
        [b"[acl_init_options] # caf\xE9\nlog=info # \xB6\xAF\x5C\n; \x93\n", FLAT.as_bytes()].concat(),
    ];
    for file in commented {
        assert_eq!(config(file).is_quirk("a comment after a value"), flat_gears());
    }
    let full_width = FLAT.replace(';', "；").replace(':', "：").replace(',', "，");
    assert_eq!(config(full_width).is_quirk("`：`, which is not ASCII"), flat_gears());
}

#[test]
fn other_sections_are_skipped() {
    let gear = |batch: usize| json!({"left": [batch, 96, 96, 3], "right": [batch, 48, 48, 1]});
    let outcome = config(format!("{BRACKETS}a syntax of its own\n")).run(&["--strict"]);
    outcome.says("note: `[gpu_context]` is not one of Ascend's sections, and is skipped");
    assert_eq!(outcome.json(), json!({"gears": [gear(1), gear(2), gear(6)]}));
    config("[ascend_contxt]\ninput_shape=x:[1]").run(&[]).says("did you mean `[ascend_context]`?");
}

#[test]
fn the_higher_section_wins_in_either_order() {
    let rising = [
        "acl_build_options",
        "acl_option_cfg_param",
        "ascend_context",
        "ge_session_options",
        "ge_graph_options",
        "aoe_tuning_options",
    ];
    for pair in rising.windows(2) {
        let (low, high) = (format!("[{}]\ninput_shape=x:1\n", pair[0]), format!("[{}]\nge.inputShape=x:2\n", pair[1]));
        for file in [format!("{low}{high}"), format!("{high}{low}")] {
            let outcome = config(file).run(&[]);
            outcome.says(&format!("note: `input_shape` is overridden by `ge.inputShape` in `[{}]`", pair[1]));
            assert_eq!(outcome.json(), json!({"gears": [{"x": [2]}]}));
        }
    }
}

#[test]
fn flags_win_key_by_key() {
    let outcome = config(FLAT).and("--input_shape=x:-1,-1").run(&[]);
    outcome.says("is overridden by `--input_shape`");
    assert_eq!(outcome.json(), json!({"gears": [{"x": [100, 25]}, {"x": [400, 100]}, {"x": [200, 50]}]}));
}

#[test]
fn the_last_duplicate_wins() {
    let outcome = config("[acl_build_options]\ninput_shape=x:1\ninput_shape=x:2").run(&[]);
    outcome.says("warning: `input_shape` is set again later, and the last value wins\n --> config.ini:2:1");
    assert_eq!(outcome.json(), json!({"gears": [{"x": [2]}]}));
}

#[test]
fn nameless_inputs() {
    config("[acl_option_cfg_param]\ninput_shape_vector=[-1,3];[5]\ndynamic_batch_size=2,1")
        .gives(json!({"gears": [{"0": [2, 3], "1": [5]}, {"0": [1, 3], "1": [5]}]}));
}

#[test]
fn no_option_is_dropped_in_silence() {
    let options = "singleop=op.json\nge.bufferOptimize=off\nge.aicoreNun=2\n";
    let outcome = config(format!("{FLAT}{options}")).run(&["--strict"]);
    outcome.says("warning: Gearsmith cannot build with `singleop`");
    outcome.says("note: `ge.bufferOptimize` has no effect here");
    outcome.says("warning: unknown option `ge.aicoreNun`").says("did you mean `ge.aicoreNum`?");
    assert_eq!(outcome.json(), flat_gears());
}

#[test]
fn faults() {
    let lines = [
        ("[ascend_context", "this line starts with `[`, but is not a section's header"),
        ("800,200", "this line is not `key=value`"),
        ("log=\"info", "this quote is never closed"),
        ("aoe_mode=\"1\",\"2\"", "text follows the closing quote"),
        ("ge.aicoreNum=many", "`many` is not a value of `ge.aicoreNum`"),
    ];
    for (line, message) in lines {
        config(format!("{FLAT}{line}")).fails(&format!("{message}\n --> config.ini:9:"));
    }
    config("").fails("no `input_shape` is given");
    config(vec![b'#'; 5 << 20]).fails("`config.ini` is larger than the limit of 4 MiB");
}

#[test]
fn other_encodings_are_refused_outside_comments() {
    let cases: [(&[u8], &str); 4] = [
        (b"[ascend_context]\ninput_shape=caf\xE9:[1]", "2:16"),
        (b"[ascend_context]\ninput_shape=\"a#\xCD\xBC\xCF\xF1:[1]\"", "2:17"),
        (b"[ascend_context]\ninput_shape\xA3\xBDx:[1]", "2:12"),
        (b"[\xB6\xAF]\n", "1:2"),
    ];
    for (file, place) in cases {
        let outcome = config(file).run(&[]);
        outcome.says("help: save the file as plain text in UTF-8");
        outcome.is_error(&format!("this is not UTF-8\n --> config.ini:{place}\n"));
        assert_eq!(outcome.stderr.matches("error").count(), 1, "{}", outcome.stderr);
    }
    let unmarked: Vec<u8> = FLAT.encode_utf16().flat_map(u16::to_le_bytes).collect();
    config(unmarked).fails("`config.ini` is not text: line 1 holds a zero byte");
}

#[test]
fn what_only_strict_reading_refuses() {
    config(FLAT.replace("ND", "NHWC")).is_quirk("`ge.dynamicDims` in a config whose format is NHWC");
    config(FLAT.replace("input_format", "#")).is_quirk("`ge.dynamicDims` in a config whose format is NCHW");
    config("[ge_graph_options]\nge.inputShape=x:-1\nge.dynamicBatchSize=1,2")
        .is_quirk("`dynamic_batch_size` in `[ge_graph_options]`");
    config("input_shape=x:1").is_quirk("a key outside any section");
}

#[test]
fn what_mindspore_lites_manual_shows_is_right() {
    let gear = |a: usize| json!({"x1": [a, 3, 224, 224], "x2": [a, 3, 1024, 1024]});
    for section in ["acl_option_cfg_param", "aoe_tuning_options"] {
        let keys = "input_shape=x1:-1,3,224,224;x2:-1,3,1024,1024\ndynamic_dims=1,1;2,2;3,3;4,4";
        config(format!("[{section}]\n{keys}")).gives(json!({"gears": [gear(1), gear(2), gear(3), gear(4)]}));
    }
}
