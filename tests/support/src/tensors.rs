//! Tensors to and from f64. The conversions are those of `half`, not the runtime's.

use gearsmith::{DType, Tensor, bf16, f16};

/// A tensor of `value(index)`, rounded to `dtype`.
pub fn from_fn(dtype: DType, shape: &[usize], mut value: impl FnMut(usize) -> f32) -> Tensor {
    let mut tensor = Tensor::zeros(dtype, shape).unwrap();
    for (index, element) in tensor.as_bytes_mut().unwrap().chunks_exact_mut(dtype.size()).enumerate() {
        match dtype {
            DType::F16 => element.copy_from_slice(&f16::from_f32(value(index)).to_ne_bytes()),
            DType::BF16 => element.copy_from_slice(&bf16::from_f32(value(index)).to_ne_bytes()),
            DType::Bool => element[0] = (value(index) > 0.0).into(),
            _ => element.copy_from_slice(&value(index).to_ne_bytes()),
        }
    }
    tensor
}

/// Values from -4 to 4, the same for the same seed.
pub fn random(dtype: DType, shape: &[usize], seed: u64) -> Tensor {
    let mut random = fastrand::Rng::with_seed(seed);
    from_fn(dtype, shape, |_| random.f32() * 8.0 - 4.0)
}

pub fn values(tensor: &Tensor) -> Vec<f64> {
    match tensor.dtype() {
        DType::F16 => tensor.as_slice::<f16>().unwrap().iter().map(|value| value.to_f32().into()).collect(),
        DType::BF16 => tensor.as_slice::<bf16>().unwrap().iter().map(|value| value.to_f32().into()).collect(),
        DType::Bool => tensor.as_slice::<bool>().unwrap().iter().map(|&value| value.into()).collect(),
        _ => tensor.as_slice::<f32>().unwrap().iter().map(|&value| value.into()).collect(),
    }
}

pub fn copy(tensor: &Tensor) -> Tensor {
    let mut copy = Tensor::zeros(tensor.dtype(), tensor.shape()).unwrap();
    copy.as_bytes_mut().unwrap().copy_from_slice(tensor.as_bytes().unwrap());
    copy
}

/// Whether two lists of tensors have the same shapes and bits. All NaNs count as one, as Rust leaves their bits open.
pub fn identical(ours: &[Tensor], theirs: &[Tensor]) -> bool {
    let bits = |tensor| values(tensor).into_iter().map(|value| (!value.is_nan()).then_some(value.to_bits()));
    let same = |(a, b)| {
        Tensor::spec(a) == Tensor::spec(b) && (a.as_bytes().unwrap() == b.as_bytes().unwrap() || bits(a).eq(bits(b)))
    };
    ours.len() == theirs.len() && ours.iter().zip(theirs).all(same)
}

/// The offset of each element from the first, in row-major order.
pub fn offsets(shape: &[usize], strides: &[isize]) -> Vec<isize> {
    shape.iter().zip(strides).fold(vec![0], |outer, (&size, &stride)| {
        outer.into_iter().flat_map(|start| (0..size as isize).map(move |index| start + index * stride)).collect()
    })
}

/// The strides of a tensor whose dims lie in memory in this order, outermost first.
pub fn strides_in_order(shape: &[usize], order: impl DoubleEndedIterator<Item = usize>) -> Vec<isize> {
    let mut strides = vec![0; shape.len()];
    order.rev().fold(1, |stride, dim| {
        strides[dim] = stride as isize;
        stride * shape[dim]
    });
    strides
}
