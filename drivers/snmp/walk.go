//go:build !slim

package snmp

import (
	"context"
	"fmt"
	"hash/maphash"
	"strings"

	"github.com/gosnmp/gosnmp"
)

// firstBulk is how many objects a walk asks for at once. Many agents time out or skip rows with more.
const firstBulk = 10

// walk visits the objects under root. It fails unless it comes to their end within most of
// them, where the library's own walk would take an agent's error for the end.
func (s *session) walk(ctx context.Context, root oid, most int, visit func(gosnmp.SnmpPDU)) error {
	seed := maphash.MakeSeed()
	seen := map[uint64]bool{}
	last := string(root)
	bulk := uint32(firstBulk)
	send := func(client *gosnmp.GoSNMP) (*gosnmp.SnmpPacket, error) {
		if s.Version == "1" {
			return client.GetNext([]string{last})
		}
		return client.GetBulk([]string{last}, 0, bulk)
	}
	for {
		reply, err := s.read(ctx, request{verb: "walk from", names: []string{last}, send: send})
		switch {
		case err != nil:
			return err
		case reply.Error == gosnmp.TooBig && bulk > 1:
			bulk /= 2
			continue
		case reply.Error == gosnmp.NoSuchName && s.Version == "1":
			return nil
		case reply.Error != gosnmp.NoError:
			return fmt.Errorf("after %v: %w", oid(last), refusal(reply.Error))
		}
		for _, v := range reply.Variables {
			if v.Type == gosnmp.EndOfMibView || !strings.HasPrefix(v.Name, string(root)+".") {
				return nil
			}
			hash := maphash.String(seed, v.Name)
			if seen[hash] {
				return fmt.Errorf("the agent goes round in a circle at %.200v", oid(v.Name))
			}
			if len(seen) == most {
				return fmt.Errorf("there are over %d objects under %v", most, root)
			}
			seen[hash] = true
			last = v.Name
			visit(v)
		}
	}
}
