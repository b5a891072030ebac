//! The integers that weights are to have: by `quantize`, or as `gearsmith calibrate` has found for each.

use std::collections::HashMap;
use std::fmt;
use std::rc::Rc;

use gearsmith_core::Dim;
use gearsmith_core::contraction::Bits;

use super::{Label, Options};
use crate::span::Span;

/// By the name of the weight.
pub(crate) type Calibration = Rc<HashMap<String, Precision>>;

/// What a bank says of a weight.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precision {
    /// Its part in a mix. `None` leaves it floats.
    Mixed(Option<Bits>),
    /// The least and the most of what meets it, for a static scale.
    Range([f32; 2]),
}

impl Precision {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let range = || {
            let (least, most) = text.strip_prefix("from ")?.split_once(" to ")?;
            let range @ [least, most]: [f32; 2] = [least.parse().ok()?, most.parse().ok()?];
            (least <= 0.0 && most >= 0.0 && (most - least).is_finite()).then_some(Self::Range(range))
        };
        let mut mixed = [None, Some(Bits::Eight), Some(Bits::Sixteen)].map(Self::Mixed).into_iter();
        mixed.find(|it| it.to_string() == text).or_else(range).ok_or(format!("a weight cannot take `{text}`"))
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mixed(None) => f.write_str("f32"),
            Self::Mixed(Some(bits)) => write!(f, "int{}", bits.count()),
            Self::Range([least, most]) => write!(f, "from {least:?} to {most:?}"),
        }
    }
}

impl Options {
    pub fn is_quantized(&self) -> bool {
        self.text("quantize").is_some_and(|bits| bits != "none")
    }

    pub fn calibration_folder(&self) -> Option<Span<'_>> {
        self.span("calibration")
    }

    /// `quantize` outranks a mix, whatever its value.
    pub fn follows(&self, precision: &Precision) -> bool {
        match precision {
            Precision::Mixed(_) => self.get("quantize").is_none(),
            Precision::Range(_) => self.is_quantized() && self.get("calibration").is_some(),
        }
    }

    /// The bits that the options ask for a weight of an operator that was made from these nodes.
    pub fn bits(&self, weight: &str, shape: &[usize], nodes: &[Label], operator: &str) -> Option<Bits> {
        match (self.calibration.get(weight), self.text("quantize")) {
            _ if self.keeps_precision(nodes, operator) || self.is_too_small(shape) => None,
            (Some(&Precision::Mixed(bits)), _) => bits,
            (_, Some("int8")) => Some(Bits::Eight),
            (_, Some("int4")) => Some(Bits::Four),
            _ => None,
        }
    }

    pub fn is_too_small(&self, shape: &[usize]) -> bool {
        let is_within = |key, count| self.count(key).is_some_and(|most| count <= most);
        is_within("min_quant_weight_size", Dim::product(shape))
            || (shape.len() == 4 && is_within("min_quant_weight_channel", shape[0]))
    }

    pub fn quantizes_first_layer(&self) -> bool {
        self.is("enable_first_layer_quantization", "true")
    }

    pub fn finds_sparsity(&self) -> bool {
        self.is("ge.enableSparseMatrixWeight", "true")
    }

    pub fn range(&self, weight: &str) -> Option<[f32; 2]> {
        if let Some(&Precision::Range(range)) = self.calibration.get(weight) { Some(range) } else { None }
    }

    pub fn group_size(&self) -> Option<usize> {
        self.text("group_size")?.parse().ok()
    }
}
