//! The strings that together describe shapes, and the order in which they are read.

use std::collections::HashMap;

use super::field::{Dialect, Field, Format};
use super::inputs::{self, Input};
use super::report::Report;
use super::shapes::Shapes;
use super::{bind, gear_list};
use crate::diagnostics::{Diagnostics, Severity};
use crate::options::{Options, not_a_value};
use crate::source::{Place, Text};
use crate::span::{Span, fold};

/// The values of [`Self::KEYS`], as they were written.
#[derive(Clone, Default)]
pub(crate) struct Notation {
    values: HashMap<String, (Text, Dialect)>,
    gear_limit: Option<usize>,
}

const FORMATS: &[(&str, Format)] = &[("NCHW", Format::Nchw), ("NHWC", Format::Nhwc), ("ND", Format::Nd)];

/// The format that each framework implies, by `atc`'s numbers and MindSpore Lite's names.
const FRAMEWORKS: &[(&str, Format)] = &[
    ("0", Format::Nchw),
    ("1", Format::Nchw),
    ("3", Format::Nhwc),
    ("5", Format::Nchw),
    ("CAFFE", Format::Nchw),
    ("MINDIR", Format::Nchw),
    ("ONNX", Format::Nchw),
    ("PYTORCH", Format::Nchw),
    ("TF", Format::Nhwc),
    ("TFLITE", Format::Nhwc),
];

impl Notation {
    /// The keys, as a spec spells them.
    pub const KEYS: &[&str] = &[
        "input_shape",
        "input_shape_range",
        "input_shape_vector",
        "dynamic_dims",
        "dynamic_batch_size",
        "dynamic_image_size",
        "input_format",
        "framework",
    ];

    /// Sets one of [`Self::KEYS`], replacing any earlier value.
    pub fn set(&mut self, key: &str, value: Text) {
        self.set_in(Dialect::Flags, key, value);
    }

    pub(super) fn set_in(&mut self, dialect: Dialect, key: &str, value: Text) {
        debug_assert!(Self::KEYS.contains(&key), "`{key}` is not a key of the notation");
        self.values.insert(key.into(), (value, dialect));
    }

    /// Holds the number of gears against the limit of the chip that `options` name.
    pub fn limit_gears(&mut self, options: &Options) {
        self.gear_limit = Some(options.gear_limit());
    }

    /// Whether there is neither a shape nor a gear list to read.
    pub fn is_empty(&self) -> bool {
        self.values.keys().all(|key| key == "input_format" || key == "framework")
    }

    /// Where the gears were written; or the shapes, if they are static.
    pub fn gear_place(&self) -> Place {
        let last = Self::KEYS
            .iter()
            .filter(|key| key.contains("shape") || key.contains("dynamic"))
            .rev()
            .find_map(|key| self.values.get(*key));
        last.map_or(Place::Nowhere, |(text, _)| text.place.clone())
    }

    /// Whether `input_format` is NHWC and not NCHW, and where it says so. `None` if it says neither.
    pub fn written_format(&self) -> Option<(bool, Place)> {
        let value = self.field("input_format")?.value;
        ["NCHW", "NHWC"]
            .iter()
            .position(|name| name.eq_ignore_ascii_case(&value.folded()))
            .map(|index| (index == 1, value.place()))
    }

    /// Whether the format is NHWC, as written or as the framework implies. `None` comes with an error.
    pub fn is_nhwc(&self, diagnostics: &mut Diagnostics) -> Option<bool> {
        self.format(None, &mut Report::new(false, diagnostics)).map(|format| format == Format::Nhwc)
    }

    pub(super) fn has_inputs(&self) -> bool {
        self.values.keys().any(|key| key.starts_with("input_shape"))
    }

    /// Reads the shapes and gears, and reports every fault in them. `None` comes with at least one error.
    pub fn read(&self, strict: bool, diagnostics: &mut Diagnostics) -> Option<Shapes> {
        let report = &mut Report::new(strict, diagnostics);
        self.check_full_width(report);
        let list = self.gear_list(report);
        let inputs = self.inputs(list, report);
        let limit = self.gear_limit.unwrap_or_else(|| Options::default().gear_limit());
        let gears = list.map(|list| gear_list::parse(list, limit, report));
        let format = self.format(list, report);
        let shapes = match gears {
            Some(gears) => bind::with_gears(&inputs?, gears?, format?, report)?,
            None => bind::without_gears(&inputs?, report),
        };
        (!report.has_errors()).then_some(shapes)
    }

    fn field(&self, key: &'static str) -> Option<Field<'_>> {
        self.values.get(key).map(|(text, dialect)| Field { key, value: Span::new(text).unquoted(), dialect: *dialect })
    }

    fn gear_list(&self, report: &mut Report) -> Option<Field<'_>> {
        let keys = ["dynamic_dims", "dynamic_batch_size", "dynamic_image_size"];
        let mut lists = keys.into_iter().filter_map(|key| self.field(key));
        let first = lists.next()?;
        for other in lists {
            let message = format!("`{}` and `{}` exclude each other", first.key, other.key);
            report.error(&other.value.place(), message).help("keep one; `dynamic_dims` can vary any dims together");
        }
        Some(first)
    }

    fn inputs(&self, list: Option<Field>, report: &mut Report) -> Option<Vec<Input<'_>>> {
        let (named, vector) = (self.field("input_shape"), self.field("input_shape_vector"));
        if let (Some(_), Some(vector)) = (named, vector) {
            let message = "`input_shape_vector` is ignored, since `input_shape` is given";
            report.say(Severity::Warning, &vector.value.place(), message).help("keep one of them");
        }
        match (named.or(vector), self.field("input_shape_range"), list) {
            (Some(only), None, _) | (None, Some(only), None) => return inputs::parse(only, report),
            (Some(shapes), Some(ranges), None) => {
                let (shapes, ranges) = (inputs::parse(shapes, report), inputs::parse(ranges, report));
                return Some(inputs::narrow(shapes?, ranges?, report));
            }
            (_, Some(ranges), Some(list)) => report
                .error(&ranges.value.place(), format!("`input_shape_range` does not mix with `{}`", list.key))
                .help("keep either the ranges or the gears"),
            (None, None, Some(list)) => report
                .error(&list.value.place(), format!("`{}` needs `input_shape`", list.key))
                .help("add one that has -1 for each dim that the gears set: `x:-1,3,224,224`"),
            (None, None, None) => {
                let place = self.field("input_format").map_or(Place::Nowhere, |format| format.value.place());
                report.error(&place, "no `input_shape` is given").help("add one, such as `x:-1,3,224,224`")
            }
        };
        None
    }

    fn format(&self, list: Option<Field>, report: &mut Report) -> Option<Format> {
        let implied = self.field("framework").map_or(Some(Format::Nchw), |field| look_up(field, FRAMEWORKS, report));
        let written = self.field("input_format");
        let format = written.map_or(implied, |field| look_up(field, FORMATS, report))?;
        // Some sections have no format of their own, so there only one that is written can be wrong.
        if let Some(list @ Field { key: "dynamic_dims", dialect, .. }) = list
            && (dialect == Dialect::Build || matches!(dialect, Dialect::Graph | Dialect::Lite) && written.is_some())
            && format != Format::Nd
        {
            let what = format!("`ge.dynamicDims` in a config whose format is {format}");
            report.quirk(&written.unwrap_or(list).value.place(), what).help("set `input_format=ND`");
        }
        Some(format)
    }

    fn check_full_width(&self, report: &mut Report) {
        let is_look_alike = |c| fold(c) != c && (fold(c).is_ascii_digit() || ";:,~-[]".contains(fold(c)));
        for field in Self::KEYS.iter().filter_map(|key| self.field(key)) {
            if let Some((c, place)) = field.value.find(is_look_alike) {
                report.look_alike(&place, c);
            }
        }
    }
}

fn look_up(Field { key, value, .. }: Field, table: &[(&str, Format)], report: &mut Report) -> Option<Format> {
    let written = value.folded();
    let found = table.iter().find(|(name, _)| name.eq_ignore_ascii_case(&written));
    if found.is_none() {
        let names = table.iter().map(|(name, _)| *name);
        report.error(&value.place(), not_a_value(key, value)).suggest(&written, names);
    }
    found.map(|(_, format)| *format)
}
