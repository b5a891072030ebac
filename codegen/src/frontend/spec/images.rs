//! Reads the `images` of a `[model.*]`.

use gearsmith_core::moves::{ImageSettings, PixelFormat};

use crate::diagnostics::Diagnostics;
use crate::document::{Kind, Table, Value};
use crate::frontend::image::{Fixed, Image, Mode, Target};

const KEYS: [&str; 11] = [
    "format",
    "size",
    "crop",
    "resize",
    "padding",
    "padding_value",
    "color_space",
    "channels",
    "mean",
    "std",
    "per_call",
];

/// From Y, U and V to red, green and blue in 256ths, and the Y of black.
type ColourSpace = ([[i16; 3]; 3], u8);

#[rustfmt::skip]
const COLOUR_SPACES: [(ColourSpace, &str); 4] = [
    (([[298, 0, 409], [298, -100, -208], [298, 516, 0]], 16), "bt601"),
    (([[256, 0, 359], [256, -88, -183], [256, 454, 0]], 0), "bt601_full"),
    (([[298, 0, 459], [298, -55, -136], [298, 541, 0]], 16), "bt709"),
    (([[256, 0, 403], [256, -48, -120], [256, 475, 0]], 0), "bt709_full"),
];

/// An image with an error is left out.
pub(super) fn read(images: &Value, diagnostics: &mut Diagnostics) -> Vec<Image> {
    let entries = images.table("`images`", diagnostics).map_or(&[][..], |table| &table.entries);
    let image = |(name, keys): &(crate::source::Text, Value)| {
        let errors = diagnostics.errors().count();
        let mut keys =
            Keys { rest: keys.table(&format!("`images.{}`", name.value), diagnostics)?.clone(), diagnostics };
        if keys.rest.get("format").is_none() && keys.rest.get("per_call").is_none() {
            let help = "give its `format`, such as \"rgb\" or \"nv12\"; or `per_call = true`";
            keys.diagnostics
                .error(&name.place, format!("nothing says what the bytes of `{}` are", name.value))
                .help(help);
            return None;
        }
        let (mode, known) = match keys.switch("per_call") {
            true => (Some(Mode::PerCall(usize::MAX)), ("an image whose settings come with each call", &KEYS[10..])),
            false => (keys.fixed().map(Mode::Fixed), ("an image", &KEYS[..])),
        };
        keys.rest.refuse_rest(known.0, known.1.iter().copied(), diagnostics);
        let image = Image { input: Target::Name(name.value.clone()), place: name.place.clone(), mode: mode? };
        (diagnostics.errors().count() == errors).then_some(image)
    };
    entries.iter().filter_map(image).collect()
}

struct Keys<'a> {
    rest: Table,
    diagnostics: &'a mut Diagnostics,
}

impl Keys<'_> {
    fn fixed(&mut self) -> Option<Fixed> {
        let format = self.word("format", &PixelFormat::ALL);
        let is_bgr = self.word("channels", &[(false, "rgb"), (true, "bgr")]) == Some(true);
        let (size, crop) = (self.sides("size", "[height, width]"), self.sides("crop", "[top, left, height, width]"));
        let resize = match self.rest.get("resize").and_then(Value::switch) {
            Some(_) => self.switch("resize").then_some([0; 2]),
            None => self.sides("resize", "`true` or [height, width]"),
        };
        let padding = self.sides("padding", "[top, left, bottom, right]").unwrap_or_default();
        let [padding_value] = self.floats("padding_value", 0.0);
        let (mean, scale) = (self.floats("mean", 0.0), self.floats("std", 1.0).map(f32::recip));
        let (place, space) =
            (self.rest.get("color_space").map(|it| it.place.clone()), self.word("color_space", &COLOUR_SPACES));

        let [height, width] = size.unwrap_or_default();
        let mut settings =
            ImageSettings { padding, padding_value, mean, scale, ..ImageSettings::new(format?, height, width) };
        settings.crop = crop.unwrap_or_default();
        match space {
            Some((matrix, black)) if settings.format.is_yuv() => {
                (settings.matrix, settings.input_bias[0]) = (matrix, black)
            }
            Some(_) => _ = self.diagnostics.error(&place?, "only \"nv12\" and \"nv21\" have a `color_space`"),
            None => {}
        }
        let to_grey = Some(if settings.format.is_yuv() { [settings.matrix[0][0], 0, 0] } else { [77, 150, 29] });
        if is_bgr {
            settings.matrix.reverse();
        }
        Some(Fixed {
            settings,
            takes_any_size: crop.is_some() || resize.is_some(),
            crops: crop.is_some(),
            resize,
            to_grey,
        })
    }

    fn switch(&mut self, key: &str) -> bool {
        let checked = |value: Value| {
            value.switch().or_else(|| value.expected(&format!("`{key}`"), "`true` or `false`", self.diagnostics))
        };
        self.rest.take(key).and_then(checked).unwrap_or(false)
    }

    fn word<T: Copy>(&mut self, key: &str, words: &[(T, &str)]) -> Option<T> {
        let text = self.rest.take(key)?.text(&format!("`{key}`"), self.diagnostics)?;
        let written = text.value.trim().to_lowercase().replace("gray", "grey");
        let found = words.iter().find(|word| word.1 == written).map(|word| word.0);
        if found.is_none() {
            let error = self.diagnostics.error(&text.place, format!("`{}` is not a value of `{key}`", text.value));
            error.suggest(&written, words.iter().map(|word| word.1));
        }
        found
    }

    fn sides<const N: usize>(&mut self, key: &str, form: &str) -> Option<[u32; N]> {
        let (value, most) = (self.rest.take(key)?, ImageSettings::MOST_PIXELS as i128);
        let side = |item: &Value| {
            if let Kind::Int(side @ 0..) = item.kind { (side <= most).then_some(side as u32) } else { None }
        };
        let sides = value.items().iter().map(side).collect::<Option<Vec<_>>>().and_then(|sides| sides.try_into().ok());
        sides.or_else(|| {
            self.diagnostics.error(&value.place, format!("`{key}` must be {form}, in whole pixels up to {most}"));
            None
        })
    }

    /// One number stands for all. With a default of 1 they divide, and cannot be 0.
    fn floats<const N: usize>(&mut self, key: &str, default: f32) -> [f32; N] {
        let Some(value) = self.rest.take(key) else { return [default; N] };
        let float = |item: &Value| match item.kind {
            Kind::Int(number) => number as f32,
            Kind::Float(number) => number as f32,
            _ => f32::NAN,
        };
        let floats = Vec::from_iter(value.items().iter().map(float));
        if [1, N].contains(&floats.len())
            && floats.iter().all(|it| it.is_finite() && (default == 0.0 || it.is_normal()))
        {
            return std::array::from_fn(|index| floats[index % floats.len()]);
        }
        let (each, not_zero) = (
            if N > 1 { ", or one for each of 3 channels" } else { "" },
            if default == 0.0 { "" } else { " other than 0" },
        );
        self.diagnostics.error(&value.place, format!("`{key}` must be a number{not_zero}{each}"));
        [default; N]
    }
}
