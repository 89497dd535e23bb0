.PHONY: proto proto-check test-fleet-faults bench-wire bench-hub bench-health bench-fleet-view

# Needs buf v1.75.0, protoc-gen-go v1.36.12 and protoc-gen-go-grpc v1.6.2 in the PATH.
proto:
	cd proto && buf format -w && buf lint && buf generate

# Fails if the committed code is not what the .proto generates.
proto-check: proto
	git diff --exit-code proto internal/wire/tidegatev1

# Kills hubs, NATS nodes and gateways. ARGS='-rounds 30 -seed 7' lengthens or repeats it,
# and ARGS='-nats PROGRAM' tries another nats-server.
test-fleet-faults:
	go test -count=1 -timeout 30m -tags faults -v -run WhateverIsKilled ./test/fleet $(ARGS)

# These two print the figures for the tables of docs/grpc.md and docs/fleet.md.
bench-wire:
	go test -tags bench -run '^$$' -benchtime 1x -bench WireBytes ./test/fleet $(ARGS)

bench-hub:
	go test -timeout 30m -tags bench -run '^$$' -benchtime 1x -bench Sizing ./test/fleet $(ARGS)

# These two print the figures of docs/fleet-health.md.
bench-health:
	go test -tags bench -run '^$$' -benchtime 1x -bench HealthBytes ./test/fleet $(ARGS)

bench-fleet-view:
	go test -timeout 30m -tags bench -run '^$$' -benchtime 1x -bench FleetView ./test/fleet $(ARGS)
