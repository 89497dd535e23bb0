.PHONY: bench-rules

# Prints an interlock's reaction time, alone and beside a script or expression that never returns, and the time of some chains. It takes a few minutes.
bench-rules:
	go test -tags bench -run '^$$' -benchtime 1x -bench RuleReactionTime ./test/e2e
	go test -run '^$$' -bench . ./rules
