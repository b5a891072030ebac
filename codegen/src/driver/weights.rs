//! Packs a library's weights into their file, and writes the module that knows that file.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Write;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use gearsmith_core::contraction::Unfit;
use gearsmith_core::weights_file::{HEADER, Need, compressed, header_and_index, tensor_checksum};
use miniz_oxide::deflate::core::{
    CompressionStrategy, CompressorOxide, TDEFLFlush, compress_to_output, create_comp_flags_from_zip_params,
};

use crate::diagnostics::Diagnostics;
use crate::library::Library;
use crate::lower::Stored;

pub(super) struct WeightsFile {
    pub bytes: Packed,
    /// Whether the spec wants the weights outside the library, if it says.
    is_external: Option<bool>,
}

/// The bytes of a weights file, which are made a tensor at a time so that the weights are in memory only once.
#[derive(Clone)]
pub(super) struct Packed(Rc<[Piece]>);

enum Piece {
    Ready(Vec<u8>),
    /// It is known to fit its dtype, and is packed again whenever it is read.
    Tensor(Box<Stored>),
}

impl Packed {
    pub fn pieces(&self) -> impl Iterator<Item = Cow<'_, [u8]>> {
        self.0.iter().map(|piece| match piece {
            Piece::Ready(bytes) => bytes.into(),
            Piece::Tensor(stored) => pack(stored).expect("it has been packed before").into(),
        })
    }

    pub fn to_vec(&self) -> Vec<u8> {
        let mut all = Vec::new();
        self.pieces().for_each(|piece| all.extend_from_slice(&piece));
        all
    }
}

/// The first piece has the header, whose checksum covers the rest.
impl Hash for Packed {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.pieces().next().hash(state);
    }
}

/// A tensor as the file has it, with its filling.
fn pack(Stored { data, packing, dtype, .. }: &Stored) -> Result<Vec<u8>, Unfit> {
    let mut bytes = vec![0; packing.bytes(*dtype).next_multiple_of(HEADER)];
    data.pack(packing, *dtype, &mut bytes[..packing.bytes(*dtype)]).map(|()| bytes)
}

impl WeightsFile {
    /// `None` if no weight comes from a file.
    pub fn pack(library: &Library) -> Result<Option<Self>, Diagnostics> {
        let weights = &library.lowered().pool.weights;
        if weights.stored.is_empty() {
            return Ok(None);
        }
        let (mut tensors, mut checksums, mut diagnostics) = (Vec::new(), HashMap::new(), Diagnostics::default());
        for stored @ Stored { name, place, data, offset, .. } in &weights.stored {
            match pack(stored) {
                Ok(bytes) => {
                    checksums.insert(*offset, tensor_checksum(&bytes));
                    // Rounding to integers is slow, and its result takes little room.
                    let is_kept = bytes.len() <= data.bytes.len() / 3;
                    tensors.push(if is_kept { Piece::Ready(bytes) } else { Piece::Tensor(stored.clone().into()) });
                }
                Err(cause) => {
                    diagnostics
                        .error(place, format!("weight `{name}` {cause}"))
                        .help("give it a wider dtype of its own, as in `{ file = \"w.npy\", dtype = \"f32\" }`");
                }
            }
        }
        if diagnostics.has_errors() {
            return Err(diagnostics);
        }
        let needs = weights.needs.iter().map(|needed| (needed.need(), needed.offset));
        let needs =
            needs.map(|(need, at)| (need, at, if need.bytes == 0 { tensor_checksum(&[]) } else { checksums[&at] }));
        let [header, index] = header_and_index(weights.end(), needs).map(Piece::Ready);
        let mut bytes = Packed([header].into_iter().chain(tensors).chain([index]).collect());
        let compressed = weights.stored.iter().filter(|stored| stored.is_compressed).map(|it| {
            let width = it.packing.stripes().map_or(it.dtype.size(), |stripes| stripes.format.bits.count().div_ceil(8));
            (it.offset..it.offset + it.packing.bytes(it.dtype).next_multiple_of(HEADER), width)
        });
        if let tensors @ [_, ..] = &Vec::from_iter(compressed)[..] {
            bytes = Packed([Piece::Ready(compressed::compress(&bytes.to_vec(), tensors, deflate))].into());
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
