//! The converters' settings for quantisation, mapped onto `quantize` and `calibration`. Those outrank them.

use std::path::{Path, PathBuf};

use super::notation::Notation;
use super::text_format::{self, Fields, Values};
use crate::diagnostics::{Diagnostics, Severity};
use crate::document::{Kind, Table, Value};
use crate::ir::Expr;
use crate::options::{Options, Pictures, SampleForm, Samples};
use crate::source::{Files, Place, Text};
use crate::span::Span;

const WEIGHTS_ONLY: &str = "the weights are quantised, and what meets them is rounded to bytes at run time too";

/// `folder` is that of the config, if there is one.
pub(crate) fn map(
    options: &mut Options,
    (folder, files): (&Path, &mut dyn Files),
    strict: bool,
    diagnostics: &mut Diagnostics,
) {
    let mut mapper = Mapper { options, folder: folder.into(), files, strict, diagnostics };
    mapper.atc();
    mapper.folder = folder.into();
    mapper.lite();
}

struct Mapper<'a> {
    options: &'a mut Options,
    /// The folder of the file that is being read.
    folder: PathBuf,
    files: &'a mut dyn Files,
    strict: bool,
    diagnostics: &'a mut Diagnostics,
}

impl Mapper<'_> {
    fn note(&mut self, place: &Place, message: impl Into<String>) {
        self.diagnostics.report(Severity::Note, place, message);
    }

    fn imply(&mut self, key: &str, value: &str, place: &Place) {
        self.options.imply(key, value, place, self.diagnostics);
    }

    /// The path beside the config if there is such a file, or else as it is written.
    fn locate(&self, path: Span<'_>) -> PathBuf {
        let near = self.folder.join(path.unquoted().as_str());
        if self.files.has(&near.to_string_lossy()) { near } else { path.unquoted().as_str().into() }
    }

    fn calibrate(&mut self, written: &Text, samples: Samples) {
        if self.options.is_quantized() && self.options.calibration_folder().is_none() {
            self.imply("calibration", &written.value, &written.place);
            self.options.samples = Some(samples.into());
        }
    }

    /// `compression_optimize_conf`.
    fn atc(&mut self) -> Option<()> {
        const KEY: &str = "ge.compressionOptimizeConf";
        let source = self.options.open(KEY, &self.folder, self.files, self.diagnostics)?;
        self.folder = self.locate(self.options.span(KEY)?).parent()?.into();
        let mut file =
            Fields::new(text_format::parse(&source, Values::Lines, self.strict, self.diagnostics)?, self.diagnostics);
        let first_layer =
            file.place("enable_first_layer_quantization").zip(file.switch("enable_first_layer_quantization"));
        file.known.push("calibration".into());
        let block = file.rest.take("calibration");
        file.refuse_rest("a compression config");
        first_layer.inspect(|(place, is_on)| self.imply("enable_first_layer_quantization", &is_on.to_string(), place));

        let block = block?;
        let mut fields = Fields::new(block.table("`calibration`", self.diagnostics)?.clone(), self.diagnostics);
        let [data, shapes, config] = ["input_data_dir", "input_shape", "config_file"].map(|key| fields.text(key));
        let of_npu = ["infer_soc", "infer_aicore_num", "infer_device_id", "infer_ip", "infer_port", "log"]
            .map(|key| fields.text(key));
        fields.refuse_rest("`calibration`");
        if let Some(Text { place, .. }) = of_npu.iter().flatten().next() {
            self.note(place, "`gearsmith calibrate` runs the samples on this machine's CPU");
        }
        self.imply("quantize", "int8", &block.place);
        if config.and_then(|path| self.layers(&path)) == Some(true) {
            return None;
        }
        let Some((data, shapes)) = data.zip(shapes) else {
            self.diagnostics.error(&block.place, "`calibration` needs `input_data_dir` and `input_shape`");
            return None;
        };
        let (mut notation, place) = (Notation::default(), shapes.place.clone());
        notation.set("input_shape", shapes);
        let (inputs, paths) =
            (notation.read(false, self.diagnostics)?.inputs, Vec::from_iter(Span::new(&data).split(',')));
        let shapes: Option<Vec<_>> = inputs.iter().map(|input| Expr::all_known(&input.dims)).collect();
        let Some(shapes) = shapes.filter(|shapes| shapes.len() == paths.len()) else {
            self.diagnostics.error(&place, "this must give a whole shape for each file of `input_data_dir`");
            return None;
        };
        let inputs = inputs.into_iter().zip(paths).map(|(input, path)| (input.name.value, self.locate(path))).collect();
        self.calibrate(&data, Samples { inputs, form: SampleForm::Stacked(shapes), count: usize::MAX });
        Some(())
    }

    /// Reads the `config_file` of atc's `calibration`. Returns whether that wants only weights quantised.
    fn layers(&mut self, Text { value: path, place }: &Text) -> Option<bool> {
        let source =
            self.files.text_near(&self.folder, path).map_err(|cause| _ = self.diagnostics.error(place, cause)).ok()?;
        let mut file =
            Fields::new(text_format::parse(&source, Values::Words, self.strict, self.diagnostics)?, self.diagnostics);
        let [nodes, types] = ["skip_layers", "skip_layer_types"]
            .map(|key| Vec::from_iter(file.all(key).iter().filter_map(|name| name.text("a name", file.diagnostics))));
        let mut notes = without_counterpart(
            &mut file,
            &[
                ("activation_offset", "an activation has a zero point wherever its range needs one"),
                ("joint_quant", "each product and convolution has a scale of its own for what it reads"),
                ("batch_num", "every sample is used"),
                ("do_fusion", "batch norms are folded first, unless `fusion_switch_file` says otherwise"),
                ("skip_fusion_layers", "`custom_fusion_pattern` keeps a batch norm from being folded"),
                ("tensor_quantize", "only what a product or a convolution reads is quantised"),
                ("override_layer_types", "every layer that is not skipped is quantised alike"),
                ("override_layer_configs", "every layer that is not skipped is quantised alike"),
            ],
        );
        let common = file
            .all("common_config")
            .pop()
            .map(|Value { kind, .. }| if let Kind::Table(own) = kind { own } else { Table::default() });
        file.refuse_rest("this config");
        let mut common = Fields::new(common.unwrap_or_default(), self.diagnostics);
        let weights_only =
            common.place("weight_compress_only").zip(common.switch("weight_compress_only")).filter(|it| it.1);
        notes.extend(without_counterpart(
            &mut common,
            &[
                ("arq_quantize", "weights take 8 bits, with scales for each column"),
                ("ifmr_quantize", "a scale spans the least and the most on the samples"),
            ],
        ));
        common.refuse_rest("`common_config`");
        notes.extend(weights_only.iter().map(|(place, _)| (place.clone(), WEIGHTS_ONLY.into())));
        notes.into_iter().for_each(|(place, note)| self.note(&place, note));
        self.options.kept.nodes.extend(nodes);
        self.options.kept.types.extend(types);
        Some(weights_only.is_some())
    }

    /// `[common_quant_param]` and the sections that go with it.
    fn lite(&mut self) -> Option<()> {
        let given = self.options.clone();
        let skipped = given.span("skip_quant_node").into_iter().flat_map(|list| list.split(','));
        self.options.kept.nodes.extend(skipped.filter(|name| !name.is_empty()).map(|name| name.unquoted().to_text()));
        if let Some((place, value)) = given.span("enable_encode").map(Span::place).zip(given.text("enable_encode")) {
            self.imply("ge.enableCompressWeight", value, &place);
        }
        let (kind, place) = (given.text("quant_type")?, given.span("quant_type")?.place());
        let (bits, of_bits) =
            (given.count("bit_num").unwrap_or(8), given.span("bit_num").map_or(place.clone(), Span::place));
        match bits {
            8 => {}
            _ if kind != "WEIGHT_QUANT" => _ = self.diagnostics.error(&of_bits, format!("`{kind}` takes only 8 bits")),
            0 => self.note(&of_bits, "all weights take 8 bits; `gearsmith calibrate --max-error` finds a mix"),
            1..=3 | 5..=7 => self.note(&of_bits, format!("weights take {} bits", bits.next_multiple_of(4))),
            4 => {}
            9..=16 => {
                self.note(&of_bits, "weights are stored as `f16`");
                self.imply("precision_mode", "preferred_optimal", &place);
                return None;
            }
            _ => _ = self.diagnostics.error(&of_bits, "`bit_num` is at most 16"),
        }
        self.imply("quantize", if (1..=4).contains(&bits) { "int4" } else { "int8" }, &place);
        if kind != "FULL_QUANT" {
            self.imply("min_quant_weight_channel", "16", &place);
            return (kind == "WEIGHT_QUANT").then(|| self.note(&place, WEIGHTS_ONLY));
        }

        let Some((paths, form)) = given.span("calibrate_path").zip(given.text("input_type")) else {
            let help = "give them under `[data_preprocess_param]`";
            let lacks = given.calibration_folder().is_none();
            return lacks.then(|| {
                _ = self.diagnostics.error(&place, "`FULL_QUANT` needs `calibrate_path` and `input_type`").help(help)
            });
        };
        let mut inputs = Vec::new();
        for item in paths.split(',').filter(|item| !item.is_empty()) {
            match item.rsplit_once(':') {
                Some((name, folder)) => inputs.push((name.as_str().into(), self.locate(folder))),
                None => _ = self.diagnostics.error(&item.place(), format!("`{item}` is not `input:folder`")),
            }
        }
        let form = match form {
            "BIN" => SampleForm::Raw { lies_as_is: given.is_given("inputDataFormat") },
            _ => SampleForm::Pictures(self.pictures(&given)?),
        };
        self.calibrate(
            &paths.to_text(),
            Samples { inputs, form, count: given.count("calibrate_size").unwrap_or(usize::MAX) },
        );
        Some(())
    }

    fn pictures(&mut self, given: &Options) -> Option<Pictures> {
        let mut list = |key: &str, default: f32| {
            let Some(written) = given.span(key) else { return Some([default; 3]) };
            let numbers =
                written.inside('[', ']').unwrap_or(written).split(',').map(|number| number.folded().parse().ok());
            let is_usable = |number: &f32| number.is_finite() && (default == 0.0 || *number != 0.0);
            match Vec::from_iter(numbers.map(|number| number.filter(is_usable)))[..] {
                [Some(all)] => return Some([all; 3]),
                [Some(a), Some(b), Some(c)] => return Some([a, b, c]),
                _ => {
                    self.diagnostics.error(&written.place(), format!("`{key}` must be a list of one or three numbers"))
                }
            };
            None
        };
        let (mean, deviation) = (list("normalize_mean", 0.0)?, list("normalize_std", 1.0)?);
        let mut pair = |keys: [&str; 2]| match keys.map(|key| given.count(key)) {
            [None, None] => Some(None),
            [Some(height @ ..=4096), Some(width @ ..=4096)] => Some(Some([height, width])),
            _ => {
                let place = keys.into_iter().find_map(|key| given.span(key))?.place();
                self.diagnostics
                    .error(&place, format!("`{}` and `{}` go together, and are at most 4096", keys[0], keys[1]));
                None
            }
        };
        Some(Pictures {
            channels: match given.text("image_to_format") {
                Some("GRAY") => None,
                Some("RGB") => Some([0, 1, 2]),
                _ => Some([2, 1, 0]),
            },
            resize: pair(["resize_height", "resize_width"])?,
            filter: given.text("resize_method").unwrap_or("LINEAR").into(),
            crop: pair(["center_crop_height", "center_crop_width"])?,
            mean,
            deviation,
        })
    }
}

/// Takes some keys, each listed with what Gearsmith does instead. Returns a note for each that is given.
fn without_counterpart(fields: &mut Fields<'_>, keys: &[(&str, &str)]) -> Vec<(Place, String)> {
    let note = |(key, instead): &(&str, &str)| {
        Some((fields.all(key).first()?.place.clone(), format!("`{key}` has no counterpart: {instead}")))
    };
    keys.iter().filter_map(note).collect()
}
