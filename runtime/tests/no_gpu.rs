//! A session that cannot have its GPU is an error, and never moves to the CPU.

use gearsmith::{Device, ErrorKind, Session};

#[test]
fn a_missing_driver_feature_or_gpu_is_named() {
    let error = Session::builder().device(Device::Cuda(999)).build().unwrap_err();
    let causes: &[&str] = match cfg!(feature = "cuda") {
        true => &["cuda:999: there is no NVIDIA driver", "cuda:999: `device_id` is 999, but the number of GPUs is"],
        false => &["cuda:999: this program was built without the feature `cuda`"],
    };
    assert_eq!(error.kind(), ErrorKind::Device);
    assert!(causes.iter().any(|cause| error.to_string().starts_with(cause)), "{error}");
}
