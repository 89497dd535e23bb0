# Where the kernel and modules for QEMU are kept between runs; outside the repository.
GPIO_KERNEL ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tidegate/gpio-kernel

.PHONY: test-gpio bench-serial

test-gpio:
	test/system/gpio-kernel.sh $(GPIO_KERNEL)
	GPIO_KERNEL=$(GPIO_KERNEL) go test -count=1 -tags system -v -run TestGPIO ./test/system

# Prints the share of a core that a full 115,200-baud line takes: each parser alone, and then the whole daemon.
bench-serial:
	go test -run '^$$' -bench 'Parse/.*/(reads|noise)' -benchtime 200ms ./drivers/serial
	go test -tags bench -run '^$$' -benchtime 1x -bench LoadOfAFullLine ./drivers/serial
