//! The headers of a C library, and the files by which build systems find it.

use std::fmt;

use serde::Serialize;

use crate::render;

/// `NAME.h`.
#[derive(Serialize)]
pub struct CHeader {
    /// An identifier, with which every symbol begins.
    pub name: String,
    pub entries: Vec<CEntry>,
    pub has_states: bool,
}

#[derive(Serialize)]
pub struct CEntry {
    /// Such an entry is called by name alone.
    pub has_state: bool,
    /// As the spec spells it.
    pub name: String,
    /// What its symbols begin with.
    pub symbol: String,
    pub note: String,
    pub parameters: Vec<CParameter>,
}

#[derive(Serialize)]
pub struct CParameter {
    /// Its type and identifier.
    pub declaration: String,
    /// Its name in the spec, and what is declared of it.
    pub note: String,
}

/// `acl/acl.h`. It is the same for every library.
#[derive(Serialize)]
pub struct AclHeader {}

/// `aclnnop/aclnn_geglu.h`. It is the same for every library.
#[derive(Serialize)]
pub struct AclnnHeader {}

/// `NAMEConfig.cmake`.
#[derive(Serialize)]
pub struct CMakeConfig {
    pub name: String,
}

/// `NAME.pc`.
#[derive(Serialize)]
pub struct PkgConfig {
    pub name: String,
}

impl fmt::Display for CMakeConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        render(include_str!("config.cmake.tera"), self, f)
    }
}

impl fmt::Display for PkgConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        render(include_str!("library.pc.tera"), self, f)
    }
}

impl fmt::Display for CHeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        render(include_str!("library.h.tera"), self, f)
    }
}

impl fmt::Display for AclHeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        render(include_str!("acl.h.tera"), self, f)
    }
}

impl fmt::Display for AclnnHeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        render(include_str!("aclnn_geglu.h.tera"), self, f)
    }
}

/// A literal with the UTF-8 bytes of `text`, whatever encoding the compiler assumes.
pub(crate) fn string(text: &str) -> String {
    let escaped = |byte: u8| match byte {
        // Two question marks could begin a trigraph.
        b'"' | b'\\' | b'?' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).into(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(escaped).collect::<String>())
}

/// Text for the inside of `/* … */`, on one line, from which it cannot escape.
pub(crate) fn comment(text: &str) -> String {
    let shown = |c: char| match c {
        _ if c.is_alphanumeric() || (' '..='~').contains(&c) => c.to_string(),
        _ => c.escape_default().to_string(),
    };
    text.chars().map(shown).collect::<String>().replace("*/", "*\\/").replace("/*", "/\\*").replace("??", "?\\?")
}

#[cfg(test)]
mod tests {
    #[test]
    fn users_text_stays_text() {
        assert_eq!(super::string("a\"\\??/\né1"), r#""a\"\\\?\?/\012\303\2511""#);
        assert_eq!(super::comment("*/*/\n门\u{202e}"), r"*\/\*\/\n门\u{202e}");
    }
}
