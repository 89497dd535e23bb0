package grpc

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"google.golang.org/grpc/metadata"

	"tidegate/edge/uplink"
	"tidegate/internal/board"
	"tidegate/internal/hint"
	"tidegate/internal/wire"
)

// ownKey is a credential that a gateway has made. It serves one name on one board, so that a copy
// of a card that has run makes its own, and does not pass for the original.
type ownKey struct {
	Board string `json:"board"`
	Name  string `json:"name"`
	Key   string `json:"key"`
}

// keyFiles keeps two uplinks to one fleet from each making a key.
var keyFiles sync.Mutex

// login returns the metadata by which the gateway proves who it is.
func (t *transport) login() (metadata.MD, error) {
	md := metadata.MD{}
	token := string(t.Token)
	fleet, enrols := wire.EnrolmentFleet(token)
	if !enrols {
		if token != "" {
			md.Set("authorization", "Bearer "+token)
		}
		return md, nil
	}
	keys, err := loadKeys(t.env, fleet, board.ID())
	if err != nil {
		return nil, hint.With(fmt.Errorf("cannot keep the key that this gateway enrols with: %w", err),
			"check that state_dir can be read and written")
	}
	md.Set("authorization", "Bearer "+keys[0].Key)
	md.Set(wire.EnrolmentHeader, token)
	md.Set(wire.NameHeader, t.env.Gateway)
	for _, earlier := range keys[1:] {
		md.Append(wire.EarlierKeyHeader, earlier.Key)
	}
	return md, nil
}

// loadKeys returns the card's keys for a fleet, beginning with this gateway's, which it makes if need be.
// That key is on the disk before any hub sees it, so a crash or a lost answer only makes the gateway ask again.
func loadKeys(env uplink.Env, fleet, boardID string) ([]ownKey, error) {
	keyFiles.Lock()
	defer keyFiles.Unlock()
	var keys []ownKey
	err := env.Enrolment.Load(fleet, &keys)
	if _, damaged := errors.AsType[*json.SyntaxError](err); damaged {
		env.Log.Error("the gateway has lost its key, and enrols again", "reason", err)
	} else if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(keys, func(k ownKey) bool { return k.Board == boardID && k.Name == env.Gateway }); i >= 0 {
		return slices.Concat(keys[i:i+1], keys[:i], keys[i+1:]), nil
	}
	fresh := ownKey{Board: boardID, Name: env.Gateway, Key: wire.KeyPrefix + rand.Text()}
	keys = append([]ownKey{fresh}, keys[:min(len(keys), wire.MaxEarlierKeys)]...)
	return keys, env.Enrolment.Save(fleet, keys)
}
