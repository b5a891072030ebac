//! The fusions, and which of them the options allow.

use super::values::OptionValue;
use super::{Label, Options};
use crate::diagnostics::Diagnostics;
use crate::span::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fusion {
    BatchMatmulToMatmul,
    FoldTransposes,
    Gelu,
    Silu,
    LayerNorm,
    RmsNorm,
    GroupNormSilu,
    Gate,
    Attention,
    FoldBatchNorm,
    FoldBias,
    Rotary,
    ChannelsLast,
    Maps,
    AddLayerNorm,
    Epilogue,
    Ffn,
    MatMulAllReduce,
}

impl Fusion {
    /// Each with the name that options know it by, and what it does.
    #[rustfmt::skip]
    pub const ALL: [(Self, &str, &str); 18] = [
        (Self::BatchMatmulToMatmul, "BatchMatmulToMatmul", "Drops the reshapes around a product of a whole batch with one matrix"),
        (Self::FoldTransposes, "FoldTransposes", "Makes a transposition part of the product that reads it"),
        (Self::Gelu, "Gelu", "The exact and the tanh form, in any order of factors"),
        (Self::Silu, "Silu", "`x · sigmoid(x)`"),
        (Self::LayerNorm, "LayerNormV3", "A layer norm from its means, with its scale and shift"),
        (Self::RmsNorm, "RmsNorm", "Likewise"),
        (Self::GroupNormSilu, "GroupNormSilu", "An instance norm between reshapes, with its scale, its shift and a SiLU"),
        (Self::Gate, "GeGluV2", "GeGLU, SwiGLU and ReGLU, from the halves of one tensor"),
        (Self::Attention, "FlashAttention", "Two products around a softmax, with their scales, masks and repeated heads"),
        (Self::FoldBatchNorm, "FoldBatchNorm", "Multiplies a batch norm or another constant scale into the weights before it"),
        (Self::FoldBias, "FoldBias", "Makes a constant that is added to a product or a convolution its bias"),
        (Self::Rotary, "RotaryEmbedding", "Halves that swap places and signs, and the maps around them, as one kernel"),
        (Self::ChannelsLast, "ChannelsLast", "Keeps images in NHWC from the first convolution to the last"),
        (Self::Maps, "Maps", "Merges a chain of maps into one kernel, or into the row operator beside it"),
        (Self::AddLayerNorm, "AddLayerNorm", "Merges a sum into the layer norm that alone reads it"),
        (Self::Epilogue, "Epilogue", "Runs the maps after a contraction on each block of its result"),
        (Self::Ffn, "FFN", "Does so for the products of a model: an activation, a gate or a residual"),
        (Self::MatMulAllReduce, "MatMulAllReduce", "Sums the first rows of a product over the [ranks](streams.md#ranks) while the next are computed"),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    /// Whether `written` is its name, in any letter case, with or without Ascend's endings.
    pub fn is_called(self, written: &str) -> bool {
        let stem = |name: &str| {
            let name = name.to_lowercase().replace('_', "");
            ["pass", "fusion", "v2", "v3"].iter().fold(name, |name, end| name.strip_suffix(end).unwrap_or(&name).into())
        };
        stem(written) == stem(self.name())
    }

    /// Whether `plugin_custom_ops` has a say in it, and if so whether `All` includes it.
    fn in_all_plugins(self) -> Option<bool> {
        match self {
            Self::Attention | Self::LayerNorm | Self::Gate | Self::GroupNormSilu => Some(true),
            Self::Ffn | Self::AddLayerNorm | Self::BatchMatmulToMatmul | Self::MatMulAllReduce => Some(false),
            _ => None,
        }
    }
}

/// An item of `custom_fusion_pattern`.
pub(crate) struct Pattern<'a> {
    pub fusion: Span<'a>,
    /// None stands for all.
    pub nodes: Vec<Span<'a>>,
    enables: bool,
}

impl Options {
    /// Whether a fusion may merge these nodes. What is said of a node outranks the switch file, and that the plugins.
    pub fn fuses(&self, fusion: Fusion, nodes: &[Label]) -> bool {
        let patterns: Vec<Pattern<'_>> =
            self.fusion_patterns().filter(|it| fusion.is_called(it.fusion.as_str())).collect();
        let is_among = |name: &Span<'_>| nodes.iter().any(|node| node.name == name.as_str());
        let for_nodes =
            patterns.iter().rfind(|it| it.nodes.is_empty() || it.nodes.iter().any(is_among)).map(|it| it.enables);
        // To enable it for some nodes is to leave the others out.
        let for_others = patterns.iter().any(|it| it.enables).then_some(false);

        let switches = self.rows("fusion_switch_config_file_path");
        let own = switches.iter().rfind(|row| fusion.is_called(&row.key.value));
        let switch = own.or_else(|| switches.iter().rfind(|row| row.key.value.eq_ignore_ascii_case("all")));
        let plugin = match (self.get("plugin_custom_ops"), fusion.in_all_plugins()) {
            (Some(OptionValue::List(names)), Some(is_in_all)) => {
                names.iter().any(|name| name == fusion.name() || (name == "All" && is_in_all))
            }
            _ => true,
        };
        let by_default = || !self.is_tuned_off(fusion);
        let is_on = own.map(|row| row.is_on()).unwrap_or(plugin && switch.map_or_else(by_default, |row| row.is_on()));
        for_nodes.or(for_others).unwrap_or(is_on)
    }

    pub fn fusion_patterns(&self) -> impl Iterator<Item = Pattern<'_>> {
        self.span("custom_fusion_pattern").into_iter().flat_map(|all| all.split(';')).filter_map(|item| {
            let ((fusion, _), (start, switch)) = (item.split_once(':')?, item.rsplit_once(':')?);
            let nodes = start
                .split_once(':')
                .into_iter()
                .flat_map(|(_, nodes)| nodes.split(','))
                .filter(|name| !name.is_empty());
            Some(Pattern { fusion, nodes: nodes.collect(), enables: switch.folded().eq_ignore_ascii_case("enable") })
        })
    }

    /// An attribute of `FlashAttention` in `op_attrs`, in lower case.
    pub fn attention_attribute(&self, name: &str) -> Option<String> {
        self.op_attrs().filter_map(of_attention).filter(|(key, _)| key == name).last().map(|(_, value)| value)
    }

    /// Warns of each item of `op_attrs` that no fusion reads.
    pub fn check_op_attrs(&self, diagnostics: &mut Diagnostics) {
        for item in self.op_attrs() {
            if of_attention(item).is_none_or(|(name, _)| !ATTENTION_ATTRIBUTES.contains(&&*name)) {
                let help = format!("only `FlashAttention` has attributes: `{}`", ATTENTION_ATTRIBUTES.join("`, `"));
                diagnostics.warning(&item.place(), format!("`{item}` is unknown, and is ignored")).help(help);
            }
        }
    }

    fn op_attrs(&self) -> impl Iterator<Item = Span<'_>> {
        self.span("op_attrs").into_iter().flat_map(|all| all.split(';')).filter(|item| !item.is_empty())
    }
}

const ATTENTION_ATTRIBUTES: [&str; 3] = ["input_layout", "seq_threshold", "inner_precise"];

/// The name and the value of `FlashAttention:name:value`, in lower case.
fn of_attention(item: Span<'_>) -> Option<(String, String)> {
    let parts = Vec::from_iter(item.split(':').map(|part| part.folded().to_lowercase()));
    let [fusion, name, value] = parts.try_into().ok()?;
    Fusion::Attention.is_called(&fusion).then_some((name, value))
}
