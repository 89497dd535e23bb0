PREFIX ?= /usr/local
# TAGS=slim gives the slim build; docs/install.md says what that leaves out.
TAGS ?=

.PHONY: dist dist-check install test-arm test-arm-short test-systemd test-image vet-slim

lint: vet-slim
vet-slim:
	go vet -tags slim ./cmd/tidegate

# ARCHES, PACKAGES, DIST and DIST_FLAGS narrow or move it, and PREVIOUS adds patches; see packaging/dist.
dist:
	VERSION=$(VERSION) packaging/dist

# Builds again from a copy in another place, and compares.
dist-check: dist
	copy=$$(mktemp -d) && trap 'rm -rf $$copy' EXIT && git clone -q . $$copy && \
	$(MAKE) -C $$copy dist DIST=dist && diff $(or $(DIST),dist)/SHA256SUMS $$copy/dist/SHA256SUMS

# sudo leaves Go's usual place out of the PATH.
install: export PATH := $(PATH):/usr/local/go/bin
install:
	tmp=$$(mktemp -d) && trap 'rm -rf $$tmp' EXIT && \
	VERSION=$(VERSION) packaging/build tidegate '$(TAGS)' $$tmp/tidegate && \
	NATIVE=$$tmp/tidegate packaging/stage tidegate $$tmp/tidegate $$tmp/tree $(PREFIX) && \
	cp packaging/install $$tmp/ && DESTDIR='$(DESTDIR)' PREFIX='$(PREFIX)' sh $$tmp/install

test-arm:
	packaging/test-arm arm64
	packaging/test-arm armv6

# On arm64, what computes values, since its rounding can differ from amd64's.
# On ARMv6, what decodes, stores or encodes them, since its int has 32 bits.
test-arm-short:
	packaging/test-arm arm64 ./drivers/... ./internal/column ./internal/message ./rules/...
	packaging/test-arm armv6 ./buffer/... ./drivers/... ./edge/history ./edge/uplink/... ./internal/... ./rules/formula ./rules/nodes

test-systemd:
	go test -count=1 -timeout 30m -tags system -v -run 'TestSystemd|TestLintian' ./test/install

test-image:
	go test -count=1 -timeout 30m -tags system -v -run TestImage ./test/install
