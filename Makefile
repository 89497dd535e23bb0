# Each area's further targets are in make/.
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
# Suites that need more than Go are behind these build tags.
SUITES := interop,faults,system,bench,soak
export CGO_ENABLED := 0

.PHONY: build test race lint interop fuzz bench soak demo clean

build:
	for program in $$(ls cmd); do VERSION=$(VERSION) packaging/build $$program '' bin/$$program || exit; done

test:
	go test -count=1 ./...

# The programs that the tests start are watched too.
race: export CGO_ENABLED := 1
race:
	go build -race -o bin/race/ ./cmd/...
	TIDEGATE_BIN=$(CURDIR)/bin/race go test -race -count=1 ./...

lint:
	go vet -tags $(SUITES) ./...
	golangci-lint run --build-tags $(SUITES) ./...

interop:
	go test -count=1 -tags interop ./test/interop/...

# Runs each fuzz target of PACKAGES for FUZZTIME. Go shrinks every input that finds new
# code, which would take most of that time if it were not limited by count.
FUZZTIME ?= 10s
fuzz:
	for package in $$(go list $(or $(PACKAGES),./...)); do \
		for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
			echo $$target; go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 50x $$package || exit; \
		done; \
	done

# The real binary, and then each part alone. BENCH narrows both to the benchmarks that match.
BENCH ?= .
bench:
	go test -tags bench -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 1h ./test/bench
	go test -p 1 -run '^$$' -bench '$(BENCH)' -benchtime 300ms -timeout 1h ./buffer/... ./drivers/... ./edge/... ./hub/... ./importers/... ./internal/... ./rules/...

# ARGS='-length 5m -seed 7' shortens or varies it, and '-cgroup DIR' runs the daemon under that cgroup's limits.
soak:
	go test -count=1 -tags soak -timeout 0 -v ./test/soak $(ARGS)

# In a terminal it stays until Ctrl-C, for the status page.
demo: build
	bin/tidegate-demo $$([ -t 0 ] && [ -t 1 ] && echo -stay)

clean:
	rm -rf bin dist

-include make/*.mk
