.PHONY: test-rollout test-rollout-small demo-fleet

# Every roll-out test on real gateways, with those that make test leaves out.
test-rollout-small:
	go test -count=1 -timeout 30m ./test/rollout -all

# And then 50 gateways, with some offline and hubs killed. ARGS='-gateways 20' changes the size.
test-rollout: test-rollout-small
	go test -count=1 -timeout 30m -v -run FirstStage ./test/rollout -all -parallel 1 -gateways 50 -trial 40s $(ARGS)

# In a terminal it stays until Ctrl-C, for the fleet page.
demo-fleet: build
	bin/tidegate-demo -fleet $$([ -t 0 ] && [ -t 1 ] && echo -stay)
