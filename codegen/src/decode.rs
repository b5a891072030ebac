//! The one place where users' bytes become text.

use std::sync::Arc;

use encoding_rs::{DecoderResult, Encoding, GBK, UTF_8, UTF_16BE, UTF_16LE};
use gearsmith_core::limits;

use crate::diagnostics::Diagnostics;
use crate::source::{Place, Source};

/// Decodes UTF-8, UTF-16 or GBK. The text has no byte-order mark, and its lines end in `\n`.
pub(crate) fn decode(name: &str, bytes: &[u8]) -> Result<Arc<Source>, Diagnostics> {
    const SAVE: &str = "save it as plain text in UTF-8";
    if bytes.len() > limits::SOURCE_BYTES {
        let message = format!("`{name}` is larger than the limit of {} MiB", limits::SOURCE_BYTES >> 20);
        return Err(refusal(message, "a spec or a config is a short text file; check that this is the right one"));
    }
    if bytes.starts_with(b"\xFF\xFE\0\0") || bytes.starts_with(b"\0\0\xFE\xFF") {
        return Err(refusal(format!("`{name}` is in UTF-32, as the mark at the start of line 1 shows"), SAVE));
    }
    let (text, undecodable) = to_text(bytes);
    let text = text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\r', "\n");
    let line_at = |offset: usize| text[..offset].matches('\n').count() + 1;
    if let Some(offset) = text.find('\0') {
        return Err(refusal(format!("`{name}` is not text: line {} holds a zero byte", line_at(offset)), SAVE));
    }
    match undecodable {
        Some(tried) => Err(refusal(format!("line {} of `{name}` is not valid {tried}", line_at(text.len())), SAVE)),
        None => Ok(Source::new(name, text)),
    }
}

/// As much text as can be decoded and, if that is not all of it, the encodings that were tried.
fn to_text(bytes: &[u8]) -> (String, Option<&'static str>) {
    if let Some(encoding) = Encoding::for_bom(bytes).map(|(encoding, _)| encoding).or_else(|| unmarked_utf16(bytes)) {
        return match decode_as(encoding, bytes) {
            Ok(text) => (text, None),
            Err(start) => (start, Some(encoding.name())),
        };
    }
    let further = |a: String, b: String| if a.lines().count() >= b.lines().count() { a } else { b };
    match decode_as(UTF_8, bytes).or_else(|utf8| decode_as(GBK, bytes).map_err(|gbk| further(utf8, gbk))) {
        Ok(text) => (text, None),
        Err(start) => (start, Some("UTF-8 or GBK")),
    }
}

/// Every ASCII character has a zero byte in UTF-16, always on the same side. Text in the other encodings has none.
fn unmarked_utf16(bytes: &[u8]) -> Option<&'static Encoding> {
    let zeros = |side: usize| bytes.iter().skip(side).step_by(2).filter(|byte| **byte == 0).count();
    let (even, odd) = (zeros(0), zeros(1));
    let lopsided = even.abs_diff(odd) > bytes.len() / 16;
    lopsided.then_some(if odd > even { UTF_16LE } else { UTF_16BE })
}

/// The text; or, as the error, the text before the first malformed sequence.
fn decode_as(encoding: &'static Encoding, bytes: &[u8]) -> Result<String, String> {
    let mut decoder = encoding.new_decoder_without_bom_handling();
    let room = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
    let mut text = String::with_capacity(room.unwrap_or_default());
    match decoder.decode_to_string_without_replacement(bytes, &mut text, true).0 {
        DecoderResult::InputEmpty => Ok(text),
        DecoderResult::Malformed(..) | DecoderResult::OutputFull => Err(text),
    }
}

fn refusal(message: String, help: &str) -> Diagnostics {
    let mut diagnostics = Diagnostics::default();
    diagnostics.error(&Place::Nowhere, message).help(help);
    diagnostics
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
            GBK.encode(TEXT).0.into_owned(),
            utf16(TEXT, u16::to_le_bytes),
            utf16(TEXT, u16::to_be_bytes),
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
        let cases: [(&[u8], &str); 6] = [
            (b"a=1\r\n# caf\xE9\r\n", "line 2 of `a.ini` is not valid UTF-8 or GBK"),
            (b"\xEF\xBB\xBFa=1\n\n\xB6\xAF", "line 3 of `a.ini` is not valid UTF-8"),
            (b"\xFF\xFEa\0\n\0b", "line 2 of `a.ini` is not valid UTF-16LE"),
            (b"\xFF\xFE\0\0a\0\0\0", "`a.ini` is in UTF-32, as the mark at the start of line 1 shows"),
            (b"a=1\nb=\0\0\x01", "`a.ini` is not text: line 2 holds a zero byte"),
            (&vec![b' '; limits::SOURCE_BYTES + 1], "`a.ini` is larger than the limit of 4 MiB"),
        ];
        for (bytes, message) in cases {
            assert_eq!(decode("a.ini", bytes).unwrap_err().errors().next().unwrap().message, message);
        }
    }
}
