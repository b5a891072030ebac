//! Sorting for lists about as long as a shape.

/// Sorts stably, in quadratic time. Each use of the standard library's sorts adds 4 to 10 KB to every built library.
pub fn sort_few<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    for next in 1..items.len() {
        for place in (0..next).rev() {
            if key(&items[place]) <= key(&items[place + 1]) {
                break;
            }
            items.swap(place, place + 1);
        }
    }
}

#[test]
fn it_sorts_every_short_list_as_the_standard_library_does() {
    for (length, digits) in (0..=6).flat_map(|length| (0..4_usize.pow(length)).map(move |digits| (length, digits))) {
        let mut ours: Vec<_> = (0..length).map(|place| (digits >> (2 * place) & 3, place)).collect();
        let mut theirs = ours.clone();
        sort_few(&mut ours, |item| item.0);
        theirs.sort_by_key(|item| item.0);
        assert_eq!(ours, theirs);
    }
}
