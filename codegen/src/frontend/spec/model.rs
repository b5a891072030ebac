//! Reads `[model.*]`, and a model that is given on the command line as if it were one.

use super::entry::Reader;
use crate::document::Table;
use crate::frontend::ascend::Arguments;
use crate::ir::Entry;
use crate::source::Text;

#[cfg(feature = "onnx")]
impl Reader<'_> {
    /// `arguments` stand in place of the key `config`.
    pub fn model(&mut self, name: &Text, mut table: Table, arguments: Option<&Arguments>) -> Option<Vec<Entry>> {
        use std::path::Path;

        use super::{entry, images};
        use crate::document::{Kind, Value};
        use crate::frontend::ascend::{Config, map_compression, read_aipp};
        use crate::frontend::onnx::Request;
        use crate::frontend::shapes;
        use crate::options::Options;

        let errors = self.diagnostics.errors().count();
        let [onnx, file] = ["onnx", "config"]
            .map(|key| table.take(key).and_then(|path| path.text(&format!("`{key}`"), self.diagnostics)));
        let mut config =
            arguments.map_or_else(Config::default, |arguments| Config::default().with(arguments, self.diagnostics));
        if let Some(Text { value, place }) = &file {
            let source = self.files.text(value).map_err(|cause| _ = self.diagnostics.error(place, cause)).ok()?;
            config.read_file(&source, false, self.diagnostics);
        }
        let (mut imported, strict) = (Options::default(), arguments.is_some_and(|arguments| arguments.strict));
        let mut notation = config.apply(&mut imported, self.diagnostics);
        let outer = if file.is_some() || arguments.is_some() { Options::of_a_config() } else { Options::default() };
        let path = file
            .as_ref()
            .map(|file| &file.value)
            .or(arguments.and_then(|it| it.config.as_ref()).map(|config| &config.0));
        let folder = path.and_then(|path| Path::new(path).parent()).unwrap_or(Path::new(""));
        let has_table = matches!(table.get("state"), Some(Value { kind: Kind::Table(_), .. }));
        let state = has_table.then(|| table.take("state")).flatten();
        let mut options = self.options(name, &mut table, &outer.and(self.options).and(&imported), folder);
        map_compression(&mut options, (folder, self.files), strict, self.diagnostics);
        let mut images = read_aipp(&options, (folder, self.files), strict, self.diagnostics);
        images.extend(
            table.take("images").iter().flat_map(|own| images::read(own, self.diagnostics)).collect::<Vec<_>>(),
        );
        if self.compilation.study.is_some_and(|study| study.without_images) {
            images.clear();
        }

        if onnx.is_none() && self.diagnostics.errors().count() == errors {
            self.diagnostics
                .error(&name.place, format!("model `{}` has no `onnx`", name.value))
                .help("name its file, as in `onnx = \"model.onnx\"`");
        }
        let Text { value: path, place } = &onnx?;
        let model = self
            .files
            .model(path)
            .map_err(|cause| _ = self.diagnostics.error(place, format!("cannot read `{path}`: {cause}")))
            .ok()?;
        let bind = |given, diagnostics: &mut _| model.bind(given, &options, place, diagnostics);
        let shapes = shapes::take_with(&mut table, (&mut notation, strict), &options, self.diagnostics, bind);
        entry::refuse_rest(&table, "a model", &["onnx", "config", "images"], self.diagnostics);
        let (registry, format, diagnostics) = (self.registry, notation.written_format(), &mut *self.diagnostics);
        let shapes = shapes?;
        let state = model.state(state.as_ref(), &shapes, &options, place, diagnostics);
        Request { model: &model, place, options: &options, registry, format, diagnostics }
            .entries(name, shapes, &images, &state)
    }
}

#[cfg(not(feature = "onnx"))]
impl Reader<'_> {
    pub fn model(&mut self, name: &Text, _: Table, _: Option<&Arguments>) -> Option<Vec<Entry>> {
        self.diagnostics.error(&name.place, super::NO_MODELS);
        None
    }
}
