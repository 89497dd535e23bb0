.PHONY: bench-month

# Prints what the manual's pump station takes of a SIM in a month. It needs root, Mosquitto and nftables, and takes three minutes.
bench-month:
	go test -c -tags bench -o bin/test/bench ./test/bench
	cd test/bench && TIDEGATE_OWN_NETWORK=1 unshare -n sh -c \
		'ip link set lo up mtu 1500 gso_max_size 1500 && ../../bin/test/bench -test.run "^$$" -test.bench Month -test.benchtime 1x'
