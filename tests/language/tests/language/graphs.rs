use gearsmith::{ErrorKind, InPlace, Result, Session, View, ViewMut};
use gearsmith_language_tests::packaged;

#[test]
fn an_output_cannot_lie_on_a_spent_input_of_another_shape() -> Result<()> {
    let (mut a, b, mut p) = ([1.0f32; 6], View::new(&[2.0f32; 6], [3, 2])?, [0.0f32; 6]);
    let view = ViewMut::new(&mut a, [2, 3])?;
    let plan = packaged::apart::plan(Session::global()?, view.spec(), b.spec())?;
    let error = plan.run((view, b), (ViewMut::new(&mut p, [2, 3])?, InPlace(0)), &mut plan.workspace()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Overlap);
    assert!(error.to_string().starts_with("apart: `q` cannot be written over `a`"), "{error}");
    assert_eq!((a, p), ([1.0; 6], [0.0; 6]));
    Ok(())
}
