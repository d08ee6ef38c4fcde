use super::{
    BLOCK_BYTES,
    in_memory::{applied, compared, compared_as},
};
use proptest::{collection::vec, prelude::*};

fn edited(old: &[u8], edits: &[(usize, u8, u8)]) -> Vec<u8> {
    let mut new = old.to_vec();
    for &(place, kind, value) in edits {
        let place = place % new.len();
        match kind % 4 {
            0 => new[place] = value,
            1 => new.insert(place, value),
            2 => _ = new.splice(place..place, [value; 8]),
            _ => new.rotate_left(place & !7),
        }
    }
    new
}

fn noise(size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    blake3::Hasher::new().finalize_xof().fill(&mut bytes);
    bytes
}

/// Words that each scanner takes for parts of references, among any others.
fn words() -> impl Strategy<Value = Vec<u8>> {
    let near = || -64..64_i32;
    let on_arm = (prop::sample::select(&[0x94_u32, 0x14, 0x54, 0x36, 0x90, 0x91, 0xf9, 0x3d]), 0..99_u32, 0..2_u32);
    let word = prop_oneof![
        any::<u32>(),
        Just(0),
        near().prop_map(|number| number as u32),
        near().prop_map(|number| (number - (1 << 17)) as u32),
        (3..9_u32).prop_map(|number| number * 4),
        near().prop_map(|offset| (1_u32 << 20).wrapping_add_signed(offset * 8)),
        prop::sample::select(&[0xe800_0000_u32, 0xe900_0000, 0x058d_4800, 0x840f_0000]),
        on_arm.prop_map(|(kind, number, register)| kind << 24 | number << 10 | register << 5 | register),
    ];
    vec(word, 1..400).prop_map(|words| words.into_iter().flat_map(u32::to_le_bytes).collect())
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn any_edit_is_made_again_and_any_damage_ends(
        old in words(),
        edits in vec(any::<(usize, u8, u8)>(), 0..12),
        kind: u8,
        damages in vec(any::<(usize, u8)>(), 8),
    ) {
        let new = edited(&old, &edits);
        let delta = compared_as(kind, &old, &new);
        prop_assert_eq!(&applied(&old, &delta, new.len(), true).unwrap(), &new);
        for (place, bits) in damages {
            let mut damaged = delta.clone();
            damaged[place % delta.len()] ^= bits;
            for has_plans in [true, false] {
                prop_assert!(applied(&old, &damaged, new.len(), has_plans).map_or(true, |made| made.len() == new.len()));
            }
        }
    }
}

#[test]
fn copies_are_cut_at_the_end_of_a_block() {
    let old = noise(1 << 18);
    let mut new = [&b"start"[..], &old.repeat(BLOCK_BYTES / old.len() + 1)].concat();
    new[BLOCK_BYTES - 2..BLOCK_BYTES + 2].fill(7);
    let delta = compared(&old, &new);
    assert!(delta.len() < 1000 && applied(&old, &delta, new.len(), true).unwrap() == new);
}

#[test]
fn calls_that_have_only_moved_cost_nothing() {
    const FUNCTIONS: usize = 500;
    let bodies: Vec<u8> = noise(FUNCTIONS * 56).iter().map(|byte| byte & 0x62).collect();
    // Each function ends in a call of another. `gap` bytes lie in the middle.
    let program = |is_arm: bool, gap: usize| {
        let start_of = |function: usize| (function * 64 + if function >= FUNCTIONS / 2 { gap } else { 0 }) as i32;
        let mut code = vec![0; FUNCTIONS * 64 + gap];
        for (function, body) in bodies.chunks(56).enumerate() {
            let distance = start_of(function * 191 % FUNCTIONS) - start_of(function) - 60;
            let call = if is_arm { 0x94 << 24 | distance >> 2 & 0x3ff_ffff } else { distance - 4 };
            let bytes = [body, &[0, 0, 0, if is_arm { 0 } else { 0xe8 }], &call.to_le_bytes()].concat();
            code[start_of(function) as usize..][..64].copy_from_slice(&bytes);
        }
        code
    };
    for (kind, is_arm) in [(1, false), (2, true)] {
        let [old, new] = [0, 32].map(|gap| program(is_arm, gap));
        let (predicted, plain) = (compared_as(kind, &old, &new).len(), compared(&old, &new).len());
        assert!(predicted < 150 && plain > 600, "{predicted} and {plain}");
    }
}
