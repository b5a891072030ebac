//! Where a package comes from.

use std::path::{Path, PathBuf};

use gearsmith_templates::Dependency;
use toml::Value;

use super::VERSION;
use super::files::{relative, resolve};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Origin {
    /// A resolved folder.
    Path(PathBuf),
    /// The keys that name a git repository or a registry other than crates.io.
    Remote(Vec<(String, String)>),
    /// A version on crates.io, or whatever is patched in for it.
    Version(String),
}

impl Origin {
    /// Reads a dependency in the manifest in `dir`. One that is inherited from the workspace has no origin of its own.
    pub fn declared(dependency: &Value, dir: &Path) -> Option<Self> {
        let key = |key: &str| dependency.get(key).and_then(Value::as_str);
        if let Some(path) = key("path") {
            return Some(Self::Path(resolve(&dir.join(path))));
        }
        if key("git").or(key("registry")).is_none() {
            return dependency.as_str().or(key("version")).map(|version| Self::Version(version.into()));
        }
        let keys = ["git", "branch", "tag", "rev", "registry", "version"].into_iter();
        Some(Self::Remote(keys.filter_map(|name| Some((name.into(), key(name)?.into()))).collect()))
    }

    /// The origin of a package as Cargo resolved it.
    pub fn resolved(package: &cargo_metadata::Package) -> Self {
        let source = package.source.as_ref();
        if source.is_some_and(|source| source.is_crates_io()) {
            return Self::Version(package.version.to_string());
        }
        match source.and_then(|source| source.repr.strip_prefix("git+")) {
            Some(url) => Self::git(url),
            None => Self::Path(resolve(package.manifest_path.with_file_name("").as_std_path())),
        }
    }

    /// Reads `URL?branch=NAME#COMMIT`. To Cargo, a source is the same only if it is asked for in the same way.
    fn git(url: &str) -> Self {
        let url = url.split_once('#').map_or(url, |(url, _commit)| url);
        let (url, query) = url.split_once('?').unwrap_or((url, ""));
        let reference = form_urlencoded::parse(query.as_bytes()).into_owned();
        Self::Remote([("git".into(), url.into())].into_iter().chain(reference).collect())
    }

    /// The origin of the crate in another top folder of the same repository. An unpacked package has none.
    pub fn sibling(&self, folder: &str) -> Option<Self> {
        match self {
            Self::Path(path) => Some(path.with_file_name(folder)).filter(|path| path.is_dir()).map(Self::Path),
            remote => Some(remote.clone()),
        }
    }

    /// The line for the manifest in `dir`.
    pub fn dependency(&self, name: &str, dir: &Path) -> Dependency {
        let keys = match self {
            Self::Path(path) => vec![("path".into(), relative(path, dir))],
            Self::Remote(keys) => keys.clone(),
            Self::Version(version) => vec![("version".into(), version.clone())],
        };
        Dependency { name: name.into(), keys }
    }

    /// The same for one of Gearsmith's crates, at exactly this version, since generated code uses its private items.
    pub fn pinned(&self, name: &str, dir: &Path) -> Dependency {
        let Dependency { name, mut keys } = self.dependency(name, dir);
        keys.retain(|(key, _)| key != "version");
        keys.push(("version".into(), format!("={VERSION}")));
        Dependency { name, keys }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resolved_git_source_is_asked_for_as_it_was_declared() {
        let declared: Value = r#"{ git = "file:///ops", branch = "fix/a+b", optional = true }"#.parse().unwrap();
        let resolved = Origin::git("file:///ops?branch=fix%2Fa%2Bb#0123abc");
        assert_eq!(Origin::declared(&declared, Path::new("/")), Some(resolved));
    }
}
