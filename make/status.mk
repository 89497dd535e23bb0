.PHONY: test-browser bench-page

# Needs chromium on the PATH, and mosquitto. SCREENSHOTS names a folder for pictures of each scene.
test-browser:
	go test -count=1 -tags system -v ./test/browser -args -screenshots='$(abspath $(SCREENSHOTS))'

# Prints what the page costs while nobody watches it, and while someone does.
bench-page:
	go test -tags bench -run '^$$' -benchtime 1x -bench . ./test/watchcost
