"""The operators, as a user of PyTorch writes them."""

from collections.abc import Callable
from types import FunctionType

import torch
from torch import Tensor
from torch.nn import functional

from attributes import CAP, EPSILON, GROUPS, RMS_EPSILON

Formula = Callable[..., Tensor | tuple[Tensor, ...]]


def neg(x: Tensor) -> Tensor:
    return x.neg()


def geglu(x: Tensor) -> tuple[Tensor, Tensor]:
    a, b = x.chunk(2, -1)
    gelu = functional.gelu(b, approximate="tanh")
    return a * gelu, gelu


def geglu_copied(x: Tensor) -> tuple[Tensor, Tensor]:
    """Eager GELU has a faster kernel for contiguous tensors, which can be worth the copy."""
    a, b = x.chunk(2, -1)
    gelu = functional.gelu(b.contiguous(), approximate="tanh")
    return a * gelu, gelu


def softmax(x: Tensor) -> Tensor:
    return x.softmax(-1)


def layer_norm(x: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    return torch.layer_norm(x, gamma.shape, gamma, beta, EPSILON)


def rms_norm(x: Tensor, gamma: Tensor) -> Tensor:
    return torch.rms_norm(x, gamma.shape, gamma, RMS_EPSILON)


def add_layer_norm(x1: Tensor, x2: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    return layer_norm(x1 + x2, gamma, beta)


def group_norm_silu(x: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    return functional.silu(torch.group_norm(x, GROUPS, gamma, beta, EPSILON), inplace=True)


def softcap_rms(x: Tensor, residual: Tensor, gamma: Tensor) -> Tensor:
    h = residual + CAP * torch.tanh(x / CAP)
    return h * torch.rsqrt((h * h).mean(-1, keepdim=True) + RMS_EPSILON) * (1.0 + gamma)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


def conv2d(x: Tensor, w: Tensor, *, stride: int, padding: int, groups: int) -> Tensor:
    return functional.conv2d(x, w, None, stride, padding, 1, groups)


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(q, k, v)


FORMULAS: list[Formula] = [neg, geglu, softmax, layer_norm, rms_norm, add_layer_norm, group_norm_silu, softcap_rms]
FORMULAS += [matmul, conv2d, attention]
EAGER_ALTERNATIVES: dict[str, list[Formula]] = {"geglu": [geglu_copied]}


def named(operator: str) -> Formula:
    return next(formula for formula in FORMULAS if formula.__name__ == operator)


def compiled(formula: Formula) -> Formula:
    # Dynamo keeps compiled code with the code object, and checks every earlier shape's guards on each call.
    fresh = FunctionType(formula.__code__.replace(), formula.__globals__)
    result: Formula = torch.compile(fresh, fullgraph=True, dynamic=False)
    return result
