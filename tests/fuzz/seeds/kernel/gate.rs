#[kernel(inputs(x = [rows, 64], bias = [32]), gears(rows = [1, "2~9"]), attrs(cap = 3.0), dtypes(f16))]
fn k(x: Row, bias: Option<Row<f32>>, cap: f32) -> (Row, PerRow<f32>) {
    fn soft(x: Row, cap: f32) -> Row {
        cap * tanh(x / cap)
    }
    let (value, gate) = split(x);
    let y = soft(value, cap) * silu(gate + bias.unwrap_or(0.0));
    let peak = max(abs(y));
    (y, peak)
}
