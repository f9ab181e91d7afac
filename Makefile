# Each target installs what it needs first; see setup.sh.

VENV := .venv
BIN := $(VENV)/bin
GUEST_KERNEL := target/guest-kernel/vmlinuz
GUEST_DEBIAN := target/guest-debian.img
LIB60870 := target/lib60870-station
EMULATORS := target/cross/emulators/qemu-arm
# `make deb ARCHES=arm64` builds one package, and `make test-arm ARM=armhf` tests one.
ARM := arm64 armhf
ARCHES := amd64 $(ARM)
EXPLORE := target/debug/sspp-sim explore
HANDSHAKES := master-calls,field-calls,both-call,master-rekeys,field-rekeys,both-rekey
EARLIER := target/earlier
RUST_LOG_FILE := target/cargo-test.log
FUZZ_SECONDS ?= 300
# The rig looks here, whatever the environment says.
export CARGO_TARGET_DIR := $(CURDIR)/target

.PHONY: build demo deb test test-long test-package test-arm simulator test-faults test-mutants \
	test-differential test-explore test-fuzz test-upgrade lint lint-rust lint-python bench timing clean setup setup-test
.NOTPARALLEL:

build: setup $(VENV)/installed
	cargo build --release --locked

demo: build
	$(BIN)/sspp-rig demo

deb:
	@./setup.sh deb $(ARCHES)
	for arch in $(ARCHES); do tools/packaging/build-deb.sh $$arch dist || exit 1; done

# The package's test can use the program for manual pages that `cargo test` has built.
test: export SSPP_MANUALS_PROFILE := test
# The end-to-end tests mostly wait for slow lines. So more of them run than there are cores, and
# the simulated ones take the time that is left. Each pair of commands fails if either does.
test: setup-test
	$(MAKE) lint-rust && cargo test --locked --no-run & \
		$(MAKE) lint-python build $(GUEST_KERNEL) $(LIB60870); built=$$?; wait $$! && exit $$built
	chrt --idle 0 cargo test --locked --no-fail-fast > $(RUST_LOG_FILE) 2>&1 & $(BIN)/pytest -q -n 4 testrig; \
		passed=$$?; wait $$!; simulated=$$?; cat $(RUST_LOG_FILE); exit $$((passed || simulated))

test-long: setup-test build $(LIB60870)
	cargo test --locked -- --ignored --nocapture
	$(BIN)/pytest -q -m long testrig

test-package: build $(GUEST_KERNEL) $(GUEST_DEBIAN)
	@./setup.sh test-package
	$(BIN)/pytest -q -m package testrig

test-arm: build $(EMULATORS)
	@./setup.sh test-arm $(ARM)
	for arch in $(ARM); do \
		tools/packaging/cross-cargo.sh $$arch test --locked --profile dev --tests -p sspp -p sspp-appliance && \
		$(BIN)/pytest -q -m arm -k $$arch testrig || exit 1; done

# The files get today's date, or cargo would take another release's build for this one's.
test-upgrade: build
	@test -n "$(RELEASE)" || { echo "name the earlier release: make $@ RELEASE=COMMIT"; exit 2; }
	rm -rf $(EARLIER)/source && mkdir -p $(EARLIER)/source
	git archive $(RELEASE) | tar -x --touch -C $(EARLIER)/source
	cd $(EARLIER)/source && cargo build --locked --target-dir ../target --bin ssppd --bin ssppctl
	$(BIN)/pytest -q -m upgrade testrig

# The test profile is optimised, and also checks for overflow and survives a panic to name its seed.
simulator: setup
	cargo build --locked --profile test --workspace --bin sspp-sim

# `make test-faults STANDBY=1` gives every line two master units.
test-faults: simulator
	target/debug/sspp-sim faults --frames 10000000 --keep-going $(if $(STANDBY),--standby)

test-differential: simulator
	target/debug/sspp-sim differential --polls 300000

test-mutants: setup
	testrig/sim/mutants.sh

test-explore: simulator
	cargo test --locked --test link -- --ignored --nocapture no_power_cut_at_any_step
	$(EXPLORE) --faults 1
	$(EXPLORE) --faults 2 --scenario $(HANDSHAKES) --suite 1 --line pair
	$(EXPLORE) --faults 2 --scenario $(HANDSHAKES) --suite 1 --line per-site
	$(EXPLORE) --faults 2 --scenario $(HANDSHAKES) --suite compact --line pair \
		--kinds lose,reorder,duplicate,power-cut
	$(EXPLORE) --faults 2 --scenario rotation --suite 1 --line pair \
		--kinds lose,reorder,duplicate,power-cut,disk
	$(EXPLORE) --faults 2 --scenario rotation --suite 1 --line per-site --kinds lose,power-cut
	$(EXPLORE) --faults 3 --scenario $(HANDSHAKES) --suite 1 --line pair --kinds lose,power-cut

# `make test-fuzz FUZZ_TARGETS=framers` runs one.
test-fuzz:
	@./setup.sh fuzz
	testrig/fuzz/run.sh $(FUZZ_SECONDS) $(FUZZ_TARGETS)

lint: setup-test lint-rust lint-python

lint-rust:
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings

lint-python: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check testrig
	$(BIN)/mypy --config-file testrig/pyproject.toml testrig/sspp_rig tools/packaging/sbom.py

bench: build
	$(BIN)/sspp-rig bench

timing: build
	$(BIN)/sspp-rig timing --out target/timing

clean:
	rm -rf target dist $(VENV)

setup:
	@./setup.sh

setup-test:
	@./setup.sh test

$(GUEST_KERNEL): testrig/tests/guest/fetch-kernel.sh
	$< $(@D)

$(GUEST_DEBIAN): testrig/tests/guest/fetch-debian.sh
	@./setup.sh test-package
	$< $@

$(LIB60870): $(wildcard testrig/tests/lib60870/*) | $(VENV)/installed
	testrig/tests/lib60870/build.sh $(BIN)/pip $@

$(EMULATORS): tools/packaging/fetch-emulators.sh
	$< $(@D)

$(VENV)/installed: testrig/requirements.lock testrig/pyproject.toml
	python3 -m venv --clear $(VENV)
	$(BIN)/pip install -q --no-deps -r testrig/requirements.lock
	$(BIN)/pip install -q --no-deps --no-build-isolation -e testrig
	$(BIN)/pip check
	touch $@
