use crate::summary;

#[track_caller]
fn assert_refused(spec: &str, kernels: &str, cause: &str) {
    let error = summary(spec, kernels).unwrap_err();
    assert!(
        error.lines().next().is_some_and(|first| first.contains(cause)),
        "{}",
        error.chars().take(600).collect::<String>()
    );
}

const OWN: &str = "kernels = ['kernels.rs']\n[op.a]\nkind = 'k'\ninputs.x = [40]";

fn kernel(body: &str) -> String {
    format!("#[kernel]\nfn k(x: Row) -> Row {{ {body} }}")
}

#[test]
fn a_product_of_gears_is_refused_before_it_is_expanded() {
    let sizes = (1..=1000).map(|size| size.to_string()).collect::<Vec<_>>().join(",");
    let spec = format!(
        "[op.a]\nkind = 'relu'\ninputs.x = ['a', 'b', 'c']\ngears = {{ a = [{sizes}], b = [{sizes}], c = [{sizes}] }}"
    );
    assert_refused(&spec, "", "these are 1000000000 gears, over the limit of 256");
}

#[test]
fn max_kernels_is_a_limit_that_can_be_moved() {
    assert_refused("options.max_kernels = 3\n[op.a]\nkind = 'softmax'", "", "over the limit of 3 distinct kernels");
    summary("options.max_kernels = 30\n[op.a]\nkind = 'softmax'", "").unwrap();
}

#[test]
fn deep_expressions_are_refused_and_never_overflow_the_stack() {
    let nested = |depth: usize| format!("{}x{}", "abs(".repeat(depth), ")".repeat(depth));
    summary(OWN, &kernel(&nested(120))).unwrap();
    for body in [
        nested(130),
        nested(100_000),
        "-".repeat(100_000) + "x",
        "x + ".repeat(130) + "x",
        "x + ".repeat(100_000) + "x",
    ] {
        assert_refused(OWN, &kernel(&body), "128 deep");
    }
    let branches = "if x > 0.0 { x } else ".repeat(50_000) + "{ x }";
    assert_refused(OWN, &kernel(&branches), "128 deep");
}

#[test]
fn helpers_cannot_multiply_without_end() {
    let helpers: String =
        (1..40).map(|level| format!("fn f{level}(x: Row) -> Row {{ f{0}(x) + f{0}(x + 1.0) }}\n", level - 1)).collect();
    assert_refused(
        OWN,
        &kernel(&format!("fn f0(x: Row) -> Row {{ x }}\n{helpers} f39(x)")),
        "over the limit of 100000 operations",
    );
}

#[test]
fn a_long_kernel_is_fine_but_its_reductions_are_limited() {
    summary(OWN, &kernel(&("let x = x * 0.5 + 1.0;".repeat(2000) + "x"))).unwrap();
    assert_refused(OWN, &kernel(&("let x = x - max(x);".repeat(17) + "x")), "17 reductions, over the limit of 16");
}

#[test]
fn no_kind_of_nesting_overflows_the_stack() {
    for body in [
        format!("x{}", "()".repeat(5000)),
        "|a, b| ".repeat(5000) + "x",
        "-#[a] ".repeat(5000) + "x",
        format!("let y: {}C{} = x; y", "A<B, ".repeat(5000), ">".repeat(5000)),
    ] {
        assert_refused(OWN, &kernel(&body), "128 deep");
    }
    let module = format!("mod m {{ {}{} }}\n", "(".repeat(50_000), ")".repeat(50_000));
    summary(OWN, &(module + &kernel("x"))).unwrap();
}

#[test]
fn many_helpers_and_long_docs_are_not_nesting() {
    let helpers: String = (0..200).map(|at| format!("/// Docs.\nfn f{at}(x: Row) -> Row {{ x }}\n")).collect();
    summary(OWN, &("/// Docs.\n".repeat(600) + &kernel(&(helpers + "f7(x)")))).unwrap();
}

#[test]
fn a_value_cannot_grow_without_end() {
    for step in ["let x = (x, x);", "let x = (x,);", "let x = Some(x);"] {
        assert_refused(OWN, &kernel(&(step.repeat(200) + "x")), "over the limit of 128 parts");
    }
}

#[test]
fn entries_cannot_copy_nodes_without_end() {
    let graph = |name: String, inner: &str, uses: usize| {
        let node = |at: usize| format!("{{ kind = '{inner}', inputs = 'v{at}', outputs = 'v{}' }},", at + 1);
        let nodes: String = (0..uses).map(node).collect();
        format!("[graph.{name}]\ninputs.v0 = [4]\noutputs = 'v{uses}'\nnodes = [{nodes}]\n")
    };
    let users: String = (0..1000).map(|at| graph(format!("user{at}"), "many", 1)).collect();
    assert_refused(&(graph("many".into(), "relu", 1000) + &users), "", "the spec is over the limit of 300000 nodes");
}

#[test]
fn too_many_steps_are_refused_before_each_gear_is_checked() {
    let node = |at: usize| format!("{{ kind = 'softmax', inputs = 'v{at}', outputs = 'v{}' }},", at + 1);
    let (nodes, sizes) = ((0..4000).map(node).collect::<String>(), Vec::from_iter(1..=256));
    let spec = format!("[graph.g]\ninputs.v0 = ['n']\ngears.n = {sizes:?}\noutputs = 'v4000'\nnodes = [{nodes}]");
    assert_refused(&spec, "", "at least 2048000 steps, over the limit of 2000000");
}
