//! The forms in which a run takes its operands.

use std::marker::PhantomData;

use super::{Raw, Tensor, View, ViewMut};
use crate::Device;

/// Stands for an output that is written over the input with this number, which is passed as a [`ViewMut`].
///
/// If the kernel splits that input, the first such output takes its first part, the next its second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InPlace(pub usize);

/// One input of a run: a [`View`], a `&Tensor`, an `Option<View>` for an optional operand, or a [`ViewMut`] to run
/// in place.
#[derive(Debug)]
pub struct Input<'a>(pub(crate) Source, pub(crate) PhantomData<&'a [u8]>);

/// One output of a run: a [`ViewMut`], a `&mut Tensor`, or [`InPlace`].
#[derive(Debug)]
pub struct Output<'a>(pub(crate) Target, PhantomData<&'a mut [u8]>);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Source {
    pub raw: Option<Raw>,
    pub writable: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Target {
    At(Raw),
    Over(usize),
}

impl Input<'_> {
    /// An absent one counts as on the host.
    pub(crate) fn device(&self) -> Device {
        self.0.raw.as_ref().map_or(Device::Cpu, |raw| raw.device)
    }
}

impl<'a> From<Option<View<'a>>> for Input<'a> {
    fn from(view: Option<View<'a>>) -> Self {
        Self(Source { raw: view.map(|view| view.raw), writable: false }, PhantomData)
    }
}

impl<'a> From<View<'a>> for Input<'a> {
    fn from(view: View<'a>) -> Self {
        Some(view).into()
    }
}

impl<'a> From<&'a Tensor> for Input<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        tensor.view().into()
    }
}

impl<'a> From<ViewMut<'a>> for Input<'a> {
    fn from(view: ViewMut<'a>) -> Self {
        Self(Source { raw: Some(view.raw), writable: true }, PhantomData)
    }
}

impl<'a> From<ViewMut<'a>> for Output<'a> {
    fn from(view: ViewMut<'a>) -> Self {
        Self(Target::At(view.raw), PhantomData)
    }
}

impl<'a> From<&'a mut Tensor> for Output<'a> {
    fn from(tensor: &'a mut Tensor) -> Self {
        tensor.view_mut().into()
    }
}

impl From<InPlace> for Output<'_> {
    fn from(InPlace(input): InPlace) -> Self {
        Self(Target::Over(input), PhantomData)
    }
}

macro_rules! lists {
    ($(#[$docs:meta])* $list:ident of $item:ident) => {
        $(#[$docs])*
        pub trait $list<'a> {
            #[doc(hidden)]
            fn into_list(self) -> impl AsMut<[$item<'a>]>;
        }

        impl<'a, T: Into<$item<'a>>> $list<'a> for T {
            fn into_list(self) -> impl AsMut<[$item<'a>]> {
                [self.into()]
            }
        }

        impl<'a, T: Into<$item<'a>>, const N: usize> $list<'a> for [T; N] {
            fn into_list(self) -> impl AsMut<[$item<'a>]> {
                self.map(T::into)
            }
        }

        impl<'a> $list<'a> for &mut [$item<'a>] {
            fn into_list(self) -> impl AsMut<[$item<'a>]> {
                self
            }
        }

        lists!($list $item: A 0, B 1);
        lists!($list $item: A 0, B 1, C 2);
        lists!($list $item: A 0, B 1, C 2, D 3);
        lists!($list $item: A 0, B 1, C 2, D 3, E 4);
        lists!($list $item: A 0, B 1, C 2, D 3, E 4, F 5);
    };
    ($list:ident $item:ident: $($type:ident $index:tt),*) => {
        impl<'a, $($type: Into<$item<'a>>),*> $list<'a> for ($($type,)*) {
            fn into_list(self) -> impl AsMut<[$item<'a>]> {
                [$(self.$index.into()),*]
            }
        }
    };
}

lists! {
    /// All inputs of a run, in order: one, a tuple or an array of what converts to [`Input`], or a slice of those.
    Inputs of Input
}
lists! {
    /// All outputs of a run, in order: one, a tuple or an array of what converts to [`Output`], or a slice of those.
    Outputs of Output
}
