#!/bin/bash
# Removes one protection at a time from a copy of the source, and requires that the fault
# simulation then fails, by the checker that should see it. Arguments name the mutants to try.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$root/target/mutants
program=$scratch/target/debug/sspp-sim
seeds=80
chosen=" $* "
tried=0
survivors=0
catcher=catch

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

# PROGRAM SUITE SEED: prints the checker that fails, as "[once]", or nothing.
breach() {
    "$1" faults --suite "$2" --seed "$3" --frames 1 >"$scratch/run.log" 2>&1 || true
    grep -q '^Breaches' "$scratch/run.log" || { cat "$scratch/run.log" >&2; exit 2; }
    awk '$1 == "breach" { print $2 }' "$scratch/run.log"
}

# CHECKER SUITE: looks for a seed that the mutant fails by this checker, and the original passes.
catch() {
    local seed found
    for ((seed = 0; seed < seeds; seed++)); do
        found=$(breach "$program" "$2" $seed)
        [[ $found == "[$1]" ]] || continue
        found=$(breach "$scratch/original" "$2" $seed)
        [[ -z $found ]] || { echo "seed $seed fails with no mutant: $found"; exit 1; }
        echo "caught by [$1] at seed $seed"
        return
    done
    echo "SURVIVED [$1] for $seeds seeds"
    survivors=$((survivors + 1))
}

# PROPERTY SUITE: the same for the exploration. The choices that it prints must fail the same way
# again, and the original must pass that case.
catch_by_exploring() {
    local found replay flags=(--suite "$2")
    # The search stops at its first breach, which another kind of fault could bring sooner.
    [[ $1 != replay ]] || flags+=(--kinds replay)
    found=$("$program" explore "${flags[@]}" 2>"$scratch/run.log" | tail -n 2) || true
    if [[ $found != "breach [$1] "* ]]; then
        echo "SURVIVED [$1]: $found"
        survivors=$((survivors + 1))
        return
    fi
    replay=${found#*replay: sspp-sim }
    # shellcheck disable=SC2086 # The words are flags.
    [[ $("$program" $replay 2>&1) == *"$found"* ]] || { echo "does not replay: $found"; exit 1; }
    # shellcheck disable=SC2086
    "$scratch/original" ${replay% --trace*} >"$scratch/run.log" ||
        { echo "fails with no mutant: $replay"; exit 1; }
    echo "caught by $found"
}

# NAME CHECKER SUITES FILE ANCHOR REPLACEMENT
mutant() {
    local name=$1 checker=$2 suites=$3 file=$4 anchor=$5 replacement=$6 text suite
    [[ $chosen == "  " || $chosen == *" $name "* ]] || return 0
    text=$(<"$root/$file")
    if [[ $text != *"$anchor"* || ${text#*"$anchor"} == *"$anchor"* ]]; then
        echo "$name: $file must hold this exactly once: $anchor" >&2
        exit 2
    fi
    printf '%s\n' "${text/"$anchor"/"$replacement"}" >"$scratch/source/$file"
    build
    for suite in $suites; do
        printf '%s, suite %s: ' "$name" "$suite"
        $catcher "$checker" "$suite"
    done
    cp "$root/$file" "$scratch/source/$file"
    tried=$((tried + 1))
}

rm -rf "$scratch/source"
mkdir -p "$scratch/source"
# With new dates, or cargo could take the last run's mutant for the source.
tar -C "$root" -c Cargo.toml Cargo.lock sspp appliance tools testrig/sim testrig/fuzz | tar -C "$scratch/source" -xm

build
cp "$program" "$scratch/original"

mutant mac-check authentic "1 compact" sspp/src/data.rs \
    'Ok(tags_match(self.tag(content, &mut Default::default())?, tag))' \
    'Ok(true)'
mutant replay-check once "1 compact" sspp/src/replay.rs \
    'timestamp_ms > self.floor_ms && !self.used_ms.contains(&timestamp_ms)' \
    'true'
mutant session-clock fresh "1 compact" sspp/src/clock.rs \
    'timing.line_time + tolerance + self.possible_drift(now)' \
    'Duration::from_secs(1 << 20)'
mutant release-guard authentic compact-cut-through appliance/src/engine/device/guard.rs \
    'matters(start) && self.is_completed(start, octet)' \
    'false'
mutant encryption secret "1 compact" sspp/src/data.rs \
    'Cipher::Ctr => self.counter.apply(octets),' \
    'Cipher::Ctr => Ok(()),'
mutant counter keystream "1 compact" sspp/src/data.rs \
    'self.counter.start_at(&sequence.counter_block())' \
    'self.counter.start_at(&Block::default())'
mutant gap-guard source compact-cut-through appliance/src/engine/device/guard.rs \
    'self.usual_ending = Ending::AfterGap;' \
    ''
mutant reply-fit source 1 appliance/src/scada/modbus/master.rs \
    'self.awaited_request().is_some_and(|request| Poll(request).is_fitted_by(reply))' \
    'true'
mutant recorded-ack status 1 sspp/src/peer/handshake.rs \
    'verdict.is_ok() && !may_be_recording' \
    '!may_be_recording'
mutant queue-time fresh "1 compact" sspp/src/endpoint/verifier.rs \
    'deadline - sequence.queue_time()' \
    'deadline'
mutant lasting-holdback early compact-cut-through appliance/src/engine/device/steadiness.rs \
    'STEADY_MESSAGES_FOR_TRUST: u16 = 32' \
    'STEADY_MESSAGES_FOR_TRUST: u16 = 32_000'
mutant seven-bit noise 1 sspp/src/wire.rs \
    'is_cleared || has_parity' \
    'true'
mutant silent-loss loss 1 appliance/src/scada/transparent.rs \
    '(usize::from(number) + round - usize::from(expected)) % round' \
    '0'
mutant mac-of-difference authentic compact-delta sspp/src/delta/message.rs \
    'self.payload.clone()' \
    'Content::new()'
mutant alarm-repeat alarm 1 sspp/src/peer/alarms.rs \
    'held.raise_to(alarm, value)' \
    'held.raise_to(alarm, value).max(value.min(1))'

catcher=catch_by_exploring
mutant ack-nonce replay "1 compact" sspp/src/peer/handshake.rs \
    'attempts.find(|a| a.nonce == ack.opn_nonce)' \
    'attempts.next()'
mutant latest-share agreement "1 compact" sspp/src/peer/handshake.rs \
    'opn_body: &attempt.body,' \
    'opn_body: &self.handshakes.attempts.back().unwrap_or(attempt).body,'
mutant old-key agreement 1 appliance/src/keys/keeper.rs \
    'entry.store(&both, place)?;' \
    'entry.store(&both.promoted().ok_or(KeyFault::OutOfStep)?, place)?;'
mutant next-key-call recovery 1 sspp/src/peer/keys.rs \
    'may_use_next && is_its_turn' \
    'false'

((tried > 0)) || { echo "no mutant has that name" >&2; exit 2; }
((survivors == 0))
