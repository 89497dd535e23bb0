.PHONY: faults faults-short bench-backlog bench-wear

# These need root, loop devices and mkfs.ext4. Their mounts vanish with the namespace.
faults:
	unshare -m go test -count=1 -timeout 30m -tags faults -v ./test/faults $(ARGS)

faults-short:
	unshare -m go test -count=1 -short -tags faults ./test/faults

# Prints the start time and memory of a 1 GiB backlog, and the delay of alarms on a slow link.
bench-backlog:
	go test -tags bench -run '^$$' -benchtime 1x -bench . ./test/faults $(ARGS)

# Prints the gigabytes a day that reach the card, in an outage and with a long linger. It needs what faults does.
bench-wear:
	unshare -m go test -count=1 -timeout 0 -tags faults -v -run '^$$' -benchtime 1x -bench Wear ./test/faults $(ARGS)
