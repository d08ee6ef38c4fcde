use super::{
    BLOCK_BYTES,
    in_memory::{applied, blocks},
};
use proptest::{collection::vec, prelude::*};

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn any_edit_is_made_again_and_any_damage_ends(old in vec(0..6u8, 1..600), edits in vec(any::<(usize, u8, u8)>(), 0..12), damage: (usize, u8)) {
        let mut new = old.clone();
        for (place, kind, value) in edits {
            let place = place % new.len();
            match kind % 3 {
                0 => new[place] = value,
                1 => new.insert(place, value),
                _ => new.rotate_left(place),
            }
        }
        let mut blocks = blocks(&old, &new);
        prop_assert_eq!(&applied(&old, &blocks, new.len()).unwrap(), &new);
        let place = damage.0 % blocks.len();
        blocks[place] ^= damage.1;
        prop_assert!(applied(&old, &blocks, new.len()).map_or(true, |made| made.len() == new.len()));
    }
}

#[test]
fn spans_are_cut_at_the_end_of_a_block() {
    let mut old = vec![0; 1 << 20];
    blake3::Hasher::new().finalize_xof().fill(&mut old);
    let mut new = [&b"start"[..], &old.repeat(BLOCK_BYTES / old.len() + 1)].concat();
    new[BLOCK_BYTES - 2..BLOCK_BYTES + 2].fill(7);
    let blocks = blocks(&old, &new);
    assert!(blocks.len() < 1000 && applied(&old, &blocks, new.len()).unwrap() == new);
}
