//! The options of tuning, and what subgraph tuning may change beneath all that a user has set.

use std::fmt;

use super::values::OptionValue;
use super::{Fusion, Options};
use crate::span::Span;

/// How a bank says that tuning changed nothing.
pub(crate) const UNTUNED: &str = "default";

/// A departure from the default graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Switch(Option<Fusion>);

impl Switch {
    /// Keeps the images of a graph in NHWC.
    const NHWC: Self = Self(None);

    /// In the order in which they are tried. The other fusions only ever spare work.
    pub const ALL: [Self; 9] = [
        Self(Some(Fusion::ChannelsLast)),
        Self::NHWC,
        Self(Some(Fusion::Attention)),
        Self(Some(Fusion::Epilogue)),
        Self(Some(Fusion::Ffn)),
        Self(Some(Fusion::AddLayerNorm)),
        Self(Some(Fusion::Gate)),
        Self(Some(Fusion::GroupNormSilu)),
        Self(Some(Fusion::Maps)),
    ];

    /// The text that a bank has for these switches.
    pub fn describe_all(switches: &[Self]) -> String {
        if switches.is_empty() {
            UNTUNED.into()
        } else {
            switches.iter().map(Self::to_string).collect::<Vec<_>>().join(" ")
        }
    }

    pub fn parse_all(text: &str) -> Result<Vec<Self>, String> {
        let switch = |word| {
            Self::ALL
                .into_iter()
                .find(|switch| switch.to_string() == word)
                .ok_or(format!("a graph cannot take `{word}`"))
        };
        text.split_whitespace().filter(|word| *word != UNTUNED).map(switch).collect()
    }
}

impl fmt::Display for Switch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(fusion) => write!(f, "{}=off", fusion.name()),
            None => f.write_str("prefer_nhwc=true"),
        }
    }
}

impl Options {
    /// `None` leaves it on for a model, and off for a graph.
    pub fn prefer_nhwc(&self) -> Option<bool> {
        self.get("prefer_nhwc").map(|value| value.is("true")).or(self.switches.contains(&Switch::NHWC).then_some(true))
    }

    pub(super) fn is_tuned_off(&self, fusion: Fusion) -> bool {
        self.switches.contains(&Switch(Some(fusion)))
            && (fusion != Fusion::ChannelsLast || self.get("prefer_nhwc").is_none())
    }

    /// `key` is the option for one kind of tuning.
    pub fn bank_folder(&self, key: &str) -> Option<&str> {
        self.text(key).or(self.text("TUNE_BANK_PATH"))
    }

    pub fn tuned_for(&self) -> Option<Span<'_>> {
        self.span("tuned_for")
    }

    /// Whether `aoe_mode` asks for operator tuning and for subgraph tuning, if it is set.
    pub fn searches(&self) -> Option<[bool; 2]> {
        let Some(OptionValue::List(kinds)) = self.get("aoe_mode") else { return None };
        Some(["operator tuning", "subgraph tuning"].map(|kind| kinds.iter().any(|own| own == kind)))
    }
}
