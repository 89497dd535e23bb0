.PHONY: faults-remote

# Needs root, as `faults` does. ARGS='-change-seed 7 -change-steps 500' varies it.
faults-remote:
	unshare -m go test -count=1 -timeout 0 -tags faults -v -run TestNoChangeStrandsASite ./test/faults -change-steps 260 $(ARGS)
