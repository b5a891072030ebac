//! The config of AIPP, Ascend's image preprocessing.

use std::array::from_fn;
use std::path::Path;

use gearsmith_core::moves::{ImageSettings, PixelFormat};

use super::report::Report;
use super::text_format::{self, Fields, Values};
use crate::diagnostics::Diagnostics;
use crate::frontend::image::{Fixed, Image, Mode, Target};
use crate::options::Options;
use crate::source::{Files, Place};

const BYTE: [i64; 2] = [0, 255];
const SIDE: [i64; 2] = [0, ImageSettings::MOST_PIXELS as i64];

/// The images of the config that `insert_op_conf` names, if it does. A block with an error is left out.
pub(crate) fn read(
    options: &Options,
    (folder, files): (&Path, &mut dyn Files),
    strict: bool,
    diagnostics: &mut Diagnostics,
) -> Vec<Image> {
    let Some(source) = options.open("insert_op_config_file_path", folder, files, diagnostics) else {
        return Vec::new();
    };
    let Some(table) = text_format::parse(&source, Values::Words, strict, diagnostics) else { return Vec::new() };
    let mut file = Fields::new(table, diagnostics);
    let blocks = file.all("aipp_op");
    file.refuse_rest("an AIPP config");
    if blocks.is_empty() && file.rest.entries.is_empty() {
        diagnostics.error(&source.place(0..0), "this AIPP config has no `aipp_op { … }`");
    }
    let image = |block: crate::document::Value| {
        let errors = diagnostics.errors().count();
        let mut fields = Fields::new(block.table("`aipp_op`", diagnostics)?.clone(), diagnostics);
        let image = image(&mut fields, &block.place, strict);
        fields.refuse_rest("`aipp_op`");
        image.filter(|_| diagnostics.errors().count() == errors)
    };
    blocks.into_iter().filter_map(image).collect()
}

fn image(fields: &mut Fields<'_>, place: &Place, strict: bool) -> Option<Image> {
    let given = fields.rest.clone();
    let is_dynamic = fields.word("aipp_mode", &[("static", false), ("dynamic", true)], 2);
    let position = fields.whole("related_input_rank", [0, u32::MAX.into()]).unwrap_or(0) as usize;
    let name = fields.text("related_input_name").map(|name| name.value).filter(|name| !name.is_empty());
    let most_bytes = fields.whole("max_src_image_size", [0, u32::MAX.into()]).map(|bytes| bytes as usize);
    let fixed = fixed(fields, (is_dynamic == Some(false)).then_some(strict));
    // These are reserved, or say how an NPU reads its lines.
    ["support_rotation", "single_line_mode"].into_iter().for_each(|key| _ = fields.switch(key));
    ["cpadding_value", "raw_rgbir_to_f16_n", "input_edge_idx"].into_iter().for_each(|key| _ = fields.float(key));
    if let Some((place, _)) =
        fields.place("rotation_angle").zip(fields.float("rotation_angle")).filter(|it| it.1 != 0.0)
    {
        fields.diagnostics.error(&place, "an image cannot be rotated");
    }
    let needed = match is_dynamic {
        None => "aipp_mode",
        Some(false) => "input_format",
        Some(true) => "max_src_image_size",
    };
    if given.get(needed).is_none() {
        fields.diagnostics.error(place, format!("this block needs `{needed}`"));
    }
    let mode = if is_dynamic? { Mode::PerCall(most_bytes?) } else { Mode::Fixed(fixed?) };
    Some(Image { input: name.map_or(Target::Position(position), Target::Name), place: place.clone(), mode })
}

/// Every key is checked, but those under a switch that is off count for nothing. `strict` is `None` if none counts.
fn fixed(fields: &mut Fields<'_>, strict: Option<bool>) -> Option<Fixed> {
    use PixelFormat::{Bgr, Bgrx, Grey, Nv12, Nv21, Rgb, Rgbx, Xbgr, Xrgb};
    let formats = [("RGB888_U8", Rgb), ("XRGB8888_U8", Rgbx), ("YUV420SP_U8", Nv12), ("YUV400_U8", Grey)];
    let places = fields.rest.clone();
    let format = fields.word("input_format", &formats, formats.len());
    let [crops, pads, converts, swaps, skips_first, resizes] =
        ["crop", "padding", "csc_switch", "rbuv_swap_switch", "ax_swap_switch", "resize"]
            .map(|key| fields.switch(key) == Some(true));
    let mut sides = |keys: [&str; 2]| keys.map(|key| fields.whole(key, SIDE).unwrap_or(0) as u32);
    let [size, start, crop, resize, before, after] = [
        ["src_image_size_h", "src_image_size_w"],
        ["load_start_pos_h", "load_start_pos_w"],
        ["crop_size_h", "crop_size_w"],
        ["resize_output_h", "resize_output_w"],
        ["top_padding_size", "left_padding_size"],
        ["bottom_padding_size", "right_padding_size"],
    ]
    .map(&mut sides);

    let is_yuv = format == Some(Nv12);
    let defaults = match is_yuv {
        true => [[298, 516, 0], [298, -100, -208], [298, 0, 409]],
        false => [[66, 129, 25], [-38, -74, 112], [112, -94, -18]],
    };
    let entry = [i16::MIN.into(), i16::MAX.into()];
    let matrix =
        from_fn(|i| from_fn(|j| fields.whole(&format!("matrix_r{i}c{j}"), entry).unwrap_or(defaults[i][j]) as i16));
    let [input_bias, output_bias] = ["input", "output"]
        .map(|end| from_fn(|i| fields.whole(&format!("{end}_bias_{i}"), BYTE).unwrap_or([16, 128, 128][i]) as u8));
    let [mean @ .., _]: [f32; 4] = from_fn(|i| {
        fields.whole(&format!("mean_chn_{i}"), BYTE).unwrap_or(0) as f32
            + fields.float(&format!("min_chn_{i}")).unwrap_or(0.0)
    });
    let [scale @ .., _]: [f32; 4] = from_fn(|i| fields.float(&format!("var_reci_chn_{i}")).unwrap_or(1.0));
    let padding_value = fields.float("padding_value").unwrap_or(0.0);

    let (format, mut report) = (format?, Report::new(strict?, fields.diagnostics));
    for (is_so, key, what) in [
        (size.iter().any(|&side| side > 4096), "input_format", "a source with a side over 4096"),
        (
            (crops || pads) && size.contains(&0),
            if crops { "crop" } else { "padding" },
            "this without the source's size",
        ),
        (
            crops && is_yuv && start.iter().any(|first| first % 2 == 1),
            "crop",
            "a crop of YUV420SP that starts at an odd place",
        ),
        (pads && before.iter().chain(&after).any(|&side| side > 32), "padding", "padding of over 32 pixels"),
        (converts && format == Grey, "csc_switch", "a colour matrix for YUV400"),
        (skips_first && format != Rgbx, "ax_swap_switch", "this for a format other than XRGB"),
        (resizes, "resize", "resizing, on all but one chip"),
    ] {
        places.get(key).filter(|_| is_so).inspect(|value| _ = report.quirk(&value.place, what));
    }
    let swapped = match (format, swaps, skips_first) {
        (Rgb, true, _) => Bgr,
        (Nv12, true, _) => Nv21,
        (Rgbx, true, false) => Bgrx,
        (Rgbx, false, true) => Xrgb,
        (Rgbx, true, true) => Xbgr,
        _ => format,
    };
    let mut settings =
        ImageSettings { format: swapped, mean, scale, padding_value, ..ImageSettings::new(Rgb, size[0], size[1]) };
    let pairs = |is_on: bool, [a, b]: [u32; 2], [c, d]: [u32; 2]| if is_on { [a, b, c, d] } else { [0; 4] };
    (settings.crop, settings.padding) = (pairs(crops, start, crop), pairs(pads, before, after));
    if converts {
        settings.matrix = matrix;
        if is_yuv { settings.input_bias = input_bias } else { settings.output_bias = output_bias }
    }
    Some(Fixed { settings, takes_any_size: false, crops, resize: resizes.then_some(resize), to_grey: None })
}
