//! Packs a library's weights into their file, and writes the module that knows that file.

use std::fmt::Write;

use gearsmith_core::weights_file::{self, HEADER, Need, compressed};
use miniz_oxide::deflate::core::{
    CompressionStrategy, CompressorOxide, TDEFLFlush, compress_to_output, create_comp_flags_from_zip_params,
};

use crate::diagnostics::Diagnostics;
use crate::library::Library;
use crate::lower::Stored;

pub(super) struct WeightsFile {
    pub bytes: Vec<u8>,
    /// What the spec says, if anything.
    is_external: Option<bool>,
}

impl WeightsFile {
    /// `None` if no weight comes from a file.
    pub fn pack(library: &Library) -> Result<Option<Self>, Diagnostics> {
        let weights = &library.lowered().pool.weights;
        if weights.stored.is_empty() {
            return Ok(None);
        }
        let (mut bytes, mut diagnostics) = (vec![0; weights.end()], Diagnostics::default());
        for Stored { name, place, data, packing, dtype, offset, .. } in &weights.stored {
            if let Err(cause) = data.pack(packing, *dtype, &mut bytes[*offset..][..packing.bytes(*dtype)]) {
                diagnostics
                    .error(place, format!("weight `{name}` {cause}"))
                    .help("give it a wider dtype of its own, as in `{ file = \"w.npy\", dtype = \"f32\" }`");
            }
        }
        if diagnostics.has_errors() {
            return Err(diagnostics);
        }
        weights_file::seal(&mut bytes, weights.needs.iter().map(|needed| (needed.need(), needed.offset)));
        let compressed = weights.stored.iter().filter(|stored| stored.is_compressed).map(|it| {
            let width = it.packing.stripes().map_or(it.dtype.size(), |stripes| stripes.format.bits.count().div_ceil(8));
            (it.offset..it.offset + it.packing.bytes(it.dtype).next_multiple_of(HEADER), width)
        });
        if let tensors @ [_, ..] = &Vec::from_iter(compressed)[..] {
            bytes = compressed::compress(&bytes, tensors, deflate);
        }
        Ok(Some(Self { bytes, is_external: library.entries().find_map(|entry| entry.options.external_weights()) }))
    }

    pub fn name(library: &Library) -> String {
        format!("{}.weights", library.name())
    }

    pub fn is_embedded(&self, by_default: bool) -> bool {
        self.is_external.map_or(by_default, |is_external| !is_external)
    }

    /// The Rust of the module that says what the library needs of the file. It lies beside the file, if it embeds it.
    pub fn module(library: &Library, embeds: bool) -> String {
        let (name, mut needs) = (Self::name(library), String::new());
        for needed in &library.lowered().pool.weights.needs {
            let Need { entry, name, dtype, shape, format, bytes, as_floats, first } = needed.need();
            let _ = writeln!(
                needs,
                "    Need {{ entry: {entry:?}, name: {name:?}, dtype: DType::{dtype:?}, shape: &{shape:?}, \
                 format: {format:?}, bytes: {bytes}, as_floats: {as_floats:?}, first: {first:?} }},"
            );
        }
        let embedded = if embeds { format!("Some(&Aligned(*include_bytes!({name:?})))") } else { "None".into() };
        let check = match library.lowered().pool.weights.need_compression() {
            true => "const _: () = assert!(HAS_COMPRESSION, \"turn on the feature `compression` of `gearsmith`\");\n\n",
            false => "",
        };
        format!(
            "use ::gearsmith::__private::*;\n\n{check}\
             pub static FILE: WeightsFile = WeightsFile::new({name:?}, NEEDS, EMBEDDED);\n\n\
             static EMBEDDED: Option<&Aligned<[u8]>> = {embedded};\n\n\
             static NEEDS: &[Need<'static>] = &[\n{needs}];\n"
        )
    }
}

/// Weights seldom repeat, so a search for more than runs of one byte only takes time, and finds matches that do not pay.
fn deflate(bytes: &[u8]) -> Vec<u8> {
    let (flags, mut stream) = (create_comp_flags_from_zip_params(6, 0, CompressionStrategy::RLE as i32), Vec::new());
    compress_to_output(&mut CompressorOxide::new(flags), bytes, TDEFLFlush::Finish, |piece| {
        stream.extend(piece);
        true
    });
    stream
}
