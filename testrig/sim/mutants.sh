#!/bin/bash
# Removes one protection at a time from a copy of the source, and requires that the fault
# simulation then fails, by the checker that should see it. Arguments name the mutants to try.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$root/target/mutants
frames=30000
chosen=" $* "
tried=0
survivors=0

# The runs are short and the builds are many, so the project's own crates are not optimised.
build() {
    local crate flags=()
    for crate in sspp sspp-appliance sspp-sim; do
        flags+=(--config "profile.test.package.$crate.opt-level=0")
        flags+=(--config "profile.test.package.$crate.debug=false")
    done
    (cd "$scratch/source" && CARGO_TARGET_DIR=$scratch/target \
        cargo build --quiet --locked --profile test --workspace --bin sspp-sim "${flags[@]}") \
        2>"$scratch/build.log" || { cat "$scratch/build.log" >&2; exit 2; }
}

# Prints how many seeds each checker failed, as "3 [once] 1 [order]".
breaches() {
    local status=0
    "$scratch/target/debug/sspp-sim" faults --suite "$1" --frames $frames --keep-going \
        >"$scratch/run.log" 2>&1 || status=$?
    grep -q '^Breaches' "$scratch/run.log" || { cat "$scratch/run.log" >&2; exit $((status + 2)); }
    awk '$1 == "breach" { print $2 }' "$scratch/run.log" | sort | uniq -c | xargs
}

# NAME CHECKER SUITES FILE ANCHOR REPLACEMENT
mutant() {
    local name=$1 checker=$2 suites=$3 file=$4 anchor=$5 replacement=$6 text suite found
    [[ $chosen == "  " || $chosen == *" $name "* ]] || return 0
    text=$(<"$root/$file")
    if [[ $text != *"$anchor"* || ${text#*"$anchor"} == *"$anchor"* ]]; then
        echo "$name: $file must hold this exactly once: $anchor" >&2
        exit 2
    fi
    printf '%s\n' "${text/"$anchor"/"$replacement"}" >"$scratch/source/$file"
    build
    for suite in $suites; do
        found=$(breaches "$suite")
        if [[ $found == *"[$checker]"* ]]; then
            echo "$name, suite $suite: caught. Seeds failed: $found"
        else
            echo "$name, suite $suite: SURVIVED [$checker]. Seeds failed: ${found:-none}"
            survivors=$((survivors + 1))
        fi
    done
    cp "$root/$file" "$scratch/source/$file"
    tried=$((tried + 1))
}

rm -rf "$scratch/source"
mkdir -p "$scratch/source"
# With new dates, or cargo could take the last run's mutant for the source.
tar -C "$root" -c Cargo.toml Cargo.lock sspp appliance tools testrig/sim | tar -C "$scratch/source" -xm

build
for suite in 1 compact compact-cut-through; do
    found=$(breaches $suite)
    [[ -z $found ]] || { echo "suite $suite fails with no mutant: $found" >&2; exit 1; }
done
echo "no mutant: passes"

mutant mac-check authentic "1 compact" sspp/src/data.rs \
    'Ok(tags_match(self.tag(content, &mut Default::default())?, tag))' \
    'Ok(true)'
mutant replay-check once "1 compact" sspp/src/replay.rs \
    'stamp_ms > self.floor_ms && !self.spent_ms.contains(&stamp_ms)' \
    'true'
mutant session-clock fresh "1 compact" sspp/src/clock.rs \
    'timing.line_time + tolerance + self.possible_drift(now)' \
    'Duration::from_secs(1 << 20)'
mutant release-guard authentic compact-cut-through appliance/src/engine/cut_through/guard.rs \
    'matters(start) && self.is_completed(start, octet)' \
    'false'
mutant encryption secret "1 compact" sspp/src/data.rs \
    'Suite::CompactCutThrough => self.counter.apply(octets),' \
    'Suite::CompactCutThrough => Ok(()),'
mutant counter keystream "1 compact" sspp/src/data.rs \
    'self.counter.start_at(&sequence.counter_block())' \
    'self.counter.start_at(&Block::default())'

((tried > 0)) || { echo "no mutant has that name" >&2; exit 2; }
((survivors == 0))
