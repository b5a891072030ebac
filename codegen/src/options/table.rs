//! Every key that Gearsmith acts on: its names, values and fate. `docs/options.md` and the flags come from here.

use self::Fate::{ForModels, Honoured, Shapes};
use super::values::Values::{self, Any, AtLeast, Blocks, Items, Names, OneOf, SomeOf, Switch, Text};
use super::{Fusion, converters};

pub(crate) struct Entry {
    /// The key, then its aliases.
    pub names: &'static [&'static str],
    pub values: Values,
    pub fate: Fate,
    pub meaning: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    /// Part of the gear notation, which reads it.
    Shapes,
    Honoured,
    /// Honoured by a model. Where there is none, it draws a warning.
    ForModels,
    /// Means nothing away from Ascend's tools, and draws a note.
    NoEffect,
    /// An error, since ignoring it would change results; but its values are those that ask for nothing.
    Refused,
    /// Of MindSpore Lite's quantiser. It is mapped onto others, or a note says what is done instead.
    Mapped,
}

impl Entry {
    pub fn key(&self) -> &'static str {
        self.names[0]
    }
}

pub(crate) fn entries() -> impl Iterator<Item = &'static Entry> {
    TABLE.iter().chain(converters::TABLE)
}

pub(super) const fn entry(names: &'static [&'static str], values: Values, fate: Fate, meaning: &'static str) -> Entry {
    Entry { names, values, fate, meaning }
}

const FILE: Values = Text("a file");
const FOLDER: Values = Text("a folder");
const PRECISIONS: Values = OneOf(&[
    &["enforce_origin", "must_keep_origin_dtype", "origin"],
    &["enforce_fp32", "force_fp32"],
    &["preferred_fp32", "allow_fp32_to_fp16", "allow_fp32_to_bf16"],
    &["enforce_fp16", "force_fp16", "fp16"],
    &[
        "preferred_optimal",
        "allow_mix_precision",
        "allow_mix_precision_fp16",
        "mixed_float16",
        "cube_fp16in_fp32out",
        "cube_hif8",
        "mixed_hif8",
    ],
    &["enforce_bf16", "force_bf16", "allow_mix_precision_bf16", "mixed_bfloat16"],
]);
const FUSIONS: Values = SomeOf(&[
    &["All"],
    &["None"],
    &["FlashAttention"],
    &["LayerNormV3"],
    &["GeGluV2"],
    &["GroupNormSilu"],
    &["FFN"],
    &["AddLayerNorm"],
    &["BatchMatmulToMatmul"],
    &["MatMulAllReduce"],
]);
#[rustfmt::skip]
const ARCHITECTURES: Values = SomeOf(&[
    &["sm_75"], &["sm_80"], &["sm_86"], &["sm_87"], &["sm_89"], &["sm_90"], &["sm_100"], &["sm_103"], &["sm_110"],
    &["sm_120"], &["sm_121"],
]);
const TUNINGS: Values = SomeOf(&[&["subgraph tuning", "1"], &["operator tuning", "2"]]);
const LOG_LEVELS: Values = OneOf(&[&["debug"], &["info"], &["warning"], &["error"], &["null"]]);
const OUTPUT_TYPES: Values = Items(
    "`FP16`, `FP32` or `UINT8`, alone or after `node:0:`",
    |parts| matches!(parts, [dtype] | [_, .., _, dtype] if ["fp16", "fp32", "uint8"].contains(&dtype.as_str())),
);
const OUTPUTS: Values = Items("`node:0`", |parts| parts.iter().any(|part| !part.is_empty()));
const PATTERNS: Values = Items("`Type:node1,node2:enable` or `…:disable`", |parts| {
    let is_known = |name: &str| Fusion::ALL.iter().any(|it| it.0.is_called(name));
    matches!(parts, [fusion, .., switch] if is_known(fusion) && (switch == "enable" || switch == "disable"))
});
const ATTRIBUTES: Values = Items("`Type:attribute:value`", |parts| match parts {
    [_, name, value] if name == "input_layout" => ["bnsd", "bsh", "bnsd_bsnd"].contains(&value.as_str()),
    [_, name, value] if name == "seq_threshold" || name == "inner_precise" => value.parse::<u64>().is_ok(),
    _ => parts.len() == 3 && parts.iter().all(|part| !part.is_empty()),
});

#[rustfmt::skip]
static TABLE: &[Entry] = &[
    entry(&["input_shape", "ge.inputShape", "inputShape"], Any, Shapes,
        "The inputs, with -1 or a range for each dim that varies: `x:1,3,-1,-1;mask:1,-1`"),
    entry(&["input_shape_range"], Any, Shapes,
        "The older spelling of ranges: `x:[1~8,3]`"),
    entry(&["input_shape_vector"], Any, Shapes,
        "Inputs without names: `[-1,3,224,224];[-1,4]`"),
    entry(&["dynamic_dims", "ge.dynamicDims"], Any, Shapes,
        "Gears with a value for each -1: `64,64;96,96`"),
    entry(&["dynamic_batch_size", "ge.dynamicBatchSize"], Any, Shapes,
        "Gears for the first dim of every input: `1,2,4`"),
    entry(&["dynamic_image_size", "ge.dynamicImageSize"], Any, Shapes,
        "Gears for the height and width of every image: `224,224;448,448`"),
    entry(&["input_format"], Any, Shapes,
        "Where height and width are: `NCHW`, `NHWC` or `ND`"),
    entry(&["framework", "fmk"], Any, Shapes,
        "Where the model comes from. With `3`, `TF` or `TFLITE` the format defaults to NHWC; otherwise to NCHW"),

    entry(&["on_miss", "ge.compileHybridMode"], OneOf(&[&["fallback", "1"], &["error", "0"]]), Honoured,
        "What becomes of a shape that matches no gear. The default is `fallback` in a spec, `error` with a config"),
    entry(&["ge.shape_generalized_build_mode"], OneOf(&[&["shape_precise"], &["shape_generalized"]]), Honoured,
        "`shape_generalized` builds the fallback alone, whatever gears are given"),
    entry(&["deterministic", "ge.deterministic"], Switch, Honoured,
        "Makes a row's result independent of gear, batch neighbours and tuning"),
    entry(&["deterministic_level", "ge.deterministicLevel"], OneOf(&[&["0"], &["1", "2"]]), Honoured,
        "Does the same from `1`"),
    entry(&["cores", "ge.aicoreNum", "aicore_num"], AtLeast(1), Honoured,
        "Caps the number of threads"),
    entry(&["specialize"], OneOf(&[&["auto"], &["always"], &["never"]]), Honoured,
        "What a kernel of an exact gear [takes as constants](spec.md#what-a-gear-gains): what pays, which is the default; its whole tiling; or nothing"),
    entry(&["isas"], SomeOf(&[&["avx512"], &["avx2"], &["neon"], &["portable"]]), Honoured,
        "The instruction sets to compile for; the default is all. A CPU takes the best of them that it has, or else portable code"),
    entry(&["max_kernels"], AtLeast(1), Honoured,
        "Replaces the limit of 4,096 distinct kernels a spec"),
    entry(&["ge.exec.disableReuseMemory", "disable_reuse_memory"], Switch, Honoured,
        "Gives every intermediate value a buffer of its own"),
    entry(&["load_priority"], Names, Honoured,
        "Which operator package wins a name, first to last. The standard operators come after them all"),
    entry(&["ge.socVersion", "soc_version"], Text("a chip, such as `Ascend310P3`"), Honoured,
        "The chip that the tiling export describes, and whose limits strict mode applies"),
    entry(&["ge.op_compiler_cache_mode", "op_compiler_cache_mode"],
        OneOf(&[&["enable"], &["force"], &["disable"]]), Honoured,
        "Whether `build` and `run` use the cache, compile the kernels again, or leave the cache alone"),
    entry(&["ge.op_compiler_cache_dir", "op_compiler_cache_dir"], FOLDER, Honoured,
        "Where the cache lives, from the spec's folder. `GEARSMITH_CACHE` outranks it"),
    entry(&["ge.host_env_os", "host_env_os"], OneOf(&[&["linux"]]), Honoured,
        "The system that `build` builds for. `--target` outranks it"),
    entry(&["ge.host_env_cpu", "host_env_cpu"], OneOf(&[&["x86_64"], &["aarch64"]]), Honoured,
        "The processor that `build` builds for, on Linux. `--target` outranks it"),

    entry(&["precision_mode", "ge.exec.precision_mode", "precision_mode_v2", "ge.exec.precision_mode_v2"], PRECISIONS, Honoured,
        "How weights are stored, and a model's activations on a GPU. In order: as they come; f32; f32; f16; f16 for the weights of contractions alone; bf16"),
    entry(&["fp16"], Switch, Honoured,
        "Makes `preferred_optimal` the default of that"),
    entry(&["quantize"], OneOf(&[&["none"], &["int8"], &["int4"]]), Honoured,
        "Stores the weights of products, convolutions and large tables as [integers](precision.md), and rounds what meets them"),
    entry(&["group_size"], OneOf(&[&["16"], &["32"], &["64"], &["128"], &["256"], &["512"], &["1024"]]), Honoured,
        "The terms of a product that share a scale under `quantize`; the default is about 128 for `int8`, so that they are even, and 32 for `int4`"),
    entry(&["calibration"], FOLDER, ForModels,
        "Beside `quantize`: activations take [static scales](precision.md#static-scales), which `gearsmith calibrate` finds from the samples there"),
    entry(&["enable_first_layer_quantization"], Switch, ForModels,
        "Beside `quantize`: a convolution of fewer than 8 channels takes bytes too. With `calibration`, those of [an image](images.md) come straight from its preprocessing"),
    entry(&["ge.compressionOptimizeConf", "compression_optimize_conf"], FILE, ForModels,
        "atc's [settings for quantisation](compression.md#the-converters-settings)"),
    entry(&["keep_dtype"], FILE, ForModels,
        "The nodes, one a line, that `precision_mode` and `quantize` leave as the model has them"),
    entry(&["customize_dtypes", "ge.customizeDtypes"], FILE, ForModels,
        "The nodes and types that it names are left so too, whatever dtypes it gives them"),
    entry(&["ge.enableCompressWeight", "enable_compress_weight"], Switch, Honoured,
        "[Compresses the weights file](compression.md#a-smaller-file), without loss"),
    entry(&["compress_weight_conf"], FILE, ForModels,
        "Does so for the weights of the nodes that it lists, with `;` between them"),
    entry(&["ge.enableSparseMatrixWeight", "sparsity"], Switch, Honoured,
        "Stores weights that have two zeros in every four [without them](compression.md#24-sparsity). It prunes nothing"),
    entry(&["insert_op_config_file_path", "ge.insertOpFile", "ge.inserOpFile", "insert_op_conf"], FILE, ForModels,
        "An AIPP config, which makes the model take [camera bytes](images.md)"),
    entry(&["ge.exec.modify_mixlist", "modify_mixlist"], FILE, ForModels,
        "JSON whose `black-list` keeps operators' precision and whose `white-list` lets it be lowered"),
    entry(&["op_select_impl_mode", "ge.opSelectImplmode", "op_select_implmode"],
        OneOf(&[&["high_precision", "high_precision_for_all"], &["high_performance", "high_performance_for_all"]]), Honoured,
        "`high_performance` takes a looser `exp` and `sigmoid` (within 2e-4), and `erf` and `erfc` (off by 5e-4)"),
    entry(&["ge.optypelistForImplmode", "optypelist_for_implmode"], Names, Honoured,
        "The operator types that `op_select_impl_mode` applies to"),
    entry(&["ge.exec.op_precision_mode", "op_precision_mode"], FILE, Honoured,
        "That mode under `[ByOpType]` and `[ByNodeName]`, where the node wins"),
    entry(&["output_type", "ge.outputDataType"], OUTPUT_TYPES, ForModels,
        "The dtype of the outputs"),
    entry(&["ge.outputNodeName", "out_nodes"], OUTPUTS, ForModels,
        "Cuts the graph at these outputs"),
    entry(&["state"], Text("a `;` list of `input=output`, or `none`"), ForModels,
        "The inputs that a [state](state.md) keeps, each with the output that continues it. `*` stands for any text"),
    entry(&["last_token"], Text("a `;` list of outputs"), ForModels,
        "Outputs of which only the [last token](state.md#decoders) is computed"),
    entry(&["ge.INPUT_NODES_SET_FP16", "input_fp16_nodes"], Text("a `;` list of inputs"), ForModels,
        "Inputs that arrive as f16"),
    entry(&["plugin_custom_ops"], FUSIONS, Honoured,
        "Which of these [fusions](models.md#fusion) to apply; `All` is the four after `None`. Without it, all are applied"),
    entry(&["custom_fusion_pattern"], PATTERNS, ForModels,
        "Turns a fusion off for some nodes, or on for them alone"),
    entry(&["op_attrs"], ATTRIBUTES, ForModels,
        "Attributes of fused operators: `input_layout`, `seq_threshold` and `inner_precise` of `FlashAttention`"),
    entry(&["fusion_switch_config_file_path", "ge.fusionSwitchFile", "fusion_switch_file"], FILE, Honoured,
        "Turns passes off, by lines of `Pass:off` or in JSON"),
    entry(&["aoe_mode", "job_type"], TUNINGS, Honoured,
        "What `gearsmith tune` searches. The default is both"),
    entry(&["ge.op_bank_path", "op_bank_path"], FOLDER, Honoured,
        "Where the bank of operator tuning lives"),
    entry(&["ge.mdl_bank_path", "mdl_bank_path"], FOLDER, Honoured,
        "Where the bank of subgraph tuning lives"),
    entry(&["TUNE_BANK_PATH"], FOLDER, Honoured,
        "Where both live otherwise. The default is the environment variable of this name, or else beside the spec"),
    entry(&["tuned_for"], Text("a part of a machine's name, or `none`"), Honoured,
        "Whose results a build takes from the bank. The default is the bank's `target`"),
    entry(&["ge.dynamicNodeType"], OneOf(&[&["0", "dataset"], &["1", "placeholder"]]), ForModels,
        "`1` binds inputs by position where their names differ from the model's"),
    entry(&["ge.externalWeight", "external_weight"], OneOf(&[&["true", "1", "2", "on", "yes"], &["false", "0", "off", "no"]]), Honoured,
        "Keeps the weights in a file instead of embedding them. The default is `true` for `build`, else `false`"),
    entry(&["stream_label_file"], FILE, Honoured,
        "Lines of `label:node1,node2`; each label's nodes run on a stream of their own"),
    entry(&["ge.enableSingleStream", "enable_single_stream"], Switch, Honoured,
        "Runs every node on one stream"),
    entry(&["ac_parallel_enable"], Switch, Honoured,
        "Lets nodes on the host overlap with nodes on the device"),
    entry(&["ge.exec.static_model_ops_lower_limit"], AtLeast(-1), Honoured,
        "A static part with fewer nodes is launched node by node, and with -1 every part is; the default is 4"),
    entry(&["ge.exec.hostSchedulingMaxThreshold"], AtLeast(0), Honoured,
        "The same for a graph that no node on the host cuts into parts; the default is 0"),
    entry(&["split_node_name"], Blocks, ForModels,
        "Under `[SplitGraph]`: each block becomes an entry. One without inputs takes the graph's own"),
    entry(&["op_name_map"], FILE, ForModels,
        "Lines of `ModelOp:kernel` that map a model's custom operators to your kernels"),
    entry(&["provider"], OneOf(&[&["ge"]]), Honoured,
        "Asks that entries share equal weights, and that weights can be replaced at run time. Both are always so"),
    entry(&["log"], LOG_LEVELS, ForModels,
        "`info` adds a note for each pass over a model, and `debug` for each fusion"),
    entry(&["ge.debugDir", "debug_dir"], FOLDER, ForModels,
        "Where the graph is written after each pass"),
    entry(&["ge.opDebugLevel", "op_debug_level"], OneOf(&[&["0"], &["1"], &["2"], &["3"], &["4"]]), Honoured,
        "From `1`, puts guard zones around the buffers in a workspace, and checks them after each step"),
    entry(&["op_debug_config"], FILE, Honoured,
        "Does the same if the file names `oom`"),
    entry(&["cuda_arch"], ARCHITECTURES, Honoured,
        "The GPUs to build machine code for. The default is `sm_80,sm_90`; later GPUs compile the first one's PTX"),
    entry(&["device_id"], AtLeast(0), Honoured,
        "Which GPU the sessions of a built library use, unless they choose another device"),
    entry(&["prefer_nhwc"], Switch, Honoured,
        "Keeps the images between convolutions in NHWC; the default is `true` for a model. Inputs and outputs stay as declared"),
    entry(&["allow_tf32", "allow_hf32", "ge.exec.allow_hf32"], Switch, Honoured,
        "Lets a GPU use TF32 for f32 contractions"),
    entry(&["enable_musa_graph", "enable_cuda_graph"], Switch, Honoured,
        "Makes calls go through bind and replay; an ordinary call with host data is an error"),
];
