//! Small models for tests. It shares no code with the importer.
//!
//! ```text
//! input x f32 batch 32        # a name, a dtype, and dims
//! weight w 32 8               # seeded values from -0.5 to 0.5
//! integers q i8 32 8          # seeded bytes, as `i8`, `u8`, `i32` or `f32`
//! typed zero u8 128           # one value of such a dtype, for any dims that follow
//! y = MatMul x w              # the node is called `y_node`
//! z = Reshape y [-1,2,4]      # 2.0 is a float constant, and 2 and [2] are i64
//! t = Transpose z perm=[0,2,1]
//! u = If c then_branch={Neg,x} else_branch={Exp,x}    # each is one node, here `then_branch_node`
//! in own input i i64          # a line of the subgraph `own`, which an attribute names as in `body=@own`
//! output t f32
//! opset 23                    # 17 without this line
//! function old 11 b = Neg a   # an overload of `own::F`, its opset and its one node. Call it as `own::F:old`
//! ```

mod array;
mod encode;
mod reference;

pub use array::Array;

#[derive(Default)]
pub struct Model {
    /// Each with its dtype and dims.
    inputs: Vec<Vec<String>>,
    outputs: Vec<Vec<String>>,
    /// Each with whether it holds integers.
    pub constants: Vec<(String, Array, bool)>,
    /// The dtypes of those that are neither `f32` nor `i64`.
    dtypes: Vec<(String, String)>,
    nodes: Vec<Node>,
    opset: Option<i64>,
    /// Each with its overload and its opset.
    functions: Vec<(String, i64, Node)>,
    /// The file that the first constant is said to lie in.
    pub external: Option<String>,
}

struct Node {
    kind: String,
    inputs: Vec<String>,
    output: String,
    attributes: Vec<(String, String)>,
}

/// The values of `2.0`, `2` or `[1,2]`.
fn literal(text: &str) -> Option<Array> {
    let values = text
        .trim_matches(['[', ']'])
        .split_terminator(',')
        .map(|item| item.parse().ok())
        .collect::<Option<Vec<f64>>>()?;
    Some(Array { shape: if text.starts_with('[') { vec![values.len()] } else { Vec::new() }, values })
}

impl Model {
    fn dtype(&self, constant: &str) -> Option<&str> {
        self.dtypes.iter().find(|(name, _)| name == constant).map(|(_, dtype)| &**dtype)
    }

    pub fn parse(text: &str) -> Self {
        let (mut model, mut random) = (Self::default(), fastrand::Rng::with_seed(7));
        let mut subgraphs = std::collections::HashMap::<String, String>::new();
        for line in text.lines().flat_map(|line| line.split('#').next().unwrap().split(';')) {
            let words: Vec<String> = line.split_whitespace().map(String::from).collect();
            match words.first().map(String::as_str) {
                None => {}
                Some("input") => model.inputs.push(words[1..].into()),
                Some("output") => model.outputs.push(words[1..].into()),
                Some("in") => {
                    *subgraphs.entry(format!("@{}", words[1])).or_insert("@".into()) += &(words[2..].join(" ") + ";")
                }
                Some("opset") => model.opset = words[1].parse().ok(),
                Some("function") => {
                    let node = Self::parse(&words[3..].join(" ")).nodes.remove(0);
                    model.functions.push((words[1].clone(), words[2].parse().unwrap(), node));
                }
                Some("weight") => {
                    let shape: Vec<usize> = words[2..].iter().map(|dim| dim.parse().unwrap()).collect();
                    model.constants.push((
                        words[1].clone(),
                        Array::from_fn(&shape, |_| f64::from(random.f32() - 0.5)),
                        false,
                    ));
                }
                Some(kind @ ("integers" | "typed")) => {
                    let (only, dims) = words[3..].split_at(usize::from(kind == "typed"));
                    let shape: Vec<usize> = dims.iter().map(|dim| dim.parse().unwrap()).collect();
                    let least = if words[2] == "u8" { 0 } else { -128 };
                    let value = |_: &_| {
                        only.first().map_or_else(|| random.i32(least..least + 256).into(), |it| it.parse().unwrap())
                    };
                    model.constants.push((words[1].clone(), Array::from_fn(&shape, value), words[2] != "f32"));
                    model.dtypes.push((words[1].clone(), words[2].clone()));
                }
                Some(output) => {
                    let (attributes, inputs): (Vec<_>, Vec<_>) =
                        words[3..].iter().cloned().partition(|word| word.contains('='));
                    for (name, array) in inputs.iter().filter_map(|name| Some((name, literal(name)?))) {
                        let array = array.map(|value| if name.contains('.') { f64::from(value as f32) } else { value });
                        if model.constants.iter().all(|constant| constant.0 != *name) {
                            model.constants.push((name.clone(), array, !name.contains('.')));
                        }
                    }
                    let attributes = attributes
                        .iter()
                        .flat_map(|word| word.split_once('='))
                        .map(|(key, value)| (key.into(), subgraphs.get(value).map_or(value, |text| text).into()));
                    model.nodes.push(Node {
                        kind: words[2].clone(),
                        inputs,
                        output: output.into(),
                        attributes: attributes.collect(),
                    });
                }
            }
        }
        model
    }
}
