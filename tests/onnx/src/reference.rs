//! What a model computes, node by node as it is written, in `f64`.

use std::collections::HashMap;

use crate::array::{broadcast, with};
use crate::{Array, Model, Node, literal};

impl Model {
    /// The value of every name, given the inputs in order.
    pub fn evaluate(&self, inputs: &[Array]) -> HashMap<String, Array> {
        let given = self.inputs.iter().zip(inputs).map(|(words, array)| (words[0].clone(), array.clone()));
        let mut values: HashMap<_, _> =
            given.chain(self.constants.iter().map(|it| (it.0.clone(), it.1.clone()))).collect();
        for node in &self.nodes {
            let mut result = node.evaluate(&node.inputs.iter().filter_map(|name| values.get(name)).collect::<Vec<_>>());
            if node.kind == "QuantizeLinear" {
                let least = if self.dtype(&node.inputs[2]) == Some("i8") { -128.0 } else { 0.0 };
                result = result.map(|value| value.clamp(least, least + 255.0));
            }
            values.insert(node.output.clone(), result);
        }
        values
    }
}

impl Node {
    fn attribute(&self, name: &str, default: f64) -> Vec<f64> {
        self.attributes
            .iter()
            .find(|(key, _)| key == name)
            .map_or(vec![default], |(_, text)| literal(text).unwrap().values)
    }

    fn evaluate(&self, inputs: &[&Array]) -> Array {
        let (x, shapes) = (inputs[0], inputs.iter().map(|input| &input.shape[..]).collect::<Vec<_>>());
        let both = |op: fn(f64, f64) -> f64| Array::from_fn(&broadcast(&shapes), |at| op(x.at(at), inputs[1].at(at)));
        let (last, sizes) = (x.shape.len().saturating_sub(1), |input: usize| {
            Vec::from_iter(inputs[input].values.iter().map(|&it| it as usize))
        });
        let axis = self.attribute("axis", 0.0)[0] as usize;
        let only = |input: usize| inputs.get(input).map_or(0.0, |array| array.values[0]);
        let centred = |input: usize| inputs[input].map(|value| value - only(input + 2));
        let convolved = |x: &Array, w: &Array| {
            let [stride, pad] =
                [("strides", 1.0), ("pads", 0.0)].map(|(name, default)| self.attribute(name, default)[0]);
            convolution(x, w, stride as usize, pad as usize)
        };
        match &*self.kind {
            "QuantizeLinear" => x.map(|x| (x / only(1)).round_ties_even() + only(2)),
            "DequantizeLinear" => x.map(|x| (x - only(2)) * only(1)),
            "MatMulInteger" => matmul(&centred(0), &centred(1)),
            "ConvInteger" => convolved(&centred(0), &centred(1)),
            "com.microsoft::MatMulNBits" => {
                let (bytes, block) = (inputs[1], 2 * shapes[1][2]);
                let weight = |at: &[usize]| {
                    let byte = bytes.at(&[at[1], at[0] / block, at[0] % block / 2]) as u8;
                    (f64::from(byte >> (at[0] % 2 * 4) & 15) - 8.0) * only(2)
                };
                matmul(x, &Array::from_fn(&[x.shape[last], bytes.shape[0]], weight))
            }
            "Add" => both(|a, b| a + b),
            "Sub" => both(|a, b| a - b),
            "Mul" => both(|a, b| a * b),
            "Div" => both(|a, b| a / b),
            "Pow" => both(f64::powf),
            "Less" => both(|a, b| (a < b).into()),
            "Where" => Array::from_fn(&broadcast(&shapes), |at| inputs[if x.at(at) != 0.0 { 1 } else { 2 }].at(at)),
            "Neg" => x.map(|x| -x),
            "Sqrt" => x.map(f64::sqrt),
            "Erf" => x.map(libm::erf),
            "Tanh" => x.map(f64::tanh),
            "Sigmoid" => x.map(|x| 1.0 / (1.0 + (-x).exp())),
            "Relu" => x.map(|x| x.max(0.0)),
            "Cast" if self.attribute("to", 1.0) == [6.0] => x.map(f64::trunc),
            "Cast" | "Identity" => x.clone(),
            "ReduceMean" => {
                Array::from_fn(&with(&x.shape, last, 1), |at| x.line(at, last).sum::<f64>() / x.shape[last] as f64)
            }
            "Softmax" => {
                Array::from_fn(&x.shape, |at| 1.0 / x.line(at, last).map(|other| (other - x.at(at)).exp()).sum::<f64>())
            }
            "MatMul" => matmul(x, inputs[1]),
            "Conv" => {
                let sums = convolved(x, inputs[1]);
                Array::from_fn(&sums.shape, |at| sums.at(at) + inputs.get(2).map_or(0.0, |bias| bias.values[at[1]]))
            }
            "BatchNormalization" => Array::from_fn(&x.shape, |at| {
                let [gamma, beta, mean, variance] = [1, 2, 3, 4].map(|input| inputs[input].values[at[1]]);
                (x.at(at) - mean) / (variance + 1e-5).sqrt() * gamma + beta
            }),
            "InstanceNormalization" => instance_norm(x, inputs[1], inputs[2]),
            "Resize" => {
                let scales = sizes(1);
                let each = |list: &[usize], op: fn(usize, usize) -> usize| {
                    Vec::from_iter(list.iter().zip(&scales).map(|(&a, &b)| op(a, b)))
                };
                Array::from_fn(&each(&x.shape, |a, b| a * b), |at| x.at(&each(at, |a, b| a / b)))
            }
            "Shape" => Array { shape: vec![x.shape.len()], values: x.shape.iter().map(|&size| size as f64).collect() },
            "Range" => Array::from_fn(&[sizes(1)[0] - sizes(0)[0]], |at| x.values[0] + at[0] as f64),
            "Expand" => Array::from_fn(&broadcast(&[&x.shape, &sizes(1)]), |at| x.at(at)),
            "Reshape" => {
                let kept = |(dim, &size): (usize, &f64)| if size == 0.0 { x.shape[dim] } else { size.abs() as usize };
                let mut shape: Vec<usize> = inputs[1].values.iter().enumerate().map(kept).collect();
                if let Some(open) = inputs[1].values.iter().position(|&size| size < 0.0) {
                    shape[open] = x.values.len() / shape.iter().product::<usize>();
                }
                Array { shape, ..x.clone() }
            }
            "Unsqueeze" => {
                let mut result = x.clone();
                sizes(1).into_iter().for_each(|axis| result.shape.insert(axis, 1));
                result
            }
            "Transpose" => {
                let order: Vec<usize> = self.attribute("perm", 0.0).iter().map(|&axis| axis as usize).collect();
                let back = |at: &[usize]| {
                    Vec::from_iter((0..=last).map(|dim| at[order.iter().position(|&own| own == dim).unwrap()]))
                };
                Array::from_fn(&Vec::from_iter(order.iter().map(|&axis| x.shape[axis])), |at| x.at(&back(at)))
            }
            "Gather" => {
                let (rank, length) = (shapes[1].len(), x.shape[0] as f64);
                let row = |at: &[usize]| inputs[1].at(&at[..rank]).rem_euclid(length) as usize;
                Array::from_fn(&[shapes[1], &x.shape[1..]].concat(), |at| x.at(&[&[row(at)], &at[rank..]].concat()))
            }
            "Slice" => {
                let [start, end, axis] = [1, 2, 3].map(|input| sizes(input)[0]);
                Array::from_fn(&with(&x.shape, axis, end.min(x.shape[axis]) - start), |at| {
                    x.at(&with(at, axis, at[axis] + start))
                })
            }
            "Concat" => Array::from_fn(&with(&x.shape, axis, x.shape[axis] + shapes[1][axis]), |at| {
                at[axis].checked_sub(x.shape[axis]).map_or_else(|| x.at(at), |rest| inputs[1].at(&with(at, axis, rest)))
            }),
            other => panic!("there is no reference for {other}"),
        }
    }
}

fn matmul(a: &Array, b: &Array) -> Array {
    let ([a_batch, b_batch], rank) =
        ([a, b].map(|it| &it.shape[..it.shape.len() - 2]), a.shape.len().max(b.shape.len()));
    let shape = [broadcast(&[a_batch, b_batch]), vec![a.shape[a_batch.len()], b.shape[b_batch.len() + 1]]].concat();
    let term = |at: &[usize], term| a.at(&with(at, rank - 1, term)) * b.at(&with(at, rank - 2, term));
    Array::from_fn(&shape, |at| (0..b.shape[b_batch.len()]).map(|index| term(at, index)).sum())
}

fn convolution(x: &Array, w: &Array, stride: usize, pad: usize) -> Array {
    let [height, width] = [2, 3].map(|dim| (x.shape[dim] + 2 * pad - w.shape[dim]) / stride + 1);
    Array::from_fn(&[x.shape[0], w.shape[0], height, width], |at| {
        let terms = Array::from_fn(&w.shape[1..], |tap| {
            let [row, column] =
                [2, 3].map(|dim| (at[dim] * stride + tap[dim - 1]).checked_sub(pad).filter(|&it| it < x.shape[dim]));
            row.zip(column).map_or(0.0, |(row, column)| {
                x.at(&[at[0], at[1] / (w.shape[0] * w.shape[1] / x.shape[1]) * w.shape[1] + tap[0], row, column])
                    * w.at(&[at[1], tap[0], tap[1], tap[2]])
            })
        });
        terms.values.iter().sum()
    })
}

/// Of `[batch, channels, length]`.
fn instance_norm(x: &Array, gamma: &Array, beta: &Array) -> Array {
    let (rows, count) = (with(&x.shape, 2, 1), x.shape[2] as f64);
    let mean = Array::from_fn(&rows, |at| x.line(at, 2).sum::<f64>() / count);
    let variance =
        Array::from_fn(&rows, |at| x.line(at, 2).map(|value| (value - mean.at(at)).powi(2)).sum::<f64>() / count);
    Array::from_fn(&x.shape, |at| {
        (x.at(at) - mean.at(at)) / (variance.at(at) + 1e-5).sqrt() * gamma.values[at[1]] + beta.values[at[1]]
    })
}
