//! Tensors of `f64`, an element at a time.

#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
}

impl Array {
    pub fn from_fn(shape: &[usize], mut value: impl FnMut(&[usize]) -> f64) -> Self {
        let element = |mut flat: usize| {
            let mut index = vec![0; shape.len()];
            for dim in (0..shape.len()).rev() {
                (index[dim], flat) = (flat % shape[dim], flat / shape[dim]);
            }
            value(&index)
        };
        Self { shape: shape.into(), values: (0..shape.iter().product()).map(element).collect() }
    }

    /// It broadcasts to a longer index.
    pub fn at(&self, index: &[usize]) -> f64 {
        let own = self.shape.iter().zip(&index[index.len() - self.shape.len()..]);
        self.values[own.fold(0, |flat, (&size, &at)| flat * size + if size == 1 { 0 } else { at })]
    }

    pub fn map(&self, each: impl Fn(f64) -> f64) -> Self {
        Self { shape: self.shape.clone(), values: self.values.iter().copied().map(each).collect() }
    }

    /// The elements along an axis, through an index.
    pub(crate) fn line(&self, index: &[usize], axis: usize) -> impl Iterator<Item = f64> + Clone {
        (0..self.shape[axis]).map(move |at| self.at(&with(index, axis, at)))
    }
}

pub(crate) fn with(list: &[usize], axis: usize, value: usize) -> Vec<usize> {
    [&list[..axis], &[value], &list[axis + 1..]].concat()
}

pub(crate) fn broadcast(shapes: &[&[usize]]) -> Vec<usize> {
    let rank = shapes.iter().map(|shape| shape.len()).max().unwrap();
    let dim =
        |back: usize| shapes.iter().filter_map(|shape| shape.iter().rev().nth(back).copied()).find(|&size| size != 1);
    (0..rank).rev().map(|back| dim(back).unwrap_or(1)).collect()
}
