//! Reads the `#[tiling_data]` struct of a tile-form kernel from the kernel's file, for the Ascend tiling export.

use std::collections::HashSet;

use gearsmith_core::limits;
use gearsmith_templates::{TilingField, TilingStruct};
use proc_macro2::{TokenStream, TokenTree};
use syn::ext::IdentExt;
use syn::{Expr, ExprLit, FieldsNamed, Lit, Type};

use super::stems;
use crate::ir::operator::TileForm;
use crate::places::Places;

/// Words that a field may be called in Rust, but not in C++ or beside its usual macros.
const RESERVED: &str = "alignas alignof and asm auto bitand bitor bool break case catch char class compl concept const \
    consteval constexpr constinit continue decltype default delete do double else enum errno explicit export extern \
    false float for friend goto if inline int linux long mutable namespace new noexcept not nullptr operator or private \
    protected public register requires return short signed sizeof static struct switch template this throw true try \
    typedef typeid typename union unix unsigned using virtual void volatile while xor";

/// What CANN's base class and its setters have under names that a field could take.
const INHERITED: [&str; 14] = [
    "class_name_",
    "data_ptr_",
    "data_size_",
    "field_info_",
    "field_offset_map_",
    "struct_size_",
    "feature_bit_flag",
    "inited_data_ptr",
    "reserved_buf",
    "offset",
    "err_t",
    "memcpy_s",
    "size_t",
    "uint8_t",
];

/// The structs that the kernel's holds, and that one under `name`; or why they cannot be told.
pub(super) fn read(tile: &TileForm, name: &str) -> Result<(Vec<TilingStruct>, TilingStruct), String> {
    let Places::File(source) = &*tile.body.places else { return Err("it is not in a file".into()) };
    let mut reader =
        Reader { declared: declarations(source.text.parse().unwrap_or_default()), name, nested: Vec::new() };
    let fields = reader.fields(&type_name(&tile.data)?, 0)?;
    let nested = reader.nested.into_iter().map(|(_, each)| each).collect();
    Ok((nested, TilingStruct { name: name.into(), fields }))
}

/// The name and the braces of every `struct NAME { … }`, at any depth.
fn declarations(file: TokenStream) -> Vec<(String, TokenTree)> {
    let (mut found, mut pending) = (Vec::new(), vec![file]);
    while let Some(tokens) = pending.pop() {
        let tokens: Vec<TokenTree> = tokens.into_iter().collect();
        for (index, token) in tokens.iter().enumerate() {
            match (&tokens[..index], token) {
                ([.., TokenTree::Ident(keyword), TokenTree::Ident(name)], TokenTree::Group(_))
                    if keyword == "struct" =>
                {
                    found.push((name.unraw().to_string(), token.clone()))
                }
                (_, TokenTree::Group(group)) => pending.push(group.stream()),
                _ => {}
            }
        }
    }
    found
}

struct Reader<'a> {
    declared: Vec<(String, TokenTree)>,
    name: &'a str,
    /// With its name in Rust.
    nested: Vec<(String, TilingStruct)>,
}

impl Reader<'_> {
    fn fields(&mut self, rust_name: &str, depth: usize) -> Result<Vec<TilingField>, String> {
        let mut named = self.declared.iter().filter(|(name, _)| name == rust_name);
        let (Some((_, braces)), None, true) = (named.next(), named.next(), depth < limits::DEPTH) else {
            return Err(format!("the kernel's file must declare `{rust_name}` once"));
        };
        let fields: FieldsNamed = syn::parse2(braces.clone().into()).map_err(|error| error.to_string())?;
        let written = |field: &syn::Field| field.ident.as_ref().map(|name| name.unraw().to_string());
        let names: Vec<String> = fields.named.iter().filter_map(written).map(usable).collect();
        let names = stems(names.iter().map(String::as_str));
        let fields = fields.named.iter().zip(names).map(|(field, name)| self.field(name, &field.ty, depth));
        fields.collect::<Result<_, _>>().map(apart)
    }

    /// Arrays of arrays are flattened, which leaves the bytes as they are.
    fn field(&mut self, name: String, mut ty: &Type, depth: usize) -> Result<TilingField, String> {
        let mut length = None;
        while let Type::Array(array) = ty {
            let count = match &array.len {
                Expr::Lit(ExprLit { lit: Lit::Int(count), .. }) => count.base10_parse::<usize>().ok(),
                _ => None,
            };
            length = count.and_then(|count| count.checked_mul(length.unwrap_or(1))).filter(|&count| count > 0);
            if length.is_none() {
                return Err(format!("the length of `{name}` must be written as a positive number"));
            }
            ty = &array.elem;
        }
        let rust_name = type_name(ty)?;
        let (element, is_struct) = match &*rust_name {
            "f32" => ("float".into(), false),
            "f64" => ("double".into(), false),
            "u8" | "u16" | "u32" | "u64" => (format!("uint{}_t", &rust_name[1..]), false),
            "i8" | "i16" | "i32" | "i64" => (format!("int{}_t", &rust_name[1..]), false),
            _ if length.is_some() => return Err(format!("`{name}` is an array of structs, which Ascend lacks")),
            _ => (self.nest(rust_name, depth + 1)?, true),
        };
        Ok(TilingField { name, element, length, is_struct })
    }

    /// The name of a nested struct in the header.
    fn nest(&mut self, rust_name: String, depth: usize) -> Result<String, String> {
        if let Some((_, known)) = self.nested.iter().find(|(name, _)| *name == rust_name) {
            return Ok(known.name.clone());
        }
        let fields = self.fields(&rust_name, depth)?;
        let name = format!("{}Part{}", self.name, self.nested.len() + 1);
        self.nested.push((rust_name, TilingStruct { name: name.clone(), fields }));
        Ok(name)
    }
}

/// CANN's macros make several members of each field. One that would meet another's gets `field_` in front.
fn apart(mut fields: Vec<TilingField>) -> Vec<TilingField> {
    let mut taken = HashSet::from(INHERITED.map(String::from));
    let members = |TilingField { name, length, is_struct, .. }: &TilingField| {
        let own = ["_", "_offset_", "_reserve_buf_", "_handler_"].map(|ending| format!("{name}{ending}"));
        // The name itself is the member of a struct, and the parameter of an array's setter.
        let bare = (*is_struct || length.is_some()).then(|| name.clone());
        Vec::from_iter(own.into_iter().chain(["set_", "get_"].map(|start| format!("{start}{name}"))).chain(bare))
    };
    for field in &mut fields {
        while members(field).iter().any(|member| taken.contains(member)) {
            field.name.insert_str(0, "field_");
        }
        taken.extend(members(field));
    }
    fields
}

fn usable(name: String) -> String {
    let starts_with_digit = name.trim_start_matches(|c: char| !c.is_ascii_alphanumeric()).starts_with(char::is_numeric);
    let is_reserved = RESERVED.split(' ').any(|word| word.eq_ignore_ascii_case(name.trim_matches('_')));
    if starts_with_digit || is_reserved { format!("field_{name}") } else { name }
}

fn type_name(ty: &Type) -> Result<String, String> {
    let last = if let Type::Path(path) = ty { path.path.segments.last() } else { None };
    last.map(|segment| segment.ident.unraw().to_string()).ok_or_else(|| "a field's type is not a plain name".into())
}
