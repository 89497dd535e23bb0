.PHONY: test-rollout demo-fleet

# 50 real gateways, with some offline and hubs killed. ARGS='-gateways 20' changes the size.
test-rollout:
	go test -count=1 -timeout 30m -v -run FirstStage ./test/rollout -parallel 1 -gateways 50 -trial 40s $(ARGS)

# In a terminal it stays until Ctrl-C, for the fleet page.
demo-fleet: build
	bin/tidegate-demo -fleet $$([ -t 0 ] && [ -t 1 ] && echo -stay)
