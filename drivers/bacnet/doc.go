// Package bacnet reads and writes the objects of BACnet/IP devices, and of those behind their routers.
//
// A reply is used only if it has the request's address, invoke id, service, objects and properties. A present
// value is read with its status flags, and every poll and write proves that the address still is the device's.
// A write is sent at most once.
//
// A station is the socket that all devices share. A client makes requests through it, to a device whose route it has found.
package bacnet
