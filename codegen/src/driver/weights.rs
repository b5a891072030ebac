//! Packs a library's weights into their file, and writes the module that knows that file.

use std::io::Write;

use gearsmith_core::Listed;
use gearsmith_core::weights_file::Header;

use crate::diagnostics::Diagnostics;
use crate::library::Library;
use crate::lower::Stored;

pub(super) struct WeightsFile {
    pub bytes: Vec<u8>,
    header: Header,
    /// What the spec says, if anything.
    is_external: Option<bool>,
}

impl WeightsFile {
    /// `None` if no weight comes from a file.
    pub fn pack(library: &Library) -> Result<Option<Self>, Diagnostics> {
        let all = || library.lowered().pool.stored.all().iter().map(|named| &named.item);
        let Some(last) = all().next_back() else { return Ok(None) };
        let (mut bytes, mut diagnostics) = (vec![0; last.end()], Diagnostics::default());
        for Stored { name, place, data, packing, dtype, offset } in all() {
            let size = data.dtype.size();
            let read = |index: isize, count: usize| &data.bytes[index as usize * size..][..count * size];
            if let Err(value) = packing.pack((data.dtype, read), *dtype, &mut bytes[*offset..][..packing.bytes(*dtype)])
            {
                diagnostics
                    .error(place, format!("weight `{name}` holds {value:e}, which is too large for {dtype}"))
                    .help("give it a wider dtype of its own, as in `{ file = \"w.npy\", dtype = \"f32\" }`");
            }
            let (shape, form) = (Listed(&data.shape), packing.shape());
            let _ = writeln!(bytes, "{name:?}: {dtype}{shape} as {} at {offset}", Listed(&form));
        }
        let is_external = library.entries().find_map(|entry| entry.options.external_weights());
        if diagnostics.has_errors() {
            Err(diagnostics)
        } else {
            Ok(Some(Self { header: Header::seal(&mut bytes), bytes, is_external }))
        }
    }

    pub fn name(library: &Library) -> String {
        format!("{}.weights", library.name())
    }

    pub fn is_embedded(&self, by_default: bool) -> bool {
        self.is_external.map_or(by_default, |is_external| !is_external)
    }

    /// The Rust of a module that lies beside the file, if it embeds it.
    pub fn module(&self, name: &str, embeds: bool) -> String {
        let Header { length, digest } = self.header;
        let embedded = if embeds { format!("Some(&Aligned(*include_bytes!({name:?})))") } else { "None".into() };
        format!(
            "use ::gearsmith::__private::*;\n\n\
             pub static FILE: WeightsFile = WeightsFile {{\n    \
                 name: {name:?},\n    \
                 header: Header {{ length: {length}, digest: {digest:#018x} }},\n    \
                 embedded: {embedded},\n\
             }};\n"
        )
    }
}
