//! Runs each list of choices that a bound allows, once.

use std::collections::VecDeque;

use super::case::Case;
use super::fault::{Bound, Choice};
use super::run::{Failure, run};
use super::tally::Tally;

/// Stops at the first failure, which has as few choices as any.
pub fn explore(case: Case, bound: &Bound) -> Result<Tally, Failure> {
    let mut tally = Tally::default();
    search(bound, |choices| run(case, choices, false, &mut tally))?;
    Ok(tally)
}

/// `run` returns every choice that was on offer after the last of those that it was given.
fn search<E>(
    bound: &Bound,
    mut run: impl FnMut(&[Choice]) -> Result<Vec<Choice>, E>,
) -> Result<(), E> {
    let mut waiting = VecDeque::from([Vec::new()]);
    while let Some(choices) = waiting.pop_front() {
        let allowed = run(&choices)?.into_iter().filter(|next| bound.allows(&choices, next.fault));
        waiting.extend(allowed.map(|next| [&choices[..], &[next]].concat()));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::explore::fault::{Fault, FaultKind};

    /// How many lists are run on six points that each offer these faults.
    fn runs(bound: &Bound, faults: &[Fault]) -> usize {
        let mut seen = BTreeSet::new();
        let run = |choices: &[Choice]| {
            let points = choices.last().map_or(0, |last| last.point + 1)..6;
            let at = |point| faults.iter().map(move |&fault| Choice { point, fault });
            seen.insert(format!("{choices:?}")).then(|| points.flat_map(at).collect()).ok_or(())
        };
        search(bound, run).expect("no list is run twice");
        seen.len()
    }

    #[test]
    fn every_list_within_the_bound_is_run_once() {
        let faults = [Fault::Lose, Fault::Duplicate];
        assert_eq!(runs(&Bound::of_any_kind(0), &faults), 1);
        assert_eq!(runs(&Bound::of_any_kind(3), &faults), 1 + 6 * 2 + 15 * 4 + 20 * 8);
        assert_eq!(
            runs(&Bound { max_faults: 2, kinds: vec![FaultKind::Lose] }, &faults),
            1 + 6 + 15
        );
    }

    #[test]
    fn a_release_is_no_further_fault() {
        assert_eq!(runs(&Bound::of_any_kind(0), &[Fault::Release { message: 0 }]), 1 << 6);
    }
}
