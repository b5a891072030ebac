//! A model as the bytes of an ONNX file.

use crate::{Model, Node, literal};

fn varint(value: u64) -> Vec<u8> {
    if value < 128 { vec![value as u8] } else { [vec![value as u8 | 128], varint(value >> 7)].concat() }
}

fn number(tag: u64, value: i64) -> Vec<u8> {
    [varint(tag << 3), varint(value as u64)].concat()
}

fn bytes(tag: u64, content: impl AsRef<[u8]>) -> Vec<u8> {
    [varint(tag << 3 | 2), varint(content.as_ref().len() as u64), content.as_ref().into()].concat()
}

impl Model {
    fn graph(&self) -> Vec<u8> {
        let constants = self.constants.iter().enumerate().map(|(index, (name, array, is_int))| {
            let (dtype, size) = code(self.dtype(name).unwrap_or(if *is_int { "i64" } else { "f32" }));
            let element = |&value: &f64| {
                if *is_int {
                    (value as i64).to_le_bytes()[..size].to_vec()
                } else {
                    (value as f32).to_le_bytes().into()
                }
            };
            let data = match self.external.as_ref().filter(|_| index == 0) {
                Some(file) => [bytes(13, [bytes(1, "location"), bytes(2, file)].concat()), number(14, 1)].concat(),
                None => bytes(9, array.values.iter().flat_map(element).collect::<Vec<u8>>()),
            };
            let dims = array.shape.iter().flat_map(|&size| number(1, size as i64)).collect();
            bytes(5, [dims, number(2, dtype), bytes(8, name), data].concat())
        });
        let ends = [(11, &self.inputs), (12, &self.outputs)]
            .map(|(tag, all)| all.iter().flat_map(|words| bytes(tag, value(words))).collect());
        self.nodes.iter().map(|own| bytes(1, node(own))).chain(constants).chain(ends).flatten().collect()
    }

    pub fn encode(&self) -> Vec<u8> {
        let functions = self.functions.iter().flat_map(|(overload, opset, own)| {
            let ends = [bytes(4, &own.inputs[0]), bytes(5, &own.output)].concat();
            let name = [bytes(1, "F"), bytes(10, "own"), bytes(13, overload)].concat();
            bytes(25, [name, ends, bytes(7, node(own)), bytes(9, number(2, *opset))].concat())
        });
        let opset = bytes(8, number(2, self.opset.unwrap_or(17)));
        [number(1, 8), bytes(7, self.graph()), opset, functions.collect()].concat()
    }
}

/// ONNX's number for a dtype, and its bytes.
fn code(dtype: &str) -> (i64, usize) {
    let all = [
        ("f32", 1, 4),
        ("u8", 2, 1),
        ("i8", 3, 1),
        ("i32", 6, 4),
        ("i64", 7, 8),
        ("bool", 9, 1),
        ("f16", 10, 2),
        ("f64", 11, 8),
        ("u16", 4, 2),
        ("u64", 13, 8),
        ("string", 8, 0),
    ];
    all.into_iter().find(|it| it.0 == dtype).map(|it| (it.1, it.2)).unwrap()
}

fn value(words: &[String]) -> Vec<u8> {
    let dtype = code(&words[1]).0;
    let dims: Vec<u8> =
        words[2..].iter().flat_map(|dim| bytes(1, dim.parse().map_or(bytes(2, dim), |size| number(1, size)))).collect();
    [bytes(1, &words[0]), bytes(2, bytes(1, [number(1, dtype), bytes(2, dims)].concat()))].concat()
}

fn node(Node { kind, inputs, output, attributes }: &Node) -> Vec<u8> {
    let attribute = |(name, text): &(String, String)| {
        let (kind, value) = match literal(text) {
            None if text.starts_with('{') => {
                let own = Model::parse(&format!("{name} = {}", text.trim_matches(['{', '}']).replace(',', " ")));
                (5, bytes(6, [bytes(1, node(&own.nodes[0])), bytes(12, bytes(1, name))].concat()))
            }
            None if text.starts_with('@') => (5, bytes(6, Model::parse(&text[1..]).graph())),
            None => (3, bytes(4, text)),
            Some(list) if text.starts_with('[') => {
                (7, list.values.iter().flat_map(|&value| number(8, value as i64)).collect())
            }
            Some(one) if text.contains('.') => (1, [&[2 << 3 | 5], &(one.values[0] as f32).to_le_bytes()[..]].concat()),
            Some(one) => (2, number(3, one.values[0] as i64)),
        };
        bytes(5, [bytes(1, name), value, number(20, kind)].concat())
    };
    let (domain, kind) = kind.split_once("::").unwrap_or(("", kind));
    let (kind, overload) = kind.split_once(':').unwrap_or((kind, ""));
    let inputs = inputs.iter().flat_map(|name| bytes(1, name.trim_matches('_'))).collect();
    let attributes = attributes.iter().flat_map(attribute).collect();
    let outputs = output.split(',').flat_map(|name| bytes(2, name)).collect();
    [
        inputs,
        outputs,
        bytes(3, format!("{output}_node")),
        bytes(4, kind),
        attributes,
        bytes(7, domain),
        bytes(8, overload),
    ]
    .concat()
}
