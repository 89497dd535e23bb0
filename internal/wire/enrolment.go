package wire

import "strings"

// A gateway that enrols logs in with a key of its own making, and sends this metadata beside it.
const (
	// EnrolmentHeader holds the enrolment token.
	EnrolmentHeader = "tidegate-enrolment"
	// NameHeader holds the name that the gateway asks for.
	NameHeader = "tidegate-name-bin"
	// EarlierKeyHeader holds each key that its card has used on another board or under another name, the latest first.
	EarlierKeyHeader = "tidegate-earlier-key"

	// MaxEarlierKeys is how many of those are sent.
	MaxEarlierKeys = 7
)

// A key is KeyPrefix and a secret. An enrolment token is EnrolmentPrefix, the fleet's id, a dot and a secret.
const (
	KeyPrefix       = "tgk1."
	EnrolmentPrefix = "tge1."
	// SecretLength is that of crypto/rand.Text.
	SecretLength = 26
)

// EnrolmentFleet returns the id of the fleet that an enrolment token is for, and whether it is a whole one.
func EnrolmentFleet(token string) (fleet string, ok bool) {
	rest, prefixed := strings.CutPrefix(token, EnrolmentPrefix)
	fleet, secret, _ := strings.Cut(rest, ".")
	return fleet, prefixed && fleet != "" && len(secret) >= SecretLength
}
