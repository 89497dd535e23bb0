//go:build !slim

package main

// Named time zones must work on a board that has no zone files. The system's files are preferred.
// This copy is a constant in the binary, which is paged in as zones are looked up in it.
import _ "time/tzdata"
