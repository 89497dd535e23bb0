//go:build !linux

package link

import "net"

func readTraffic(*net.TCPConn) traffic { return traffic{} }
