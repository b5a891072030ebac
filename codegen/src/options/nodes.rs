//! The options that speak of single nodes, by name or by type.

use gearsmith_core::DType;

use super::Options;
use super::values::OptionValue;
use crate::source::Text;

/// A node of a model.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Label {
    pub name: String,
    pub kind: String,
}

/// The nodes, and the types of node, that keep their precision.
#[derive(Clone, Debug, Default)]
pub(crate) struct Kept {
    pub nodes: Vec<Text>,
    pub types: Vec<Text>,
}

/// Whether `written` names the type of one of these nodes, or the operator that they have become.
fn names_type(written: &str, nodes: &[Label], operator: &str) -> bool {
    // ONNX, Ascend and Gearsmith each have their own spelling.
    let common = |kind: &str| {
        let kind = kind.trim().to_lowercase().replace('_', "");
        let stem =
            ["v2", "v3", "2d", "alization"].iter().fold(&*kind, |kind, end| kind.strip_suffix(end).unwrap_or(kind));
        if ["gemm", "batchmatmul"].contains(&stem) { "matmul".into() } else { stem.to_owned() }
    };
    nodes.iter().map(|node| &*node.kind).chain([operator]).any(|kind| common(kind) == common(written))
}

impl Options {
    /// Whether an operator that was made from these nodes may use the looser math.
    pub fn is_quick(&self, nodes: &[Label], operator: &str) -> bool {
        let rows = self.rows("ge.exec.op_precision_mode");
        let (types, names) = rows.split_at(rows.partition_point(|row| row.section == "ByOpType"));
        let of_node = |node: &Label| {
            names[..names.partition_point(|row| row.key.value <= node.name)]
                .last()
                .filter(|it| it.key.value == node.name)
        };
        // Of the lines about nodes that were fused, the last holds.
        let by_name = nodes.iter().filter_map(of_node).max_by_key(|row| row.key.place.start());
        let by_type = || types.iter().rfind(|row| names_type(&row.key.value, nodes, operator));
        let is_listed = match self.get("ge.optypelistForImplmode") {
            Some(OptionValue::List(types)) if !types.is_empty() => {
                types.iter().any(|kind| names_type(kind, nodes, operator))
            }
            _ => true,
        };
        let for_all = is_listed && self.is("op_select_impl_mode", "high_performance");
        by_name.or_else(by_type).map_or(for_all, |row| row.value.value.eq_ignore_ascii_case("high_performance"))
    }

    fn mixlist_has(&self, list: &str, change: &str, nodes: &[Label], operator: &str) -> bool {
        let rows = self.rows("ge.exec.modify_mixlist").iter();
        rows.filter(|row| row.section == list && row.key.value == change)
            .any(|row| names_type(&row.value.value, nodes, operator))
    }

    pub(crate) fn keeps_precision(&self, nodes: &[Label], operator: &str) -> bool {
        let has = |list, change| self.mixlist_has(list, change, nodes, operator);
        let types = self.rows("customize_dtypes").iter().filter(|row| row.section == "type").map(|row| &row.key);
        (has("black-list", "to-add") && !has("black-list", "to-remove"))
            || has("white-list", "to-remove")
            || self.kept_nodes().any(|name| nodes.iter().any(|node| node.name == name.value))
            || types.chain(&self.kept.types).any(|kind| names_type(&kind.value, nodes, operator))
    }

    fn kept_nodes(&self) -> impl Iterator<Item = &Text> {
        let rows = ["keep_dtype", "customize_dtypes"].into_iter().flat_map(|key| self.rows(key));
        rows.filter(|row| row.section.is_empty()).map(|row| &row.key).chain(&self.kept.nodes)
    }

    /// Whether the weights that these nodes read are compressed in their file.
    pub fn compresses(&self, nodes: &[Label]) -> bool {
        let mut listed = self.rows("compress_weight_conf").iter();
        self.is("ge.enableCompressWeight", "true") || listed.any(|row| nodes.iter().any(|it| it.name == row.key.value))
    }

    /// The names that ought to be nodes', but that a converter only warns of.
    pub fn listed_nodes(&self) -> impl Iterator<Item = &Text> {
        self.kept_nodes().chain(self.rows("compress_weight_conf").iter().map(|row| &row.key))
    }

    /// The 16-bit dtype that the weights of such an operator are lowered to, and then that of its result.
    pub fn lowered(&self, nodes: &[Label], operator: &str) -> [Option<DType>; 2] {
        let dtype = self.weight_dtype().filter(|dtype| dtype.size() == 2 && !self.keeps_precision(nodes, operator));
        let is_lowered = self.activation_dtype().is_some() || self.mixlist_has("white-list", "to-add", nodes, operator);
        [dtype.filter(|_| is_lowered || ["matmul", "conv2d"].contains(&operator)), dtype.filter(|_| is_lowered)]
    }

    /// The kernel that `op_name_map` gives a type of node.
    pub fn kernel_for(&self, kind: &str) -> Option<&Text> {
        self.rows("op_name_map").iter().rfind(|row| row.key.value == kind).map(|row| &row.value)
    }

    /// Each name that has to be a node's.
    pub fn node_names(&self) -> impl Iterator<Item = Text> {
        let rows = self.rows("ge.exec.op_precision_mode").iter().filter(|row| row.section == "ByNodeName");
        rows.map(|row| row.key.clone())
            .chain(self.fusion_patterns().flat_map(|pattern| pattern.nodes).map(|name| name.to_text()))
    }
}
