package hint

import (
	"crypto/x509"
	"errors"
	"io/fs"
	"net"
	"slices"
	"syscall"
)

// remedy is what to check for one kind of system error, as it befalls a device or an uplink.
type remedy struct {
	matches        func(error) bool
	device, uplink string
}

const (
	checkAddress   = "The address does not answer. Check the device's power, cable and IP address."
	checkName      = "The name is not known to DNS. Check its spelling."
	checkDates     = "Check this gateway's clock and the certificate's dates."
	checkAuthority = "The certificate is not trusted. Give its authority as `tls.ca_file`."
)

// remedies are in order: the first that matches counts.
var remedies = []remedy{
	{
		matches: is(syscall.ECONNREFUSED),
		device:  "Nothing listens at that address. Check the port, and that the device's server is turned on.",
		uplink:  "Nothing listens at that address. Check the port, and that the server is running.",
	},
	{
		matches: is(syscall.EHOSTUNREACH),
		device:  checkAddress,
		uplink:  "The address does not answer. Check the modem or the cable.",
	},
	{
		matches: is(syscall.ENETUNREACH),
		device:  "This gateway has no route to that network. Check its cable and IP settings.",
		uplink:  "This gateway has no route to the network. Check the modem or the cable.",
	},
	{
		matches: as(func(e *net.DNSError) bool { return e.IsNotFound }),
		device:  checkName,
		uplink:  checkName,
	},
	{
		matches: as(func(*net.DNSError) bool { return true }),
		device:  "DNS does not answer. Check the network, or use an IP address.",
		uplink:  "DNS does not answer. Check the modem or the cable.",
	},
	{
		matches: IsOutOfDate,
		device:  checkDates,
		uplink:  checkDates,
	},
	{
		matches: as(func(x509.UnknownAuthorityError) bool { return true }),
		device:  checkAuthority,
		uplink:  checkAuthority,
	},
	{
		matches: is(fs.ErrPermission),
		device:  "The gateway's user may not open it. Check the groups of that user.",
	},
	{
		matches: is(syscall.ECONNRESET),
		device:  "The device hung up. It may allow only one client at a time.",
		uplink:  "The server or the network cut the connection.",
	},
	{
		matches: as(func(e *net.OpError) bool { return e.Op == "dial" }),
		device:  checkAddress,
		uplink:  "The server does not answer. Check the link, the address and any firewall.",
	},
	{
		matches: as(net.Error.Timeout),
		device:  "The device does not answer. Check its power, its wiring and its unit or address.",
		uplink:  "The server has stopped answering. Check the link.",
	},
}

// IsOutOfDate reports whether err is about a certificate that has expired or is not yet valid.
func IsOutOfDate(err error) bool {
	invalid, ok := errors.AsType[x509.CertificateInvalidError](err)
	return ok && invalid.Reason == x509.Expired
}

func is(target error) func(error) bool {
	return func(err error) bool { return errors.Is(err, target) }
}

func as[E error](test func(E) bool) func(error) bool {
	return func(err error) bool {
		e, ok := errors.AsType[E](err)
		return ok && test(e)
	}
}

func systemAdvice(err error) remedy {
	causes := chain(err)
	for _, r := range remedies {
		if slices.ContainsFunc(causes, r.matches) {
			return r
		}
	}
	return remedy{}
}
