.PHONY: bench-update

# Prints the pause in polling during an update. With ARGS='-old FILE -new FILE' it also measures
# the patch between two binaries, which needs bsdiff and xz.
bench-update:
	go test -tags bench -run '^$$' -benchtime 1x -bench . ./test/update $(ARGS)
