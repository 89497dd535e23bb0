.PHONY: bench-data

# Prints the rate of the PostgreSQL sink and the memory of an export. It needs Debian's postgresql, and takes about two minutes.
bench-data:
	go test -timeout 30m -tags bench -run '^$$' -benchtime 1x -bench 'Sink|Export' ./test/fleet $(ARGS)
