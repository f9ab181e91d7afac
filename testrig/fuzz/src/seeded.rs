//! Runs a target without libFuzzer, on its seeds and on the same mutations of them every time.

use std::panic::catch_unwind;

use fastrand::Rng;

fn mutate(input: &mut Vec<u8>, donor: &[u8], rng: &mut Rng) {
    let at = rng.usize(..=input.len());
    let end = input.len().min(at + rng.usize(1..=8));
    match rng.u8(..5) {
        0 => input[at..end].iter_mut().take(1).for_each(|octet| *octet ^= 1 << rng.u8(..8)),
        1 => input[at..end].iter_mut().take(1).for_each(|octet| *octet = rng.u8(..)),
        2 => drop(input.drain(at..end)),
        3 => input.insert(at, rng.u8(..)),
        _ => {
            let piece = donor.iter().skip(rng.usize(..=donor.len())).take(rng.usize(1..40));
            input.splice(at..at, piece.copied());
        }
    }
}

pub fn run(check: fn(&[u8]) -> bool, seeds: &[Vec<u8>], mutant_count: usize) {
    let is_accepted = |input: &[u8]| {
        catch_unwind(|| check(input)).unwrap_or_else(|_| panic!("input: {}", hex::encode(input)))
    };
    for seed in seeds {
        assert!(is_accepted(seed), "a seed is refused: {}", hex::encode(seed));
    }
    let mut rng = Rng::with_seed(1);
    let mutants = (0..mutant_count).map(|_| {
        let mut input = seeds[rng.usize(..seeds.len())].clone();
        for _ in 0..rng.u8(1..=4) {
            mutate(&mut input, &seeds[rng.usize(..seeds.len())], &mut rng);
        }
        input
    });
    let accepted = mutants.filter(|input| is_accepted(input)).count();
    println!("{} seeds; {accepted} of {mutant_count} mutations accepted", seeds.len());
    // Or the properties of what is accepted would go untested.
    assert!(accepted >= mutant_count / 100, "only {accepted} of {mutant_count} are accepted");
}
