# Where the kernel and modules for QEMU are kept between runs; outside the repository.
CAN_KERNEL ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tidegate/can-kernel

.PHONY: test-can interop-can bench-can

test-can:
	test/system/can-kernel.sh $(CAN_KERNEL)
	CAN_KERNEL=$(CAN_KERNEL) go test -count=1 -tags system -v -run TestCAN ./test/system

# DBC=FOLDER compares the files in that folder, in place of the tests' own.
interop: interop-can
interop-can:
	go test -count=1 -tags interop -run Canmatrix ./drivers/can $(if $(DBC),-v -args -frames 4 -dbc $(abspath $(DBC)))

# Prints the share of a core that a full 1 Mbit/s bus takes.
bench-can:
	go test -tags bench -run '^$$' -benchtime 1x -bench LoadOfAFullBus ./drivers/can
