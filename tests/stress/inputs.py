"""Inputs of any size for `limits.py`. Each function takes a size, and gives files by their names."""

from collections.abc import Callable, Iterable, Sequence

import numpy
from onnx import FunctionProto, NodeProto, TensorProto, external_data_helper, helper, numpy_helper

Files = dict[str, str | bytes]
Maker = Callable[[int], Files]
OPSETS = [helper.make_opsetid("", 18)]


def each(count: int, form: str, between: str = "") -> str:
    """Repeats a form, with its number for `@` and the next for `$`."""
    return between.join(form.replace("@", str(at)).replace("$", str(at + 1)) for at in range(count))


def spec(text: str) -> Files:
    return {"spec.toml": text}


def kernel(body: str, before: str = "") -> Files:
    text = f"{before}\n#[kernel]\nfn k(x: Row) -> Row {{ {body} }}"
    return spec("kernels = ['k.rs']\n[op.a]\nkind = 'k'\ninputs.x = [40]") | {"k.rs": text}


def parameters(count: int, kind: str) -> Files:
    return kernel("x") | {"k.rs": f"#[kernel] fn k(x: Row, {each(count, f'p@: {kind}', ',')}) -> Row {{ x }}"}


def chain(count: int, kind: str = "softmax", keys: str = "") -> Files:
    nodes = each(count, f"{{kind='{kind}',inputs='v@',outputs='v$'}},\n")
    return spec(f"[graph.g]\ninputs.v0 = ['n', 40]\n{keys}\noutputs = 'v{count}'\nnodes = [{nodes}]")


def doubling(levels: int, users: int = 0) -> Files:
    """Graphs that each use the one before twice, and more that use the last."""
    form = "[graph.g$]\ninputs.x = [40]\noutputs = 'y'\n"
    twice = "nodes = [{kind='g@',inputs='x',outputs='h'},{kind='g@',inputs='h',outputs='y'}]\n"
    once = f"nodes = [{{kind='g{levels}',inputs='x',outputs='y'}}]\n"
    return spec("op.g0.kind = 'relu'\n" + each(levels, form + twice) + each(users, form.replace("g$", "u@") + once))


def config(text: str) -> Files:
    return relus(1, "config = 'c.ini'") | {"c.ini": f"[acl_build_options]\n{text}"}


def node(kind: str, inputs: str, outputs: str, axis: int | None = None) -> NodeProto:
    return helper.make_node(kind, inputs.split(), outputs.split(), axis=axis)


def model(
    nodes: Iterable[NodeProto],
    outputs: str,
    inputs: str = "v0",
    constants: dict[str, Sequence[int] | Sequence[float]] | None = None,
    keys: str = "",
    functions: Sequence[FunctionProto] = (),
) -> Files:
    """Every input has the shape `[n, 8]`."""
    arrays = {name: numpy.array(values) for name, values in (constants or {}).items()}
    stored = [numpy_helper.from_array(it.astype("f") if it.dtype == "d" else it, name) for name, it in arrays.items()]
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in names.split()]
        for names, shape in [(inputs, ("n", 8)), (outputs, None)]
    ]
    graph = helper.make_graph(list(nodes), "g", ends[0], ends[1], stored)
    file = helper.make_model(graph, opset_imports=OPSETS, functions=functions).SerializeToString()
    return spec(f"[model.m]\nonnx = 'm.onnx'\n{keys}") | {"m.onnx": file}


def relus(count: int, keys: str = "") -> Files:
    return model((node("Relu", f"v{at}", f"v{at + 1}") for at in range(count)), f"v{count}", keys=keys)


def nested_functions(levels: int) -> Files:
    """Each calls the one before twice."""
    names = ["Relu", *each(levels, "F@ ").split()]
    bodies = [[node(inner, "x", "h"), node(inner, "h", "y")] for inner in names]
    functions = [helper.make_function("", names[at + 1], ["x"], ["y"], bodies[at], OPSETS) for at in range(levels)]
    return model([node(names[-1], "v0", "y")], "y", functions=functions)


def biases(count: int) -> Files:
    nodes = [node("Add", f"v{at} w{at}", f"v{at + 1}") for at in range(count)]
    return model(nodes, f"v{count}", constants={f"w{at}": [at + 0.5] * 8 for at in range(count)})


def branches(count: int) -> Files:
    """One value with many readers, each of which is an output."""
    nodes = [helper.make_node("Elu", ["v0"], [f"y{at}"], alpha=at + 1.0) for at in range(count)]
    return model(nodes, each(count, "y@ "))


def many_inputs(count: int) -> Files:
    return model([node("Sum", each(count, "x@ "), "y")], "y", inputs=each(count, "x@ "))


def shape_arithmetic(count: int) -> Files:
    nodes = [node("Shape", "v0", "s0"), *(node("Add", f"s{at} one", f"s{at + 1}") for at in range(count))]
    return model([*nodes, node("ConstantOfShape", f"s{count}", "y")], "y", constants={"one": [1]})


def doubled_constant(count: int) -> Files:
    nodes = [node("Concat", f"c{at} c{at}", f"c{at + 1}", axis=0) for at in range(count)]
    return model(nodes, f"c{count}", constants={"c0": [0.5] * 8})


def rewritten_weight(count: int) -> Files:
    nodes = [node("Concat", f"c{at} c{at}", f"c{at + 1}", axis=0) for at in range(17)]
    nodes += [node("Concat", f"c{at} c0", f"c{at + 1}", axis=0) for at in range(17, 17 + count)]
    return model(nodes, f"c{17 + count}", constants={"c0": [0.5] * 8})


def product_of_dims(count: int) -> Files:
    """A polynomial of a high degree in several dims."""
    nodes = [node("Shape", f"x{at}", f"s{at}") for at in range(8)]
    nodes += [node("Sum", each(8, "s@ "), "sum"), node("Tile", "sum times", "all"), node("ReduceProd", "all", "size")]
    files = model([*nodes, node("ConstantOfShape", "size", "y")], "y", each(8, "x@ "), {"times": [count]})
    return files | spec("[model.m]\nonnx = 'm.onnx'\n" + each(8, "inputs.x@ = ['n@', 8]\n"))


def weight(rows: int) -> Files:
    nodes = [node("Reshape", "flat shape", "w"), node("MatMul", "v0 w", "y")]
    return model(nodes, "y", constants={"flat": [0.5] * (rows * 8), "shape": [8, rows]})


def heavy(megabytes: int, is_external: bool) -> Files:
    """Products whose weights take 16 MiB each, and all differ."""
    count, side = megabytes // 16, 2048
    stored = [numpy_helper.from_array(numpy.full((side, side), at + 0.5, "f"), f"w{at}") for at in range(count)]
    beside: Files = {}
    for tensor in stored if is_external else []:
        beside[tensor.name] = tensor.raw_data
        external_data_helper.set_external_data(tensor, tensor.name)
        tensor.ClearField("raw_data")
    nodes = [node("MatMul", f"v{at} w{at}", f"v{at + 1}") for at in range(count)]
    ends = [[helper.make_tensor_value_info(f"v{at}", TensorProto.FLOAT, (1, side))] for at in (0, count)]
    whole = helper.make_model(helper.make_graph(nodes, "g", ends[0], ends[1], stored), opset_imports=OPSETS)
    return spec("[model.m]\nonnx = 'm.onnx'") | {"m.onnx": whole.SerializeToString()} | beside


def layers(count: int) -> Files:
    """Each has seven nodes and six small weights."""
    form = "LayerNormalization v@ g@ b@>n@;MatMul n@ u@>p@;Add p@ c@>q@;Relu q@>r@;MatMul r@ d@>s@;Add s@ e@>t@;"
    lines = [line.replace(" ", ">", 1).split(">") for line in each(count, form + "Add t@ v@>v$", ";").split(";")]
    nodes = [node(kind, inputs, outputs) for kind, inputs, outputs in lines]
    random = numpy.random.default_rng(0)
    constants = {name: random.random(8).tolist() for name in each(count, "g@ b@ c@ e@ ").split()}
    constants |= {name: random.random((8, 8)).tolist() for name in each(count, "u@ d@ ").split()}
    return model(nodes, f"v{count}", constants=constants)


def bank(count: int) -> Files:
    line = "{name='a',shape='@',tuning='rows',gain=1,micros=1,content='0'},\n"
    return chain(1) | {"spec.bank": f"version = 1\ntarget = 'm'\nm.kernels = [{each(count, line)}]"}


def option_file(option: str, text: str, nodes: int = 1) -> Files:
    return relus(nodes, f"{option} = 'file'") | {"file": text}
