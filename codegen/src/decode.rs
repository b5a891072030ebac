//! The one place where users' bytes become text.

use std::char::REPLACEMENT_CHARACTER;
use std::sync::Arc;

use gearsmith_core::limits;

use crate::diagnostics::Diagnostics;
use crate::source::{Place, Source};

const SAVE: &str = "save the file as plain text in UTF-8";

/// Reads UTF-8, or UTF-16 by its mark. The text has no mark, and its lines end in `\n`.
///
/// Other bytes become U+FFFD, which does no harm in a comment. Readers pass all else to [`check_decoded`].
pub(crate) fn decode(name: &str, bytes: &[u8]) -> Result<Arc<Source>, Diagnostics> {
    if bytes.len() > limits::SOURCE_BYTES {
        let message = format!("`{name}` is larger than the limit of {} MiB", limits::SOURCE_BYTES >> 20);
        return Err(
            Diagnostics::of(message).help("a spec or a config is a short text file; check that this is the right one")
        );
    }
    let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n");
    match text.split('\n').position(|line| line.contains('\0')) {
        Some(line) => {
            Err(Diagnostics::of(format!("`{name}` is not text: line {} holds a zero byte", line + 1)).help(SAVE))
        }
        None => Ok(Source::new(name, text)),
    }
}

/// Whether all the text at `place` could be decoded. If not, that is an error.
pub(crate) fn check_decoded(place: &Place, diagnostics: &mut Diagnostics) -> bool {
    let Place::Bytes(source, bytes) = place else { return true };
    let Some(offset) = source.text.get(bytes.clone()).and_then(|text| text.find(REPLACEMENT_CHARACTER)) else {
        return true;
    };
    let start = bytes.start + offset;
    diagnostics.error(&source.place(start..start + REPLACEMENT_CHARACTER.len_utf8()), "this is not UTF-8").help(SAVE);
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "# 动态分档\nshape = \"图像:1,3\"\n";

    fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(order).collect()
    }

    #[test]
    fn every_way_of_saving_gives_the_same_text() {
        let marked = format!("\u{FEFF}{TEXT}");
        let files = [
            TEXT.into(),
            marked.clone().into(),
            TEXT.replace('\n', "\r\n").into(),
            TEXT.replace('\n', "\r").into(),
            utf16(&marked, u16::to_le_bytes),
            utf16(&marked, u16::to_be_bytes),
        ];
        for bytes in files {
            assert_eq!(decode("a.ini", &bytes).unwrap().text, TEXT, "{bytes:x?}");
        }
        assert_eq!(decode("a.ini", b"").unwrap().text, "");
    }

    #[test]
    fn a_refusal_names_the_cause_and_the_line() {
        let cases: [(&[u8], &str); 4] = [
            (&utf16(TEXT, u16::to_le_bytes), "`a.ini` is not text: line 1 holds a zero byte"),
            (b"\xFF\xFE\0\0a\0\0\0", "`a.ini` is not text: line 1 holds a zero byte"),
            (b"a=1\nb=\0\0\x01", "`a.ini` is not text: line 2 holds a zero byte"),
            (&vec![b' '; limits::SOURCE_BYTES + 1], "`a.ini` is larger than the limit of 4 MiB"),
        ];
        for (bytes, message) in cases {
            assert_eq!(decode("a.ini", bytes).unwrap_err().errors().next().unwrap().message, message);
        }
    }
}
