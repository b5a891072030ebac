gearsmith::include_spec!("included.toml");
include!(concat!(env!("OUT_DIR"), "/built.rs"));

#[gearsmith::kernel(input_shape = "x:1,4")]
fn double(x: Row) -> Row {
    x + x
}

fn main() -> gearsmith::Result<()> {
    let x = gearsmith::View::new(&[-3.0f32; 4], [1, 4])?;
    assert_eq!(double(x)?.as_slice::<f32>()?, [-6.0; 4]);
    assert_eq!(included::scores(x)?.as_slice::<f32>()?, [0.25; 4]);
    assert_eq!(built::sizes(x)?.as_slice::<f32>()?, [3.0; 4]);
    Ok(())
}
