use super::*;
use crate::source::Place;

/// The options, and what was said about them on one line.
fn set(settings: &[(&str, &str)]) -> (Options, String) {
    let text = |value: &str| Text { value: value.into(), place: Place::Nowhere };
    let (mut options, mut diagnostics) = (Options::default(), Diagnostics::default());
    for (key, value) in settings {
        options.set(&text(key), &text(value), &mut diagnostics);
    }
    (options, diagnostics.to_string().split_whitespace().collect::<Vec<_>>().join(" "))
}

#[test]
fn defaults() {
    let options = Options::default();
    assert!(!options.deterministic() && !options.generalized() && options.reuse_memory());
    assert!(options.load_priority().is_empty());
    assert_eq!((options.cores(), options.on_miss()), (None, None));
    assert_eq!((options.max_kernels(), options.gear_limit()), (limits::KERNELS, 100));
}

#[test]
fn aliases_reach_the_getters_and_the_last_value_wins() {
    let (options, said) = set(&[
        ("ge.deterministic", "1"),
        ("cores", "2"),
        ("GE.AICORENUM", "８"),
        ("on-miss", "error"),
        ("ge.compileHybridMode", "1"),
        ("ge.shape_generalized_build_mode", "Shape_Generalized"),
        ("max_kernels", "9000"),
        ("load_priority", "mine， theirs"),
        ("ge.exec.disableReuseMemory", "true"),
        ("ge.socVersion", "Ascend950PR"),
    ]);
    assert_eq!(said, "");
    assert!(options.deterministic() && options.generalized() && !options.reuse_memory());
    assert_eq!(options.load_priority(), ["mine", "theirs"]);
    assert_eq!((options.cores(), options.on_miss()), (Some(8), Some(OnMiss::Fallback)));
    assert_eq!((options.max_kernels(), options.gear_limit()), (9000, 256));
}

#[test]
fn valid_values_are_taken_in_silence() {
    let settings = [
        ("plugin_custom_ops", "All, ffn"),
        ("encryption", "false"),
        ("is_input_adjust_hw_layout", "false,false"),
        ("precision_mode_v2", "mixed_float16"),
        ("aoe_mode", "subgraph tuning、operator tuning"),
        ("output_type", "head/out:0:FP16;tail:1:UINT8"),
        ("custom_fusion_pattern", "Gelu:a,b:enable;FFN::disable"),
        ("op_attrs", "FlashAttention:input_layout:BSH;FlashAttention:seq_threshold:1024"),
        ("split_node_name", "[[],[a]],[[a],[b,c]]"),
        ("ge.exec.static_model_ops_lower_limit", "-1"),
    ];
    for (key, value) in settings {
        assert_eq!(set(&[(key, value)]).1, "");
    }
}

#[test]
fn messages() {
    let cases = [
        ("precison_mode", "x", "warning: unknown option `precison_mode` is ignored", "did you mean `precision_mode`?"),
        ("ge.engineType", "AiCore", "note: `ge.engineType` has no effect here", "cores of an NPU"),
        ("encryption", "true", "error: Gearsmith cannot build with `encryption`", "not be encrypted"),
        ("ge.inputShape", "x:1", "error: `ge.inputShape` describes shapes", "as `input_shape`"),
        ("cores", "0", "error: `0` is not a value of `cores`", "at least 1"),
        ("cores", "99999999999999999999", "error: `99999999999999999999` is not a value", "a whole number"),
        ("on_miss", "", "error: a value of `on_miss` is missing", "`fallback` = `1`"),
        ("plugin_custom_ops", "FFN,GeGlu2", "error: `GeGlu2` is not a value", "did you mean `GeGluV2`?"),
        ("output_type", "FP64", "error: `FP64` is not a value", "`UINT8`"),
        ("split_node_name", "[[a],[]]", "error: `[[a],[]]` is not a value", "at least one output"),
        ("ge.exec.static_model_ops_lower_limit", "-2", "error: `-2` is not a value", "at least -1"),
    ];
    for (key, value, start, help) in cases {
        let (_, said) = set(&[(key, value)]);
        assert!(said.starts_with(start) && said.contains(help), "{said}");
    }
}

#[test]
fn every_name_finds_its_own_entry() {
    for entry in entries() {
        for name in entry.names {
            assert!(Options::is_known(name));
            assert_eq!(find(name).map(Entry::key), Some(entry.key()));
        }
    }
}
