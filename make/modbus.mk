.PHONY: bench-modbus

# Prints the share of a 9600-baud line's poll rate that the daemon reaches. It takes a minute.
bench-modbus:
	go test -tags bench -run '^$$' -benchtime 1x -bench ModbusBusRate ./test/e2e
