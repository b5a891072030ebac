//! Lets two static libraries share a program.
//!
//! Link-time optimisation merges the standard library into a library's own object, and leaves a few of its symbols
//! global. A linker would refuse the second definition of each, so they are made weak.

use std::fs;
use std::mem::offset_of;
use std::path::Path;

use anyhow::Context;
use object::elf::{FileHeader32, FileHeader64, SHT_SYMTAB, STB_GLOBAL, STB_WEAK, Sym32, Sym64};
use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, Sym};
use object::{Endianness, FileKind};

use crate::files::cannot_write;

/// Rewrites an archive of ELF objects.
pub fn weaken_rust_symbols(path: &Path) -> anyhow::Result<()> {
    let (mut bytes, mut places) = (fs::read(path)?, Vec::new());
    for member in ArchiveFile::parse(&bytes[..])?.members() {
        let object = member?.data(&bytes[..])?;
        let (symbols, info) = match FileKind::parse(object) {
            Ok(FileKind::Elf32) => (shared::<FileHeader32<_>>(object)?, offset_of!(Sym32<Endianness>, st_info)),
            Ok(FileKind::Elf64) => (shared::<FileHeader64<_>>(object)?, offset_of!(Sym64<Endianness>, st_info)),
            _ => continue,
        };
        places.extend(symbols.into_iter().map(|address| address + info - bytes.as_ptr().addr()));
    }
    for place in places {
        // The binding is the high half of the byte, and the type the low.
        bytes[place] = (STB_WEAK.0 << 4) | (bytes[place] & 0xF);
    }
    fs::write(path, bytes).with_context(|| cannot_write(path))
}

/// The addresses of an object's symbols that every Rust library defines.
fn shared<Elf: FileHeader<Endian = Endianness>>(object: &[u8]) -> object::Result<Vec<usize>> {
    let header = Elf::parse(object)?;
    let endian = header.endian()?;
    let table = header.sections(endian, object)?.symbols(endian, object, SHT_SYMTAB)?;
    let is_shared = |symbol: &&Elf::Sym| {
        let name = symbol.name(endian, table.strings()).unwrap_or_default();
        let is_rusts = name == b"rust_eh_personality" || name.starts_with(b"_R") || name.starts_with(b"_ZN");
        is_rusts && symbol.st_bind() == STB_GLOBAL && !symbol.is_undefined(endian)
    };
    Ok(table.iter().filter(is_shared).map(|symbol| std::ptr::from_ref(symbol).addr()).collect())
}
